"""Finds the interrupt handlers in a machine's ELF file."""

import re
import struct
from typing import NamedTuple

from tracer.architectures import find_architecture
from tracer.symbols import Symbols

RESET = 1
_MOST_VECTORS = 16 + 496
_MRET = re.escape(struct.pack("<I", 0x30200073))


class Handler(NamedTuple):
    code: int
    name: str


def trap_handlers(path: str, symbols: Symbols) -> dict[int, Handler]:
    """Returns a RISC-V's routines that hold an `mret`, by address."""
    ends = (
        at + match.start() for at, data in _sections(path) for match in re.finditer(_MRET, data)
    )
    return {r.start: Handler(r.start, r.name) for r in filter(None, map(symbols.routine_at, ends))}


def vectors(path: str, symbols: Symbols) -> dict[int, Handler]:
    """Returns a Cortex-M's handlers by address. A file for another ARM has none."""
    loaded = _sections(path)
    return next(filter(None, (_vectors(data, loaded, symbols) for _, data in loaded)), {})


def _sections(path: str) -> list[tuple[int, bytes]]:
    from elftools.common.exceptions import ELFError  # pyelftools is slow to import.
    from elftools.elf.elffile import ELFFile

    try:
        with open(path, "rb") as file:
            sections = ELFFile(file).iter_sections("SHT_PROGBITS")
            return sorted((s["sh_addr"], s.data()) for s in sections if s["sh_flags"] & 2)
    except ELFError as error:
        raise ValueError(f"{path}: {error}") from error


def _vectors(data: bytes, loaded: list[tuple[int, bytes]], symbols: Symbols) -> dict[int, Handler]:
    names, found = find_architecture("cortex-m").interrupts, dict[int, Handler]()
    for code in range(RESET, min(len(data) // 4, _MOST_VECTORS)):
        (vector,) = struct.unpack_from("<I", data, 4 * code)
        if vector & 1 and any(0 <= vector - start < len(each) for start, each in loaded):
            name = names.get(code) or symbols.name_at(vector - 1) or f"IRQ {code - 16}"
            found.setdefault(vector - 1, Handler(code, name))
        elif code == RESET or (vector and code >= 16):
            break
    return found
