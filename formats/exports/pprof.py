"""pprof's gzipped protocol buffer. The field numbers are those of its profile.proto."""

import gzip
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import sub
from typing import Any, BinaryIO, TypeAlias

from formats.model import (
    SPELLED_OUT,
    FrameLocation,
    Snapshot,
    ThreadTree,
    described_notices,
    distinct_names,
    numbered,
    printable,
    without_repeats,
    word,
)
from formats.views import Line, counted_tree, figures_by_line, hot_spots, own_calls

_SAMPLE_TYPE, _SAMPLE, _MAPPING, _LOCATION, _FUNCTION, _STRING, _TIME_NANOS = 1, 2, 3, 4, 5, 6, 9
_COMMENT = 13
_ESTIMATED = "The time of each line and of each stack is exact. That of a line in one stack is not."
_ONE_BYTE = [bytes([value]) for value in range(0x80)]


def write(snapshot: Snapshot, stream: BinaryIO) -> None:
    with gzip.GzipFile("", "wb", 4, stream, mtime=0) as zipped, io.BufferedWriter(zipped) as buffer:
        buffer.writelines(_Profile(snapshot).fields())


_Code: TypeAlias = tuple[tuple[int, Line | None], ...]
"""A location: a routine and the functions that are inlined into it, each at a line or at none."""


class _Profile:
    """A routine has the same id as a location and as a function. Other locations come later."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._strings = {"": 0}
        self._locations, self._numbers = numbered(tree.locations for tree in snapshot.threads)
        self._ids: dict[_Code, bytes] = {
            ((routine, None),): _varint(routine + 1) for routine in range(len(self._locations))
        }
        self._plain_ids = list(self._ids.values())
        self._estimated = False
        self._slept = any(tree.self_times != tree.self_cpu_times for tree in snapshot.threads)

    def fields(self) -> Iterator[bytes]:
        snapshot, string = self._snapshot, self._string
        for kind, unit in self._sample_types():
            yield _nested(_SAMPLE_TYPE, _numbers({1: string(kind), 2: string(unit)}))
        yield from self._all_samples()
        # The id, the end, the file name, and that it has functions, so that none are looked up.
        yield _nested(_MAPPING, _numbers({1: 1, 3: 2**64 - 1, 5: string("guest"), 7: 1}))
        yield from self._routines()
        yield _numbers({_TIME_NANOS: snapshot.started_ms * 10**6})
        for notice in described_notices(snapshot):
            yield _numbers({_COMMENT: string(notice)})
        if self._estimated:
            yield _numbers({_COMMENT: string(_ESTIMATED)})
        for text in self._strings:
            yield _nested(_STRING, text.encode())

    def _sample_types(self) -> list[tuple[str, str]]:
        """The last is the one that pprof shows first."""
        snapshot = self._snapshot
        unit = SPELLED_OUT.get(snapshot.unit)
        own = [
            ("hits" if snapshot.sampled else "calls", "count"),
            *[("cpu", unit or "count")] * self._slept,
            ("time", unit) if unit else (snapshot.unit, "count"),
        ]
        names = without_repeats([*(name for name, _ in own), *snapshot.counters])[len(own) :]
        return [*((name, "bytes" if name == "bytes" else "count") for name in names), *own]

    def _all_samples(self) -> Iterator[bytes]:
        """A sample has either one counter, or else the calls and the times."""
        snapshot, counters = self._snapshot, len(self._snapshot.counters)
        for tree, routines in zip(snapshot.threads, self._numbers, strict=True):
            calls = own_calls(tree, snapshot.sampled)
            columns = [calls, *[tree.self_cpu_times] * self._slept, tree.self_times]
            yield from self._samples(tree, routines, columns, counters, 0)
            for index, name in enumerate(snapshot.counters):
                if name in tree.extras.counters:
                    counted = counted_tree(tree, name)
                    after = counters - index - 1 + len(columns)
                    yield from self._samples(counted, routines, [counted.self_times], index, after)

    def _samples(
        self,
        tree: ThreadTree,
        routines: Sequence[int],
        columns: Sequence[Sequence[int]],
        zeros_before: int,
        zeros_after: int,
    ) -> Iterator[bytes]:
        """The last of `columns` is the tree's self times."""
        label = _nested(3, _numbers({1: self._string("thread"), 2: self._string(tree.name)}))
        before, after = bytes(zeros_before), bytes(zeros_after)
        by_line, inlined = figures_by_line([tree]), tree.extras.inlined
        exact = defaultdict[int, dict[Line | None, int]](dict)
        for (row, site), time in tree.extras.line_times.items():
            exact[row][site.file, site.line or 0] = time
        left = {} if exact else _budgets(tree, by_line)
        # For each depth: the locations of the real callers, the leaf first, and the inlined ones.
        paths: list[tuple[bytes, _Code]] = [(b"", ())] * (max(tree.depths, default=0) + 1)
        rows = zip(tree.depths, tree.parents, routines, *columns, strict=True)
        for row, (depth, parent, routine, *values) in enumerate(rows):
            callers, outer = paths[depth - 1]
            if depth > 1:  # A caller has a line if it makes this call from only one.
                lines = by_line and by_line.get((tree.locations[parent], tree.locations[row]))
                line = next(iter(lines)) if lines and len(lines) == 1 else None
                if row in inlined:
                    outer = (*outer, (routines[parent], line))
                else:
                    callers, outer = self._id(outer, routines[parent], line) + callers, ()
            paths[depth] = callers, outer
            parts: Iterable[tuple[Line | None, list[int]]] = [(None, values)]
            if row in exact:
                parts = _shared_out(
                    values, exact[row] | {None: values[-1] - sum(exact[row].values())}
                )
            elif left and values[-1] and (budgets := left.get(tree.locations[row])):
                self._estimated |= values[-1] < sum(budgets.values())
                parts = _shared_out(values, budgets)
            for line, part in parts:
                if any(part):
                    stack = _nested(1, self._id(outer, routine, line) + callers)
                    packed = before + b"".join(map(_varint, part)) + after
                    yield _nested(_SAMPLE, stack + _nested(2, packed) + label)

    def _id(self, outer: _Code, routine: int, line: Line | None) -> bytes:
        if not outer and line is None:
            return self._plain_ids[routine]
        code = (*outer, (routine, line))
        return self._ids.get(code) or self._ids.setdefault(code, _varint(len(self._ids) + 1))

    def _routines(self) -> Iterator[bytes]:
        locations = self._locations
        names = distinct_names(locations, word)
        functions: dict[tuple[int, str | None], int] = {}
        for number, code in enumerate(self._ids, 1):
            address = (locations[number - 1].address or 0) if number <= len(locations) else 0
            lines = b""
            for routine, where in reversed(code):
                file, line = where or (locations[routine].file, locations[routine].line or 0)
                function = functions.setdefault((routine, file), len(functions) + 1)
                lines += _nested(4, _numbers({1: function, 2: line}))
            yield _nested(_LOCATION, _numbers({1: number, 2: 1, 3: address}) + lines)
        for (routine, file), number in functions.items():
            # With a system name, field 3, pprof would demangle the name and cut it short.
            name, path = self._string(names[routine]), self._string(file or "")
            start = locations[routine].line or 0
            yield _nested(_FUNCTION, _numbers({1: number, 2: name, 4: path, 5: start}))

    def _string(self, text: str) -> int:
        return self._strings.setdefault(printable(text), len(self._strings))


def _budgets(
    tree: ThreadTree, by_line: Mapping[tuple[FrameLocation, Any], Mapping[Line, list[int]]]
) -> dict[FrameLocation, dict[Line | None, int]]:
    """Returns the self time at each line of the routines that have any, and at no line."""
    budgets: dict[FrameLocation, dict[Line | None, int]] = {
        at: {line: each[1] for line, each in lines.items()}
        for (at, callee), lines in by_line.items()
        if callee is None
    }
    for location, _, self_time, _ in hot_spots(Snapshot(threads=(tree,))) if budgets else ():
        if location in budgets:
            budgets[location][None] = self_time - sum(budgets[location].values())
    return budgets


def _shared_out(values: list[int], budgets: dict[Any, int]) -> Iterator[tuple[Any, list[int]]]:
    """Splits one stack's values among its routine's lines, and takes the time from their budgets.

    Where the budgets are of several stacks, each line gets a share of what it has left. A stack
    with under a thousandth of that goes to as few lines as it can, which keeps the file small.
    """
    values, remaining = values.copy(), sum(budgets.values())
    is_small = values[-1] * 1000 < remaining
    for line in sorted(budgets, key=budgets.__getitem__, reverse=True):
        if values[-1] <= 0 or remaining <= 0:
            break
        time = min(
            budgets[line], values[-1] if is_small else -(-budgets[line] * values[-1] // remaining)
        )
        part = [value * time // values[-1] for value in values]
        part[0] *= len(values) == 1  # Calls belong to no line.
        remaining -= budgets[line]
        budgets[line] -= time
        values = list(map(sub, values, part))
        yield line, part
    yield None, values


def _numbers(fields: dict[int, int]) -> bytes:
    return b"".join(_ONE_BYTE[field << 3] + _varint(n) for field, n in fields.items() if n)


def _nested(field: int, content: bytes) -> bytes:
    return _ONE_BYTE[field << 3 | 2] + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    if 0 <= value < 0x80:
        return _ONE_BYTE[value]
    value &= 2**64 - 1
    groups = bytearray()
    while value >= 0x80:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    groups.append(value)
    return bytes(groups)
