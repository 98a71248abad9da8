"""The figures of each video frame, or of each group of them, from which the page sums any range."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from heapq import nlargest
from itertools import pairwise
from typing import Any

from formats.model import Timeline, VideoFrames, blocks

MOST_CELLS = 400_000
"""How many figures of one stack in one part a report holds. Past that, frames are grouped."""
_MOST_SINGLE = 32


def worst_frames(frames: VideoFrames, timeline: Timeline) -> list[int]:
    """The indexes of those that stay single, the worst first."""
    wanted = min(max(MOST_CELLS // (8 * len(timeline.parents) + 1), 1), _MOST_SINGLE)
    return nlargest(wanted, range(len(frames)), key=frames.work.__getitem__)


def lost_frames(frames: VideoFrames, timeline: Timeline) -> list[tuple[int, int]]:
    """The indexes from which, and up to which, the timeline dropped events."""
    ranges = (
        (
            0 if after is None else bisect_right(frames.ends, after),
            bisect_left(frames.starts, until),
        )
        for after, until in timeline.gaps
    )
    return [(low, high) for low, high in ranges if low < high]


class _Part:
    def __init__(self) -> None:
        self.times = defaultdict[int, int](int)
        self.calls = defaultdict[int, int](int)
        """Both are by the word of an event."""


class Parts:
    """Reads the timeline once. Whenever the parts outgrow their room, groups double in size."""

    def __init__(self, frames: VideoFrames, timeline: Timeline) -> None:
        self._frames, self._lost = frames, lost_frames(frames, timeline)
        single = worst_frames(frames, timeline)
        self._fixed = {len(frames), *single, *(index + 1 for index in single)}.union(*self._lost)
        self._parts = defaultdict[int, _Part](_Part)
        """By the index of their first frame."""
        self._group(1)
        self._read(timeline)

    def content(self) -> dict[str, Any]:
        """For each part: stack, calls, time and time asleep, of one stack after another."""
        cells = []
        for first in self._bounds[:-1]:
            part, rows = self._parts[first], dict[int, list[int]]()
            for word, time in sorted(part.times.items()):
                stack = word >> blocks.FLAG_BITS
                row = rows.setdefault(stack, [stack, 0, 0, 0])
                row[1] += part.calls[word]
                row[2] += time
                row[3] += time if word & blocks.ASLEEP else 0
            cells.append([figure for row in rows.values() for figure in row])
        sizes = [high - low for low, high in pairwise(self._bounds)]
        return {"sizes": sizes, "cells": cells, "group": self._size, "lost": self._lost}

    def _group(self, size: int) -> None:
        self._size = size
        self._bounds = sorted(self._fixed.union(range(0, len(self._frames), size)))
        self._starts = [self._frames.starts[first] for first in self._bounds[:-1]]
        self._ends = [self._frames.ends[after - 1] for after in self._bounds[1:]]
        smaller, self._parts = self._parts, defaultdict(_Part)
        for first, part in smaller.items():
            whole = self._parts[self._bounds[bisect_right(self._bounds, first) - 1]]
            for word, time in part.times.items():
                whole.times[word] += time
                whole.calls[word] += part.calls[word]
        self._cells = sum(len(part.times) for part in self._parts.values())

    def _read(self, timeline: Timeline) -> None:
        part, low, high, counted = _Part(), 0, 0, 0
        times, calls = part.times, part.calls
        for _, word, start, end in timeline.spans_within(self._starts[0], self._ends[-1]):
            if low <= start <= end < high:
                times[word] += end - start
                calls[word] += word & blocks.CALLED
                continue
            self._cells += len(times) - counted
            while self._cells > MOST_CELLS and self._size < len(self._frames):
                self._group(self._size * 2)
            part, low, high = _Part(), 0, 0
            at = bisect_right(self._ends, start)
            while at < len(self._starts) and self._starts[at] <= end:
                part, low, high = self._parts[self._bounds[at]], self._starts[at], self._ends[at]
                self._cells += word not in part.times
                part.times[word] += min(end, high) - max(start, low)
                part.calls[word] += word & blocks.CALLED if low <= start else 0
                at += 1
            times, calls, counted = part.times, part.calls, len(part.times)
