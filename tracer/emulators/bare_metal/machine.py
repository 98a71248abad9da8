"""Runs a program, or one of its functions, and tells how that ended."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import unicorn
from unicorn import x86_const
from unicorn.unicorn_py3.unicorn import UcError

from tracer.adapters import AttachedCpu
from tracer.adapters.unicorn import DrivenCpu, Registers, stop_with
from tracer.architectures import signed
from tracer.emulators.bare_metal import semihosting, targets
from tracer.emulators.bare_metal.cortex_m import INTERRUPTS, Core
from tracer.emulators.bare_metal.counters import Counters
from tracer.emulators.bare_metal.devices import Devices
from tracer.emulators.bare_metal.memory import PAGE, Memory
from tracer.emulators.bare_metal.names import Names
from tracer.emulators.bare_metal.program import Program
from tracer.emulators.bare_metal.trials import way_out
from tracer.emulators.bare_metal.waits import DeviceWait, Waits
from tracer.emulators.emulation import Ending, Outcome, Streams, exit_with
from tracer.profiler import Profiler, recorder_of
from tracer.symbols import Symbols

_STRIDE = 10_000_000
"""Instructions between looks at the progress bar, at signals and for a loop that cannot end."""
_LONGEST_BLOCK = 512
_READS_BETWEEN_PROBES = 1 << 12
_ARGUMENT_ROOM = 256
_LINUX_EXITS = 60, 231
_SYSTEM_BUS, _SYSTEM_BUS_SIZE = 0xE000_0000, 0x1_0000


class Setup(NamedTuple):
    argv: Sequence[str]
    """With `call`, what follows the program's name are the function's arguments."""
    call: str | None
    until: str | None
    hz: float
    devices: Mapping[int, int]
    uarts: Sequence[int]


class BareMetal:
    _cpu: DrivenCpu

    def __init__(
        self, program: Program, symbols: Symbols | None, streams: Streams, setup: Setup
    ) -> None:
        self._program, self._streams, self._call = program, streams, setup.call
        self._names = names = Names(program, symbols)
        self._target = target = targets.TARGETS[program.architecture]
        self._uc = uc = targets.new_cpu(program)
        self._registers = registers = Registers(uc)
        self._memory = memory = Memory(uc, program, [*setup.devices, *setup.uarts])
        values = {memory.physical(address): value for address, value in setup.devices.items()}
        uarts = [memory.physical(address) for address in setup.uarts]
        self._devices = Devices(values, uarts, target.order, self._output, self._on_polling)
        memory.map_devices(self._read_device, self._write_device)
        self._host = semihosting.Semihosting(
            uc, program.word, setup.argv, streams, memory.layout, self._clock, setup.hz
        )
        self._core: Core | None = None
        self._counters = Counters(uc, registers, program, self._clock, setup.hz)
        self._waits = Waits(uc, registers, memory, self._devices, names, self._counters)
        self._watches: dict[int, int] = {}
        """Of each block that has run, the core's reasons to see it again."""
        self._progress: Callable[[int], None] = lambda done: None
        self._due = self._watching = self._next_look = self._last_look = self._idle = 0
        self._system_reads = 0
        self._has_aborted = self._is_over = False
        self._code_mask = ~registers.architecture.mode_bit
        exits = [] if setup.until is None else [names.address_of(setup.until) & self._code_mask]
        self._until = exits
        sp, self._start = program.reset or (memory.top - _ARGUMENT_ROOM, program.entry)
        if setup.call is not None:
            sp, self._start = memory.top - _ARGUMENT_ROOM, names.address_of(setup.call)
        arguments = [names.number(text) for text in setup.argv[1:] if setup.call is not None]
        targets.prepare_call(uc, registers, program, self._start, arguments, sp, memory.top)
        targets.prepare_thread(uc, program, memory)
        uc.ctl_exits_enabled(True)
        uc.ctl_set_exits([memory.top, *exits])
        uc.hook_add(unicorn.UC_HOOK_INTR, self._on_exception)
        if program.architecture == "x86-64":
            uc.hook_add(unicorn.UC_HOOK_INSN, self._on_syscall, aux1=x86_const.UC_X86_INS_SYSCALL)

    def attach(self, profiler: Profiler, **options: Any) -> AttachedCpu:
        options |= {"interrupts": INTERRUPTS} if self._program.core else {}
        self._cpu = cpu = DrivenCpu(
            self._uc, profiler, self._on_block, entry=self._start, **options
        )
        if self._program.core:
            core = Core(cpu, self._registers, self._program, self._names, self._output)
            self._core = self._waits.core = core
        count = recorder_of(profiler).count
        cpu.on_detach(lambda: count("device_accesses", self._devices.absent.total()))
        return cpu

    def run_for(self, limit: int, progress: Callable[[int], None]) -> Ending:
        self._progress, self._last_look = progress, limit - _LONGEST_BLOCK
        self._next_look = min(_STRIDE, self._last_look)
        usual_hook = sys.unraisablehook

        def keep_signal(lost: Any) -> None:
            """A signal's exception can arise in a callback before unicorn has begun to guard it."""
            if isinstance(lost.exc_value, KeyboardInterrupt):
                stop_with(self._uc, lost.exc_value)
            else:
                usual_hook(lost)

        sys.unraisablehook = keep_signal
        try:
            ending = self._run(limit)
        finally:
            sys.unraisablehook = usual_hook
        if self._core and self._core.crash and not str(ending).endswith("exited with status 0"):
            ending = self._core.crash
        elif self._has_aborted:
            ending = Ending(f"the program called abort, and then {ending}", Outcome.BROKEN)
        if ending.outcome is Outcome.BROKEN and (awaited := self._waits.long_awaited) is not None:
            hint = f"it had waited in vain for the device at {awaited:#x} (see --device)"
            ending = Ending(f"{ending}; {hint}", Outcome.BROKEN)
        return ending

    def spent(self) -> str:
        absent = self._devices.absent
        busiest = ", ".join(f"{address:#x}" for address, _ in absent.most_common(3))
        idle = f", {self._idle:,} more idle" if self._idle else ""
        devices = f" and {absent.total():,} accesses to absent devices (most to {busiest})"
        done = (self._cpu.now() or 0) - self._idle
        return f"{done:,} instructions{idle}{devices if absent else ''}"

    def _run(self, limit: int) -> Ending:
        pc = self._start
        try:
            try:
                while (now := self._schedule()) < limit:
                    self._run_from(pc, now, limit)
                    pc = self._pc() | self._registers.mode()
                if self._waits.is_polling:
                    raise DeviceWait
            finally:
                self._cpu.stop_at(self._pc())
        except DeviceWait:
            return self._device_wait()
        except Ending as ending:
            return ending
        waits = self._pc() in self._waits.spins or self._idle * 2 > limit
        state = "waiting for its next interrupt" if waits else "still running"
        return Ending(
            f"the program was {state}, in {self._names.describe(self._pc())}", Outcome.AT_LIMIT
        )

    def _run_from(self, pc: int, now: int, limit: int) -> None:
        """Counting instructions slows unicorn, so it does so only for the last few."""
        counted = now >= self._last_look
        if counted and self._next_look <= limit:
            self._next_look = limit + _STRIDE
            self._uc.ctl_flush_tb()
            self._schedule()
        try:
            self._uc.emu_start(pc, 0, count=limit - now if counted else 0)
        except UcError as error:
            if error.errno == unicorn.UC_ERR_FETCH_PROT and self._memory.allow_code():
                return
            if not self._serve():  # On some architectures, a semihosting call looks like an error.
                self._on_error(error, limit)
            return
        pc = self._pc()
        self._cpu.stop_at(None if pc == self._memory.top else pc)
        if pc == self._memory.top:
            result = signed(self._registers.read(self._target.result), 8 * self._program.word)
            raise Ending(f"{self._call or 'the program'} returned {result}")
        if pc in self._until:
            raise Ending(f"the program reached {self._names.describe(pc)}")
        if self._core and self._core.sleeps_on_exit:
            self._core.sleeps_on_exit = False
            if not self._sleep(False, limit):
                raise self._names.ending("waits for an interrupt", pc, Outcome.FINISHED)
        elif self._cpu.is_halted or not self._core:  # RISC-V's WFI does not end its block.
            self._sleep(False, limit)

    def _on_error(self, error: UcError, limit: int) -> None:
        """unicorn also reports WFE and YIELD as invalid, once it has run them."""
        pc, invalid = self._pc(), error.errno == unicorn.UC_ERR_INSN_INVALID
        has_run = not self._cpu.stop_at(pc)
        hint = invalid and has_run and targets.hint_before(self._registers, pc)
        if hint == "wfe":
            self._sleep(True, limit)
        elif hint:
            return
        elif self._core and (invalid or error.errno == unicorn.UC_ERR_EXCEPTION):
            self._core.on_exception(None, pc)
        else:
            raise self._names.ending(f"failed with {str(error).partition(' (')[0].lower()}", pc)

    def _sleep(self, for_event: bool, limit: int) -> bool:
        """Returns whether anything ends the wait. If not, the guest goes on as if something had."""
        now = self._schedule()
        woken = self._core.wakes_at(now, for_event) if self._core else None
        if woken is not None and woken > now:
            self._cpu.halt(now)
            self._cpu.resume(min(woken, limit))
            self._idle += min(woken, limit) - now
            self._waits.cancel_probe()
        else:
            self._waits.on_sleepless_halt(self._pc(), now, woken is None)
        return woken is not None

    def _schedule(self) -> int:
        """Sets the alarm for whatever comes next, and returns the time."""
        due, self._watching = self._core.alarm() if self._core else (self._next_look, 0)
        self._due = 0 if self._waits.needs_each_block else min(due, self._next_look)
        return self._cpu.set_alarm(self._due, self._watching)

    def _clock(self) -> int:
        return self._cpu.set_alarm(self._due, self._watching)

    def _on_block(self, address: int, size: int, translated: bool) -> None:
        core, watch = self._core, self._watches.get(address)
        if translated or watch is None:
            watch = self._watches[address] = core.watch_for(address, size) if core else 0
            self._waits.inspect(address, size)
            self._has_aborted |= self._program.symbols.get("abort", -1) & self._code_mask == address
        if core:
            core.before_block(address, size)
        now = self._cpu.begin_block(address, size, translated, watch)
        if now >= self._due or watch & self._watching or address in self._waits.spins:
            self._attend(address, size, watch, now)
            self._schedule()

    def _attend(self, address: int, size: int, watch: int, now: int) -> None:
        core = self._core
        if now >= self._next_look:
            if now >= self._last_look:
                self._uc.emu_stop()
                return
            self._progress(now)
            self._next_look = min(now + _STRIDE, self._last_look)
            self._waits.begin_probe()
        self._waits.check(address, size)
        if core and core.attend(address, watch, now):
            self._waits.cancel_probe()

    def _device_wait(self) -> Ending:
        """Detaches the profiler, so that it sees none of the trials."""
        devices, registers, pc = self._devices, self._registers, self._pc()
        self._cpu.detach()
        self._is_over, self._waits.long_awaited, absent = True, None, devices.absent.copy()
        polled = list(devices.polled)
        constants = [registers.read(each) for each in self._target.arguments]
        values = way_out(self._uc, pc | registers.mode(), devices, constants)
        devices.absent = absent
        flags = " ".join(f"--device {address:#x}={value:#x}" for address, value in values.items())
        address = next(iter(values), polled[-1] if polled else 0)
        cause = f"is stuck waiting for the device at {address:#x}, in {self._names.describe(pc)}"
        hint = flags or f"--device {address:#x}=VALUE"
        return Ending(f"the program {cause}; try {hint}", Outcome.BROKEN)

    def _read_device(self, uc: Any, offset: int, size: int, start: int) -> int:
        address = start + offset
        on_bus = self._core and 0 <= address - _SYSTEM_BUS < _SYSTEM_BUS_SIZE
        if not (self._core and on_bus) or self._devices.value_at(address, size) is not None:
            return self._devices.read(address, size)
        self._system_reads += 1
        if not self._system_reads % _READS_BETWEEN_PROBES:
            self._waits.begin_probe()
            self._schedule()
        return self._core.read(address - _SYSTEM_BUS, size, self._clock())

    def _write_device(self, uc: Any, offset: int, size: int, value: int, start: int) -> None:
        address = start + offset
        if self._is_over:
            return
        if self._core and 0 <= address - _SYSTEM_BUS < _SYSTEM_BUS_SIZE:
            self._core.write(address - _SYSTEM_BUS, size, value, self._clock())
            self._schedule()
            return
        self._devices.write(address, value)
        sp = self._registers.read(self._registers.sp)
        if abs(address - self._memory.physical(sp)) < PAGE and address in self._devices.absent:
            raise self._names.ending(
                f"has its stack at {sp:#x}, where it names no memory", self._pc()
            )

    def _on_polling(self) -> None:
        if not self._is_over:
            self._waits.on_polling(self._clock())
            self._schedule()

    def _output(self, data: bytes) -> None:
        self._waits.exchanges += 1
        stream = self._streams(1)
        stream.write(data)
        stream.flush()

    def _on_exception(self, uc: Any, number: int, _: None) -> None:
        core = self._core
        if self._is_over:
            uc.emu_stop()
        elif core and not (number == targets.ARM_BREAKPOINT and self._serve()):
            core.on_exception(number, self._pc())
            self._waits.cancel_probe()
            self._schedule()
            if core.sleeps_on_exit:
                uc.emu_stop()
        elif not core and not self._serve():
            name = self._target.exceptions.get(number, f"exception {number}")
            pc = self._pc() - self._target.exception_skew
            if not self._counters.finish_trapped(pc):
                raise self._names.ending(f"raised {name}, which nothing here handles", pc)

    def _serve(self) -> bool:
        """Serves a semihosting call, and returns whether the guest has made one."""
        registers = self._registers
        after = semihosting.call_ends_at(registers.code, self._program.architecture, self._pc())
        if after is not None:
            self._waits.exchanges += 1
            first, second = map(registers.read, self._target.arguments[:2])
            registers.write(self._target.result, self._host.serve(first, second))
            registers.write(registers.pc, after | registers.mode())
        return after is not None

    def _on_syscall(self, uc: Any, _: None) -> None:
        if self._is_over:
            uc.emu_stop()
        elif self._registers.read(self._target.result) in _LINUX_EXITS:
            raise exit_with(self._registers.read(self._target.arguments[0]))
        else:
            raise self._names.ending("made a system call, which needs Qiling", self._pc())

    def _pc(self) -> int:
        return self._registers.read(self._registers.pc)
