"""The one way in which users' files become text."""

import io
from collections.abc import Iterator
from typing import IO

import webencodings

from formats.model.limits import FormatError, Limits, error_context

_BLOCK = 1 << 16


def text_decoder(errors: str = "replace") -> io.IncrementalNewlineDecoder:
    """Decodes UTF-8, or UTF-16 after a byte order mark, and turns every line end into \\n."""
    return io.IncrementalNewlineDecoder(webencodings.IncrementalDecoder("utf-8", errors), True)


def read_lines(stream: IO[bytes], limits: Limits) -> Iterator[str]:
    """Yields each line without its end, and refuses an endless line before it has been read.

    A byte that is not UTF-8 is kept as `os.fsdecode` keeps it, so names that differ stay apart.
    """
    decoder, number, rest, more = text_decoder("surrogateescape"), 1, "", True
    while more:
        more = bool(block := stream.read(max(_BLOCK, len(rest))))
        try:
            # Files that were joined have a byte order mark at the start of each part.
            text = f"\n{rest}{decoder.decode(block, not more)}".replace("\n\ufeff", "\n")[1:]
        except UnicodeDecodeError as error:
            raise FormatError(f"after line {number}: {error.encoding}: {error.reason}") from None
        lines = text.split("\n")
        if "\0" in text or len(text) > limits.line:
            for offset, line in enumerate(lines):
                with error_context(f"line {number + offset}"):
                    if "\0" in line:
                        raise FormatError("this is not text: it has a zero byte; save it as UTF-8")
                    limits.check("line", len(line))
        rest = lines.pop() if more or not lines[-1] else ""
        number += len(lines)
        yield from lines
