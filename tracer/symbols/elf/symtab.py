"""The symbol table of an ELF file."""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from struct import iter_unpack
from typing import Any

from elftools.elf.constants import SH_FLAGS

from formats.model import Limits
from tracer.symbols.dialects import is_made_up
from tracer.symbols.elf.dwarf import DwarfLines
from tracer.symbols.elf.opening import reading_elf
from tracer.symbols.elf.plt import stubs
from tracer.symbols.model import Kind, Lines, Symbol, boundary

_NOTYPE, _OBJECT, _FUNC, _IFUNC = 0, 1, 2, 10
_LOCAL, _GLOBAL = 0, 1


def read_elf(data: bytes, path: Path, limits: Limits) -> tuple[list[Symbol], Lines | None]:
    with reading_elf(BytesIO(data)) as elf:
        sections = list(elf.iter_sections())
        symbols = list(_symbols(elf, sections, limits))
        symbols += stubs(elf, sections, symbols)
        debug = [s for s in sections if s.name.startswith((".debug_", ".zdebug_"))]
        limits.check("size", sum(section.data_size for section in debug))
    has_lines = any(section.name.endswith("debug_line") for section in debug)
    return symbols, DwarfLines(data, path, symbols) if has_lines else None


def _symbols(elf: Any, sections: list[Any], limits: Limits) -> Iterator[Symbol]:
    code = {n for n, section in enumerate(sections) if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR}
    yield from (boundary(sections[n]["sh_addr"] + sections[n]["sh_size"]) for n in code)
    tables = {section["sh_type"]: section for section in sections}
    table = tables.get("SHT_SYMTAB", tables.get("SHT_DYNSYM"))
    if table is None:
        return
    limits.check("nodes", table.num_symbols())
    limits.check("size", table.data_size + table.stringtable.data_size)
    strings = table.stringtable.data()
    # Bit 0 of a function's value says that it is Thumb, MIPS16 or microMIPS code.
    function_mask = ~1 if elf["e_machine"] in ("EM_ARM", "EM_MIPS") else ~0
    routine, fallback, name_bytes = Kind.ROUTINE, Kind.FALLBACK, 0
    for start, info, section, address, size in _entries(elf, table.data()):
        kind, binding = info & 15, info >> 4
        if kind == _OBJECT and section:
            yield boundary(address)
        function = kind in (_FUNC, _IFUNC)
        if not (function and (section or address)) and not (kind == _NOTYPE and section in code):
            continue
        name = strings[start : strings.index(0, start)].decode(errors="replace")
        if (name_bytes := name_bytes + len(name)) > limits.size:
            limits.check("size", name_bytes)
        if not name or (not size and is_made_up(name)):
            continue
        rank = routine if binding == _GLOBAL else fallback
        if not section:  # An import that has an address has it from its stub, as on MIPS.
            yield Symbol(address & function_mask, f"{name.partition('@')[0]}@plt", fallback)
        elif function:
            yield Symbol(address & function_mask, name, rank, size)
        else:  # A label in assembly.
            yield Symbol(
                address, name, Kind.LOCAL if binding == _LOCAL and not size else rank, size
            )


def _entries(elf: Any, data: bytes) -> Iterator[tuple[int, ...]]:
    """Name, info, section, value and size. pyelftools takes 20 times as long over these."""
    order = "<" if elf.little_endian else ">"
    if elf.elfclass == 64:
        return iter_unpack(f"{order}IBxHQQ", data)
    return ((e[0], e[3], e[4], e[1], e[2]) for e in iter_unpack(f"{order}IIIBxH", data))
