"""Writes a snapshot as a capture. A running profiler's chunks come from tracer/lib instead."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import accumulate, groupby, islice, repeat
from operator import itemgetter
from typing import IO, Any, NamedTuple, TypeVar

import attrs

from formats.capture.chunks import ChunkWriter, pack_columns, pack_json
from formats.model import (
    FrameLocation,
    InlinedSite,
    Numbering,
    Site,
    Snapshot,
    Timeline,
    blocks,
    site_fields,
)

Item = TypeVar("Item")

_ITEMS_A_CHUNK = 1024
_BLOCKS_A_CHUNK = 64


def write(snapshot: Snapshot, stream: IO[bytes]) -> None:
    """The trees come first, so that a copy that is cut short still has them."""
    out, video = _Writer(stream.write, running=False), snapshot.video_frames
    head = {key: getattr(snapshot, key) for key in _HEADING}
    out.write(b"HEAD", pack_json(head | {"timeline": snapshot.timeline is not None}))
    for tree in snapshot.threads:
        numbers = out.names([FrameLocation("", tree.name)])
        numbers += out.names(tree.locations, tree.extras.inlined)
        out.write(b"TREE", pack_columns(numbers, *tree.columns))
    out.sites(snapshot)
    state = {"notices": dict(snapshot.notices), "examples": dict(snapshot.notice_examples)}
    state |= {key: getattr(snapshot, key) for key in ("duration", "counts_steps", "counters")}
    spans = [(*span[:3], span.min or 0, span.max or 0) for span in snapshot.spans]
    more = {"spans": spans, "stack_peaks": out.extras(snapshot)}
    if video:
        out.write(b"VSYN", pack_columns(*zip(*video.rows(), strict=True)))
    out.sources(snapshot.sources, snapshot.symbol_files)
    out.write(b"STAT", pack_json(state | more | {"dropped_work": video and video.dropped}))
    if snapshot.timeline:
        out.timeline(snapshot.timeline)
    out.seal(snapshot.taken_ms)


_HEADING = ("unit", "ticks_per_second", "started_ms", "sampled")


class _Inlined(NamedTuple):
    location: FrameLocation


class _Writer(ChunkWriter):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._tables = {kind: Numbering[Any]() for kind in (b"NAME", b"SITE")}

    def names(self, locations: Sequence[FrameLocation], inlined: Container[int] = ()) -> list[int]:
        marked = (_Inlined(at) if row in inlined else at for row, at in enumerate(locations))
        return self._numbered(b"NAME", list(marked) if inlined else locations)

    def sites(self, snapshot: Snapshot) -> None:
        rows = [
            (thread, *row, counter)
            for thread, tree in enumerate(snapshot.threads)
            for counter, name in ((-1, None), *enumerate(snapshot.counters))
            for row in (tree.sites if name is None else tree.counter_sites.get(name, ()))
        ]
        if not rows:
            return
        threads, routines, sites, callees, *_ = zip(*rows, strict=True)
        called = iter(self.names([each for each in callees if each is not None]))
        numbers = self.names(routines), self._numbered(b"SITE", sites)
        callee_numbers = [-1 if each is None else next(called) for each in callees]
        self.write(b"SKEY", pack_columns(threads, *numbers, callee_numbers))
        self._rows(b"SFIG", [(key, *row[4:7]) for key, row in enumerate(rows) if row[7] < 0])
        self._rows(b"CSIT", [(k, row[7], *row[5:7]) for k, row in enumerate(rows) if row[7] >= 0])

    def extras(self, snapshot: Snapshot) -> list[tuple[int, int]]:
        """Writes the counters and lines of frames, and returns the stacks' peaks."""
        firsts = accumulate((1 + len(tree.depths) for tree in snapshot.threads), initial=1)
        trees = list(zip(firsts, (tree.extras for tree in snapshot.threads), strict=False))
        counts = [
            (first + row, counter, amount)
            for first, extras in trees
            for counter, name in enumerate(snapshot.counters)
            for row, amount in extras.counters.get(name, {}).items()
        ]
        self._rows(b"CFIG", counts)
        lines = [
            (first + row, line, time)
            for first, extras in trees
            for (row, line), time in extras.line_times.items()
        ]
        numbers = self._numbered(b"SITE", [line for _, line, _ in lines])
        self._rows(b"LFIG", [(row[0], n, row[2]) for row, n in zip(lines, numbers, strict=True)])
        return [(first + row, n) for first, each in trees for row, n in each.stack_bytes.items()]

    def timeline(self, timeline: Timeline) -> None:
        if timeline.parents:
            numbers = self.names(timeline.locations, timeline.inlined)
            self.write(b"STAK", pack_columns(timeline.parents, numbers))
        stored = timeline.blocks
        starts = stored.earliest if isinstance(stored, blocks.Stored) else repeat(blocks.LONG_AGO)
        for earliest, group in groupby(zip(starts, stored, strict=False), itemgetter(0)):
            for batch in _batches(map(itemgetter(1), group), _BLOCKS_A_CHUNK):
                headers = (block[: blocks.HEADER.size] for block in batch)
                self.write(b"BLKS", b"".join([pack_columns([earliest]), *headers]))
                self.write(b"EVNT", b"".join(batch))
        for markers in _batches(timeline.markers):
            self.write(b"MARK", pack_json(markers))

    def _rows(self, kind: bytes, rows: Sequence[Sequence[int]]) -> None:
        if rows:
            self.write(kind, pack_columns(*zip(*rows, strict=True)))

    def _numbered(self, kind: bytes, items: Sequence[object]) -> list[int]:
        """Writes the items that are new to the file."""
        table = self._tables[kind]
        before, numbers = len(table.items), table.column(items)
        for batch in _batches(range(before, len(table.items))):
            self.write(kind, pack_json([self._record(table.items[number]) for number in batch]))
        return numbers

    def _record(self, item: FrameLocation | _Inlined | Site) -> Sequence[object]:
        if isinstance(item, InlinedSite):
            return *site_fields(item).values(), *self.names([item.routine]), ()
        if isinstance(item, _Inlined):
            return *attrs.astuple(item.location), True
        return attrs.astuple(item)


def _batches(items: Iterable[Item], size: int = _ITEMS_A_CHUNK) -> Iterator[list[Item]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch
