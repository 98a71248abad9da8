"""A snapshot as stacks along a time axis, for the viewers that draw one."""

import warnings
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import accumulate, compress
from typing import Self

import attrs

from formats.exports.inlined_slices import spread_inlined
from formats.model import (
    DEEPER,
    NANOSECONDS,
    ROOT,
    Column,
    FrameLocation,
    Marker,
    Snapshot,
    Timeline,
    VideoFrame,
    encodable,
    numbered,
)
from formats.views import past_depth

CLOSE = -1
"""In place of a stack in `FlameChart.edges`: the innermost open frame ends."""


def _column() -> Column:
    return array("q")


@attrs.frozen
class Lane:
    """One thread's slices, in order. It is not running between them."""

    name: str = attrs.field(converter=encodable)
    stacks: Column = attrs.field(factory=_column)
    starts: Column = attrs.field(factory=_column)
    ends: Column = attrs.field(factory=_column)
    called: Column = attrs.field(factory=_column)
    """1 where the slice begins with a call, so that two calls in a row are not drawn as one."""

    def lacks(self, stacks: Iterable[int], times: Iterable[int]) -> list[tuple[int, int]]:
        """Returns those of `stacks` that have less than their time here, with the difference."""
        missing = Counter(dict(zip(stacks, times, strict=True)))
        for stack, start, end in zip(self.stacks, self.starts, self.ends, strict=True):
            missing[stack] -= end - start
        return list((+missing).items())

    def prepend(self, rows: Sequence[tuple[int, int]], end: int) -> None:
        """Lays out each stack for its time, so that the last of them finishes at `end`."""
        lengths = [time for _, time in rows]
        times = list(accumulate(lengths, initial=end - sum(lengths)))
        columns = self.stacks, self.starts, self.ends, self.called
        added = [stack for stack, _ in rows], times[:-1], times[1:], [1] * len(rows)
        for column, values in zip(columns, added, strict=True):
            column[:0] = array("q", values)


