"""What `emulate` needs of a machine."""

from collections.abc import Callable
from typing import Any, BinaryIO, Protocol, TypeAlias

from tracer.adapters import AttachedCpu
from tracer.profiler import Profiler

Streams: TypeAlias = Callable[[int], BinaryIO]
"""Gives standard input, output or error by its number."""


class Exit(Exception):
    """The guest has asked its host to end it."""

    def __init__(self, status: int) -> None:
        super().__init__(f"the program exited with status {status & 0xFF}")


class Emulation(Protocol):
    def attach(self, profiler: Profiler, **options: Any) -> AttachedCpu:
        """`options` go to the adapter."""

    def run_for(self, limit: int, progress: Callable[[int], None]) -> str | None:
        """Runs until `limit`, in the machine's own measure. If it ends sooner, it tells how."""

    def spent(self) -> str:
        """How long it has run, such as "12 cycles"."""
