"""One profiled run of a Python program, from its first import to the saved profile."""

import atexit
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec

import attrs

from formats import Snapshot
from formats.model import describe, recorded_share
from tracer.console import complain
from tracer.engine.keys import DISPATCH, FOLLOW
from tracer.recording import LiveView, Output, Recording, protect
from tracer.runner.decorators import Decorators, clock_named
from tracer.runner.exit_hook import ExitHook
from tracer.runner.family import Family
from tracer.runner.instrument import Abandoned, Instrumenter
from tracer.runner.own_frames import launching_files
from tracer.runner.program import NotRunnable, Program, report, wind_down
from tracer.runner.shadowing import ProgramImports
from tracer.runner.spawns import Spawns
from tracer.runner.targets import StackOptions, Target

_LITTLE = 0.25


class Supervisor:
    def __init__(
        self,
        program: Program,
        targets: Sequence[Target],
        outputs: Sequence[Output],
        sample: bool,
        subprocesses: bool = False,
        live: LiveView | None = None,
        clock: str = "wall",
        stack: StackOptions = StackOptions(),  # noqa: B008 (it is a tuple)
    ) -> None:
        self._program, self._targets, self._outputs = program, targets, outputs
        sampling = (bool(targets), launching_files()) if sample else None
        self._recording = Recording(clock_named(clock, targets), outputs, sampling, live)
        self._instrumenter = Instrumenter(targets, Decorators(self._recording.profiler, stack))
        settings = clock, targets, sample, program.folder, stack
        self._family, self._spawns = Family.found(settings) if subprocesses else None, Spawns()
        self._stderr, self._stderr_file = sys.stderr, _file_at(2)
        self._imports = ProgramImports(program.folder)
        self._failed = False
        self._problems: list[str] = []

    def run(self) -> int:
        """Gives the program's exit status."""
        self._warn_of_missing_modules()
        exit_hook = ExitHook(self._save)
        atexit.register(self._stop)  # The first to be registered runs after all the program's.
        if self._family:
            self._family.follow_forks(self._recording, self._instrumenter, exit_hook)
        status, interrupted = 0, False
        try:
            self._instrumenter.install()
            self._recording.start_sampling(lambda: self._program.started)
            self._program.run(self._instrumenter)
        except NotRunnable as error:
            self._problems.append(str(error))
        except Abandoned:
            pass
        except BaseException as error:
            status, interrupted = report(error), type(error) is KeyboardInterrupt
        self._failed = status != 0
        wind_down()
        exit_hook.run()
        if self._problems and not status:
            raise ValueError("; ".join(self._problems))
        for problem in self._problems:  # The program's own failure may well be their cause.
            complain(problem)
        if interrupted:
            raise KeyboardInterrupt
        return status

    def _warn_of_missing_modules(self) -> None:
        """It is too early for an error, since the program may yet add to `sys.path`."""
        for name in dict.fromkeys(target.module.partition(".")[0] for target in self._targets):
            if name and name not in sys.modules and not find_spec(name):
                complain(f"warning: there is no module {name!r} on sys.path so far")

    def _stop(self) -> None:
        if self._family:
            self._instrumenter.seen |= self._family.seen()
        problems = self._problems or self._instrumenter.problems()
        self._recording.close(
            "; ".join(problems) or ("the program failed" if self._failed else None)
        )

    def _save(self) -> None:
        # The program may have closed the descriptor, and opened a file of its own under its number.
        gone = self._stderr.closed or _file_at(2) != self._stderr_file
        sys.stderr = open(os.devnull, "w") if gone else self._stderr  # noqa: SIM115
        self._imports.undo()
        self._stop()
        self._problems = self._problems or self._instrumenter.problems()
        own = (self._recording if self._program.started else self._recording.profiler).snapshot()
        snapshot = self._with_children(own)
        try:
            if self._program.path:
                protect(self._program.path, self._outputs)
            self._recording.save(snapshot, amended=len(snapshot.threads) > len(own.threads))
            with suppress(BrokenPipeError):
                self._recording.report(snapshot, sys.stderr, self._problems)
                if not self._problems:
                    self._warn_if_little_was_recorded(snapshot)
        except ValueError as error:
            self._problems = [str(error)]

    def _warn_if_little_was_recorded(self, snapshot: Snapshot) -> None:
        kinds, recorded = {target.kind for target in self._targets}, recorded_share(snapshot)
        if DISPATCH not in kinds or FOLLOW in kinds or snapshot.sampled or recorded is None:
            return
        # A handful of calls in a short run is small beside Python's own start, in any VM.
        calls = sum(sum(tree.calls) for tree in snapshot.threads)
        if recorded < _LITTLE and (calls >= 20 or (snapshot.duration or 0) > 0.5e9):
            complain(
                f"warning: the recorded calls cover only {recorded:.1%} of the run. If the rest was"
                " not start-up, the VM may run its guest in a flat loop, where the call function"
                " only pushes a frame. Then the counts are right but the times are not: use --stack"
                " on the function that runs one instruction."
            )

    def _with_children(self, own: Snapshot) -> Snapshot:
        snapshot, recorded = self._family.gather(own) if self._family else (own, 0)
        workers = 0 if self._family else self._spawns.workers()
        if (others := workers + self._spawns.commands - recorded) > 0:
            notices = {**snapshot.notices, "children_unrecorded": others}
            snapshot = attrs.evolve(snapshot, notices=notices)
        for key in ("children_unrecorded", "children_cut_short"):
            if self._outputs and key in snapshot.notices:  # Otherwise the table tells.
                with suppress(OSError):
                    complain(f"warning: {describe(key, snapshot.notices[key])}")
        return snapshot


def _file_at(descriptor: int) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.fstat(descriptor)
        return status.st_dev, status.st_ino
    return None
