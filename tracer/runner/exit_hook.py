"""Does one last thing before the process ends: by itself, by a signal, `os._exit` or `exec`."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from types import FrameType
from typing import Any, TypeAlias

from tracer.engine.unpatched import local, threads
from tracer.recording import TERMINATING, postponed_signals

_set_handler = signal.signal


Action: TypeAlias = Callable[[str | None], int | None]
"""It takes the failure that ends the process, if any. It may return a status in place of 0."""


class ExitHook:
    """Calls `action` at most once, and in a forked child only one that `arm` has given.

    A signal that would have killed the process still does, once `action` is over. A handler that
    the program sets takes the place of ours, until the program puts the default back.
    """

    def __init__(self, action: Action | None) -> None:
        self._masks = local()
        self.arm(action)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._hold, after_in_parent=self._release, after_in_child=self._in_child
            )
        self._intercept()

    def arm(self, action: Action | None) -> None:
        self._action, self._lock = action, threads.RLock()
        self._acting = self.interrupted = False
        self._received: int | None = None
        for number in TERMINATING:
            if signal.getsignal(number) == signal.SIG_DFL:
                with suppress(ValueError):  # Only the main thread may set a handler.
                    _set_handler(number, self._on_signal)

    def run(self, failure: str | None = None) -> int | None:
        """Sets `interrupted` if Ctrl-C came meanwhile."""
        self._acting = True
        try:
            with postponed_signals(), self._lock:  # Another thread may be ending the process too.
                action, self._action = self._action, None
                return action(failure) if action else None
        except KeyboardInterrupt:
            self.interrupted = True
            return None
        finally:
            self._withdraw()
            if self._received:
                signal.raise_signal(self._received)

    def repeat(self, number: int, main_thread: int) -> None:
        """For another thread that knows of a signal. If one comes just as the main thread begins
        to wait for a lock, Python runs no handler until the wait is over."""
        if not self._received and signal.getsignal(number) == self._on_signal:
            signal.pthread_kill(main_thread, number)

    @contextmanager
    def postponed(self) -> Iterator[None]:
        self._acting = True
        try:
            yield
        finally:
            self._acting = False
            self._act_on_signal()

    def _intercept(self) -> None:
        exit_now = os._exit

        @wraps(exit_now)
        def run_and_exit(status: int) -> None:
            if isinstance(status, int):
                with suppress(Exception):
                    failure = f"the program exited with status {status}" if status else None
                    instead = self.run(failure)
                    status = status or instead or 0
            exit_now(status)

        def before_exec(execute: Callable[..., Any]) -> Callable[..., Any]:
            @wraps(execute)
            def run_and_exec(path: Any, *arguments: Any, **keywords: Any) -> Any:
                with suppress(Exception):
                    # os.execvp tries each folder on the PATH, and a program may survive a failure.
                    if isinstance(path, int) or (os.path.isfile(path) and os.access(path, os.X_OK)):
                        self.run()
                return execute(path, *arguments, **keywords)

            return run_and_exec

        @wraps(_set_handler)
        def set_handler(signalnum: int, handler: Any) -> Any:
            fatal = handler == signal.SIG_DFL and signalnum in (signal.SIGINT, *TERMINATING)
            return _set_handler(signalnum, self._on_signal if fatal and self._action else handler)

        vars(os).update(
            _exit=run_and_exit, execv=before_exec(os.execv), execve=before_exec(os.execve)
        )
        vars(sys.modules[os.name]).update(_exit=run_and_exit)  # `os` has it from there.
        vars(signal).update(signal=set_handler)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        # The program's handler may pass a signal on to the one before it, which was none.
        if signal.getsignal(number) == self._on_signal:
            self._received = number
            if not self._acting:
                self._act_on_signal()

    def _act_on_signal(self) -> None:
        if self._received:
            self.run(f"stopped by {signal.Signals(self._received).name}")

    def _hold(self) -> None:
        """A new child forgets a signal that a handler has yet to get, and so would live on."""
        self._masks.before = signal.pthread_sigmask(signal.SIG_BLOCK, TERMINATING)

    def _release(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._masks.before)

    def _in_child(self) -> None:
        self._lock = threads.RLock()
        self._withdraw()
        self._release()

    def _withdraw(self) -> None:
        self._action = None
        for number in signal.SIGINT, *TERMINATING:
            if signal.getsignal(number) == self._on_signal:
                with suppress(ValueError):  # Only the main thread may set a handler.
                    _set_handler(number, signal.SIG_DFL)
