"""pprof's gzipped protocol buffer. The field numbers are those of its profile.proto."""

import gzip
import io
from collections.abc import Iterator, Sequence
from operator import sub
from typing import Any, BinaryIO

from formats.model import (
    SPELLED_OUT,
    FrameLocation,
    Snapshot,
    ThreadTree,
    described_notices,
    distinct_names,
    numbered,
    printable,
    word,
)
from formats.views import Line, figures_by_line, hot_spots, own_calls

_SAMPLE_TYPE, _SAMPLE, _MAPPING, _LOCATION, _FUNCTION, _STRING, _TIME_NANOS = 1, 2, 3, 4, 5, 6, 9
_COMMENT = 13
_ESTIMATED = "The time of each line and of each stack is exact. That of a line in one stack is not."
_ONE_BYTE = [bytes([value]) for value in range(0x80)]


def write(snapshot: Snapshot, stream: BinaryIO) -> None:
    with gzip.GzipFile("", "wb", 4, stream, mtime=0) as zipped, io.BufferedWriter(zipped) as buffer:
        buffer.writelines(_Profile(snapshot).fields())


class _Profile:
    """A routine has the same id as a location and as a function. Its lines have later ones."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._strings = {"": 0}
        self._lines: dict[tuple[int, Line], int] = {}
        self._estimated = False
        self._slept = any(tree.self_times != tree.self_cpu_times for tree in snapshot.threads)

    def fields(self) -> Iterator[bytes]:
        snapshot, string = self._snapshot, self._string
        locations, numbers = numbered(tree.locations for tree in snapshot.threads)
        for kind, unit in self._sample_types():
            yield _nested(_SAMPLE_TYPE, _numbers({1: string(kind), 2: string(unit)}))
        self._ids = [_varint(routine + 1) for routine in range(len(locations))]
        for tree, routines in zip(snapshot.threads, numbers, strict=True):
            yield from self._samples(tree, routines)
        # The id, the end, the file name, and that it has functions, so that none are looked up.
        yield _nested(_MAPPING, _numbers({1: 1, 3: 2**64 - 1, 5: string("guest"), 7: 1}))
        yield from self._routines(locations)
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
        return [
            ("hits" if snapshot.sampled else "calls", "count"),
            *[("cpu", unit or "count")] * self._slept,
            ("time", unit) if unit else (snapshot.unit, "count"),
        ]

    def _samples(self, tree: ThreadTree, routines: Sequence[int]) -> Iterator[bytes]:
        label = _nested(3, _numbers({1: self._string("thread"), 2: self._string(tree.name)}))
        calls = own_calls(tree, self._snapshot.sampled)
        columns = [calls, *[tree.self_cpu_times] * self._slept, tree.self_times]
        stacks = [b""] * (max(tree.depths, default=0) + 1)  # The leaf comes first.
        by_line = figures_by_line([tree])
        left = {
            at: {line: each[1] for line, each in lines.items()}
            for (at, callee), lines in by_line.items()
            if callee is None
        }
        if left:
            for location, _, self_time, _ in hot_spots(Snapshot(threads=(tree,))):
                if location in left:
                    left[location][None] = self_time - sum(left[location].values())  # type: ignore[index]
        for row, (depth, routine, *values) in enumerate(
            zip(tree.depths, routines, *columns, strict=True)
        ):
            callers = stacks[depth - 1]
            if by_line and depth > 1:  # A caller has a line if it makes this call from only one.
                parent = tree.parents[row]
                lines = list(by_line.get((tree.locations[parent], tree.locations[row]), ()))
                if len(lines) == 1:
                    above = callers[len(self._ids[routines[parent]]) :]
                    callers = self._line_id(routines[parent], lines[0]) + above
            stacks[depth] = self._ids[routine] + callers
            parts = [(stacks[depth], values)]
            if left and values[-1] and (budgets := left.get(tree.locations[row])):
                self._estimated |= values[-1] < sum(budgets.values())
                parts = [
                    (self._line_id(routine, line) + callers, part)
                    for line, part in _shared_out(values, budgets)
                ]
            for stack, part in parts:
                if any(part):
                    packed = b"".join(map(_varint, part))
                    yield _nested(_SAMPLE, _nested(1, stack) + _nested(2, packed) + label)

    def _line_id(self, routine: int, line: Line | None) -> bytes:
        if line is None:
            return self._ids[routine]
        return _varint(
            self._lines.setdefault((routine, line), len(self._ids) + len(self._lines) + 1)
        )

    def _routines(self, locations: Sequence[FrameLocation]) -> Iterator[bytes]:
        names = distinct_names(locations, word)
        own = [(routine, (at.file, at.line or 0)) for routine, at in enumerate(locations)]
        functions: dict[tuple[int, str | None], int] = {}
        for number, (routine, (file, line)) in enumerate([*own, *self._lines], 1):
            location, function = locations[routine], functions.setdefault((routine, file), number)
            address = (location.address or 0) if number == routine + 1 else 0
            source_line = _nested(4, _numbers({1: function, 2: line}))
            yield _nested(_LOCATION, _numbers({1: number, 2: 1, 3: address}) + source_line)
            if function == number:
                # With a system name, field 3, pprof would demangle the name and cut it short.
                name, path = self._string(names[routine]), self._string(file or "")
                yield _nested(
                    _FUNCTION, _numbers({1: number, 2: name, 4: path, 5: location.line or 0})
                )

    def _string(self, text: str) -> int:
        return self._strings.setdefault(printable(text), len(self._strings))


def _shared_out(values: list[int], budgets: dict[Any, int]) -> Iterator[tuple[Any, list[int]]]:
    """Splits one stack's values among its routine's lines, and takes the time from their budgets.

    Sites are not kept by stack, so each gets a share of what it has left. A stack with under a
    thousandth of that goes to as few lines as it can, which keeps the file's size in step.
    """
    values, remaining = values.copy(), sum(budgets.values())
    is_small = values[-1] * 1000 < remaining
    for line in sorted(budgets, key=budgets.__getitem__, reverse=True):
        if values[-1] <= 0 or remaining <= 0:
            break
        time = min(
            budgets[line], values[-1] if is_small else -(-budgets[line] * values[-1] // remaining)
        )
        part = [0, *(value * time // values[-1] for value in values[1:])]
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
