"""Runs a program, or one of its functions, and tells how that ended."""

from collections.abc import Callable, Sequence
from typing import Any

import unicorn
from unicorn import x86_const
from unicorn.mips_const import UC_MIPS_REG_T9
from unicorn.unicorn_py3.unicorn import UcError

from tracer.adapters import AttachedCpu
from tracer.adapters.unicorn import Registers, UnicornCpu
from tracer.architectures import signed
from tracer.emulators.bare_metal import semihosting
from tracer.emulators.bare_metal.memory import Memory
from tracer.emulators.bare_metal.program import Program
from tracer.emulators.bare_metal.targets import TARGETS, new_cpu
from tracer.emulators.emulation import Exit, Streams
from tracer.engine import Flow
from tracer.profiler import Internals, Profiler
from tracer.symbols import Symbols, address_of

_STRIDE = 10_000_000
"""Instructions between looks at the progress bar and at Ctrl-C."""
_LONGEST_BLOCK = 512
_IDLE_LOOP = 100
"""The most instructions between two WFIs that are taken as doing nothing."""
_ARGUMENT_ROOM = 256
_LINUX_EXITS = 60, 231


class BareMetal:
    _cpu: UnicornCpu

    def __init__(
        self,
        program: Program,
        symbols: Symbols | None,
        streams: Streams,
        call: str | None,
        until: str | None,
        argv: Sequence[str],
    ) -> None:
        """With `call`, what follows the program's name in `argv` are the function's arguments."""
        self._program, self._symbols, self._call = program, symbols, call
        self._target = TARGETS[program.architecture]
        self._uc = uc = new_cpu(program)
        self._registers = registers = Registers(uc)
        self._word = 8 if registers.wide else 4
        self._memory = Memory(uc, program, lambda: registers.read(registers.sp), self._end)
        self._host = semihosting.Semihosting(uc, self._word, argv, streams, self._memory.layout)
        self._ending: str | None = None
        self._top = self._memory.top
        self._until = None if until is None else self._address_of(until) & ~self._mode_bit
        sp, self._start = program.vectors() or (self._top - _ARGUMENT_ROOM, program.entry)
        if call is not None:
            sp, self._start = self._top - _ARGUMENT_ROOM, self._address_of(call)
        self._prepare_call(sp, [] if call is None else [self._number(text) for text in argv[1:]])
        uc.ctl_exits_enabled(True)
        uc.ctl_set_exits([self._top, *[self._until] * (until is not None)])
        uc.hook_add(unicorn.UC_HOOK_EDGE_GENERATED, self._on_translation)
        uc.hook_add(unicorn.UC_HOOK_INTR, self._on_exception)
        if program.architecture == "x86-64":
            uc.hook_add(unicorn.UC_HOOK_INSN, self._on_syscall, aux1=x86_const.UC_X86_INS_SYSCALL)

    def attach(self, profiler: Profiler, **options: Any) -> AttachedCpu:
        self._cpu = cpu = UnicornCpu(self._uc, profiler, entry=self._start, **options)
        count = Internals(profiler).count
        cpu.on_detach(lambda: count("device_accesses", self._memory.accesses.total()))
        return cpu

    def run_for(self, limit: int, progress: Callable[[int], None]) -> str | None:
        """Counting instructions slows unicorn, so it does so only for the last few."""
        pc, context, waiting = self._start, self._uc.context_save(), None
        while self._ending is None and (done := self._done()) < limit:
            progress(done)
            counted = limit - done <= _LONGEST_BLOCK
            if counted:
                self._uc.ctl_flush_tb()
            else:
                alarm = min(done + _STRIDE, limit - _LONGEST_BLOCK)
                self._cpu.set_alarm(alarm, self._uc.emu_stop)
            self._run_from(pc, limit - done if counted else 0)
            pc = self._pc() | self._registers.mode()
            if self._cpu.halted:  # No interrupt will come. It may go on, but not in a circle.
                self._uc.context_update(context)
                before, waiting = waiting, context.__getstate__()[0]
                if before == waiting and self._done() - done <= _IDLE_LOOP:
                    self._end("waits for an interrupt")
        return self._ending

    def spent(self) -> str:
        accesses = self._memory.accesses
        busiest = ", ".join(f"{address:#x}" for address, _ in accesses.most_common(3))
        devices = f" and {accesses.total():,} accesses to absent devices (most to {busiest})"
        return f"{self._done():,} instructions{devices if accesses else ''}"

    @property
    def _mode_bit(self) -> int:
        return self._registers.architecture.mode_bit

    def _done(self) -> int:
        return self._cpu.now() or 0

    def _pc(self) -> int:
        return self._registers.read(self._registers.pc)

    def _address_of(self, name: str) -> int:
        """Of a symbol, or of a number."""
        address = self._program.symbols.get(name)
        if address is None and self._symbols:
            plain = address_of(self._symbols, name)
            thumb = plain is not None and plain | self._mode_bit in self._program.symbols.values()
            address = plain and plain | self._mode_bit * thumb
        if address is None and name[:1].isdigit():
            address = self._number(name)
        if address is None or not self._program.is_code(address):
            raise ValueError(f"the program has no code named {name!r}")
        return address | (self._program.architecture == "cortex-m")

    def _number(self, text: str) -> int:
        try:
            return int(text, 0) % (1 << 8 * self._word)
        except ValueError:
            raise ValueError(f"{text!r} is not a whole number, such as 12 or 0x2000") from None

    def _prepare_call(self, sp: int, arguments: list[int]) -> None:
        """So that the code returns to the top of our own stack."""
        uc, registers, in_registers = self._uc, self._registers, self._target.arguments
        if len(arguments) > (len(in_registers) or 8):
            raise ValueError(f"--call takes at most {len(in_registers) or 8} arguments here")
        for register, value in zip(in_registers, arguments, strict=False):
            uc.reg_write(register, value)
        if registers.link is None:
            stacked = [self._top, *([] if in_registers else arguments)]
            sp -= self._word
            uc.mem_write(sp, b"".join(n.to_bytes(self._word, self._target.order) for n in stacked))
        else:
            uc.reg_write(registers.link, self._top | self._start & self._mode_bit)
        if self._target.arch == unicorn.UC_ARCH_MIPS:
            uc.reg_write(UC_MIPS_REG_T9, self._start)
        uc.reg_write(registers.sp, sp)

    def _run_from(self, pc: int, count: int) -> None:
        try:
            try:
                self._uc.emu_start(pc, 0, count=count)
            except UcError:  # On some architectures, that is what a semihosting call does.
                if not self._serve():
                    raise
        except Exit as end:
            self._ending = str(end)
        except UcError as error:
            self._end(f"failed with {str(error).partition(' (')[0].lower()}")
        if self._ending is None and self._pc() == self._top:
            result = signed(self._registers.read(self._target.result), 8 * self._word)
            self._ending = f"{self._call or 'the program'} returned {result}"
        elif self._ending is None and self._pc() == self._until:
            self._ending = f"the program reached {self._place(self._pc())}"

    def _end(self, cause: str, pc: int | None = None) -> None:
        place = self._place(self._pc() if pc is None else pc)
        self._ending = self._ending or f"the program {cause}, in {place}"
        self._uc.emu_stop()

    def _place(self, pc: int) -> str:
        routine = self._symbols.routine_at(pc) if self._symbols else None
        line = self._symbols.line_at(pc) if self._symbols else None
        where = f"{line[0]}:{line[1]}, {pc:#x}" if line else hex(pc)
        return f"{routine.name} ({where})" if routine else where

    def _on_translation(self, uc: Any, block: Any, *_: object) -> None:
        architecture = self._registers.architecture
        if block.icount <= 1 + architecture.delay_slots and block.size and block.pc != self._until:
            start = block.pc | self._registers.mode()
            first = next(architecture.decode(self._registers.code, start, block.size), None)
            if first and first[2:5] == (Flow.JUMP, block.pc, False):
                self._end("waits for ever", block.pc)

    def _on_exception(self, uc: Any, number: int, _: None) -> None:
        if not self._serve():
            self._end(f"raised exception {number}, which nothing here handles")

    def _serve(self) -> bool:
        after = semihosting.call_ends_at(
            self._registers.code, self._program.architecture, self._pc()
        )
        if after is not None:
            first, second = map(self._registers.read, self._target.arguments[:2])
            self._uc.reg_write(self._target.result, self._host.serve(first, second))
            self._uc.reg_write(self._registers.pc, after | self._registers.mode())
        return after is not None

    def _on_syscall(self, uc: Any, _: None) -> None:
        if self._registers.read(self._target.result) in _LINUX_EXITS:
            raise Exit(self._registers.read(self._target.arguments[0]))
        self._end("made a system call, which needs Qiling")
