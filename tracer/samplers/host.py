"""Names for addresses in this process's own libraries."""

import ctypes
import os
import sys
from functools import cache, lru_cache

from formats import FormatError, FrameLocation
from formats.model import UNKNOWN
from tracer.symbols import Symbols, demangled

if sys.platform == "win32":
    from tracer.samplers import windows


class _DlInfo(ctypes.Structure):
    _fields_ = (
        ("path", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
    )


def host_location(address: int) -> FrameLocation | None:
    """The library and function that hold `address`, or None if no library does."""
    if sys.platform == "win32":
        return windows.host_location(address)
    info = _DlInfo()
    if not _libc().dladdr(ctypes.c_void_p(address), ctypes.byref(info)):
        return None
    path = os.fsdecode(info.path)
    if info.name:
        name: str | None = os.fsdecode(info.name)
    else:  # dladdr knows only exported functions. A program that is not PIE has no load offset.
        symbols = _all_symbols(path, info.base)
        name = symbols.name_at(address) or symbols.name_at(address - info.base)
    return FrameLocation(os.path.basename(path), demangled(name) if name else UNKNOWN.method)


@lru_cache(maxsize=16)
def _all_symbols(path: str, base: int) -> Symbols:
    """`base` tells a library from another that was loaded from the same path."""
    try:
        return Symbols.load(path)
    except (OSError, FormatError):  # It is stripped, deleted, or the kernel's own.
        return Symbols({})


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
