"""`Symbols`: a program's symbols, at the address where it was loaded."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from os import PathLike
from typing import Any, Self

from formats.model import Limits, SymbolFile
from tracer.symbols.image import Image
from tracer.symbols.model import InlinedCall, Symbol
from tracer.symbols.table import Routine


class Symbols:
    """Names for guest addresses.

    The keys of `mapping` are addresses or (bank, address) pairs. Its values are names or
    (name, size) pairs.
    """

    _files: tuple[tuple[str, str], ...] = ()
    """The path and the digest of each file that they were loaded from."""

    def __init__(self, mapping: Mapping[Any, str | tuple[str, int]]) -> None:
        self._image = Image([_from_item(key, name) for key, name in mapping.items()])
        self._offset = 0
        self.skipped = 0
        """How many rows of the files could not be used."""

    @classmethod
    def load(
        cls, *paths: str | PathLike[str], offset: int = 0, limits: Limits | None = None
    ) -> Self:
        """Merges symbol files of any known format, and adds `offset` to every address."""
        from tracer.symbols.files import read_file  # Its patterns would slow an import.

        if not paths:
            raise TypeError("Symbols.load() needs at least one path")
        with _collector_paused():
            files = [read_file(path, limits or Limits()) for path in paths]
            found = list(chain.from_iterable(file.symbols for file in files))
            image = Image(found, [file.lines for file in files if file.lines], mangled=True)
        symbols = cls({})
        symbols._image, symbols._offset = image, offset
        symbols._files = tuple(file.identity for file in files)
        symbols.skipped = sum(file.skipped for file in files)
        return symbols

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_image": self._image.saved()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _image=Image.restored(*state["_image"]))

    def __len__(self) -> int:
        """How many addresses have a name, counting each bank."""
        return len(self._image)

    def __repr__(self) -> str:
        skipped = f", {self.skipped:,} skipped" if self.skipped else ""
        return f"<Symbols: {len(self):,} names{skipped}>"

    def name_at(self, address: int, bank: int | None = None) -> str | None:
        """The name that `address` has, or that of the routine of known size around it.

        Without a `bank`, an address that banks name differently has no name.
        """
        return self._image.name_at(address - self._offset, bank)

    def routine_at(self, address: int, bank: int | None = None) -> Routine | None:
        """The routine that holds `address`. One without a size reaches to the next routine."""
        offset = self._offset
        found = self._image.routine_at(address - offset, bank)
        return found and Routine(found.name, found.start + offset, found.end + offset)

    def line_at(self, address: int, bank: int | None = None) -> tuple[str, int] | None:
        """The source file and line that `address` was made from. The first call reads them."""
        return self._image.line_at(address - self._offset, bank)

    def inlined_at(self, address: int) -> list[InlinedCall]:
        """The inlined calls that lead to `address`, the outermost first."""
        calls, offset = self._image.inlined_at(address - self._offset), self._offset
        return [
            call._replace(function=call.function._replace(address=call.function.address + offset))
            if offset and call.function.address is not None
            else call
            for call in calls
        ]

    def _around(self, address: int, bank: int | None) -> "Symbols":
        """Returns the symbols of the one program that holds `address`."""
        return self

    def source_lines(self) -> Iterator[tuple[str, int, range, int | None]]:
        """Yields the file, line, addresses and bank of each stretch of code that has a line."""
        for start, end, line, bank, _ in self._image.all_spans():
            yield *line, range(start + self._offset, end + self._offset), bank

    def source_functions(self) -> Iterator[tuple[str, str, int, list[range], int | None]]:
        """Yields the name, file, line, addresses and bank of each copy of a function."""
        for (name, file, line, _), ranges, bank in self._image.all_functions():
            if file and line:
                moved = [range(r.start + self._offset, r.stop + self._offset) for r in ranges]
                yield name, file, line, moved, bank


def address_of(symbols: Symbols, name: str) -> int | None:
    """Bit 0 of Thumb code is clear."""
    address = symbols._image.address_of(name)
    return None if address is None else address + symbols._offset


def moved(symbols: Symbols, offset: int) -> Symbols:
    """Returns the same symbols, for a program that lies `offset` higher."""
    other = Symbols({})
    vars(other).update(vars(symbols), _offset=symbols._offset + offset)
    return other


def names_of(symbols: Symbols) -> Symbols:
    """Returns the same symbols, with no source lines."""
    other = moved(symbols, 0)
    other._image = symbols._image.without_lines()
    return other


def files_of(symbols: Symbols) -> tuple[SymbolFile, ...]:
    return tuple(SymbolFile(*each, symbols._offset) for each in symbols._files)


def is_plain_label(symbols: Symbols, address: int, bank: int | None) -> bool:
    """Whether the routine at `address` is only presumed, from a file that marks no routines."""
    return symbols._image.is_plain_label(address - symbols._offset, bank)


def next_change(symbols: Symbols, address: int, bank: int | None) -> int:
    """Returns an address up to which `routine_at` gives the same as for this one."""
    own = symbols._around(address, bank)
    if type(own) is not Symbols:  # A subclass may have answers of its own.
        return address + 1
    change = own._image.next_change(address - own._offset, bank) + own._offset
    return min(change, (address | 0xFFF) + 1)  # Another program may begin on the next page.


def with_lines(symbols: Symbols, address: int, bank: int | None) -> Symbols | None:
    """Returns the symbols of the program that holds `address`, unless they have no lines."""
    own = symbols._around(address, bank)
    return own if type(own) is not Symbols or own._image.has_lines() else None


def is_banked(symbols: Symbols) -> bool:
    """Whether it takes a bank to tell which routine is at an address."""
    return symbols._image.is_banked()


def read_perf_map(path: str | PathLike[str], limits: Limits) -> list[Symbol]:
    """The blocks of a JIT that are left at the end of its perf map, in order."""
    from tracer.symbols.dialects import read_perf
    from tracer.symbols.files import read_file

    return read_file(path, limits, read_perf).symbols


@contextmanager
def _collector_paused() -> Iterator[None]:
    """It would take a quarter of a large file's time, and find nothing."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _from_item(key: object, value: object) -> Symbol:
    match (
        key if isinstance(key, tuple) else (None, key),
        value if isinstance(value, tuple) else (value, 0),
    ):
        case (int() | None as bank, int(address)), (str(name), int(size)):
            if address < 0 or size < 0 or not name:
                raise ValueError(f"{key!r}: {value!r} has a negative number or an empty name")
            return Symbol(address, name, size=size, bank=bank)
    raise TypeError(
        "symbols map an address or (bank, address) to a name or (name, size),"
        f" not {key!r} to {value!r}"
    )