@attrs.frozen(kw_only=True)
class FlameChart:
    locations: list[FrameLocation]
    parents: Sequence[int]
    """For each stack, that of its caller, which comes before it, or ROOT."""
    routines: Sequence[int]
    """For each stack, the index of its leaf in `locations`."""
    lanes: list[Lane]
    inlined: Set[int] = frozenset()
    """The stacks whose leaf is inlined code."""
    markers: Sequence[Marker] = ()
    video_frames: Sequence[VideoFrame] = ()
    start: int = 0
    end: int = 0
    origin: int = 0
    """The time to show as zero: the start on the host's clock. A guest's is shown as it is."""

    @classmethod
    def of(cls, snapshot: Snapshot, timeline: bool) -> Self:
        """The timeline, if it is there and wanted, or else the trees laid out left to right."""
        if not timeline or snapshot.timeline is None:
            return cls._laid_out(snapshot)
        if dropped := snapshot.timeline.dropped:
            warnings.warn(
                f"the time of {dropped:,} events that the timeline dropped is summed by call path,"
                " and laid out before the rest",
                stacklevel=4,
            )
        return cls._as_recorded(snapshot, snapshot.timeline)

    @classmethod
    def _laid_out(cls, snapshot: Snapshot) -> Self:
        locations, numbers = numbered(tree.locations for tree in snapshot.threads)
        parents: list[int] = []
        lanes, inlined = [], set[int]()
        for tree in snapshot.threads:
            base, times = len(parents), array("q", accumulate(tree.self_times, initial=0))
            inlined.update(base + row for row in tree.extras.inlined)
            parents += [ROOT if parent < 0 else parent + base for parent in tree.parents]
            stacks, called = array("q", range(base, len(parents))), array("q", [1])
            lanes.append(Lane(tree.name, stacks, times[:-1], times[1:], called * len(stacks)))
        return cls(
            locations=locations,
            parents=parents,
            routines=[routine for column in numbers for routine in column],
            lanes=lanes,
            inlined=inlined,
            end=max((lane.ends[-1] for lane in lanes if lane.ends), default=0),
        )

    @classmethod
    def _as_recorded(cls, snapshot: Snapshot, timeline: Timeline) -> Self:
        is_frame = [parent != ROOT for parent in timeline.parents]
        counts = zip(is_frame, accumulate(is_frame), strict=True)
        renumbered = [count - 1 if frame else ROOT for frame, count in counts]
        locations, (routines,) = numbered([list(compress(timeline.locations, is_frame))])
        lanes = [Lane(name) for name in timeline.thread_names]
        has_inlined = any(tree.extras.inlined for tree in snapshot.threads)
        for thread, stack, start, end, called, _ in (
            spread_inlined(snapshot, timeline) if has_inlined else timeline.slices()
        ):
            lane = lanes[thread]
            lane.stacks.append(renumbered[stack])
            lane.starts.append(start)
            lane.ends.append(end)
            lane.called.append(called)
        markers = timeline.markers
        if timeline.dropped:
            first = min((lane.starts[0] for lane in lanes if lane.starts), default=0)
            markers = (Marker("Calls before this are summed, and not in order", first), *markers)
            trees = zip(snapshot.threads, timeline.stacks_of(snapshot.threads), strict=True)
            for lane, (tree, stacks) in zip(lanes, trees, strict=True):
                lane.prepend(
                    lane.lacks(map(renumbered.__getitem__, stacks), tree.self_times), first
                )
        frames = snapshot.video_frames.rows() if snapshot.video_frames else []
        times = [marker.time for marker in markers]
        times += [time for lane in lanes if lane.ends for time in (lane.starts[0], lane.ends[-1])]
        times += [time for frame in frames for time in (frame.start, frame.end)]
        start, end = min(times, default=0), max(times, default=0)
        on_host_clock = snapshot.unit in NANOSECONDS
        if not on_host_clock and 0 < start <= end - start:
            start = 0  # Viewers count from the start, which had better be the guest's power-on.
        return cls(
            locations=locations,
            parents=[renumbered[parent] for parent in compress(timeline.parents, is_frame)],
            routines=routines,
            lanes=lanes,
            inlined={renumbered[stack] for stack in timeline.inlined},
            markers=markers,
            video_frames=frames,
            start=start,
            end=end,
            origin=start if on_host_clock else min(start, 0),
        )

    def no_deeper(self, levels: int) -> Self:
        """With what lies past `levels` in <deeper> frames, for a viewer that fails on more."""
        folded = past_depth(self.parents, levels)
        if not folded:
            return self
        warnings.warn(
            f"{len(folded):,} call paths past depth {levels:,}, which the viewer cannot show,"
            " were folded into <deeper>",
            stacklevel=4,
        )
        locations = self.locations if DEEPER in self.locations else [*self.locations, DEEPER]
        deeper = locations.index(DEEPER)
        routines = [deeper if row in folded else each for row, each in enumerate(self.routines)]
        shown_as = [folded.get(stack, stack) for stack in range(len(self.parents))]
        lanes = []
        for lane in self.lanes:
            slices = zip(lane.stacks, lane.called, strict=True)
            called = array("q", (call and shown_as[stack] == stack for stack, call in slices))
            stacks = array("q", map(shown_as.__getitem__, lane.stacks))
            lanes.append(attrs.evolve(lane, stacks=stacks, called=called))
        return attrs.evolve(self, locations=locations, routines=routines, lanes=lanes)

    def edges(self, lane: Lane) -> Iterator[tuple[int, int]]:
        """The time from the origin and the stack of each frame that opens, or that and CLOSE."""
        parents, origin = self.parents, self.origin
        open_stacks = {ROOT: None}  # In order, the innermost last.
        now = 0
        slices = zip(lane.stacks, lane.starts, lane.ends, lane.called, strict=True)
        for stack, start, end, called in slices:
            opening = [stack] if called else []
            kept = parents[stack] if called else stack
            if start - origin != now:
                yield from [(now, CLOSE)] * (len(open_stacks) - 1)
                open_stacks, now = {ROOT: None}, start - origin
            while kept not in open_stacks:
                opening.append(kept)
                kept = parents[kept]
            while open_stacks.popitem()[0] != kept:
                yield now, CLOSE
            open_stacks[kept] = None
            for opened in reversed(opening):
                open_stacks[opened] = None
                yield now, opened
            now = end - origin
        yield from [(now, CLOSE)] * (len(open_stacks) - 1)
