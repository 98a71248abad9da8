"""The .sym files of 32-bit consoles: no$gba's form, and that of the GBA decompilations."""

import re
from collections.abc import Iterator

from tracer.symbols.dialects import wla
from tracer.symbols.dialects.gnu import is_made_up
from tracer.symbols.model import Kind, Symbol, TextFile

NOCASH_ROW = re.compile(
    r"([0-9A-Fa-f]{8})[ \t]+"
    r"(?:([^\s;0-9][^;]*),([0-9A-Fa-f]{1,8})|(0|[^\s;0-9][^\s;]*))(?:[\s;].*)?"
)
# `objdump -t`, with its flags and section cut down to the scope. Weak symbols are left whole.
DECOMPILATION_ROW = re.compile(
    r"([0-9A-Fa-f]{8}) (?:([glu]) |[ glu].{6} \S+\t)([0-9A-Fa-f]{8}) (?:\.hidden )?(\S+)"
)


def read_nocash(text: TextFile) -> Iterator[Symbol]:
    """As armips, PPSSPP and PCSX2 write it too, with a function's size after a comma."""
    rows = list(text.rows(NOCASH_ROW))
    if all(row[1] < "0001" and row[4] for row in rows):  # WLA-DX's flat list, for an 8-bit CPU.
        yield from wla.labels([(None, int(r[1], 16), r[4]) for r in rows if r[4][0] not in "0."])
        return
    label, local = Kind.LABEL, Kind.LOCAL
    for row in rows:
        address, sized, size, unsized = row.groups()
        name = sized or unsized
        # armips begins with a label 0. .thumb and .dbl:0008 tell a disassembler what follows.
        if name != "0" and name[0] != ".":
            kind = local if name.startswith("@@") else label
            length = int(size, 16) if size else 0  # To PPSSPP, a size of 1 means none.
            yield Symbol(int(address, 16), name, kind, length if length > 1 else 0)


def read_decompilation(text: TextFile) -> Iterator[Symbol]:
    for row in text.rows(DECOMPILATION_ROW):
        address, size, name = int(row[1], 16), int(row[3], 16), row[4]
        if size or not (name[0] == "." or is_made_up(name)):  # Sections, and .gcc2_compiled.
            label = row[2] == "l" and not size
            kind = Kind.ROUTINE if row[2] == "g" else Kind.LOCAL if label else Kind.FALLBACK
            yield Symbol(address, name, kind, size)
