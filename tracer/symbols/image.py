"""The symbols and lines of one program, in all its banks, at the addresses of its link."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

from tracer.symbols.model import Function, InlinedCall, Kind, Line, Lines, Span, Spans, Symbol
from tracer.symbols.names import demangled
from tracer.symbols.table import Routine, Table

_UPPER_HALF = range(1 << 31, 1 << 32)
_SIGN = (1 << 64) - (1 << 32)
_PAGE_BITS = 12


class Image:
    def __init__(
        self, symbols: list[Symbol], lines: Sequence[Lines] = (), mangled: bool = False
    ) -> None:
        self._symbols = symbols = _without_equates(symbols)
        self._lines = lines
        self._functions: dict[Function, Function] = {}
        self._spelled = demangled if mangled else str
        by_bank = defaultdict(list)
        for symbol in symbols:
            by_bank[symbol.bank].append(symbol)
        if None in by_bank and len(by_bank) > 1:
            # A label file repeats a debug file's symbols without their banks.
            banked = {symbol[:2] for symbol in symbols if symbol.bank is not None}
            by_bank[None] = [symbol for symbol in by_bank[None] if symbol[:2] not in banked]
        self._tables = {bank: Table(members) for bank, members in by_bank.items()}
        # MIPS tools write 0x80001000 as 0xFFFFFFFF80001000, and emulators give either.
        self._extended = any(
            table.heads and table.heads[-1].address - _SIGN in _UPPER_HALF
            for table in self._tables.values()
        )

    def saved(self) -> tuple[Any, ...]:
        """Built-in types alone, so that a pickle names none of our modules."""
        symbols = [symbol.saved() for symbol in self._symbols]
        return symbols, [lines.saved() for lines in self._lines], self._spelled is demangled

    @classmethod
    def restored(cls, symbols: list[Any], lines: list[Any], mangled: bool) -> Self:
        found = [Symbol.restored(*row) for row in symbols]
        return cls(found, [_restored_lines(*each) for each in lines], mangled)

    def __len__(self) -> int:
        return sum(len(table.labels) for table in self._tables.values())

    def name_at(self, address: int, bank: int | None) -> str | None:
        address += self._extension(address)
        tables = self._tables_for(bank)
        names = [table.labels[address] for table in tables if address in table.labels]
        names = names or [r.name for t in tables if (r := t.routine_at(address, sized=True))]
        agreed = names and (bank is not None or len(set(names)) == 1)
        return self._spelled(names[0]) if agreed else None

    def routine_at(self, address: int, bank: int | None) -> Routine | None:
        shift = self._extension(address)
        routines = [r for t in self._tables_for(bank) if (r := t.routine_at(address + shift))]
        if not routines:
            return None
        name, start, end = max(routines, key=lambda routine: routine.start)
        if bank is None and any(r.start == start and r.name != name for r in routines):
            return None
        return Routine(self._spelled(name), start - shift, end - shift)

    def next_change(self, address: int, bank: int | None) -> int:
        shift = self._extension(address)
        changes = (table.next_change(address + shift) - shift for table in self._tables_for(bank))
        return min(changes, default=address + 1)

    def without_lines(self) -> Self:
        other = copy(self)
        other._lines = ()
        return other

    def has_lines(self) -> bool:
        return bool(self._lines)

    def is_plain_label(self, address: int, bank: int | None) -> bool:
        return any(table.is_plain_label(address) for table in self._tables_for(bank))

    def line_at(self, address: int, bank: int | None) -> Line | None:
        address += self._extension(address)
        return next(filter(None, (lines.at(address, bank) for lines in self._lines)), None)

    def inlined_at(self, address: int) -> list[InlinedCall]:
        address += self._extension(address)
        for lines in self._lines:
            if calls := lines.inlined_at(address):
                return [InlinedCall(self._placed(lines, each[0]), *each[1:]) for each in calls]
        return []

    def all_spans(self) -> Iterator[Span]:
        for span in (span for lines in self._lines for span in lines.all_spans()):
            shift = _SIGN if span.start - _SIGN in _UPPER_HALF else 0
            yield span._replace(start=span.start - shift, end=span.end - shift)

    def all_functions(self) -> Iterator[tuple[Function, list[range], int | None]]:
        """Yields each copy of a function that has a source, with its addresses and its bank."""
        declared = [each for lines in self._lines for each in lines.functions()]
        for function, ranges in declared:
            shift = _SIGN if ranges[0].start - _SIGN in _UPPER_HALF else 0
            ranges = [range(each.start - shift, each.stop - shift) for each in ranges]
            yield function._replace(name=self._spelled(function.name)), ranges, None
        for bank, table in {} if declared else self._tables.items():
            for head in table.heads:
                routine = table.routine_at(head.address)
                line = self.line_at(head.address, bank)
                if routine and line and routine.start == head.address:
                    yield Function(routine.name, *line), [range(routine.start, routine.end)], bank

    def _placed(self, lines: Lines, function: Function) -> Function:
        """Gives a function the name and address of its own code, if it has any."""
        if function not in self._functions:
            starts = self._routines_by_name.get(function.name, ())
            own = next((start for start in starts if lines.function_at(start) == function), None)
            found = None if own is None else self.routine_at(own, None)
            name = found.name if found else self._spelled(function.name)
            own = own - _SIGN if own and own - _SIGN in _UPPER_HALF else own
            self._functions[function] = function._replace(name=name, address=own)
        return self._functions[function]

    @cached_property
    def _routines_by_name(self) -> dict[str, list[int]]:
        starts = defaultdict(list)
        for symbol in self._symbols:
            starts[symbol.name].append(symbol.address)
        return starts

    def address_of(self, name: str) -> int | None:
        """Any alias will do, and a C or C++ name without its underscore or parameters."""
        found = [s for s in self._symbols if s.name == name]
        found = found or [s for s in self._symbols if s.name == f"_{name}"]
        if not found:  # Demangling is slow, so only names that have the last word are tried.
            word = name.partition("(")[0].partition("<")[0].rpartition("::")[2].lstrip("~")
            spellings = ((s, self._spelled(s.name)) for s in self._symbols if word in s.name)
            found = [s for s, spelled in spellings if name in (spelled, spelled.partition("(")[0])]
        if not (name and found):
            return None
        address = min(found, key=lambda symbol: symbol.kind.rank).address
        return address - _SIGN if address - _SIGN in _UPPER_HALF else address

    def is_banked(self) -> bool:
        """Whether two banks have routines in one page. Banks that lie apart need no telling."""
        owners: dict[int, int] = {}
        return any(
            owners.setdefault(head.address >> _PAGE_BITS, bank) != bank
            for bank, table in self._tables.items()
            if bank is not None and bank >= 0  # A boot ROM is gone once the game starts.
            for head in table.heads
            if head.kind is not Kind.BOUNDARY
        )

    def _extension(self, address: int) -> int:
        return _SIGN if self._extended and address in _UPPER_HALF else 0

    def _tables_for(self, bank: int | None) -> list[Table]:
        """A bank's own symbols come before those that are in every bank."""
        banks: Iterable[int | None] = self._tables if bank is None else (bank, None)
        return [self._tables[each] for each in banks if each in self._tables]


def _restored_lines(kind: str, *state: Any) -> Lines:
    if kind == "spans":
        return Spans.restored(*state)
    from tracer.symbols.elf import DwarfLines  # pyelftools is slow to import.

    return DwarfLines.restored(*state)


def _without_equates(symbols: list[Symbol]) -> list[Symbol]:
    equate = Kind.EQUATE
    if not (constants := {symbol[:2] for symbol in symbols if symbol.kind is equate}):
        return symbols
    return [
        symbol._replace(kind=Kind.CONSTANT) if symbol[:2] in constants else symbol
        for symbol in symbols
        if symbol.kind is not equate
    ]
