"""Finds what a device would have to say to end a guest's wait, by trying values on the guest."""

from collections.abc import Iterable
from typing import Any

import unicorn
from unicorn.unicorn_py3.unicorn import UcError

from tracer.emulators.bare_metal.devices import Devices

_TRIAL_INSTRUCTIONS = 400
_STILL_POLLING = 4
"""How many reads in a trial show that the guest goes on waiting."""
_MOST_HINTS = 4


def way_out(uc: Any, start: int, devices: Devices, constants: Iterable[int]) -> dict[int, int]:
    """Returns values for the polled registers with which the guest gets to other code.

    The guest runs on from `start`, so its profile must be complete. `constants` are
    values that the guest may be comparing with.
    """
    context, given = uc.context_save(), devices.values
    reached: set[int] = set()
    uc.hook_add(unicorn.UC_HOOK_BLOCK, lambda uc, address, *_: reached.add(address))
    uc.ctl_flush_tb()

    def trial(values: dict[int, int]) -> tuple[set[int], int]:
        """Returns the blocks that the guest reaches, and how many reads it makes."""
        devices.values, reads = given | values, devices.reads
        reached.clear()
        devices.polled.clear()
        uc.context_restore(context)
        try:
            uc.emu_start(start, 0, count=_TRIAL_INSTRUCTIONS)
        except UcError as error:
            if error.errno != unicorn.UC_ERR_INSN_INVALID:  # That may be a call of the host.
                raise
        return set(reached), devices.reads - reads

    def next_step(known: set[int], found: dict[int, int]) -> dict[int, int] | None:
        for address, size in reversed(polled):
            devices.values = given | found
            old, bits = devices.value_at(address, size) or 0, 8 * size
            flips = [old ^ 1 << bit for bit in range(bits)]
            for value in *flips, *(old | n for n in range(3, 256)), *constants, (1 << bits) - 1:
                if value >> bits == 0 and trial(found | {address: value})[0] - known:
                    return found | {address: value}
        return None

    found: dict[int, int] = {}
    known: set[int] = set()
    try:
        known = trial(found)[0]
        for _ in range(_MOST_HINTS):
            polled = list(devices.polled.items())
            if (better := next_step(known, found)) is None:
                break
            blocks, reads = trial(found := better)
            if reads < _STILL_POLLING or len(blocks - known) > _MOST_HINTS:
                break
            known |= blocks
    except UcError:  # After some errors, unicorn cannot safely run again.
        if known and reached - known:  # The guest had left its wait, as by returning to us.
            return dict(devices.values.items() - given.items())
    return found
