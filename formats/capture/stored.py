"""A long timeline's blocks, which stay in their file until they are used."""

import weakref
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from formats.capture.checks import parsing
from formats.capture.chunks import Chunk, ChunkFile, unpack_columns
from formats.capture.content import Content
from formats.model import FormatError, Limits, blocks, error_context


class StoredBlocks(blocks.Stored):
    def __init__(
        self, file: ChunkFile, name: str, chunks: Sequence[Chunk], content: Content, limits: Limits
    ) -> None:
        self._file, self._name, self._content, self._limits = file, name, content, limits
        self.headers: list[blocks.Header] = []
        self.earliest: list[int] = []
        self._places: list[tuple[Chunk, int]] = []
        """Each block's chunk, and the row of that chunk's first block."""
        self._latest: tuple[Chunk | None, list[bytes]] = None, []
        for before, chunk in pairwise(chunks):
            if chunk.kind == b"EVNT":
                with parsing(chunk):
                    self._list(before, chunk)
        last = {chunk.kind: chunk.offset for chunk in chunks}
        self._tail = content.tail if last.get(b"TAIL", 0) > last[b"EVNT"] else []
        self.headers += map(blocks.header, self._tail)
        self.earliest += [blocks.LONG_AGO] * len(self._tail)
        weakref.finalize(self, file.stream.close)

    def __len__(self) -> int:
        return len(self.headers)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[each] for each in range(len(self))[row]]
        row = range(len(self))[row]
        if row >= len(self._places):
            return self._tail[row - len(self._places)]
        (chunk, first), (latest, found) = self._places[row], self._latest
        if latest != chunk:
            self._latest = chunk, (found := self._read(chunk, first))
        return found[row - first]

    def _list(self, listing: Chunk, chunk: Chunk) -> None:
        data = self._file.data(listing) if listing.kind == b"BLKS" else b""
        heads = list(map(blocks.Header._make, blocks.HEADER.iter_unpack(data[8:])))
        if not heads or sum(head.size for head in heads) != chunk.size:
            raise FormatError("it is not as the chunk before it says")
        self._places += [(chunk, len(self.headers))] * len(heads)
        self.earliest += unpack_columns(data[:8], 1)[0] * len(heads)
        self.headers += heads
        self._limits.check("nodes", len(self.headers))

    def _read(self, chunk: Chunk, first: int) -> list[bytes]:
        with error_context(self._name):
            self._limits.check("size", chunk.size)
            data = self._file.data(chunk)
            with parsing(chunk):
                found = self._content.checked_blocks(data, 0)
                if list(map(blocks.header, found)) != self.headers[first : first + len(found)]:
                    raise FormatError("it is not as the chunk before it says")
        return found
