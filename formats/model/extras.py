"""What only some frames have: counters, the mark of inlined code, a stack's peak, and lines."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs

from formats.model.site import Site


@attrs.define
class Extras:
    """Each number stands for a row of a tree, or for a node of a builder."""

    counters: defaultdict[str, Counter[int]] = attrs.field(factory=lambda: defaultdict(Counter))
    """By a counter's name, what it gained while the frame was innermost."""
    inlined: set[int] = attrs.field(factory=set)
    stack_bytes: dict[int, int] = attrs.field(factory=dict)
    """A finished tree has one entry, for the frame in which its stack was deepest."""
    line_times: Counter[tuple[int, Site]] = attrs.field(factory=Counter)
    """A frame's self time at each source line. Only machine code has these."""

    def __bool__(self) -> bool:
        return bool(self.counters or self.inlined or self.stack_bytes or self.line_times)

    def add_figures(self, other: "Extras", nodes: Sequence[int]) -> None:
        """Adds the counters and the peak of a tree whose rows have gone to `nodes`."""
        for name, amounts in other.counters.items():
            sums = self.counters[name]
            for row, amount in amounts.items():
                sums[nodes[row]] += amount
        for row, size in other.stack_bytes.items():
            self.stack_bytes[nodes[row]] = max(size, self.stack_bytes.get(nodes[row], 0))

    def split(self, places: Mapping[int, tuple[int, int]]) -> Mapping[int, "Extras"]:
        """Returns those of each tree. `places` has the tree and the row for each node."""
        parts = defaultdict[int, Extras](Extras)
        for name, amounts in self.counters.items():
            for node, amount in amounts.items():
                if amount:
                    tree, row = places[node]
                    parts[tree].counters[name][row] = amount
        for tree, row in map(places.__getitem__, self.inlined):
            parts[tree].inlined.add(row)
        peaks = ((size, *places[node]) for node, size in self.stack_bytes.items())
        for size, tree, row in sorted(peaks, key=lambda peak: (peak[0], -peak[2])):
            parts[tree].stack_bytes = {row: size}
        for (node, line), time in self.line_times.items():
            if time:
                tree, row = places[node]
                parts[tree].line_times[row, line] = time
        return parts


class Span(NamedTuple):
    """How long the guest took from one address to another, each time that it did."""

    name: str
    count: int  # type: ignore[assignment]  # It hides a method of tuples.
    total: int
    min: int | None
    max: int | None

    @property
    def mean(self) -> float | None:
        return self.total / self.count if self.count else None
