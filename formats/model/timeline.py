"""The order of events: which stack each thread ran, from when to when."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

import attrs

from formats.model import blocks
from formats.model.blocks import Header, Stored
from formats.model.builder import ROOT, Figures, build_trees
from formats.model.location import FrameLocation
from formats.model.tree import NO_TIME, Column, ThreadTree

DEFAULT_EVENTS = 1 << 22
"""How many events a timeline keeps, unless told otherwise. A call makes two."""

_FAR = 1 << 64
_Span: TypeAlias = tuple[int, int, int, int]
"""A slice's thread, word, start and end. It is several times quicker to make than a Slice."""


class Marker(NamedTuple):
    """A moment that `mark` has named."""

    name: str
    time: int


def _markers(pairs: Iterable[tuple[str, int]]) -> tuple[Marker, ...]:
    return tuple(map(Marker._make, pairs))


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
    """The order of events. Its times are in the snapshot's unit, and never step back in a thread.

    `parents` and `locations` describe each distinct stack: the index of its caller's stack, which
    comes earlier, and its innermost routine. A stack with no parent stands for a thread, in the
    order of the snapshot's threads, and never appears in a slice.
    """

    parents: Column
    locations: tuple[FrameLocation, ...]
    blocks: Sequence[bytes] = attrs.field(eq=tuple)
    markers: tuple[Marker, ...] = attrs.field(converter=_markers)
    inlined: frozenset[int] = frozenset()
    """These stacks end in inlined code. They lead to calls, but their own time is in the slices
    of the routine that holds them."""

    def __reduce__(self) -> tuple[object, ...]:
        """Blocks that are still in their file are read for a pickle."""
        fields = self.parents, self.locations, tuple(self.blocks), self.markers, self.inlined
        return Timeline, fields

    def __repr__(self) -> str:
        return f"<Timeline: {len(self.markers)} markers, {self.dropped} events dropped>"

    @cached_property
    def thread_names(self) -> tuple[str, ...]:
        return tuple(self.locations[root].method for root in self.roots)

    @cached_property
    def roots(self) -> tuple[int, ...]:
        """The stack that stands for each thread."""
        return tuple(stack for stack, parent in enumerate(self.parents) if parent == ROOT)

    @cached_property
    def gaps(self) -> tuple[tuple[int | None, int], ...]:
        """Each stretch whose events were dropped, as (after, until). None is the beginning."""
        gaps: list[tuple[int | None, int]] = []
        expected = 0
        for row, head in enumerate(self._headers):
            if head.first != expected:
                after = max(blocks.times(self.blocks[row - 1])) if row else None
                gaps.append((after, head.base))
            expected = head.first + head.events
        return tuple(gaps)

    @property
    def dropped(self) -> int:
        """How many events were recorded but are not here."""
        heads = self._headers
        return heads[-1].first + heads[-1].events - sum(h.events for h in heads) if heads else 0

    def slices(self) -> Iterator[Slice]:
        """Each thread's slices come in order and never overlap. Between them it is not running."""
        for thread, word, start, end in self._spans():
            called, asleep = word & blocks.CALLED != 0, word & blocks.ASLEEP != 0
            yield Slice(thread, word >> blocks.FLAG_BITS, start, end, called, asleep)

    def trees(self, start: int | None = None, end: int | None = None) -> tuple[ThreadTree, ...]:
        """The call trees of the time from `start` to `end`. A call counts where it begins.

        They have no inlined frames.
        """
        if not self.inlined.isdisjoint(self.parents):
            return self.without_inlined().trees(start, end)
        count = len(self.parents)
        calls, selves, sleeps = [0] * count, [0] * count, [0] * count
        whole = start is None and end is None
        bounds = -_FAR if start is None else start, _FAR if end is None else end
        for _, word, begin, finish in self._spans() if whole else self.spans_within(*bounds):
            stack = word >> blocks.FLAG_BITS
            calls[stack] += word & blocks.CALLED
            selves[stack] += finish - begin
            if word & blocks.ASLEEP:
                sleeps[stack] += finish - begin
        rows = zip(self.parents, calls, selves, strict=True)
        seen = [parent == ROOT or called > 0 or time > 0 for parent, called, time in rows]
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

    def without_inlined(self) -> "Timeline":
        """Returns it with each call directly under the routine whose code made it."""
        parents = self.parents[:]
        for stack, parent in enumerate(parents if self.inlined else ()):
            parents[stack] = parents[parent] if parent in self.inlined else parent
        return attrs.evolve(self, parents=parents)

    def stacks_of(self, trees: Sequence[ThreadTree]) -> Iterator[list[int]]:
        """Yields the stack of each row, for each of the snapshot's trees."""
        stack_of = self._index[0]
        for root, tree in zip(self.roots, trees, strict=True):
            stacks = [root] * (len(tree.depths) + 1)  # The spare last slot is the top level's.
            for row, (parent, location) in enumerate(
                zip(tree.parents, tree.locations, strict=True)
            ):
                stacks[row] = stack_of[stacks[parent], location, row in tree.extras.inlined]
            yield stacks[:-1]

    @cached_property
    def _index(self) -> tuple[dict[tuple[int, FrameLocation, bool], int], list[int]]:
        """The first stack of each call path, by its last step and by each stack of that path.

        Stacks come to share a path when the inlined code that told them apart is folded.
        """
        firsts: list[int] = []
        stack_of: dict[tuple[int, FrameLocation, bool], int] = {}
        for stack, (parent, location) in enumerate(zip(self.parents, self.locations, strict=True)):
            key = ROOT if parent == ROOT else firsts[parent], location, stack in self.inlined
            firsts.append(stack if parent == ROOT else stack_of.setdefault(key, stack))
        return stack_of, firsts

    def spans_within(self, low: int = -_FAR, high: int = _FAR) -> Iterator[_Span]:
        """Those that have a call or some time from `low` up to `high`, cut to that range."""
        for thread, word, start, end in self._spans(low, high):
            if not low <= start < high:
                word &= ~blocks.CALLED
            start, end = max(start, low), min(end, high)
            if word & blocks.CALLED or start < end:
                yield thread, word, start, end

    def _spans(self, low: int = -_FAR, high: int = _FAR) -> Iterator[_Span]:
        """It passes over whole blocks, so only what lies from `low` up to `high` is right."""
        parents, thread_of = self.parents, self._thread_of()
        ran_until: dict[int, int] = {}
        expected, floor = 0, None
        heads = self._headers
        for row, (head, following) in enumerate(zip_longest(heads, heads[1:])):
            if following and following.base < low:
                continue
            if head.first != expected:
                floor = head.base
                ran_until = {thread: max(time, floor) for thread, time in ran_until.items()}
            expected = head.first + head.events
            if isinstance(self.blocks, Stored) and self.blocks.earliest[row] >= high:
                continue
            words: Sequence[int] = blocks.words(block := self.blocks[row])
            if self.inlined:
                firsts, bits = self._index[1], blocks.FLAG_BITS
                words = [firsts[word >> bits] << bits | word & (1 << bits) - 1 for word in words]
            threads = {thread_of[word >> blocks.FLAG_BITS] for word in set(words)}
            if all(ran_until.get(thread, -_FAR) >= high for thread in threads):
                continue
            for time, word in zip(blocks.times(block), words, strict=True):
                stack = word >> blocks.FLAG_BITS
                thread = thread_of[stack]
                start = ran_until.get(thread, time if floor is None else floor)
                end = ran_until[thread] = time if time > start else start
                if parents[stack] != ROOT:
                    yield thread, word, start, end

    @cached_property
    def _headers(self) -> Sequence[Header]:
        stored = self.blocks
        return stored.headers if isinstance(stored, Stored) else list(map(blocks.header, stored))

    def _thread_of(self) -> list[int]:
        thread_of: list[int] = []
        roots = 0
        for parent in self.parents:
            thread_of.append(roots if parent == ROOT else thread_of[parent])
            roots += parent == ROOT
        return thread_of
