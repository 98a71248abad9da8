"""Keeps guestprof out of a program's imports, tracebacks and samples."""

import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from traceback import walk_stack
from types import ModuleType, TracebackType

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


class ProgramImports:
    """Puts the program's folder first on `sys.path`, and sets aside the modules that it hides.

    So a program can import its own `tracer.py` or `token.py`, though we loaded one of that name.
    """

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


def strip_traceback(error: BaseException) -> None:
    """Python hides importlib's frames itself, unless one of ours is among them."""
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        if (each := pending.pop()) is None or id(each) in seen:
            continue
        seen.add(id(each))
        pending += [each.__cause__, each.__context__]
        pending += each.exceptions if isinstance(each, BaseExceptionGroup) else []
        entries, entry = [], each.__traceback__
        while entry:
            if not entry.tb_frame.f_code.co_filename.startswith((_PACKAGE, "<frozen importlib.")):
                entries.append(entry)
            entry = entry.tb_next
        kept: TracebackType | None = None
        for entry in reversed(entries):
            entry.tb_next, kept = kept, entry
        each.__traceback__ = kept


def launching_files() -> set[str]:
    """The files of the frames that led here, such as the `guestprof` script."""
    return {frame.f_code.co_filename for frame, _ in walk_stack(sys._getframe())}
