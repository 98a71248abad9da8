"""Writes JSON that is too long to hold as objects."""

import json
from collections.abc import Callable, Iterator
from itertools import islice
from typing import BinaryIO

dumps = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
"""Text is left as it is, since Perfetto does not decode escapes. It must be `encodable`."""


def write_json(stream: BinaryIO, value: object) -> None:
    for piece in pieces(value, dumps):
        stream.write(piece.encode())


def pieces(value: object, encode: Callable[[object], str]) -> Iterator[str]:
    """Yields JSON in which an iterator is an array, with an item a line, that is never held whole.

    Strings that an iterator yields are JSON already.
    """
    if isinstance(value, Iterator):
        separator = "\n"
        yield "["
        for item in value:
            yield separator
            if isinstance(item, str):
                yield ",\n".join([item, *islice(value, 4096)])
            else:
                yield from pieces(item, encode)
            separator = ",\n"
        yield "]"
    elif isinstance(value, dict) and any(isinstance(item, Iterator) for item in value.values()):
        for index, (key, item) in enumerate(value.items()):
            yield f"{', ' if index else '{'}{encode(key)}: "
            yield from pieces(item, encode)
        yield "}"
    else:
        yield encode(value)
