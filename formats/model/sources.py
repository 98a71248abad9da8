"""A guest's source files: what they held during the run, and where they are now."""

import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from formats.model.decoding import text_decoder

LARGEST_SOURCE = 16 << 20

_CONFINED: dict[str, set[str | Path]] = {}


class Source(NamedTuple):
    """A guest's source file, as it was during the run."""

    path: str
    digest: str
    """Empty if it had several contents."""


class SymbolFile(NamedTuple):
    """A file that named the guest's code, as it was during the run."""

    path: str
    digest: str
    offset: int
    """This was added to its addresses."""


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


def is_within(path: str | Path, folders: Iterable[str | Path]) -> bool:
    """Whether `path`, with links resolved, is in one of `folders` and is not hidden there."""
    real = Path(os.path.realpath(path))
    return any(
        real.is_relative_to(root) and not any(p[0] == "." for p in real.relative_to(root).parts)
        for root in map(os.path.realpath, folders)
    )


def confine(file: str, folder: str | Path) -> None:
    """Notes that a symbol file in `folder` names `file`.

    Anyone may have written that name. So no recording takes the file for its own source unless it
    is in that folder or in the current one.
    """
    _CONFINED.setdefault(file, set()).add(folder)


class Sources:
    """The sources of a recording."""

    def __init__(self) -> None:
        self.found: dict[str, Source] = {}
        self._tried: set[str | None] = {None}

    def look_at(self, files: Iterable[str | None], since: float | None = None) -> None:
        """Reads each file once. One that was written after `since` has no one content."""
        for file in set(files) - self._tried:
            self._tried.add(file)
            if not (file and os.path.isfile(file)):
                continue
            if file in _CONFINED and not is_within(file, [*_CONFINED[file], os.curdir]):
                continue
            if (content := read_source(file)) is not None:
                with suppress(OSError):
                    edited = since is not None and os.path.getmtime(file) > since
                    source = Source(os.path.abspath(file), "" if edited else digest(content))
                    self.found = self.found | {file: source}


class SourceText(NamedTuple):
    lines: list[str]
    """Empty unless the source was found as it was during the run."""
    problem: str | None = None


class SourceFinder:
    """Finds the sources that a profile names, without letting it name any file that it likes.

    A file is shown if it is in a folder that the user pointed at: one of `folders`, or the current
    one. Elsewhere it needs the right checksum, which only someone who has the file can give.
    One of `folders` may be a file, which also serves for sites that have none.
    """

    def __init__(self, sources: Mapping[str, Source], folders: Sequence[str | Path]) -> None:
        self._sources, self._folders = sources, folders
        self._first_digests: dict[str, str] = {}

    def text(self, file: str | None) -> SourceText:
        recorded, changed = self._sources.get(file or ""), False
        for path in self._paths(file, recorded):
            if (content := read_source(path)) is None:
                continue
            if recorded is None or digest(content) == recorded.digest:
                # Only the line ends that compilers count, and so no form feed.
                text = text_decoder().decode(content, True)
                return SourceText(text.removesuffix("\n").split("\n"))
            changed = True
        if not file:
            return SourceText([], "its source file is not known")
        if changed:
            return SourceText([], f"{file} has changed since the run")
        return SourceText([], f"{file} was not found; give its folder with --source")

    def _paths(self, file: str | None, recorded: Source | None) -> Iterator[str | Path]:
        named = PureWindowsPath(file or "")  # It takes both kinds of slash.
        parts = named.parts[bool(named.anchor) :]
        tails = [Path(at, *parts[start:]) for at in self._folders for start in range(len(parts))]
        for path in [*tails, Path(file)] if file and is_local(file) else tails:
            if os.path.isfile(path) and is_within(path, [*self._folders, os.curdir]):
                yield path
        yield from (at for at in self._folders if not parts or Path(at).name == parts[-1])
        if recorded and is_local(recorded.path) and os.path.isfile(recorded.path):
            real = Path(os.path.realpath(recorded.path))
            # A profile gets one guess at each file's checksum, however it spells the path.
            first = self._first_digests.setdefault(str(real), recorded.digest)
            if first == recorded.digest and not real.name.startswith("."):
                yield real


def is_local(path: str) -> bool:
    """Merely looking at a network path would have Windows log in to the host that it names."""
    return not (os.name == "nt" and PureWindowsPath(path).drive.startswith("\\"))
