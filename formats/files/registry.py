"""The table of formats, and the choice of one for a file."""

import importlib
import inspect
import os
from types import ModuleType
from typing import NamedTuple, TypeAlias

from formats.model import FormatError

FilePath: TypeAlias = str | os.PathLike[str]


class Format(NamedTuple):
    """A format's code has `write(snapshot, stream, **options)`, `read(stream, limits)`, or both."""

    name: str
    code: str
    """Its module under `formats`, which is imported on first use."""
    suffixes: tuple[str, ...]
    writes: bool = True
    reads: bool = False
    packed: bool = False
    """Whether it compresses itself. Any other format is gzipped under a name that ends in .gz."""

    @property
    def module(self) -> ModuleType:
        return importlib.import_module(f"formats.{self.code}")

    @property
    def options(self) -> list[str]:
        """The names of its writer's options."""
        return list(inspect.signature(self.module.write).parameters)[2:]


FORMATS = (
    Format("nps", "nps", (".nps",), reads=True, packed=True),
    Format("text", "text.printing", (".txt",)),
    Format("capture", "capture", (".guestprof",), reads=True, packed=True),
    Format("events", "text.events", (".jsonl",), writes=False, reads=True),
    Format("firefox", "exports.firefox", (".json", ".json.gz")),
    Format("speedscope", "exports.speedscope", (".speedscope.json", ".speedscope.json.gz")),
    Format("perfetto", "exports.perfetto", (".trace.json", ".trace.json.gz")),
    Format("pprof", "exports.pprof", (".pb.gz",), packed=True),
    Format("callgrind", "exports.callgrind", (".callgrind",)),
    Format("pstats", "exports.pstats", (".pstats",)),
    Format("lcov", "exports.lcov", (".lcov",)),
    Format("folded", "text.folded", (".folded",), reads=True),
    Format("html", "html", (".html",)),
)
_WRITTEN = {entry.name: entry for entry in FORMATS if entry.writes}
_READ = {entry.name: entry for entry in FORMATS if entry.reads}


def format_to_write(path: FilePath, format: str | None = None) -> Format:
    """What `save` would write. Call it before a long run, to fail early on a bad name."""
    if format is not None:
        return _named(format, _WRITTEN, "write")
    entry = _by_suffix(os.fspath(path))
    if entry is None or not entry.writes:
        suffixes = ", ".join(known.suffixes[0] for known in _WRITTEN.values())
        raise ValueError(f"{os.fspath(path)}: name a format, or end the name in one of {suffixes}")
    return entry


def named_to_read(format: str) -> Format:
    return _named(format, _READ, "read")


def format_to_read(candidates: list[str], name: str) -> Format:
    """Where the content leaves it open, the reader for the suffix can best say what is wrong."""
    by_suffix = _by_suffix(name)
    if len(candidates) != 1 and by_suffix is not None and by_suffix.reads:
        return by_suffix
    if not candidates:
        hint = f"{by_suffix.name} files are only written, and " if by_suffix else ""
        raise FormatError(f"{hint}it is in none of the formats that are read: {', '.join(_READ)}")
    return _READ[candidates[0]]


def _named(name: str, among: dict[str, Format], verb: str) -> Format:
    if name not in among:
        raise ValueError(f"cannot {verb} the format {name!r}; choose from {', '.join(among)}")
    return among[name]


def _by_suffix(path: str) -> Format | None:
    matches = {s: entry for entry in FORMATS for s in entry.suffixes if path.lower().endswith(s)}
    return matches[max(matches, key=len)] if matches else None
