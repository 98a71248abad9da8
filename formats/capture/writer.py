"""Writes a snapshot as a capture. A running profiler's chunks come from tracer/lib instead."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice, repeat
from operator import itemgetter
from typing import IO, Any, TypeVar

import attrs

from formats.capture.chunks import ChunkWriter, pack_columns, pack_json
from formats.model import FrameLocation, Numbering, Site, Snapshot, Timeline, blocks

Item = TypeVar("Item")

_ITEMS_A_CHUNK = 1024
_BLOCKS_A_CHUNK = 64


def write(snapshot: Snapshot, stream: IO[bytes]) -> None:
    """The trees come first, so that a copy that is cut short still has them."""
    out, video = _Writer(stream.write, running=False), snapshot.video_frames
    head = {key: getattr(snapshot, key) for key in _HEADING}
    out.write(b"HEAD", pack_json(head | {"timeline": snapshot.timeline is not None}))
    for tree in snapshot.threads:
        numbers = out.numbered(b"NAME", [FrameLocation("", tree.name), *tree.locations])
        out.write(b"TREE", pack_columns(numbers, *tree.columns))
    out.sites(snapshot)
    state = {"notices": dict(snapshot.notices), "examples": dict(snapshot.notice_examples)}
    state |= {key: getattr(snapshot, key) for key in ("duration", "counts_steps")}
    if video:
        out.write(b"VSYN", pack_columns(*zip(*video.rows(), strict=True)))
    out.sources(snapshot.sources)
    out.write(b"STAT", pack_json(state | {"dropped_work": video and video.dropped}))
    if snapshot.timeline:
        out.timeline(snapshot.timeline)
    out.seal(snapshot.taken_ms)


_HEADING = ("unit", "ticks_per_second", "started_ms", "sampled")


class _Writer(ChunkWriter):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._tables = {kind: Numbering[FrameLocation | Site]() for kind in (b"NAME", b"SITE")}

    def numbered(self, kind: bytes, items: Sequence[FrameLocation | Site]) -> list[int]:
        """Writes the items that are new to the file."""
        table = self._tables[kind]
        before, numbers = len(table.items), table.column(items)
        for batch in _batches(range(before, len(table.items))):
            self.write(kind, pack_json([attrs.astuple(table.items[number]) for number in batch]))
        return numbers

    def sites(self, snapshot: Snapshot) -> None:
        rows = [(n, *row) for n, tree in enumerate(snapshot.threads) for row in tree.sites]
        if not rows:
            return
        threads, routines, sites, callees, *figures = zip(*rows, strict=True)
        called = iter(self.numbered(b"NAME", [each for each in callees if each is not None]))
        numbers = self.numbered(b"NAME", routines), self.numbered(b"SITE", sites)
        callee_numbers = [-1 if each is None else next(called) for each in callees]
        self.write(b"SKEY", pack_columns(threads, *numbers, callee_numbers))
        self.write(b"SFIG", pack_columns(range(len(rows)), *figures))

    def timeline(self, timeline: Timeline) -> None:
        if timeline.parents:
            numbers = self.numbered(b"NAME", timeline.locations)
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


def _batches(items: Iterable[Item], size: int = _ITEMS_A_CHUNK) -> Iterator[list[Item]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch
