"""Rebuilding trees with their frames moved. Every frame's self time lands somewhere."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from enum import Enum, auto
from typing import TypeAlias

import attrs

from formats.model import (
    DEEPER,
    NO_TIME,
    FrameLocation,
    SiteKey,
    SiteRow,
    Snapshot,
    ThreadTree,
    TreeBuilder,
    summed,
)
from formats.views.counters import counted_tree
from formats.views.flat import hot_spots


class Keep(Enum):
    """What a frame brings to the node that it lands in."""

    TIME = auto()
    LINES = auto()
    """Its time, at the lines that it had."""
    CALLS = auto()
    """Its time and its calls."""
    ALL = auto()
    """Its shortest and longest call as well, which hold only if its callees stay under it."""


Mapper: TypeAlias = Callable[[TreeBuilder, ThreadTree, int, int], tuple[int, Keep]]
"""Given the builder, a tree, a row of it and the node that the row's parent went to: its node."""


def unchanged(builder: TreeBuilder, tree: ThreadTree, row: int, parent: int) -> tuple[int, Keep]:
    return child_like(builder, parent, tree.locations[row], row in tree.extras.inlined), Keep.ALL


def child_like(builder: TreeBuilder, parent: int, location: FrameLocation, inlined: bool) -> int:
    return builder.inlined_child(parent, location) if inlined else builder.child(parent, location)


def graft(
    builder: TreeBuilder, root: int, tree: ThreadTree, map_row: Mapper = unchanged, scale: int = 1
) -> list[int]:
    """Adds the frames of `tree` under `root`, with their times multiplied by `scale`.

    It returns the node of each row.
    """
    path = [root] * (max(tree.depths, default=0) + 1)
    nodes, keeps = [], []
    columns = zip(tree.depths, tree.calls, tree.self_times, tree.self_cpu_times, strict=True)
    for row, (depth, calls, self_time, cpu_time) in enumerate(columns):
        node, keep = map_row(builder, tree, row, path[depth - 1])
        path[depth] = node
        nodes.append(node)
        keeps.append(keep)
        calls = 0 if keep is Keep.TIME else calls
        builder.add(node, calls, self_time * scale, (self_time - cpu_time) * scale)
        if keep is Keep.ALL and tree.max_times[row] != NO_TIME:
            builder.widen(node, tree.min_times[row] * scale, tree.max_times[row] * scale)
    builder.extras.add_figures(tree.extras, nodes)
    for (row, line), time in tree.extras.line_times.items():
        if (
            keeps[row] in (Keep.LINES, Keep.ALL)
            or builder.locations[nodes[row]] == tree.locations[row]
        ):
            builder.extras.line_times[nodes[row], line] += time * scale
    return nodes


def reshaped(tree: ThreadTree, map_row: Mapper) -> ThreadTree:
    builder = TreeBuilder()
    graft(builder, builder.root(tree.name), tree, map_row)
    return builder.trees()[0]


def relabelled(tree: ThreadTree, labels: Mapping[FrameLocation, FrameLocation]) -> ThreadTree:
    """Siblings that come to share a location are joined."""

    def map_row(builder: TreeBuilder, tree: ThreadTree, row: int, parent: int) -> tuple[int, Keep]:
        location = labels.get(tree.locations[row], tree.locations[row])
        return child_like(builder, parent, location, row in tree.extras.inlined), Keep.ALL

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


class SiteSums:
    """Adds up the sites of trees, and those of their counters."""

    def __init__(self) -> None:
        self._sums = defaultdict[str | None, dict[SiteKey, list[int]]](dict)
        """By a counter's name, or None for time."""

    def add(self, tree: ThreadTree, scale: int = 1) -> None:
        """`scale` multiplies the times."""
        for name, rows in ((None, tree.sites), *tree.counter_sites.items()):
            factor = scale if name is None else 1
            for row in rows:
                sums = self._sums[name].setdefault(row[:3], [0, 0, 0])
                sums[0] += row.hits
                sums[1] += row.time * factor
                sums[2] += row.lineless_time * factor

    def put_in(self, tree: ThreadTree) -> ThreadTree:
        tables = {
            name: tuple(SiteRow(*key, *sums) for key, sums in rows.items())
            for name, rows in self._sums.items()
        }
        counted = {name: rows for name, rows in tables.items() if name is not None}
        return attrs.evolve(tree, sites=tables.get(None, ()), counter_sites=counted)


def keep_sites(
    old: ThreadTree, new: ThreadTree, absorbed: Container[FrameLocation] = ()
) -> tuple[ThreadTree, int]:
    """Gives `new` the sites that are true of it, and counts the routines whose are not.

    The time of the callees in `absorbed` has become their callers' self time.
    """
    if not old.sites:
        return new, 0
    counter_sites = {}
    for name in old.counter_sites:
        counted, _ = keep_sites(counted_tree(old, name), counted_tree(new, name), absorbed)
        if kept := summed((row[:3], 0, *row[4:]) for row in counted.sites):
            counter_sites[name] = kept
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
    return attrs.evolve(new, sites=summed(rows), counter_sites=counter_sites), len(lost)
