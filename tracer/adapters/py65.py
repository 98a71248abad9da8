"""Profiles a py65 CPU, 6502 or 65C02, by its `processorCycles`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tracer import engine
from tracer.adapters.attached import AttachedCpu
from tracer.architectures import describe_py65
from tracer.profiler import Profiler
from tracer.symbols import Symbols

__all__ = ["attach"]


def attach(
    mpu: Any, profiler: Profiler, symbols: Symbols | Mapping[int, str] | None = None, **options: Any
) -> AttachedCpu:
    """Follows `mpu` until `detach()`. `options` go to GuestCpu."""
    return _Py65Cpu(mpu, profiler, symbols=symbols, **options)


class _Py65Cpu(AttachedCpu):
    def __init__(self, mpu: Any, profiler: Profiler, **options: Any) -> None:
        self._mpu = mpu
        self._settle: Callable[[], None] = lambda: None
        super().__init__(profiler, self._cycles, architecture=describe_py65(mpu), **options)
        self._tap = tap = engine.Py65Tap(self, mpu, mpu.extracycles, mpu.addrMask)
        self._settle = tap.settle
        self._settle_by(tap.settle)
        self.patch(mpu, "extracycles", tap)
        self.patch(mpu, "irq", self._request(mpu.irq, mpu.IRQ))
        self.patch(mpu, "nmi", self._request(mpu.nmi, mpu.NMI))
        self.patch(mpu, "reset", self._reset(mpu.reset))
        table = list(mpu.instruct)  # The class's own list serves every instance.
        for opcode, (mnemonic, _) in enumerate(mpu.disassemble):
            if mnemonic == "WAI":
                table[opcode] = self._wai(table[opcode], mpu.cycletime[opcode])
        self.patch(mpu, "instruct", table)
        self._halt_if_waiting()

    def _cycles(self) -> int:
        self._settle()
        return int(self._mpu.processorCycles)

    def _read_code(self, address: int, count: int) -> Sequence[int]:
        mpu = self._mpu
        return [mpu.memory[address + offset & mpu.addrMask] for offset in range(count)]

    def _halt_if_waiting(self) -> None:
        """The program ends a wait by clearing `waiting`, which only the next instruction shows."""
        if getattr(self._mpu, "waiting", False):
            self.halt(self.now())

    def _wai(self, inner: Callable[[Any], None], cycles: int) -> Callable[[Any], None]:
        def wai(mpu: Any) -> None:
            inner(mpu)
            self._tap.settle(cycles)  # py65 adds them only after this.

        return wai

    def _request(self, inner: Callable[[], None], vector: int) -> Callable[[], None]:
        mpu = self._mpu

        def request() -> None:
            self._settle()
            sp, now = mpu.sp, self.now()
            inner()
            if mpu.sp != sp:  # A masked request does nothing.
                self.interrupt(vector, mpu.pc, now, sp)
                self._halt_if_waiting()

        return request

    def _reset(self, inner: Callable[[], None]) -> Callable[[], None]:
        def reset() -> None:
            before = self.now()
            self._close_all(False, before)
            inner()
            self.reset(before, self.now())

        return reset
