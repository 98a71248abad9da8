"""A text file as its reader goes through it."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from formats.model import FormatError, Limits, read_lines
from tracer.symbols.model.lines import Span
from tracer.symbols.model.paths import SourcePaths

COMMENT = (";", "#", "//")


class TextFile:
    def __init__(self, data: bytes, path: Path, limits: Limits) -> None:
        lines = list(islice(read_lines(io.BytesIO(data), limits), limits.nodes + 1))
        limits.check("nodes", len(lines))
        self.lines = [line.rstrip("\x1a").rstrip() for line in lines]  # armips ends as DOS did.
        self.path = path
        self.sources = SourcePaths(path.parent)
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
