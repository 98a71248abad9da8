"""A counter in the place of time, so that every other view serves it."""

from array import array

import attrs

from formats.model import NO_TIME, Extras, Snapshot, ThreadTree, subtree_sums, summed


def by_counter(snapshot: Snapshot, name: str) -> Snapshot:
    """Returns a snapshot whose times are the counter `name`, which is also its unit."""
    if name not in snapshot.counters:
        if name == snapshot.unit:
            return snapshot
        known = ", ".join(map(repr, snapshot.counters))
        raise ValueError(f"there is no counter {name!r}; the profile has {known or 'none'}")
    return attrs.evolve(
        snapshot,
        threads=tuple(counted_tree(tree, name) for tree in snapshot.threads),
        unit=name,
        ticks_per_second=None,
        counters=(),
        spans=(),
        timeline=None,
        video_frames=None,
        duration=None,
    )


def counted_tree(tree: ThreadTree, name: str) -> ThreadTree:
    selves = array("q", [0]) * len(tree.depths)
    for row, amount in tree.extras.counters.get(name, {}).items():
        selves[row] = amount
    times, unknown = (
        (subtree_sums(tree.parents, selves), selves),
        array("q", [NO_TIME]) * len(selves),
    )
    rows = [(row[:3], row.hits, 0, 0) for row in tree.sites]
    rows += [(row[:3], 0, *row[4:]) for row in tree.counter_sites.get(name, ())]
    return ThreadTree(
        *(tree.name, tree.locations, tree.depths, tree.calls, *times, *times, unknown, unknown),
        sites=summed(rows),
        extras=Extras(inlined=tree.extras.inlined, stack_bytes=tree.extras.stack_bytes),
    )
