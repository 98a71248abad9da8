"""What the recording commands share: a profiler that suits the outputs, and the saving of them."""

import io
import sys
import warnings
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, Protocol, TextIO

import attrs

from formats import Snapshot, fold_recursion
from formats.files import CaptureBusy
from formats.model import total_time
from formats.text import dump, print_lines
from tracer.console import complain
from tracer.profiler import CycleClock, Profiler, recorder_of
from tracer.recording.outputs import Output, save_all
from tracer.samplers import ProgramSampler

_MOST_ROWS = 50


class LiveView(Protocol):
    """Follows a capture on the terminal while the program runs."""

    @property
    def spare_capture(self) -> Path: ...

    def start(self, capture: Path) -> None: ...

    def stop(self) -> None: ...


class Recording:
    """A .guestprof file is written while the program runs, so that it outlives a kill."""

    def __init__(
        self,
        clock: Literal["wall", "cpu"] | CycleClock,
        outputs: Sequence[Output],
        sampling: tuple[bool, Container[str]] | None = None,
        live: LiveView | None = None,
        video: bool = False,
        draft: str | None = None,
    ) -> None:
        """`sampling` is whether calls are recorded too, and the files that launched the program.
        Then the profile is the samples. A `draft` is not announced, and one of "figures" has no
        timeline."""
        self._outputs, self._live, self._draft = outputs, live, draft
        self._streamed = next(filter(_streams, outputs), None)
        path = self._streamed.path if self._streamed else live.spare_capture if live else None
        # The HTML report has little use for a timeline that no video frames divide.
        timed = [output for output in outputs if video or output.format.name != "html"]
        in_order = not sampling and any(output.shows_timeline for output in timed)
        in_order &= draft != "figures"
        capture = path if in_order else None
        with warnings.catch_warnings(action="ignore"):
            self.profiler = Profiler(clock, timeline=in_order, capture=capture)
        if capture and "capture_busy" in self.profiler.snapshot().notices:
            raise CaptureBusy(capture)
        self._sampler: ProgramSampler | None = None
        if sampling:
            self._sampler = ProgramSampler(self.profiler if sampling[0] else None, sampling[1])
        if path and not in_order:
            self._capture_figures(path)
        if path and live:
            live.start(path)
        self._failure: str | None = None
        self._outdated = False
        """Whether the capture lacks the failure, or could not be written to its end."""
        self._problems: list[str] = []
        self._kept: str | None = None
        self._receipts = io.StringIO()

    def start_sampling(self, has_begun: Callable[[], bool] = lambda: True) -> None:
        if self._sampler:
            self._sampler.has_begun = has_begun
            self._sampler.start()

    def continue_in(self, path: Path, sample: bool) -> None:
        """For a child process, which has a capture of its own."""
        self._capture_figures(path)
        if sample:
            self.start_sampling()

    def close(self, failure: str | None = None) -> None:
        """`failure` says why the run did not end well, and is stored as the notice `run_failed`.

        A run that has failed with nothing recorded leaves the old files as they are.
        """
        if failure and not self._failure:
            self._failure = failure
            recorder_of(self.profiler).count("run_failed", example=failure)
        keep_empty = not self._streamed  # A child's capture also tells that it was recorded.
        problem = self._sampler.close(keep_empty) if self._sampler else None
        problem = recorder_of(self.profiler).close(keep_empty) or problem
        if problem and self._streamed and "capture_failed" in self.snapshot().notices:
            self._problems.append(problem)
            self._outdated = True  # The figures are still in memory, and are saved from there.
        if self._live:
            self._live.stop()

    def snapshot(self) -> Snapshot:
        snapshot = (self._sampler or self.profiler).snapshot()
        return self.fail(snapshot, self._failure) if self._failure else snapshot

    def fail(self, snapshot: Snapshot, failure: str) -> Snapshot:
        """Returns `snapshot` with a failure that came to light after `close`."""
        self._failure = failure
        if "run_failed" in snapshot.notices:
            return snapshot
        self._outdated = True
        return attrs.evolve(
            snapshot,
            notices={**snapshot.notices, "run_failed": 1},
            notice_examples={**snapshot.notice_examples, "run_failed": failure},
        )

    def save(self, snapshot: Snapshot, amended: bool = False, inputs: Sequence[str] = ()) -> None:
        """An `amended` snapshot has more than the capture, and takes its place.

        `inputs` are files that the program turned out to use. No output replaces one.
        """
        outputs = self._outputs
        empty = not any(tree.depths for tree in snapshot.threads)  # Then `close` left no capture.
        if self._failure and empty:
            if kept := ", ".join(output.name for output in outputs if output.path.is_file()):
                self._kept = f"nothing was recorded, so {kept} stays as it was"
            return
        try:
            streamed = None if amended or empty or self._outdated else self._streamed
            save_all(outputs, snapshot, self._receipts, streamed, inputs, recorded=True)
        except ValueError as error:
            self._problems.append(str(error))

    def report(
        self, snapshot: Snapshot, file: TextIO, problems: Sequence[str] = (), table: bool = True
    ) -> None:
        """Says what was saved, and raises for what was not. Without outputs, it prints the
        table."""
        receipts = [] if self._draft else self._receipts.getvalue().splitlines()
        with suppress(OSError):  # Nobody is listening any more.
            print_lines(receipts, sys.stderr)
        problems = [*problems, *self._problems]
        if table and not self._outputs and (snapshot.threads or not problems):
            print_table(snapshot, file)
        if problems:
            raise ValueError("; ".join(filter(None, [*problems, self._kept])))
        if self._kept:
            complain(self._kept)

    def _capture_figures(self, path: Path) -> None:
        if self._sampler:
            self._sampler.capture(path)
        else:
            recorder_of(self.profiler).capture(path, timeline=False)


def print_table(snapshot: Snapshot, file: TextIO) -> None:
    """Recursion is folded if its levels would fill pages."""
    least = total_time(snapshot) / 200
    rows = sum(time >= least for tree in snapshot.threads for time in tree.total_times)
    dump(fold_recursion(snapshot) if rows > _MOST_ROWS else snapshot, file, "table")


def _streams(output: Output) -> bool:
    return output.is_file and output.format.name == "capture" and output.path.suffix == ".guestprof"
