"""Finds the symbol files of a stored profile again."""

import os

from formats.model import Limits, Snapshot, is_local
from tracer.symbols.files import file_digest
from tracer.symbols.symbols import Symbols


def recorded_symbols(snapshot: Snapshot) -> Symbols | None:
    """A profile may name any path, so a file is used only if the profile has its checksum too."""
    files, limits = snapshot.symbol_files, Limits()
    if not files:
        return None
    if len({os.path.realpath(file.path) for file in files if is_local(file.path)}) < len(files):
        raise ValueError("the profile is of several builds; give --symbols if they have one layout")
    for path, digest, _ in files:
        if not os.path.isfile(path) or os.path.getsize(path) > limits.size:
            raise ValueError(f"the profile's symbol file {path} is gone; give it with --symbols")
        with open(path, "rb") as stream:
            if file_digest(stream.read()) != digest:
                raise ValueError(
                    f"{path} has changed since the run; give the old one with --symbols"
                )
    return Symbols.load(*(file.path for file in files), offset=files[0].offset)
