"""A text file as its reader goes through it."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from formats.model import FormatError, Limits
from tracer.symbols.model.lines import Span
from tracer.symbols.model.paths import SourcePaths

COMMENT = (";", "#", "//")


class TextFile:
    def __init__(self, data: bytes, folder: Path, limits: Limits) -> None:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            number = data.count(b"\n", 0, error.start) + 1
            raise FormatError(f"line {number}: neither UTF-8 text nor an ELF file") from None
        # armips ends a file as DOS did.
        text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip().removesuffix("\x1a")
        limits.check("nodes", text.count("\n") + 1)
        self.lines = [line.rstrip() for line in text.split("\n")]
        limits.check("line", max(map(len, self.lines)))
        self.sources = SourcePaths(folder)
        self.skipped = 0
        """Rows that the reader could not use."""
        self.spans: Callable[[], Iterable[Span]] | None = None
        """A reader that finds source lines leaves here what reads them."""

    def rows(
        self, pattern: re.Pattern[str], shape: str | None = None, part: slice = slice(0, None)
    ) -> Iterator[re.Match[str]]:
        """Matches each line that is not a comment.

        Another line is an error if there is a `shape` to tell people, or else skipped and counted.
        """
        match = pattern.fullmatch
        for number, line in enumerate(map(str.lstrip, self.lines[part]), part.start + 1):
            if row := match(line):
                yield row
            elif line and not line.startswith(COMMENT):
                if shape:
                    raise FormatError(f"line {number}: expected {shape}, found {line[:60]!r}")
                self.skipped += 1
