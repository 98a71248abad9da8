"""The recorder behind a Profiler or a sampler. This is what the layers above work with."""

import json
import os
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from operator import index
from typing import Any, TypeVar

import attrs

from formats import FrameLocation, Site, Snapshot
from formats.capture import from_chunks
from formats.model import DEEPER, OTHER, UNKNOWN, Source, Sources, SymbolFile
from tracer import engine
from tracer.engine.keys import COUNT, LOCATE, Plan
from tracer.profiler.clock import CycleClock
from tracer.profiler.decorating import decorate
from tracer.profiler.naming import callable_location, error_text
from tracer.profiler.os_threads import OsThreads
from tracer.profiler.streaming import Stream

Function = TypeVar("Function")

NO_SITE = 0
JOURNAL_ITEMS = 1 << 18
"""How many markers, and how many video frames, are kept in memory."""

_NAME_TABLE_FULL, _SITE_TABLE_FULL = 3, 1
_MOST_NODES = 1 << 28
_LONGEST_EXAMPLE = 200


class Recorder(engine.Recorder):
    """The clock is None for the wall's. `events` is the size of the timeline."""

    def __init__(
        self,
        clock: CycleClock | None,
        max_depth: int,
        max_nodes: int,
        events: int = 0,
        sampled: bool = False,
    ) -> None:
        self.guest_clock = None if clock is None or clock._per_thread or clock._steps else clock
        """It is None if the time is the host's, or a count of steps."""
        self.locations = {0: DEEPER, 1: OTHER, 2: UNKNOWN, _NAME_TABLE_FULL: OTHER}
        self.entries: set[FrameLocation] = set()
        """The decorated functions that open frames."""
        self.os_threads = OsThreads(self, self._new_os_thread)
        self.stream: Stream | None = None
        self.closed = False
        self.symbol_files: tuple[SymbolFile, ...] = ()
        self._on_cpu_clock = clock is not None and clock._per_thread
        self._numbers: dict[FrameLocation | Site, int] = {}
        self._inlined_numbers: dict[FrameLocation, int] = {}
        self._site_files: set[str | None] = set()
        """The files that sites with lines name. None stands for the files of their routines."""
        self._routine_files: set[str | None] = set()
        self._sources, self._sites_since = Sources(), 0.0
        unit, rate = (clock.unit, clock.hz or 0) if clock else ("ns", 10**9)
        caps = min(max_depth, _MOST_NODES), min(max_nodes, _MOST_NODES), min(events, 1 << 58)
        settings = utf8(unit), rate, sampled, *caps, JOURNAL_ITEMS
        numberers = self.number, self.site_number, self.counter_number
        callbacks = *numberers, self.os_threads.own, self.record_callback_error
        super().__init__(clock, settings, *callbacks)

    def number(self, location: FrameLocation | str) -> int:
        self.os_threads.follow_switches()
        if isinstance(location, str):
            location = FrameLocation("", str.__str__(location))
        elif not isinstance(location, FrameLocation):
            kind = type(location).__name__
            raise TypeError(f"a location is a FrameLocation or a str, not {kind}")
        if (known := self._numbers.get(location)) is not None:
            return known
        if (number := self.add_name(_json(location), False)) != _NAME_TABLE_FULL:
            self.locations[number] = location
            self._routine_files.add(location.file)
            self._numbers[location] = number
        return number

    def site_number(self, site: Site | int) -> int:
        if not isinstance(site, Site):
            if not hasattr(site, "__index__"):
                raise TypeError(f"a site is a line number or a Site, not {type(site).__name__}")
            site = Site(index(site))
        if (known := self._numbers.get(site)) is not None:
            return known
        if (number := self.add_site(_json(site))) != _SITE_TABLE_FULL:
            self._sites_since = self._sites_since or time.time()
            if site.line is not None:
                self._site_files.add(site.file)
            self._numbers[site] = number
        return number

    def instruction_site(
        self,
        address: int,
        bank: int | None,
        text: str,
        line: tuple[str, int] | None = None,
        calls: Sequence[tuple[int, int]] = (),
    ) -> int:
        """Does what `site_number` does, with no Site, as there may be a million.

        `calls` has the numbers of the line and the function of each inlined call to there.
        """
        place, more = "null,null", f",null,{_encode(calls)}" if calls else ""
        if line:
            place = f"{line[1]},{_quoted(line[0])}"
            self._sites_since = self._sites_since or time.time()
            self._site_files.add(line[0])
        record = f"[{place},{address},{'null' if bank is None else bank},{_quoted(text)}{more}]"
        return self.add_site(utf8(record))

    def inlined_number(self, location: FrameLocation) -> int:
        """Does what `number` does, for the copies of a function that are inlined."""
        if (known := self._inlined_numbers.get(location)) is None:
            known = self._inlined_numbers[location] = self.add_name(_json(location, True), False)
            self.locations.setdefault(known, location)
        return known

    def counter_number(self, name: str) -> int:
        if not isinstance(name, str):
            raise TypeError(f"a counter's name is a str, not {type(name).__name__}")
        if not name:
            raise ValueError("a counter needs a name")
        return self.add_counter(utf8(name))

    def thread_name(self, name: str) -> int:
        return self.add_name(_json(FrameLocation("", name)), True)

    def measure_thread(
        self, name: str, tree_owner: engine.ProfiledThread | None = None
    ) -> engine.ProfiledThread:
        """A new thread. With a `tree_owner` it has its own frames, but fills that one's tree."""
        return self.new_thread(name, self.thread_name(name), False, tree_owner)

    def decorate(self, function: Function, plan_for: Callable[[Any], Plan]) -> Function:
        self.os_threads.follow_switches()

        def plan_and_note(target: Any) -> Plan:
            if (plan := plan_for(target)).kind not in (LOCATE, COUNT):
                self.entries.add(callable_location(target))
            return plan

        decorated: Function = decorate(self, function, plan_and_note)
        return decorated

    def count(self, notice: str, times: int = 1, example: str | None = None) -> None:
        """Counts a notice, unless the recorder is stopped."""
        if times and self.running:
            self.add_notice(notice, times, None if example is None else _example(example))

    def record_callback_error(self, notice: str, error: Exception) -> bool:
        """Counts what a user's function has raised. Returns False if the program must get it."""
        if engine.is_interruption(error):
            return False
        if notice and (self.running or notice == "clock_failed"):
            notice = "own_errors" if isinstance(error, MemoryError | RecursionError) else notice
            if not self.add_notice(notice, 1, None):
                self.add_notice(notice, 0, _example(error_text(error)))
        return True

    def poll_clock(self, read: Callable[[], int]) -> Callable[[], None]:
        """Has a guest's clock call `read` at each reading, and returns what undoes that.

        A clock that has a `read` of its own keeps the values of that.
        """
        clock = self.guest_clock
        if clock is None:
            return lambda: None
        own = clock._read
        ours = clock._read = (lambda: (read(), own())[1]) if own else read
        return lambda: setattr(clock, "_read", own if clock._read is ours else clock._read)

    def open_numbers(self, ident: int) -> tuple[int, ...]:
        """The locations that are open on an OS thread's current thread, outermost first."""
        thread = self.os_threads.by_ident.get(ident)
        return tuple(self.open_locations(thread)) if thread else ()

    def stop(self, now: int | None, /) -> None:
        self._catch_up()
        super().stop(now)

    def start(self, now: int | None, /) -> None:
        self._catch_up()
        super().start(now)

    def flush_chunks(self, last: bool, /) -> list[bytes]:
        self._catch_up()
        return super().flush_chunks(last)

    def snapshot(self, now: int | None = None) -> Snapshot:
        self._catch_up()
        snapshot = from_chunks(self.snapshot_chunks(now))
        return attrs.evolve(snapshot, sources=self.sources(), symbol_files=self.symbol_files)

    def sources(self) -> dict[str, Source]:
        files = self._site_files | (self._routine_files if None in self._site_files else set())
        self._sources.look_at(files, self._sites_since)
        return self._sources.found

    def capture(
        self, path: str | os.PathLike[str], timeline: bool, update: Callable[[], None] | None = None
    ) -> None:
        """Streams the recording to a file. Without `timeline` that grows only slowly, and any
        timeline in memory ends. `update` is called before each flush."""
        self.stream = Stream(path, self, timeline, update)

    def clear(self, now: int | None = None) -> None:
        stream = self.stream
        with stream.lock if stream else nullcontext():
            self._catch_up()
            self.drop_figures(now, False)
            self._sources = Sources()
            if stream:
                stream.restart()

    def close(self, keep_empty: bool) -> str | None:
        self.closed = True
        self.stop(None)
        return self.seal(keep_empty)

    def seal(self, keep_empty: bool) -> str | None:
        """Ends the capture, and returns what went wrong. An empty one may leave the old file."""
        stream, self.stream = self.stream, None
        return stream.seal(keep_empty) if stream else None

    def after_fork(self) -> None:
        if self.stream:
            self.stream.abandon()
            self.stream = None
        self.os_threads.after_fork()
        self.drop_figures(None, True)

    def _catch_up(self) -> None:
        if self._on_cpu_clock:
            self.os_threads.read_cpu_clocks()

    def _new_os_thread(
        self, name: str, tree_owner: engine.ProfiledThread | None
    ) -> engine.ProfiledThread:
        return self.new_thread(name, self.thread_name(name), True, tree_owner)


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _example(text: str) -> bytes:
    return utf8(text[:_LONGEST_EXAMPLE])


def _json(record: FrameLocation | Site, *more: object) -> bytes:
    """As a capture has it."""
    if isinstance(record, Site):
        fields: Any = record.line, record.file, record.address, record.bank, record.instruction
    else:
        names = record.class_name, record.method, record.signature
        fields = *names, record.file, record.line, record.address, record.bank
    return utf8(_encode((*fields, *more)))


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_quoted = json.encoder.encode_basestring
