"""What a NativeSampler's hits are turned into: a report and a call tree."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from formats import FrameLocation
from formats.model import UNKNOWN, TreeBuilder
from tracer.samplers.hits import Hit
from tracer.symbols import Symbol


class HostRow(NamedTuple):
    """A host function's share of a NativeSampler's time."""

    location: FrameLocation
    share: float


class BlockRow(NamedTuple):
    """A JIT block's share of a NativeSampler's time."""

    name: str
    start: int
    share: float
    """With the helpers that the block called."""
    helper_share: float
    offsets: list[tuple[int, float]]
    """The hottest offsets from `start`, each with its share."""


class Report(NamedTuple):
    """Shares are of all sampled time. The first four add up to 1."""

    jit: float
    helper: float
    host: float
    unknown: float
    blocks: list[BlockRow]
    functions: list[HostRow]
    """Host functions, those called as helpers included."""


class Charge(NamedTuple):
    """Where the samples of one hit go."""

    pc: int
    block: Symbol | None
    function: FrameLocation | None
    samples: int
    periods: int

    @property
    def kind(self) -> str:
        if self.block:
            return "helper" if self.function else "jit"
        return "host" if self.function else "unknown"


def charges(hits: Iterable[tuple[Hit, int, int]]) -> list[Charge]:
    """Takes each hit with its samples and periods."""
    from tracer.samplers.host import host_location  # ctypes is slow to import.

    function_at = cache(host_location)
    found = []
    for hit, samples, periods in hits:
        function = None
        if not hit.block:
            function = function_at(hit.pc) or (UNKNOWN if hit.calling_block else None)
        found.append(Charge(hit.pc, hit.block or hit.calling_block, function, samples, periods))
    return found


def report(charged: list[Charge], n: int) -> Report:
    whole = sum(charge.periods for charge in charged) or 1
    kinds: Counter[str] = Counter()
    functions: Counter[FrameLocation] = Counter()
    blocks: Counter[Symbol] = Counter()
    offsets: defaultdict[Symbol, Counter[int]] = defaultdict(Counter)
    for charge in charged:
        kinds[charge.kind] += charge.periods
        if charge.function:
            functions[charge.function] += charge.periods
        if charge.block:
            blocks[charge.block] += charge.periods
            if not charge.function:
                offsets[charge.block][charge.pc - charge.block.address] += charge.periods

    def block_row(block: Symbol, periods: int) -> BlockRow:
        hottest = [(offset, part / whole) for offset, part in offsets[block].most_common(n)]
        in_helpers = periods - offsets[block].total()
        return BlockRow(block.name, block.address, periods / whole, in_helpers / whole, hottest)

    return Report(
        jit=kinds["jit"] / whole,
        helper=kinds["helper"] / whole,
        host=kinds["host"] / whole,
        unknown=kinds["unknown"] / whole,
        blocks=[block_row(block, periods) for block, periods in blocks.most_common(n)],
        functions=[HostRow(where, periods / whole) for where, periods in functions.most_common(n)],
    )


def call_trees(charged: list[Charge], thread_name: str, period_ns: int) -> TreeBuilder:
    """Blocks and host functions at the top level, and helpers under their blocks."""
    result = TreeBuilder()
    root = result.root(thread_name)
    for _, block, function, samples, periods in charged:
        stack = [FrameLocation("", block.name, address=block.address)] if block else []
        stack += [function] if function else []
        result.add_stack(root, stack or [UNKNOWN], samples, periods * period_ns)
    return result
