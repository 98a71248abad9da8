"""Several snapshots: their sum, and their difference."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import product
from pathlib import PureWindowsPath
from typing import NamedTuple

import attrs

from formats.model import (
    NANOSECONDS,
    NO_TIME,
    ROOT,
    FrameLocation,
    Snapshot,
    Span,
    ThreadTree,
    TreeBuilder,
)
from formats.views.filters import ELSEWHERE
from formats.views.flat import hot_spots
from formats.views.reshape import SiteSums, graft


class Change(NamedTuple):
    """A routine's self time in two snapshots, in nanoseconds if one is in ns and one in us."""

    location: FrameLocation
    before: int
    after: int


def merge(snapshots: Iterable[Snapshot]) -> Snapshot:
    """The sum of several runs, with threads joined by name. It has no timeline or video frames."""
    total = Sum()
    for snapshot in snapshots:
        total.add(snapshot)
    return total.snapshot()


class Sum:
    """Keeps only the sum, so that memory does not grow with the number of runs."""

    def __init__(self) -> None:
        self._builder = TreeBuilder()
        self._heading: Snapshot | None = None
        self._sites = defaultdict[str, SiteSums](SiteSums)
        self._runs = Counter[bool]()
        """By whether they were sampled."""
        self._untimed = set[int]()
        """The nodes with calls that some run did not time, and so with no shortest or longest."""

    def add(self, run: Snapshot) -> None:
        before = self._heading or Snapshot(
            threads=(), unit=run.unit, ticks_per_second=run.ticks_per_second, duration=0
        )
        finest, (rescale, scale) = common_clock([before, run])
        if rescale > 1:  # A run in nanoseconds has come after some in microseconds.
            trees = self.snapshot().threads
            self._builder, self._sites = TreeBuilder(), defaultdict(SiteSums)
            self._untimed.clear()
            self._graft(trees, rescale)
        self._graft(run.threads, scale)
        self._runs[run.sampled] += bool(run.threads)
        sources = {**run.sources, **before.sources}
        for file in before.sources.keys() & run.sources.keys():
            if sources[file].digest != run.sources[file].digest:
                sources[file] = sources[file]._replace(digest="")
        known = before.duration is not None and run.duration is not None
        self._heading = Snapshot(
            threads=(),
            ticks_per_second=finest.ticks_per_second,
            unit=finest.unit,
            started_ms=min(filter(None, (before.started_ms, run.started_ms)), default=0),
            taken_ms=max(before.taken_ms, run.taken_ms),
            sampled=before.sampled or run.sampled,
            notices=dict(Counter(before.notices) + Counter(run.notices)),
            duration=(before.duration or 0) * rescale + (run.duration or 0) * scale
            if known
            else None,
            notice_examples={**run.notice_examples, **before.notice_examples},
            sources=sources,
            counters=tuple(sorted({*before.counters, *run.counters})),
            spans=_joined_spans([(before.spans, rescale), (run.spans, scale)]),
            symbol_files=tuple(dict.fromkeys((*before.symbol_files, *run.symbol_files))),
            counts_steps=before.counts_steps or run.counts_steps,
        )

    def snapshot(self) -> Snapshot:
        if self._heading is None:
            raise ValueError("there are no snapshots to merge")
        threads = tuple(self._sites[tree.name].put_in(tree) for tree in self._builder.trees())
        mixed = Counter(calls_and_samples_mixed=self._runs[True] if self._runs[False] else 0)
        notices = dict(Counter(self._heading.notices) + mixed)
        return attrs.evolve(self._heading, threads=threads, notices=notices)

    def _graft(self, trees: Iterable[ThreadTree], scale: int) -> None:
        builder = self._builder
        for tree in trees:
            root = builder.child(ROOT, FrameLocation("", tree.name))
            nodes = graft(builder, root, tree, scale=scale)
            for node, calls, most in zip(nodes, tree.calls, tree.max_times, strict=True):
                if calls and (most == NO_TIME or node in self._untimed):
                    self._untimed.add(node)
                    builder.min_times[node] = builder.max_times[node] = NO_TIME
            self._sites[tree.name].add(tree, scale)


def _joined_spans(runs: Iterable[tuple[Iterable[Span], int]]) -> tuple[Span, ...]:
    """Each run's spans come with what to multiply their times by."""
    by_name = defaultdict[str, list[tuple[Span, int]]](list)
    for spans, scale in runs:
        for span in spans:
            by_name[span.name].append((span, scale))
    return tuple(
        Span(
            name,
            sum(span.count for span, _ in parts),
            sum(span.total * scale for span, scale in parts),
            min((span.min * scale for span, scale in parts if span.min is not None), default=None),
            max((span.max * scale for span, scale in parts if span.max is not None), default=None),
        )
        for name, parts in by_name.items()
    )


def diff(before: Snapshot, after: Snapshot) -> list[Change]:
    """The routines whose self time changed, the largest change either way first.

    A new build moves code, so a routine is known by its name. Where several share one, their
    files or else their order tell them apart.
    """
    _, scales = common_clock([before, after])
    sides = [hot_spots(before), hot_spots(after)]
    renamed = _counterparts(*({spot.location for spot in side} for side in sides))
    # A routine that is gone may have the very location that another has now.
    times: dict[tuple[FrameLocation, bool], list[int]] = {}
    for spot in sides[0]:
        key = renamed.get(spot.location, spot.location), spot.location in renamed
        times[key] = [spot.self_time * scales[0], 0]
    for spot in sides[1]:
        times.setdefault((spot.location, True), [0, 0])[1] = spot.self_time * scales[1]
    rows = [Change(at, old, new) for (at, _), (old, new) in times.items() if old != new]
    return sorted(rows, key=lambda row: -abs(row.after - row.before))


