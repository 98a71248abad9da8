"""The test that CycleRing makes at every guest instruction, for the engine in use."""

from typing import TYPE_CHECKING

from tracer._engine import ENGINE

__all__ = ["Gate"]

if TYPE_CHECKING or ENGINE == "native":
    from tracer._gate import Gate
else:

    class Gate:
        """The twin of _gate_c/gate.c. A subclass's `_cross` handles all but the common case."""

        _last = _next = 0

        def advance(self, cycle: int, /) -> None:
            """Moves the guest's clock to `cycle`, and samples if due."""
            if self._last <= cycle < self._next:
                self._last = cycle
            else:
                self._cross(cycle)
