"""What every Cortex-M has around its CPU, after the Armv6-M, Armv7-M and Armv8-M manuals."""

from tracer.emulators.bare_metal.cortex_m.core import INTERRUPTS, Core

__all__ = ["INTERRUPTS", "Core"]
