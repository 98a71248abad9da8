"""Source lines by address."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from heapq import heappop, heappush
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self
from warnings import warn

from formats.model import FormatError

Line = tuple[str, int]
_Banks = dict[int | None, tuple[list[int], list[Line | None]]]

LONGEST_INSTRUCTION = 4
"""In bytes, on the 8-bit processors whose files say only where each instruction starts."""


class Function(NamedTuple):
    """A function of the source, with the place at which it is defined."""

    name: str
    file: str | None
    line: int | None
    address: int | None = None
    """Where its own code begins, if it has any besides its inlined copies."""


class InlinedCall(NamedTuple):
    function: Function
    file: str | None
    line: int | None
    """With `file`, this is the place of the call."""


class Lines(Protocol):
    def at(self, address: int, bank: int | None) -> Line | None: ...

    def inlined_at(self, address: int) -> list[InlinedCall]:
        """Returns the inlined calls that lead to `address`, the outermost first."""

    def function_at(self, address: int) -> Function | None:
        """Returns the function that begins at `address`, if the file tells of functions."""

    def functions(self) -> Iterable[tuple[Function, list[range]]]:
        """Returns each copy of a function, inlined or not, with the addresses of its code."""

    def all_spans(self) -> "Iterable[Span]":
        """Returns all code that has a line. No two spans of a bank overlap."""

    def saved(self) -> tuple[Any, ...]:
        """Built-in types alone, for a pickle."""


class Span(NamedTuple):
    start: int
    end: int
    line: Line
    bank: int | None = None
    rank: int = 0
    """Where spans overlap, the lowest rank wins, and then the shortest."""


class Spans:
    """Lines from spans, which are read at the first lookup."""

    def __init__(self, read: Callable[[], Iterable[Span]], path: Path) -> None:
        self._read, self._path = read, path

    def saved(self) -> tuple[Any, ...]:
        return "spans", self._banks

    @classmethod
    def restored(cls, banks: _Banks) -> Self:
        spans = cls(tuple, Path())
        spans._banks = banks
        return spans

    def at(self, address: int, bank: int | None) -> Line | None:
        """Without a `bank`, an address at which banks have different lines has none."""
        banks = self._banks
        searched = banks.values() if bank is None else filter(None, map(banks.get, (bank, None)))
        found = [line for edges, lines in searched if (line := lines[bisect_right(edges, address)])]
        return found[0] if found and (bank is not None or len(set(found)) == 1) else None

    def inlined_at(self, address: int) -> list[InlinedCall]:
        return []

    def function_at(self, address: int) -> Function | None:
        return None

    def functions(self) -> Iterable[tuple[Function, list[range]]]:
        return ()

    def all_spans(self) -> Iterator[Span]:
        for bank, (edges, lines) in self._banks.items():
            for start, end, line in zip(edges, edges[1:], lines[1:], strict=False):
                if line:
                    yield Span(start, end, line, bank)

    @cached_property
    def _banks(self) -> _Banks:
        by_bank = defaultdict(list)
        try:
            for span in self._read():
                by_bank[span.bank].append(span)
        except FormatError as error:  # The guest is running by now, and must go on.
            warn(f"{self._path}: source lines are missing: {error}", RuntimeWarning, stacklevel=1)
        return {bank: _flattened(spans) for bank, spans in by_bank.items()}


def _flattened(spans: list[Span]) -> tuple[list[int], list[Line | None]]:
    """The addresses at which the line changes, and the line before, between and after them."""
    edges = sorted({span.start for span in spans} | {span.end for span in spans})
    waiting = sorted(spans, key=lambda span: span.start, reverse=True)
    begun: list[tuple[int, int, int, Line]] = []
    lines: list[Line | None] = [None]
    for edge in edges:
        while waiting and waiting[-1].start == edge:
            start, end, line, _, rank = waiting.pop()
            heappush(begun, (rank, end - start, end, line))
        while begun and begun[0][2] <= edge:
            heappop(begun)
        lines.append(begun[0][3] if begun else None)
    return edges, lines


def instruction_spans(starts: dict[tuple[int | None, int], Line | None]) -> Iterator[Span]:
    """From the line at each (bank, address) where an instruction, or something else, starts."""
    for (bank, start), line in starts.items():
        if line:
            limit = start + LONGEST_INSTRUCTION
            end = next((end for end in range(start + 1, limit) if (bank, end) in starts), limit)
            yield Span(start, end, line, bank)
