"""The symbols of a program together with those of its libraries."""

from tracer.symbols.model import InlinedCall
from tracer.symbols.symbols import Symbols
from tracer.symbols.table import Routine


class ManySymbols(Symbols):
    """A subclass says in `_around` whose symbols serve an address."""

    def __bool__(self) -> bool:
        return True

    def name_at(self, address: int, bank: int | None = None) -> str | None:
        return self._around(address, bank).name_at(address)

    def routine_at(self, address: int, bank: int | None = None) -> Routine | None:
        return self._around(address, bank).routine_at(address)

    def line_at(self, address: int, bank: int | None = None) -> tuple[str, int] | None:
        return self._around(address, bank).line_at(address)

    def inlined_at(self, address: int) -> list[InlinedCall]:
        return self._around(address, None).inlined_at(address)
