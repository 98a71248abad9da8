"""Two runs side by side, as a check for a slower guest sees them."""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple, Self

import attrs

from formats.model import Snapshot, printable, working
from formats.views.combine import Change, common_clock, diff
from formats.views.filters import ELSEWHERE, focus, matching, only_thread


class Comparison(NamedTuple):
    sides: tuple[Snapshot, Snapshot]
    """The parts that were compared, before and after."""
    clock: Snapshot
    """The one in whose unit the figures are."""
    before: int
    after: int
    changes: list[Change]
    unfocused: tuple[int, int] | None = None
    """The totals before and after without the focus, if one side lacks a routine of the focus."""

    @classmethod
    def of(
        cls,
        before: Snapshot,
        after: Snapshot,
        thread: str | None = None,
        pattern: str | None = None,
    ) -> Self:
        """Routines that match `pattern` may be missing on one side, as when they were inlined."""
        wholes, parts, errors = [], [], []
        for side, snapshot in enumerate((working(before), working(after))):
            wholes.append(part := _narrowed(side, only_thread, snapshot, thread))
            try:
                parts.append(_narrowed(side, focus, part, pattern))
            except NoSuchPart as error:
                errors.append(error)
                parts.append(attrs.evolve(part, threads=()))
        if len(errors) == len(parts):
            raise errors[0]
        clock, scales = common_clock(parts)
        old, new = (_work(part) * scale for part, scale in zip(parts, scales, strict=True))
        changes = [change for change in diff(*parts) if change.location != ELSEWHERE]
        unfocused = None
        if pattern is not None and (
            errors or _names(parts[0], pattern) != _names(parts[1], pattern)
        ):
            unfocused = _work(wholes[0]) * scales[0], _work(wholes[1]) * scales[1]
        return cls((parts[0], parts[1]), clock, old, new, changes, unfocused)

    def regression(self, percent: float) -> str | None:
        """Returns how the run after has grown by more than `percent`, or None if it has not."""
        if growth := _growth(self.before, self.after, percent, self.clock):
            return growth
        if self.unfocused and (growth := _growth(*self.unfocused, percent, self.clock)):
            return f"{growth} in total, which counts as a routine of the focus is in one run only"
        return None


class NoSuchPart(ValueError):
    def __init__(self, side: int, error: ValueError) -> None:
        super().__init__(str(error))
        self.side = side
        """0 for the run before, and 1 for that after."""


def _narrowed(
    side: int, view: Callable[[Snapshot, str], Snapshot], snapshot: Snapshot, name: str | None
) -> Snapshot:
    try:
        return snapshot if name is None else view(snapshot, name)
    except ValueError as error:
        raise NoSuchPart(side, error) from None


def _work(snapshot: Snapshot) -> int:
    top_level = (frame for tree in snapshot.threads for frame in tree.frames)
    return sum(frame.total_time for frame in top_level if frame.location != ELSEWHERE)


def _names(snapshot: Snapshot, pattern: str) -> set[str]:
    return set(map(str, matching(snapshot, [pattern])))


def _growth(before: int, after: int, percent: float, clock: Snapshot) -> str | None:
    if after <= before * (1 + Fraction(str(percent)) / 100):
        return None
    # A counter has no rate, and more of it is not slower.
    more = "slower" if clock.ticks_per_second else f"higher in {printable(clock.unit)}"
    growth = (
        f"{(after - before) * 100 / before:,.2f}% {more}" if before else f"{more}, from nothing"
    )
    return f"{growth}, over the limit of {percent:g}%"
