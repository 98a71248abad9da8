"""PyBoy, set up to run a ROM and change no file."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from formats import FormatError
from tracer import adapters
from tracer.adapters import AttachedCpu, require
from tracer.emulators.emulation import Ending, Outcome
from tracer.emulators.game_boy.buttons import Presses
from tracer.profiler import Profiler


class GameBoy:
    def __init__(self, rom: str, state: str | None, presses: Presses) -> None:
        require("pyboy")
        with warnings.catch_warnings(action="ignore"):  # SDL says where it has come from.
            from pyboy import PyBoy

        self._presses, self._frames = presses, 0
        image = io.BytesIO(Path(rom).read_bytes())
        try:
            self._pyboy = PyBoy(image, window="null", log_level="CRITICAL", sound_volume=0)
        except Exception as error:  # PyBoy raises many kinds.
            raise FormatError(f"{rom}: PyBoy cannot run it: {error}") from error
        self._pyboy.set_emulation_speed(0)
        if state is not None:
            saved = io.BytesIO(Path(state).read_bytes())
            try:
                self._pyboy.load_state(saved)
            except Exception as error:
                raise FormatError(
                    f"{state}: PyBoy cannot load it as a save state: {error}"
                ) from error
        self._start = self._pyboy._cycles()

    def attach(self, profiler: Profiler, **options: Any) -> AttachedCpu:
        return adapters.pyboy.attach(self._pyboy, profiler, **options)

    def run_for(self, limit: int, progress: Callable[[int], None]) -> Ending:
        while self._frames < limit:
            progress(self._frames)
            for button, frames in self._presses.get(self._frames, ()):
                self._pyboy.button(button, frames)
            self._pyboy.tick(1, False, False)
            self._frames += 1
        pc = self._pyboy.register_file.PC
        return Ending(f"the program was still running at ${pc:04X}", Outcome.AT_LIMIT)

    def spent(self) -> str:
        return f"{self._frames:,} video frames of {self._pyboy._cycles() - self._start:,} cycles"
