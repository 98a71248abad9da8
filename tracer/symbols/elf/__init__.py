"""ELF files: their symbol tables, PLT stubs and DWARF line tables."""

from tracer.symbols.elf.dwarf import DwarfLines
from tracer.symbols.elf.opening import reading_elf
from tracer.symbols.elf.symtab import read_elf

__all__ = ["DwarfLines", "read_elf", "reading_elf"]
