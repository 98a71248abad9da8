"""Puts inlined functions on a timeline, which has only the order of real calls."""

from collections import defaultdict
from collections.abc import Iterator
from heapq import heapify, heappop, heapreplace

from formats.model import Slice, Snapshot, Timeline

_TURNS = 64
"""An inlined function gets its time in at least this many turns, so that it is spread evenly."""


def spread_inlined(snapshot: Snapshot, timeline: Timeline) -> Iterator[Slice]:
    """Yields the slices, with each routine's own time dealt out among its inlined functions.

    Every stack's total is exact, and so is each real call's start and end.
    """
    # For each routine's stack, a heap: the share that a stack has had, the stack, and its time
    # in all and so far.
    heaps = defaultdict[int, list[tuple[float, int, int, int]]](list)
    for tree, stacks in zip(snapshot.threads, timeline.stacks_of(snapshot.threads), strict=True):
        holders = list(range(len(stacks)))
        for row in sorted(tree.extras.inlined):
            holders[row] = holders[tree.parents[row]]
        split = {holders[row] for row in tree.extras.inlined}
        for holder, stack, time in zip(holders, stacks, tree.self_times, strict=True):
            if holder in split and time:
                heaps[stacks[holder]].append((0.0, stack, time, 0))
    for heap in heaps.values():
        heapify(heap)
    for each in timeline.slices():
        heap, start = heaps.get(each.stack, []), each.start
        if not heap:
            yield each
            continue
        if each.called:
            yield each._replace(end=start)
        while start < each.end and heap:
            _, stack, time, had = heap[0]
            length = min(each.end - start, time - had, time // _TURNS + 1)
            yield Slice(each.thread, stack, start, start + length, False, each.asleep)
            start, had = start + length, had + length
            if had < time:
                heapreplace(heap, (had / time, stack, time, had))
            else:
                heappop(heap)
        if start < each.end:
            yield each._replace(start=start, called=False)
