"""Records a new Python that a program has started. It runs before that Python's main module."""

import atexit
import os
import runpy
import sys
from contextlib import suppress
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NoReturn

from tracer.recording import Recording
from tracer.runner.children import COMMAND, HELPER, WORKER, ChildProcesses
from tracer.runner.decorators import Decorators, clock_named
from tracer.runner.exit_hook import ExitHook
from tracer.runner.instrument import Instrumenter
from tracer.runner.isolation import ProgramImports


def record(folder: str) -> None:
    command = sys.orig_argv[-len(sys.argv)] if sys.argv[0] == "-c" else ""
    if command.startswith("from multiprocessing.resource_tracker "):
        return
    try:
        children = ChildProcesses.open(Path(folder))
    except OSError:  # The run is over.
        return
    targets, _, clock, sample, program_folder, _ = children.settings
    recording = Recording(
        steps := clock_named(clock, targets), [], sampling=(bool(targets), ()) if sample else None
    )
    decorators = Decorators(recording.profiler, children.settings, steps)
    instrumenter, hook = Instrumenter(targets, decorators, strict=False), ExitHook(None)
    atexit.register(hook.run)
    children.follow_workers(recording, hook, instrumenter.seen)
    kind = WORKER if "from multiprocessing.spawn import" in command else COMMAND
    kind = HELPER if "from multiprocessing.forkserver import" in command else kind
    children.join(recording, hook, instrumenter.seen, kind)
    if kind == WORKER:
        _watch_status(hook)
    if os.path.isfile(sys.argv[0]):
        program_folder = os.path.dirname(os.path.realpath(sys.argv[0]))
    path = sys.path[:]
    ProgramImports(program_folder)
    sys.path[:] = path  # Python has yet to put the program's folder there.
    instrumenter.install()
    if targets:
        _instrument_runpy(instrumenter)
        if os.path.isfile(sys.argv[0]):
            _instrument_script(instrumenter, sys.argv[0])


def _watch_status(hook: ExitHook) -> None:
    """A spawned worker ends by `sys.exit`, whose status `atexit` is not told."""
    leave = sys.exit

    def exit(status: Any = None, /) -> NoReturn:
        if status and sys._getframe(1).f_code.co_name == "spawn_main":
            hook.run(f"the program exited with status {status}")
        leave(status)

    sys.exit = exit


def _instrument_runpy(instrumenter: Instrumenter) -> None:
    """For `python -m`, and for the main module that multiprocessing runs again."""
    run_code = vars(runpy)["_run_code"]

    def run(code: CodeType, names: Any, first: Any = None, name: Any = None, *rest: Any) -> Any:
        if name in ("__main__", "__mp_main__"):
            module = getattr(next(iter(rest), None), "name", Path(code.co_filename).stem)
            code = _compiled(instrumenter, code.co_filename, module) or code
        return run_code(code, names, first, name, *rest)

    vars(runpy)["_run_code"] = run


def _instrument_script(instrumenter: Instrumenter, path: str) -> None:
    """Python compiles a script in C. So at its first instruction ours runs in its place."""
    code = _compiled(instrumenter, os.path.join(os.getcwd(), path), Path(path).stem)

    def at_call(frame: FrameType, event: str, argument: object) -> None:
        if code and event == "call" and frame.f_globals.get("__name__") == "__main__":
            sys.setprofile(None)
            if frame.f_back is None:  # A zip file goes through runpy.
                sys.call_tracing(exec, (code, frame.f_globals))
                raise SystemExit

    if code:
        sys.setprofile(at_call)


def _compiled(instrumenter: Instrumenter, path: str, module: str) -> CodeType | None:
    """None unless it defines a function to be recorded."""
    with suppress(OSError, SyntaxError, ValueError):
        return instrumenter.compile_if_wanted({"__main__", module}, Path(path).read_bytes(), path)
    return None
