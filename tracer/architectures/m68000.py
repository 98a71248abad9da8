"""The Motorola 68000 and its successors."""

from collections.abc import Iterator

from tracer.architectures.description import Architecture, Instruction, Read, signed
from tracer.architectures.disassembly import Line, disassemble
from tracer.engine import Flow

_LONGEST = 10
_FIRST_TRAP = 32
_RTD, _RTR = 0x4E74, 0x4E77
_FLOWS = {0x4E75: Flow.RETURN, 0x4E73: Flow.RESUME, 0x4E72: Flow.HALT}
"""rts, rte and stop."""


def _decode(read: Read, address: int, size: int) -> Iterator[Instruction]:
    code = bytes(read(address, size or _LONGEST))
    return map(_describe, disassemble(("M68K", "M68K_040"), code, address, lambda _: 2))


def _describe(line: Line) -> Instruction:
    word, plain = int.from_bytes(line.code[:2]), line.plain
    operand, here = int.from_bytes(line.code[2:], signed=True), line.address + 2
    if word & 0xFF80 == 0x4E80:  # jsr and jmp: direct if absolute, or relative to the PC alone.
        target = {0x38: operand, 0x39: operand, 0x3A: here + operand}.get(word & 0x3F)
        return plain._replace(flow=Flow.JUMP if word & 0x40 else Flow.CALL, target=target)
    if word >> 12 == 6:  # bra, bsr and bcc
        condition, target = word >> 8 & 15, here + (operand if line.code[2:] else signed(word, 8))
        flow = Flow.CALL if condition == 1 else Flow.JUMP
        return plain._replace(flow=flow, target=target, conditional=condition > 1)
    if word & 0xF0F8 == 0x50C8 or word & 0xFF80 == 0xF280:  # dbcc and fbcc
        return plain._replace(flow=Flow.JUMP, target=here + operand, conditional=True)
    if word in (_RTD, _RTR):
        return plain._replace(flow=Flow.RETURN, stacked=operand if word == _RTD else 2)
    if word & 0xFFF0 == 0x4E40:
        return plain._replace(flow=Flow.TRAP, target=_FIRST_TRAP + (word & 15))
    return plain._replace(flow=_FLOWS.get(word, Flow.NEXT))


_TRAPS = {_FIRST_TRAP + number: f"TRAP #{number}" for number in range(16)}
M68000 = Architecture("68000", _decode, 32, pushed=4, opcode_size=2, interrupts=_TRAPS)
