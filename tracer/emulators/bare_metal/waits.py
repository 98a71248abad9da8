"""Finds a loop that cannot end, and tells a program's proper end from a wait in vain.

Now and then a probe watches a few blocks. If the registers and the memory come round unchanged, and
no interrupt can come, the guest will loop for ever. Where that cannot be proved, a very long run of
reads from a few devices is taken as a wait.
"""

import re
from typing import Any, NamedTuple

from unicorn import riscv_const as riscv

from tracer.adapters.unicorn import Registers
from tracer.architectures import Instruction
from tracer.emulators.bare_metal.cortex_m import Core
from tracer.emulators.bare_metal.counters import Counters
from tracer.emulators.bare_metal.devices import Devices
from tracer.emulators.bare_metal.memory import Memory
from tracer.emulators.bare_metal.names import Names
from tracer.emulators.emulation import Ending, Outcome
from tracer.engine import Flow

_PROBE_BLOCKS = 100
_PATIENCE = 1 << 20
"""How many polls in a row are taken as a wait that cannot end."""
_LONG_WAIT = 1 << 13
"""How many polls in a row are worth telling of, if the run then ends badly or at its limit."""
_RISCV_MIE = 1 << 3
_MOST_HALTS = 1 << 14
_IDLE_LOOP = 200
"""The most instructions between two halts that are taken as doing nothing."""
_GIVES_UP = re.compile(r"abort|panic|assert|(hard|bus|usage)_?fault|error_?handler|chk_fail", re.I)
"""The names of routines in which a loop for ever is no program's proper end."""


class DeviceWait(Exception):
    """The guest is stuck polling a device."""


class _Round(NamedTuple):
    """A round of a loop that is being confirmed, and how things stood as it began."""

    blocks: list[tuple[bytes, int, int]]
    ends_at: int
    footprint: tuple[int, int]
    device_reads: int


class Waits:
    core: Core | None = None

    def __init__(
        self,
        uc: Any,
        registers: Registers,
        memory: Memory,
        devices: Devices,
        names: Names,
        counters: Counters,
    ) -> None:
        self._counters = counters
        self._uc, self._context, self._registers = uc, uc.context_save(), registers
        self._memory, self._devices, self._names = memory, devices, names
        self.spins: set[int] = set()
        """The instructions that jump to themselves."""
        self.exchanges = 0
        """How often the guest has printed something, or called its host."""
        self.long_awaited: int | None = None
        """The last device that the guest has polled for long."""
        self._halts = 0, 0, 0
        """How many halts in a row have been in vain, and the time and `exchanges` at the last."""
        self._blocks_left = 0
        self._seen: list[tuple[bytes, int, int]] = []
        """The registers, the address and the size of each block that the probe has seen."""
        self._round: _Round | None = None

    @property
    def needs_each_block(self) -> bool:
        return bool(self._blocks_left) or self._devices.polls >= _PATIENCE

    @property
    def is_polling(self) -> bool:
        return self._devices.polls >= _LONG_WAIT

    def inspect(self, address: int, size: int) -> None:
        """Takes a block that is new."""
        self.spins.discard(address)
        first = self._decode(address, size)[:1] if size <= 8 else None
        if first and first[0][2:5] == (Flow.JUMP, address, False):
            self.spins.add(address)

    def begin_probe(self) -> None:
        if not self._blocks_left:
            self._blocks_left, self._round = _PROBE_BLOCKS, None
            self._seen.clear()

    def cancel_probe(self) -> None:
        self._blocks_left = 0

    def on_sleepless_halt(self, pc: int, now: int, in_vain: bool) -> None:
        """The guest goes straight on from a halt. It is `in_vain` if nothing could end it."""
        count, time, exchanges = self._halts
        is_idling = in_vain and now - time <= _IDLE_LOOP and exchanges == self.exchanges
        self._halts = count + 1 if is_idling else 0, now, self.exchanges
        if count >= _MOST_HALTS:
            raise self._names.ending("is stuck waiting for an interrupt that cannot come", pc)
        if count.bit_count() <= 1:
            self.begin_probe()

    def on_polling(self, now: int) -> None:
        devices, switches = self._devices, self.core.tasks.switches if self.core else 0
        devices.count_polls(now, self.exchanges + switches)
        if self.is_polling:
            self.long_awaited = next(reversed(devices.polled))
        if devices.polls.bit_count() == 1:  # The longer a wait lasts, the rarer is a probe.
            self.begin_probe()

    def check(self, address: int, size: int) -> None:
        """Takes a block that is about to run, and raises the ending if the guest cannot go on."""
        if self._devices.polls >= _PATIENCE:
            raise DeviceWait
        if not self._blocks_left and address not in self.spins:
            return
        if self.core and self.core.can_be_interrupted():
            self.cancel_probe()
        elif address in self.spins:
            raise self._endless("waits for ever", address)
        else:
            self._probe(address, size)

    def _probe(self, address: int, size: int) -> None:
        self._blocks_left -= 1
        self._uc.context_update(self._context)
        seen, begun = self._seen, self._round
        seen.append(block := (self._context.__getstate__()[0], address, size))
        if begun is None:
            # The memory's checksum is slow, so the registers must first repeat for a whole round.
            period = seen[-2::-1].index(block) + 1 if block in seen[:-1] else 0
            if period and seen[-period:] == seen[-2 * period : -period]:
                reads = self._devices.reads
                self._round = _Round(seen[-period:], len(seen) + period, self._footprint(), reads)
        elif len(seen) == begun.ends_at:
            self.cancel_probe()
            if seen[-len(begun.blocks) :] == begun.blocks and self._footprint() == begun.footprint:
                raise self._judge_loop(address, begun)

    def _footprint(self) -> tuple[int, int]:
        checksum = self._memory.checksum(self._registers.read(self._registers.sp))
        timer_reads = self.core.timer_reads if self.core else self._counters.uses
        return checksum, self.exchanges + timer_reads

    def _judge_loop(self, pc: int, loop: _Round) -> Exception:
        """A loop with no way out in its code is how firmware ends. One with a test is stuck."""
        code = [each for block in loop.blocks for each in self._decode(*block[1:])]
        halts = any(each.flow is Flow.HALT or each.text.startswith("wfe") for each in code)
        if not any(each.conditional and each.flow for each in code):
            return self._endless("waits for an interrupt" if halts else "waits for ever", pc)
        if self._devices.reads > loop.device_reads:
            return DeviceWait()
        expects = halts or self._has_enabled_interrupts()
        wait = "for an interrupt that cannot come" if expects else "in a loop that nothing can end"
        return self._names.ending(f"is stuck waiting {wait}", pc)

    def _has_enabled_interrupts(self) -> bool:
        """Tells of a RISC-V, whose kernels wait for their timer in a plain loop."""
        read = self._registers.read
        return self._registers.architecture.name.startswith("riscv") and bool(
            read(riscv.UC_RISCV_REG_MSTATUS) & _RISCV_MIE and read(riscv.UC_RISCV_REG_MIE)
        )

    def _endless(self, cause: str, pc: int) -> Ending:
        if self.core and self.core.handler:
            return self._names.ending(f"is stuck in its handler of {self.core.handler}", pc)
        routine = self._names.routine_at(pc)
        gave_up = routine and _GIVES_UP.search(routine.name)
        return self._names.ending(cause, pc, Outcome.BROKEN if gave_up else Outcome.FINISHED)

    def _decode(self, address: int, size: int) -> list[Instruction]:
        registers = self._registers
        return list(registers.architecture.decode(registers.code, address | registers.mode(), size))
