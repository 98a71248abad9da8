"""Lines and functions from DWARF 2 to 5. A unit is decoded when an address first needs it."""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from threading import Lock
from types import SimpleNamespace
from typing import Any, NamedTuple, Self, TypeVar
from warnings import warn

import zstandard
from elftools.dwarf.structs import DWARFStructs
from elftools.elf.elffile import ELFFile

from formats.model import FormatError
from tracer.symbols.elf.functions import UnitFunctions, code_ranges
from tracer.symbols.elf.line_program import sequences
from tracer.symbols.model import Function, InlinedCall, Line, SourcePaths, Span, Spans, Symbol

Answer = TypeVar("Answer")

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


class _Unit(NamedTuple):
    lines: Spans
    functions: UnitFunctions


class _Index(NamedTuple):
    ranges: list[tuple[int, int, _Unit]]
    """The code of the `listed` units, in order."""
    listed: list[_Unit]
    unlisted: list[_Unit]
    others: Spans
    """The lines of all `unlisted` units."""


class DwarfLines:
    def __init__(self, data: bytes, path: Path, symbols: list[Symbol]) -> None:
        self._data, self._path, self._symbols = data, path, symbols
        self._sources = SourcePaths(path.parent)
        self._is_damaged = False
        self._lock = Lock()  # pyelftools reads from streams.

    def saved(self) -> tuple[Any, ...]:
        return "dwarf", self._data, str(self._path), [s.saved() for s in self._symbols]

    @classmethod
    def restored(cls, data: bytes, path: str, symbols: list[Any]) -> Self:
        return cls(data, Path(path), [Symbol.restored(*row) for row in symbols])

    def at(self, address: int, bank: int | None) -> Line | None:
        with self._lock:
            unit = self._unit_at(address)
            return (unit and unit.lines.at(address, None)) or self._index.others.at(address, None)

    def inlined_at(self, address: int) -> list[InlinedCall]:
        return self._ask_functions(address, UnitFunctions.calls_at) or []

    def function_at(self, address: int) -> Function | None:
        return self._ask_functions(address, UnitFunctions.function_at)

    def functions(self) -> list[tuple[Function, list[range]]]:
        with self._lock, _reading():
            units = [*self._index.listed, *self._index.unlisted]
            return [each for unit in units for each in unit.functions.functions()]

    def all_spans(self) -> list[Span]:
        with self._lock:
            tables = [self._index.others, *(unit.lines for unit in self._index.listed)]
            return [span for table in tables for span in table.all_spans()]

    def _ask_functions(
        self, address: int, ask: Callable[[UnitFunctions, int], Answer]
    ) -> Answer | None:
        with self._lock:
            try:
                with _reading():
                    unit = self._unit_at(address)
                    units = [unit] if unit else self._index.unlisted
                    asked = (ask(each.functions, address) for each in units)
                    return None if self._is_damaged else next(filter(None, asked), None)
            except FormatError as error:  # The guest is running by now, and must go on.
                self._is_damaged = True
                message = f"{self._path}: inlined functions are missing: {error}"
                warn(message, RuntimeWarning, stacklevel=1)
                return None

    def _unit_at(self, address: int) -> _Unit | None:
        ranges = self._index.ranges
        row = bisect_right(ranges, address, key=lambda entry: entry[0]) - 1
        return ranges[row][2] if row >= 0 and address < ranges[row][1] else None

    @cached_property
    def _index(self) -> _Index:
        try:
            elf: Any = _ElfFile(BytesIO(self._data))
            dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
            units = {unit.cu_offset: unit for unit in dwarf.iter_CUs()}
            is_wide = any(unit.dwarf_format() == 64 for unit in units.values())
            index = None if is_wide else dwarf.get_aranges()  # pyelftools reads it only in 32 bits.
            listed = index.entries if index else ()
            entries = [(e.begin_addr, e.begin_addr + e.length, e.info_offset) for e in listed]
            entries = [entry for entry in entries if entry[2] in units]
            for key in units.keys() - {key for _, _, key in entries}:  # clang lists no ranges.
                entries += [(*each, key) for each in code_ranges(units[key].get_top_DIE())]
        except Exception as error:  # On damage pyelftools raises many kinds besides its own.
            message = f"{self._path}: source lines are missing: {_damage(error)}"
            warn(message, RuntimeWarning, stacklevel=1)
            units, entries = {}, []
        # A range at 0 is mostly of code that the linker discarded, and may cover others.
        at_zero = {key for start, end, key in entries if not start and self._kept(end)}
        paths = cache(lambda unit: self._paths(unit, _line_program(unit)))
        read = {
            key: _Unit(
                Spans(partial(self._spans, [unit]), self._path),
                UnitFunctions(unit, paths, self._kept, lambda at: self._mangled.get(at, [])),
            )
            for key, unit in units.items()
        }
        ranged = {key for _, _, key in entries} - at_zero
        ranges = [(a, b, read[key]) for a, b, key in entries if 0 < a < b and key in ranged]
        ranges.sort(key=lambda entry: entry[0])
        others = [key for key in units if key not in ranged]
        lines = Spans(partial(self._spans, [units[key] for key in others]), self._path)
        return _Index(ranges, [read[k] for k in sorted(ranged)], [read[k] for k in others], lines)

    @cached_property
    def _mangled(self) -> dict[int, list[str]]:
        names: dict[int, list[str]] = {}
        for symbol in self._symbols:
            if symbol.name.startswith("_Z"):
                names.setdefault(symbol.address, []).append(symbol.name)
        return names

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
        with _reading():
            for unit in units:
                if program := _line_program(unit):
                    yield from self._unit_spans(unit, program)

    def _unit_spans(self, unit: Any, program: Any) -> Iterator[Span]:
        paths = self._paths(unit, program)
        for rows in sequences(program):
            first, end = rows[0][0], rows[-1][0]
            if first or self._kept(end):
                # Of the sequences from 0, the one that runs into no other is the likeliest.
                rank = 0 if first else end
                for (start, file, line), (stop, _, _) in pairwise(rows):
                    if line and start < stop and file in paths:
                        yield Span(start, stop, (paths[file], line), None, rank)

    def _paths(self, unit: Any, program: Any) -> dict[int, str]:
        """Before DWARF 5, files count from 1, and folder 0 is the compiler's own."""
        if program is None:
            return {}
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


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise FormatError(_damage(error)) from error


def _damage(error: Exception) -> str:
    return f"damaged DWARF: {str(error)[:200]!r}"
