"""Finds the symbol files of a stored profile again."""

import os
from itertools import permutations

from formats.model import Limits, Snapshot, SymbolFile, is_local
from tracer.symbols.symbols import Symbols

_ADVICE = "write a .lcov file for each program, and give them all to genhtml"


def recorded_symbols(snapshot: Snapshot) -> Symbols | None:
    """A profile may name any path, so a file is used only if the profile has its checksum too."""
    from tracer.symbols.files import file_digest  # Its patterns would slow an import.

    files, limits = snapshot.symbol_files, Limits()
    if not files:
        return None
    if len({os.path.realpath(file.path) for file in files if is_local(file.path)}) < len(files):
        raise ValueError("the profile is of several builds; give --symbols if they have one layout")
    kinds: dict[str, list[SymbolFile]] = {}
    for file in files:
        path, digest, _ = file
        if not os.path.isfile(path) or os.path.getsize(path) > limits.size:
            raise ValueError(f"the profile's symbol file {path} is gone; give it with --symbols")
        with open(path, "rb") as stream:
            data = stream.read()
        if file_digest(data) != digest:
            raise ValueError(f"{path} has changed since the run; give the old one with --symbols")
        kind = "ELF" if data.startswith(b"\x7fELF") else os.path.splitext(path)[1]
        kinds.setdefault(kind, []).append(file)
    if len({file.offset for file in files}) > 1:
        raise ValueError(f"the profile's symbol files have different offsets; {_ADVICE}")
    for alike in kinds.values():
        if len(alike) > 1:
            _check_apart(alike)
    return Symbols.load(*(file.path for file in files), offset=files[0].offset)


def _check_apart(files: list[SymbolFile]) -> None:
    """A profile has one count for an address, which two programs cannot share."""
    loaded = {file.path: Symbols.load(file.path) for file in files}
    for (path, ours), (other, theirs) in permutations(loaded.items(), 2):
        for file, line, addresses, bank in ours.source_lines():
            at = addresses.start, bank
            if theirs.line_at(*at) not in (None, (file, line)) or (
                theirs.name_at(*at) not in (None, ours.name_at(*at))
            ):
                raise ValueError(
                    f"{path} and {other} have different code at the same addresses; {_ADVICE}"
                )
