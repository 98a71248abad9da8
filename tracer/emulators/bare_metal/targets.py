"""How unicorn is set up for each architecture, and how a function is called on it."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import unicorn
from unicorn import arm64_const as a64
from unicorn import arm_const as arm
from unicorn import m68k_const as m68k
from unicorn import mips_const as mips
from unicorn import riscv_const as riscv
from unicorn import x86_const as x86
from unicorn.unicorn_py3.unicorn import Uc

from tracer.adapters.unicorn import Registers
from tracer.emulators.bare_metal.memory import PAGE, Memory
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
    model: int | None = None
    """The one that runs the most of what compilers emit."""
    thread_pointer: tuple[int, int] | None = None
    """A register, and how far past it the thread's variables begin before they are aligned."""
    exceptions: Mapping[int, str] = {}
    """Names for the numbers that unicorn reports, which are QEMU's."""
    exception_skew: int = 0
    """How far past the instruction at fault unicorn leaves the PC."""


ARM_BREAKPOINT = 7
_ARM_EXCEPTIONS = {
    1: "an undefined instruction", 2: "an SVC", 3: "a prefetch abort", 4: "a data abort",
    ARM_BREAKPOINT: "a breakpoint", 11: "an HVC", 13: "an SMC",
}  # fmt: skip
_X86_EXCEPTIONS = {
    0: "a divide error", 3: "a breakpoint", 6: "an invalid opcode",
    13: "a general protection fault", 14: "a page fault", 0x80: "Linux's system call",
}  # fmt: skip
_RISCV_EXCEPTIONS = {
    0: "a misaligned jump", 1: "an instruction access fault", 2: "an illegal instruction",
    3: "a breakpoint", 4: "a misaligned load", 5: "a load access fault", 6: "a misaligned store",
    7: "a store access fault", 8: "an ecall", 11: "an ecall",
}  # fmt: skip
_MIPS_EXCEPTIONS = {
    12: "an address error", 13: "an address error", 17: "a syscall", 18: "a breakpoint",
    20: "a reserved instruction", 21: "an overflow", 22: "a trap",
}  # fmt: skip
_68000_EXCEPTIONS = {
    2: "a bus error", 3: "an address error", 4: "an illegal instruction", 5: "a division by zero",
    8: "a privilege violation", **{32 + number: f"TRAP #{number}" for number in range(16)},
}  # fmt: skip
_ARM_ARGUMENTS = range(arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R4)
_ARM = Target(
    unicorn.UC_ARCH_ARM,
    unicorn.UC_MODE_ARM,
    arm.UC_ARM_REG_R0,
    _ARM_ARGUMENTS,
    exceptions=_ARM_EXCEPTIONS,
)
_RISCV = Target(
    unicorn.UC_ARCH_RISCV,
    unicorn.UC_MODE_RISCV32,
    riscv.UC_RISCV_REG_A0,
    range(riscv.UC_RISCV_REG_A0, riscv.UC_RISCV_REG_A7 + 1),
    (riscv.UC_RISCV_REG_GP, "__global_pointer$"),
    [(riscv.UC_RISCV_REG_MSTATUS, 1 << 13)],
    thread_pointer=(riscv.UC_RISCV_REG_TP, 0),
    exceptions=_RISCV_EXCEPTIONS,
    exception_skew=4,
)
_MIPS = Target(
    unicorn.UC_ARCH_MIPS,
    unicorn.UC_MODE_MIPS32,
    mips.UC_MIPS_REG_V0,
    range(mips.UC_MIPS_REG_A0, mips.UC_MIPS_REG_A3 + 1),
    (mips.UC_MIPS_REG_GP, "_gp"),
    thread_pointer=(mips.UC_MIPS_REG_CP0_USERLOCAL, -0x7000),
    exceptions=_MIPS_EXCEPTIONS,
)
_SYSTEM_V = [
    getattr(x86, f"UC_X86_REG_{name}") for name in ("RDI", "RSI", "RDX", "RCX", "R8", "R9")
]
TARGETS = {
    "x86": Target(
        unicorn.UC_ARCH_X86, unicorn.UC_MODE_32, x86.UC_X86_REG_EAX, exceptions=_X86_EXCEPTIONS
    ),
    "x86-64": Target(
        unicorn.UC_ARCH_X86,
        unicorn.UC_MODE_64,
        x86.UC_X86_REG_RAX,
        _SYSTEM_V,
        exceptions=_X86_EXCEPTIONS,
    ),
    "arm": _ARM._replace(
        switches=[(arm.UC_ARM_REG_FPEXC, 1 << 30)],
        model=arm.UC_CPU_ARM_MAX,
        thread_pointer=(arm.UC_ARM_REG_C13_C0_3, 8),
    ),
    # UC_MODE_MCLASS would force a Cortex-M33, which has no doubles.
    "cortex-m": _ARM._replace(mode=unicorn.UC_MODE_THUMB, model=arm.UC_CPU_ARM_CORTEX_M7),
    "aarch64": Target(
        unicorn.UC_ARCH_ARM64,
        unicorn.UC_MODE_ARM,
        a64.UC_ARM64_REG_X0,
        range(a64.UC_ARM64_REG_X0, a64.UC_ARM64_REG_X8),
        model=a64.UC_CPU_ARM64_MAX,
        thread_pointer=(a64.UC_ARM64_REG_TPIDR_EL0, 16),
        exceptions=_ARM_EXCEPTIONS,
    ),
    "riscv32": _RISCV,
    "riscv64": _RISCV._replace(mode=unicorn.UC_MODE_RISCV64),
    "mipsel": _MIPS,
    "mips": _MIPS._replace(mode=_MIPS.mode | unicorn.UC_MODE_BIG_ENDIAN, order="big"),
    "68000": Target(
        unicorn.UC_ARCH_M68K,
        unicorn.UC_MODE_BIG_ENDIAN,
        m68k.UC_M68K_REG_D0,
        order="big",
        model=m68k.UC_CPU_M68K_M68030,  # unicorn's constants are one off, and this is its 68040.
        exceptions=_68000_EXCEPTIONS,
    ),
}
_COLDFIRE_FLAGS = 0x0F
_ARM_HINTS = {
    "20bf": "wfe", "aff30280": "wfe", "02f020e3": "wfe", "5f2003d5": "wfe",
    "10bf": "yield", "aff30180": "yield", "01f020e3": "yield", "3f2003d5": "yield",
}  # fmt: skip
"""Each in Thumb's two sizes, in ARM code and in AArch64's."""
_X86_THREAD_HEADER = 0x100
"""The room after x86's thread pointer, which holds the pointer itself and the stack protector's."""


