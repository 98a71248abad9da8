"""Takes a Cortex-M's exceptions, returns from them and sleeps, and reports that to the profiler.

unicorn runs an access to a device again if the PC is set during it. So an exception that a register
makes pending is taken as the next block begins, which the barrier after such a write makes at once.
"""

from collections.abc import Callable
from typing import NamedTuple

from unicorn import arm_const as arm

from tracer.adapters.unicorn import DrivenCpu, Registers
from tracer.architectures import find_architecture
from tracer.emulators.bare_metal.cortex_m import nvic as exceptions
from tracer.emulators.bare_metal.cortex_m import system as scb
from tracer.emulators.bare_metal.cortex_m.stacking import RETURNS_TO_THREAD, SPSEL, Stacking
from tracer.emulators.bare_metal.cortex_m.systick import NEVER
from tracer.emulators.bare_metal.cortex_m.tasks import Tasks
from tracer.emulators.bare_metal.names import Names
from tracer.emulators.bare_metal.program import Program
from tracer.emulators.emulation import Ending, Outcome

INTERRUPTS = {
    **find_architecture("cortex-m").interrupts,
    **{n: f"IRQ {n - 16}" for n in range(exceptions.FIRST_IRQ, exceptions.EXCEPTIONS)},
}
_UNMASKED, _SIGNALS, _CHANGED_STACK = 1, 2, 4
"""The reasons to watch a block. It follows CPSIE or a write to a mask, holds SEV, or follows a
write to CONTROL or PSP. unicorn ends a block at each such write."""
_MSR_WATCHES = {9: _CHANGED_STACK, 20: _CHANGED_STACK, 16: _UNMASKED, 17: _UNMASKED, 19: _UNMASKED}
_SEV = b"\x40\xbf", b"\xaf\xf3\x04\x80"
_LAUNCH_BLOCKS = 8
"""How soon after moving to the process stack a kernel jumps to its first task."""
_SLEEPONEXIT, _SEVONPEND = 2, 16
_FORCED = 1 << 30
_SVC, _EXCEPTION_EXIT = 2, 8
"""These are QEMU's numbers for what the CPU raises, as are the keys of _FAULTS."""


class _Fault(NamedTuple):
    number: int
    cause: str
    register: int
    bit: int


_UNDEFINED = _Fault(exceptions.USAGE_FAULT, "invalid instruction", scb.CFSR, 16)
_BAD_RETURN = _Fault(exceptions.USAGE_FAULT, "an invalid exception return", scb.CFSR, 18)
_MASKED_SVC = _Fault(exceptions.SVCALL, "an SVC that its priority masks", scb.HFSR, 30)
_FAULTS = {
    3: _Fault(exceptions.MEM_MANAGE, "a jump to memory that holds no code", scb.CFSR, 0),
    4: _Fault(exceptions.USAGE_FAULT, "an unaligned access", scb.CFSR, 24),
    7: _Fault(exceptions.HARD_FAULT, "a breakpoint", scb.HFSR, 31),
    17: _Fault(exceptions.USAGE_FAULT, "a coprocessor's instruction", scb.CFSR, 19),
    18: _Fault(exceptions.USAGE_FAULT, "a jump to an address without the Thumb bit", scb.CFSR, 17),
    19: _Fault(exceptions.USAGE_FAULT, "a stack overflow", scb.CFSR, 20),
}
_FAULTS[22] = _FAULTS[4]


