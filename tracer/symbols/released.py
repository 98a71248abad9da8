"""What a pickle of the first release's `Symbols` names, and how it becomes today's."""

from collections.abc import Iterator

from tracer.symbols import symbols
from tracer.symbols.image import Image
from tracer.symbols.model import Kind, Symbol, boundary
from tracer.symbols.table import Routine


class Table:
    labels: dict[int, str]
    _sized: set[Routine]
    _holders: list[Routine | None]

    def symbols(self, bank: int | None) -> Iterator[Symbol]:
        routines = {routine.start: routine for routine in self._holders if routine}
        for address, name in self.labels.items():
            if (routine := routines.get(address)) is None:
                yield Symbol(address, name, Kind.LOCAL, bank=bank)
            elif routine in self._sized:
                yield Symbol(address, name, size=routine.end - address, bank=bank)
            else:
                yield from (Symbol(address, name, bank=bank), boundary(routine.end, bank))


class Symbols(symbols.Symbols):
    def __setstate__(self, state: dict[str, dict[int | None, Table]]) -> None:
        super().__init__({})
        tables = state["_tables"].items()
        self._image = Image([symbol for bank, table in tables for symbol in table.symbols(bank)])
        self.__class__ = symbols.Symbols  # type: ignore[assignment]
