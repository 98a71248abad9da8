"""StackSampler: the Python stacks of all threads, with no decorators."""

from collections.abc import Callable, Container, Iterable
from os import PathLike

import attrs

from formats import Snapshot
from tracer.profiler import Alarm, Profiler, recorder_of
from tracer.samplers.overview import Overview, check_range
from tracer.samplers.stacks import (
    Aggregator,
    AtBoundary,
    AtTick,
    Frames,
    InProcess,
    Threads,
    ThreadSummary,
    Waits,
)
from tracer.samplers.timed import TimedSampler


class StackSampler(TimedSampler):
    """Samples every thread `rate` times a second.

    `idle` names more functions that only wait. With a `profiler`, the guest frames that are open on
    a thread take the place of the host frames above them.
    """

    _launchers: Container[str] = ()

    def __init__(
        self, rate: float = 1000, idle: Iterable[str] = (), profiler: Profiler | None = None
    ) -> None:
        check_range("rate", rate, 10, 10_000)
        self._period_ns = round(1e9 / rate)
        self._waits = Waits(idle)
        self._guest = guest = None if profiler is None else recorder_of(profiler)
        self._frames = Frames(guest, self._launchers)
        self._figures, self._busy = Aggregator(self._frames), False
        super().__init__()

    def overview(self) -> Overview:
        """Returns how many samples were due, taken and missed."""
        with self._lock:
            self._catch_up()
            elapsed = self._elapsed_ns()
            return Overview.of(elapsed / 1e9, elapsed // self._period_ns, self._figures.taken)

    def threads(self) -> list[ThreadSummary]:
        """Every thread that was sampled, in the order first seen."""
        with self._lock:
            self._catch_up()
            return self._figures.threads()

    def snapshot(self, thread: str | None = None) -> Snapshot:
        """The call trees of all threads, or of those named `thread`. Waits have no CPU time."""
        with self._lock:
            missed = self.overview().missed
            snapshot = self._figures.snapshot(self._elapsed_ns(), missed)
        chosen = tuple(tree for tree in snapshot.threads if thread in (None, tree.name))
        if thread is not None and not chosen:
            names = [tree.name for tree in snapshot.threads]
            raise ValueError(f"no thread named {thread!r} was sampled, only {names}")
        return attrs.evolve(snapshot, threads=chosen)

    def _begin(self) -> None:
        arguments = self._period_ns, self._frames, self._waits, self._guest
        try:
            self._source: InProcess = AtTick(*arguments)
        except OSError:
            self._source = AtBoundary(*arguments)

    def _end(self) -> None:
        self._source.stop()
        self._take()

    def _forget(self) -> None:
        self._catch_up()
        self._figures.discard()
        self._figures, self._threads = Aggregator(self._frames), Threads()

    def _work(self) -> float:
        return self._source.work(self._figures, self._threads)

    def _wait(self, alarm: Alarm, seconds: float) -> bool:
        return self._source.wait(alarm, seconds)

    def _catch_up(self) -> None:
        if self.running:
            self._take()

    def _take(self) -> None:
        if not self._busy:  # A signal handler may have come in.
            self._busy = True
            try:
                self._source.catch_up(self._figures, self._threads)
            finally:
                self._busy = False

    def _after_fork(self) -> None:
        self._busy = False
        super()._after_fork()


class ProgramSampler(StackSampler):
    """For the command line. Frames in the `launchers` files count as our own."""

    def __init__(self, profiler: Profiler | None, launchers: Container[str]) -> None:
        self._launchers = launchers
        self.has_begun: Callable[[], bool] = lambda: True
        """Until the program has, the capture gets nothing, so that an old file stays."""
        super().__init__(profiler=profiler)

    def capture(self, path: str | PathLike[str]) -> None:
        """Writes the figures to this file as they change."""
        self._frames.recorder.capture(path, timeline=False, update=self._update)

    def close(self, ended_well: bool) -> str | None:
        """Returns what went wrong with the capture, as a profiler's does."""
        self.stop()
        return self._frames.recorder.seal(keep_empty=ended_well)

    def _update(self) -> None:
        with self._lock:
            missed = self.overview().missed
            if self.has_begun():
                self._figures.update(self._elapsed_ns(), missed)

    def _after_fork(self) -> None:
        self._frames.recorder.after_fork()
        super()._after_fork()
