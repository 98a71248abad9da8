"""A CPU under unicorn, with memory and no devices, that runs an ELF file."""

from tracer.adapters import require

require("unicorn")

from tracer.emulators.bare_metal.machine import BareMetal  # noqa: E402
from tracer.emulators.bare_metal.program import load_program  # noqa: E402

__all__ = ["BareMetal", "load_program"]
