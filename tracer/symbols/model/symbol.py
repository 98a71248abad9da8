"""What every symbol file's reader yields."""

from bisect import bisect_left
from collections.abc import Iterator
from enum import IntEnum
from operator import attrgetter
from typing import Any, NamedTuple, Self


class Kind(IntEnum):
    """What a file says of a symbol. Pickles have these numbers."""

    ROUTINE = 0
    FALLBACK = 1
    """A weak symbol, or a name that was inferred."""
    LOCAL = 2
    """A label that names its own address, and starts no routine."""
    BOUNDARY = 3
    """Data, or the end of a section: it only ends the routine before it."""
    CONSTANT = 4
    """A number that may be an entry to a ROM. It names its address if no routine holds that."""
    EQUATE = 5
    """It names nothing, but shows that the same symbol in another file is a constant."""
    LABEL = 6
    """The file does not say whether it starts a routine, or is a loop's label or a constant."""

    @property
    def rank(self) -> float:
        """Of two names for one address, the one with the lower rank is the better."""
        return Kind.ROUTINE + 0.5 if self is Kind.LABEL else self


class Symbol(NamedTuple):
    address: int
    name: str
    kind: Kind = Kind.ROUTINE
    size: int = 0
    """0 where the file gives none."""
    bank: int | None = None

    def saved(self) -> tuple[Any, ...]:
        return self.address, self.name, int(self.kind), self.size, self.bank

    @classmethod
    def restored(cls, address: int, name: str, kind: int, size: int, bank: int | None) -> Self:
        return cls(address, name, Kind(kind), size, bank)


def boundary(address: int, bank: int | None = None) -> Symbol:
    return Symbol(address, "", Kind.BOUNDARY, 0, bank)


def scoped(labels: list[tuple[int, str]], separator: str) -> Iterator[Symbol]:
    """A label inside another label's scope is local. One inside a mere namespace is not."""
    names = {name for _, name in labels} if any(separator in name for _, name in labels) else ()
    label, local = Kind.LABEL, Kind.LOCAL
    for address, name in labels:
        is_local = separator in name and name.rpartition(separator)[0] in names
        yield Symbol(address, name, local if is_local else label)


def overlapping(blocks: list[Symbol], start: int, size: int) -> slice:
    """Where `size` bytes from `start` meet `blocks`, which are in order and apart."""
    address_of = attrgetter("address")
    first = bisect_left(blocks, start, key=address_of)
    if first and blocks[first - 1].address + blocks[first - 1].size > start:
        first -= 1
    return slice(first, bisect_left(blocks, start + size, key=address_of))
