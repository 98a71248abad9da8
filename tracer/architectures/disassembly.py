"""Disassembly by capstone, for the architectures that it knows."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from tracer.architectures.description import Instruction


class Line:
    """It is no NamedTuple, as that takes longer to make."""

    __slots__ = "address", "code", "mnemonic", "operands", "text"

    def __init__(self, address: int, code: bytes, mnemonic: str, operands: str) -> None:
        self.address, self.code, self.mnemonic, self.operands = address, code, mnemonic, operands
        self.text = f"{mnemonic} {operands}".rstrip()

    @property
    def plain(self) -> Instruction:
        """As an instruction that goes on to the next."""
        return Instruction(len(self.code), self.text)

    @property
    def number(self) -> int | None:
        """The last operand, if that is a number."""
        try:
            return int(self.operands.rpartition(" ")[2].lstrip("#"), 0)
        except ValueError:
            return None


def disassemble(
    names: tuple[str, ...], code: bytes, address: int, size_of: Callable[[bytes], int]
) -> Iterator[Line]:
    """`names` are capstone's for an architecture and its modes.

    `size_of` measures an instruction that capstone does not know, which is shown as bytes.
    """
    done = 0
    while done < len(code):
        lines = _disassembler(names).disasm_lite(code[done:], address + done)
        for start, size, mnemonic, operands in lines:
            yield Line(start, code[done : done + size], mnemonic, operands)
            done += size
        if rest := code[done:]:
            unknown = rest[: size_of(rest)]
            yield Line(address + done, unknown, ".byte", ", ".join(map(hex, unknown)))
            done += len(unknown)


@cache
def _disassembler(names: tuple[str, ...]) -> Any:
    import capstone  # It is slow to load.

    modes = sum(getattr(capstone, f"CS_MODE_{mode}") for mode in names[1:])
    return capstone.Cs(getattr(capstone, f"CS_ARCH_{names[0]}"), modes)
