"""x86, in 32 and 64 bits."""

from collections.abc import Iterator
from functools import cache, partial

from tracer.architectures import stack_effects
from tracer.architectures.description import Architecture, Instruction, Read
from tracer.architectures.disassembly import Line, disassemble
from tracer.engine import Flow

_LONGEST = 15
_FLOWS = {"call": Flow.CALL, "ret": Flow.RETURN, "hlt": Flow.HALT}


def _decode(names: tuple[str, str], read: Read, address: int, size: int) -> Iterator[Instruction]:
    code = bytes(read(address, size or _LONGEST))
    return map(_describe, disassemble(names, code, address, lambda _: 1))


def _describe(line: Line) -> Instruction:
    flow, conditional = _flow_of(line.mnemonic)
    size, text = len(line.code), line.text
    if not flow:
        if conditional:  # Each round is run as an instruction.
            return Instruction(size, text, Flow.JUMP, line.address, True)
        return Instruction(size, text)
    direct = line.number if line.operands and " " not in line.operands else None
    if flow is Flow.RETURN:
        return Instruction(size, text, flow, stacked=direct or 0)
    return Instruction(size, text, flow, direct, conditional)


@cache
def _flow_of(mnemonic: str) -> tuple[Flow, bool]:
    """Returns also whether it has a condition. An instruction that repeats itself has one."""
    name = mnemonic.split()[-1]
    if name.startswith(("j", "loop")):
        return Flow.JUMP, name != "jmp"
    if name.startswith("iret"):
        return Flow.RESUME, False
    flow = _FLOWS.get(name, Flow.NEXT)
    return flow, not flow and " " in mnemonic and mnemonic.startswith("rep")


def _architecture(name: str, bits: int) -> Architecture:
    decode, word = partial(_decode, ("X86", str(bits))), bits // 8
    return Architecture(
        name, decode, bits, pushed=word, opcode_size=2, stack_effect=stack_effects.x86(word)
    )


X86, X86_64 = _architecture("x86", 32), _architecture("x86-64", 64)
