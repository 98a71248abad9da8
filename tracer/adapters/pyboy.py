"""Profiles a Game Boy under PyBoy, by its CPU's cycles."""

from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

from tracer import engine
from tracer.adapters import require
from tracer.adapters.attached import AttachedCpu
from tracer.profiler import Profiler, recorder_of
from tracer.symbols import Symbols

__all__ = ["attach"]

_DOUBLE_SPEED = 8_388_608
_VERSION = "2.8.1"
"""The one whose objects engine/binding/guest/pyboy_tap.c knows."""


def attach(
    pyboy: Any,
    profiler: Profiler,
    symbols: Symbols | Mapping[int, str] | None = None,
    **options: Any,
) -> AttachedCpu:
    """Follows `pyboy` until `detach()`. `options` go to GuestCpu."""
    require("pyboy")
    if (found := version("pyboy")) != _VERSION:
        remedy = f"pip install pyboy=={_VERSION}"
        raise ValueError(f"the adapter fits PyBoy {_VERSION}, and this is {found}: {remedy}")
    return _PyBoyCpu(pyboy, profiler, symbols=symbols, **options)


class _PyBoyCpu(AttachedCpu):
    def __init__(self, pyboy: Any, profiler: Profiler, **options: Any) -> None:
        self._memory = pyboy.memory
        self._ticks: Callable[[], int] = pyboy._cycles
        super().__init__(profiler, lambda: self._ticks(), architecture="sm83", **options)
        self.map_bank(0x4000, 0x8000, 1)  # Only to say that banks are known: the tap reads them.
        try:
            clock = recorder_of(profiler).guest_clock
            is_fast = clock is not None and clock.hz == _DOUBLE_SPEED
            tap = engine.PyBoyTap(self, pyboy, profiler.vsync, self._loaded, is_fast)
            self._ticks = tap.ticks
            self.on_detach(tap.remove)
        except Exception:
            self.detach()
            raise

    def _read_code(self, address: int, count: int) -> Sequence[int]:
        return [self._memory[address + offset & 0xFFFF] for offset in range(count)]

    def _loaded(self, before: int, after: int) -> None:
        self.reset(*(() if self.now() is None else (before, after)))
