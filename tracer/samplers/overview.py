"""What all samplers check and report in the same way."""

from typing import NamedTuple


class Overview(NamedTuple):
    """How a sampler kept up with its rate."""

    rate: float
    """The samples really taken in each second."""
    duration: float
    """Seconds of sampling. A CycleRing without `hz` counts in cycles instead."""
    due: int
    taken: int
    missed: int

    @classmethod
    def of(cls, duration: float, due: int, taken: int) -> "Overview":
        due = max(due, taken)
        return cls(taken / duration if duration else 0.0, duration, due, taken, due - taken)


def check_range(name: str, value: float, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low:,} to {high:,}, not {value!r}")
