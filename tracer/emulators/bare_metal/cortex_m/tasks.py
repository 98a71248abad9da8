"""Tells an RTOS's tasks apart by where their exception frames lie, and names them."""

import struct
from collections import Counter
from typing import NamedTuple

from unicorn import arm_const as arm

from tracer.adapters.unicorn import DrivenCpu, Registers
from tracer.emulators.bare_metal.cortex_m.stacking import LARGEST_FRAME
from tracer.emulators.bare_metal.names import Names
from tracer.emulators.bare_metal.program import Program

_TCB_WORDS = 192
"""How far into a FreeRTOS task's control block its list items may lie, after its MPU settings."""
_LONGEST_NAME = 64
_THREADX_ID, _THREADX_NAME = 0x54485244, 40
"""The first word of a ThreadX control block, and the offset of its name's address."""
_RTX_RUNNING, _RTX_ID, _RTX_NAME = 20, 0xF1, 4
"""The offset of the running thread in `osRtxInfo`, the first byte of its control block, and the
offset of its name's address."""


class _Suspended(NamedTuple):
    name: str
    frame: int
    pc: int


class Tasks:
    def __init__(
        self, cpu: DrivenCpu, registers: Registers, program: Program, names: Names
    ) -> None:
        self._cpu, self._registers, self._names = cpu, registers, names
        self._symbols = program.symbols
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
        name = self._name_in_freertos() or self._name_in_threadx() or self._name_in_rtx()
        name = name or self._name_of_entry(entry)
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

    def _name_of_entry(self, entry: int) -> str:
        routine = self._names.routine_at(entry)
        if routine and routine.name == "osThreadEntry":  # RTX starts every thread through this.
            entry = self._registers.read(arm.UC_ARM_REG_R1) & ~1
            routine = self._names.routine_at(entry)
        return routine.name if routine else hex(entry)

    def _name_in_freertos(self) -> str | None:
        """A control block has two list items that point back at it, and then a priority, a stack
        and the name. That holds in each configuration, and needs no debug information."""
        tcb = self._pointer_in("pxCurrentTCB")
        words = struct.iter_unpack("<I", self._registers.code(tcb, 4 * _TCB_WORDS) if tcb else b"")
        owners = [4 * index for index, (word,) in enumerate(words) if word == tcb]
        if len(owners) < 2:
            return None
        has_check_words = owners[1] - owners[0] >= 28
        return self._text(tcb + owners[1] + 16 + 4 * has_check_words)

    def _name_in_threadx(self) -> str | None:
        block = self._pointer_in("_tx_thread_current_ptr")
        if not block or self._word(block) != _THREADX_ID:
            return None
        return self._text(self._word(block + _THREADX_NAME))

    def _name_in_rtx(self) -> str | None:
        block = self._pointer_in("osRtxInfo", _RTX_RUNNING)
        if not block or self._word(block) & 0xFF != _RTX_ID:
            return None
        return self._text(self._word(block + _RTX_NAME))

    def _pointer_in(self, variable: str, offset: int = 0) -> int:
        """Returns 0 if the program has no such variable."""
        address = self._symbols.get(variable)
        return 0 if address is None else self._word(address + offset)

    def _word(self, address: int) -> int:
        return int.from_bytes(self._registers.code(address, 4), "little")

    def _text(self, address: int) -> str:
        text = self._registers.code(address, _LONGEST_NAME) if address else b""
        return text.partition(b"\0")[0].decode(errors="replace")
