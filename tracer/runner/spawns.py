"""Watches a program start new Pythons. It uses no audit hook, as any slows the whole program."""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import FrameType
from typing import Any

_PYTHON = re.compile(r"(python|pypy)[\d.]*[wt]?(\.exe)?|.*\.pyw?", re.IGNORECASE)
_WORKER = re.compile(r"(?=from multiprocessing\.(?:spawn|forkserver) import )")


class CommandCounter:
    """Counts the Pythons that `subprocess` starts, so that none goes unrecorded in silence."""

    def __init__(self) -> None:
        self.count = 0
        # Popen calls this once its child exists, so no error's traceback passes through us.
        close = subprocess.Popen._close_pipe_fds  # type: ignore[attr-defined]

        def count_and_close(process: Any, *descriptors: object) -> None:
            close(process, *descriptors)
            self.count += _is_python(process.args)

        subprocess.Popen._close_pipe_fds = count_and_close  # type: ignore[attr-defined]


def prefix_workers(code: Callable[[], str], before_kill: Callable[[int], None]) -> None:
    """Has each new Python that multiprocessing starts run `code()` first.

    It changes the command line, so the program's environment stays as it is. Windows ends a worker
    with no signal, so there `before_kill` gets its process id first.
    """
    windows = sys.platform == "win32"
    module = import_module("_winapi" if windows else "_posixsubprocess")
    name, position = ("CreateProcess", 1) if windows else ("fork_exec", 0)
    start = getattr(module, name)
    workers: dict[int, int | None] = {}

    def prefixed(command: Any) -> Any:
        if isinstance(command, list):
            return list(map(prefixed, command))
        return _WORKER.sub(lambda _: code(), command, 1) if isinstance(command, str) else command

    def start_prefixed(*given: Any) -> Any:
        command = prefixed(given[position])
        started = start(*given[:position], command, *given[position + 1 :])
        if windows:
            handle, _, pid, _ = started
            workers[handle] = pid if command != given[position] else None
        return started

    def terminate_later(handle: int, status: int) -> None:
        if (pid := workers.pop(handle, None)) and module.WaitForSingleObject(handle, 0):
            before_kill(pid)
        terminate(handle, status)

    setattr(module, name, start_prefixed)
    if windows:
        terminate = module.TerminateProcess
        vars(module).update(TerminateProcess=terminate_later)


def is_about_to_exec(forker: FrameType | None) -> bool:
    """Popen runs the hooks of a fork too, if it has a `preexec_fn`."""
    return forker is not None and forker.f_code.co_qualname == "Popen._execute_child"


def _is_python(command: Any) -> bool:
    with suppress(TypeError, LookupError):
        words = os.fsdecode(command).split() if isinstance(command, str | bytes) else command
        first = words if isinstance(words, os.PathLike) else words[0]
        return bool(_PYTHON.fullmatch(os.path.basename(os.fsdecode(first)).strip("'\"")))
    return False
