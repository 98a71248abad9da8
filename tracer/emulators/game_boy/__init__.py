"""A Game Boy under PyBoy, without a window, and the script of its buttons."""

from tracer.emulators.game_boy.buttons import read_buttons
from tracer.emulators.game_boy.machine import GameBoy

__all__ = ["GameBoy", "read_buttons"]
