"""Figures by routine, whatever the path that led to it."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from formats.model import DEEPER, NO_TIME, OTHER, FrameLocation, Snapshot, ThreadTree, numbered

_NEVER = 1 << 63


class _Totals(NamedTuple):
    location: FrameLocation
    calls: int
    self_time: int
    total_time: int
    """The time with this routine anywhere on the stack, so recursion counts once."""


class HotSpot(_Totals):
    """The figures of one routine, over all of its call paths. It unpacks as its first four fields.

    `min_time`, `mean_time` and `max_time` are of a single call with its callees, and are None where
    they are not known.
    """

    min_time: int | None = None
    mean_time: float | None = None
    max_time: int | None = None
    inlined: bool = False
    """Whether all its frames are inlined."""


def hot_spots(snapshot: Snapshot) -> list[HotSpot]:
    """Every routine of all threads, the most self time first."""
    locations, numbers = numbered(tree.locations for tree in snapshot.threads)
    calls, selves, totals, in_calls, longest = ([0] * len(locations) for _ in range(5))
    shortest, untimed, called = [_NEVER] * len(locations), set[int](), set[int]()
    for tree, routines in zip(snapshot.threads, numbers, strict=True):
        inlined = tree.extras.inlined
        called.update(
            (r for n, r in enumerate(routines) if n not in inlined) if inlined else routines
        )
        columns = routines, outermost(tree, routines), tree.calls, tree.self_times, tree.total_times
        for routine, outer, count, self_time, total, least, most in zip(
            *columns, tree.min_times, tree.max_times, strict=True
        ):
            selves[routine] += self_time
            if outer:
                totals[routine] += total
            if outer or not snapshot.sampled:  # An inner frame is in the same samples.
                calls[routine] += count
            if count:
                in_calls[routine] += total
            if most > longest[routine]:
                longest[routine] = most
            elif most == NO_TIME and count:
                untimed.add(routine)
            if NO_TIME < least < shortest[routine]:
                shortest[routine] = least
    rows = list(map(HotSpot, locations, calls, selves, totals))
    folded = "recursion_folded" in snapshot.notices
    for routine, row in enumerate(rows):
        row.inlined = routine not in called
        if row.calls and not snapshot.sampled:
            # A frame that stands for calls inside one another has their count, but has their time
            # only once. The view that made it left it untimed.
            if routine not in untimed or not (folded or row.location in (OTHER, DEEPER)):
                row.mean_time = in_calls[routine] / row.calls
            if routine not in untimed:
                row.min_time = None if shortest[routine] == _NEVER else shortest[routine]
                row.max_time = longest[routine]
    return sorted(rows, key=lambda row: (-row.self_time, -row.total_time))


def outermost(tree: ThreadTree, keys: Iterable[Hashable]) -> list[bool]:
    """For each row, whether none of its ancestors has its key."""
    open_until: dict[Hashable, int] = {}
    flags = []
    for row, (key, end) in enumerate(zip(keys, tree.ends, strict=True)):
        outer = open_until.get(key, 0) <= row
        if outer:
            open_until[key] = end
        flags.append(outer)
    return flags


def own_calls(tree: ThreadTree, sampled: bool) -> list[int]:
    """Each frame's calls or, in a sampled tree, the samples in which it was the leaf."""
    if not sampled:
        return list(tree.calls)
    counts = [*tree.calls, 0]  # The spare last slot is the parent of the top level.
    for parent, count in zip(tree.parents, tree.calls, strict=True):
        counts[parent] -= count
    return [max(count, 0) for count in counts[:-1]]


def counted_as(snapshot: Snapshot) -> str:
    """What `calls` holds. A caller is in every sample of its callees, but VisualVM's sampler counts
    a hit only when it finds a method newly entered."""
    if not snapshot.sampled:
        return "calls"
    leaves = (sum(own_calls(tree, True)) for tree in snapshot.threads)
    tops = (sum(frame.calls for frame in tree.frames) for tree in snapshot.threads)
    return "samples" if sum(leaves) == sum(tops) else "hits"
