"""32-bit MIPS, in both byte orders. A jump takes effect after the instruction that follows it."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

from tracer.architectures import stack_effects
from tracer.architectures.description import Architecture, Instruction, Read, signed
from tracer.architectures.disassembly import Line, disassemble
from tracer.engine import Flow

Order = Literal["little", "big"]

_RA = 31
_SPECIAL, _REGIMM, _J, _JAL, _BEQ, _COP1 = 0, 1, 2, 3, 4, 17
_JR, _JALR = 8, 9
_BRANCHES = 4, 5, 6, 7, 20, 21, 22, 23


def _decode(order: Order, read: Read, address: int, size: int) -> Iterator[Instruction]:
    code, names = bytes(read(address, size or 4)), ("MIPS", "MIPS32", f"{order.upper()}_ENDIAN")
    return (_describe(line, order) for line in disassemble(names, code, address, lambda _: 4))


def _describe(line: Line, order: Order) -> Instruction:
    word, plain = int.from_bytes(line.code, order), line.plain
    opcode, rs, rt, rd = word >> 26, word >> 21 & 31, word >> 16 & 31, word >> 11 & 31
    if opcode == _SPECIAL and word & 63 in (_JR, _JALR):
        return plain._replace(flow=Flow.CALL if rd else Flow.RETURN if rs == _RA else Flow.JUMP)
    if opcode in (_J, _JAL):
        target = line.address + 4 & 0xF000_0000 | (word & 0x03FF_FFFF) << 2
        return plain._replace(flow=Flow.CALL if opcode == _JAL else Flow.JUMP, target=target)
    compares_with_zero = opcode == _REGIMM and not rt & 0b01100
    if opcode in _BRANCHES or compares_with_zero or (opcode, rs) == (_COP1, 8):
        flow = Flow.CALL if compares_with_zero and rt & 0b10000 else Flow.JUMP
        target = line.address + 4 + 4 * signed(word, 16)
        always = (opcode == _BEQ and rs == rt) or (opcode == _REGIMM and not rs and rt & 1)
        return plain._replace(flow=flow, target=target, conditional=not always)
    flows = {"eret": Flow.RESUME, "wait": Flow.HALT}
    return plain._replace(flow=flows.get(line.mnemonic, Flow.NEXT))


MIPS = Architecture(
    "mips", partial(_decode, "big"), 32, delay_slots=1, stack_effect=stack_effects.mips
)
MIPSEL = MIPS._replace(name="mipsel", decode=partial(_decode, "little"))
