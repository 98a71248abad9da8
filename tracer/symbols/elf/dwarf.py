"""Source lines from DWARF 2 to 5. A compilation unit is decoded when an address first needs it."""

import os
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property, partial
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from threading import Lock
from types import SimpleNamespace
from typing import Any, Self
from warnings import warn

import zstandard
from elftools.dwarf.structs import DWARFStructs
from elftools.elf.elffile import ELFFile

from formats.model import FormatError
from tracer.symbols.model import Line, SourcePaths, Span, Spans, Symbol

_ZSTD = 2, "ELFCOMPRESS_ZSTD"


class _ElfFile(ELFFile):
    """pyelftools decompresses only zlib's sections."""

    def get_section_by_name(self, name: str) -> Any:
        section: Any = super().get_section_by_name(name)
        if section is not None and section.compressed:
            self.stream.seek(section["sh_offset"])
            layout = self.structs.Elf_Chdr
            if layout.parse_stream(self.stream)["ch_type"] in _ZSTD:
                packed = self.stream.read(section["sh_size"] - layout.sizeof())
                reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
                section.data = partial(reader.read, section.data_size)
        return section


class DwarfLines:
    def __init__(self, data: bytes, path: Path, symbols: list[Symbol]) -> None:
        self._data, self._path, self._symbols = data, path, symbols
        self._sources = SourcePaths(path.parent)
        self._lock = Lock()  # pyelftools reads from streams.

    def saved(self) -> tuple[Any, ...]:
        return "dwarf", self._data, str(self._path), [s.saved() for s in self._symbols]

    @classmethod
    def restored(cls, data: bytes, path: str, symbols: list[Any]) -> Self:
        return cls(data, Path(path), [Symbol.restored(*row) for row in symbols])

    def at(self, address: int, bank: int | None) -> Line | None:
        with self._lock:
            ranges, others = self._units
            index = bisect_right(ranges, address, key=lambda entry: entry[0]) - 1
            if index >= 0 and address < ranges[index][1]:
                return ranges[index][2].at(address, None) or others.at(address, None)
            return others.at(address, None)

    @cached_property
    def _units(self) -> tuple[list[tuple[int, int, Spans]], Spans]:
        """The ranges that .debug_aranges gives to units, in order, and all other units' lines."""
        try:
            elf: Any = _ElfFile(BytesIO(self._data))
            dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
            units = {unit.cu_offset: unit for unit in dwarf.iter_CUs()}
            is_wide = any(unit.dwarf_format() == 64 for unit in units.values())
            index = None if is_wide else dwarf.get_aranges()  # pyelftools reads it only in 32 bits.
            entries = [e for e in index.entries if e.info_offset in units] if index else []
        except Exception as error:  # On damage pyelftools raises many kinds besides its own.
            message = f"{self._path}: source lines are missing: {_damage(error)}"
            warn(message, RuntimeWarning, stacklevel=1)
            units, entries = {}, []
        # A range at 0 is mostly of code that the linker discarded, and may cover others.
        at_zero = {e.info_offset for e in entries if e.begin_addr == 0 and self._kept(e.length)}
        listed = {entry.info_offset for entry in entries} - at_zero
        spans = {key: Spans(partial(self._spans, [units[key]]), self._path) for key in listed}
        ranges = [
            (entry.begin_addr, entry.begin_addr + entry.length, spans[entry.info_offset])
            for entry in entries
            if entry.begin_addr and entry.length and entry.info_offset in listed
        ]
        others = [unit for key, unit in units.items() if key not in listed]
        ranges.sort(key=lambda entry: entry[0])
        return ranges, Spans(partial(self._spans, others), self._path)

    def _kept(self, end: int) -> bool:
        """Whether the code from 0 to `end` is in the program. Linkers move discarded code to 0."""
        return end in self._ends_from_zero

    @cached_property
    def _ends_from_zero(self) -> set[int]:
        """If a routine is at 0, the addresses at which the symbols say that something ends."""
        if not any(symbol.address == 0 and symbol.name for symbol in self._symbols):
            return set()
        return {end for s in self._symbols for end in (s.address, s.address + s.size)}

    def _spans(self, units: list[Any]) -> Iterator[Span]:
        try:
            for unit in units:
                if program := _line_program(unit):
                    yield from self._unit_spans(unit, program)
        except Exception as error:
            raise FormatError(_damage(error)) from error

    def _unit_spans(self, unit: Any, program: Any) -> Iterator[Span]:
        rows = [entry.state for entry in program.get_entries() if entry.state]
        paths = self._paths(unit, program)
        sequence = []
        for row in rows:
            sequence.append(row)
            if not row.end_sequence:
                continue
            if sequence[0].address or self._kept(row.address):
                # Of the sequences from 0, the one that runs into no other is the likeliest.
                rank = 0 if sequence[0].address else row.address
                for this, following in pairwise(sequence):
                    if this.line and this.address < following.address and this.file in paths:
                        line = (paths[this.file], this.line)
                        yield Span(this.address, following.address, line, None, rank)
            sequence = []

    def _paths(self, unit: Any, program: Any) -> dict[int, str]:
        """Before DWARF 5, files count from 1, and folder 0 is the compiler's own."""
        attribute = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
        home = os.fsdecode(attribute.value) if attribute else ""
        first = 0 if program["version"] >= 5 else 1
        folders = [""] * first + [os.fsdecode(folder) for folder in program["include_directory"]]
        paths = {}
        for number, file in enumerate(program["file_entry"], first):
            path = os.path.join(home, folders[file.dir_index], os.fsdecode(file.name))
            paths[number] = os.path.normpath(self._sources[path] or path)
        return paths


def _line_program(unit: Any) -> Any:
    """A unit of 64-bit DWARF may have its lines in 32, where the assembler has written them."""
    dwarf, own = unit.dwarfinfo, unit.structs
    start = unit.get_top_DIE().attributes.get("DW_AT_stmt_list")
    if start is None:
        return None
    dwarf.debug_line_sec.stream.seek(start.value)
    width = 64 if dwarf.debug_line_sec.stream.read(4) == b"\xff" * 4 else 32
    structs = DWARFStructs(own.little_endian, width, own.address_size, own.dwarf_version)
    return dwarf.line_program_for_CU(SimpleNamespace(get_top_DIE=unit.get_top_DIE, structs=structs))


def _damage(error: Exception) -> str:
    return f"damaged DWARF: {str(error)[:200]!r}"
