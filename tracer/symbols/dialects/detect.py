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
    nes,
    perf,
    rgbds,
    sdcc,
    sjasmplus,
    vice,
    wla,
    z88dk,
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
    wla.FLAT_HEADING: wla.read_flat,
}
_OTHER_KINDS = {
    r"ASxxxx\s+Assembler\s.*": "the table of SDCC's assembler, from before linking",
    r"%(?:locals|segments)": "a symbol file of Microchip's XC8",
    r"Address\s+Publics by (?:Value|Name).*": "a map of Microsoft's or Borland's linker",
    r"Image Symbol Table|Section Cross References": "a map of Keil's linker",
    r"#\s+IAR .*Linker.*": "a map of IAR's linker",
    r"\S+ section layout|Link map of \S+": "a map of CodeWarrior's linker",
    r"# Sections:|# Object files:": "a map of Apple's linker",
    r"Disassembly of section .*": "a disassembly",
    r"(?:ROM0|ROMX|WRAM0) bank #\d+:": "a map of RGBDS, whose -n writes a symbol file",
    r":[0-9A-F]{10,}|S[0-3][0-9A-F]{8,}": "a program in hexadecimal records",
}
"""Files that users may take for one that is known. Some of their rows would pass for symbols."""
# The pattern that fits most lines wins. A line can fit several, so the strictest come first.
_BY_ROWS: dict[re.Pattern[str], Reader] = {
    vice.ROW: vice.read,
    sdcc.NOI_ROW: sdcc.read_noi,
    sdcc.CDB_ROW: sdcc.read_cdb,
    listings.KICK_ROW: listings.read_kickassembler,
    z88dk.ROW: z88dk.read,
    nes.MESEN_ROW: nes.read_mesen,
    nes.FCEUX_ROW: nes.read_fceux,
    wla.EQU_ROW: wla.read_equates,
    listings.ASSIGNMENT: listings.read_assignments,
    sjasmplus.SYM_ROW: sjasmplus.read_sym,
    sjasmplus.CSPECT_ROW: sjasmplus.read_cspect,
    gba.DECOMPILATION_ROW: gba.read_decompilation,
    gnu.NM_ROW: gnu.read_nm,
    perf.TYPICAL_ROW: perf.read,
    gba.NOCASH_ROW: gba.read_nocash,
    rgbds.TYPICAL_ROW: rgbds.read,
}
_VOTING_LINES = 1000


def reader_for(text: TextFile) -> Reader:
    if linker_maps.gnu_map_start(text) is not None:
        return linker_maps.read_gnu
    first = list(islice(filter(None, map(str.lstrip, text.lines)), _VOTING_LINES))
    for heading, reader in _BY_HEADING.items():
        if any(map(heading.fullmatch, first)):
            return reader
    for pattern, kind in _OTHER_KINDS.items():
        if any(map(re.compile(pattern).fullmatch, first)):
            raise FormatError(f"no symbols are read from this kind of file: it is {kind}")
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
        " of symbol file"
    )
