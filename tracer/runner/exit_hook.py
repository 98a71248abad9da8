"""Does one last thing before the process ends, whether by itself or by a signal."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from tracer.engine.unpatched import local

_FATAL = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class ExitHook:
    """Calls `action` at most once, and in a forked child only one that `arm` has given.

    A signal that would have killed the process still does, once `action` is over. A handler that
    the program sets takes the place of ours.
    """

    def __init__(self, action: Callable[[], None] | None) -> None:
        self._masks = local()
        self.arm(action)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._hold, after_in_parent=self._release, after_in_child=self._in_child
            )

    def arm(self, action: Callable[[], None] | None) -> None:
        self._action = action
        self._acting = False
        self._received: int | None = None
        for number in _FATAL:
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, self._on_signal)

    def run(self) -> None:
        self._acting = True
        try:
            if self._action:
                self._action()
        finally:
            self._withdraw()
            if self._received:
                signal.raise_signal(self._received)

    def repeat(self, number: int, main_thread: int) -> None:
        """For another thread that knows of a signal. If one comes just as the main thread begins
        to wait for a lock, Python runs no handler until the wait is over."""
        if not self._received and signal.getsignal(number) == self._on_signal:
            signal.pthread_kill(main_thread, number)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        # The program's handler may pass a signal on to the one before it, which was none.
        if signal.getsignal(number) == self._on_signal:
            self._received = number
            if not self._acting:
                self.run()

    @contextmanager
    def postponed(self) -> Iterator[None]:
        self._acting = True
        try:
            yield
        finally:
            self._acting = False
            if self._received:
                self.run()

    def _hold(self) -> None:
        """A new child forgets a signal that a handler has yet to get, and so would live on."""
        self._masks.before = signal.pthread_sigmask(signal.SIG_BLOCK, _FATAL)

    def _release(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._masks.before)

    def _in_child(self) -> None:
        self._withdraw()
        self._release()

    def _withdraw(self) -> None:
        self._action = None
        for number in _FATAL:
            if signal.getsignal(number) == self._on_signal:
                with suppress(ValueError):  # Only the main thread may.
                    signal.signal(number, signal.SIG_DFL)
