"""Call trees under construction: nodes in the order made, turned into ThreadTrees at the end."""

from array import array
from collections.abc import Hashable, Sequence
from operator import itemgetter, sub
from typing import Generic, NamedTuple, TypeVar

from formats._location import FrameLocation
from formats._tree import NO_TIME, Column, ThreadTree

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")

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
        # Python runs signal handlers after calls. With none here, Ctrl-C cannot leave half a row.
        self.parents += (parent,)
        self.locations += (location,)
        self.calls += (0,)
        self.self_times += (0,)
        self.sleep_times += (0,)
        self.min_times += (NO_TIME,)
        self.max_times += (NO_TIME,)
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
        if longest == NO_TIME:
            return
        if self.max_times[node] == NO_TIME or shortest < self.min_times[node]:
            self.min_times[node] = shortest
        if longest > self.max_times[node]:
            self.max_times[node] = longest

    def figures(self) -> Figures:
        return Figures(
            self.calls, self.self_times, self.sleep_times, self.min_times, self.max_times
        )


class Forest(Nodes[FrameLocation]):
    """What readers, views and samplers fill in."""

    def root(self, thread_name: str) -> int:
        """A new thread, even if another has this name."""
        return self.append(ROOT, FrameLocation("", thread_name))

    def trees(self) -> tuple[ThreadTree, ...]:
        return build_trees(self.parents, self.locations, self.figures())


def build_trees(
    parents: Sequence[int], locations: Sequence[FrameLocation], figures: Figures
) -> tuple[ThreadTree, ...]:
    """A tree for each root. Total times are summed from self times; a root's own are ignored."""
    sizes = subtree_sums(parents, [1] * len(parents))
    order, depths = _preorder(parents, sizes)
    in_preorder = order == list(range(len(order)))

    def arranged(values: Sequence[Item]) -> Sequence[Item]:
        return values if in_preorder else itemgetter(*order)(values)

    def column(values: Sequence[int]) -> Column:
        return array("q", arranged(values))

    totals = cpu_totals = column(subtree_sums(parents, figures.self_times))
    selves = cpu_selves = column(figures.self_times)
    if any(figures.sleep_times):
        awake = list(map(sub, figures.self_times, figures.sleep_times))
        cpu_totals, cpu_selves = column(subtree_sums(parents, awake)), column(awake)
    columns = (
        array("q", depths),
        column(figures.calls),
        totals,
        selves,
        cpu_totals,
        cpu_selves,
        column(figures.min_times),
        column(figures.max_times),
    )
    names = tuple(arranged(locations))
    trees = []
    row = 0
    while row < len(order):
        rows = slice(row + 1, row + sizes[order[row]])
        trees.append(ThreadTree(names[row].method, names[rows], *(c[rows] for c in columns)))
        row = rows.stop
    return tuple(trees)


def subtree_sums(parents: Sequence[int], values: Sequence[int]) -> list[int]:
    sums = [*values, 0]  # The spare last place is what ROOT indexes.
    for node, parent in zip(range(len(parents) - 1, -1, -1), reversed(parents), strict=True):
        sums[parent] += sums[node]
    sums.pop()
    return sums


def _preorder(parents: Sequence[int], sizes: Sequence[int]) -> tuple[list[int], list[int]]:
    """The node at each row, and the depth at each row."""
    count = len(parents)
    order, depths = [0] * count, [0] * count
    free_row = [0] * (count + 1)
    depth_of = [-1] * (count + 1)
    for node, parent in enumerate(parents):
        row = free_row[parent]
        free_row[parent] = row + sizes[node]
        free_row[node] = row + 1
        order[row] = node
        depths[row] = depth_of[node] = depth_of[parent] + 1
    return order, depths
