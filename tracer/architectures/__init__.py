"""One description of each CPU, which serves `GuestCpu.step` and every adapter."""

from importlib import import_module

from tracer.architectures.arm import it_block_end
from tracer.architectures.description import Architecture, Instruction, Read, signed
from tracer.architectures.mos6502 import describe_py65
from tracer.architectures.stack_effects import copies_a_load

__all__ = [
    "Architecture",
    "Instruction",
    "Read",
    "copies_a_load",
    "describe_py65",
    "find_architecture",
    "it_block_end",
    "signed",
]

_PATHS = {
    "6502": "mos6502.nmos", "65c02": "mos6502.cmos", "z80": "z80.Z80", "sm83": "sm83.SM83",
    "68000": "m68000.M68000", "riscv32": "riscv.RISCV32", "riscv64": "riscv.RISCV64",
    "arm": "arm.ARM", "cortex-m": "arm.CORTEX_M", "aarch64": "aarch64.AARCH64",
    "x86": "x86.X86", "x86-64": "x86.X86_64", "mips": "mips.MIPS", "mipsel": "mips.MIPSEL",
}  # fmt: skip


def find_architecture(name: str) -> Architecture:
    path = _PATHS.get(str(name).lower())
    if path is None:
        raise ValueError(f"architecture must be one of {', '.join(_PATHS)}, not {name!r}")
    module, attribute = path.split(".")
    found = getattr(import_module(f"{__name__}.{module}"), attribute)
    architecture: Architecture = found() if callable(found) else found
    return architecture
