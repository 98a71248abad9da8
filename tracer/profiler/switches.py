"""Keeps the open frames of greenlets and of asyncio's tasks apart, within one OS thread's tree."""

import sys
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any

from tracer import engine
from tracer.engine.unpatched import local


class Greenlets:
    """Gives each greenlet of the calling OS thread a stack of its own, for as long as it lives."""

    def __init__(
        self, recorder: engine.Recorder, new_stack: Callable[[], engine.ProfiledThread]
    ) -> None:
        self._hooks, self._new_stack = engine.Hooks(recorder), new_stack
        self.stacks: list[engine.ProfiledThread] = []
        self._spare: list[engine.ProfiledThread] = []
        self._in_use: set[engine.ProfiledThread] = set()
        self._waiting = weakref.WeakKeyDictionary[Any, engine.ProfiledThread | None]()
        greenlet = sys.modules["greenlet"]
        if not isinstance(trace := greenlet.gettrace(), _Trace):
            greenlet.settrace(trace := _Trace(trace))
        trace.listeners.add(self)

    def switch(self, origin: Any, target: Any) -> None:
        if target in self._waiting:
            thread = self._waiting.pop(target)
        else:
            if not self._spare:
                self.stacks.append(self._new_stack())
                self._spare.append(self.stacks[-1])
            self._in_use.add(thread := self._spare.pop())
        left = self._hooks.switch_to(thread)
        if left is not None and left in self._in_use and (origin.dead or not left.depth):
            left.unwind(0)
            self._in_use.remove(left)
            self._spare.append(left)
        else:
            self._waiting[origin] = left


class _Trace:
    """One serves all the profilers of an OS thread, so that those that are gone leave nothing."""

    def __init__(self, earlier: Callable[[str, tuple[Any, Any]], object] | None) -> None:
        self._earlier = earlier
        self.listeners = weakref.WeakSet[Greenlets]()

    def __call__(self, event: str, greenlets: tuple[Any, Any]) -> None:
        for listener in self.listeners:
            listener.switch(*greenlets)
        if self._earlier:
            self._earlier(event, greenlets)


class Tasks:
    """Suspends the frames that a task leaves open at an `await`, as a decorated coroutine's are."""

    def __init__(self, recorder: engine.Recorder) -> None:
        self._recorder = recorder
        self._waiting = weakref.WeakKeyDictionary[Any, engine.Suspension]()
        self._unfinished: tuple[Any, engine.Suspension] | None = None
        """The step in which this was made, whose end nothing reports."""
        asyncio = sys.modules["asyncio"]
        if not _in_thread.__dict__.get("listeners"):
            _in_thread.listeners = weakref.WeakSet[Tasks]()
        _in_thread.listeners.add(self)
        if not hasattr(asyncio.Handle._run, "_guestprof"):
            asyncio.Handle._run = _reporting_steps(asyncio.Handle._run, asyncio.Future)
        if (loop := asyncio._get_running_loop()) and (task := asyncio.current_task()):
            self._unfinished = task, self.begin_step(task)
            loop.call_soon(self._finish)

    def begin_step(self, task: Any) -> engine.Suspension:
        if self._unfinished:
            self._finish()
        frames = self._waiting.pop(task, None) if self._waiting else None
        frames = frames or engine.Suspension(self._recorder)
        frames.resume()
        return frames

    def end_step(self, task: Any, frames: engine.Suspension) -> None:
        """What a finished task leaves open is for other code to close."""
        if not task.done() and frames.suspend():
            self._waiting[task] = frames

    def _finish(self) -> None:
        unfinished, self._unfinished = self._unfinished, None
        if unfinished:
            self.end_step(*unfinished)


_in_thread = local()


def _reporting_steps(run: Callable[[Any], None], future: type) -> Callable[[Any], None]:
    @wraps(run)
    def run_and_report(handle: Any) -> None:
        task = getattr(handle._callback, "__self__", None)
        listeners = _in_thread.__dict__.get("listeners", ()) if isinstance(task, future) else ()
        steps = [(listener, listener.begin_step(task)) for listener in listeners]
        try:
            run(handle)
        finally:
            for listener, frames in steps:
                listener.end_step(task, frames)

    run_and_report._guestprof = True  # type: ignore[attr-defined]
    return run_and_report