def new_cpu(program: Program) -> Any:
    target = TARGETS[program.architecture]
    uc: Any = Uc(target.arch, target.mode)
    if program.core in ("m23", "m33"):
        uc.ctl_set_cpu_model(arm.UC_CPU_ARM_CORTEX_M33)
    elif program.architecture == "68000" and program.flags & _COLDFIRE_FLAGS:
        pass  # unicorn's own choice is a ColdFire.
    elif target.model is not None:
        uc.ctl_set_cpu_model(target.model)
    for register, bits in target.switches:
        uc.reg_write(register, uc.reg_read(register) | bits)
    if target.global_pointer:
        register, name = target.global_pointer
        uc.reg_write(register, program.symbols.get(name, 0))
    return uc


def prepare_call(
    uc: Any,
    registers: Registers,
    program: Program,
    start: int,
    arguments: list[int],
    sp: int,
    back: int,
) -> None:
    """Sets the registers and the stack for a call of `start` that returns to `back`."""
    target = TARGETS[program.architecture]
    if len(arguments) > (len(target.arguments) or 8):
        raise ValueError(f"--call takes at most {len(target.arguments) or 8} arguments here")
    for register, value in zip(target.arguments, arguments, strict=False):
        uc.reg_write(register, value)
    if registers.link is None:
        stacked = [back, *([] if target.arguments else arguments)]
        sp -= program.word
        uc.mem_write(sp, b"".join(each.to_bytes(program.word, target.order) for each in stacked))
    else:
        uc.reg_write(registers.link, back | start & registers.architecture.mode_bit)
    if target.arch == unicorn.UC_ARCH_MIPS:
        uc.reg_write(mips.UC_MIPS_REG_T9, start)
    uc.reg_write(registers.sp, sp)


def prepare_thread(uc: Any, program: Program, memory: Memory) -> None:
    """Gives the program its thread-local variables, laid out as its ABI has them."""
    target, tls = TARGETS[program.architecture], program.tls

    def aligned(number: int) -> int:
        return number + -number % tls.alignment

    start = aligned(memory.thread_data + _X86_THREAD_HEADER)
    memory.write(start, tls.data)
    if target.arch == unicorn.UC_ARCH_X86:
        pointer = start + aligned(tls.size)
        memory.write(pointer, pointer.to_bytes(program.word, "little"))
        if program.word == 8:
            uc.reg_write(x86.UC_X86_REG_FS_BASE, pointer)
        else:
            _point_gs_at(uc, pointer, memory.top + PAGE // 2)
    elif target.thread_pointer:
        register, gap = target.thread_pointer
        uc.reg_write(register, start - (aligned(gap) if gap > 0 else gap))
    if target.arch == unicorn.UC_ARCH_ARM and tls.size and "__tls" in program.symbols:
        # picolibc keeps the pointer in a variable where the CPU has no register for it.
        memory.write(program.symbols["__tls"], (start - aligned(8)).to_bytes(4, "little"))


def _point_gs_at(uc: Any, base: int, table: int) -> None:
    """In 32 bits, a segment's base comes only from a descriptor. The stack then needs one too."""
    descriptors = (
        struct.pack("<HHBBBB", 0xFFFF, at & 0xFFFF, at >> 16 & 0xFF, 0x93, 0xCF, at >> 24)
        for at in (0, 0, base)
    )
    uc.mem_write(table, b"".join(descriptors))
    uc.reg_write(x86.UC_X86_REG_GDTR, (0, table, 23, 0))
    uc.reg_write(x86.UC_X86_REG_SS, 8)
    uc.reg_write(x86.UC_X86_REG_GS, 16)


def hint_before(registers: Registers, pc: int) -> str | None:
    """Returns the name of the instruction that ends at `pc`, if it is Arm's WFE or YIELD."""
    if registers.architecture.name not in ("arm", "cortex-m", "aarch64"):
        return None
    code = registers.code(pc - 4, 4)
    always = code[:3] + bytes(byte & 15 | 0xE0 for byte in code[3:])  # Without ARM's condition.
    return next(filter(None, (_ARM_HINTS.get(c.hex()) for c in (code[2:], code, always))), None)
