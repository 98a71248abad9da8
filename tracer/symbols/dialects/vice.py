"""Labels for VICE's monitor, as ld65, ACME, 64tass, KickAssembler and VICE itself write them."""

import re
from collections.abc import Iterator

from tracer.symbols.dialects import ld65
from tracer.symbols.model import COMMENT, Kind, Symbol, TextFile, scoped

ROW = re.compile(
    r"(?:al|add_label)\s+(?:(C|8|9|10|11):)?\$?([0-9A-F]{1,8})\s+\.?([^\s;]+)\s*(?:;.*)?"
    r"|(?:break|bk|watch|trace)\s.*",  # Assemblers put breakpoints in the same file.
    re.IGNORECASE,
)
_SHAPE = "'al ADDRESS .name'"
_ACME_LINE = re.compile(r"(?:al C:[0-9a-f]{4} \.\S+)?")


def read(text: TextFile) -> Iterator[Symbol]:
    """A disk drive's labels go in the bank that has the drive's number."""
    constants = _acme_constants(text)
    for row in text.rows(ROW, _SHAPE, slice(0, constants)):
        yield Symbol(int(row[2], 16), row[3], Kind.CONSTANT)
    labels = []
    for row in text.rows(ROW, _SHAPE, slice(constants, None)):
        space, address, name = row.groups()
        # Only ld65 writes six digits.
        if not name or (len(address) == 6 and ld65.is_made_up(name)):
            continue
        bank = int(space) if space and space.isdigit() else None
        if (local := name[0] in "@.") or bank:
            yield Symbol(int(address, 16), name, Kind.LOCAL if local else Kind.LABEL, 0, bank)
        else:
            labels.append((int(address, 16), name))
    yield from scoped(labels, ":")  # 64tass writes draw:loop.


def _acme_constants(text: TextFile) -> int:
    """How many lines they take. ACME lists unused constants, used ones and addresses, in that
    order, with an empty line after each of the first two lists.
    """
    lines = text.lines
    if lines.count("") != 2 or not all(
        _ACME_LINE.fullmatch(line) or line.startswith(COMMENT) for line in lines
    ):
        return 0
    return lines.index("", lines.index("") + 1)
