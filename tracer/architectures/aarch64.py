"""Little-endian 64-bit ARM."""

from collections.abc import Iterator

from tracer.architectures import stack_effects
from tracer.architectures.description import Architecture, Instruction, Read
from tracer.architectures.disassembly import Line, disassemble
from tracer.engine import Flow

_SVC = 11
# By how the mnemonic starts, since pointer authentication adds letters to it.
_FLOWS = {"blr": Flow.CALL, "ret": Flow.RETURN, "eret": Flow.RESUME, "wfi": Flow.HALT}
_STARTS = tuple(_FLOWS)


def _decode(read: Read, address: int, size: int) -> Iterator[Instruction]:
    code = bytes(read(address, size or 4))
    return map(_describe, disassemble(("ARM64", "ARM"), code, address, lambda _: 4))


def _describe(line: Line) -> Instruction:
    name, plain = line.mnemonic, line.plain
    if name == "bl":
        return plain._replace(flow=Flow.CALL, target=line.number)
    if name in ("b", "cbz", "cbnz", "tbz", "tbnz") or name.startswith("b."):
        return plain._replace(flow=Flow.JUMP, target=line.number, conditional=name != "b")
    if name == "svc":
        return plain._replace(flow=Flow.TRAP, target=_SVC)
    if name == "br" or name.startswith("bra"):
        return plain._replace(flow=Flow.JUMP)
    if not name.startswith(_STARTS):
        return plain
    return plain._replace(flow=next(_FLOWS[start] for start in _STARTS if name.startswith(start)))


AARCH64 = Architecture(
    "aarch64", _decode, 64, interrupts={_SVC: "SVCall"}, stack_effect=stack_effects.aarch64
)
