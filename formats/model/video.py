"""Video frames, and how much of each the guest worked."""

from array import array
from collections.abc import Sequence
from functools import cached_property
from itertools import count
from math import ceil
from typing import NamedTuple, Self

import attrs

from formats.model.tree import Column


class VideoFrame(NamedTuple):
    number: int
    start: int
    end: int
    idle: int


class DroppedWork(NamedTuple):
    """The work of the frames that are no longer in memory."""

    worst: int
    """The number of the frame that had the most."""
    most: int
    least: int
    total: int


@attrs.frozen(repr=False)
class VideoFrames:
    """The video frames of a run, numbered from 0. `len()` tells how many are kept here.

    `starts` and `ends` hold each frame's times, on the timeline's axis. The statistics are of
    `work`, and all but `p99` include the frames that were dropped from memory.
    """

    first: int
    """The number of the first frame here. It is above 0 once old frames have been dropped."""
    starts: Column
    ends: Column
    idle: Column
    """The time in each frame that the guest CPU was halted."""
    dropped: DroppedWork | None = None

    @classmethod
    def of(cls, frames: Sequence[VideoFrame]) -> Self | None:
        if not frames:
            return None
        numbers, starts, ends, idle = zip(*frames, strict=True)
        return cls(numbers[0], array("q", starts), array("q", ends), array("q", idle))

    def rows(self) -> list[VideoFrame]:
        return list(map(VideoFrame, count(self.first), self.starts, self.ends, self.idle))

    def __len__(self) -> int:
        return len(self.ends)

    def __repr__(self) -> str:
        return f"<VideoFrames: {len(self)} frames, mean {self.mean:.0f}, max {self.max}>"

    @cached_property
    def work(self) -> tuple[int, ...]:
        """Each frame's length less its idle time."""
        frames = zip(self.starts, self.ends, self.idle, strict=True)
        return tuple(end - start - idle for start, end, idle in frames)

    @property
    def min(self) -> int:
        return min(*self.work, self.dropped.least) if self.dropped else min(self.work)

    @property
    def mean(self) -> float:
        if self.dropped:
            return (sum(self.work) + self.dropped.total) / (len(self) + self.first)
        return sum(self.work) / len(self)

    @property
    def p99(self) -> int:
        """The 99th percentile, by nearest rank."""
        return sorted(self.work)[ceil(len(self) * 99 / 100) - 1]

    @property
    def max(self) -> int:
        return max(*self.work, self.dropped.most) if self.dropped else max(self.work)

    @property
    def worst(self) -> int:
        """The number of the frame with the most work."""
        if self.dropped and self.dropped.most == self.max:
            return self.dropped.worst
        return self.first + self.work.index(self.max)

    def overruns(self, budget: int) -> list[int]:
        """The numbers of the frames whose work is above `budget`.

        Of the frames that were dropped, only the worst is known.
        """
        frames = [self.dropped[:2]] if self.dropped else []
        return [n for n, work in (*frames, *enumerate(self.work, self.first)) if work > budget]
