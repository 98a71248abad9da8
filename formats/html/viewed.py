"""The trees of video frames, for a view that moves frames and so drops the timeline."""

from collections.abc import Callable, Iterable, Sequence

import attrs

from formats.model import Snapshot, ThreadTree, Timeline, TreeBuilder

Cells = list[list[int]]
"""For each part, as parts.py has them."""


@attrs.frozen
class Viewed(Snapshot):
    whole: Snapshot = attrs.field(kw_only=True)
    view: Callable[[Snapshot], Snapshot] = attrs.field(kw_only=True)
    """It has made this snapshot of `whole`, but for any merging of threads."""

    @classmethod
    def of(cls, shown: Snapshot, whole: Snapshot, view: Callable[[Snapshot], Snapshot]) -> Snapshot:
        return cls(**attrs.asdict(shown, recurse=False), whole=whole, view=view)

    def whole_timeline(self) -> Timeline | None:
        """It has no counter, and no time of an inlined function that is in focus."""
        tops = (t.depths[row] == 1 for t in self.threads for row in t.extras.inlined)
        if self.whole.timeline is None or self.unit != self.whole.unit or any(tops):
            return None
        return self.whole.timeline.without_inlined()

    def moved(self, timeline: Timeline, parts: Cells) -> tuple[TreeBuilder, Cells]:
        """Returns the stacks that the view has, and the parts' figures for those."""
        # One more part has every stack, so that the view finds each routine that it names.
        every = [figure for stack in range(len(timeline.parents)) for figure in (stack, 0, 0, 0)]
        trees = [tree for cells in (*parts, every) for tree in _trees(timeline, cells)]
        viewed = self.view(Snapshot(threads=tuple(trees), sampled=self.sampled)).threads
        size, stacks = len(viewed) // (len(parts) + 1), TreeBuilder()
        roots = [stacks.root(tree.name) for tree in self.threads]
        if size != len(roots):  # The work of all threads is in the first.
            idle = iter(roots[1:])
            roots = [next(idle) if tree.idle else roots[0] for tree in viewed[:size]]
        groups = (viewed[start : start + size] for start in range(0, len(parts) * size, size))
        return stacks, [list(_cells(stacks, roots, group)) for group in groups]


def _trees(timeline: Timeline, cells: Sequence[int]) -> tuple[ThreadTree, ...]:
    builder = TreeBuilder()
    nodes = dict(zip(timeline.roots, map(builder.root, timeline.thread_names), strict=True))
    for at in range(0, len(cells), 4):
        stack, path = cells[at], []
        while stack not in nodes:
            path.append(stack)
            stack = timeline.parents[stack]
        for each in reversed(path):
            nodes[each] = builder.child(nodes[timeline.parents[each]], timeline.locations[each])
        builder.add(nodes[cells[at]], *cells[at + 1 : at + 4])
    return builder.trees()


def _cells(stacks: TreeBuilder, roots: list[int], trees: Sequence[ThreadTree]) -> Iterable[int]:
    for root, tree in zip(roots, trees, strict=True):
        path = [root]
        for row, (depth, location) in enumerate(zip(tree.depths, tree.locations, strict=True)):
            path[depth:] = [stacks.child(path[depth - 1], location)]
            time = tree.self_times[row]
            yield from (path[depth], tree.calls[row], time, time - tree.self_cpu_times[row])
