"""What readers refuse, and the error they refuse it with."""

from collections.abc import Iterator
from contextlib import contextmanager

import attrs


class FormatError(ValueError):
    """A file cannot be read. The message gives the file, the place and the cause."""


@contextmanager
def error_context(place: object, kind: type[ValueError] = FormatError) -> Iterator[None]:
    """Puts a file's name, or a place in one, before the complaint of code that does not know it."""
    try:
        yield
    except kind as error:
        raise kind(f"{place}: {error}") from None


@attrs.frozen(kw_only=True)
class Limits:
    """How much a reader takes in before it gives up. Pass larger ones to `load`."""

    size: int = 512 << 20
    """Bytes that a file may unpack to."""
    nodes: int = 4_200_000
    """Frames in all threads together."""
    threads: int = 2_100_000
    """Threads in one file."""
    line: int = 16 << 20
    """Bytes in one line of a text file."""

    def check(self, limit: str, amount: int) -> None:
        """Refuses an `amount` above the field called `limit`."""
        if amount > (most := getattr(self, limit)):
            raise FormatError(
                f"over the {limit} limit of {most:,};"
                f" raise it with Limits({limit}=N) or --limit {limit}=N"
            )
