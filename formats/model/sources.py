"""A guest's source files: what they held during the run, and where they are now."""

import os
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from formats.model.decoding import text_decoder

LARGEST_SOURCE = 16 << 20


class Source(NamedTuple):
    """A guest's source file, as it was during the run."""

    path: str
    digest: str
    """Empty if it had several contents."""


def read_source(path: str | Path) -> bytes | None:
    """None for what is missing, too large, or no plain file."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path) and os.path.getsize(path) <= LARGEST_SOURCE:
            return Path(path).read_bytes()
    return None


def digest(content: bytes) -> str:
    """The same for another kind of line end, a byte order mark, or empty lines at the end."""
    lines = content.removeprefix(b"\xef\xbb\xbf").rstrip().splitlines()
    return format(zlib.crc32(b"\n".join(lines)), "08x")


class Sources:
    def __init__(self) -> None:
        self.found: dict[str, Source] = {}
        self._tried: set[str | None] = {None}

    def look_at(self, files: Iterable[str | None], since: float | None = None) -> None:
        """Reads each file once. One that was written after `since` has no one content."""
        for file in set(files) - self._tried:
            self._tried.add(file)
            if file and (content := read_source(file)) is not None:
                with suppress(OSError):
                    edited = since is not None and os.path.getmtime(file) > since
                    source = Source(os.path.abspath(file), "" if edited else digest(content))
                    self.found = self.found | {file: source}


class SourceText(NamedTuple):
    lines: list[str]
    """Empty unless the source was found as it was during the run."""
    problem: str | None = None


def find_text(
    file: str | None, then: Source | None, places: Sequence[str | Path] = ()
) -> SourceText:
    """`places` are folders to look in first. One that is a file serves for sites that have none."""
    parts = PureWindowsPath(file or "").parts  # It takes both kinds of slash.
    paths = [Path(place, *parts[start:]) for place in places for start in range(len(parts))]
    paths += [Path(p) for p in places if not parts or PureWindowsPath(p).name == parts[-1]]
    paths += map(Path, filter(None, (then and then.path, file)))
    contents = [content for path in paths if (content := read_source(path)) is not None]
    for content in contents:
        if then is None or digest(content) == then.digest:
            # Only the line ends that compilers count, and so no form feed.
            return SourceText(text_decoder().decode(content, True).removesuffix("\n").split("\n"))
    if contents:
        return SourceText([], f"{file} has changed since the run")
    return SourceText([], f"{file} was not found" if file else "its source file is not known")
