"""The memory that the plugin writes to. plugin_c/shared.h explains the fields."""

import ctypes
import mmap
import os
from ctypes import c_int32, c_uint8, c_uint32, c_uint64
from typing import Any

from tracer import engine

RING_FREE, RING_CLAIMED, RING_OPEN, RING_ENDED = range(4)


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Ring(ctypes.Structure):
    _fields_ = (
        ("head", c_uint64),
        ("unused", c_uint64 * 15),
        ("tail", c_uint64),
        ("unused_too", c_uint64 * 15),
        *_fields(c_uint32, "state process order forked"),
        ("words", c_uint32 * (1 << 20)),
    )


class Translated(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint64, "address file_offset"),
        *_fields(c_uint32, "size count last_size anchor code path text unused"),
    )


class Layout(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint32, "family is_system counts_memory"),
        *_fields(c_int32 * 2, "sigaction sigreturn"),
        ("mapping", c_int32 * 3),
        ("execve", c_int32),
        *_fields(c_uint32, "closed version rings_used rings_opened translations stored"),
        *_fields(c_uint32, "handler_count overflowed forks"),
        ("start_code", c_uint64),
        ("reader_lock", c_uint64 * 16),
        ("handlers", c_uint64 * 1024),
        ("translated", Translated * (1 << 23)),
        ("store", c_uint8 * (1 << 29)),
        ("rings", Ring * 512),
    )


class Shared:
    """It is a file with no name, so nothing is left behind however the run ends."""

    def __init__(self) -> None:
        # Some builds of Python, such as conda's, have no os.memfd_create.
        self.descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"guestprof", 0)
        if self.descriptor < 0:
            raise OSError(ctypes.get_errno(), "no memory could be shared with QEMU")
        os.ftruncate(self.descriptor, size := ctypes.sizeof(Layout))
        self._memory = mmap.mmap(self.descriptor, size)
        self.fields = Layout.from_buffer(self._memory)
        self.address = ctypes.addressof(self.fields)
        if engine.hold_rings(self.address) != size:
            raise ValueError("guestprof's C code is out of date; install it again")

    def close(self) -> None:
        """Whatever still runs under the plugin goes on, and waits for nobody."""
        self.fields.closed = True
        engine.hold_rings(self.address)
        os.close(self.descriptor)

    def stored(self, place: int, size: int) -> bytes:
        start = Layout.store.offset + place
        return self._memory[start : start + size]

    def text(self, place: int) -> str:
        return os.fsdecode(ctypes.string_at(self.address + Layout.store.offset + place))
