"""The maps of GNU ld, gold and lld."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from tracer.symbols.dialects.gnu import is_made_up, thumb_mask
from tracer.symbols.model import Kind, Symbol, TextFile, boundary

_GNU_HEADINGS = frozenset(["Linker script and memory map", "Memory map"])
LLD_HEADING = re.compile(r"\s*(?:VMA +LMA|Address) +Size +Align +Out +In +Symbol")

_HEX = r"0x([0-9A-Fa-f]{1,16})"
_SECTION = re.compile(rf"(?: ?(\S+))?\s+{_HEX}\s+{_HEX}(?:\s.*)?")
_LONG_NAME = re.compile(r" ?([^\s*]+)")
_SYMBOL = re.compile(rf"\s+{_HEX}\s+(?!0x)([^\s(].*)")
_LLD_ROW = re.compile(r"([0-9a-f]{1,16}) +(?:[0-9a-f]{1,16} +)?([0-9a-f]{1,16}) +\d+ ( *)(\S.*)")
_SCRIPT = re.compile(r"\S+ [-+*/|&<>]*= .*|(?:PROVIDE|PROVIDE_HIDDEN|HIDDEN|ASSERT) ?\(.*")
# .data is not among these: firmware puts functions there to run them from RAM.
_DATA_SECTION = re.compile(
    r"\.(?:[st]data|s?rodata|[st]?bss|got|noinit|data\.rel|eh_frame)\b.*|COMMON|\*fill\*"
)
_FUNCTION_SECTION = re.compile(r"\.text\.(?:(?:startup|unlikely|hot|exit)(?:\.|$))?+(.+)")


class _Section(NamedTuple):
    name: str
    start: int
    size: int
    symbols: list[Symbol]


def gnu_map_start(text: TextFile) -> int | None:
    """Returns the line at which the map proper begins, after any number of discarded sections.

    Under another locale its heading is translated. Then it is the first line of an output section,
    whose name is not indented, if a section with a symbol follows.
    """
    lines = text.lines
    if not _GNU_HEADINGS.isdisjoint(map(str.lstrip, lines)):
        return next(n for n, line in enumerate(lines) if line.lstrip() in _GNU_HEADINGS)
    for number, line in enumerate(lines):
        if line[:1] == "." and _SECTION.fullmatch(line):
            has_symbols = any(map(_SYMBOL.fullmatch, lines[number:]))
            return _first_output_section(lines) if has_symbols else None
    return None


def _first_output_section(lines: list[str]) -> int:
    """Its name may have a line to itself. The memory regions look alike, and have no symbols."""
    return next(
        number
        for number, (line, following) in enumerate(pairwise([*lines, ""]))
        if line[:1].strip()
        and (_SECTION.fullmatch(line) or (" " not in line and line[0] == "." and following))
    )


def read_gnu(text: TextFile) -> Iterator[Symbol]:
    for name, start, size, symbols in _gnu_sections(text):
        if not size or _DATA_SECTION.fullmatch(name):
            continue
        # With -ffunction-sections a section gives its function's size, and a static one's name.
        function = _FUNCTION_SECTION.fullmatch(name)
        if function and all(symbol.address == start for symbol in symbols):
            # The others are aliases, such as the weak names of a default handler.
            symbols.sort(key=lambda symbol: symbol.name != function[1])
            yield from (Symbol(start, symbol.name, symbol.kind, size) for symbol in symbols)
            if not symbols:
                yield Symbol(start, function[1], Kind.FALLBACK, size)
        elif symbols:
            yield from symbols
            yield boundary(start + size)


def _gnu_sections(text: TextFile) -> list[_Section]:
    sections: list[_Section] = []
    above = ""  # A long name has a line to itself, above its address and size.
    for line in filter(len, text.lines[gnu_map_start(text) :]):
        if row := _SYMBOL.fullmatch(line):
            if sections and not _is_script(row[2]):
                sections[-1].symbols.append(Symbol(int(row[1], 16), row[2]))
        elif row := _SECTION.fullmatch(line):
            long_name = None if row[1] else _LONG_NAME.fullmatch(above)
            if name := long_name[1] if long_name else row[1]:
                sections.append(_Section(name, int(row[2], 16), int(row[3], 16), []))
        above = line
    return sections


def _is_script(text: str) -> bool:
    return " " in text and bool(_SCRIPT.fullmatch(text))


def read_lld(text: TextFile) -> Iterator[Symbol]:
    """Output sections, input sections and symbols each have a column, 8 characters apart."""
    start = next(n for n, line in enumerate(text.lines) if LLD_HEADING.fullmatch(line)) + 1
    rows = [row.groups() for row in text.rows(_LLD_ROW, part=slice(start, None))]
    mask = thumb_mask(row[3] for row in rows)
    code, end, routine = False, None, Kind.ROUTINE
    for address, size, indent, name in rows:
        if len(indent) == 8 and ":(" in name:
            code = not _DATA_SECTION.fullmatch(name.rpartition(":(")[2][:-1])
            end = int(address, 16) + int(size, 16)
        elif len(indent) == 16 and code and not (is_made_up(name) or _is_script(name)):
            yield Symbol(int(address, 16) & mask, name, routine, int(size, 16))
            if size == "0" and end:
                yield boundary(end)
                end = None
