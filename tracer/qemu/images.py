"""The symbols of a program and of its libraries, each where the guest has mapped it."""

import os
import warnings
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from formats import FormatError
from tracer.symbols import InlinedCall, Routine, Symbols, moved

_EXECUTABLE = 1
_NONE = Symbols({})


class _Image(NamedTuple):
    symbols: Symbols
    code: range
    bank: int | None


class Images(Symbols):
    """What needs one file, as spans and coverage do, gets the program's own symbols.

    `given` are the user's, which serve the program in place of its own.
    """

    def __init__(self, program: str | None, given: Symbols | None) -> None:
        self._program = program and os.path.realpath(program)
        self._load, self._segments = cache(_load), cache(_segments)
        self._own = given or (self._load(self._program) if self._program else _NONE)
        vars(self).update(vars(self._own))
        self._placed: dict[tuple[str, int], _Image] = {}
        self._current = self._unplaced = _Image(self._own, range(0), None)
        """The image of the block that is being decoded."""

    def __bool__(self) -> bool:
        return True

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
            symbols = moved(self._own if path == self._program else self._load(path), offset)
            bank = len(self._placed) if is_shared else None
            self._placed[path, offset] = _Image(symbols, code, bank)
        return self._placed[path, offset]

    def _around(self, address: int, bank: int | None) -> Symbols:
        for image in self._current, *self._placed.values():
            if address in image.code and image.bank == bank:
                return image.symbols
        return self._unplaced.symbols

    def name_at(self, address: int, bank: int | None = None) -> str | None:
        return self._around(address, bank).name_at(address)

    def routine_at(self, address: int, bank: int | None = None) -> Routine | None:
        return self._around(address, bank).routine_at(address)

    def line_at(self, address: int, bank: int | None = None) -> tuple[str, int] | None:
        return self._around(address, bank).line_at(address)

    def inlined_at(self, address: int) -> list[InlinedCall]:
        return self._around(address, self._current.bank).inlined_at(address)


def _load(path: str) -> Symbols:
    """A file that is gone, stripped or no ELF file has none."""
    with suppress(OSError, FormatError), warnings.catch_warnings(action="ignore"):
        return Symbols.load(path)
    return Symbols({})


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
