"""The machines that `emulate` and `demo` run. Each is slow to import, so none is imported here."""

from tracer.emulators.emulation import Emulation, Ending, Outcome, Streams

__all__ = ["Emulation", "Ending", "Outcome", "Streams", "bare_metal", "game_boy", "mos6502"]
