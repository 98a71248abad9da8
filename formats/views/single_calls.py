"""Single calls, from the timeline: the slowest of a routine, and its 99th percentile."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from heapq import heappush, heappushpop
from typing import NamedTuple

from formats.model import ROOT, FrameLocation, Snapshot, Timeline, blocks
from formats.views.flat import HotSpot


class Call(NamedTuple):
    """One call on the timeline."""

    time: int
    """How long it took, with its callees."""
    start: int
    """When it began, on the timeline's axis."""
    thread: str
    video_frame: int | None


class CallSpread(NamedTuple):
    """The 99th percentile of a routine's calls, the slowest ones, and the times of all."""

    p99: int
    slowest: list[Call]
    times: Counter[int]
    """How many calls took each time."""


def call_spreads(
    snapshot: Snapshot, spots: Iterable[HotSpot], listed: int = 3
) -> dict[FrameLocation, CallSpread]:
    """Returns how long the single calls of each of `spots` took, with the `listed` slowest.

    A routine is left out unless the timeline has all of its calls and can tell them apart.
    """
    timeline, frames = snapshot.timeline, snapshot.video_frames
    wanted = {spot.location: spot for spot in spots if spot.max_time is not None}
    if timeline is None or timeline.dropped or not wanted:
        return {}
    routines = list(wanted)
    number = {location: index for index, location in enumerate(routines)}
    times = defaultdict[int, Counter[int]](Counter)
    slowest = defaultdict[int, list[tuple[int, int, int]]](list)
    routine_of = [number.get(location, -1) for location in timeline.locations]
    for routine, time, start, thread in _calls(timeline, routine_of):
        times[routine][time] += 1
        heap = slowest[routine]
        if len(heap) < listed:
            heappush(heap, (time, -start, thread))
        elif time >= heap[0][0]:
            heappushpop(heap, (time, -start, thread))

    def call(time: int, start: int, thread: int) -> Call:
        row = bisect_right(frames.ends, start) if frames else 0
        inside = frames and row < len(frames) and frames.starts[row] <= start
        video_frame = frames.first + row if frames and inside else None
        return Call(time, start, timeline.thread_names[thread], video_frame)

    return {
        routines[routine]: CallSpread(
            _percentile(counts, 99),
            [call(time, -start, thread) for time, start, thread in sorted(slowest[routine])[::-1]],
            counts,
        )
        for routine, counts in times.items()
        if _agrees(wanted[routines[routine]], counts)
    }


def _agrees(spot: HotSpot, counts: Counter[int]) -> bool:
    """Coroutines that take turns in one stack look like other calls than they were."""
    shortest = spot.min_time is None or spot.min_time in counts
    return shortest and counts.total() == spot.calls and max(counts) == spot.max_time


def _percentile(counts: Counter[int], percent: int) -> int:
    """Returns the least time that so many of the calls did not exceed."""
    above = counts.total() * (100 - percent) // 100
    for time in sorted(counts, reverse=True):
        if (above := above - counts[time]) < 0:
            break
    return time


def _calls(timeline: Timeline, routine_of: list[int]) -> Iterator[tuple[int, int, int, int]]:
    """Yields the routine, time, start and thread of each call whose routine is not -1.

    A call has all the time that its stack is open for, until that stack is called again.
    """
    parents, threads = timeline.parents, range(len(timeline.thread_names))
    paths: list[dict[int, int]] = [{} for _ in threads]
    """For each thread, the open stacks in order, with the thread's clock as each opened."""
    clocks = [0 for _ in threads]
    times = [0] * len(parents)
    begun: dict[int, tuple[int, int]] = {}
    for thread, word, start, end in timeline.spans_within():
        path, clock, stack = paths[thread], clocks[thread], word >> blocks.FLAG_BITS
        called = word & blocks.CALLED
        kept, opening = (parents[stack], [stack]) if called else (stack, [])
        while kept != ROOT and kept not in path:
            opening.append(kept)
            kept = parents[kept]
        while path:
            closed, since = path.popitem()
            if closed == kept:
                path[kept] = since
                break
            times[closed] += clock - since
        for each in reversed(opening):
            path[each] = clock
        if called and routine_of[stack] >= 0:
            if stack in begun:
                yield routine_of[stack], times[stack], *begun[stack]
            times[stack], begun[stack] = 0, (start, thread)
        clocks[thread] = clock + end - start
    for stack, (start, thread) in begun.items():
        still_open = clocks[thread] - paths[thread].get(stack, clocks[thread])
        yield routine_of[stack], times[stack] + still_open, start, thread
