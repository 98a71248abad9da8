"""Views that move frames about. Each gives a new snapshot, with all the time of the old one."""

import difflib
from collections.abc import Container, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from typing import Protocol

import attrs

from formats.model import (
    OTHER,
    ROOT,
    FrameLocation,
    InlinedSite,
    Site,
    SiteKey,
    SiteRow,
    Snapshot,
    ThreadTree,
    TreeBuilder,
    numbered,
    summed,
)
from formats.views.reshape import (
    Keep,
    Mapper,
    SiteSums,
    child_like,
    graft,
    keep_sites,
    relabelled,
    reshaped,
    unchanged,
)

ELSEWHERE = FrameLocation("", "<elsewhere>")


class Names(Protocol):
    """Such as `tracer.Symbols`."""

    def name_at(self, address: int, bank: int | None = None) -> str | None: ...
    def line_at(self, address: int, bank: int | None = None) -> tuple[str, int] | None: ...


def with_threads(snapshot: Snapshot, threads: Iterable[ThreadTree], **notices: int) -> Snapshot:
    """`snapshot` with other trees, and so without its timeline, which tells of the old ones."""
    counts = dict(snapshot.notices)
    counts |= {key: counts.get(key, 0) + count for key, count in notices.items() if count}
    return attrs.evolve(snapshot, threads=tuple(threads), notices=counts, timeline=None)


def only_thread(snapshot: Snapshot, name: str) -> Snapshot:
    """The thread called `name`, or all of them if several are."""
    threads = [tree for tree in snapshot.threads if tree.name == name]
    if not threads:
        raise _no_match("thread", name, [tree.name for tree in snapshot.threads])
    return snapshot if len(threads) == len(snapshot.threads) else with_threads(snapshot, threads)


def merge_threads(snapshot: Snapshot, name: str = "All threads") -> Snapshot:
    """One tree for all threads. Halted time is not work, so it keeps a thread of its own."""
    builder = TreeBuilder()
    root = builder.root(name)
    for tree in snapshot.threads:
        graft(builder, builder.root(tree.name) if tree.idle else root, tree)
    work, *idle = builder.trees()
    sites = SiteSums()
    for tree in snapshot.threads:
        sites.add(tree)
    return with_threads(snapshot, [sites.put_in(work), *idle])


def prune(snapshot: Snapshot, percent: float) -> Snapshot:
    """Folds frames with less than `percent` of their thread's time into an `<other>`."""
    if not 0 <= percent <= 100:
        raise ValueError(f"the threshold is a percentage from 0 to 100, not {percent}")
    pruned = 0

    def map_row(builder: TreeBuilder, tree: ThreadTree, row: int, parent: int) -> tuple[int, Keep]:
        nonlocal pruned
        least, above = tree.total_time * percent, tree.parents[row]
        if tree.total_times[row] * 100 >= least:
            return unchanged(builder, tree, row, parent)
        pruned += tree.locations[row] != OTHER
        if above >= 0 and tree.total_times[above] * 100 < least:
            return parent, _absorbed(snapshot)
        return builder.child(parent, OTHER), Keep.CALLS

    result = _reshaped(snapshot, map_row)
    return with_threads(result, result.threads, frames_pruned=pruned) if pruned else snapshot


def focus(snapshot: Snapshot, pattern: str) -> Snapshot:
    """Moves the routines that match to the top level. All other time goes to `<elsewhere>`."""
    wanted = matching(snapshot, [pattern])

    def map_row(builder: TreeBuilder, tree: ThreadTree, row: int, parent: int) -> tuple[int, Keep]:
        at_top = builder.parents[parent] == ROOT
        if not at_top and builder.locations[parent] is not ELSEWHERE:
            return unchanged(builder, tree, row, parent)
        root = parent if at_top else builder.parents[parent]
        if tree.locations[row] in wanted:
            return unchanged(builder, tree, row, root)
        return builder.child(root, ELSEWHERE), Keep.TIME

    return _reshaped(snapshot, map_row)


def fold_helpers(snapshot: Snapshot, *patterns: str) -> Snapshot:
    """The routines that match give their time and callees to their caller, if they have one."""
    helpers = matching(snapshot, patterns)
    folded = 0

    def map_row(builder: TreeBuilder, tree: ThreadTree, row: int, parent: int) -> tuple[int, Keep]:
        nonlocal folded
        if tree.depths[row] > 1 and tree.locations[row] in helpers:
            folded += 1
            return parent, Keep.TIME
        return unchanged(builder, tree, row, parent)

    result = _reshaped(snapshot, map_row, _leaves(snapshot, helpers))
    return with_threads(result, result.threads, helpers_folded=folded) if folded else snapshot


def fold_recursion(snapshot: Snapshot) -> Snapshot:
    """Folds each recursive call into the outermost frame of the same routine."""
    folded = 0
    recursive = {location for tree in snapshot.threads for location in _in_recursion(tree)}
    outer_frames: dict[tuple[FrameLocation, bool], tuple[int, int]] = {}
    # Each has the node, and the end of its rows.

    def map_row(builder: TreeBuilder, tree: ThreadTree, row: int, parent: int) -> tuple[int, Keep]:
        nonlocal folded
        if row == 0:
            outer_frames.clear()
        key = tree.locations[row], row in tree.extras.inlined
        node, end = outer_frames.get(key, (ROOT, 0))
        if row < end:
            folded += 1
            return node, _absorbed(snapshot)
        node = child_like(builder, parent, *key)
        outer_frames[key] = node, tree.ends[row]
        return node, Keep.CALLS if tree.locations[row] in recursive else Keep.ALL

    result = _reshaped(snapshot, map_row)
    return with_threads(result, result.threads, recursion_folded=folded) if folded else snapshot


