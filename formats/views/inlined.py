"""The call tree of real calls alone."""

from collections.abc import Iterator

import attrs

from formats.model import InlinedSite, SiteKey, SiteRow, Snapshot, ThreadTree, TreeBuilder, summed
from formats.views.reshape import Keep, reshaped, unchanged


def fold_inlined(snapshot: Snapshot) -> Snapshot:
    """Inlined frames give their time, lines and callees to the routine whose code holds them."""
    timeline = snapshot.timeline and snapshot.timeline.without_inlined()
    return attrs.evolve(snapshot, threads=tuple(map(_folded, snapshot.threads)), timeline=timeline)


def _folded(tree: ThreadTree) -> ThreadTree:
    if not tree.extras.inlined:
        return tree

    def map_row(builder: TreeBuilder, tree: ThreadTree, row: int, parent: int) -> tuple[int, Keep]:
        if row in tree.extras.inlined and tree.depths[row] > 1:
            return parent, Keep.LINES
        return unchanged(builder, tree, row, parent)

    folded = reshaped(tree, map_row)
    routines = set(folded.locations)

    def moved(rows: tuple[SiteRow, ...]) -> Iterator[tuple[SiteKey, int, int, int]]:
        for location, site, callee, hits, time, lineless in rows:
            if isinstance(site, InlinedSite):
                if callee and site.address is None:  # It stands for no real call.
                    continue
                location, site = site.routine, site.plain()
            if location in routines:
                yield (location, site, callee), hits, time, lineless

    return folded.with_sites_of(tree, lambda rows: summed(moved(rows)))
