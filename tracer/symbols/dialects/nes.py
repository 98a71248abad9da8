"""The labels of two NES debuggers: Mesen's .mlb and FCEUX's .nl."""

import re
from collections.abc import Iterator
from pathlib import Path

from formats.model import FormatError
from tracer.symbols.model import Kind, Symbol, TextFile, boundary

MESEN_ROW = re.compile(
    r"([A-Z]|[A-Z]{3,6}|[A-Z][a-z]+[A-Z]\w+):([0-9A-Fa-f]{1,8})(?:-([0-9A-Fa-f]{1,8}))?"
    r":([^\s:]*)(?::.*)?"
)
FCEUX_ROW = re.compile(r"\$([0-9A-Fa-f]{1,4})(/[0-9A-Fa-f]+)?#\s*([^#]*?)\s*(?:#.*)?|\\.*")

_PROGRAM = "P", "NesPrgRom"
_BASES = {
    **dict.fromkeys(["R", "G", "NesInternalRam", "NesMemory"], 0),
    **dict.fromkeys(["S", "W", "NesSaveRam", "NesWorkRam"], 0x6000),
}
"""Where the CPU sees each of Mesen's other kinds of memory."""
_BANK_SIZES = {
    **dict.fromkeys([4, 5, 9, 19, 21, 22, 23, 25, 69, 85, 118, 119, 206], 0x2000),
    **dict.fromkeys([7, 11, 34, 66], 0x8000),
}
"""By iNES mapper, where the size is not 16 KiB."""
_FCEUX_BANK = re.compile(r".*\.([0-9A-F]{1,3})\.nl", re.IGNORECASE)


def read_mesen(text: TextFile) -> Iterator[Symbol]:
    """A label in the program has its offset in the ROM, and not its address."""
    labels: dict[int, tuple[str, int]] = {}
    for row in text.rows(MESEN_ROW):
        memory, start, name = row[1], int(row[2], 16), row[4]
        if memory in _PROGRAM and name:  # As in Mesen, a later label replaces an earlier one.
            labels[start] = name, max(int(row[3], 16) - start + 1, 0) if row[3] else 0
        elif memory in _BASES and name:
            yield Symbol(_BASES[memory] + start, name, Kind.CONSTANT)
        elif name and not memory.startswith("Nes"):
            raise FormatError(f"these are Mesen's labels for {memory}, and only a NES's are read")
    rom_size, bank_size = _cartridge(text.path.with_suffix(".nes"))
    rom_size = rom_size or max(1 << max(labels, default=0).bit_length(), 0x4000)
    for offset, (name, size) in labels.items():
        for bank, address in _addresses(offset, rom_size, bank_size):
            yield Symbol(address, name, _kind_of(name), size, bank)


def _cartridge(rom: Path) -> tuple[int, int]:
    """Returns the size of the program, or 0, and that of its banks, from an iNES header."""
    if rom.is_file():
        with rom.open("rb") as file:
            header = file.read(8)
        if header.startswith(b"NES\x1a") and len(header) == 8:
            return header[4] * 0x4000, _BANK_SIZES.get(header[6] >> 4 | header[7] & 0xF0, 0x4000)
    return 0, 0x4000


def _addresses(offset: int, rom_size: int, bank_size: int) -> list[tuple[int | None, int]]:
    """Returns each bank and address at which the CPU may see an offset.

    A small ROM repeats. In a larger one the last 16 KiB stay at the top, unless a bank fills all.
    """
    if rom_size <= 0x8000:
        return [(None, address) for address in range(0x8000 + offset, 0x10000, rom_size)]
    if bank_size < 0x8000 and rom_size - 0x4000 <= offset < rom_size:
        return [(None, 0x10000 - rom_size + offset)]
    bank, inside = divmod(offset, bank_size)
    return [(bank, window + inside) for window in range(0x8000, 0xC000, bank_size)]


def read_fceux(text: TextFile) -> Iterator[Symbol]:
    """There is a file for each bank, whose number is in its name, as in game.nes.1F.nl."""
    named = _FCEUX_BANK.fullmatch(text.path.name)
    for row in text.rows(FCEUX_ROW):
        if row[1] and row[3].strip("+-"):  # The rest are comments, and asm6's nameless labels.
            address, is_array, name = int(row[1], 16), row[2], row[3]
            bank = int(named[1], 16) if named and address >= 0x8000 else None
            kind = _kind_of(name) if address >= 0x8000 else Kind.CONSTANT
            yield boundary(address, bank) if is_array else Symbol(address, name, kind, 0, bank)


def _kind_of(name: str) -> Kind:
    return Kind.LOCAL if name[0] in "@." else Kind.LABEL