def rename(snapshot: Snapshot, symbols: Names) -> Snapshot:
    """Each frame with an address takes the name that `symbols` has for it, if there is one.

    Each site with an address and no line takes its source line in the same way.
    """
    trees = (tree.with_sites_of(tree, partial(_with_lines, symbols)) for tree in snapshot.threads)
    snapshot = attrs.evolve(snapshot, threads=tuple(trees))
    timeline = snapshot.timeline
    columns = [tree.locations for tree in snapshot.threads]
    locations, _ = numbered([*columns, timeline.locations if timeline else ()])
    labels = {location: _named(location, symbols) for location in locations}
    if len(set(labels.values())) < len(labels):  # Old names told apart what is now one routine.
        return _with_sites(
            snapshot,
            [
                keep_sites(_with_labels(tree, labels), relabelled(tree, labels))
                for tree in snapshot.threads
            ],
        )

    def renamed(locations: Iterable[FrameLocation]) -> tuple[FrameLocation, ...]:
        return tuple(map(labels.__getitem__, locations))

    return attrs.evolve(
        snapshot,
        threads=tuple(_with_labels(tree, labels) for tree in snapshot.threads),
        timeline=timeline and attrs.evolve(timeline, locations=renamed(timeline.locations)),
    )


def _in_recursion(tree: ThreadTree) -> Iterator[FrameLocation]:
    """Yields the routine of each frame on the way from a call to a recursive one, with both ends.

    Folding gives such a frame more calls or takes callees from it.
    """
    outer_rows: dict[tuple[FrameLocation, bool], int] = {}
    # Each row has the outermost row that it, or any frame under it, is folded into.
    reach = [len(tree.depths)] * (len(tree.depths) + 1)
    for row, location in enumerate(tree.locations):
        key = location, row in tree.extras.inlined
        if key in outer_rows and row < tree.ends[outer_rows[key]]:
            reach[row] = outer_rows[key]
        else:
            outer_rows[key] = row
    for row in reversed(range(len(tree.depths))):
        if reach[row] <= row:
            yield tree.locations[row]
            parent = tree.parents[row]
            reach[parent] = min(reach[parent], reach[row])


def _with_lines(symbols: Names, rows: tuple[SiteRow, ...]) -> tuple[SiteRow, ...]:
    def with_line(site: Site) -> Site:
        if (
            site.line is None
            and site.address is not None
            and (found := symbols.line_at(site.address, site.bank))
        ):
            return attrs.evolve(site, file=found[0], line=found[1])
        return site

    return tuple(row._replace(site=with_line(row.site)) for row in rows)


def _with_labels(tree: ThreadTree, labels: dict[FrameLocation, FrameLocation]) -> ThreadTree:
    def key(at: FrameLocation, site: Site, callee: FrameLocation | None) -> SiteKey:
        if isinstance(site, InlinedSite):
            site = attrs.evolve(site, routine=labels.get(site.routine, site.routine))
        return labels.get(at, at), site, callee and labels.get(callee, callee)

    renamed = attrs.evolve(tree, locations=tuple(map(labels.__getitem__, tree.locations)))
    return renamed.with_sites_of(tree, lambda rows: summed((key(*r[:3]), *r[3:]) for r in rows))


def _leaves(snapshot: Snapshot, helpers: set[FrameLocation]) -> set[FrameLocation]:
    """The helpers that have nothing but helpers under them, so that all their time is folded."""
    leaves = set(helpers)
    for tree in (tree for tree in snapshot.threads if tree.sites):
        above_others = [False] * (len(tree.parents) + 1)
        for row in reversed(range(len(tree.parents))):
            if above_others[row] or tree.locations[row] not in helpers:
                above_others[tree.parents[row]] = True
                leaves.discard(tree.locations[row])
    return leaves


def _named(location: FrameLocation, symbols: Names) -> FrameLocation:
    name = None if location.address is None else symbols.name_at(location.address, location.bank)
    return location if name is None else attrs.evolve(location, method=name)


def _reshaped(
    snapshot: Snapshot, map_row: Mapper, absorbed: Container[FrameLocation] = ()
) -> Snapshot:
    trees = snapshot.threads
    return _with_sites(snapshot, [keep_sites(t, reshaped(t, map_row), absorbed) for t in trees])


def _with_sites(snapshot: Snapshot, kept: list[tuple[ThreadTree, int]]) -> Snapshot:
    """Each tree comes with how many routines lost their sites."""
    return with_threads(snapshot, (t for t, _ in kept), sites_left_out=sum(n for _, n in kept))


def _absorbed(snapshot: Snapshot) -> Keep:
    """What a frame gives to an ancestor, which already counts the samples that hold both."""
    return Keep.TIME if snapshot.sampled else Keep.CALLS


def matching(snapshot: Snapshot, patterns: Iterable[str]) -> set[FrameLocation]:
    """A pattern is a method's name, with or without its class, and may have shell wildcards."""
    locations, _ = numbered(tree.locations for tree in snapshot.threads)
    matches = set()
    for pattern in patterns:
        # A name such as [irq] or operator* means itself, where there is one.
        found = [at for at in locations if pattern in (at.method, str(at))] or [
            at for at in locations if any(fnmatchcase(n, pattern) for n in (at.method, str(at)))
        ]
        if not found:
            raise _no_match("routine", pattern, [location.method for location in locations])
        matches.update(found)
    return matches


def _no_match(kind: str, wanted: str, names: list[str]) -> ValueError:
    near = difflib.get_close_matches(wanted, set(names), cutoff=0.6 if len(names) > 3 else 0)
    hint = f"; did you mean {' or '.join(map(repr, near))}?" if near else ""
    return ValueError(f"no {kind} matches {wanted!r}{hint}")
