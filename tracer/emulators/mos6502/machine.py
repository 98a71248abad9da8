"""A bare 6502 with 64 KB of RAM, and the images that it loads."""

import os
import struct
from collections.abc import Callable, Sequence
from typing import Any

from py65.devices import mpu65c02, mpu6502

from formats import FormatError
from tracer.adapters import AttachedCpu, py65
from tracer.emulators.emulation import Ending, Outcome, Streams
from tracer.emulators.mos6502.sim65 import FIRST_SERVICE, RTS, Services
from tracer.profiler import Profiler

MEMORY = 0x10000
_STRIDE = 100_000
"""Cycles between updates of the progress bar."""
_PROBE = 64
"""Cycles before the end of each stride, from which it looks for a loop that cannot end."""
_BRANCH = 0x10
"""The low five bits of each conditional branch."""
_SIM65 = struct.Struct("<5sBBBHH")
_BRK = 0x00
_TRUE_CYCLES = {0xCE: 6, 0x80: 2}
"""py65 has too few for DEC absolute, and for the 65C02's BRA, to which taking it adds one."""


class _Stuck(Exception):
    pass


class Machine:
    def __init__(self, image: bytes, load_at: int, start: int | None, cmos: bool = False) -> None:
        """Without `start` it begins at the reset vector."""
        memory = [0] * MEMORY
        memory[load_at : load_at + len(image)] = image
        self.mpu: Any = (mpu65c02 if cmos else mpu6502).MPU(memory, start)
        self.services: Services | None = None
        self.mpu.instruct = [
            self._illegal if mnemonic == "???" else handler
            for handler, (mnemonic, _) in zip(self.mpu.instruct, self.mpu.disassemble, strict=True)
        ]
        self.mpu.cycletime = [_TRUE_CYCLES.get(*entry) for entry in enumerate(self.mpu.cycletime)]
        self._brk, self.mpu.instruct[_BRK] = self.mpu.instruct[_BRK], self._checked_brk

    def attach(self, profiler: Profiler, **options: Any) -> AttachedCpu:
        return py65.attach(self.mpu, profiler, entry=self.mpu.pc, **options)

    def run_for(self, limit: int, progress: Callable[[int], None]) -> Ending:
        for done in range(0, limit, _STRIDE):
            progress(done)
            if ending := self.run(min(done + _STRIDE, limit) - _PROBE) or self._probe(limit):
                return ending
        return Ending(f"the program was still running at ${self.mpu.pc:04X}", Outcome.AT_LIMIT)

    def _probe(self, limit: int) -> Ending | None:
        """Runs a few instructions. Nothing here can end a loop that tests and changes nothing."""
        mpu = self.mpu
        until, memory = min(mpu.processorCycles + 2 * _PROBE, limit), list(mpu.memory)
        seen: list[tuple[int, ...]] = []
        while mpu.processorCycles < until:
            state = mpu.pc, mpu.a, mpu.x, mpu.y, mpu.sp, mpu.p
            if state in seen and mpu.memory == memory:
                opcodes = [memory[pc] for pc, *_ in seen[seen.index(state) :]]
                if any(opcode & 0x1F == _BRANCH for opcode in opcodes) and RTS not in opcodes:
                    cause = "is stuck waiting in a loop that nothing can end"
                    return Ending(f"the program {cause}, at ${mpu.pc:04X}", Outcome.BROKEN)
            seen.append(state)
            if ending := self.run(mpu.processorCycles + 1):
                return ending
        return None

    def spent(self) -> str:
        return f"{self.mpu.processorCycles:,} cycles"

    def run(self, until: int) -> Ending | None:
        """Runs until the clock reads `until`. If the program ends sooner, it tells how."""
        mpu, step, services = self.mpu, self.mpu.step, self.services
        first_service = FIRST_SERVICE if services else MEMORY
        try:
            while mpu.processorCycles < until:
                pc = mpu.pc
                if pc >= first_service and services:
                    services.serve(pc)
                step()
                if mpu.pc == pc and mpu.memory[pc] != RTS:
                    return Ending(f"the program waits for ever at ${pc:04X}")
        except Ending as ending:
            return ending
        except _Stuck as error:
            return Ending(f"the program reached {error} at ${pc:04X}", Outcome.BROKEN)
        except IndexError:  # py65 does not wrap a word that is read at $FFFF.
            return Ending(f"the program ran off the end of memory at ${pc:04X}", Outcome.BROKEN)
        return None

    def _illegal(self, mpu: Any) -> None:
        raise _Stuck(f"the illegal opcode ${mpu.memory[mpu.pc - 1]:02X}")

    def _checked_brk(self, mpu: Any) -> None:
        if not mpu.WordAt(mpu.IRQ):
            raise _Stuck("a BRK with no handler")
        self._brk(mpu)


def load_image(
    path: str | os.PathLike[str],
    streams: Streams,
    load_at: int | None = None,
    start: int | None = None,
    cmos: bool | None = None,
    arguments: Sequence[str] = (),
) -> Machine:
    """A sim65 image, which gets `streams` 0 to 2 and `arguments`, or a raw one.

    A raw image starts at `start`, or else at its reset vector if it holds one, or at `load_at`.
    Without `load_at` it must be a ROM that ends with the vectors.
    """
    with open(path, "rb") as file:
        image = file.read(_SIM65.size + MEMORY + 1)

    def refuse(cause: str) -> FormatError:
        return FormatError(f"{os.fspath(path)}: {cause}")

    stack_pointer = None
    if image.startswith(b"sim65"):
        if len(image) < _SIM65.size:
            raise refuse("its sim65 header is cut short")
        if load_at is not None:
            raise refuse("a sim65 image has its own load address")
        _, version, cpu, stack_pointer, load_at, entry = _SIM65.unpack_from(image)
        if version != 2 or cpu > 1:
            raise refuse(f"sim65 version {version}, CPU {cpu}: only version 2 with CPU 0 or 1 runs")
        image, start = image[_SIM65.size :], entry if start is None else start
        cmos = cpu == 1 if cmos is None else cmos
    elif arguments:
        raise refuse("only a sim65 image takes arguments")
    if not image:
        raise refuse("it holds no code")
    base = MEMORY - len(image) if load_at is None else load_at
    if base < 0 or base + len(image) > MEMORY:
        raise refuse("it does not fit in the 6502's 64 KB")
    if start is None and base + len(image) < MEMORY:
        start = base
    machine = Machine(image, base, start, bool(cmos))
    if load_at is None and machine.mpu.pc < base:
        raise refuse("it is no sim65 image, nor a ROM that holds its reset address; give --load")
    if stack_pointer is not None:
        argv = [os.fsencode(argument) + b"\0" for argument in (path, *arguments)]
        if base + len(image) + sum(len(argument) + 2 for argument in argv) > FIRST_SERVICE:
            raise refuse("it and its arguments do not fit below sim65's services")
        machine.services = Services(machine.mpu, stack_pointer, argv, streams)
    return machine
