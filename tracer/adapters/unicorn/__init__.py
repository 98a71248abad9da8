"""Profiles code under unicorn. A tick is an instruction."""

from collections.abc import Mapping
from typing import Any

from tracer.adapters import require
from tracer.profiler import Profiler
from tracer.symbols import Symbols

require("unicorn")

from tracer.adapters.unicorn.blocks import DrivenCpu  # noqa: E402
from tracer.adapters.unicorn.hooks import add_tlb_hook, stop_with  # noqa: E402
from tracer.adapters.unicorn.host import UnicornCpu  # noqa: E402
from tracer.adapters.unicorn.registers import Registers  # noqa: E402

__all__ = ["DrivenCpu", "Registers", "UnicornCpu", "add_tlb_hook", "attach", "stop_with"]


def attach(
    uc: Any, profiler: Profiler, symbols: Symbols | Mapping[int, str] | None = None, **options: Any
) -> UnicornCpu:
    """Follows `uc` until `detach()`. `options` go to GuestCpu."""
    return UnicornCpu(uc, profiler, symbols=symbols, **options)
