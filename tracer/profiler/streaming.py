"""Writes a running recorder's chunks to a capture file, from a thread of its own."""

import errno
import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

import attrs

from formats import Snapshot
from formats.capture import FIGURES, ChunkWriter, write
from formats.files import LiveFile, replacing
from formats.model import Source, SymbolFile, epoch_ms
from tracer.engine import is_interruption
from tracer.engine.unpatched import threads
from tracer.profiler.background import Alarm, Background
from tracer.profiler.naming import error_text

PERIOD = 0.1
"""Seconds between flushes. At full speed a longer wait would hold tens of megabytes."""
LONG_PERIOD = 0.5
"""The same while so many figures change that they outweigh the events."""


class Streamable(Protocol):
    symbol_files: tuple[SymbolFile, ...]

    @property
    def capture_has_content(self) -> bool: ...
    def begin_capture(self, timeline: bool, /) -> None: ...
    def end_capture(self) -> None: ...
    def flush_chunks(self, last: bool, /) -> list[bytes]: ...
    def add_notice(self, key: str, times: int, example: bytes | None, /) -> bool: ...
    def sources(self) -> dict[str, Source]: ...
    def snapshot(self) -> Snapshot: ...


class Stream:
    def __init__(
        self,
        path: str | os.PathLike[str],
        recorder: Streamable,
        timeline: bool,
        update: Callable[[], None] | None,
    ) -> None:
        self.lock = threads.RLock()
        self.outdated = False
        """Whether the file is to be written anew, because something in it has changed."""
        self._recorder, self._timeline, self._update = recorder, timeline, update
        self._file = LiveFile(path)
        self._failure: Exception | None = None
        self._sealing = Alarm()
        try:
            self._begin(publish=not self._file.had_old_file)
        except BaseException:
            recorder.end_capture()
            self._file.discard()
            raise
        Background(self._run).start()

    def restart(self) -> None:
        if not self._sealing.is_set:
            with self._writing():
                self._failure = None
                self._begin_again()

    def seal(self, keep_empty: bool) -> str | None:
        """Returns what went wrong, if anything did."""
        self._sealing.set()
        with self.lock:
            with self._writing():
                if not self._failure:
                    self._flush(last=True, publish=False)
                    if not (keep_empty or self._recorder.capture_has_content):
                        return self._discard()
                    self._writer.seal(epoch_ms())
                    self._file.finish()
            self._recorder.end_capture()
            if (failure := self._failure) is None:
                return None
            if self._update:
                self._update()
            saved = self._save_tree()
        cause = getattr(failure, "strerror", None) or error_text(failure)
        outcome = "has the call tree, but no timeline" if saved else "was cut short"
        if not (saved or self._file.published):
            outcome = f"is as it was, and this run is in {self._file.path}"
        return f"the capture {self._file.name} {outcome}: {cause}"

    def abandon(self) -> None:
        """A forked child calls this, because the file is its parent's."""
        self._recorder.end_capture()
        self._file.close()

    def _discard(self) -> str | None:
        self._recorder.end_capture()
        self._file.discard()
        kept = self._file.had_old_file and not self._file.published
        return f"nothing was recorded, so {self._file.name} is as it was" if kept else None

    def _begin(self, publish: bool) -> None:
        self.outdated = False
        self._writer = ChunkWriter(self._file.write, running=True)
        self._recorder.begin_capture(self._timeline)
        self._write(self._recorder.flush_chunks(False))
        if publish:
            self._file.try_to_publish()

    def _begin_again(self) -> None:
        published = self._file.published
        self._file.restart()
        self._begin(published)

    def _run(self) -> None:
        period = PERIOD
        while not self._sealing.wait(period):
            with self._writing():
                if not (self._sealing.is_set or self._failure):
                    period = self._flush(last=False, publish=True)

    def _flush(self, last: bool, publish: bool) -> float:
        """Returns how long to wait for the next."""
        if self._update:
            self._update()
        if self.outdated and self._file.is_plain:
            self._begin_again()
        self._writer.sources(self._recorder.sources(), self._recorder.symbol_files)
        sizes = self._write(self._recorder.flush_chunks(last))
        if publish and self._recorder.capture_has_content:
            self._file.try_to_publish()
        figures = sum(sizes.get(kind, 0) for kind in FIGURES)
        return LONG_PERIOD if figures > 5 * sizes.get(b"EVNT", 0) + 5000 else PERIOD

    def _write(self, chunks: list[bytes]) -> dict[bytes, int]:
        """Returns how many bytes there were of each kind."""
        sizes: dict[bytes, int] = {}
        for kind, data in zip(chunks[::2], chunks[1::2], strict=True):
            self._writer.write(kind, data)
            sizes[kind] = sizes.get(kind, 0) + len(data)
        return sizes

    def _save_tree(self) -> bool:
        saved = False
        with self._writing():
            snapshot = self._recorder.snapshot()
            notices = {k: n for k, n in snapshot.notices.items() if k != "timeline_dropped"}
            write(attrs.evolve(snapshot, timeline=None, notices=notices), buffer := io.BytesIO())
            self._file.close()
            try:
                if self._file.is_plain:
                    with replacing(self._file.target) as stream:
                        stream.write(buffer.getvalue())
                    saved = True
            except OSError as error:
                if error.errno != errno.ENOSPC and error.errno != getattr(errno, "EDQUOT", None):
                    raise
                saved = self._file.overwrite(buffer.getvalue())
        with self._writing():
            if saved and not self._file.published:
                self._file.discard()
        return saved

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A full disk ends the capture, not the program."""
        with self.lock:
            try:
                yield
            except (OSError, MemoryError) as error:
                if is_interruption(error):
                    raise
                example = error_text(error).encode("utf-8", "surrogatepass")
                self._recorder.add_notice("capture_failed", self._failure is None, example)
                self._recorder.end_capture()
                self._failure = self._failure or error.with_traceback(None)
