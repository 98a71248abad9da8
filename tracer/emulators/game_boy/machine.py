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

_ILLEGAL = bytes.fromhex("d3 db dd e3 e4 eb ec ed f4 fc fd")


class GameBoy:
    def __init__(self, rom: str, state: str | None, presses: Presses) -> None:
        require("pyboy")
        with warnings.catch_warnings(action="ignore"):  # SDL says where it has come from.
            from pyboy import PyBoy

        self._presses, self._frames, self._last_pc = presses, 0, 0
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
            if crash := self._crash():
                return crash
        pc = self._pyboy.register_file.PC
        return Ending(f"the program was still running at ${pc:04X}", Outcome.AT_LIMIT)

    def _crash(self) -> Ending | None:
        """An illegal opcode locks the CPU. Erased memory is RST $38, which may call itself."""
        pc = self._pyboy.register_file.PC
        opcode = self._pyboy.memory[pc]
        if opcode in _ILLEGAL and pc == self._last_pc:
            cause = f"reached the illegal opcode ${opcode:02X}"
        elif (pc, opcode) == (0x38, 0xFF):
            cause = "crashed into an endless RST $38"
        else:
            self._last_pc = pc
            return None
        return Ending(f"the program {cause} at ${pc:04X}", Outcome.BROKEN)

    def spent(self) -> str:
        return f"{self._frames:,} video frames of {self._pyboy._cycles() - self._start:,} cycles"
