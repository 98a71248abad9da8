"""The symbols of one bank, resolved into routines that can be found by address."""

from bisect import bisect_right
from operator import itemgetter
from typing import NamedTuple

from tracer.symbols.model import Kind, Symbol

LAST_REACH = 256
"""How far the last routine is taken to reach past its last label, if nothing says where it ends."""
_LEAST_ENTRY = 0x100
"""A constant below this is taken for a mere number."""


class Routine(NamedTuple):
    """A routine's name and the addresses of its code."""

    name: str
    start: int
    end: int
    """The first address past the routine."""


class Table:
    def __init__(self, symbols: list[Symbol]) -> None:
        self.labels: dict[int, str] = {}
        """The name of each address that has one of its own."""
        self.heads: list[Symbol] = []
        """Routines and boundaries, in order."""
        self._starts: list[int] = []
        self._outer: dict[int, int] = {}
        """For a head that begins inside a sized one, the index of that."""
        constant, local, boundary = Kind.CONSTANT, Kind.LOCAL, Kind.BOUNDARY  # Slow to look up.
        labels, heads = self.labels, self.heads
        around: list[tuple[int, int]] = []
        address = 0
        constants = [symbol for symbol in symbols if symbol.kind is constant]
        if constants:
            symbols = [symbol for symbol in symbols if symbol.kind is not constant]
        for symbol in _best_at_each_address(symbols):
            address, name, kind, size, _ = symbol
            while around and around[-1][0] <= address:
                around.pop()
            if around and not size:  # It is a local label of the sized routine.
                continue
            if kind is not boundary:
                labels[address] = name
            if kind is not local:
                if around:
                    self._outer[len(heads)] = around[-1][1]
                if size:
                    around.append((address + size, len(heads)))
                heads.append(symbol)
                self._starts.append(address)
        self._starts.append(address + LAST_REACH)
        for address, name, *_ in constants:
            if address >= _LEAST_ENTRY and not self.routine_at(address):
                labels.setdefault(address, name)

    def is_plain_label(self, address: int) -> bool:
        index = bisect_right(self._starts, address, hi=len(self.heads)) - 1
        head = self.heads[index] if index >= 0 else None
        return head is not None and (head.address, head.kind, head.size) == (address, Kind.LABEL, 0)

    def next_change(self, address: int) -> int:
        """Returns an address up to which `routine_at` gives the same as for this one."""
        index, routine = bisect_right(self._starts, address), self.routine_at(address)
        start = self._starts[index] if index < len(self._starts) else address + 1
        return min(start, routine.end) if routine else start

    def routine_at(self, address: int, sized: bool = False) -> Routine | None:
        """With `sized`, only a routine that is known by its size to hold `address`."""
        index = bisect_right(self._starts, address, hi=len(self.heads)) - 1
        while index >= 0:
            start, name, kind, size, _ = self.heads[index]
            end = start + size if size else self._starts[index + 1]
            if address < end and kind is not Kind.BOUNDARY and (size or not sized):
                return Routine(name, start, end)
            index = self._outer.get(index, -1)
        return None


def _best_at_each_address(symbols: list[Symbol]) -> list[Symbol]:
    """In address order. Each has the greatest size that any of its aliases has."""
    best: dict[int, Symbol] = {}
    aliases: dict[int, list[Symbol]] = {}
    for symbol in symbols:
        first = best.setdefault(symbol[0], symbol)
        if first is not symbol:
            aliases.setdefault(symbol[0], [first]).append(symbol)
    for address, names in aliases.items():
        chosen, size = min(names, key=_demerits), max(map(itemgetter(3), names))
        if chosen.kind is Kind.LABEL and any(name.kind <= Kind.FALLBACK for name in names):
            chosen = chosen._replace(kind=Kind.FALLBACK)
        best[address] = chosen if chosen.size == size else chosen._replace(size=size)
    return sorted(best.values(), key=itemgetter(0))


def _demerits(symbol: Symbol) -> tuple[float, ...]:
    """Ranks the aliases of an address. Among equals, the first one given wins."""
    _, name, kind, size, _ = symbol
    return (
        max(kind.rank, Kind.FALLBACK),
        size == 0 and name.endswith(("_end", "End", "_END")),
        size == 0,
        kind is Kind.LABEL and name.isupper(),  # Such a file's constants mostly are.
        kind is Kind.LABEL and name.lower().endswith("loop"),
        len(name) - len(name.lstrip("_")),
        kind.rank,
    )
