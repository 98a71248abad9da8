"""Names and source lines for guest addresses, from the files that assemblers and linkers write."""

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
    read_perf_map,
)
from tracer.symbols.table import Routine

__all__ = [
    "InlinedCall",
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
    "overlapping",
    "read_perf_map",
    "recorded_symbols",
]
