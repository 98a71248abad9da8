"""A NativeSampler's samples, each tied to the JIT block that was there when it was taken."""

from collections import Counter
from typing import NamedTuple

from tracer.symbols import Symbol, overlapping

MAX_HITS = 100_000
"""Past this many distinct hits, a caller that is in no block is no longer kept."""


class Hit(NamedTuple):
    pc: int
    caller: int
    block: Symbol | None
    """The block that holds `pc`."""
    calling_block: Symbol | None


class Blocks:
    """The JIT code that exists now."""

    def __init__(self) -> None:
        self.live: list[Symbol] = []

    def add(self, block: Symbol) -> None:
        self.live[overlapping(self.live, block.address, block.size)] = [block]

    def remove(self, start: int) -> None:
        block = self.at(start)
        if block is None or block.address != start:
            raise KeyError(f"no block starts at {start:#x}")
        del self.live[overlapping(self.live, start, 1)]

    def at(self, address: int) -> Symbol | None:
        return next(iter(self.live[overlapping(self.live, address, 1)]), None)

    def hit(self, pc: int, caller: int) -> Hit:
        calling_block = self.at(caller)
        if calling_block and calling_block.address == caller:  # No call returns to an entry.
            calling_block = None
        return Hit(pc, caller, self.at(pc), calling_block)


class Hits:
    def __init__(self) -> None:
        self.samples: Counter[Hit] = Counter()
        self.periods: Counter[Hit] = Counter()
        self.dropped_periods = 0
        self.callers_dropped = 0

    def add(self, hit: Hit, samples: int, periods: int) -> None:
        # Outside a leaf function the caller may be any word of data, so there is no end to them.
        if len(self.samples) >= MAX_HITS and hit not in self.samples and not hit.calling_block:
            hit = hit._replace(caller=0)
            self.callers_dropped += samples
        self.samples[hit] += samples
        self.periods[hit] += periods

    def claim(self, blocks: Blocks) -> None:
        """Returns `blocks` the earlier samples that no block had."""
        for hit in [hit for hit in self.samples if not hit.block and not hit.calling_block]:
            claimed = blocks.hit(hit.pc, hit.caller)
            if claimed != hit:
                self.samples[claimed] += self.samples.pop(hit)
                self.periods[claimed] += self.periods.pop(hit)
