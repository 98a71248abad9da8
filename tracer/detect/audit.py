"""What all audits share.

A trial checks only the start of a run, and a guest may make a new kind of call at any time. So an
audit watches the profiled run itself, and `detect` gives no profile if it saw a call go unrecorded.
"""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tracer.runner import Gauges, Hook, Place, Watch


class Audit(ABC):
    """A trial makes it, and it is pickled for the profiled run."""

    _report: Path
    _has_reported = False

    @abstractmethod
    def watches(self, gauges: Gauges) -> Iterator[Watch]: ...

    def save(self, folder: Path) -> Path:
        """Returns the file that `run` is to load."""
        self._report = folder / "missed"
        (folder / "audit").write_bytes(pickle.dumps(self))
        return folder / "audit"

    def missed_call(self) -> str | None:
        """Returns what the run showed, once it is over."""
        return self._report.read_text("utf-8") if self._report.exists() else None

    def _miss(self, cause: str) -> None:
        """The cause is written at once, as this may be a fork, or the run may be stopped."""
        if not self._has_reported:
            self._has_reported = True
            self._report.write_text(cause, "utf-8", "replace")


def watch(
    place: Place, call: Callable[..., Any], *keys: str, leave: Callable[[Any], None] | None = None
) -> Watch:
    """A key that has no value at the place is passed over."""
    return Watch(place, Hook(call, keys, lambda: None, leave=leave))
