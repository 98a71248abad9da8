"""`--subprocesses`: each Python descendant writes a capture, and the run sums them."""

import os
import pickle
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import attrs

import formats
from formats import FormatError, Snapshot
from tracer.engine import unpatched
from tracer.profiler import Alarm, Background
from tracer.recording import Recording
from tracer.runner.exit_hook import ExitHook
from tracer.runner.instrument import Instrumenter
from tracer.runner.spawns import is_about_to_exec

COMMAND, WORKER, HELPER = "command", "worker", "helper"
"""The kinds of child. The helper is multiprocessing's fork server, which outlives the run."""

_WATCH_SECONDS = 0.2
_SITECUSTOMIZE = """\
import os, sys

def start(folder=os.path.dirname(__file__), own=sys.modules.pop("sitecustomize")):
    sys.path[:] = [place for place in sys.path if place != folder]
    try:
        import sitecustomize
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", own)
    if (sys.prefix, sys.hexversion) == {python!a}:
        path, sys.path[:] = sys.path[:], {path!a}
        try:
            from tracer.runner.child import record
        finally:
            sys.path[:] = path
        record(folder)

start()
"""


class Family:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def found(cls, settings: object) -> "Family":
        """From now on, a Python that inherits the environment records itself by `settings`."""
        folder = Path(tempfile.mkdtemp(prefix="guestprof-"))
        (folder / "settings").write_bytes(pickle.dumps(settings))
        python = sys.prefix, sys.hexversion
        (folder / "sitecustomize.py").write_text(
            _SITECUSTOMIZE.format(python=python, path=sys.path)
        )
        places = str(folder), os.environ.get("PYTHONPATH")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, places))
        return cls(folder)

    def settings(self) -> Any:
        return pickle.loads((self.folder / "settings").read_bytes())

    def follow_forks(self, recording: Recording, found: Instrumenter, hook: ExitHook) -> None:
        def in_child() -> None:
            if not is_about_to_exec(sys._getframe().f_back):
                self.join(recording, found, hook, WORKER)

        @wraps(kill := os.kill)
        def kill_and_tell(pid: int, number: int, /) -> None:
            kill(pid, number)
            if number == signal.SIGTERM:
                with suppress(OSError):
                    (self.folder / f"{pid}.ended").touch()

        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=in_child)
            os.kill = kill_and_tell

    def join(self, recording: Recording, found: Instrumenter, hook: ExitHook, kind: str) -> None:
        """Records this process until it ends, in whichever way."""

        over, main_thread = Alarm(), unpatched.threads.get_ident()
        ended = self.folder / f"{os.getpid()}.ended"
        with suppress(OSError):
            ended.unlink()  # An earlier process may have had this id.

        def watch() -> None:
            """A pool would wait for ever for a worker that has overlooked its SIGTERM."""
            while not over.wait(_WATCH_SECONDS):
                with suppress(OSError):
                    ended.unlink()
                    hook.repeat(signal.SIGTERM, main_thread)

        def finish() -> None:
            over.set()
            recording.close()
            with suppress(OSError):
                for module in found.seen:
                    (self.folder / f"{module}.seen").touch()

        hook.arm(finish)
        with hook.postponed(), suppress(OSError):  # The run may be over.
            name = f"{time.time_ns():020}-{os.getpid()}-{os.getppid()}-{kind}.guestprof"
            recording.go_on_in(self.folder / name, sample=kind != HELPER)
            Background(watch).start()
            for way_out in ("_exit", "execv", "execve"):
                if not hasattr(function := getattr(os, way_out), "__wrapped__"):
                    setattr(os, way_out, _after(hook.run, function))

    def seen(self) -> set[str]:
        """The modules to be recorded that any descendant has run."""
        return {path.stem for path in self.folder.glob("*.seen")}

    def gather(self, own: Snapshot) -> tuple[Snapshot, int]:
        """`own` with the descendants' threads, and how many of its own commands they were."""
        threads, headings = list(own.threads), [attrs.evolve(own, threads=())]
        parents, cut_short = {}, 0
        commands: list[str] = []
        for path in sorted(self.folder.glob("*.guestprof")):
            _, pid, parent, kind = path.stem.split("-")
            try:
                child = formats.load(path)
            except (OSError, FormatError):  # It had not written any figures yet.
                child = attrs.evolve(headings[0], notices={"capture_cut_short": 1})
            notices = dict(child.notices)
            unsealed = notices.pop("capture_cut_short", 0)
            parents[pid] = parent
            commands += [pid] * (kind == COMMAND)
            cut_short += unsealed and kind != HELPER
            headings.append(attrs.evolve(child, threads=(), notices=notices))
            trees = (tree for tree in child.threads if tree.depths)
            threads += (attrs.evolve(tree, name=f"{tree.name} (process {pid})") for tree in trees)
        shutil.rmtree(self.folder, ignore_errors=True)
        heading, joined = formats.merge(headings), len(threads) > len(own.threads)
        whole = attrs.evolve(
            own,
            threads=tuple(threads),
            notices=dict(Counter(heading.notices) + Counter(children_cut_short=cut_short)),
            notice_examples=heading.notice_examples,
            sources=heading.sources,
            counts_steps=heading.counts_steps,
            timeline=None if joined else own.timeline,
        )
        return whole, sum(parents[pid] not in parents for pid in commands)


def _after(action: Callable[[], None], function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def both(*arguments: Any, **keywords: Any) -> Any:
        with suppress(Exception):
            action()
        return function(*arguments, **keywords)

    return both
