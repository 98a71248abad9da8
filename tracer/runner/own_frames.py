"""Takes guestprof's own frames out of a program's tracebacks and samples."""

import os
import sys
from pathlib import Path
from traceback import walk_stack
from types import TracebackType

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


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
