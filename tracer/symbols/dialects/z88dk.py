"""The map of z88dk's linker: `name = $value ; type, scope, def, module, section, file:line`."""

import re
from collections.abc import Iterator

from formats.model import FormatError
from tracer.symbols.model import Kind, Symbol, TextFile, boundary

ROW = re.compile(
    r"(\S+)\s*=\s*\$([0-9A-Fa-f]{1,16})\s*;\s*(addr|const|comput),\s*(\w+),"
    r"\s*(def)?,\s*([^,]*),\s*([^,]*),.*"
)
_MADE_UP = re.compile(r"i_\d+|l_\w+_\d{5}|__(?:C_LINE|ASM_LINE|CDBINFO)_.*")
"""The branch targets of sccz80 and zsdcc, and the records of -debug."""
_DATA_SECTION = re.compile(r"(?:ro)?data(?:_.*)?|bss(?:_.*)?", re.IGNORECASE)


def read(text: TextFile) -> Iterator[Symbol]:
    """Above its 16 bits of address, a value has the bank."""
    rows = [row.groups() for row in text.rows(ROW) if not _MADE_UP.fullmatch(row[1])]
    if rows and not any(defined or module for *_, defined, module, _ in rows):
        raise FormatError("this lists one module before linking; give the map that -m writes")
    first_public: dict[tuple[str, str], int] = {}
    for _, digits, kind, scope, _, module, section in rows:
        if kind != "const" and scope != "local":
            value = int(digits, 16)
            first_public[module, section] = min(value, first_public.get((module, section), value))
    for name, digits, kind, scope, defined, module, section in rows:
        value = int(digits, 16)
        bank, address = value >> 16 or None, value & 0xFFFF
        if value >> 24 or (kind == "const" and (defined or scope == "local")):
            if defined and name.endswith("_tail") and not value >> 24:  # A section ends here.
                yield boundary(address, bank)
        elif kind == "const":
            yield Symbol(address, name, Kind.CONSTANT, 0, bank)
        elif _DATA_SECTION.fullmatch(section):
            yield boundary(address, bank)
        elif scope != "local":
            yield Symbol(address, name, Kind.ROUTINE, 0, bank)
        elif name[0] == "_" and module.endswith("_c"):  # A static function.
            yield Symbol(address, name, Kind.FALLBACK, 0, bank)
        else:
            is_inside = value >= first_public.get((module, section), value + 1)
            yield Symbol(address, name, Kind.LOCAL if is_inside else Kind.LABEL, 0, bank)
