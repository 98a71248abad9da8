"""Checks of a chunk's content, whose failures name the chunk."""

import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from formats.capture.chunks import Chunk
from formats.model import FormatError

MALFORMED = (ValueError, TypeError, LookupError, OverflowError, RecursionError, struct.error)


@contextmanager
def parsing(chunk: Chunk) -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        cause = str(error) if isinstance(error, FormatError) else "its content is malformed"
        raise FormatError(f"the {chunk.kind!r:.20} chunk at byte {chunk.offset}: {cause}") from None


def unpack_json(data: bytes) -> Any:
    return json.loads(data.decode("utf-8", "surrogatepass"))


def expect(condition: bool, otherwise: str) -> None:
    if not condition:
        raise FormatError(otherwise)


def typed(value: Any, kind: type) -> Any:
    expect(type(value) is kind, f"{value!r:.40} is not of type {kind.__name__}")
    expect(kind is not int or abs(value) < 1 << 63, "a number is over 64 bits")
    return value


def natural(value: Any) -> int:
    expect(typed(value, int) >= 0, "a number is negative")
    return int(value)
