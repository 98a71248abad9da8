"""The profiler. Its hooks are C methods, so no Python frame is in their way."""

import atexit
import os
import warnings
import weakref
from collections.abc import Callable
from operator import index
from typing import IO, Any, Literal, Self, TextIO, TypeVar

import formats
from formats import FrameLocation, Site, Snapshot
from formats.files import CaptureBusy
from formats.model import DEFAULT_EVENTS
from formats.notebook import framed
from formats.text import dump
from tracer import engine
from tracer.engine import TraceError
from tracer.engine.keys import DISPATCH, LOCATE, TRACE, Plan, cached, check_keys, in_call
from tracer.profiler.clock import CycleClock, cpu_clock
from tracer.profiler.guest_names import GuestNames
from tracer.profiler.naming import TOP_LEVEL, callable_location, readable
from tracer.profiler.recorder import NO_SITE, Recorder, utf8

Function = TypeVar("Function")


class Profiler(engine.Hooks):
    """Records a call tree for each thread, from the moment it is made.

    `clock` is "wall", "cpu" for each OS thread's CPU time, or a CycleClock. Calls deeper than
    `max_depth` go under a frame called `<deeper>`. Once there are `max_nodes` call paths, new ones
    go to a frame called `<other>`.

    `timeline` also keeps the order of events: True keeps the newest 4,194,304, and a number keeps
    that many. `capture` is a file to which everything is written while the program runs.
    """

    # With an instance dictionary, Python 3.13 would look each hook up in full at every call.
    __slots__ = ("__weakref__",)
    _recorder: Recorder

    def __init__(
        self,
        clock: Literal["wall", "cpu"] | CycleClock = "wall",
        max_depth: int = 1024,
        max_nodes: int = 2_000_000,
        *,
        timeline: bool | int = False,
        capture: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(clock, CycleClock) and clock not in ("wall", "cpu"):
            raise ValueError(f'clock must be "wall", "cpu" or a CycleClock, not {clock!r}')
        if min(index(max_depth), index(max_nodes)) < 1 or index(timeline) < 0:
            raise ValueError("max_depth and max_nodes must be above 0, and timeline not below")
        events = DEFAULT_EVENTS if timeline is True or (capture and not timeline) else timeline
        ticks = clock if isinstance(clock, CycleClock) else cpu_clock() if clock == "cpu" else None
        super().__init__(recorder := Recorder(ticks, max_depth, max_nodes, events))
        try:
            if capture:
                recorder.capture(capture, timeline=True)
        except CaptureBusy as error:
            recorder.count("capture_busy", example=error.filename)
            _warn(f"{error.filename}: {error.strerror}, so this one records in memory only")
        _open_recorders.add(recorder)

    def __deepcopy__(self, memo: object) -> Self:
        """A copy of a machine records to the same profiler."""
        return self

    def _repr_html_(self) -> str:
        return framed(self.snapshot())

    def trace(self, function: Function) -> Function:
        """A decorator: each call is a frame, named after the function."""
        return self._recorder.decorate(
            function, lambda f: Plan(TRACE, self._recorder.number(callable_location(f)))
        )

    def dispatch(
        self,
        key: str | Callable[..., object],
        name: Callable[[Any], FrameLocation | str] | None = None,
        *,
        resumed: str | Callable[..., object] | None = None,
    ) -> Callable[[Function], Function]:
        """Decorates the function that calls guest routines, so that each routine is a frame.

        `key` tells which routine a call is for. It is a parameter's name with an optional path of
        attributes and indexes, such as "self.pc", or a function of the call's arguments. `name`
        turns a key into a location, and its answer is cached until the key's contents change.
        `resumed` is a second key. Where it is true, a coroutine goes on and no call is counted.
        """
        check_keys(key, resumed, name=name)
        describe = name or GuestNames().by_str
        recorder = self._recorder
        number = cached(lambda value: recorder.number(readable(describe(value))))

        def plan(function: Any) -> Plan:
            return Plan(DISPATCH, 0, in_call(function, key), in_call(function, resumed), number)

        return lambda function: self._recorder.decorate(function, plan)

    def locate(
        self,
        key: str | Callable[..., object],
        site: Callable[[Any], Site | int | None] | None = None,
    ) -> Callable[[Function], Function]:
        """Decorates a tree walker's `eval`, so that its time goes to the guest's lines.

        `key` is written as for `dispatch`. Its value is a line number, a Site, or None to leave the
        line as it is. If it is something else, such as a node, `site` turns it into one of those.
        """
        check_keys(key, site=site)
        self._recorder.counts_steps = True

        def site_number(value: Any) -> int:
            found = site(value) if site else value
            return NO_SITE if found is None else self._recorder.site_number(found)

        top, number = self._recorder.number(TOP_LEVEL), cached(site_number)
        return lambda function: self._recorder.decorate(
            function, lambda f: Plan(LOCATE, top, in_call(f, key), None, number)
        )

    def measure_thread(self, name: str) -> engine.ProfiledThread:
        """Returns a new guest thread with a call tree of its own, even if another has this name."""
        return self._recorder.measure_thread(name)

    def exit_all(self, now: int | None = None) -> None:
        """Closes every frame of every thread."""
        self._recorder.exit_all(now)

    def mark(self, name: str, now: int | None = None) -> None:
        """Puts a marker on the timeline."""
        self._recorder.mark(utf8(str(name)), now)

    def vsync(self, now: int | None = None) -> None:
        """Ends a video frame. The first one began with the first event."""
        self._recorder.vsync(now)

    def stop(self, now: int | None = None) -> None:
        """Stops recording. Open frames stay open, and gain no time."""
        self._recorder.stop(now)

    def start(self, now: int | None = None) -> None:
        """Records again after `stop`."""
        if self._recorder.closed:
            raise TraceError("the profiler is closed")
        self._recorder.start(now)

    def clear(self, now: int | None = None) -> None:
        """Drops all figures, a capture's too. Open frames stay open, and count from now."""
        self._recorder.clear(now)

    def close(self) -> None:
        """Stops for good, and seals the capture. Snapshots can still be taken."""
        _close(self._recorder, ended_well=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        _close(self._recorder, ended_well=kind is None)

    def snapshot(self, now: int | None = None) -> Snapshot:
        """The figures so far, with open frames counted up to `now`. Recording goes on."""
        return self._recorder.snapshot(now)

    def dump(self, file: TextIO | None = None, style: str = "classic", **options: Any) -> None:
        """Prints the call tree. `style="table"` is the one for reading."""
        dump(self.snapshot(), file, style, **options)

    def save(
        self, path: str | os.PathLike[str] | IO[Any], format: str | None = None, **options: Any
    ) -> None:
        """Writes a snapshot in the format that the suffix names."""
        formats.save(self.snapshot(), path, format, **options)


def recorder_of(profiler: Profiler) -> Recorder:
    return profiler._recorder


def _close(recorder: Recorder, ended_well: bool = False) -> None:
    if problem := recorder.close(keep_empty=ended_well):
        _warn(problem)


def _warn(message: str) -> None:
    """Never raises, even where warnings are errors."""
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    except RuntimeWarning as warning:
        warnings.showwarning(warning, RuntimeWarning, "guestprof", 0)


def _for_each_recorder(action: Callable[[Recorder], None]) -> None:
    for recorder in list(_open_recorders):
        action(recorder)


_open_recorders = weakref.WeakSet[Recorder]()
atexit.register(_for_each_recorder, _close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _for_each_recorder(Recorder.after_fork))
