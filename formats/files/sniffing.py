"""Tells a format from a stream's first bytes, without using them up."""

import gzip
import io
import re
import zlib
from typing import IO, Any, BinaryIO

from formats.model import FormatError, Limits, text_decoder

GZIP = "gzip"
"""In place of a format: it is packed, and its content has yet to be sniffed."""

_SIGNATURES = {b"\x89GUESTPF": "capture", b"nBpRoFiLeR": "nps", b"NPSS": "nps", b"\x1f\x8b": GZIP}
_FIRST_LINE = re.compile(r"(?:[\s\ufeff]|#.*+)*+(.*)")
_EVENT = re.compile(r'\[\s*"')
_STACK = re.compile(r"(?:[^\0]*\s)?[\d.]+\s*")


def sniff(stream: BinaryIO, limits: Limits) -> tuple[list[str], BinaryIO]:
    """The names of the formats that the content may be in, and a stream of all of it."""
    start = stream.tell() if stream.seekable() else None
    head = b""
    while more := stream.read(len(head) or 4096):
        head += more
        if len(head) > limits.line or _signed(head) or not _first_line(head)[1]:
            break
    if start is None:
        return _candidates(head), io.BufferedReader(_Rejoined(head, stream))
    stream.seek(start)
    return _candidates(head), stream


def _candidates(head: bytes) -> list[str]:
    if signed := _signed(head):
        return signed
    if head.startswith(b"# callgrind format"):  # Its `version: 1` would pass for a stack.
        return []
    line, _ = _first_line(head)
    if not line:
        return ["events", "folded"]
    # Both can start with a bracket, as in `[irq];f 3`, but only a stack ends in a count.
    if not _EVENT.match(line) and _STACK.fullmatch(line.rstrip()[-64:]):
        return ["folded"]
    return ["events"] if line.startswith("[") else []


def _signed(head: bytes) -> list[str]:
    return [name for signature, name in _SIGNATURES.items() if head.startswith(signature)]


def _first_line(head: bytes) -> tuple[str, bool]:
    """The first line that is neither blank nor a comment, and whether it may go on."""
    text = text_decoder().decode(head)
    match = _FIRST_LINE.match(text)
    assert match  # Every part of the pattern is optional.
    return match[1], match.end() == len(text)


class _Rejoined(io.RawIOBase):
    """What was read from a pipe, and then the rest of it."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head = io.BytesIO(head)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def unzip(stream: BinaryIO, limits: Limits, into: IO[bytes]) -> None:
    """Unpacking is far quicker than parsing, so a file past the size limit is refused at once."""
    try:
        with gzip.GzipFile(fileobj=stream) as packed:
            while block := packed.read(1 << 20):
                limits.check("size", packed.tell())
                into.write(block)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FormatError(f"its gzip data is damaged or cut short ({error})") from None
    into.seek(0)