def aligned(before: Snapshot, after: Snapshot) -> list[Snapshot]:
    """Both in one unit, with the same call paths in the same order, matched as by `diff`.

    What lies outside a focus is left out.
    """
    sides = [before, after]
    finest, scales = common_clock(sides)
    renamed = counterparts(before, after)
    builders = [TreeBuilder(), TreeBuilder()]
    for side, scale, own in reversed(list(zip(sides, scales, builders, strict=True))):
        for tree, builder in product(side.threads, builders):
            path = [builder.child(ROOT, FrameLocation("", tree.name))]
            rows = tree.depths, tree.locations, tree.calls, tree.self_times
            for depth, location, calls, time in zip(*rows, strict=True):
                if depth == 1 and location == ELSEWHERE:
                    continue
                shown = renamed[location] if own is builders[0] else location
                path[depth:] = [builder.child(path[depth - 1], shown)]
                if builder is own:
                    builder.add(path[-1], calls, time * scale)
    bare = attrs.evolve(finest, timeline=None, video_frames=None, notices={}, started_ms=0)
    return [attrs.evolve(bare, threads=builder.trees()) for builder in builders]


def counterparts(before: Snapshot, after: Snapshot) -> dict[FrameLocation, FrameLocation]:
    """Returns what each routine of `before` is called beside those of `after`."""
    old, new = (
        dict.fromkeys(at for tree in side.threads for at in tree.locations)
        for side in (before, after)
    )
    # A routine that is gone may have the very location that another has now.
    gone = {at: attrs.evolve(at, signature=f"{at.signature}(gone)") for at in old if at in new}
    return {at: at for at in old} | gone | _counterparts(set(old), set(new))


def _counterparts(
    before: set[FrameLocation], after: set[FrameLocation]
) -> dict[FrameLocation, FrameLocation]:
    """Returns the routine in `after` that each in `before` has become."""
    pairs: dict[FrameLocation, FrameLocation] = {}
    for old, new in _grouped(before, after, _name):
        pairs.update(zip(old, new, strict=True) if len(old) == len(new) == 1 else _paired(old, new))
    return pairs


def _paired(
    old: list[FrameLocation], new: list[FrameLocation]
) -> Iterator[tuple[FrameLocation, FrameLocation]]:
    """Pairs routines of one name, by the strictest likeness that leaves as many on both sides."""
    by_file = all(at.file for at in old) and all(at.file for at in new)

    def base(at: FrameLocation) -> str:
        return PureWindowsPath(at.file or "").name  # Two builds may be in different folders.

    likenesses: list[Callable[[FrameLocation], Hashable]] = [
        lambda at: (at.file, at.bank),
        lambda at: (base(at), at.bank),
        base,
        lambda at: (base(at), at.line),
        lambda at: base(at) if by_file else None,
    ]
    for likeness in likenesses:
        groups = _grouped(sorted(old, key=_order), sorted(new, key=_order), likeness)
        old, new = [], []
        for earlier, later in groups:
            if len(earlier) == len(later) or likeness is likenesses[-1]:
                yield from zip(earlier, later, strict=False)
            else:
                old += earlier
                new += later


def _grouped(
    old: Iterable[FrameLocation],
    new: Iterable[FrameLocation],
    key: Callable[[FrameLocation], Hashable],
) -> Iterable[list[list[FrameLocation]]]:
    """Returns the old and the new locations that have each key."""
    groups = defaultdict[Hashable, list[list[FrameLocation]]](lambda: [[], []])
    for side, locations in enumerate((old, new)):
        for location in locations:
            groups[key(location)][side].append(location)
    return groups.values()


def _order(at: FrameLocation) -> tuple[int, int, str, int]:
    return at.bank or 0, at.address or 0, at.file or "", at.line or 0


def common_clock(snapshots: Sequence[Snapshot]) -> tuple[Snapshot, list[int]]:
    """The snapshot whose clock can count them all, and what to multiply each one's times by."""
    if all(snapshot.unit in NANOSECONDS for snapshot in snapshots):
        finest = min(snapshots, key=lambda snapshot: NANOSECONDS[snapshot.unit])
        return finest, [NANOSECONDS[s.unit] // NANOSECONDS[finest.unit] for s in snapshots]
    first = snapshots[0]
    for other in snapshots:
        if (other.unit, other.ticks_per_second) != (first.unit, first.ticks_per_second):
            raise ValueError(f"cannot mix a profile in {_clock(first)} with one in {_clock(other)}")
    return first, [1] * len(snapshots)


def _clock(snapshot: Snapshot) -> str:
    unit, rate = snapshot.unit, snapshot.ticks_per_second
    return unit if unit in NANOSECONDS or rate is None else f"{unit} at {rate:,.15g} Hz"


def _name(location: FrameLocation) -> tuple[str, str, str]:
    return location.class_name, location.method, location.signature
