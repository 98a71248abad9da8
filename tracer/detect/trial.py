"""Runs the program in this process for a few seconds, and leaves what was learnt in a file."""

import gc
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from _thread import interrupt_main
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any, NoReturn

from tracer.detect.call_judge import CallJudge
from tracer.detect.call_probe import CallProbes
from tracer.detect.finding import Verdict
from tracer.detect.guest_text import GuestText
from tracer.detect.plan import Plan
from tracer.detect.proposals import propose
from tracer.detect.source import Source
from tracer.detect.stack_judge import best
from tracer.detect.stack_probe import StackProbe
from tracer.detect.survey import Survey, is_importing
from tracer.engine.keys import DISPATCH, LOCATE
from tracer.recording import failure_of
from tracer.runner import Hook, Instrumenter, Program, ProgramImports, Target, wind_down

_SECONDS, _LONGEST_SECONDS = 4, 20
"""A trial ends after this much of its CPU time, or of waiting. Imports may add to that."""
_MOST_STEPS = 20_000
_LEAST_SHARE = 0.15
"""What holds less is a prelude or a helper."""


class Probes:
    """Stands in for the decorators of `run`."""

    routine_field: str | None = None

    def __init__(self, plan: Plan) -> None:
        self._stacks = {site.target: StackProbe(site) for site in plan.steps}
        self._calls = CallProbes(plan)
        self._watching = set(self._stacks.values())
        self.targets = [*self._stacks, *(site.target for site in plan.calls), *plan.evaluators]

    def of(self, target: Target, global_names: Container[str] = ()) -> Callable[[Any], Any]:
        raise TypeError("a probe is a hook")

    def reuse(self) -> Callable[[Any], None]:
        raise TypeError("a probe follows no frames")

    def hook(self, target: Target) -> Hook:
        if target.kind in (DISPATCH, LOCATE):
            return (self._calls.node_hook if target.kind == LOCATE else self._calls.call_hook)(
                target
            )
        probe = self._stacks[target]

        def step(names: dict[str, Any], local: dict[str, Any]) -> None:
            if probe in self._watching:
                probe.step(names, local)
                if not probe.has_stacks:
                    self._watching.discard(probe)
                elif probe.steps >= _MOST_STEPS:
                    # Rivals must see the same part of the run. One that has not begun is no rival.
                    self._watching = {other for other in self._watching if not other.steps}

        return Hook(step, ["globals()", "locals()"], lambda: None)

    def is_full(self) -> bool:
        return not self._watching and (self._calls.is_full or not self._calls.plan.calls)

    def verdict(self, text: GuestText) -> Verdict:
        self._watching = set()
        notes: list[str] = []
        calls = CallJudge(self._calls, text)
        found = calls.best(notes) if calls.has_nodes else None
        source, stacks = Source(self._calls.plan.files), self._stacks.values()
        found = found or best([f for probe in stacks for f in probe.findings(text, source, notes)])
        found = found or (None if calls.has_nodes else calls.best(notes))
        if found is None:
            return Verdict(None, notes)
        share = max(self._calls.plan.holds[each.module, each.qualname] for each in found.runners)
        held = f"{share:.0%} of the run's work from the guest's start"
        if share < _LEAST_SHARE:
            return Verdict(None, [f"{' '.join(found.flags[:2])}: it holds only {held}", *notes])
        return Verdict(found._replace(evidence=[*found.evidence, f"it holds {held}"]), notes)


def main(folder: str) -> NoReturn:
    """The folder has the request. Without a plan in it, the trial is the survey."""
    argv, is_module, plan = pickle.loads(Path(folder, "request").read_bytes())
    program = Program.of(argv, is_module)
    survey, probes = Survey(), Probes(plan or Plan([], [], [], set(), [], {}, {}))
    opened: dict[str, None] = {}
    judge = 0
    leave, process, once, here = os._exit, os.getpid(), threading.Lock(), os.getcwd()

    def note_file(event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(args[0], str) and not args[2] & os.O_WRONLY:
            path = os.path.abspath(args[0])
            opened[path.removeprefix(here + os.sep)] = None

    def finish(failure: str | None = None) -> NoReturn:
        nonlocal judge
        sys.setprofile(None)
        if os.getpid() == process and once.acquire():
            judge = threading.get_ident()
            interrupt_main(signal.SIGABRT)
            gc.disable()  # The logs are large, and the process is about to end.
            try:
                os.chdir(here)
                named = [*argv[1:], *filter(None, [program.path])]
                text = GuestText(named, list(opened), Path(folder, "input").read_bytes())
                answer = probes.verdict(text) if plan else propose(*survey.finish(), text)
                Path(folder, "answer").write_bytes(pickle.dumps((answer, failure)))
            except Exception:
                traceback.print_exc(file=sys.__stderr__)
        leave(0)

    def park(*ignored: object) -> None:
        """Stops the main thread, so that the program does not slow or disturb the judging."""
        if judge != threading.get_ident():
            threading.Event().wait()

    def watch() -> None:
        started, used, last = time.monotonic(), 0.0, time.process_time()
        while used < _SECONDS and time.monotonic() < started + _LONGEST_SECONDS:
            time.sleep(0.05)
            spent, last = time.process_time() - last, time.process_time()
            used += (
                0
                if any(map(is_importing, sys._current_frames().values()))
                else spent
                if spent > 0.002
                else 0.05
            )
            if plan and probes.is_full():
                break
        finish()

    imports, instrumenter = (
        ProgramImports(program.folder),
        Instrumenter(probes.targets, probes, False),
    )
    threading.Thread(target=watch, daemon=True).start()
    vars(os)["_exit"] = lambda status: finish()
    signal.signal(signal.SIGABRT, park)
    sys.addaudithook(note_file)
    instrumenter.install()
    failure = None
    try:
        if not plan:
            survey.start()
        program.run(instrumenter)
    except SystemExit as end:
        failure = f"the program exited with {end.code!r}" if end.code else None
    except BaseException as error:
        failure = failure_of(error)
    wind_down()
    imports.undo()
    finish(failure)
