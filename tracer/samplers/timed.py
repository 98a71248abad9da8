"""The life of a sampler that runs by the host's clock: start, stop, fork and exit."""

import atexit
import os
import time
from abc import ABC, abstractmethod
from functools import partial
from typing import Self
from weakref import WeakSet

from formats.model import epoch_ms
from tracer.engine.unpatched import threads
from tracer.profiler import Alarm, Background
from tracer.samplers.overview import Overview

_samplers: "WeakSet[TimedSampler]" = WeakSet()


class TimedSampler(ABC):
    """While it runs, a worker thread calls `_work`. The hooks are all called under `_lock`."""

    def __init__(self) -> None:
        self._lock = threads.RLock()
        self._worker: Background | None = None
        self._resumed_ns = 0
        self.clear()
        _samplers.add(self)

    @property
    def running(self) -> bool:
        return self._worker is not None

    def start(self) -> None:
        """Starts, or resumes after `stop`."""
        with self._lock:
            if self.running:
                raise RuntimeError(f"this {type(self).__name__} is already running")
            self._begin()
            self._resumed_ns = time.perf_counter_ns()
            self._alarm = Alarm()
            self._worker = Background(partial(self._run, self._alarm))
            try:
                self._worker.start()
            except BaseException:
                self._halt()
                raise

    def stop(self) -> None:
        """Pauses, and keeps the samples. Any thread may call it, at any time."""
        with self._lock:
            worker = self._halt()
        if worker:
            # A signal handler can call this with the lock held.
            worker.join(timeout=1)

    def clear(self) -> None:
        """Forgets the samples so far. A running sampler goes on."""
        with self._lock:
            self._forget()
            self._earlier_ns = 0
            self._resumed_ns = time.perf_counter_ns()
            self._started_ms = epoch_ms()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @abstractmethod
    def overview(self) -> Overview:
        """The rate achieved, the duration, and the samples due, taken and missed."""

    @abstractmethod
    def _begin(self) -> None:
        """Changes what sampling needs changed in the process."""

    @abstractmethod
    def _end(self) -> None:
        """Undoes `_begin`."""

    @abstractmethod
    def _forget(self) -> None:
        """Makes the figures empty."""

    @abstractmethod
    def _work(self) -> float:
        """Does what is due, and returns the seconds until more will be."""

    def _wait(self, alarm: Alarm, seconds: float) -> bool:
        """Returns whether the worker is to end."""
        return alarm.wait(seconds)

    def _elapsed_ns(self) -> int:
        """The time spent running since the last `clear`."""
        return self._earlier_ns + (time.perf_counter_ns() - self._resumed_ns if self.running else 0)

    def _run(self, alarm: Alarm) -> None:
        delay = 0.0
        while not self._wait(alarm, delay):
            with self._lock:
                if not alarm.is_set:
                    delay = max(0.0, self._work())

    def _halt(self) -> Background | None:
        self._earlier_ns = self._elapsed_ns()
        worker, self._worker = self._worker, None
        if worker:
            self._alarm.set()
            self._end()
        return worker

    def _after_fork(self) -> None:
        """The child has no worker, and the figures are the parent's."""
        self._lock = threads.RLock()
        self._halt()
        self.clear()


@atexit.register
def _stop_all() -> None:
    for sampler in list(_samplers):
        sampler.stop()


def _reset_all() -> None:
    for sampler in list(_samplers):
        sampler._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
