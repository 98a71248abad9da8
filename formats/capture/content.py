"""Builds a snapshot from a capture's chunks, and checks all that later code relies on."""

import sys
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import starmap
from operator import le, lt, sub
from typing import Any

import attrs

from formats.capture.checks import expect, natural, parsing, typed, unpack_json
from formats.capture.chunks import VERSION, Chunk, unpack_columns
from formats.capture.details import Details
from formats.model import (
    NO_TIME,
    ROOT,
    Column,
    DroppedWork,
    Figures,
    FormatError,
    FrameLocation,
    Limits,
    Marker,
    Snapshot,
    Source,
    Span,
    SymbolFile,
    ThreadTree,
    Timeline,
    VideoFrames,
    blocks,
    build_trees,
    count_of,
    scatter,
    with_extras,
)


class Content:
    """It takes chunks in the file's order. A live view may ask for a snapshot after any STAT.

    Without `limits` the chunks are our own, and their rows are not checked one by one.
    """

    def __init__(self, limits: Limits | None, version: int = VERSION) -> None:
        self._checks, self._version = limits is not None, version
        self._limits = limits or Limits(nodes=sys.maxsize, threads=sys.maxsize)
        self.heading: Snapshot | None = None
        self._has_timeline = self.sealed = False
        self._names: list[FrameLocation] = []
        self.parents = array("q")
        self._stack_names = array("q")
        self._figures_so_far = [array("q") for _ in Figures._fields]
        self.state: dict[str, Any] = {}
        """The latest STAT."""
        self._blocks: list[bytes] = []
        self._next_event = 0
        self.tail: list[bytes] = []
        self._markers: list[Marker] = []
        self.video = [array("q") for _ in range(4)]
        self._dropped_work: DroppedWork | None = None
        self._trees: list[ThreadTree] = []
        self._frames = self._roots = 0
        self._inlined_names: set[int] = set()
        self._inlined_rows: list[int] = []
        self._details = Details(self._names, self._limits)
        self._takers: dict[bytes, Callable[[bytes], object]] = {
            b"HEAD": self._head,
            b"NAME": self._name,
            b"STAK": self._stacks,
            b"EVNT": self._events,
            b"TAIL": self._in_progress,
            b"MARK": self._mark,
            b"VSYN": self._vsync,
            b"TREE": self._tree,
            b"SEAL": self._seal,
        }
        if version == 1:
            self._takers[b"NOTE"] = lambda data: self._note(notices=unpack_json(data))
        else:
            self._takers |= {b"FIGS": self._figures, b"STAT": self._stat, b"SRCS": self._sources}
            self._takers |= self._details.takers | {b"SYMS": self._symbol_files}
            self._takers |= dict.fromkeys((b"BLKS", b"FULL", b"INDX"), len)

    def take(self, chunk: Chunk, data: bytes) -> None:
        with parsing(chunk):
            expect(chunk.kind in self._takers, "this guestprof knows no such kind of chunk")
            in_place = (chunk.kind == b"HEAD") == (self.heading is None) and not self.sealed
            expect(in_place, "out of place")
            self._takers[chunk.kind](data)

    def snapshot(self, stored: Sequence[bytes] | None = None) -> Snapshot:
        """`stored` are the timeline's blocks, if their chunks were not taken."""
        has_trees = self._trees and (self.sealed or (self._version > 1 and self.state))
        if not self.heading or not (self.sealed or has_trees or self._has_timeline or self.state):
            raise FormatError("the file was cut short before it held a profile")
        timeline, trees, notices = None, tuple(self._trees), Counter(self.heading.notices)
        inlined = self._inlined(self._stack_names)
        if self._has_timeline and (self.sealed or self._roots or not has_trees):
            kept = (*self._blocks, *self.tail) if stored is None else stored
            locations = tuple(map(self._names.__getitem__, self._stack_names))
            markers = tuple(self._markers)
            timeline = Timeline(self.parents[:], locations, kept, markers, frozenset(inlined))
            notices |= Counter(timeline_dropped=timeline.dropped)
        if has_trees and (timeline or self._roots) and self._roots != len(trees):
            raise FormatError("its stacks and its trees have different threads")
        try:
            if not has_trees and self._version == 1 and timeline:
                trees = timeline.trees()
            elif not has_trees:
                figures, extras = Figures(*self.figures), self._details.extras(inlined)
                trees = build_trees(self.parents, self._names, figures, self._stack_names, extras)
            elif extras := self._details.extras(self._inlined_rows):
                trees = with_extras(trees, range(self._frames), extras)
            trees = self._details.with_sites(trees)
        except LookupError:
            raise FormatError("a figure is of a frame, a counter or a line that it lacks") from None
        except OverflowError:
            raise FormatError("its times add up to more than 64 bits hold") from None
        if not self.sealed:
            notices["capture_cut_short"] = 1
        numbers, starts, ends, idle = (column[:] for column in self.video)
        dropped = self._dropped_work
        return attrs.evolve(
            self.heading,
            threads=trees,
            counters=tuple(sorted(set(self._details.counters))),
            notices=dict(sorted(notices.items())),
            timeline=timeline,
            video_frames=VideoFrames(numbers[0], starts, ends, idle, dropped) if numbers else None,
        )

    @property
    def figures(self) -> list[Column]:
        """Those of each stack, from the FIGS chunks."""
        columns = self._figures_so_far
        if new := len(self.parents) - len(columns[0]):
            for index, unknown in enumerate((0, 0, 0, NO_TIME, NO_TIME)):
                more = array("q", [unknown]) * new
                if columns[index]:
                    columns[index] += more
                else:  # This saves a copy.
                    columns[index] = more
        return columns

    def location(self, stack: int) -> FrameLocation:
        return self._names[self._stack_names[stack]]

    def _head(self, data: bytes) -> None:
        head = unpack_json(data)
        rate = head["ticks_per_second"]
        expect(rate is None or 0 < rate < float("inf"), "a clock's rate must be above 0")
        self._has_timeline = typed(head["timeline"], bool)
        self.heading = Snapshot(
            threads=(),
            ticks_per_second=rate,
            unit=typed(head["unit"], str),
            started_ms=typed(head["started_ms"], int),
            sampled=typed(head["sampled"], bool),
        )

    def _name(self, data: bytes) -> None:
        for class_name, method, signature, file, line, address, bank, *more in unpack_json(data):
            if more == [True]:
                self._inlined_names.add(len(self._names))
            self._names.append(
                FrameLocation(
                    class_name, method, signature, file=file, line=line, address=address, bank=bank
                )
            )
        self._limits.check("nodes", len(self._names))

    def _inlined(self, names: Sequence[int], first: int = 0) -> list[int]:
        """Returns the rows that have the name of inlined code, counted from `first`."""
        marked = self._inlined_names
        return [row for row, name in enumerate(names, first) if name in marked] if marked else []

    def _named(self, numbers: Sequence[int]) -> list[FrameLocation]:
        expect(min(numbers, default=0) >= 0, "a name's number is negative")
        return [self._names[number] for number in numbers]

    def _stacks(self, data: bytes) -> None:
        first = len(self.parents)
        self._limits.check("nodes", first + len(data) // 16)
        parents, numbers = unpack_columns(data, 2)
        if self._checks:
            in_order = all(map(lt, parents, range(first, first + len(parents))))
            expect(in_order and min(parents) >= ROOT, "a stack comes before its parent")
            expect(min(numbers) >= 0 and max(numbers) < len(self._names), "a stack has no name")
        self.parents += parents
        self._roots += count_of(parents, ROOT)
        self._limits.check("threads", self._roots)
        self._stack_names += numbers

    def _figures(self, data: bytes) -> None:
        stacks, *columns = unpack_columns(data, 6)
        if self._checks:
            calls, selves, sleeps, shortest, longest = columns
            fits = min(*map(min, (stacks, calls, sleeps))) >= 0 and all(map(le, sleeps, selves))
            expect(fits and min(min(shortest), min(longest)) >= NO_TIME, "a figure is negative")
        for column, values in zip(self.figures, columns, strict=True):
            scatter(column, stacks, values)

    def _events(self, data: bytes) -> None:
        self.tail = []
        for block in self.checked_blocks(data, self._next_event):
            self._blocks.append(block)
            self._limits.check("nodes", len(self._blocks))
            head = blocks.header(block)
            self._next_event = head.first + head.events

    def _in_progress(self, data: bytes) -> None:
        self.tail = (
            self.checked_blocks(data, self._next_event) if blocks.header(data).events else []
        )

    def checked_blocks(self, data: bytes, next_event: int) -> list[bytes]:
        found, offset = [], 0
        while offset < len(data):
            head = blocks.header(data, offset)
            block = data[offset : offset + head.size]
            self._limits.check("nodes", head.events)
            expect(head.events > 0, "a block is empty")
            expect(1 <= head.time_planes <= 8 and 1 <= head.word_planes <= 4, "a block is too wide")
            expect(len(block) == head.size and head.first >= next_event, "a block is misplaced")
            if self._checks:
                last_stack = max(blocks.words(block)) >> blocks.FLAG_BITS
                expect(last_stack < len(self.parents), "an event has no stack")
            found.append(block)
            offset, next_event = offset + head.size, head.first + head.events
        return found

    def _mark(self, data: bytes) -> None:
        self._markers += (Marker(typed(n, str), typed(t, int)) for n, t in unpack_json(data))
        self._limits.check("nodes", len(self._markers))

    def _vsync(self, data: bytes) -> None:
        self._limits.check("nodes", len(self.video[0]) + len(data) // 32)
        _, starts, ends, idle = columns = unpack_columns(data, 4)
        fits = min(idle) >= 0 and all(map(le, idle, map(sub, ends, starts)))
        expect(fits, "a video frame is shorter than its idle time")
        for kept, more in zip(self.video, columns, strict=True):
            kept += more

    def _stat(self, data: bytes) -> None:
        state = self.state = dict(unpack_json(data))
        duration = state["duration"]
        expect(duration is None or typed(duration, int) >= 0, "its duration is negative")
        examples = {k: typed(text, str)[:200] for k, text in dict(state["examples"]).items()}
        if dropped := state.get("dropped_work"):
            self._dropped_work = DroppedWork(*(typed(each, int) for each in dropped))
        steps = typed(state["counts_steps"], bool)
        self._details.take_state(state)
        self._amend(spans=tuple(starmap(_span, state.get("spans", ()))))
        self._note(
            state["notices"], duration=duration, notice_examples=examples, counts_steps=steps
        )

    def _note(self, notices: Any, **more: Any) -> None:
        counts = {typed(key, str): typed(count, int) for key, count in dict(notices).items()}
        self._amend(notices=counts, **more)

    def _sources(self, data: bytes) -> None:
        found = dict(unpack_json(data)).items()
        self._amend(sources={f: Source(typed(p, str), typed(d, str)) for f, (p, d) in found})

    def _symbol_files(self, data: bytes) -> None:
        rows = unpack_json(data)
        files = (SymbolFile(typed(p, str), typed(d, str), typed(n, int)) for p, d, n in rows)
        self._amend(symbol_files=tuple(files))

    def _amend(self, **fields: Any) -> None:
        assert self.heading
        self.heading = attrs.evolve(self.heading, **fields)

    def _tree(self, data: bytes) -> None:
        self._limits.check("threads", len(self._trees) + 1)
        self._frames += 1 + len(data) // 72
        self._limits.check("nodes", self._frames)
        (name,) = self._named(unpack_columns(data[:8], 1)[0])
        numbers, depths, *figures = unpack_columns(memoryview(data)[8:], 9)
        if depths:
            steps = map(sub, depths, [0, *depths])
            expect(min(depths) >= 1 and max(steps) <= 1, "a frame has no parent")
            floors = (0, 0, 0, 0, 0, NO_TIME, NO_TIME)
            expect(all(map(le, floors, map(min, figures))), "a count or a time is negative")
        self._inlined_rows += self._inlined(numbers, self._frames - len(numbers))
        self._trees.append(ThreadTree(name.method, tuple(self._named(numbers)), depths, *figures))

    def _seal(self, data: bytes) -> None:
        taken = (
            unpack_json(data)["taken_ms"] if self._version == 1 else unpack_columns(data, 2)[1][0]
        )
        self._amend(taken_ms=typed(taken, int))
        self.sealed = True


def _span(name: str, *figures: int) -> Span:
    count, total, least, most = map(natural, figures)
    return Span(typed(name, str), count, total, *((least, most) if count else (None, None)))
