"""Names for addresses in this process's own DLLs."""

import ctypes
import os
import sys
from ctypes import wintypes
from functools import cache

from formats import FrameLocation
from formats.model import UNKNOWN
from tracer.symbols import demangled

assert sys.platform == "win32"

_FROM_ADDRESS, _UNCHANGED_REFCOUNT = 4, 2
_QUERY_AND_READ = 0x410
_SESSION = wintypes.HANDLE(ctypes.WinDLL("kernel32").OpenProcess(_QUERY_AND_READ, 0, os.getpid()))
"""A handle of our own, since dbghelp keeps its state by handle and the program may use it too."""


class _SymbolInfo(ctypes.Structure):
    _fields_ = (
        ("size_of_struct", ctypes.c_uint32),
        ("_before", ctypes.c_uint32 * 13),
        ("address", ctypes.c_uint64),
        ("_after", ctypes.c_uint32 * 4),
        ("max_name_length", ctypes.c_uint32),
        ("name", ctypes.c_char * 2004),
    )


def host_location(address: int) -> FrameLocation | None:
    kernel, module, path = (
        ctypes.WinDLL("kernel32"),
        wintypes.HMODULE(),
        ctypes.create_unicode_buffer(32_768),
    )
    flags = _FROM_ADDRESS | _UNCHANGED_REFCOUNT
    if not kernel.GetModuleHandleExW(flags, ctypes.c_void_p(address), ctypes.byref(module)):
        return None
    kernel.GetModuleFileNameW(module, path, len(path))
    symbol = _SymbolInfo(size_of_struct=88, max_name_length=2000)
    helper, name = _with_module(path.value, module.value), UNKNOWN.method
    entry = _unwind_entry(address)  # It begins with the offset of the function's start.
    start = (module.value or 0) + ctypes.c_uint32.from_address(entry).value if entry else address
    found = helper.SymFromAddr(_SESSION, ctypes.c_uint64(start), None, ctypes.byref(symbol))
    # Without debug information the nearest name is an export's, which may be another function.
    if found and entry == _unwind_entry(symbol.address):
        name = demangled(symbol.name.decode("utf-8", "replace"))
    return FrameLocation(os.path.basename(path.value), name)


def _unwind_entry(address: int) -> int | None:
    lookup = ctypes.WinDLL("ntdll").RtlLookupFunctionEntry
    lookup.restype = ctypes.c_void_p
    entry: int | None = lookup(ctypes.c_uint64(address), ctypes.byref(ctypes.c_uint64()), None)
    return entry


@cache
def _with_module(path: str, base: int) -> ctypes.WinDLL:
    _dbghelp().SymLoadModuleExW(_SESSION, None, path, None, ctypes.c_uint64(base), 0, None, 0)
    return _dbghelp()


@cache
def _dbghelp() -> ctypes.WinDLL:
    helper = ctypes.WinDLL("dbghelp")
    helper.SymInitialize(_SESSION, None, False)
    return helper
