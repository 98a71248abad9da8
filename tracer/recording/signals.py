"""Lets a command save its run, and remove its drafts, before a signal ends it."""

import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

TERMINATING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP has arrived. Code that stops cleanly for Ctrl-C does so for this too."""


def failure_of(error: BaseException) -> str:
    """Returns the cause to store for a run that `error` ended."""
    if isinstance(error, KeyboardInterrupt):
        return f"stopped by {error if isinstance(error, Terminated) else 'Ctrl-C'}"
    with suppress(Exception):  # A program's own exception may fail to describe itself.
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    return type(error).__name__


@contextmanager
def interrupting_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind the block as Ctrl-C does, and then end the process."""
    received: list[int] = []

    def interrupt(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if len(received) == 1:  # `timeout` and a closing terminal both send theirs twice.
            raise Terminated(signal.Signals(number).name)

    with _handling(TERMINATING, interrupt, received):
        yield


@contextmanager
def postponed_signals() -> Iterator[None]:
    """SIGTERM, SIGHUP and one Ctrl-C take effect when the block is over."""
    received: list[int] = []

    def postpone(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    with _handling([signal.SIGINT, *TERMINATING], postpone, received):
        yield


@contextmanager
def _handling(
    numbers: Iterable[int], handler: Callable[[int, FrameType | None], None], received: list[int]
) -> Iterator[None]:
    """Afterwards, the first signal in `received` goes to the handler that was there before."""
    try:
        with ExitStack() as stack:
            for number in numbers:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    with suppress(ValueError):  # Only the main thread may set a handler.
                        stack.callback(signal.signal, number, signal.signal(number, handler))
            yield
    finally:
        if received:
            with suppress(OSError, ValueError, AttributeError):
                sys.stdout.flush()
            signal.raise_signal(received[0])
