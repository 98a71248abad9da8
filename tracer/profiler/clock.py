"""The clocks other than the wall's."""

import time
import warnings
from collections.abc import Callable
from typing import Any, SupportsIndex

from formats.model import FIXED_RATES
from tracer import engine


class CycleClock(engine.Ticks):
    """A clock that counts the guest's own ticks, such as cycles or instructions.

    `hz` is the number of ticks in a second, or None for a unit that is not time, such as gas.
    `unit` is what reports call a tick.

    If you give `read`, the profiler calls it to learn the time. Otherwise the clock moves when you
    call `advance` or pass a later `now` to a hook. If the guest's counter wraps, give its width as
    `bits`.
    """

    _per_thread: bool
    _steps: int

    def __init__(
        self,
        hz: float | None,
        read: Callable[[], int] | None = None,
        bits: int | None = None,
        unit: str = "cycles",
    ) -> None:
        if hz is not None and not 0 < hz < float("inf"):
            raise ValueError(f"hz must be above 0, not {hz!r}")
        if read is not None and not callable(read):
            raise TypeError(f"read must be a function that gives the ticks, not {read!r}")
        if bits is not None and bits not in range(1, 65):
            raise ValueError(f"bits must be from 1 to 64, not {bits!r}")
        if not isinstance(unit, str):
            raise TypeError(f"unit must be a str, not {unit!r}")
        if (fixed := FIXED_RATES.get(unit)) and hz not in (None, fixed):
            message = f"a clock in {unit} makes {fixed:,} ticks a second, so hz={hz} is ignored"
            warnings.warn(message, stacklevel=2)
        hz = fixed or hz
        self.hz = None if hz is None else int(hz) if hz == int(hz) else float(hz)
        self.unit = unit
        self._read = read
        self._mask = (1 << bits) - 1 if bits else 0

    def __getstate__(self) -> dict[str, Any]:
        fields = ("_value", "_mask", "_read", "_per_thread", "_steps")
        return vars(self) | {name: getattr(self, name) for name in fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            if name != "_value":
                setattr(self, name, value)
        self.advance(state.get("_value", 0))

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return super().__reduce_ex__(2)  # The older protocols would name the C class.

    def __repr__(self) -> str:
        return f"CycleClock({self.hz}, unit={self.unit!r})"


def cpu_clock() -> CycleClock:
    """Each OS thread's CPU time."""
    clock = CycleClock(None, time.thread_time_ns, unit="ns")
    clock._per_thread = True
    return clock


def step_clock(*kinds: int) -> CycleClock:
    """A tick for each call of a function that is decorated with one of these kinds of Plan."""
    clock = CycleClock(None, unit="steps")
    clock._steps = sum(1 << kind for kind in kinds)
    return clock
