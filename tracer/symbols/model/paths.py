"""Where the source files are that a symbol file names."""

import os
from pathlib import Path

from formats.model import confine


class SourcePaths(dict[str, str | None]):
    """The full path for each name that leads to a file from `folder` or from its parent."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.folders = folder, os.curdir
        """Where a file that the symbol file names may be read."""

    def __missing__(self, name: str) -> str | None:
        paths = (os.path.normpath(folder / name) for folder in (self._folder, self._folder.parent))
        self[name] = next(filter(os.path.isfile, paths), None)
        for spelling in name, os.path.normpath(name), self[name] or name:
            confine(spelling, self._folder)
        return self[name]
