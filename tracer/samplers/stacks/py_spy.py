"""The source for another process: py-spy records it, and its source files fill in the rest."""

import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType

import attrs

from formats import Snapshot
from formats.model import epoch_ms, read_source
from tracer.profiler import Alarm, Background, function_location
from tracer.samplers.stacks.aggregator import Aggregator, SampledThread
from tracer.samplers.stacks.frames import Frames, Sample
from tracer.samplers.stacks.idle import Waits

_THREAD = re.compile(r"thread \((\w+)\)(?:: (.*?))?(?=;[^ ;]+ \([^;]*:\d+\)(?:;|$)|$)")
_FRAME = re.compile(r";(.*?) \((.*?)(?::(\d+))?\)(?=;|$)")
_CAUSES = {
    "permission denied": "you have no permission to read its memory. Try again with sudo, or in"
    " Docker with --cap-add SYS_PTRACE",
    "operation not permitted": "it cannot be paused: a debugger has it, or you have no permission",
    "requires root": "you have no permission to read its memory. Try again with sudo",
    "unsupported version": "py-spy does not know its version of Python; try a later py-spy",
    "failed to find python": "it is not a Python program",
    "failed to find a python": "it is not a Python program that py-spy can read",
    "check that the process is running": "there is no such process",
    "invalid pid": "there is no such process",
    "failed to open process": "there is no such process",
}


class PySpy:
    """Samples from the moment it is made. It pauses the process for each sample."""

    def __init__(self, pid: int, rate: int) -> None:
        self._pid, self._rate = pid, rate
        self._folder = tempfile.TemporaryDirectory(prefix="guestprof-")
        self._output = Path(self._folder.name, "stacks")
        self._cwd = ""
        with suppress(OSError):
            self._cwd = os.readlink(f"/proc/{pid}/cwd")
        command = [_executable(), "record", f"--pid={pid}", f"--rate={rate}", "--format=raw"]
        command += ["--idle", "--threads", "--full-filenames", f"--output={self._output}"]
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            env=os.environ | {"RUST_BACKTRACE": "0", "RUST_LOG": "off"},
        )
        self._stopping = False
        self._said: list[str] = []
        try:
            if not self._says("Sampling process"):
                raise self._failure()
        except BaseException:
            self.close()
            raise
        self._started, self._started_ms = time.monotonic_ns(), epoch_ms()
        self._duration = self.taken = 0

    def wait(self, seconds: float | None) -> bool:
        """Until `stop`, or until the process ends. Returns whether it has."""
        over = Alarm()

        def stop_in_time() -> None:
            if seconds and not over.wait(min(seconds, threading.TIMEOUT_MAX)):
                self.stop()

        Background(stop_in_time).start()
        try:
            self._says("Stopped sampling", "Wrote raw")
        finally:
            over.set()
        self._duration = time.monotonic_ns() - self._started
        self._says()
        return any("process exited" in line for line in self._said)

    def stop(self) -> None:
        """Any thread may call it, or a signal handler."""
        if not self._stopping and self._process.returncode is None:
            self._stopping = True
            with suppress(ProcessLookupError):
                if sys.platform == "win32":
                    os.kill(0, signal.CTRL_C_EVENT)
                else:
                    os.kill(self._process.pid, signal.SIGINT)

    def close(self) -> None:
        with self._process:
            self._process.kill()
        self._folder.cleanup()

    def snapshot(self, waits: Waits) -> Snapshot:
        """Call it after `wait`. Each sample stands for its share of the time that has passed."""
        if not self._output.exists():
            raise self._failure()
        text = self._output.read_text("utf-8", "replace")
        rows = [row.rpartition(" ") for row in text.split("\n")]
        stacks = [(match, int(n)) for stack, _, n in rows if (match := _THREAD.match(stack))]
        counts = dict.fromkeys((match[1] for match, _ in stacks), 0)
        for match, samples in stacks:
            counts[match[1]] += samples
        into = Aggregator(Frames())
        into.taken = max(counts.values(), default=0)
        threads = {id: SampledThread(f"Thread {id}") for id in counts}
        sources = _Sources(self._cwd, into.frames, waits)
        stacks.sort(key=lambda row: (row[0][2] != "MainThread", row[0][1].zfill(20)))
        for match, samples in stacks:
            thread = threads[match[1]]
            thread.name = match[2] or thread.name
            if frames := _FRAME.findall(match.string, match.end()):
                time = samples * self._duration // into.taken
                into.add(thread, sources.sample(frames), samples, time)
        # py-spy starts and stops a moment before it says so.
        due = (self._duration - 20_000_000) * self._rate // 10**9
        snapshot = into.snapshot(self._duration, max(due - into.taken, 0))
        self.taken = into.taken
        return attrs.evolve(snapshot, started_ms=self._started_ms)

    def _says(self, *words: str) -> bool:
        """Reads up to a line with any of them."""
        assert self._process.stdout
        for line in self._process.stdout:
            self._said.append(line.strip())
            if any(word in line for word in words):
                return True
        return False

    def _failure(self) -> ValueError:
        said = " ".join(filter(None, self._said))
        cause = next((cause for key, cause in _CAUSES.items() if key in said.lower()), None)
        return ValueError(f"process {self._pid}: {cause or f'py-spy failed: {said[-300:]}'}")


