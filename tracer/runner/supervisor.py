"""One profiled run of a Python program, from its first import to the saved profile."""

import atexit
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from types import ModuleType

import attrs

from formats import Snapshot
from formats.model import describe
from tracer.console import complain
from tracer.recording import LiveView, Output, Recording, failure_of
from tracer.runner.checks import error_in, untrue_tree, warning_about
from tracer.runner.children import ChildProcesses, Settings
from tracer.runner.decorators import Decorators, clock_named
from tracer.runner.exit_hook import ExitHook
from tracer.runner.instrument import Abandoned, Instrumenter
from tracer.runner.isolation import ProgramImports, launching_files
from tracer.runner.program import NotRunnable, Program, report, wind_down
from tracer.runner.spawns import CommandCounter
from tracer.runner.watches import Gauges, Watcher

_BAD_INPUT = 2


class Supervisor:
    def __init__(
        self,
        program: Program,
        settings: Settings,
        outputs: Sequence[Output],
        subprocesses: bool = False,
        live: LiveView | None = None,
        draft: str | None = None,
        watcher: Watcher | None = None,
    ) -> None:
        self._program, self._settings, self._outputs = program, settings, outputs
        targets = settings.targets
        sampling = (bool(targets), launching_files()) if settings.sample else None
        clock = clock_named(settings.clock, targets)
        self._recording = Recording(clock, outputs, sampling, live, draft=draft)
        self._decorators = Decorators(self._recording.profiler, settings, clock)
        profiler = self._recording.profiler
        gauges = Gauges(lambda: profiler.depth, lambda: self._decorators.activity().moves)
        watches = watcher.watches(gauges) if watcher else ()
        self._instrumenter = Instrumenter(targets, self._decorators, watches=watches)
        self._children, self._commands = ChildProcesses(settings), CommandCounter()
        if subprocesses:
            self._children.follow_commands()
        self._stderr, self._stderr_file = sys.stderr, _file_at(2)
        self._imports = ProgramImports(program.folder)
        self._failure: str | None = None
        self._problems: list[str] = []

    def run(self) -> int:
        """Returns the program's exit status."""
        self._warn_of_missing_modules()
        hook = ExitHook(self._finish)
        atexit.register(hook.run)  # The first to be registered runs after all the program's.
        self._children.follow_workers(self._recording, hook, self._instrumenter.seen)
        self._watch_threads()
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
            if not isinstance(error, SystemExit):
                self._failure = failure_of(error)
            elif status:
                self._failure = f"the program exited with status {status}"
        wind_down()
        hook.run()  # The program may have cleared the handlers of atexit.
        if interrupted or hook.interrupted:
            raise KeyboardInterrupt
        return status or (_BAD_INPUT if self._problems else 0)

    def _watch_threads(self) -> None:
        """A guest that crashes on a thread of its own leaves the status at 0."""
        report_error = threading.excepthook

        def note_and_report(crash: threading.ExceptHookArgs) -> None:
            if crash.exc_value and not isinstance(crash.exc_value, SystemExit):
                self._failure = self._failure or f"on a thread, {failure_of(crash.exc_value)}"
            report_error(crash)

        threading.excepthook = note_and_report

    def _warn_of_missing_modules(self) -> None:
        """It is too early for an error, since the program may yet add to `sys.path`."""
        targets = self._settings.targets
        for name in dict.fromkeys(target.module.partition(".")[0] for target in targets):
            if name and name not in sys.modules and not find_spec(name):
                complain(f"warning: there is no module {name!r} on sys.path so far")

    def _finish(self, failure: str | None) -> int:
        # The program may have closed the descriptor, and opened a file of its own under its number.
        gone = self._stderr.closed or _file_at(2) != self._stderr_file
        sys.stderr = open(os.devnull, "w") if gone else self._stderr  # noqa: SIM115
        self._imports.undo()
        recording, failure = self._recording, failure or self._failure
        self._instrumenter.seen |= self._children.seen()
        self._problems = self._problems or self._instrumenter.problems()
        recording.close(failure or "; ".join(self._problems))
        own = (recording if self._program.started else recording.profiler).snapshot()
        snapshot = self._with_children(own)
        has_children = len(snapshot.threads) > len(own.threads)
        amended = has_children or snapshot.notices.get("children_cut_short", 0) > 0
        untrue = None
        if self._settings.targets and not (self._problems or failure):
            sampled_alone = snapshot.sampled and not has_children
            calls = recording.profiler.snapshot() if sampled_alone else snapshot
            error = error_in(calls, self._settings)
            if not (error or has_children):
                activity, found = self._decorators.activity(), self._instrumenter.definitions
                error = untrue = untrue_tree(calls, self._settings, activity, found)
            if error:
                self._problems.append(error)
                snapshot = recording.fail(snapshot, error)
        # A module of another type may be lazy, and would load if it were looked at.
        modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
        files = [self._program.path, *(vars(module).get("__file__") for module in modules)]
        try:
            recording.save(snapshot, amended, [f for f in files if isinstance(f, str)])
            with suppress(BrokenPipeError):
                recording.report(snapshot, sys.stderr, self._problems, table=not untrue)
                if warning := warning_about(snapshot, self._settings):
                    complain(f"warning: {warning}")
        except ValueError as error:
            self._problems = [str(error)]
        if self._problems:
            with suppress(OSError):
                complain("; ".join(self._problems))
        return _BAD_INPUT if self._problems else 0

    def _with_children(self, own: Snapshot) -> Snapshot:
        snapshot, recorded = self._children.gather(own)
        if (others := self._commands.count - recorded) > 0:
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
