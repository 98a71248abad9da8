"""What a CycleRing's samples are turned into: a ranking, a CSV file and call trees."""

from collections import Counter
from collections.abc import Iterable
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from formats import FrameLocation, ThreadTree
from formats.files import replacing
from formats.model import TreeBuilder
from tracer.samplers.history import Phase, Sample
from tracer.symbols import Symbols

KEYS = ("fn", "block", "ra", "native", "disp")

_CSV_ROW = b",".join([b"%d"] * 6 + [b"%08X"] * 5) + b"\n"
_IN_EXCEPTION = 1


class Ranked(NamedTuple):
    """An address and its weight, which is the number of periods that were sampled there."""

    address: int
    weight: int
    share: float
    """Of all the weight in the range, from 0 to 1."""
    name: str | None


class Written(NamedTuple):
    """How many rows a CSV file got, and the sum of their weights."""

    rows: int
    weight: int


def top(samples: Iterable[Sample], key: str, n: int, symbols: Symbols | None) -> list[Ranked]:
    if key not in KEYS:
        raise ValueError(f"unknown key {key!r}; choose from {', '.join(KEYS)}")
    if n < 0:
        raise ValueError(f"n must be 0 or more, not {n}")
    weights: Counter[int] = Counter()
    for address, weight in map(attrgetter(key, "weight"), samples):
        weights[address] += weight
    whole = weights.total()
    ranking = sorted(weights.items(), key=lambda item: (-item[1], item[0]))
    return [
        Ranked(address, weight, weight / whole, symbols.name_at(address) if symbols else None)
        for address, weight in ranking[:n]
    ]


def write_csv(samples: Iterable[Sample], path: str | PathLike[str]) -> Written:
    rows = weight = 0
    with replacing(Path(path)) as stream:
        stream.write(",".join(Sample._fields).encode() + b"\n")
        for sample in samples:
            stream.write(_CSV_ROW % sample)
            rows += 1
            weight += sample.weight
    return Written(rows, weight)


def trees(
    samples: Iterable[Sample], period: int, symbols: Symbols | None
) -> tuple[ThreadTree, ...]:
    counts: Counter[tuple[int, int, int, int]] = Counter()
    weights = counts.copy()
    for sample in samples:
        key = (sample.phase, sample.flags & _IN_EXCEPTION, sample.ra, sample.fn or sample.block)
        counts[key] += 1
        weights[key] += sample.weight
    builder = TreeBuilder()
    roots: dict[str, int] = {}
    for key, count in counts.items():
        phase, in_exception, caller, function = key
        thread = Phase(phase).name.lower() + (" (exception)" if in_exception else "")
        if thread not in roots:
            roots[thread] = builder.root(thread)
        addresses = (caller, function) if caller else (function,)
        stack = [_location(address, symbols) for address in addresses]
        builder.add_stack(roots[thread], stack, count, weights[key] * period)
    return builder.trees()


def _location(address: int, symbols: Symbols | None) -> FrameLocation:
    """Addresses inside one named routine share its frame."""
    if not symbols or not (name := symbols.name_at(address)):
        return FrameLocation("", hex(address), address=address)
    routine = symbols.routine_at(address)
    start = routine.start if routine and routine.name == name else address
    return FrameLocation("", name, address=start)
