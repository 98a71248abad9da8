"""A CPU under unicorn, with memory and no vendor's devices, that runs an ELF file."""

from tracer.adapters import require

require("unicorn")

from tracer.emulators.bare_metal.machine import BareMetal, Setup  # noqa: E402
from tracer.emulators.bare_metal.program import load_program  # noqa: E402

__all__ = ["BareMetal", "Setup", "load_program"]
