"""What ld65 writes besides VICE labels: debug files (--dbgfile) and maps (-m)."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from math import gcd
from typing import NamedTuple

from formats.model import FormatError
from tracer.symbols.model import (
    COMMENT,
    Kind,
    SourcePaths,
    Span,
    Symbol,
    TextFile,
    boundary,
)

DEBUG_HEADING = re.compile(r"version\s+major=\d+,minor=\d+")
MAP_HEADING = re.compile(r"Modules list:|Exports list by (?:name|value):")

_RECORD = re.compile(r'(\w+)\s+((?:\w+=(?:"[^"]*"|[^,"\s]*)(?:,|$))++)')
_FIELD = re.compile(r'(\w+)=("[^"]*"|[^,]*)')
_NUMBER = re.compile(r"0x[0-9A-Fa-f]{1,16}|0|[1-9][0-9]{0,18}")
# A label as ld65 writes it. Any other record takes the slower, general way.
_LABEL = re.compile(
    r'sym\tid=(\d+),name="([^"]+)",addrsize=\w+,(?:size=\d+,)?(?:scope|(parent))=\d+,'
    r"def=[\d+]+,(?:ref=[\d+]+,)?val=0x([0-9A-F]{1,16}),(?:seg=(\d+),)?type=lab"
)
_EXPORT = re.compile(r"(\S+?) *([0-9A-F]{6}) [R ]([LE])[ZAFL]")
_MADE_UP = re.compile(
    r"""
      __[A-Z0-9_]+__                            # ld65's segment addresses and sizes
    | [LMS][0-9][0-9A-F]{3} | L[0-9A-F]{4}      # cc65's branch targets and literals
    | LOCAL-MACRO_SYMBOL-.*                     # ca65's .local
    """,
    re.VERBOSE,
)
is_made_up = _MADE_UP.fullmatch

_C, _MACRO = "1", "2"
"""Types of line. The third is assembly."""
_FIRST_CODE = 0x200
"""A segment that starts in the zero page or the stack is a file header, or for another chip."""


class _Record(dict[str, str]):
    """One line of a debug file."""

    def __init__(self, line_number: int, line: str) -> None:
        if not (row := _RECORD.fullmatch(line)):
            raise FormatError(
                f"line {line_number}: expected 'keyword key=value,...', found {line[:60]!r}"
            )
        super().__init__((key, value.strip('"')) for key, value in _FIELD.findall(row[2]))
        self.keyword, self.line_number = row[1], line_number

    def __missing__(self, key: str) -> str:
        raise FormatError(f"line {self.line_number}: the record has no {key}")

    def number(self, key: str) -> int:
        if not _NUMBER.fullmatch(self[key]):
            raise FormatError(f"line {self.line_number}: {key}={self[key][:60]!r} is not a number")
        return int(self[key], 0)


class _Placed(NamedTuple):
    """A segment that is written to a file."""

    start: int
    end: int
    file: str
    distance: int
    """From its address to its offset in the file."""
    key: str

    @property
    def area(self) -> tuple[str, int]:
        return self.file, self.distance


def read_debug_file(text: TextFile) -> Iterator[Symbol]:
    records: dict[str, list[_Record]] = defaultdict(list)
    labels, later = [], []
    for number, line in enumerate(map(str.lstrip, text.lines), 1):
        if row := _LABEL.fullmatch(line):
            labels.append((row[1], row[2], bool(row[3]), int(row[4], 16), row[5]))
        elif line.startswith(("line\t", "span\t", "file\t", "mod\t")):
            later.append((number, line))
        elif line and not line.startswith(COMMENT):
            record = _Record(number, line)
            records[record.keyword].append(record)
    count = len(labels) + len(records["sym"])
    for info in records["info"]:
        if count < info.number("sym"):
            raise FormatError(
                f"cut short: line {info.line_number} announces {info.number('sym')} symbols,"
                f" and {count} follow"
            )
    labels += [
        (sym["id"], sym["name"], "parent" in sym, sym.number("val"), sym.get("seg"))
        for sym in records["sym"]
        if sym["type"] == "lab" and sym["name"]
    ]
    for sym in records["sym"]:
        if sym["type"] == "equ" and "val" in sym and "seg" not in sym:
            yield Symbol(sym.number("val"), sym["name"], Kind.EQUATE)
    segments = [seg for seg in records["seg"] if seg.number("size")]
    banks = _banks(segments)
    for seg in segments:
        yield boundary(seg.number("start") + seg.number("size"), banks.get(seg["id"]))
    # A symbol's own size is that of the line it stands on. Only a .proc's scope sizes a routine.
    sizes = {s["sym"]: s.number("size") for s in records["scope"] if "sym" in s and "size" in s}
    routine, label, local = Kind.ROUTINE, Kind.LABEL, Kind.LOCAL
    for key, name, cheap, address, segment in labels:
        if key in sizes or not is_made_up(name):
            kind = local if cheap else routine if key in sizes else label
            yield Symbol(address, name, kind, sizes.get(key, 0), banks.get(segment))
    bases = {seg["id"]: (seg.number("start"), banks.get(seg["id"])) for seg in segments}
    text.spans = partial(_spans, later, bases, text.sources)


def _banks(segments: list[_Record]) -> dict[str, int]:
    """The bank of each segment that has one: as configured, or else by its offset in the ROM."""
    if banks := {seg["id"]: seg.number("bank") for seg in segments if "bank" in seg}:
        return banks
    placed = sorted(
        _Placed(
            start, start + seg.number("size"), seg["oname"], seg.number("ooffs") - start, seg["id"]
        )
        for seg in segments
        if "ooffs" in seg and (start := seg.number("start")) >= _FIRST_CODE
    )
    piles = [pile for pile in _piles(placed) if len({seg.area for seg in pile}) > 1]
    # Banks of one size follow each other in one file. Anything else is numbered in order.
    size = gcd(*(seg.distance - pile[0].distance for pile in piles for seg in pile))
    if size.bit_count() == 1 and len({seg.file for pile in piles for seg in pile}) == 1:
        windows = {pile[0].start // size for pile in piles}
        if all((seg.end - 1) // size == pile[0].start // size for pile in piles for seg in pile):
            return {
                seg.key: seg.distance // size + seg.start // size
                for seg in placed
                if seg.start // size in windows and seg.file == piles[0][0].file
            }
    areas = sorted({seg.area for pile in piles for seg in pile})
    ranks = {area: rank for rank, area in enumerate(areas)}
    return {seg.key: ranks[seg.area] for pile in piles for seg in pile}


def _piles(segments: list[_Placed]) -> list[list[_Placed]]:
    """Groups the segments whose addresses overlap."""
    piles: list[list[_Placed]] = []
    reach = 0
    for segment in segments:
        if segment.start >= reach:
            piles.append([])
        piles[-1].append(segment)
        reach = max(reach, segment.end)
    return piles


def _spans(
    lines: list[tuple[int, str]], bases: dict[str, tuple[int, int | None]], sources: SourcePaths
) -> Iterator[Span]:
    records: dict[str, dict[str, _Record]] = defaultdict(dict)
    for number, text in lines:
        if not text.startswith("line") or ",span=" in text:
            record = _Record(number, text)
            records[record.keyword][record["id"]] = record
    files, spans = records["file"], records["span"]
    # The assembly that cc65 made is not the user's. Nor is a library's, unless it is at hand.
    in_c = {line["file"] for line in records["line"].values() if line.get("type") == _C}
    compiled = {mod for key in in_c & files.keys() for mod in files[key]["mod"].split("+")}
    library = {key for key, mod in records["mod"].items() if "lib" in mod}
    paths = {}
    for key, file in files.items():
        path, modules = sources[file["name"]], set(file["mod"].split("+"))
        if (key in in_c or not modules <= compiled) and (path or not modules <= library):
            paths[key] = path or file["name"]
    for line in records["line"].values():
        if line["file"] not in paths:
            continue
        rank = {_C: 0, _MACRO: 2}.get(line.get("type", ""), 1)
        for span in filter(None, map(spans.get, line["span"].split("+"))):
            if span["seg"] in bases:
                base, bank = bases[span["seg"]]
                start, where = (
                    base + span.number("start"),
                    (paths[line["file"]], line.number("line")),
                )
                yield Span(start, start + span.number("size"), where, bank, rank)


def read_map(text: TextFile) -> Iterator[Symbol]:
    """Exports are listed two to a line, and marked L for a label or E for a constant."""
    listing = False
    for line in text.lines:
        if line.endswith(":"):
            listing = line.lstrip().startswith("Exports list")
        elif listing:
            for name, address, mark in _EXPORT.findall(line[:1000]):
                if not is_made_up(name):
                    yield Symbol(
                        int(address, 16), name, Kind.ROUTINE if mark == "L" else Kind.CONSTANT
                    )
