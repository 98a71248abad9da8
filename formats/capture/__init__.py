"""The capture file: our own lossless format. docs/capture-format.md has the layout."""

from formats.capture.chunks import FIGURES, FIRST_CHUNK, ChunkWriter
from formats.capture.reader import from_chunks, from_own_bytes, read
from formats.capture.tail import CaptureTail, Sums
from formats.capture.writer import write

__all__ = [
    "FIGURES",
    "FIRST_CHUNK",
    "CaptureTail",
    "ChunkWriter",
    "Sums",
    "from_chunks",
    "from_own_bytes",
    "read",
    "write",
]
