"""Keeps the pickles of earlier releases loading. fixtures/released has some from each."""

import sys
from collections.abc import Iterator
from importlib import import_module

from tracer.symbols import symbols
from tracer.symbols.image import Image
from tracer.symbols.model import Kind, Symbol, boundary
from tracer.symbols.table import Routine

_MOVED = {
    "_clock": "profiler.clock",
    "_samplers._history": "samplers.history",
    "_samplers._native_views": "samplers.native_views",
    "_samplers._results": "samplers.overview",
    "_samplers._ring_views": "samplers.ring_views",
    "_samplers._stack": "samplers.stacks.aggregator",
    "_symbols._symbols": "legacy",
    "_symbols._table": "legacy",
    "machine.symbols.table": "symbols.table",
}
"""The modules that pickles name, and where their classes are now."""

sys.modules.update({f"tracer.{old}": import_module(f"tracer.{new}") for old, new in _MOVED.items()})


class Table:
    """The first release's `Symbols` had one of these for each bank."""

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
