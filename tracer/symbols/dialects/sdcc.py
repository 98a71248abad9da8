"""What SDCC's and GBDK's linker writes. Its four files list the same names in four ways.

Among them are an area's start and length (s__CODE, l__CODE) and, with --debug, the starts of
global and static functions (G$draw$0$0, Fgame$move$0$0), their ends (XG$draw$0$0), C lines
(C$game.c$12$1_0$5) and assembly lines (A$game$57).
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from formats.model import FormatError, is_within, text_decoder
from tracer.symbols.model import (
    LONGEST_INSTRUCTION,
    Kind,
    Line,
    SourcePaths,
    Span,
    Symbol,
    TextFile,
    instruction_spans,
)

SYM_HEADING = re.compile(r";.*by\s+(?:makebin|ASxxxx\s+linker.*)|;\s+Area:\s.*")
MAP_HEADING = re.compile(r"ASxxxx\s+Linker\s.*|Area\s+Addr\s+Size\s+Decimal\s+Bytes.*")
NOI_ROW = re.compile(
    r"DEF\s+(\S+)\s+(?:0x)?([0-9A-Fa-f]{1,8})"
    r"|(?:LOAD|FILE|LINE|DEFS|S?FUNC|ENDF|LASTFILELOADED)\b.*"
)
CDB_ROW = re.compile(r"L:(\S+):([0-9A-Fa-f]{1,8})|M:\S+|[FST]:[GFL]\S*\$.*")

_SYM_ROW = re.compile(r"([0-9A-Fa-f]{1,4}):([0-9A-Fa-f]{1,8})\s+([^\s;]+).*")
_MAP_CELL = re.compile(r"\s+(?:C:\s+)?([0-9A-F]{4,8})(?:  |\s*\t\s*)(\S+).*")
_LINE = re.compile(r"([AC])\$([^$]+)\$(\d{1,9})(?:\$.*)?")
_C_COMMENT = re.compile(r";(\S.{0,999}?):(\d{1,9}): ")
_SCOPED = re.compile(r"(X?)(G|[FL][^$]+)\$([^$]+)\$([\d_]*).*")

_Rows = list[tuple[int, str]]
"""Values and names. Above its 16 bits of address, a value has the bank."""


def read_sym(text: TextFile) -> Iterator[Symbol]:
    rows = text.rows(_SYM_ROW)
    return _symbols([(int(r[1], 16) << 16 | int(r[2], 16), r[3]) for r in rows], text)


def read_noi(text: TextFile) -> Iterator[Symbol]:
    return _symbols([(int(row[2], 16), row[1]) for row in text.rows(NOI_ROW) if row[1]], text)


def read_cdb(text: TextFile) -> Iterator[Symbol]:
    return _symbols([(int(row[2], 16), row[1]) for row in text.rows(CDB_ROW) if row[1]], text)


def read_map(text: TextFile) -> Iterator[Symbol]:
    if any(re.match(r"\s*(?:Decimal|Octal)\s+\[", line) for line in text.lines[:10]):
        raise FormatError("the map is not in hexadecimal; link with -x")
    cells = (_MAP_CELL.fullmatch(cell) for line in text.lines for cell in line.split("|"))
    return _symbols([(int(cell[1], 16), cell[2]) for cell in cells if cell], text)


def _bank_and_address(value: int) -> tuple[int | None, int]:
    """Bank 0 is always there."""
    return value >> 16 or None, value & 0xFFFF


def _symbols(rows: _Rows, text: TextFile) -> Iterator[Symbol]:
    values = {name: value for value, name in rows}
    # An absolute area is listed as starting at 0, wherever it is.
    areas = [
        range(start, start + length)
        for name, start in values.items()
        if name.startswith("s__") and (start or name == "s__CODE")
        if (length := values.get(f"l{name[1:]}"))
    ]
    labels: list[tuple[int, str, Kind]] = [(area.stop, "", Kind.BOUNDARY) for area in areas]
    absolute, routine = _absolute_rows(rows, areas), Kind.ROUTINE
    functions, debug = [], []
    for index, (value, name) in enumerate(rows):
        if "$" in name and name.startswith(("A$", "C$")):
            debug.append((value, name))
        elif "$" in name and (scoped := _SCOPED.fullmatch(name)):
            ending, scope, own_name, level = scoped.groups()
            if not ending and (last := values.get(f"X{name}")) is not None:
                functions.append((value, last))
            if not ending and index >= absolute:
                data = "_" in level or scope[0] == "L"
                spelled = "" if data else f"_{own_name}" if scope == "G" else own_name
                labels.append((value, spelled, Kind.BOUNDARY if data else Kind.FALLBACK))
        elif name.startswith(("s__", "l__", ".__.", "___bank_")) or (
            name.startswith("b_") and name[1:] in values  # The bank of a function.
        ):
            continue
        else:
            labels.append((value, name, routine if index >= absolute else Kind.CONSTANT))
    stops = sorted(value for value, _, kind in labels if kind is not Kind.CONSTANT) if debug else []
    ends = _function_ends(functions, stops, debug)
    for value, name, kind in labels:
        size = ends[value] - value if name and value in ends else 0
        yield Symbol(value & 0xFFFF, name, kind, size, value >> 16 or None)
    if debug:
        text.spans = partial(_spans, debug, ends, stops, text.sources)


def _absolute_rows(rows: _Rows, areas: list[range]) -> int:
    """How many rows the first area has, which holds the constants. Each area is in order."""
    end = next((n for n in range(1, len(rows)) if rows[n][0] < rows[n - 1][0]), 0)
    markers = [n for n in range(end) if rows[n][1].startswith("s__")]
    if not markers:
        return 0
    if not areas:
        return markers[-1] + 1
    # The next area may begin at the last marker.
    later = range(markers[-1] + 1, end)
    return next((n for n in later if any(rows[n][0] in area for area in areas)), end)


def _function_ends(
    functions: list[tuple[int, int]], stops: list[int], debug: _Rows
) -> dict[int, int]:
    """The X label comes before a function's last few instructions, which have assembly lines."""
    marks = sorted(value for value, _ in debug)
    ends = {}
    for start, last in functions:
        if marks and start <= last:
            following = bisect_right(stops, last)
            stop = stops[following] if following < len(stops) else (last | 0xFFFF) + 1
            for mark in range(bisect_right(marks, last), bisect_left(marks, stop)):
                if marks[mark] > last + LONGEST_INSTRUCTION:
                    break
                last = marks[mark]
            # A .cdb lacks library routines, so an end that is not sure must not reach into one.
            ends[start] = stop if stop <= last + LONGEST_INSTRUCTION else last + 1
    return ends


