"""Tells an RTOS's tasks apart by where their exception frames lie, and names them."""

import struct
from collections import Counter
from typing import NamedTuple

from tracer.adapters.unicorn import DrivenCpu, Registers
from tracer.emulators.bare_metal.cortex_m.stacking import LARGEST_FRAME
from tracer.emulators.bare_metal.names import Names
from tracer.emulators.bare_metal.program import Program

_TCB_WORDS = 192
"""How far into a FreeRTOS task's control block its list items may lie, after its MPU settings."""
_LONGEST_NAME = 64


class _Suspended(NamedTuple):
    name: str
    frame: int
    pc: int


class Tasks:
    def __init__(
        self, cpu: DrivenCpu, registers: Registers, program: Program, names: Names
    ) -> None:
        self._cpu, self._registers, self._names = cpu, registers, names
        self._current_tcb = program.symbols.get("pxCurrentTCB")
        self._running = _Suspended("Main", 0, 0)
        self._suspended: dict[int, _Suspended] = {}
        """By the address of the frame."""
        self._threads: dict[tuple[str, int], str] = {}
        """By a task's name and first stack pointer. One that is created again gets its thread."""
        self._namesakes = Counter(["Main"])
        self.switches = 0

    def suspend(self, frame: int, pc: int) -> None:
        """An exception has stacked the running task."""
        self._running = _Suspended(self._running.name, frame, pc)

    def resume(self, frame: int, pc: int, now: int) -> None:
        """The last handler has returned to `pc`, through the frame at that address."""
        left = task = self._running
        if frame != left.frame:
            found = self._suspended.pop(frame, None)
            moved = abs(frame - left.frame) <= LARGEST_FRAME and not self._names.is_entry(pc)
            if found or not moved:
                self._suspended[left.frame] = left
                if found is None or (found.pc != pc and self._names.is_entry(pc)):
                    self.start(pc, now)
                    return
                self._switch(task := found, now)
        if pc != task.pc:
            self._cpu.continue_at(pc, now)

    def start(self, entry: int, now: int) -> None:
        routine = self._names.routine_at(entry)
        name = self._name_in_freertos() or (routine.name if routine else hex(entry))
        key = name, self._registers.read(self._registers.sp)
        if key not in self._threads:
            self._namesakes[name] += 1
            count = self._namesakes[name]
            self._threads[key] = f"{name} ({count})" if count > 1 else name
        self._switch(_Suspended(self._threads[key], 0, entry), now)
        self._cpu.continue_at(entry, now, afresh=True)

    def _switch(self, task: _Suspended, now: int) -> None:
        self._running = task
        self.switches += 1
        self._cpu.switch_task(task.name, now)

    def _name_in_freertos(self) -> str | None:
        """A control block has two list items that point back at it, and then a priority, a stack
        and the name. That holds in each configuration, and needs no debug information."""
        read = self._registers.code
        if self._current_tcb is None:
            return None
        tcb = int.from_bytes(read(self._current_tcb, 4), "little")
        words = struct.iter_unpack("<I", read(tcb, 4 * _TCB_WORDS) if tcb else b"")
        owners = [4 * index for index, (word,) in enumerate(words) if word == tcb]
        if len(owners) < 2:
            return None
        has_check_words = owners[1] - owners[0] >= 28
        name = read(tcb + owners[1] + 16 + 4 * has_check_words, _LONGEST_NAME)
        return name.partition(b"\0")[0].decode(errors="replace")
