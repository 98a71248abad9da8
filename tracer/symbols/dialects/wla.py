"""The .sym files of WLA-DX's linker: its own, which has sections, and its flat lists."""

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
FLAT_HEADING = re.compile(r"[;#].*(?:created\s+with\s+wlalink|generated\s+by\s+WLALINK).*")
EQU_ROW = re.compile(r"([^\s:;]+):\s+equ\s+([0-9a-f]{4,6})H")

# For the SNES, no colon follows the bank.
_LABEL = re.compile(rf"(?:({_HEX}):|([0-9a-f]{{4}}))({_HEX})\s+([^\s;]+).*")
_ADDRESS_FIRST = re.compile(rf"(?:al\s+|\$)({_HEX})(?:\s+\.|#)([^\s#]+)#?")
_NAME_FIRST = re.compile(rf"(\S+)\s*=\s*\$({_HEX})")
# Version 2 put the object file's number before the source file's, and offsets before the address.
_FILE = re.compile(rf"((?:{_HEX}:)?{_HEX})\s+{_HEX}\s+(.+)")
_LINE = re.compile(
    rf"(?:{_HEX}\s+)?({_HEX}):(?:{_HEX}\s+)?({_HEX})\s+((?:{_HEX}:)?{_HEX}):({_HEX})"
)


def read(text: TextFile) -> Iterator[Symbol]:
    """The sections that are not read hold constants, breakpoints and checksums."""
    heads = [n for n, line in enumerate(text.lines) if line.lstrip().startswith("[")]
    files, lines = [], []
    for head, end in pairwise([*heads, len(text.lines)]):
        section, part = text.lines[head].lstrip().lower(), slice(head + 1, end)
        if section.startswith("[labels]"):
            yield from _banked(text, part)
        elif section.startswith("[source files"):
            files += text.lines[part]
        elif section.startswith("[addr-to-line mapping"):
            lines += text.lines[part]
    if lines:
        text.spans = partial(_spans, files, lines, text.sources)


def read_flat(text: TextFile) -> Iterator[Symbol]:
    """These lists have the rows of other tools, and WLA-DX's own kinds of name."""
    if any(map(_ADDRESS_FIRST.fullmatch, map(str.lstrip, text.lines))):
        return labels([(None, int(row[1], 16), row[2]) for row in text.rows(_ADDRESS_FIRST)])
    if any(map(_NAME_FIRST.fullmatch, map(str.lstrip, text.lines))):
        return labels([(None, int(row[2], 16), row[1]) for row in text.rows(_NAME_FIRST)])
    return _banked(text, slice(0, None))


def _banked(text: TextFile, part: slice) -> Iterator[Symbol]:
    rows = text.rows(_LABEL, part=part)
    return labels([(int(row[1] or row[2], 16), int(row[3], 16), row[4]) for row in rows])


def read_equates(text: TextFile) -> Iterator[Symbol]:
    return labels([(None, int(row[2], 16), row[1]) for row in text.rows(EQU_ROW)])


def labels(rows: list[tuple[int | None, int, str]]) -> Iterator[Symbol]:
    """Takes banks, addresses and names. A dot follows a namespace, or a structure's own label."""
    names = {name for *_, name in rows}
    for bank, address, name in rows:
        if name.startswith(("SECTIONSTART_", "SECTIONEND_")):
            yield boundary(address, bank)
        elif not name.startswith("RAM_USAGE_SLOT_"):
            scope, _, last = name.rpartition(".")
            is_local = last[:1] == "_" or "@" in name or scope in names
            yield Symbol(address, name, Kind.LOCAL if is_local else Kind.LABEL, 0, bank)


def _spans(files: list[str], lines: list[str], sources: SourcePaths) -> Iterator[Span]:
    paths = {row[1]: sources[row[2]] or row[2] for row in map(_FILE.fullmatch, files) if row}
    # Line 0 is for bytes that no line made.
    starts: dict[tuple[int | None, int], Line | None] = {
        (int(row[1], 16), int(row[2], 16)): (paths[row[3]], line)
        if (line := int(row[4], 16))
        else None
        for row in map(_LINE.fullmatch, lines)
        if row and row[3] in paths
    }
    return instruction_spans(starts)
