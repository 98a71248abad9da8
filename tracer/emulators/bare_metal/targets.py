"""How unicorn is set up for each architecture, and how a function is called on it."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import unicorn
from unicorn import arm64_const as a64
from unicorn import arm_const as arm
from unicorn import m68k_const as m68k
from unicorn import mips_const as mips
from unicorn import riscv_const as riscv
from unicorn import x86_const as x86
from unicorn.unicorn_py3.unicorn import Uc

from tracer.emulators.bare_metal.program import Program


class Target(NamedTuple):
    arch: int
    mode: int
    result: int
    """The register of a function's result."""
    arguments: Sequence[int] = ()
    """The registers of its arguments. Without any, they are on the stack."""
    global_pointer: tuple[int, str] | None = None
    """A register, and the symbol that start-up code would set it to."""
    switches: Sequence[tuple[int, int]] = ()
    """Registers, with the bits that turn on floating point."""
    order: Literal["little", "big"] = "little"


_ARM_ARGUMENTS = range(arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R4)
_ARM = Target(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_ARM, arm.UC_ARM_REG_R0, _ARM_ARGUMENTS)
_RISCV = Target(
    unicorn.UC_ARCH_RISCV,
    unicorn.UC_MODE_RISCV32,
    riscv.UC_RISCV_REG_A0,
    range(riscv.UC_RISCV_REG_A0, riscv.UC_RISCV_REG_A7 + 1),
    (riscv.UC_RISCV_REG_GP, "__global_pointer$"),
    [(riscv.UC_RISCV_REG_MSTATUS, 1 << 13)],
)
_MIPS = Target(
    unicorn.UC_ARCH_MIPS,
    unicorn.UC_MODE_MIPS32,
    mips.UC_MIPS_REG_V0,
    range(mips.UC_MIPS_REG_A0, mips.UC_MIPS_REG_A3 + 1),
    (mips.UC_MIPS_REG_GP, "_gp"),
)
_SYSTEM_V = [
    getattr(x86, f"UC_X86_REG_{name}") for name in ("RDI", "RSI", "RDX", "RCX", "R8", "R9")
]
TARGETS = {
    "x86": Target(unicorn.UC_ARCH_X86, unicorn.UC_MODE_32, x86.UC_X86_REG_EAX),
    "x86-64": Target(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64, x86.UC_X86_REG_RAX, _SYSTEM_V),
    "arm": _ARM._replace(switches=[(arm.UC_ARM_REG_FPEXC, 1 << 30)]),
    "cortex-m": _ARM._replace(mode=unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS),
    "aarch64": Target(
        unicorn.UC_ARCH_ARM64,
        unicorn.UC_MODE_ARM,
        a64.UC_ARM64_REG_X0,
        range(a64.UC_ARM64_REG_X0, a64.UC_ARM64_REG_X8),
    ),
    "riscv32": _RISCV,
    "riscv64": _RISCV._replace(mode=unicorn.UC_MODE_RISCV64),
    "mipsel": _MIPS,
    "mips": _MIPS._replace(mode=_MIPS.mode | unicorn.UC_MODE_BIG_ENDIAN, order="big"),
    "68000": Target(
        unicorn.UC_ARCH_M68K, unicorn.UC_MODE_BIG_ENDIAN, m68k.UC_M68K_REG_D0, order="big"
    ),
}
_COLDFIRE_FLAGS = 0x0F


def new_cpu(program: Program) -> Any:
    target = TARGETS[program.architecture]
    uc: Any = Uc(target.arch, target.mode)
    if program.architecture == "68000" and not program.flags & _COLDFIRE_FLAGS:
        uc.ctl_set_cpu_model(m68k.UC_CPU_M68K_M68040)  # unicorn's own choice is a ColdFire.
    for register, bits in target.switches:
        uc.reg_write(register, uc.reg_read(register) | bits)
    if target.global_pointer:
        register, name = target.global_pointer
        uc.reg_write(register, program.symbols.get(name, 0))
    return uc
