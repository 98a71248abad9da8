"""Gives each OS thread a ProfiledThread at its first event, and ends that when the thread ends."""

import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tracer import engine
from tracer.engine.unpatched import local, threads
from tracer.profiler.switches import Greenlets, Tasks


class OsThreads:
    def __init__(
        self,
        recorder: engine.Recorder,
        new_thread: Callable[[str, engine.ProfiledThread | None], engine.ProfiledThread],
    ) -> None:
        """`new_thread` takes a name, and the thread whose tree it is to share, if any."""
        self._recorder, self._new_thread = recorder, new_thread
        self._local = local()
        self.by_ident: dict[int, engine.ProfiledThread] = {}
        self._cpu_clocks: dict[int, int] = {}
        self._foreign: dict[tuple[int, int], engine.ProfiledThread] = {}
        """Those that C code made. Python forgets such a thread after each callback."""

    def own(self) -> engine.ProfiledThread:
        """The calling OS thread's."""
        lifetime: _Lifetime | None = self._local.__dict__.get("lifetime")
        if lifetime is None:
            # A signal handler may have come this way meanwhile. Then its thread is the one.
            lifetime = self._local.__dict__.setdefault("lifetime", self._adopt())
            self.by_ident[lifetime.ident] = lifetime.thread
            if hasattr(time, "pthread_getcpuclockid"):
                self._cpu_clocks[lifetime.ident] = time.pthread_getcpuclockid(lifetime.ident)
            self.follow_switches()
        return lifetime.thread

    def follow_switches(self) -> None:
        """Call it now and then, since greenlet and asyncio may be imported at any time."""
        lifetime = self._local.__dict__.get("lifetime")
        if lifetime is None:
            return
        if not lifetime.greenlets and hasattr(sys.modules.get("greenlet"), "settrace"):
            own = lifetime.thread
            lifetime.greenlets = Greenlets(self._recorder, lambda: self._new_thread(own.name, own))
        if not lifetime.tasks and hasattr(sys.modules.get("asyncio"), "current_task"):
            lifetime.tasks = Tasks(self._recorder)

    def read_cpu_clocks(self) -> None:
        """Brings the open frames of the other OS threads up to their CPU time."""
        for ident, own in self.by_ident.copy().items():
            with suppress(OSError, KeyError):  # It has just ended, or the system does not tell.
                clock = self._cpu_clocks[ident]
                if ident != threads.get_ident():
                    self._recorder.advance_thread(own, time.clock_gettime_ns(clock))

    def _adopt(self) -> "_Lifetime":
        ids = threads.get_ident(), threads.get_native_id()
        # current_thread() would list a thread that C code made, where the program can see it.
        known: Any = threading._active.get(ids[0])  # type: ignore[attr-defined]
        if ids[1] == threading.main_thread().native_id:
            known = threading.main_thread()
        if known is not None and type(known).__name__ != "_DummyThread":
            return _Lifetime(self, self._new_thread(str(known.name), None), True)
        if ids not in self._foreign:
            self._foreign[ids] = self._new_thread(f"Thread {ids[1]}", None)
        return _Lifetime(self, self._foreign[ids], False)

    def end(self, lifetime: "_Lifetime") -> None:
        if self.by_ident.get(lifetime.ident) is lifetime.thread:
            del self.by_ident[lifetime.ident]
            self._cpu_clocks.pop(lifetime.ident, None)
        for stack in lifetime.greenlets.stacks if lifetime.greenlets else ():
            self._recorder.end_thread(stack, True)
        self._recorder.end_thread(lifetime.thread, lifetime.for_good)

    def after_fork(self) -> None:
        for ident in self.by_ident.keys() - {threads.get_ident()}:
            self._recorder.end_thread(self.by_ident.pop(ident), True)
        self._foreign.clear()
        self._cpu_clocks.clear()
        if lifetime := self._local.__dict__.get("lifetime"):
            lifetime.pid = os.getpid()


class _Lifetime:
    """Lives in a thread's local storage, so that it is dropped when the thread ends."""

    def __init__(self, owner: OsThreads, thread: engine.ProfiledThread, for_good: bool) -> None:
        self.thread, self.ident, self.pid = thread, threads.get_ident(), os.getpid()
        self.for_good = for_good
        self.greenlets: Greenlets | None = None
        self.tasks: Tasks | None = None
        self._owner = weakref.ref(owner)

    def __del__(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # A fork drops the other threads' storage before the child has made its locks anew.
        if not finalizing() and self.pid == os.getpid() and (owner := self._owner()):
            owner.end(self)
