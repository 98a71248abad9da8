"""Lets a program import its own `tracer.py` or `token.py`, though we loaded one of that name."""

import os
import sys
from importlib.machinery import PathFinder
from types import ModuleType


class ProgramImports:
    """Puts the program's folder first on `sys.path`, and sets aside the modules that it hides."""

    def __init__(self, folder: str) -> None:
        self._our_path = list(sys.path)
        self._our_modules: dict[str, ModuleType] = {}
        if sys.flags.safe_path:
            return
        hidden = {name for name in list(sys.modules) if _is_hidden(name, folder)}
        for name in list(sys.modules):
            if name.partition(".")[0] in hidden:
                self._our_modules[name] = sys.modules.pop(name)
        sys.path[0] = folder

    def undo(self) -> None:
        """Saving imports more of our modules."""
        sys.path[:] = self._our_path
        sys.modules.update(self._our_modules)


def _is_hidden(name: str, folder: str) -> bool:
    ours = getattr(sys.modules[name], "__spec__", None)
    if "." in name or name == "__main__" or not (ours and ours.has_location):
        return False  # Built-in and frozen modules come before any folder.
    theirs = PathFinder.find_spec(name, [folder])
    if not (theirs and theirs.origin):
        return False
    return not (os.path.exists(theirs.origin) and os.path.samefile(theirs.origin, ours.origin))
