"""Arm's semihosting, which RISC-V shares: a console, a clock and an exit, but no files."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from tracer.emulators.emulation import Ending, Outcome, Streams, exit_with

_FAILED = -1
_NO_SUCH_FILE = 2
_APPLICATION_EXIT = 0x20026
_FEATURES = b"SHFB\x03"
"""The file that tells a guest of an exit with a status, and of a separate standard error."""
_FEATURES_HANDLE = 4
_CALLS = {
    "arm": [(-4, "563412ef"), (-2, "abdf"), (0, "70000fe1"), (0, "bcba")],
    "cortex-m": [(0, "abbe")],
    "aarch64": [(0, "00005ed4")],
    "riscv32": [(-4, "1310f001 73001000 13507040")],
}
"""Each call's code, after where it starts from the PC that unicorn reports."""
_CALLS["riscv64"] = _CALLS["riscv32"]


def call_ends_at(read: Callable[[int, int], bytes], architecture: str, pc: int) -> int | None:
    """Where the guest goes on, if it has just made a call."""
    for offset, text in _CALLS.get(architecture, ()):
        code = bytes.fromhex(text)
        if read(pc + offset, len(code)) == code:
            return pc + offset + min(len(code), 8)
    return None


class Semihosting:
    """A handle is a standard stream's number plus one."""

    def __init__(
        self,
        uc: Any,
        word: int,
        argv: Sequence[str],
        streams: Streams,
        layout: Sequence[int],
        clock: Callable[[], int],
        hz: float,
    ) -> None:
        """`layout` has the heap's start and end, and the stack's top and bottom.

        `clock` counts from 0 at `hz`. The date starts at 1970, so that each run is the same.
        """
        self._uc, self._word, self._argv, self._streams = uc, word, argv, streams
        self._features_read = 0
        self._operations: dict[int, Callable[[int], int]] = {
            0x01: self._open,
            0x02: lambda block: 0,  # close
            0x03: lambda address: self._put(1, self._uc.mem_read(address, 1)),
            0x04: self._write_text,
            0x05: self._write,
            0x06: self._read,
            0x07: lambda _: (streams(0).read(1) or [_FAILED])[0],
            0x09: lambda block: int(self._words(block, 1)[0] < _FEATURES_HANDLE),  # is a terminal
            0x0A: self._seek,
            0x0C: lambda block: len(_FEATURES) * (self._words(block, 1) == [_FEATURES_HANDLE]),
            0x10: lambda _: int(clock() * 100 / hz),  # centiseconds
            0x11: lambda _: int(clock() / hz),  # the date
            0x13: lambda _: _NO_SUCH_FILE,  # errno
            0x15: self._command_line,
            0x16: lambda block: self._store(self._words(block, 1)[0] or block, layout),
            0x18: self._exit if word == 4 else self._exit_with_status,
            0x20: self._exit_with_status,
            0x30: lambda block: self._store_ticks(block, clock()),
            0x31: lambda _: round(hz),
        }

    def serve(self, operation: int, argument: int) -> int:
        result = self._operations.get(operation, lambda _: _FAILED)(argument)
        return result & (1 << 8 * self._word) - 1

    def _words(self, address: int, count: int) -> list[int]:
        starts = range(address, address + count * self._word, self._word)
        return [int.from_bytes(self._uc.mem_read(start, self._word), "little") for start in starts]

    def _store(self, address: int, words: Sequence[int]) -> int:
        self._uc.mem_write(address, b"".join(word.to_bytes(self._word, "little") for word in words))
        return 0

    def _store_ticks(self, address: int, ticks: int) -> int:
        self._uc.mem_write(address, ticks.to_bytes(8, "little"))
        return 0

    def _open(self, block: int) -> int:
        address, mode, length = self._words(block, 3)
        name = bytes(self._uc.mem_read(address, min(length, 64)))
        self._features_read = 0
        handles = {b":tt": 1 + min(mode // 4, 2), b":semihosting-features": _FEATURES_HANDLE}
        return handles.get(name, _FAILED)

    def _put(self, descriptor: int, data: bytes) -> int:
        stream = self._streams(descriptor)
        stream.write(data)
        stream.flush()
        return 0

    def _write_text(self, address: int) -> int:
        text = bytearray()
        while (byte := self._uc.mem_read(address + len(text), 1)) != b"\0":
            text += byte
        return self._put(1, bytes(text))

    def _write(self, block: int) -> int:
        """Like `_read`, it gives how many bytes are left over."""
        handle, address, length = self._words(block, 3)
        writable = handle in (2, 3)
        return self._put(handle - 1, self._uc.mem_read(address, length)) if writable else length

    def _read(self, block: int) -> int:
        handle, address, length = self._words(block, 3)
        data = self._streams(0).readline(length) if handle == 1 else b""
        if handle == _FEATURES_HANDLE:
            data = _FEATURES[self._features_read :][:length]
            self._features_read += len(data)
        self._uc.mem_write(address, data)
        return length - len(data)

    def _seek(self, block: int) -> int:
        handle, self._features_read = self._words(block, 2)
        return 0 if handle == _FEATURES_HANDLE else _FAILED

    def _command_line(self, block: int) -> int:
        address, room = self._words(block, 2)
        line = os.fsencode(" ".join(map(_quoted, self._argv)))
        if len(line) >= room:
            return _FAILED
        self._uc.mem_write(address, line + b"\0")
        return self._store(block + self._word, [len(line)])

    def _exit(self, reason: int, status: int = 0) -> int:
        if reason != _APPLICATION_EXIT:
            raise Ending(f"the program stopped with the error {reason:#x}", Outcome.BROKEN)
        raise exit_with(status)

    def _exit_with_status(self, block: int) -> int:
        return self._exit(*self._words(block, 2))


def _quoted(argument: str) -> str:
    """newlib's start-up code takes either kind of quotation mark, and knows no escapes."""
    if argument and " " not in argument and argument[0] not in "\"'":
        return argument
    quote = "'" if '"' in argument else '"'
    return quote + argument + quote
