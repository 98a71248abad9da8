"""The symbols of a program and of its libraries, each where the guest has mapped it."""

import os
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from formats import FormatError
from tracer.symbols import ManySymbols, Symbols, files_of, moved, names_of

_EXECUTABLE = 1
_DEBUG_FILES = Path("/usr/lib/debug/.build-id")
_NONE = Symbols({})


class _Identity(NamedTuple):
    machine: str
    build: str
    """It is empty if the file has no build id."""
    is_go: bool


class _Image(NamedTuple):
    symbols: Symbols
    code: range
    bank: int | None
    file: str = ""
    offset: int = 0
    """It lies this far above where it was linked."""


class Images(ManySymbols):
    """What needs one file, as spans and coverage do, gets the program's own symbols.

    `given` are the user's, which serve the program in place of its own.
    """

    def __init__(self, program: str | None, given: Symbols | None) -> None:
        self._program = program and os.path.realpath(program)
        self._load, self._segments = cache(_load), cache(_segments)
        if program and given:
            _check_build(program, given)
        self._own = given or (self._load(self._program, True) if self._program else _NONE)
        vars(self).update(vars(self._own))
        self._placed: dict[tuple[str, int], _Image] = {}
        self._current = self._unplaced = _Image(self._own, range(0), None)
        """The image of the block that is being decoded."""

    def __bool__(self) -> bool:
        return bool(self._program or self._own)

    def is_of_go(self) -> bool:
        return bool(self._program and _identity(self._program).is_go)

    def place_program(self, start_of_code: int) -> None:
        """Without this, as on a bare machine, the program lies where it was linked."""
        if self._program and start_of_code and (segments := self._segments(self._program)):
            offset = start_of_code - min(address for _, _, address in segments)
            vars(self).update(vars(self._image_of(self._program, offset).symbols))
            self._unplaced = _Image(_NONE, range(0), None)

    def place(self, address: int, path: str, file_offset: int) -> int | None:
        """Notes which file a block is from. Returns a bank, if another file has been there."""
        self._current = self._unplaced
        for start, end, linked_at in self._segments(path) if path else ():
            if start <= file_offset < end:
                self._current = self._image_of(path, address - (linked_at + file_offset - start))
        return self._current.bank

    def _image_of(self, path: str, offset: int) -> _Image:
        if (path, offset) not in self._placed:
            ends = [
                offset + address + side
                for start, end, address in self._segments(path)
                for side in (0, end - start)
            ]
            code = range(min(ends), max(ends))
            is_shared = any(
                each.code.start < code.stop and code.start < each.code.stop
                for each in self._placed.values()
            )
            symbols = moved(self._own if path == self._program else self._load(path, False), offset)
            bank = len(self._placed) if is_shared else None
            self._placed[path, offset] = _Image(symbols, code, bank, os.path.basename(path), offset)
        return self._placed[path, offset]

    def name_at(self, address: int, bank: int | None = None) -> str | None:
        """Code with no symbol is named by its file, and by the address that tools show for it."""
        image = self._image_at(address, bank)
        name = image.symbols.name_at(address)
        return name if name or not image.file else f"{image.file}+{address - image.offset:#x}"

    def _around(self, address: int, bank: int | None) -> Symbols:
        return self._image_at(address, bank).symbols

    def _image_at(self, address: int, bank: int | None) -> _Image:
        if address in self._current.code and bank in (None, self._current.bank):
            return self._current
        placed = self._placed.values()
        return next((i for i in placed if address in i.code and i.bank == bank), self._unplaced)


def _load(path: str, is_program: bool) -> Symbols:
    """A file that is gone, stripped or no ELF file has none.

    A library's separate debug file gives only names, as a libc's lines take seconds to read.
    """
    with suppress(OSError, FormatError), warnings.catch_warnings(action="ignore"):
        if not (debug := _debug_file(path)):
            return Symbols.load(path)
        symbols = Symbols.load(path, debug)
        return symbols if is_program else names_of(symbols)
    return Symbols({})


def _debug_file(path: str) -> Path | None:
    """Linux distributions install it under the file's build id."""
    build = _identity(path).build
    found = _DEBUG_FILES / build[:2] / f"{build[2:]}.debug"
    return found if found.is_file() else None


def _check_build(program: str, symbols: Symbols) -> None:
    """Another build's symbols would give a believable profile with false names."""
    machine, build, _ = _identity(program)
    for file in files_of(symbols):
        its_machine, its_build = machine, build
        with suppress(FormatError):  # Only an ELF file tells its build.
            its_machine, its_build, _ = _identity(file.path)
        if its_machine != machine or (build and its_build and its_build != build):
            kind = "CPU" if its_machine != machine else "build id"
            raise ValueError(f"{file.path} is not of {program}: it has another {kind}")


def _identity(path: str) -> _Identity:
    from tracer.symbols.elf import reading_elf  # pyelftools is slow to import.

    with open(path, "rb") as file, reading_elf(file) as elf:
        notes = [note for each in elf.iter_sections("SHT_NOTE") for note in each.iter_notes()]
        builds = (note["n_desc"] for note in notes if note["n_type"] == "NT_GNU_BUILD_ID")
        is_go = any(note["n_name"].rstrip("\0") == "Go" for note in notes)
        return _Identity(elf["e_machine"], next(builds, ""), is_go)


def _segments(path: str) -> list[tuple[int, int, int]]:
    """Returns where each stretch of code begins and ends in the file, and its address."""
    from elftools.common.exceptions import ELFError  # pyelftools is slow to import.
    from elftools.elf.elffile import ELFFile

    with suppress(OSError, ELFError), open(path, "rb") as file:
        return [
            (each["p_offset"], each["p_offset"] + each["p_filesz"], each["p_vaddr"])
            for each in ELFFile(file).iter_segments("PT_LOAD")
            if each["p_flags"] & _EXECUTABLE
        ]
    return []
