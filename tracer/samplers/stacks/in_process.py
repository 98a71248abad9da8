"""What the sources that sample this process share."""

import gc
import sys
import threading
import weakref
from abc import ABC, abstractmethod
from operator import call
from types import FrameType
from typing import Any, cast

from tracer.engine import unpatched
from tracer.profiler import Alarm, Recorder
from tracer.samplers.stacks.aggregator import Aggregator, SampledThread
from tracer.samplers.stacks.frames import Frames
from tracer.samplers.stacks.idle import Waits


class InProcess(ABC):
    """A source, from one `start` of a sampler to its `stop`."""

    def __init__(
        self, period_ns: int, frames: Frames, waits: Waits, guest: Recorder | None
    ) -> None:
        self._period_ns, self._frames, self._waits, self._guest = period_ns, frames, waits, guest

    @abstractmethod
    def work(self, into: Aggregator, threads: "Threads") -> float:
        """Runs on the sampler's own thread. Returns the seconds until it should run again."""

    @abstractmethod
    def catch_up(self, into: Aggregator, threads: "Threads") -> None:
        """Hands over the samples that it has taken. Any thread may call it."""

    @abstractmethod
    def stop(self) -> None: ...

    def wait(self, alarm: Alarm, seconds: float) -> bool:
        """As `Alarm.wait`, but it may return early."""
        return alarm.wait(seconds)


class Threads:
    """The sampled threads by their id, which the system gives out again."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[SampledThread, weakref.ref[threading.Thread] | None]] = {}

    def find(self, id: int, thread: threading.Thread | None) -> SampledThread:
        """`threading` knows no thread that C started, or that is starting or ending."""
        sampled, earlier = self._known.get(id, (None, None))
        if sampled is None or (thread and earlier and earlier() is not thread):
            sampled = SampledThread(f"Thread {id}")
            self._known[id] = sampled, None
        if thread and type(thread).__name__ != "_DummyThread":
            sampled.name = str(thread.name)
            self._known[id] = sampled, weakref.ref(thread)
        return sampled


def other_frames() -> dict[int, FrameType]:
    """Each other thread's innermost frame, by the thread's ident."""
    frames = _current_frames()
    # Our own would make a cycle, and keep the program's variables alive.
    del frames[unpatched.threads.get_ident()]
    return frames


def known_threads() -> dict[int, threading.Thread]:
    """Those of `threading`, by ident. It takes no lock, as gevent may have made that one."""
    return dict(threading._active)  # type: ignore[attr-defined]


def _current_frames() -> dict[int, FrameType]:
    if sys.version_info >= (3, 12):
        return sys._current_frames()
    # On 3.11 a garbage collection inside the call can deadlock (CPython's gh-106883). Called from
    # C, the steps run with no thread switch between them, so the program never sees GC off.
    steps: Any = (gc.isenabled, gc.disable, sys._current_frames)
    was_enabled = gc.isenabled()
    try:
        was_enabled, _, frames = map(call, steps)
    finally:
        if was_enabled:
            gc.enable()
    return cast("dict[int, FrameType]", frames)
