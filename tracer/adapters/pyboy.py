"""Profiles a Game Boy under PyBoy, by its CPU's cycles."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from tracer import engine
from tracer.adapters.attached import AttachedCpu
from tracer.adapters.extras import require
from tracer.profiler import Profiler
from tracer.symbols import Symbols

__all__ = ["attach"]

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
        super().__init__(profiler, pyboy._cycles, architecture="sm83", **options)
        self.map_bank(0x4000, 0x8000, 1)  # Only to say that banks are known: the tap reads them.
        try:
            self.on_detach(engine.PyBoyTap(self, pyboy, profiler.vsync, self._loaded).remove)
        except Exception:
            self.detach()
            raise

    def _read_code(self, address: int, count: int) -> Sequence[int]:
        return [self._memory[address + place & 0xFFFF] for place in range(count)]

    def _loaded(self, before: int, after: int) -> None:
        self.reset(*(() if self.now() is None else (before, after)))
