"""What `emulate` needs of a machine."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, BinaryIO, Protocol, TypeAlias

from tracer.adapters import AttachedCpu
from tracer.profiler import Profiler

Streams: TypeAlias = Callable[[int], BinaryIO]
"""Returns standard input, output or error by its number."""


class Outcome(Enum):
    FINISHED = auto()
    AT_LIMIT = auto()
    FAILED = auto()
    """The guest has exited with a status other than 0."""
    BROKEN = auto()
    """The guest has crashed, or is stuck."""


class Ending(Exception):
    """How a run has ended, as a clause such as "the program returned 3"."""

    def __init__(self, text: str, outcome: Outcome = Outcome.FINISHED) -> None:
        super().__init__(text)
        self.outcome = outcome


def exit_with(status: int) -> Ending:
    """The guest has asked its host to end it."""
    outcome = Outcome.FAILED if status & 0xFF else Outcome.FINISHED
    return Ending(f"the program exited with status {status & 0xFF}", outcome)


class Emulation(Protocol):
    def attach(self, profiler: Profiler, **options: Any) -> AttachedCpu:
        """`options` go to the adapter."""

    def run_for(self, limit: int, progress: Callable[[int], None]) -> Ending:
        """Runs until the guest ends, or until `limit` in the machine's own measure."""

    def spent(self) -> str:
        """How long it has run, such as "12 cycles"."""
