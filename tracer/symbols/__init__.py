"""Names and source lines for guest addresses, from the files that assemblers and linkers write."""

from tracer.symbols.many import ManySymbols
from tracer.symbols.model import InlinedCall, Symbol, overlapping
from tracer.symbols.names import demangled
from tracer.symbols.recorded import recorded_symbols
from tracer.symbols.symbols import (
    Symbols,
    address_of,
    files_of,
    is_banked,
    is_plain_label,
    moved,
    names_of,
    next_change,
    read_perf_map,
    with_lines,
)
from tracer.symbols.table import Routine

__all__ = [
    "InlinedCall",
    "ManySymbols",
    "Routine",
    "Symbol",
    "Symbols",
    "address_of",
    "demangled",
    "elf",
    "files_of",
    "is_banked",
    "is_plain_label",
    "moved",
    "names_of",
    "next_change",
    "overlapping",
    "read_perf_map",
    "recorded_symbols",
    "with_lines",
]
