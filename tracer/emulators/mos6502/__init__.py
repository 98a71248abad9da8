"""A bare 6502 under py65, and the demo that runs on it."""

from tracer.emulators.mos6502.assembler import assemble
from tracer.emulators.mos6502.demo import profile_demo
from tracer.emulators.mos6502.machine import Machine, load_image

__all__ = ["Machine", "assemble", "load_image", "profile_demo"]
