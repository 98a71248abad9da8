"""Tells a text file's dialect from its content."""

import re
from collections.abc import Callable, Iterable
from itertools import islice

from formats.model import FormatError
from tracer.symbols.dialects import (
    gba,
    gnu,
    ld65,
    linker_maps,
    listings,
    perf,
    rgbds,
    sdcc,
    sjasmplus,
    vice,
    wla,
)
from tracer.symbols.model import COMMENT, Symbol, TextFile

Reader = Callable[[TextFile], Iterable[Symbol]]

_BY_HEADING: dict[re.Pattern[str], Reader] = {
    ld65.DEBUG_HEADING: ld65.read_debug_file,
    ld65.MAP_HEADING: ld65.read_map,
    linker_maps.LLD_HEADING: linker_maps.read_lld,
    listings.DASM_HEADING: listings.read_dasm,
    sdcc.MAP_HEADING: sdcc.read_map,
    sdcc.SYM_HEADING: sdcc.read_sym,
    sjasmplus.SLD_HEADING: sjasmplus.read_sld,
    wla.HEADING: wla.read,
}
# The pattern that fits most lines wins. A line can fit several, so the strictest come first.
_BY_ROWS: dict[re.Pattern[str], Reader] = {
    vice.ROW: vice.read,
    sdcc.NOI_ROW: sdcc.read_noi,
    sdcc.CDB_ROW: sdcc.read_cdb,
    listings.KICK_ROW: listings.read_kickassembler,
    listings.ASSIGNMENT: listings.read_assignments,
    sjasmplus.SYM_ROW: sjasmplus.read_sym,
    sjasmplus.CSPECT_ROW: sjasmplus.read_cspect,
    gba.DECOMPILATION_ROW: gba.read_decompilation,
    gnu.NM_ROW: gnu.read_nm,
    perf.TYPICAL_ROW: perf.read,
    gba.NOCASH_ROW: gba.read_nocash,
    rgbds.ROW: rgbds.read,
}
_VOTING_LINES = 1000


def reader_for(text: TextFile) -> Reader:
    # Any number of discarded sections may come before these.
    if not linker_maps.GNU_HEADINGS.isdisjoint(map(str.lstrip, text.lines)):
        return linker_maps.read_gnu
    first = list(islice(filter(None, map(str.lstrip, text.lines)), _VOTING_LINES))
    for heading, reader in _BY_HEADING.items():
        if any(map(heading.fullmatch, first)):
            return reader
    rows = (line for line in map(str.lstrip, text.lines) if line and not line.startswith(COMMENT))
    voters = list(islice(rows, _VOTING_LINES))
    if not voters:
        raise FormatError("no symbols: the file is empty, or all comments")
    votes = {row: sum(1 for line in voters if row.fullmatch(line)) for row in _BY_ROWS}
    winner = max(votes, key=votes.__getitem__)
    if votes[winner] * 2 >= len(voters):
        return _BY_ROWS[winner]
    raise FormatError(
        f"no symbols: {voters[0][:60]!r} does not begin VICE labels, ELF or any other known kind"
        " of symbol file; docs/symbols.md lists them"
    )
