"""Opens a symbol file and hands it to its reader."""

import zlib
from os import PathLike, fspath
from pathlib import Path
from typing import NamedTuple

from formats.model import FormatError, Limits, error_context
from tracer.symbols.dialects import Reader, reader_for
from tracer.symbols.model import Kind, Lines, Spans, Symbol, TextFile


class Contents(NamedTuple):
    symbols: list[Symbol]
    lines: Lines | None
    skipped: int = 0
    identity: tuple[str, str] = ("", "")
    """The file's path and its digest."""


def read_file(path: str | PathLike[str], limits: Limits, reader: Reader | None = None) -> Contents:
    """With a `reader`, it is a text file in that reader's format."""
    with open(path, "rb") as stream, error_context(fspath(path)):
        data = bytearray()
        while chunk := stream.read(1 << 20):
            data += chunk
            limits.check("size", len(data))
        contents = parse(bytes(data), whole := Path(path).absolute(), limits, reader)
        return contents._replace(identity=(str(whole), file_digest(data)))


def file_digest(data: bytes | bytearray) -> str:
    return format(zlib.crc32(data), "08x")


def parse(data: bytes, path: Path, limits: Limits, reader: Reader | None = None) -> Contents:
    if data.startswith(b"\x7fELF") and reader is None:
        from tracer.symbols.elf import read_elf  # pyelftools is slow to import.

        contents = Contents(*read_elf(data, path, limits))
    else:
        text = TextFile(data, path, limits)
        symbols = list((reader or reader_for(text))(text))
        contents = Contents(symbols, Spans(text.spans, path) if text.spans else None, text.skipped)
    limits.check("nodes", len(contents.symbols))
    if all(symbol.kind in (Kind.BOUNDARY, Kind.EQUATE) for symbol in contents.symbols):
        raise FormatError("no symbols for code; was the program stripped?")
    return contents
