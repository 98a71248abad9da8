"""One thread's call tree: columns in preorder, and frames as views of them."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, TypeAlias

import attrs

from formats.model.extras import Extras
from formats.model.location import IDLE, FrameLocation
from formats.model.site import SiteRow

# A column has signed 64-bit integers. Trees share columns, so none is ever changed.
if TYPE_CHECKING:
    Column: TypeAlias = array[int]
else:  # Python 3.11 cannot subscript it.
    Column = array

NO_TIME = -1
"""Stands in `min_times` and `max_times` where no whole call was seen."""


def as_column(values: Sequence[int]) -> Column:
    return values if isinstance(values, array) and values.typecode == "q" else array("q", values)


@attrs.frozen(repr=False)
class ThreadTree:
    """The call tree of one thread."""

    name: str
    locations: tuple[FrameLocation, ...]
    depths: Column
    calls: Column
    total_times: Column
    self_times: Column
    total_cpu_times: Column
    self_cpu_times: Column
    min_times: Column
    max_times: Column
    sites: tuple[SiteRow, ...] = attrs.field(default=(), kw_only=True)
    counter_sites: Mapping[str, tuple[SiteRow, ...]] = attrs.field(factory=dict, kw_only=True)
    """By a counter's name, rows that have its amounts as their times, and no hits."""
    extras: Extras = attrs.field(factory=Extras, kw_only=True)

    def __repr__(self) -> str:
        return f"<ThreadTree {self.name!r}: {len(self.depths)} frames, total {self.total_time}>"

    @property
    def frames(self) -> tuple[ProfiledFrame, ...]:
        """The top-level frames, in the order of first entry."""
        return self._siblings(0, len(self.depths))

    @property
    def idle(self) -> bool:
        """Whether this is a halted CPU's time, which is no work. Every format keeps the name."""
        return self.name == IDLE

    @property
    def columns(self) -> tuple[Column, ...]:
        """All but the locations, in the constructor's order."""
        times = self.total_times, self.self_times, self.total_cpu_times, self.self_cpu_times
        return self.depths, self.calls, *times, self.min_times, self.max_times

    @cached_property
    def total_time(self) -> int:
        return sum(compress(self.total_times, map((1).__eq__, self.depths)))

    @cached_property
    def total_cpu_time(self) -> int:
        return sum(compress(self.total_cpu_times, map((1).__eq__, self.depths)))

    def with_sites_of(
        self, other: ThreadTree, change: Callable[[tuple[SiteRow, ...]], tuple[SiteRow, ...]]
    ) -> ThreadTree:
        """Returns this tree with the sites of `other` and of its counters, after a change."""
        changed = {name: new for name, rows in other.counter_sites.items() if (new := change(rows))}
        return attrs.evolve(self, sites=change(other.sites), counter_sites=changed)

    def walk(self) -> Iterator[ProfiledFrame]:
        """Every frame, each before its children."""
        return (ProfiledFrame(self, row) for row in range(len(self.depths)))

    @cached_property
    def parents(self) -> Column:
        """The row of each frame's parent, or -1 at the top level."""
        latest = [-1] * (max(self.depths, default=0) + 1)
        parents = []
        for row, depth in enumerate(self.depths):
            latest[depth] = row
            parents.append(latest[depth - 1])
        return array("q", parents)

    @cached_property
    def ends(self) -> Column:
        """The row after each frame's last descendant."""
        parents = self.parents
        ends = list(range(1, len(parents) + 1))
        for row in reversed(range(len(parents))):
            parent = parents[row]
            if parent >= 0 and ends[parent] < ends[row]:
                ends[parent] = ends[row]
        return array("q", ends)

    def _siblings(self, row: int, end: int) -> tuple[ProfiledFrame, ...]:
        frames = []
        while row < end:
            frames.append(ProfiledFrame(self, row))
            row = self.ends[row]
        return tuple(frames)


@attrs.frozen(repr=False)
class ProfiledFrame:
    """All the calls of one routine by one path. Times are in the snapshot's unit."""

    _tree: ThreadTree
    _row: int

    def __repr__(self) -> str:
        return (
            f"<ProfiledFrame {str(self.location)!r}: {self.calls} calls,"
            f" total {self.total_time}, self {self.self_time}>"
        )

    def __hash__(self) -> int:
        return hash((self._tree.name, self._row))

    @property
    def location(self) -> FrameLocation:
        return self._tree.locations[self._row]

    @property
    def depth(self) -> int:
        """1 at the top level."""
        return self._tree.depths[self._row]

    @property
    def inlined(self) -> bool:
        """Whether the compiler put this code into its caller. It then has time, but no calls."""
        return self._row in self._tree.extras.inlined

    @property
    def calls(self) -> int:
        return self._tree.calls[self._row]

    @property
    def total_time(self) -> int:
        return self._tree.total_times[self._row]

    @property
    def self_time(self) -> int:
        return self._tree.self_times[self._row]

    @property
    def total_cpu_time(self) -> int:
        """Total time less declared sleep."""
        return self._tree.total_cpu_times[self._row]

    @property
    def self_cpu_time(self) -> int:
        return self._tree.self_cpu_times[self._row]

    @property
    def min_time(self) -> int | None:
        """The total time of the shortest call that was seen from start to end."""
        return _known(self._tree.min_times[self._row])

    @property
    def max_time(self) -> int | None:
        """The total time of the longest call. One that has not returned counts as far as it got."""
        return _known(self._tree.max_times[self._row])

    @property
    def children(self) -> tuple[ProfiledFrame, ...]:
        """In the order of first entry."""
        return self._tree._siblings(self._row + 1, self._tree.ends[self._row])


def _known(time: int) -> int | None:
    return None if time == NO_TIME else time
