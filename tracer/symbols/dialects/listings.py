"""The symbol lists of ACME, 64tass, KickAssembler and DASM. None of them marks its constants."""

import re
from collections.abc import Iterator

from formats.model import FormatError
from tracer.symbols.model import Kind, Symbol, TextFile, scoped

# ACME may mark an address with !addr, and 64tass put the place of the definition first.
ASSIGNMENT = re.compile(
    r"(?:!addr\s+|\S+:\d+:\d+: )?([^\W\d][\w.]*)\s*"
    r"(?:=\s*(?:\$([0-9A-Fa-f]{1,8})|(\d{3,8}))\s*(?:;.*)?|:?=\s.+)"
)
KICK_ROW = re.compile(
    r"\.(?:label|const)\s+(\w+)\s*=\s*+(?:\$([0-9A-Fa-f]{1,8})\s*|[^{]*+)(\{)?"
    r"|\.namespace\s+(\w+)\s*\{|\}"
)
DASM_HEADING = re.compile(r"--- Symbol List.*")

_DASM_ROW = re.compile(r"---.*|(\S+)\s+([0-9A-Fa-f]{4,16})\b(.*)")
_DEEPEST = 100


def read_assignments(text: TextFile) -> Iterator[Symbol]:
    """64tass writes a number as it was given, and so a label in the radix of its origin.

    A decimal number is taken for a constant if it is small, or if its name is in capitals among
    others that are hexadecimal. Strings and 64tass's variables name nothing.
    """
    rows = [row.groups() for row in text.rows(ASSIGNMENT)]
    labels = [(int(digits, 16), name) for name, digits, _ in rows if digits]
    decimals = [(int(digits), name) for name, _, digits in rows if digits and int(digits) > 0xFF]
    if labels:
        yield from (Symbol(*each, Kind.CONSTANT) for each in decimals if each[1].isupper())
        decimals = [each for each in decimals if not each[1].isupper()]
    yield from scoped(labels + decimals, ".")


def read_kickassembler(text: TextFile) -> Iterator[Symbol]:
    """A label that opens a scope is a routine at any depth. One that holds such is a module."""
    labels, scopes, opened = [], [""], set()
    for row in text.rows(KICK_ROW, "'.label name=$ADDRESS'"):
        name, address, opens, namespace = row.groups()
        if address and row[0].startswith(".label"):
            labels.append((int(address, 16), scopes[-1] + name))
        if opens or namespace:
            if len(scopes) > _DEEPEST:
                raise FormatError(f"scopes nest more than {_DEEPEST} deep")
            opened.add(scope := scopes[-1] + (name or namespace))
            scopes.append(f"{scope}.")
        elif not name and len(scopes) > 1:
            scopes.pop()
    kinds = dict.fromkeys(opened, Kind.ROUTINE)
    kinds |= {scope.rpartition(".")[0]: Kind.FALLBACK for scope in opened}
    for symbol in scoped(labels, "."):
        yield symbol._replace(kind=kinds[symbol.name]) if symbol.name in kinds else symbol


def read_dasm(text: TextFile) -> Iterator[Symbol]:
    """A listing ends with the same table as a symbol file has."""
    start = next(n for n, line in enumerate(text.lines) if DASM_HEADING.fullmatch(line.lstrip()))
    labels = []
    for row in text.rows(_DASM_ROW, part=slice(start, None)):
        name, address, flags = row.groups()
        if not name or "str" in flags or "????" in flags:  # A string, or unresolved.
            continue
        if name[0].isdigit():  # 2.loop and 3$1$ are local to the subroutine of that number.
            yield Symbol(int(address, 16), name, Kind.LOCAL)
        else:
            labels.append((int(address, 16), name))
    yield from scoped(labels, ".")
