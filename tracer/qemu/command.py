"""What a QEMU command line runs, and on which CPU."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import pairwise
from typing import NamedTuple

from tracer.qemu.handlers import Handler, trap_handlers, vectors
from tracer.symbols import Symbols


class Target(NamedTuple):
    architecture: str
    family: int
    """plugin_c/shared.h has the same numbers."""
    sigaction: tuple[int, int]
    sigreturn: tuple[int, int]
    mapping: tuple[int, int, int]
    """It has mmap, mmap2 and munmap."""
    execve: int
    """These four are numbers of Linux's system calls."""


_OLD = (174, 174), (119, 173), (90, 192, 91), 11
_GENERIC = (134, 134), (139, 139), (222, 222, 215), 221
_MIPS = (4067, 4194), (4119, 4193), (4090, 4210, 4091), 4011
_TARGETS = {
    "i386": Target("x86", 0, *_OLD),
    "x86_64": Target("x86-64", 1, (13, 13), (15, 15), (9, 9, 11), 59),
    "arm": Target("arm", 2, *_OLD),
    "aarch64": Target("aarch64", 3, *_GENERIC),
    "riscv32": Target("riscv32", 4, *_GENERIC),
    "riscv64": Target("riscv64", 5, *_GENERIC),
    "mips": Target("mips", 6, *_MIPS),
    "mipsel": Target("mipsel", 7, *_MIPS),
    "m68k": Target("68000", 8, *_OLD),
}


class QemuCommand:
    """It refuses, before the run, a QEMU or a guest that cannot be followed."""

    def __init__(self, words: Sequence[str]) -> None:
        plugin = find_spec("tracer.qemu.plugin") if sys.platform == "linux" else None
        if plugin is None or plugin.origin is None:
            raise ValueError("guestprof qemu needs Linux, where its plugin is built")
        self._plugin, self._words = plugin.origin, words
        self.name = os.path.basename(words[0])
        named = re.match(r"qemu-(system-|execve-)?(\w+)", self.name)
        if not named:
            raise ValueError(f"{self.name} is not named as a QEMU is, such as qemu-aarch64")
        if named[2] not in _TARGETS:
            raise ValueError(f"{named[2]} code cannot be followed, only {', '.join(_TARGETS)}")
        if not shutil.which(words[0]):
            raise ValueError(f"{words[0]} is not installed, or is not a program")
        self.target, self.is_system = _TARGETS[named[2]], named[1] == "system-"
        if self.is_system and self.target.architecture.startswith("x86"):
            raise ValueError(f"{self.name} cannot be followed, as it does not show the CPU's mode")
        files = _loaded_files(words) if self.is_system else words[1:]
        self.program = next(filter(_elf_header, files), None)
        """The ELF file that gives the symbols."""
        self.handlers: dict[int, Handler] | None = None
        """A machine has None if its interrupts cannot be followed."""
        if self.is_system and self.program and named[2] == "aarch64" and _is_32_bit(self.program):
            self.target = _TARGETS["arm"]
        usage = subprocess.run([words[0], "-h"], capture_output=True, stdin=subprocess.DEVNULL)
        if b"-plugin" not in usage.stdout:
            raise ValueError(f"{words[0]} was built without plugins; use one that has -plugin")

    def find_handlers(self, symbols: Symbols) -> None:
        architecture = self.target.architecture
        if self.is_system and architecture.startswith("riscv"):
            self.handlers = trap_handlers(self.program, symbols) if self.program else {}
        elif self.is_system and architecture == "arm" and self.program:
            self.handlers = vectors(self.program, symbols) or None
            if self.handlers:
                self.target = self.target._replace(architecture="cortex-m")

    def with_plugin(self, descriptor: int) -> list[str]:
        option = f"file={self._plugin.replace(',', ',,')},fd={descriptor}"
        return [self._words[0], "-plugin", option, *self._words[1:]]


def _loaded_files(words: Sequence[str]) -> list[str]:
    given = [(flag.lstrip("-"), value) for flag, value in pairwise(words) if flag.startswith("-")]
    files = [value for kind in ("kernel", "bios") for flag, value in given if flag == kind]
    return files + re.findall(r"(?m)^loader,.*\bfile=([^,\n]+)", "\n".join(words))


def _is_32_bit(path: str) -> bool:
    return _elf_header(path).endswith(b"\1")


def _elf_header(path: str) -> bytes:
    """Returns its first five bytes, or none if it is no ELF file."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return b""
    with open(path, "rb") as file:
        start = file.read(5)
    return start if start.startswith(b"\x7fELF") else b""
