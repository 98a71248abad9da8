"""nm's listing, and the names that GNU's assembler makes up."""

import re
from collections.abc import Iterable, Iterator

from tracer.symbols.model import Kind, Symbol, TextFile, boundary

NM_ROW = re.compile(
    r"(?:\S+:)??([0-9A-Fa-f]{8,16})\s+(?:([0-9A-Fa-f]{8,16})\s+)?([A-Za-z?-])(?:\s+([^\t]+).*)?"
    r"|(?:\S+:\s*)?[Uvw]\s+\S.*"  # An undefined symbol has no address.
    r"|\S+:"  # The name of the next file.
)

_NM_CODE = {"T": Kind.ROUTINE, "t": Kind.FALLBACK, "W": Kind.FALLBACK, "i": Kind.FALLBACK}
_NM_DATA = frozenset("BbDdGgRrSsVv")
_MADE_UP = re.compile(r"\.L[A-Z]*[0-9].*|\$[atdx](?:\..*)?|\$xrv.*")


def is_made_up(name: str) -> bool:
    """Temporary labels, and ARM's and RISC-V's mapping symbols."""
    return name[0] in ".$" and bool(_MADE_UP.fullmatch(name))


def thumb_mask(names: Iterable[str]) -> int:
    """A tool that shows ARM's mapping symbols also leaves bit 0 set on Thumb code."""
    return ~1 if any(name[0] == "$" and name[:3] in ("$t", "$t.") for name in names) else ~0


def read_nm(text: TextFile) -> Iterator[Symbol]:
    listed = [row.groups() for row in text.rows(NM_ROW, "'ADDRESS [SIZE] TYPE name'") if row[4]]
    mask = thumb_mask(row[3] for row in listed)
    for address, size, letter, name in listed:
        if not size and is_made_up(name):
            continue
        if letter in _NM_CODE:
            yield Symbol(int(address, 16) & mask, name, _NM_CODE[letter], int(size or "0", 16))
        elif letter in _NM_DATA:
            yield boundary(int(address, 16))
