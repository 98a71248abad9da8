"""Starts each run of the program in a process of its own, and gives all of them the same input."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from tracer.detect.finding import Verdict

_ROOT = str(Path(__file__).parents[2])
_TRIAL = "from tracer.detect.trial import main; main(sys.argv[1])"
_COMMAND = "from tracer.cli import main; sys.exit(main())"
_LONGEST_TRIAL, _LONGEST_SAVE = 60, 30


class Launcher:
    def __init__(self, argv: Sequence[str], is_module: bool, folder: Path) -> None:
        self._argv, self._is_module, self._folder = list(argv), is_module, folder
        (folder / "input").touch()
        self._input = None if sys.stdin.isatty() else _Input(folder / "input")

    def verdict(self) -> Verdict:
        """Runs the two trials, whose output is not shown."""
        plan, failure = self._trial(None)
        verdict = Verdict(None, [])
        if plan.steps or plan.calls:
            verdict, _ = self._trial(plan)
        seen = [f"the trial ended early: {failure}"] if failure else []
        if plan.hottest:
            seen.append(f"the busiest recursive functions are {', '.join(plan.hottest)}")
        if not verdict.notes:
            seen.append("no stack grew and shrank in a loop, and no guest function was called")
        return verdict._replace(notes=[*seen, *dict.fromkeys(verdict.notes)])

    def record(self, arguments: Sequence[str], seconds: float) -> int | None:
        """Runs `guestprof` with the program's output shown. Returns None if it was stopped."""
        with self._started(_COMMAND, arguments) as process:
            try:
                return process.wait(seconds)
            except (subprocess.TimeoutExpired, KeyboardInterrupt):
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_LONGEST_SAVE)
                return None

    def _trial(self, plan: object) -> Any:
        request, answer, log = (self._folder / name for name in ("request", "answer", "log"))
        request.write_bytes(pickle.dumps((self._argv, self._is_module, plan)))
        answer.unlink(missing_ok=True)
        with log.open("wb") as errors, suppress(subprocess.TimeoutExpired):
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": errors}
            with self._started(_TRIAL, [str(self._folder)], **streams) as process:
                process.wait(_LONGEST_TRIAL)
        if not answer.exists():
            last = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise ValueError(f"{self._argv[0]}: its trial run gave no answer: {last or 'it died'}")
        return pickle.loads(answer.read_bytes())

    @contextmanager
    def _started(
        self, code: str, arguments: Sequence[str], **streams: Any
    ) -> Iterator["subprocess.Popen[bytes]"]:
        # The current folder is taken off the path, as it may have a tracer.py of its own.
        start = f"import sys; sys.path[:not sys.flags.safe_path] = [{_ROOT!r}]; {code}"
        streams |= {"stdin": subprocess.PIPE} if self._input else {}
        process = subprocess.Popen([sys.executable, "-c", start, *arguments], bufsize=0, **streams)
        try:
            if self._input:
                threading.Thread(target=self._input.feed, args=[process.stdin], daemon=True).start()
            yield process
        finally:
            process.kill()
            process.wait()


class _Input:
    """Keeps piped input. It reads only as far as a run does, so the input may be endless."""

    def __init__(self, copy: Path) -> None:
        """`copy` gets the start of the input, as that may be the guest's source."""
        self._copy = copy
        self._chunks: list[bytes] = []
        self._reading = threading.Lock()

    def feed(self, pipe: IO[bytes]) -> None:
        with suppress(OSError, ValueError), pipe:
            sent = 0
            while chunk := self._chunk(sent):
                while chunk:
                    chunk = chunk[pipe.write(chunk) :]
                sent += 1

    def _chunk(self, number: int) -> bytes:
        # The feeder of an earlier run may hold the lock, and wait there for more input.
        while number == len(self._chunks):
            if self._reading.acquire(timeout=0.05):
                try:
                    if number == len(self._chunks):
                        chunk = os.read(sys.stdin.fileno(), 1 << 16)
                        if number < 16:
                            self._copy.write_bytes(b"".join([*self._chunks, chunk]))
                        self._chunks.append(chunk)
                finally:
                    self._reading.release()
        return self._chunks[number]
