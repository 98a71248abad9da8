"""Counts the Python processes that a program starts, so that none goes unrecorded in silence."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from types import FrameType
from typing import Any

_PYTHON = re.compile(r"(python|pypy)[\d.]*[wt]?(\.exe)?|.*\.pyw?", re.IGNORECASE)
_SPAWNERS = [f"multiprocessing.popen_{way}" for way in ("spawn_posix", "spawn_win32", "forkserver")]


class Spawns:
    """It uses no audit hook, as any would slow the whole program down."""

    def __init__(self) -> None:
        self._forks = self.commands = 0
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_parent=self._count_fork)
        # Popen calls this once its child exists, so no error's traceback passes through us.
        close = subprocess.Popen._close_pipe_fds  # type: ignore[attr-defined]

        def count_and_close(process: Any, *descriptors: object) -> None:
            close(process, *descriptors)
            self.commands += _is_python(process.args)

        subprocess.Popen._close_pipe_fds = count_and_close  # type: ignore[attr-defined]

    def workers(self) -> int:
        """Forks, and what multiprocessing has started. Call it once."""
        workers = 0
        if any(map(sys.modules.__contains__, _SPAWNERS)):
            workers = next(vars(sys.modules["multiprocessing.process"])["_process_counter"]) - 1
        return max(self._forks, workers)

    def _count_fork(self) -> None:
        self._forks += not is_about_to_exec(sys._getframe().f_back)


def is_about_to_exec(forker: FrameType | None) -> bool:
    """Popen runs the hooks of a fork too, if it has a `preexec_fn`."""
    return forker is not None and forker.f_code.co_qualname == "Popen._execute_child"


def _is_python(command: Any) -> bool:
    with suppress(TypeError, LookupError):
        words = os.fsdecode(command).split() if isinstance(command, str | bytes) else command
        first = words if isinstance(words, os.PathLike) else words[0]
        return bool(_PYTHON.fullmatch(os.path.basename(os.fsdecode(first)).strip("'\"")))
    return False