class _Sources:
    """py-spy gives a name, a file and a line. Compiling the file gives the function's own line,
    and whether the line waits."""

    def __init__(self, cwd: str, frames: Frames, waits: Waits) -> None:
        self._cwd, self._frames, self._waits = cwd, frames, waits
        self._main: str | None = None
        self._frame, self._functions = cache(self._read_frame), cache(self._read_functions)

    def sample(self, frames: list[tuple[str, str, str]]) -> Sample:
        if self._main is None:  # The main thread's samples come first.
            self._main = next((file for name, file, _ in frames if name == "<module>"), "")
        found = [self._frame(name, file, int(line or 0)) for name, file, line in frames]
        return Sample((), tuple(number for number, _ in found), found[-1][1])

    def _read_frame(self, name: str, file: str, line: int) -> tuple[int, bool]:
        path = file if file.startswith("<") else os.path.join(self._cwd, file)
        named = (c for c in self._functions(path) if name in (c.co_qualname, c.co_name))
        holding = (c for c in named if not line or any(at == line for _, _, at in c.co_lines()))
        code = next(holding, None)
        module = "__main__" if file == self._main else _module(path)
        location = function_location(module, code.co_qualname if code else name, code)
        location = attrs.evolve(location, file=path)
        idle = self._waits.function(location) or bool(code and self._waits.line(code, line))
        return self._frames.number(location, line), idle

    def _read_functions(self, path: str) -> list[CodeType]:
        # The source may be for a later Python.
        unreadable = suppress(SyntaxError, ValueError, RecursionError)
        with unreadable, warnings.catch_warnings(action="ignore"):
            return list(_nested(compile(read_source(path) or b"", path, "exec", dont_inherit=True)))
        return []


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _module(file: str) -> str:
    if file.startswith("<"):
        return file[len("<frozen ") : -1] if file.startswith("<frozen ") else ""
    path = Path(file)
    names = [] if path.stem == "__init__" else [path.stem]
    for folder in path.parents:
        if not os.path.isfile(folder / "__init__.py"):
            break
        names.insert(0, folder.name)
    return ".".join(names)


def _executable() -> str:
    """Under sudo, or without an active venv, the interpreter's folder is not on the PATH."""
    beside = os.pathsep.join([os.path.dirname(sys.executable), sysconfig.get_path("scripts")])
    found = shutil.which("py-spy", path=beside) or shutil.which("py-spy")
    if not found:
        raise ValueError("attach needs py-spy: pip install py-spy")
    return found
