"""A capture's path, watched through all that its writer does to it."""

import os
import sys
import time
from collections import Counter, deque
from pathlib import Path
from typing import BinaryIO

from formats import Limits
from formats.capture import FIRST_CHUNK, CaptureTail, Sums
from formats.files import is_locked, live_draft, lock
from formats.text import LiveReport
from tracer.cli.live.options import Options

_LEAST_ROWS = 3


class Watch:
    def __init__(self, path: str, options: Options, limits: Limits) -> None:
        self._path, self._options, self._limits = Path(os.path.realpath(path)), options, limits
        self._file: BinaryIO | None = None
        self.reader: CaptureTail | None = None
        self.ended = False

    def refresh(self) -> None:
        """Reads what is new. A run writes to a draft at first, and to a new one after `clear`."""
        if self._file and not self._has_writer(self._file) and self._live_path():
            self.close()
        if not self._file:
            self._open(self._live_path() or self._path)
        if not self._file:
            return
        abandoned = not self._has_writer(self._file)
        if not self.reader and (abandoned or os.fstat(self._file.fileno()).st_size > FIRST_CHUNK):
            self.reader = CaptureTail(self._file, self._limits)
            self._recent, self._batches = Sums(Counter(), Counter()), deque[tuple[float, Sums]]()
            self._since = self._changed = time.monotonic()
            self.reader.read()
        elif self.reader:
            self._remember(self.reader.read())
        self.ended = bool(self.reader and self.reader.sealed) or (
            abandoned and not self._live_path()
        )

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = self.reader = None

    def lines(self, name: str, size: tuple[int, int], colour: bool, bars: bool) -> list[str]:
        reader, (width, height) = self.reader, size
        if not (reader and reader.heading):
            return [f"{name}: {'nothing was recorded' if self.ended else 'waiting for figures'}"]
        report, last = LiveReport(reader.heading, colour), self._options.last
        sums, span = reader.whole, "the whole run"
        if last and self._batches and not self.ended:
            seconds = self._batches[-1][0] - self._since
            sums, span = self._recent, f"the last {seconds:.1f} s"
        work, budget = list(reader.latest_work), self._options.budget
        stacks = [] if reader.sealed else reader.open_stacks()
        below = [
            *report.open_stacks(stacks, max(height // 6, 1), width),
            *report.video_frames(reader.video_frames, work, budget, width, bars),
            *report.notices(),
        ]
        top = self._options.rows or min(max(height - len(below) - 5, _LEAST_ROWS), 15)
        hot = report.hot_routines(span, *sums, reader.routines, top)
        return [*report.title(name, self._state(reader)), *hot, *below]

    def _state(self, reader: CaptureTail) -> str:
        if self.ended:
            return "ended" if reader.sealed else "cut short"
        still = time.monotonic() - self._changed
        return "running" if still < 3 else f"no figure has changed for {still:.0f} s,"

    def _remember(self, changes: Sums) -> None:
        now, last = time.monotonic(), self._options.last
        if any(changes):
            self._changed = now
        if not last:
            return
        self._batches.append((now, changes))
        for sums, more in zip(self._recent, changes, strict=True):
            sums.update(more)
        while len(self._batches) > 1 and self._batches[0][0] <= now - last + 0.05:
            self._since, old = self._batches.popleft()
            for sums, less in zip(self._recent, old, strict=True):
                sums.subtract(less)

    def _live_path(self) -> Path | None:
        return next(filter(is_locked, (live_draft(self._path), self._path)), None)

    def _open(self, path: Path) -> None:
        try:
            self._file = path.open("rb", buffering=0)
        except FileNotFoundError:  # Its run has not begun, or the draft has just been published.
            return

    def _has_writer(self, file: BinaryIO) -> bool:
        return sys.platform == "win32" or not lock(file.fileno(), shared=True)
