"""The .sym file of WLA-DX's linker, which has sections."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from tracer.symbols.model import (
    Kind,
    Line,
    SourcePaths,
    Span,
    Symbol,
    TextFile,
    boundary,
    instruction_spans,
)

HEADING = re.compile(r"\[(?:labels|information|definitions)\]\s*(?:;.*)?", re.IGNORECASE)

_HEX = "[0-9A-Fa-f]{1,8}"
_LABEL = re.compile(rf"({_HEX}):({_HEX})\s+([^\s;]+).*")
# Version 2 put the object file's number before the source file's, and offsets before the address.
_FILE = re.compile(rf"((?:{_HEX}:)?{_HEX}) {_HEX} (.+)")
_LINE = re.compile(rf"(?:{_HEX} )?({_HEX}):(?:{_HEX} )?({_HEX}) ((?:{_HEX}:)?{_HEX}):({_HEX})")


def read(text: TextFile) -> Iterator[Symbol]:
    """The sections that are not read hold constants, breakpoints and checksums."""
    heads = [n for n, line in enumerate(text.lines) if line.lstrip().startswith("[")]
    files, lines = [], []
    for head, end in pairwise([*heads, len(text.lines)]):
        section, part = text.lines[head].lstrip().lower(), slice(head + 1, end)
        if section.startswith("[labels]"):
            yield from filter(None, map(_label, text.rows(_LABEL, part=part)))
        elif section.startswith("[source files"):
            files += text.lines[part]
        elif section.startswith("[addr-to-line mapping"):
            lines += text.lines[part]
    if lines:
        text.spans = partial(_spans, files, lines, text.sources)


def _label(row: re.Match[str]) -> Symbol | None:
    bank, address, name = int(row[1], 16), int(row[2], 16), row[3]
    if name.startswith(("SECTIONSTART_", "SECTIONEND_", "RAM_USAGE_SLOT_")):
        return boundary(address, bank) if name[0] == "S" else None
    local = name[0] == "_" or "@" in name or "." in name
    return Symbol(address, name, Kind.LOCAL if local else Kind.ROUTINE, 0, bank)


def _spans(files: list[str], lines: list[str], sources: SourcePaths) -> Iterator[Span]:
    paths = {row[1]: sources[row[2]] or row[2] for row in map(_FILE.fullmatch, files) if row}
    starts: dict[tuple[int | None, int], Line | None] = {
        (int(row[1], 16), int(row[2], 16)): (paths[row[3]], int(row[4], 16))
        for row in map(_LINE.fullmatch, lines)
        if row and row[3] in paths
    }
    return instruction_spans(starts)
