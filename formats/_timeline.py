"""The order of events: which stack each thread ran, from when to when."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import attrs

from formats import _blocks
from formats._forest import ROOT, Figures, build_trees
from formats._location import FrameLocation
from formats._tree import NO_TIME, Column, ThreadTree

DEFAULT_EVENTS = 1 << 22
"""How many events a timeline keeps, unless told otherwise. A call makes two."""


class Marker(NamedTuple):
    name: str
    time: int


class Slice(NamedTuple):
    """A stretch of time that one thread spent in one stack. It may be empty."""

    thread: int
    """An index into `Timeline.thread_names`."""
    stack: int
    """An index into `Timeline.parents` and `Timeline.locations`."""
    start: int
    end: int
    called: bool
    """Whether it began with a call of the stack's leaf, not with a return or a resumption."""
    asleep: bool


@attrs.frozen(repr=False)
class Timeline:
    """Times are in the snapshot's unit, on one axis that never steps back within a thread.

    The stacks form a forest in which parents come first. Each root stands for a thread, in the
    order of the snapshot's threads, and never appears in a slice.
    """

    parents: Column
    locations: tuple[FrameLocation, ...]
    blocks: tuple[bytes, ...]
    markers: tuple[Marker, ...]

    def __repr__(self) -> str:
        return f"<Timeline: {len(self.markers)} markers, {self.dropped} events dropped>"

    @cached_property
    def thread_names(self) -> tuple[str, ...]:
        nodes = zip(self.parents, self.locations, strict=True)
        return tuple(location.method for parent, location in nodes if parent == ROOT)

    @cached_property
    def gaps(self) -> tuple[tuple[int | None, int], ...]:
        """Each stretch whose events were dropped, as (after, until). None is the beginning."""
        gaps: list[tuple[int | None, int]] = []
        expected, previous = 0, None
        for block in self.blocks:
            head = _blocks.header(block)
            if head.first != expected:
                after = None if previous is None else max(_blocks.times(previous))
                gaps.append((after, head.base))
            expected, previous = head.first + head.events, block
        return tuple(gaps)

    @property
    def dropped(self) -> int:
        """How many events were recorded but are not here."""
        heads = [_blocks.header(block) for block in self.blocks]
        return heads[-1].first + heads[-1].events - sum(h.events for h in heads) if heads else 0

    def slices(self) -> Iterator[Slice]:
        """Each thread's slices come in order and never overlap. Between them it is not running."""
        parents, thread_of = self.parents, self._thread_of()
        ran_until: dict[int, int] = {}
        expected, floor = 0, None
        for block in self.blocks:
            head = _blocks.header(block)
            if head.first != expected:
                floor = head.base
                ran_until = {thread: max(time, floor) for thread, time in ran_until.items()}
            expected = head.first + head.events
            for time, word in zip(_blocks.times(block), _blocks.words(block), strict=True):
                stack = word >> _blocks.FLAG_BITS
                thread = thread_of[stack]
                start = ran_until.get(thread, time if floor is None else floor)
                end = ran_until[thread] = time if time > start else start
                if parents[stack] != ROOT:
                    called, asleep = word & _blocks.CALLED != 0, word & _blocks.ASLEEP != 0
                    yield Slice(thread, stack, start, end, called, asleep)

    def trees(self, start: int | None = None, end: int | None = None) -> tuple[ThreadTree, ...]:
        """The call trees of the time from `start` to `end`. A call counts where it begins."""
        low = float("-inf") if start is None else start
        high = float("inf") if end is None else end
        count = len(self.parents)
        calls, selves, sleeps = [0] * count, [0] * count, [0] * count
        seen = [parent == ROOT for parent in self.parents]
        for _, stack, begin, finish, called, asleep in self.slices():
            if called and low <= begin < high:
                calls[stack] += 1
                seen[stack] = True
            length = int(min(finish, high) - max(begin, low))
            if length > 0:
                selves[stack] += length
                sleeps[stack] += length * asleep
                seen[stack] = True
        for stack in reversed(range(count)):
            if seen[stack] and self.parents[stack] != ROOT:
                seen[self.parents[stack]] = True
        kept = [stack for stack in range(count) if seen[stack]]
        number = {ROOT: ROOT} | {stack: row for row, stack in enumerate(kept)}
        unknown = [NO_TIME] * len(kept)
        calls, selves, sleeps = ([column[s] for s in kept] for column in (calls, selves, sleeps))
        return build_trees(
            [number[self.parents[stack]] for stack in kept],
            [self.locations[stack] for stack in kept],
            Figures(calls, selves, sleeps, unknown, unknown),
        )

    def _thread_of(self) -> list[int]:
        thread_of: list[int] = []
        roots = 0
        for parent in self.parents:
            thread_of.append(roots if parent == ROOT else thread_of[parent])
            roots += parent == ROOT
        return thread_of
