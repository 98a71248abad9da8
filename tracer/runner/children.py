"""Each Python descendant of a program writes a capture, and the run sums them."""

import os
import pickle
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import NamedTuple, Self

import attrs

import formats
from formats import FormatError, Snapshot
from tracer.engine import unpatched
from tracer.profiler import Alarm, Background
from tracer.recording import Recording
from tracer.runner.exit_hook import ExitHook
from tracer.runner.spawns import is_about_to_exec, prefix_workers
from tracer.runner.targets import StackOptions, Target
from tracer.symbols import Symbols

COMMAND, WORKER, HELPER = "command", "worker", "helper"
"""The kinds of child. The helper is multiprocessing's fork server, which outlives the run."""

_WINDOWS = sys.platform == "win32"
_WATCH_SECONDS = 0.02 if _WINDOWS else 0.2
_SAVE_SECONDS = 5
_START = """\
import sys

def start():
    sys.path[:] = [entry for entry in sys.path if entry != {folder!a}]
    if __name__ == "sitecustomize":
        own = sys.modules.pop(__name__)
        try:
            import sitecustomize
        except ImportError as error:
            if error.name != __name__:
                raise
        finally:
            sys.modules.setdefault(__name__, own)
    if (sys.prefix, sys.hexversion) == {python!a} and "tracer.runner.child" not in sys.modules:
        path, sys.path[:] = sys.path[:], {path!a}
        try:
            from tracer.runner.child import record
        finally:
            sys.path[:] = path
        record({folder!a})

start()
"""


class Settings(NamedTuple):
    """What each process of a run records."""

    targets: Sequence[Target]
    stack: StackOptions
    clock: str
    sample: bool
    program_folder: str
    symbols: Symbols | None = None


class ChildProcesses:
    """The processes share a temporary folder, which is made when the first child starts."""

    def __init__(self, settings: Settings, folder: Path | None = None) -> None:
        self.settings, self._folder = settings, folder
        self._path, self._lock = sys.path[:], unpatched.threads.RLock()

    @classmethod
    def open(cls, folder: Path) -> Self:
        """For a new Python. It raises OSError if the run is over."""
        return cls(pickle.loads((folder / "settings").read_bytes()), folder)

    def follow_commands(self) -> None:
        """From now on, any Python that inherits the environment records itself."""
        entries = str(self._shared_folder()), os.environ.get("PYTHONPATH")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, entries))

    def follow_workers(self, recording: Recording, hook: ExitHook, seen: set[str]) -> None:
        """Records forks and multiprocessing's workers. `seen` has the target modules that ran."""

        def before_fork() -> None:
            if not is_about_to_exec(sys._getframe().f_back):
                with suppress(OSError):
                    self._shared_folder()

        def in_child() -> None:
            self._lock = unpatched.threads.RLock()
            if not is_about_to_exec(sys._getframe().f_back):
                self.join(recording, hook, seen, WORKER)

        @wraps(kill := os.kill)
        def kill_and_note(pid: int, number: int, /) -> None:
            kill(pid, number)
            if number == signal.SIGTERM and self._folder:
                with suppress(OSError):
                    (self._folder / f"{pid}.ended").touch()

        def start_code() -> str:
            """It has no double quote, for Windows, and does nothing once the run is over."""
            with suppress(OSError):
                escaped = str(self._shared_folder()).encode("unicode_escape").decode()
                return "import site; site.addsitedir('{}'); ".format(escaped.replace("'", r"\x27"))
            return ""

        prefix_workers(start_code, self._ask_to_save)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=before_fork, after_in_child=in_child)
            os.kill = kill_and_note

    def join(self, recording: Recording, hook: ExitHook, seen: set[str], kind: str) -> None:
        """Records this process until it ends, in whichever way."""
        if (folder := self._folder) is None:
            return
        over, main_thread = Alarm(), unpatched.threads.get_ident()
        ended = folder / f"{os.getpid()}.ended"
        if not _WINDOWS:  # There the request may have come already, and waits for its answer.
            with suppress(OSError):
                ended.unlink()  # An earlier process may have had this id.

        def watch() -> None:
            """A pool would wait for ever for a worker that has overlooked its SIGTERM."""
            while not over.wait(_WATCH_SECONDS):
                with suppress(OSError):
                    if not _WINDOWS:
                        ended.unlink()
                        hook.repeat(signal.SIGTERM, main_thread)
                    elif ended.exists():
                        hook.run()

        def finish(failure: str | None) -> None:
            over.set()
            # A pool ends its workers by a signal, and a command's status is its parent's affair.
            crashed = kind == WORKER and failure and not failure.startswith("stopped by")
            recording.close(f"in a worker, {failure}" if crashed else None)
            with suppress(OSError):
                for module in seen:
                    (folder / f"{module}.seen").touch()
                ended.unlink()

        hook.arm(finish)
        with hook.postponed(), suppress(OSError):  # The run may be over.
            parent = os.getppid() if kind == COMMAND else 0
            name = f"{time.time_ns():020}-{os.getpid()}-{parent}-{kind}.guestprof"
            recording.continue_in(folder / name, sample=kind != HELPER)
            Background(watch).start()

    def seen(self) -> set[str]:
        """The modules to be recorded that any descendant has run."""
        return {path.stem for path in self._folder.glob("*.seen")} if self._folder else set()

    def gather(self, own: Snapshot) -> tuple[Snapshot, int]:
        """`own` with the descendants' threads, and how many of its own commands they were."""
        if self._folder is None:
            return own, 0
        threads, headings = list(own.threads), [attrs.evolve(own, threads=())]
        parents, cut_short = {}, 0
        commands: list[str] = []
        for path in sorted(self._folder.glob("*.guestprof")):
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
        shutil.rmtree(self._folder, ignore_errors=True)
        heading, joined = formats.merge(headings), len(threads) > len(own.threads)
        whole = attrs.evolve(
            own,
            threads=tuple(threads),
            notices=dict(Counter(heading.notices) + Counter(children_cut_short=cut_short)),
            notice_examples=heading.notice_examples,
            sources=heading.sources,
            counts_steps=heading.counts_steps,
            counters=heading.counters,
            timeline=None if joined else own.timeline,
        )
        return whole, sum(parents[pid] not in parents for pid in commands)

    def _ask_to_save(self, pid: int) -> None:
        """Returns once that worker has sealed its capture, or has had time enough."""
        with suppress(OSError):
            (ended := self._shared_folder() / f"{pid}.ended").touch()
            deadline = time.monotonic() + _SAVE_SECONDS
            while ended.exists() and time.monotonic() < deadline:
                time.sleep(_WATCH_SECONDS / 4)
            ended.unlink()

    def _shared_folder(self) -> Path:
        with self._lock:
            if self._folder is None:
                folder = Path(tempfile.mkdtemp(prefix="guestprof-"))
                python = sys.prefix, sys.hexversion
                start = _START.format(folder=str(folder), python=python, path=self._path)
                (folder / "settings").write_bytes(pickle.dumps(self.settings))
                (folder / "sitecustomize.py").write_text(start)
                (folder / "_guestprof_start.py").write_text(start)
                (folder / "start.pth").write_text("import _guestprof_start\n")
                self._folder = folder
            return self._folder
