"""The Motorola 68000 and its successors."""

from collections.abc import Iterator

from tracer.architectures import stack_effects
from tracer.architectures.description import Architecture, Instruction, Read, signed
from tracer.architectures.disassembly import Line, disassemble
from tracer.engine import Flow

_LONGEST = 22
_FLOAT_SIZES = 4, 4, 12, 12, 2, 8, 2, 0
"""Of an FPU's immediate operand, by its format."""
_LENGTHS = [
    (0xF1FF, 0x013C, 4),  # btst of an immediate
    (0xF1F8, 0x8108, 2),  # sbcd in memory
    (0xFDFF, 0x0CFC, 6),  # cas2
    (0xFE00, 0xF400, 2),  # The 68040's cache and MMU instructions.
    (0xFFFF, 0xF27A, 6),  # ftrapcc
    (0xFFFF, 0xF27B, 8),
]
_FIRST_TRAP = 32
_RTD, _RTR = 0x4E74, 0x4E77
_FLOWS = {0x4E75: Flow.RETURN, 0x4E73: Flow.RESUME, 0x4E72: Flow.HALT}
"""rts, rte and stop."""


def _decode(read: Read, address: int, size: int) -> Iterator[Instruction]:
    code, done = bytes(read(address, size or _LONGEST)), 0
    while rest := code[done : done + _LONGEST]:
        length = _length(rest)
        line = next(disassemble(("M68K", "M68K_040"), rest, address + done, lambda _: 2))
        if length and length != len(line.code):
            words = (f"${rest[at : at + 2].hex()}" for at in range(0, length, 2))
            line = Line(line.address, rest[:length], "dc.w", ", ".join(words))
        yield _describe(line)
        done += len(line.code)


def _length(code: bytes) -> int | None:
    """Returns that of an instruction which capstone may get wrong, by its fields."""
    word, second = int.from_bytes(code[:2]), int.from_bytes(code[2:4])
    if word & 0xF1C0 == 0xA140:  # ColdFire's mov3q
        return _after_operand(code, 2, 4)
    if word & 0xF100 == 0x7100:  # ColdFire's mvs and mvz
        return _after_operand(code, 2, 2)
    if word >> 12 == 0xA and not word & 0x100:  # ColdFire's mac
        return _after_operand(code, 4, 0)
    if word & 0xFFC0 == 0xF200:  # The FPU's arithmetic and moves.
        kind, form = second >> 13, second >> 10 & 7
        if kind == 0 or (kind, form) == (2, 7):
            return 4
        return _after_operand(code, 4, _FLOAT_SIZES[form] if kind == 2 else 4 * form.bit_count())
    return next((length for mask, bits, length in _LENGTHS if word & mask == bits), None)


def _after_operand(code: bytes, start: int, immediate: int) -> int:
    """Returns where the extension words of the effective address end, which begin at `start`."""
    mode, register = code[1] >> 3 & 7, code[1] & 7
    if mode == 6 or (mode, register) == (7, 3):
        extension = int.from_bytes(code[start : start + 2])
        displacements = (extension >> 4 & 3, extension & 3) if extension & 0x100 else ()
        return start + 2 + sum(2 * max(each - 1, 0) for each in displacements)
    return start + (2 * (mode == 5) if mode < 7 else {1: 4, 4: immediate}.get(register, 2))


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
M68000 = Architecture(
    "68000",
    _decode,
    32,
    pushed=4,
    opcode_size=2,
    interrupts=_TRAPS,
    stack_effect=stack_effects.m68000,
)
