"""lcov's tracefile, for genhtml: each line and function of the guest's source, run or not."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, Protocol

from formats.model import Snapshot, printable

_Hits = Callable[[range, int | None], list[int]]


class Code(Protocol):
    """All of a program, such as `tracer.Symbols` has. Each item ends in its addresses and bank."""

    def source_lines(self) -> Iterable[tuple[str, int, range, int | None]]:
        """Each has a file and a line."""

    def source_functions(self) -> Iterable[tuple[str, str, int, list[range], int | None]]:
        """Each copy of a function has its name, file and line. It is entered at its first range."""


def write(snapshot: Snapshot, stream: BinaryIO, *, symbols: Code | None = None) -> None:
    if not hasattr(symbols, "source_lines") or symbols is None:
        raise ValueError("coverage needs the symbols of a program of machine code; give --symbols")
    hits = _hits(snapshot)
    lines = defaultdict[str, Counter[int]](Counter)
    for file, line, addresses, bank in symbols.source_lines():
        lines[file][line] = max([lines[file][line], *hits(addresses, bank)])
    if not lines:
        raise ValueError("coverage needs source lines, and the symbols have none; build with -g")
    functions = defaultdict[str, Counter[tuple[int, str]]](Counter)
    # Two symbol files may tell of the same copy.
    copies = {(*each[:3], tuple(each[3]), each[4]) for each in symbols.source_functions()}
    for name, file, line, ranges, bank in copies:
        ran = any(hits(addresses, bank) for addresses in ranges)
        functions[file][line, name] += max([int(ran), *hits(ranges[0][:1], bank)])
    for file in sorted(lines.keys() | functions.keys()):
        record = _record(file, lines[file], functions[file])
        stream.writelines(f"{printable(each)}\n".encode() for each in record)


def _hits(snapshot: Snapshot) -> _Hits:
    """Returns a function that gives the hits of each instruction that ran in a range."""
    by_bank = defaultdict[int | None, Counter[int]](Counter)
    for _, site, callee, hits, *_ in (row for tree in snapshot.threads for row in tree.sites):
        if callee is None and hits and site.address is not None:
            repeats = (site.instruction or "").startswith("rep")  # Each of its rounds is a hit.
            by_bank[site.bank][site.address] += 1 if repeats else hits
    if not by_bank:
        raise ValueError("coverage needs a profile with addresses; record it with sites")
    if snapshot.sampled or {"sites_folded", "sites_left_out"} & set(snapshot.notices):
        raise ValueError("coverage needs every address that ran, and this profile lacks some")
    ordered = {bank: sorted(counts) for bank, counts in by_bank.items()}

    def within(addresses: range, bank: int | None) -> list[int]:
        return [
            by_bank[each][address]
            for each, ran in ordered.items()
            if bank is None or each in (bank, None)
            for address in ran[bisect_left(ran, addresses.start) : bisect_left(ran, addresses.stop)]
        ]

    return within


def _record(file: str, lines: Counter[int], functions: Counter[tuple[int, str]]) -> Iterator[str]:
    # lcov ends a name at a comma, and knows a function by its name alone.
    shared = Counter(name for _, name in functions)
    names = {
        (line, name): name.replace(",", ";") + (f":{line}" if shared[name] > 1 else "")
        for line, name in sorted(functions)
    }
    yield from ("TN:", f"SF:{file}")
    yield from (f"FN:{line},{name}" for (line, _), name in names.items())
    yield from (f"FNDA:{functions[key]},{name}" for key, name in names.items())
    yield from (f"FNF:{len(functions)}", f"FNH:{len(+functions)}")
    yield from (f"DA:{line},{lines[line]}" for line in sorted(lines))
    yield from (f"LF:{len(lines)}", f"LH:{len(+lines)}", "end_of_record")
