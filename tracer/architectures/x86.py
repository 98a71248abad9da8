"""x86, in 32 and 64 bits."""

from collections.abc import Iterator
from functools import partial

from tracer.architectures import stack_effects
from tracer.architectures.description import Architecture, Instruction, Read
from tracer.architectures.disassembly import Line, disassemble
from tracer.engine import Flow

_LONGEST = 15


def _decode(bits: int, read: Read, address: int, size: int) -> Iterator[Instruction]:
    code = bytes(read(address, size or _LONGEST))
    return map(_describe, disassemble(("X86", str(bits)), code, address, lambda _: 1))


def _describe(line: Line) -> Instruction:
    *prefixes, name = line.mnemonic.split()
    plain = line.plain
    direct = None if " " in line.operands else line.number
    if name == "call":
        return plain._replace(flow=Flow.CALL, target=direct)
    if name == "ret":
        return plain._replace(flow=Flow.RETURN, stacked=direct or 0)
    if name.startswith(("j", "loop")):
        return plain._replace(flow=Flow.JUMP, target=direct, conditional=name != "jmp")
    if name.startswith("iret"):
        return plain._replace(flow=Flow.RESUME)
    if name == "hlt":
        return plain._replace(flow=Flow.HALT)
    if prefixes and prefixes[0].startswith("rep"):  # Each round is run as an instruction.
        return plain._replace(flow=Flow.JUMP, target=line.address, conditional=True)
    return plain


X86 = Architecture(
    "x86", partial(_decode, 32), 32, pushed=4, opcode_size=2, stack_effect=stack_effects.x86(4)
)
X86_64 = Architecture(
    "x86-64", partial(_decode, 64), 64, pushed=8, opcode_size=2, stack_effect=stack_effects.x86(8)
)
