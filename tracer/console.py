"""Messages and progress for people. A message is one line that cannot drive a terminal."""

import errno
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Self, TextIO

from formats.model import printable
from formats.text import print_lines
from tracer.profiler import Alarm, Background

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE = 0.4
"""Seconds that work may take before the bar appears."""


def say(message: str, file: TextIO) -> None:
    print_lines([printable(message)], file)
    file.flush()


def complain(message: str) -> None:
    say(f"guestprof: {message}", sys.stderr)


@contextmanager
def plain_warnings(about: str | None = None) -> Iterator[None]:
    """Shows the library's warnings when the block ends, without Python's file and line."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        yield
    for warning in caught or ():
        complain(f"warning: {about}: {warning.message}" if about else f"warning: {warning.message}")


def is_closed_pipe(error: BaseException) -> bool:
    """On Windows, writing to a pipe that nobody reads is an invalid argument."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.filename is None:
        return error.errno in (errno.EINVAL, errno.EPIPE)
    return isinstance(error, BrokenPipeError)


class ProgressBar:
    """Without a `total` the bar pulses. It leaves nothing on the screen."""

    def __init__(self, description: str = "", total: int | None = None) -> None:
        self._display = _display() if sys.stderr.isatty() else None
        if self._display:
            self._task = self._display.add_task(printable(description), total=total)
            self._hidden = Alarm()
            self._timer = Background(partial(self._show_later, self._display))

    def __enter__(self) -> Self:
        if self._display:
            self._timer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.hide()

    def describe(self, description: str) -> None:
        if self._display:
            self._display.update(self._task, description=printable(description))

    def update(self, done: int) -> None:
        if self._display:
            self._display.update(self._task, completed=done)

    def hide(self) -> None:
        """Gives up the terminal for good."""
        display, self._display = self._display, None
        if display:
            self._hidden.set()
            self._timer.join()
            if display.live.is_started:
                display.stop()

    def _show_later(self, display: "Progress") -> None:
        if not self._hidden.wait(_PATIENCE):
            display.start()


def _display() -> "Progress | None":
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    if not console.is_interactive:
        return None
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
