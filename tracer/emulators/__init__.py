"""The machines that `emulate` and `demo` run. Each is slow to import, so none is imported here."""

from tracer.emulators.emulation import Emulation, Streams

__all__ = ["Emulation", "Streams", "bare_metal", "game_boy", "mos6502"]
