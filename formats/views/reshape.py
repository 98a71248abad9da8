"""Rebuilding trees with their frames moved. Every frame's self time lands somewhere."""

from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from enum import Enum, auto
from typing import TypeAlias

import attrs

from formats.model import (
    DEEPER,
    NO_TIME,
    FrameLocation,
    Snapshot,
    ThreadTree,
    TreeBuilder,
    summed,
)
from formats.views.flat import hot_spots


class Keep(Enum):
    """What a frame brings to the node that it lands in."""

    TIME = auto()
    CALLS = auto()
    """Its time and its calls."""
    ALL = auto()
    """Its shortest and longest call as well, which hold only if its callees stay under it."""


Mapper: TypeAlias = Callable[[TreeBuilder, ThreadTree, int, int], tuple[int, Keep]]
"""Given the builder, a tree, a row of it and the node that the row's parent went to: its node."""


def unchanged(builder: TreeBuilder, tree: ThreadTree, row: int, parent: int) -> tuple[int, Keep]:
    return builder.child(parent, tree.locations[row]), Keep.ALL


def graft(
    builder: TreeBuilder, root: int, tree: ThreadTree, map_row: Mapper = unchanged, scale: int = 1
) -> None:
    """Adds the frames of `tree` under `root`, with their times multiplied by `scale`."""
    path = [root] * (max(tree.depths, default=0) + 1)
    columns = zip(tree.depths, tree.calls, tree.self_times, tree.self_cpu_times, strict=True)
    for row, (depth, calls, self_time, cpu_time) in enumerate(columns):
        node, keep = map_row(builder, tree, row, path[depth - 1])
        path[depth] = node
        calls = 0 if keep is Keep.TIME else calls
        builder.add(node, calls, self_time * scale, (self_time - cpu_time) * scale)
        if keep is Keep.ALL and tree.max_times[row] != NO_TIME:
            builder.widen(node, tree.min_times[row] * scale, tree.max_times[row] * scale)


def reshaped(tree: ThreadTree, map_row: Mapper) -> ThreadTree:
    builder = TreeBuilder()
    graft(builder, builder.root(tree.name), tree, map_row)
    return builder.trees()[0]


def relabelled(tree: ThreadTree, labels: Mapping[FrameLocation, FrameLocation]) -> ThreadTree:
    """Siblings that come to share a location are joined."""

    def map_row(builder: TreeBuilder, tree: ThreadTree, row: int, parent: int) -> tuple[int, Keep]:
        location = tree.locations[row]
        return builder.child(parent, labels.get(location, location)), Keep.ALL

    return reshaped(tree, map_row)


def past_depth(parents: Sequence[int], levels: int) -> dict[int, int]:
    """For each row that lies past `levels`, the outermost such row on its way to the top."""
    depths = [0] * (len(parents) + 1)  # The spare last slot is the parent of the top level.
    outermost: dict[int, int] = {}
    for row, parent in enumerate(parents):
        depths[row] = depths[parent] + 1
        if depths[row] > levels:
            outermost[row] = outermost.get(parent, row)
    return outermost


def no_deeper(tree: ThreadTree, levels: int) -> tuple[ThreadTree, int]:
    """`tree` with what lies past `levels` in <deeper> frames, and how many frames went there."""
    past = past_depth(tree.parents, levels) if max(tree.depths, default=0) > levels else {}
    folded = sum(row != top or tree.locations[row] != DEEPER for row, top in past.items())

    def map_row(builder: TreeBuilder, tree: ThreadTree, row: int, parent: int) -> tuple[int, Keep]:
        if row not in past:
            return unchanged(builder, tree, row, parent)
        return builder.child(parent, DEEPER) if past[row] == row else parent, Keep.CALLS

    return reshaped(tree, map_row) if folded else tree, folded


def keep_sites(
    old: ThreadTree, new: ThreadTree, absorbed: Container[FrameLocation] = ()
) -> tuple[ThreadTree, int]:
    """Returns `new` the sites that are true of it, and counts the routines whose are not.

    The time of the callees in `absorbed` has become their callers' self time.
    """
    if not old.sites:
        return new, 0
    before, after = (
        {spot.location: spot for spot in hot_spots(Snapshot(threads=(tree,)))}
        for tree in (old, new)
    )
    gained = Counter[FrameLocation]()
    for row, parent in enumerate(old.parents if absorbed else ()):
        if parent >= 0 and old.locations[row] in absorbed and old.locations[parent] not in absorbed:
            gained[old.locations[parent]] += old.total_times[row]
    same = {
        at for at, spot in before.items()
        if after.get(at) == spot._replace(self_time=spot.self_time + gained[at])
    }  # fmt: skip
    rows = (
        ((row.location, row.site, None), 0, row.time, 0)
        if row.callee in absorbed
        else (row[:3], *row[3:])
        for row in old.sites
        if row.location in same
    )
    lost = {row.location for row in old.sites if row.location in after} - same
    return attrs.evolve(new, sites=summed(rows)), len(lost)
