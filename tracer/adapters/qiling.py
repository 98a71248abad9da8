"""Profiles a program under Qiling, through its unicorn. A tick is an instruction."""

import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from formats import FormatError
from tracer.adapters.unicorn import UnicornCpu
from tracer.profiler import Profiler
from tracer.symbols import ManySymbols, Symbols

__all__ = ["attach"]

_MAPPED_FILE = "[mmap] "
_PAGE = 0x1000


def attach(
    ql: Any, profiler: Profiler, symbols: Symbols | Mapping[int, str] | None = None, **options: Any
) -> UnicornCpu:
    """Follows `ql` until `detach()`. Without `symbols`, each ELF file that runs gives its own."""
    images = _Images(ql)
    cpu = UnicornCpu(ql.uc, profiler, symbols=images if symbols is None else symbols, **options)
    cpu.patch(ql.mem, "map", images.watch(ql.mem.map))
    main = options.get("name", "Main")

    def emu_start(*args: Any, run: Callable[..., None] = ql.emu_start, **kwargs: Any) -> None:
        """With `multithread`, each of these calls runs one guest thread for a while."""
        threads = getattr(ql.os, "thread_management", None)
        if (thread := getattr(threads, "cur_thread", None)) is not None:
            is_main = thread is getattr(threads, "main_thread", thread)
            cpu.switch_task(main if is_main else f"Thread {thread.id}", cpu.now())
        run(*args, **kwargs)

    cpu.patch(ql, "emu_start", emu_start)
    return cpu


class _Images(ManySymbols):
    """The symbols of what Qiling has loaded, and of the libraries that the guest maps."""

    def __init__(self, ql: Any) -> None:
        super().__init__({})
        self._ql = ql
        self._read = cache(_symbols_of)
        self._libraries: list[tuple[int, int, str]] = []

    def watch(self, map_memory: Callable[..., Any]) -> Callable[..., Any]:
        """A dynamic linker first maps a library whole, while it has the file open."""

        def watched(addr: int, size: int, *args: Any, **kwargs: Any) -> Any:
            label = kwargs.get("info") or ""
            for file in self._ql.os.fd if label.startswith(_MAPPED_FILE) else ():
                if getattr(file, "_mapped_offset", None) == 0:
                    path = os.fsdecode(file.name)
                    if label == _MAPPED_FILE + os.path.basename(path):
                        self._libraries.insert(0, (addr, addr + size, path))
            return map_memory(addr, size, *args, **kwargs)

        return watched

    def _around(self, address: int, bank: int | None) -> Symbols:
        images = *self._libraries, *self._ql.loader.images
        found = ((start, path) for start, end, path in images if start <= address < end)
        return self._read(*next(found, (0, None)))


def _symbols_of(start: int, path: str | None) -> Symbols:
    """None, of a file that is gone or is no ELF file."""
    if path is not None:
        with suppress(OSError, ELFError, FormatError), open(path, "rb") as file:
            lowest = min(
                (each["p_vaddr"] for each in ELFFile(file).iter_segments("PT_LOAD")), default=0
            )
            with warnings.catch_warnings(action="ignore"):  # Many libraries are stripped.
                return Symbols.load(path, offset=start - (lowest & -_PAGE))
    return Symbols({})
