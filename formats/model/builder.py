"""Call trees under construction: nodes in the order made, turned into ThreadTrees at the end."""

from array import array
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import islice, repeat
from operator import sub
from typing import Generic, NamedTuple, TypeVar

import attrs

from formats.model.columns import count_of, gathered, preorder, subtree_sums
from formats.model.extras import Extras
from formats.model.location import FrameLocation
from formats.model.tree import NO_TIME, ThreadTree, as_column

Key = TypeVar("Key", bound=Hashable)

ROOT = -1
"""The parent of a root. A root stands for a thread, and its location's method is the name."""


class Figures(NamedTuple):
    """What was measured, a row for each node."""

    calls: Sequence[int]
    self_times: Sequence[int]
    sleep_times: Sequence[int]
    min_times: Sequence[int]
    max_times: Sequence[int]


class Nodes(Generic[Key]):
    """Nodes that are unique by parent and location. A parent's number is below its children's."""

    def __init__(self) -> None:
        self.parents: list[int] = []
        self.locations: list[Key] = []
        self.calls: list[int] = []
        self.self_times: list[int] = []
        self.sleep_times: list[int] = []
        self.min_times: list[int] = []
        self.max_times: list[int] = []
        self.index: dict[tuple[int, Key], int] = {}

    def __len__(self) -> int:
        return len(self.parents)

    def append(self, parent: int, location: Key) -> int:
        """A new node, which `child` does not know of."""
        self.parents.append(parent)
        self.locations.append(location)
        self.calls.append(0)
        self.self_times.append(0)
        self.sleep_times.append(0)
        self.min_times.append(NO_TIME)
        self.max_times.append(NO_TIME)
        return len(self.parents) - 1

    def child(self, parent: int, location: Key) -> int:
        """The node for `location` under `parent`, made on first use."""
        node = self.index.get((parent, location))
        if node is None:
            node = self.index[parent, location] = self.append(parent, location)
        return node

    def add(self, node: int, calls: int, self_time: int, sleep_time: int = 0) -> None:
        self.calls[node] += calls
        self.self_times[node] += self_time
        self.sleep_times[node] += sleep_time

    def widen(self, node: int, shortest: int, longest: int) -> None:
        """Takes in calls that lasted from `shortest` to `longest`, if those are known."""
        if shortest != NO_TIME and not NO_TIME < self.min_times[node] <= shortest:
            self.min_times[node] = shortest
        if longest > self.max_times[node]:
            self.max_times[node] = longest

    def figures(self) -> Figures:
        return Figures(
            self.calls, self.self_times, self.sleep_times, self.min_times, self.max_times
        )


class TreeBuilder(Nodes[FrameLocation]):
    """What readers, views and samplers fill in."""

    def __init__(self) -> None:
        super().__init__()
        self.extras = Extras()
        self._inlined_index: dict[tuple[int, FrameLocation], int] = {}

    def inlined_child(self, parent: int, location: FrameLocation) -> int:
        """Does what `child` does, for inlined code. That never shares a node with real calls."""
        if (parent, location) not in self._inlined_index:
            self._inlined_index[parent, location] = node = self.append(parent, location)
            self.extras.inlined.add(node)
        return self._inlined_index[parent, location]

    def root(self, thread_name: str) -> int:
        """A new thread, even if another has this name."""
        return self.append(ROOT, FrameLocation("", thread_name))

    def add_stack(
        self, root: int, stack: Iterable[FrameLocation], samples: int, time: int, idle: bool = False
    ) -> None:
        """Counts `samples` in each frame of `stack`, and charges `time` to the last."""
        node = root
        for location in stack:
            node = self.child(node, location)
            self.add(node, samples, 0)
        self.add(node, 0, time, time if idle else 0)

    def trees(self) -> tuple[ThreadTree, ...]:
        return build_trees(self.parents, self.locations, self.figures(), extras=self.extras)


def build_trees(
    parents: Sequence[int],
    locations: Sequence[FrameLocation] | Mapping[int, FrameLocation],
    figures: Figures,
    numbers: Sequence[int] | None = None,
    extras: Extras | None = None,
) -> tuple[ThreadTree, ...]:
    """A tree for each root. Total times are summed from self times; a root's own are ignored.

    A node's location is at its own number in `locations`, or at its entry in `numbers`.
    """
    above = as_column(parents)
    order, depths = preorder(above)
    calls, selves, sleeps, shortest, longest = map(as_column, figures)
    names = None if numbers is None else as_column(numbers)
    totals = subtree_sums(above, selves)
    cpu_times = None
    if count_of(sleeps, 0) < len(sleeps):
        cpu_selves = array("q", map(sub, selves, sleeps))
        cpu_times = subtree_sums(above, cpu_selves), cpu_selves
    trees = []
    row = 0
    for later in reversed(range(count_of(above, ROOT))):
        end = depths.index(0, row + 1) if later else len(depths)
        root, nodes = order[row], order[row + 1 : end]
        wall = gathered(totals, nodes), gathered(selves, nodes)
        cpu = [gathered(column, nodes) for column in cpu_times] if cpu_times else wall
        extremes = gathered(shortest, nodes), gathered(longest, nodes)
        trees.append(
            ThreadTree(
                locations[root if names is None else names[root]].method,
                tuple(
                    map(locations.__getitem__, nodes if names is None else gathered(names, nodes))
                ),
                *(depths[row + 1 : end], gathered(calls, nodes), *wall, *cpu, *extremes),
            )
        )
        row = end
    return with_extras(trees, order, extras) if extras else tuple(trees)


def with_extras(
    trees: Sequence[ThreadTree], order: Iterable[int], extras: Extras
) -> tuple[ThreadTree, ...]:
    """`order` has the node of each tree's root, followed by those of its rows."""
    nodes, places = iter(order), dict[int, tuple[int, int]]()
    for number, tree in enumerate(trees):
        next(nodes)
        rows = zip(repeat(number), range(len(tree.depths)))
        places.update(zip(islice(nodes, len(tree.depths)), rows, strict=True))
    parts = extras.split(places)
    return tuple(attrs.evolve(tree, extras=parts[number]) for number, tree in enumerate(trees))
