"""The .sym files of RGBDS and no$gmb, whose rows are `bank:address name`."""

import re
from collections.abc import Iterator

from tracer.symbols.dialects import sdcc
from tracer.symbols.model import Kind, Symbol, TextFile

BOOT_BANK = -1

ROW = re.compile(
    r"(?:([0-9A-Fa-f]{1,8}|(?i:BOOT)):)?([0-9A-Fa-f]{1,8})[ \t]+([^\s;0-9][^\s;]*)(?:[\s;].*)?"
)
# The listings of many tools have rows with a short number and then a word.
TYPICAL_ROW = re.compile(rf"(?![0-9A-Fa-f]{{1,3}}\s){ROW.pattern}")

_ESCAPE = re.compile(r"\\u([0-9A-Fa-f]{4})|\\U(000[0-9A-Fa-f]{5}|0010[0-9A-Fa-f]{4})")
# These tell a disassembler what lies at an address.
_DIRECTIVE = re.compile(r"\.(?:code|data|text)|\.\w+:.*")


def read(text: TextFile) -> Iterator[Symbol]:
    if any(
        line.endswith((" s__CODE", "\ts__CODE")) for line in text.lines[:1000]
    ):  # SDCC's, without its heading.
        return sdcc.read_sym(text)
    return _labels(text)


def _labels(text: TextFile) -> Iterator[Symbol]:
    # The format lets a label have no bank, but rgblink writes only its constants so.
    constants = any(line.lower().endswith("rgblink") for line in text.lines[:10] if ";" in line)
    label, local = Kind.LABEL, Kind.LOCAL
    for row in text.rows(ROW):
        bank, address, name = row.groups()
        if (constants and bank is None) or (name[0] == "." and _DIRECTIVE.fullmatch(name)):
            continue
        kind = local if "." in name or "@" in name else label
        if "\\" in name:
            name = _ESCAPE.sub(lambda escape: chr(int(escape[1] or escape[2], 16)), name)
        number = None if bank is None else BOOT_BANK if bank[-1] in "Tt" else int(bank, 16)
        yield Symbol(int(address, 16), name, kind, 0, number)
