"""Hooks that record nothing, with which `detect` checks the run that it profiles."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from tracer.runner.rewriting import Hook


class Place(NamedTuple):
    module: str
    qualname: str
    start: tuple[int, int]
    """These are the line and the column of a statement, or of the `def` itself."""

    def __str__(self) -> str:
        return f"{self.module}:{self.qualname}@{self.start[0]}"


class Watch(NamedTuple):
    """Its hook runs after those of the flags at the same place."""

    place: Place
    hook: Hook


class Gauges(NamedTuple):
    """These tell what has been recorded so far."""

    depth: Callable[[], int]
    moves: Callable[[], int]
    """It counts the changes of the frames that `--stack` follows."""


class Watcher(Protocol):
    def watches(self, gauges: Gauges) -> Iterable[Watch]: ...