class Core:
    def __init__(
        self,
        cpu: DrivenCpu,
        registers: Registers,
        program: Program,
        names: Names,
        output: Callable[[bytes], None],
    ) -> None:
        """`output` takes the ITM's text."""
        self._cpu, self._registers, self._program, self._names = cpu, registers, program, names
        self._system = system = scb.System(program, output)
        self._nvic, self._systick = system.nvic, system.systick
        self._stacking = Stacking(registers)
        self.tasks = Tasks(cpu, registers, program, names)
        self._crashes: dict[int, Ending] = {}
        """For each fault that is being handled, the ending if its handler never returns."""
        self._has_event = False
        self._launch_blocks = 0
        self._block_end = 0
        self.timer_reads = 0
        self.sleeps_on_exit = False
        """Whether a handler has just returned, and the guest wants to sleep until the next."""

    @property
    def crash(self) -> Ending | None:
        return next(iter(self._crashes.values()), None)

    @property
    def handler(self) -> str | None:
        """The name of the exception that is being handled."""
        return INTERRUPTS[self._nvic.active[-1]] if self._nvic.active else None

    def alarm(self) -> tuple[int, int]:
        """Returns when `attend` is next needed, and the watches that need it sooner."""
        watching = _SIGNALS if self.tasks.switches else _SIGNALS | _CHANGED_STACK
        if self._nvic.pending and (number := self._preempting()):
            if self._nvic.passes(number, *self._stacking.masks()):
                return 0, watching
            watching |= _UNMASKED
        return 0 if self._launch_blocks else self._systick.due, watching

    def watch_for(self, address: int, size: int) -> int:
        """Returns the reasons to see a new block again. One too many costs only time."""
        before = self._registers.code(address - 4, 4) if self._program.is_code(address - 4) else b""
        code = self._registers.code(address, size)
        watch = _SIGNALS * any(code.startswith(_SEV, at) for at in range(0, size, 2))
        if before[3:] == b"\xb6" and before[2] & 0xF0 == 0x60:
            return watch | _UNMASKED
        is_msr = before[1:2] == b"\xf3" and before[0] & 0xF0 == 0x80 and before[3] & 0xF0 == 0x80
        return watch | _MSR_WATCHES.get(before[2], 0) if is_msr else watch

    def before_block(self, address: int, size: int) -> None:
        """Some kernels start their first task with no exception, by a jump on its stack."""
        if not self._launch_blocks:
            self._block_end = address + size
            return
        self._launch_blocks -= 1
        end, self._block_end = self._block_end, address + size
        if self._names.is_entry(address):
            self._launch_blocks = 0
            if self._registers.return_address() != end:
                self._cpu.stop_at(None)
                self.tasks.start(address, self._now())

    def attend(self, address: int, watch: int, now: int) -> bool:
        """Takes an exception before the block at `address`, if one is due. Returns whether."""
        self._systick.advance(now)
        if number := self._ready():
            self._cpu.stop_at(address)
            self._enter(number, now)
            return True
        self._has_event |= bool(watch & _SIGNALS)
        if watch & _CHANGED_STACK and not self.tasks.switches and not self._nvic.active:
            on_process_stack = self._registers.read(arm.UC_ARM_REG_CONTROL) & SPSEL
            self._launch_blocks = _LAUNCH_BLOCKS if on_process_stack else 0
        return False

    def can_be_interrupted(self) -> bool:
        ticks = self._systick.due != NEVER and self._can_take(exceptions.SYSTICK)
        return ticks or bool(self._ready())

    def wakes_at(self, now: int, for_event: bool) -> int | None:
        """Returns when a WFI or a WFE that begins now is over, or None for never."""
        nvic = self._nvic
        self._systick.advance(now)
        if for_event and self._has_event:
            self._has_event = False
            return now
        primask, *masks = self._stacking.masks()
        primask &= for_event  # It keeps an interrupt from being taken, and not from ending a WFI.
        for number, time in (nvic.first_pending(), now), (exceptions.SYSTICK, self._systick.due):
            wakes = nvic.preempts_handlers(number) and nvic.passes(number, primask, *masks)
            signals = for_event and self._system.stored[scb.SCR] & _SEVONPEND
            if number and time != NEVER and (wakes or (signals and not nvic.pending >> number & 1)):
                return time
        return None

    def read(self, offset: int, size: int, now: int) -> int:
        self._systick.advance(now)
        self.timer_reads += self._system.is_running_timer(offset & ~3)
        return self._system.read(offset & ~3, now) >> 8 * (offset & 3) & (1 << 8 * size) - 1

    def write(self, offset: int, size: int, value: int, now: int) -> None:
        self._systick.advance(now)
        shift, mask = 8 * (offset & 3), (1 << 8 * size) - 1
        try:
            self._system.write(offset & ~3, (value & mask) << shift, mask << shift, now)
        except scb.ResetRequest:
            pc = self._registers.read(self._registers.pc)
            raise self._names.ending("asked for a reset", pc, Outcome.FINISHED) from None

    def on_exception(self, raised: int | None, pc: int) -> None:
        """The CPU has raised that, by QEMU's number. None is for an undefined instruction."""
        self._cpu.stop_at(None if raised == _EXCEPTION_EXIT else pc)
        now = self._now()
        self._systick.advance(now)
        if raised == _EXCEPTION_EXIT:
            self._leave(pc | 1, now)
        elif raised == _SVC and self._can_take(exceptions.SVCALL):
            self._nvic.pending |= 1 << exceptions.SVCALL
            self._enter(self._ready(), now)
        elif raised == _SVC:
            self._fault(_MASKED_SVC, pc - 2, now)
        elif raised is None and not self._registers.read(arm.UC_ARM_REG_EPSR) >> 24 & 1:
            self._fault(_FAULTS[18], pc, now)
        else:
            self._fault(_FAULTS.get(raised or 0, _UNDEFINED), pc, now)

    def _now(self) -> int:
        return self._cpu.set_alarm(0, 0)

    def _preempting(self) -> int:
        number = self._nvic.first_pending()
        return number if number and self._nvic.preempts_handlers(number) else 0

    def _ready(self) -> int:
        """Returns the pending exception that can be taken now, or 0."""
        number = self._nvic.pending and self._preempting()
        return number if number and self._nvic.passes(number, *self._stacking.masks()) else 0

    def _can_take(self, number: int) -> bool:
        nvic = self._nvic
        return nvic.preempts_handlers(number) and nvic.passes(number, *self._stacking.masks())

    def _vector(self, number: int) -> int:
        """A chip shows its flash at 0 too, so a VTOR of 0 may mean the program's own table."""
        for table in self._system.stored[scb.VTOR], self._program.vector_table:
            if table is not None and (table or self._program.vector_table is not None):
                handler = self._registers.word_at(table + 4 * number)
                if handler or table:
                    return handler
        return 0

    def _enter(self, number: int, now: int, exc_return: int = 0) -> None:
        """With `exc_return`, the frame of the handler that has just ended serves again."""
        nvic, handler = self._nvic, self._vector(number)
        if not handler & 1:
            cause = f"took {INTERRUPTS[number]}, for which its vector table has no handler"
            raise self._names.ending(cause, self._registers.read(self._registers.pc))
        if not exc_return:
            pc = self._registers.read(self._registers.pc)
            frame, exc_return = self._stacking.push()
            if exc_return & RETURNS_TO_THREAD:
                self.tasks.suspend(frame, pc)
        nvic.pending &= ~(1 << number)
        nvic.active.append(number)
        self._launch_blocks = 0
        self._stacking.run_handler(number, handler, exc_return)
        self._cpu.interrupt(number, handler, now)

    def _leave(self, exc_return: int, now: int) -> None:
        nvic, to_thread = self._nvic, bool(exc_return & RETURNS_TO_THREAD)
        if not nvic.active or to_thread != (len(nvic.active) == 1):
            self._fault(_BAD_RETURN, exc_return, now)
            return
        number = nvic.active.pop()
        self._crashes.pop(number, None)
        self._has_event = True
        if number != exceptions.NMI:
            self._registers.write(arm.UC_ARM_REG_FAULTMASK, 0)
        self._cpu.leave_handler(now)
        if following := self._ready():
            self._stacking.drop_floats()
            self._enter(following, now, exc_return)
            return
        frame, pc = self._stacking.pop(exc_return)
        if to_thread:
            self.tasks.resume(frame, pc, now)
            self.sleeps_on_exit = bool(self._system.stored[scb.SCR] & _SLEEPONEXIT)

    def _fault(self, fault: _Fault, pc: int, now: int) -> None:
        """A fault that is disabled, or not urgent enough to be taken, escalates to HardFault."""
        number, stored, name = fault.number, self._system.stored, INTERRUPTS[fault.number]
        stored[fault.register] = stored.get(fault.register, 0) | 1 << fault.bit
        enabled = self._nvic.enabled >> number & 1
        if number != exceptions.HARD_FAULT and not (enabled and self._can_take(number)):
            baseline = self._program.core in ("m0", "m23")  # These have no other fault.
            number = exceptions.HARD_FAULT
            name = "HardFault" if baseline else f"HardFault (an escalated {name})"
            stored[scb.HFSR] = stored.get(scb.HFSR, 0) | _FORCED
        if fault is _FAULTS[18] or not self._program.is_code(pc):  # The caller tells more.
            pc = self._registers.return_address() or pc
        ending = self._names.ending(f"took a {name}: it failed with {fault.cause}", pc)
        handler = self._vector(number)
        if not (self._can_take(number) and handler & 1 and self._program.is_code(handler)):
            raise ending
        self._crashes[number] = ending
        self._enter(number, now)
