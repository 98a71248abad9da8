"""perf maps, in which a JIT lists the code that it has made."""

import re

from tracer.symbols.model import Kind, Symbol, TextFile, overlapping

ROW = re.compile(
    r"(?:0[xX])?([0-9A-Fa-f]{1,16})[ \t]+(?:0[xX])?([0-9A-Fa-f]{1,16})[ \t]+([^\s;].*)"
)
# Many tables and listings begin their rows alike, but have more numbers.
TYPICAL_ROW = re.compile(rf"(?!(?:[0-9A-Fa-f]+\s+){{2}}(?:[0-9A-Fa-f]+\s+)?\d+\s){ROW.pattern}")


def read(text: TextFile) -> list[Symbol]:
    """A JIT reuses memory, so each row replaces the earlier ones that it overlaps.

    Like perf, this skips other lines: Node writes a newline in a name as it is.
    """
    kind = Kind.ROUTINE
    rows = [Symbol(int(row[1], 16), row[3], kind, int(row[2], 16)) for row in text.rows(ROW)]
    # Only rows that touch one another need to be replayed in the order of the file.
    blocks: list[Symbol] = []
    touching: list[int] = []
    reach = 0
    starts = [row.address for row in rows]
    for index in sorted(range(len(rows)), key=starts.__getitem__):
        start, _, _, size, _ = rows[index]
        if start >= reach and touching:
            blocks += _survivors(rows, touching) if len(touching) > 1 else (rows[touching[0]],)
            touching = []
        touching.append(index)
        if (end := start + (size or 1)) > reach:
            reach = end
    return blocks + _survivors(rows, touching)


def _survivors(rows: list[Symbol], indexes: list[int]) -> list[Symbol]:
    blocks: list[Symbol] = []
    for block in map(rows.__getitem__, sorted(indexes)):
        blocks[overlapping(blocks, block.address, block.size or 1)] = [block]
    return blocks
