"""The host services that cc65's sim6502 target calls. A guest gets no access to files."""

from typing import Any

from tracer.emulators.emulation import Streams, exit_with

FIRST_SERVICE = 0xFFF4
_FAILED = 0xFFFF
RTS = 0x60


class Services:
    """The last argument and the result are in A and X. The other arguments are on the C stack."""

    def __init__(self, mpu: Any, stack_pointer: int, argv: list[bytes], streams: Streams) -> None:
        """Each of `argv` ends in a zero byte."""
        self._mpu, self._stack_pointer = mpu, stack_pointer
        self._argv, self._streams = argv, streams
        in_order = self._open, self._close, self._read, self._write, self._args, self._exit
        self._by_address = dict(enumerate(in_order, FIRST_SERVICE))
        for address in self._by_address:
            mpu.memory[address] = RTS

    def serve(self, pc: int) -> None:
        if service := self._by_address.get(pc):
            self._mpu.x, self._mpu.a = divmod(service(self._mpu.a | self._mpu.x << 8), 256)

    def _open(self, _: int) -> int:
        self._move_stack(self._mpu.y)  # It takes any number of arguments, and Y counts their bytes.
        return _FAILED

    def _close(self, descriptor: int) -> int:
        return 0 if descriptor < 3 else _FAILED

    def _read(self, count: int) -> int:
        buffer, descriptor = self._pop(), self._pop()
        if descriptor != 0:
            return _FAILED
        data = self._streams(0).readline(count)
        self._store(buffer, data)
        return len(data)

    def _write(self, count: int) -> int:
        buffer, descriptor = self._pop(), self._pop()
        if descriptor not in (1, 2):
            return _FAILED
        stream = self._streams(descriptor)
        stream.write(bytes(self._mpu.memory[buffer : buffer + count]))
        stream.flush()
        return count

    def _args(self, argv_variable: int) -> int:
        """Puts argv and its strings on the C stack, and gives argc."""
        table, pointers = self._move_stack(-2 * (len(self._argv) + 1)), []
        for argument in self._argv:
            pointers.append(self._move_stack(-len(argument)))
            self._store(pointers[-1], argument)
        self._store(table, b"".join(map(_word, [*pointers, 0])))
        self._store(argv_variable, _word(table))
        return len(self._argv)

    def _exit(self, status: int) -> int:
        raise exit_with(status)

    def _pop(self) -> int:
        return int(self._mpu.WordAt(self._move_stack(2) - 2 & 0xFFFF))

    def _move_stack(self, size: int) -> int:
        top: int = self._mpu.WordAt(self._stack_pointer) + size
        self._store(self._stack_pointer, _word(top))
        return top

    def _store(self, address: int, data: bytes) -> None:
        for offset, byte in enumerate(data):
            self._mpu.memory[(address + offset) & 0xFFFF] = byte


def _word(value: int) -> bytes:
    return (value & 0xFFFF).to_bytes(2, "little")
