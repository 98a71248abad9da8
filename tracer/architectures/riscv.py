"""RISC-V, in 32 and 64 bits, with compressed instructions."""

from collections.abc import Iterator
from functools import partial

from tracer.architectures import stack_effects
from tracer.architectures.description import Architecture, Instruction, Read
from tracer.architectures.disassembly import Line, disassemble
from tracer.engine import Flow

_RA = 1
_LINKS = _RA, 5
"""The link registers, ra and t0. The routines of -msave-restore are called through t0."""
_ECALL = 11
_SYSTEM = {0x30200073: Flow.RESUME, 0x10200073: Flow.RESUME, 0x10500073: Flow.HALT}
"""mret, sret and wfi."""


def _decode(bits: int, read: Read, address: int, size: int) -> Iterator[Instruction]:
    code = bytes(read(address, size or 4))
    lines = disassemble(("RISCV", f"RISCV{bits}", "RISCVC"), code, address, _size)
    return map(_describe, lines)


def _size(code: bytes) -> int:
    return 4 if code[0] & 3 == 3 else 2


def _describe(line: Line) -> Instruction:
    word, plain = int.from_bytes(line.code, "little"), line.plain
    first, second = word >> 7 & 31, word >> 15 & 31
    opcode = word & 0x7F if len(line.code) == 4 else None
    if opcode == 0x6F or line.mnemonic in ("c.j", "c.jal"):
        links = first in _LINKS if opcode else line.mnemonic == "c.jal"
        return _direct(line, Flow.CALL if links else Flow.JUMP)
    if opcode == 0x63 or line.mnemonic in ("c.beqz", "c.bnez"):
        return _direct(line, Flow.JUMP)._replace(conditional=True)
    if opcode == 0x67:
        return _indirect(plain, first, second)
    if line.mnemonic in ("c.jr", "c.jalr"):
        return _indirect(plain, _RA if line.mnemonic == "c.jalr" else 0, first)
    if line.mnemonic == "ecall":
        return plain._replace(flow=Flow.TRAP, target=_ECALL)
    return plain._replace(flow=_SYSTEM[word]) if word in _SYSTEM else plain


def _direct(line: Line, flow: Flow) -> Instruction:
    """capstone gives the distance, where other disassemblers show the address."""
    target = line.address + (line.number or 0)
    return Instruction(len(line.code), f"{line.text.rpartition(' ')[0]} {target:#x}", flow, target)


def _indirect(plain: Instruction, link: int, base: int) -> Instruction:
    flow = Flow.CALL if link in _LINKS else Flow.RETURN if base in _LINKS else Flow.JUMP
    return plain._replace(flow=flow)


RISCV32 = Architecture(
    "riscv32",
    partial(_decode, 32),
    32,
    interrupts={_ECALL: "ecall"},
    stack_effect=stack_effects.riscv,
)
RISCV64 = RISCV32._replace(name="riscv64", decode=partial(_decode, 64), address_bits=64)
