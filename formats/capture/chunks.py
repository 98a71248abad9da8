"""The container: a signature, then compressed chunks, each with a check of its place."""

import json
import os
import struct
import sys
import threading
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import IO, NamedTuple

from formats.model import Column, FormatError, Source, SymbolFile

MAGIC = b"\x89GUESTPF"
VERSION = 3
STORED, LZ4, ZSTANDARD = range(3)
FIGURES = (b"FIGS", b"SFIG", b"CFIG", b"CSIT", b"LFIG")
"""The kinds of chunk that a later FULL makes needless."""

_VERSION = struct.Struct("<H")
_HEADER = struct.Struct("<4sBQQI")
_CHECK = struct.Struct("<I")


FIRST_CHUNK = len(MAGIC) + _VERSION.size
_HEAD_SIZE = _HEADER.size + _CHECK.size
SEAL_SIZE = _HEAD_SIZE + 16


class Chunk(NamedTuple):
    """Where one is, and what its header says."""

    offset: int
    kind: bytes
    codec: int
    size: int
    stored_size: int
    stored_check: int

    @property
    def end(self) -> int:
        return self.offset + _HEAD_SIZE + self.stored_size


def _check(offset: int, header: bytes) -> bytes:
    return _CHECK.pack(zlib.crc32(offset.to_bytes(8, "little") + header))


class ChunkWriter:
    """While a profiler is `running`, it packs for speed and not for size."""

    def __init__(self, put: Callable[[bytes], object], running: bool) -> None:
        import lz4.block
        import zstandard

        self._put, self._running, self._lz4, self._zstandard = put, running, lz4.block, zstandard
        self.offset = FIRST_CHUNK
        self._lasting, self._figures = array("q"), array("q")
        self._latest: dict[bytes, int] = {}
        self._sources: Mapping[str, Source] = {}
        self._symbol_files: tuple[SymbolFile, ...] = ()
        put(MAGIC + _VERSION.pack(VERSION))

    def write(self, kind: bytes, data: bytes) -> None:
        if kind in (b"TAIL", b"STAT", b"SRCS", b"SYMS"):
            self._latest[kind] = self.offset
        elif kind == b"FULL":
            del self._figures[:]
        else:
            (self._figures if kind in FIGURES else self._lasting).append(self.offset)
        if kind == b"SEAL":
            codec, stored = STORED, data
        elif self._running and kind not in FIGURES:
            codec, stored = LZ4, self._lz4.compress(data, store_size=False)
        else:
            codec, stored = ZSTANDARD, self._zstandard.compress(data)
        header = _HEADER.pack(kind, codec, len(data), len(stored), zlib.crc32(stored))
        self._put(header + _check(self.offset, header) + stored)
        self.offset += _HEAD_SIZE + len(stored)

    def sources(self, sources: Mapping[str, Source], symbols: tuple[SymbolFile, ...]) -> None:
        if symbols != self._symbol_files:
            self._symbol_files = symbols
            self.write(b"SYMS", pack_json(symbols))
        if sources != self._sources:
            self._sources = sources
            self.write(b"SRCS", pack_json(dict(sources)))

    def seal(self, taken_ms: int) -> None:
        index, needed = self.offset, (*self._lasting, *self._figures, *self._latest.values())
        self.write(b"INDX", pack_columns(sorted(needed)))
        self.write(b"SEAL", pack_columns([index, taken_ms]))


class ChunkFile:
    """Reads chunks in any order, from a file that may still be growing."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream
        self._start, self._lock = stream.tell(), threading.Lock()
        signature = stream.read(FIRST_CHUNK)
        if len(signature) < FIRST_CHUNK or not signature.startswith(MAGIC):
            raise FormatError("this is not a capture file, or only its first bytes")
        (self.version,) = _VERSION.unpack_from(signature, len(MAGIC))
        if not 1 <= self.version <= VERSION:
            raise FormatError(
                f"capture format {self.version} needs a later guestprof; this reads 1 to {VERSION}"
            )
        self._chain = zlib.crc32(signature)

    @property
    def size(self) -> int:
        with self._lock:
            return self.stream.seek(0, os.SEEK_END) - self._start

    def chunks(self, offset: int = FIRST_CHUNK) -> Iterator[Chunk]:
        """Reads only their headers. It ends quietly where the file is cut short."""
        size = self.size
        while offset + _HEAD_SIZE <= size and (chunk := self.chunk_at(offset)).end <= size:
            yield chunk
            offset = chunk.end

    def chunk_at(self, offset: int) -> Chunk:
        head = self._read(offset, _HEAD_SIZE)
        header, check = head[: _HEADER.size], head[_HEADER.size :]
        if self.version == 1:  # Its checks form a chain, so it can be read only in order.
            self._chain = zlib.crc32(header, self._chain)
        if check != (_CHECK.pack(self._chain) if self.version == 1 else _check(offset, header)):
            raise _damaged(offset)
        return Chunk(offset, *_HEADER.unpack(header))

    def stored(self, chunk: Chunk) -> bytes:
        stored = self._read(chunk.offset + _HEAD_SIZE, chunk.stored_size)
        if zlib.crc32(stored) != chunk.stored_check:
            raise _damaged(chunk.offset)
        return stored

    def data(self, chunk: Chunk) -> bytes:
        data = _unpack(self.stored(chunk), chunk.codec, chunk.size)
        if len(data) != chunk.size:
            raise _damaged(chunk.offset)
        return data

    def _read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self.stream.seek(self._start + offset)
            return self.stream.read(size)


def _unpack(stored: bytes, codec: int, size: int) -> bytes:
    """At most one byte more than `size`, which is also what damaged data gives."""
    if codec == STORED:
        return stored
    import lz4.block
    import zstandard

    try:
        if codec == LZ4:
            return bytes(lz4.block.decompress(stored, uncompressed_size=size))
        if codec == ZSTANDARD:
            return zstandard.ZstdDecompressor().stream_reader(stored).read(size + 1)
    except (OverflowError, lz4.block.LZ4BlockError, zstandard.ZstdError):
        pass
    return b"" if size else b"?"


def _damaged(offset: int) -> FormatError:
    return FormatError(
        f"the chunk at byte {offset} is damaged; a copy cut off there loads what came before"
    )


def pack_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode("utf-8", "surrogatepass")


def pack_columns(*columns: Iterable[int]) -> bytes:
    values = array("q", chain(*columns))
    if sys.byteorder == "big":
        values.byteswap()
    return values.tobytes()


def unpack_columns(data: bytes | memoryview, count: int) -> list[Column]:
    size, spare = divmod(len(data), count)
    if spare or size % 8:
        raise FormatError("its columns differ in length")
    columns = [array("q") for _ in range(count)]
    for number, column in enumerate(columns):
        column.frombytes(memoryview(data)[number * size : (number + 1) * size])
        if sys.byteorder == "big":
            column.byteswap()
    return columns