def _spans(
    debug: _Rows, ends: dict[int, int], stops: list[int], sources: SourcePaths
) -> Iterator[Span]:
    in_c: dict[int, Line] = {}
    modules = defaultdict(list)
    for value, name in debug:
        if not (row := _LINE.fullmatch(name)):
            continue
        if row[1] == "A":
            modules[row[2]].append((value, int(row[3])))
        else:  # Of two lines at one address, the earlier has no code.
            line = (sources[row[2]] or row[2], int(row[3]))
            in_c[value] = max(line, in_c.get(value, line))
    starts = sorted(in_c)
    for start, end in ends.items():
        inside = starts[bisect_left(starts, start) : bisect_left(starts, end)]
        # The label of the first line may have moved on to a later stretch of it.
        edges = [start, *inside[1:], end]
        for index, label in enumerate(inside):
            bank, address = _bank_and_address(edges[index])
            yield Span(address, address + edges[index + 1] - edges[index], in_c[label], bank, 1)
    instructions: dict[tuple[int | None, int], Line | None] = dict.fromkeys(
        map(_bank_and_address, stops)
    )
    for module, lines in modules.items():
        if any(value in in_c for value, _ in lines):
            origins = _origins(sources[f"{module}.asm"], sources)
            instructions |= {
                _bank_and_address(value): origins.get(number) for value, number in lines
            }
        elif path := sources[f"{module}.s"] or sources[f"{module}.asm"]:  # The user's own.
            instructions |= {_bank_and_address(value): (path, number) for value, number in lines}
    yield from instruction_spans(instructions)


def _origins(path: str | None, sources: SourcePaths) -> dict[int, Line | None]:
    """The C line of each line of generated assembly, from the comments in that.

    They are exact. A C line's label is defined anew for each stretch, and only the last stays.
    """
    try:
        data = Path(path).read_bytes() if path and is_within(path, sources.folders) else b""
    except OSError as error:
        raise FormatError(str(error)) from error
    origins, line = {}, None
    for number, row in enumerate(text_decoder().decode(data, True).split("\n"), 1):
        if comment := _C_COMMENT.match(row):
            line = (sources[comment[1]] or comment[1], int(comment[2]))
        origins[number] = line
    return origins
