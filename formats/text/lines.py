"""Reading a text format a line at a time."""

from collections.abc import Callable
from typing import IO

from formats.model import FormatError, Limits, read_lines


def feed_lines(stream: IO[bytes], limits: Limits, take: Callable[[str], None]) -> None:
    """Gives `take` each line that is not blank, stripped. A FormatError gains the line's number."""
    for number, line in enumerate(read_lines(stream, limits), 1):
        if line := line.strip():
            try:
                take(line)
            except FormatError as error:
                raise FormatError(f"line {number}: {error}") from None
