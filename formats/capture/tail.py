"""Reads a capture while it grows, and of it only the figures that are new."""

from collections import Counter, deque
from itertools import compress, islice
from operator import sub
from typing import IO, NamedTuple

from formats.capture.checks import parsing
from formats.capture.chunks import FIRST_CHUNK, Chunk, ChunkFile, unpack_columns
from formats.capture.content import Content
from formats.capture.reader import needed
from formats.model import IDLE, ROOT, FormatError, FrameLocation, Limits, Numbering, Snapshot

_WANTED = (b"HEAD", b"NAME", b"STAK", b"FULL", b"FIGS", b"VSYN", b"STAT", b"SEAL")
_VIDEO_FRAMES = 120


class Sums(NamedTuple):
    """By a routine's number. Halted time is in none."""

    self_times: Counter[int]
    calls: Counter[int]
    """In a sampled capture, the samples in which it was innermost."""


class CaptureTail:
    """No cost of `read` depends on how much has been read before."""

    def __init__(self, stream: IO[bytes], limits: Limits) -> None:
        self._file, self._limits = ChunkFile(stream), limits
        if self._file.version == 1:
            raise FormatError("it is in capture format 1, which cannot be followed")
        self._content, self._offset = Content(limits, self._file.version), FIRST_CHUNK
        self._routines = Numbering[FrameLocation]()
        self._routine_of: list[int] = []
        """Of each stack. -1 for a thread, and -2 for all of an idle thread."""
        self.routines = self._routines.items
        self.whole = Sums(Counter(), Counter())
        self.video_frames = 0
        self.latest_work = deque[int](maxlen=_VIDEO_FRAMES)

    @property
    def heading(self) -> Snapshot | None:
        """A snapshot with no threads, once there has been a commit."""
        return self._content.heading if self._content.state else None

    @property
    def sealed(self) -> bool:
        return self._content.sealed

    def read(self) -> Sums:
        """Takes what has been committed since the last call, and gives what it adds."""
        chunks = list(self._file.chunks(self._offset))
        while chunks and chunks[-1].kind not in (b"STAT", b"SEAL"):
            chunks.pop()
        added = Sums(Counter(), Counter())
        if chunks:
            self._offset = chunks[-1].end
            wanted = [chunk for chunk in chunks if chunk.kind in _WANTED]
            for chunk in needed(wanted):
                self._take(chunk, added)
        self.whole.self_times.update(added.self_times)
        self.whole.calls.update(added.calls)
        return added

    def open_stacks(self) -> list[tuple[str, list[FrameLocation]]]:
        """Each thread's name and its open frames, outermost first."""
        content, stacks = self._content, []
        opened = content.state.get("open", ())
        for node in opened if isinstance(opened, list) else ():
            if type(node) is int and 0 <= node < len(content.parents):
                frames = []
                while node != ROOT:
                    frames.append(content.location(node))
                    node = content.parents[node]
                stacks.append((frames.pop().method, frames[::-1]))
        return [(name, frames) for name, frames in stacks if name != IDLE]

    def _take(self, chunk: Chunk, added: Sums) -> None:
        self._limits.check("size", chunk.size)
        content, data = self._content, self._file.data(chunk)
        if chunk.kind == b"FIGS":
            with parsing(chunk):
                self._add(data, added)
        content.take(chunk, data)
        if chunk.kind == b"STAK":
            known = len(self._routine_of)
            for stack, parent in enumerate(content.parents[known:], known):
                at = content.location(stack)
                idle = at.method == IDLE if parent == ROOT else self._routine_of[parent] == -2
                number = -2 if idle else -1 if parent == ROOT else self._routines.number(at)
                self._routine_of.append(number)
        elif chunk.kind == b"VSYN":
            _, starts, ends, idle_times = content.video
            self.video_frames += len(ends)
            work = map(sub, map(sub, ends, starts), idle_times)
            self.latest_work += islice(work, max(len(ends) - _VIDEO_FRAMES, 0), None)
            for column in content.video:
                del column[:]

    def _add(self, data: bytes, added: Sums) -> None:
        content, routine_of = self._content, self._routine_of
        stacks, calls, self_times, *_ = unpack_columns(data, 6)
        for sums, now, before in zip(
            added, (self_times, calls), content.figures[1::-1], strict=True
        ):
            more = list(map(sub, now, map(before.__getitem__, stacks)))
            inner = sums is added.calls and content.heading and content.heading.sampled
            for stack, amount in compress(zip(stacks, more, strict=True), more):
                if (routine := routine_of[stack]) >= 0:
                    sums[routine] += amount
                    if inner and (caller := routine_of[content.parents[stack]]) >= 0:
                        sums[caller] -= amount
