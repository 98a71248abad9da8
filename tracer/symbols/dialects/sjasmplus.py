"""What sjasmplus writes: --sym and --exp, --sld, and CSPECTMAP."""

import re
from collections.abc import Iterator
from functools import partial

from tracer.symbols.model import Kind, Line, Symbol, TextFile, instruction_spans, scoped

SYM_ROW = re.compile(r"([^\s:;]+):?\s+(?i:equ)\s+(?:0x|\$)?([0-9A-Fa-f]{1,9})[hH]?")
CSPECT_ROW = re.compile(r"0000([0-9A-F]{4}) [0-9A-F]{8} 0([0-4]) (\S+)")
SLD_HEADING = re.compile(r"\|SLD\.data\.version\|\d+")

_SLD_ROW = re.compile(
    r"\|.*|([^|]+)\|(\d{1,9})[\d:]*\|[^|]*\|[^|]*\|(-?\d{1,9})\|(-?\d{1,10})\|(\w)\|(.*)"
)
_NO_LABEL = frozenset(["+equ", "+macro", "+module", "+endmod", "+struct_def", "+sizeof"])


def read_sym(text: TextFile) -> Iterator[Symbol]:
    """Constants are not marked, but one that does not fit 16 bits is no address."""
    values = ((int(row[2], 16), row[1]) for row in text.rows(SYM_ROW))
    return scoped([value for value in values if value[0] <= 0xFFFF], ".")


def read_cspect(text: TextFile) -> Iterator[Symbol]:
    for row in text.rows(CSPECT_ROW):
        if row[2] in "03":  # The others are EQU, DEFL and the fields of a STRUCT.
            yield Symbol(int(row[1], 16), row[3], Kind.LOCAL if "@" in row[3] else Kind.LABEL)


def read_sld(text: TextFile) -> Iterator[Symbol]:
    """A T record is an instruction, and an L record `module,label,local label,+traits`."""
    starts: dict[tuple[int | None, int], Line | None] = {}
    for row in text.rows(_SLD_ROW):
        file, line, page, address, record, data = row.groups()
        if record not in ("T", "L"):
            continue
        bank = None if page[0] == "-" else int(page)
        if record == "T":
            starts[bank, int(address)] = (text.sources[file] or file, int(line))
            continue
        fields = data.split(",")
        if len(fields) >= 3 and fields[1] and _NO_LABEL.isdisjoint(fields[3:]):
            name = ".".join(filter(None, fields[:3]))
            yield Symbol(int(address), name, Kind.LOCAL if fields[2] else Kind.LABEL, 0, bank)
    text.spans = partial(instruction_spans, starts)
