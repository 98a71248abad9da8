"""Runs demo.s for two seconds of guest time, with an NMI at the end of each video frame."""

from importlib.resources import files

import attrs

from formats import Snapshot
from formats.model import Source, digest
from tracer.adapters import py65
from tracer.emulators.mos6502.assembler import assemble
from tracer.emulators.mos6502.machine import Machine
from tracer.profiler import CycleClock, Profiler
from tracer.symbols import Symbols

HZ = 1_789_773
CYCLES_A_FRAME = 29_780
FRAMES = 120
_ORIGIN = 0x8000
_FILE = "demo.s"


class _Labels(Symbols):
    """A label that starts with _ is no routine, and one such as _12 stands before that line."""

    def __init__(self, labels: dict[str, int]) -> None:
        super().__init__({at: name for name, at in labels.items() if not name.startswith("_")})
        self._lines = {at: int(name[1:]) for name, at in labels.items() if name[1:].isdigit()}

    def line_at(self, address: int, bank: int | None = None) -> tuple[str, int] | None:
        return (_FILE, self._lines[address]) if address in self._lines else None


def profile_demo() -> Snapshot:
    path = files(__package__).joinpath(_FILE)
    numbered = enumerate(path.read_text("ascii").splitlines(), 1)
    code, labels = assemble("".join(f"_{number}:\n{text}\n" for number, text in numbered), _ORIGIN)
    machine = Machine(code, _ORIGIN, labels["reset"], cmos=True)
    mpu = machine.mpu
    mpu.memory[mpu.NMI : mpu.NMI + 2] = labels["vblank"].to_bytes(2, "little")

    profiler = Profiler(CycleClock(HZ), timeline=True)
    cpu = py65.attach(mpu, profiler, _Labels(labels), entry=labels["reset"], sites=True)
    for frame in range(1, FRAMES + 1):
        while mpu.processorCycles < frame * CYCLES_A_FRAME:
            mpu.step()
        profiler.vsync()
        if frame < FRAMES:
            mpu.waiting = False
            mpu.nmi()
    cpu.detach()
    source = Source(str(path), digest(path.read_bytes()))
    return attrs.evolve(profiler.snapshot(), sources={_FILE: source})
