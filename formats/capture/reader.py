"""Reads a capture file, sealed or cut short, and of it only the chunks that are needed."""

import io
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from io import BufferedReader
from typing import IO

from formats.capture.checks import parsing
from formats.capture.chunks import (
    FIGURES,
    SEAL_SIZE,
    Chunk,
    ChunkFile,
    pack_columns,
    unpack_columns,
)
from formats.capture.content import Content
from formats.capture.stored import StoredBlocks
from formats.model import FormatError, Limits, Snapshot, epoch_ms

SMALL = 16 << 20
"""A file or a timeline up to this size is read and checked at once. A larger timeline stays in its
file, which is then kept open, until it is used."""


def read(stream: IO[bytes], limits: Limits) -> Snapshot:
    with ExitStack() as closing:
        file = ChunkFile(closing.enter_context(_own_copy(stream, limits)))
        chunks = _indexed(file, limits) if file.version > 1 and file.size > SMALL else None
        if chunks is None:
            chunks = list(file.chunks()) if file.version == 1 else needed(list(_scanned(file)))
        events = sum(chunk.size for chunk in chunks if chunk.kind == b"EVNT")
        lazy = file.version > 1 and events > min(SMALL, limits.size // 2)
        taken = [c for c in chunks if not (lazy and c.kind == b"EVNT")]
        content, unpacked = Content(limits, file.version), 0
        for chunk in taken:
            unpacked += max(chunk.size, chunk.stored_size) + SEAL_SIZE
            limits.check("size", unpacked)
            content.take(chunk, file.data(chunk))
        if not lazy:
            return content.snapshot()
        name = str(getattr(stream, "name", "<stream>"))
        snapshot = content.snapshot(StoredBlocks(file, name, chunks, content, limits))
        closing.pop_all()
        return snapshot


def from_chunks(chunks: Sequence[bytes]) -> Snapshot:
    """Makes a snapshot of what a recorder hands over: each chunk's kind, and then its data."""
    content = Content(None)
    sealed = *chunks, b"SEAL", pack_columns([0, epoch_ms()])
    for kind, data in zip(sealed[::2], sealed[1::2], strict=True):
        content.take(Chunk(0, kind, 0, 0, 0, 0), data)
    return content.snapshot()


def from_own_bytes(data: bytes) -> Snapshot:
    """Reads a capture that can be trusted, with no limits."""
    file = ChunkFile(io.BytesIO(data))
    content = Content(None, file.version)
    for chunk in file.chunks():
        content.take(chunk, file.data(chunk))
    return content.snapshot()


def needed(chunks: list[Chunk]) -> list[Chunk]:
    """Leaves out what is not committed, what later chunks replace, and the optional chunks."""
    kinds = [chunk.kind for chunk in chunks]
    if b"SEAL" not in kinds:
        commits = (row for row in reversed(range(len(kinds))) if kinds[row] == b"STAT")
        chunks = chunks[: next(commits, 0) + 1]
    latest = {chunk.kind: chunk.offset for chunk in chunks}
    since = dict.fromkeys(FIGURES, latest.get(b"FULL", 0))
    since |= {kind: latest.get(kind, 0) for kind in (b"TAIL", b"STAT", b"SRCS", b"FULL")}
    if b"TREE" in latest:
        since[b"FIGS"] = chunks[-1].end
    return [c for c in chunks if c.offset >= since.get(c.kind, 0) and not c.kind[:1].islower()]


def _scanned(file: ChunkFile) -> Iterator[Chunk]:
    small = file.size <= SMALL
    for chunk in file.chunks():
        if small:
            file.stored(chunk)
        yield chunk


def _indexed(file: ChunkFile, limits: Limits) -> list[Chunk] | None:
    """None unless the file is sealed."""
    try:
        seal = file.chunk_at(file.size - SEAL_SIZE)
    except FormatError:
        return None
    if seal.kind != b"SEAL" or seal.end != file.size:
        return None
    with parsing(seal):
        limits.check("line", seal.size)
        index = file.chunk_at(unpack_columns(file.data(seal), 2)[0][0])
        limits.check("nodes", index.size // 8)
        (offsets,) = unpack_columns(file.data(index), 1)
        return needed([*map(file.chunk_at, offsets), seal])


def _own_copy(stream: IO[bytes], limits: Limits) -> IO[bytes]:
    """The same bytes, in a file that can seek and that the caller will not close."""
    name = getattr(stream, "name", None)
    if isinstance(name, str) and isinstance(stream, BufferedReader) and stream.seekable():
        with suppress(OSError), ExitStack() as closing:
            again = closing.enter_context(open(name, "rb"))
            if os.path.sameopenfile(again.fileno(), stream.fileno()):
                again.seek(stream.tell())
                closing.pop_all()
                return again
    with ExitStack() as closing:
        copy = closing.enter_context(tempfile.SpooledTemporaryFile(SMALL))
        while data := stream.read(1 << 20):
            copy.write(data)
            limits.check("size", copy.tell())
        copy.seek(0)
        closing.pop_all()
        return copy
