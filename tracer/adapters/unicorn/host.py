"""Sees what the host does to a guest under unicorn.

The block hook follows the guest's own flow. It cannot see the host start a run, set the PC or
restore a context, so those calls are wrapped. Each counts the running block as far as it has got,
and sends the next block here, where it is explained.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tracer.adapters.unicorn.contexts import ContextCpu
from tracer.architectures import it_block_end
from tracer.engine import Flow, unpatched
from tracer.profiler import Profiler

_ARM_ACCESS = re.compile(r"v?(?:ld|st|push|pop)|tb[bh]")


class UnicornCpu(ContextCpu):
    def __init__(self, uc: Any, profiler: Profiler, **options: Any) -> None:
        self._uc = uc
        self._needs_resync = self._run_begins = True
        self._rest: tuple[int, int] | None = None
        """The address and size of what is left of a block, which runs on unless the PC is set."""
        self._seen_pc: int | None = None
        self._seen_sp = 0
        self._late_jump: tuple[int, int | None] | None = None
        """A PC that was set inside an IT block, and where unicorn will act on it, if anywhere."""
        self._announced: tuple[int, bytes] | None = None
        """A block that unicorn may announce again before it runs it, and the registers then."""
        super().__init__(uc, profiler, self._on_block, **options)
        self._settle_by(self._catch_up)
        self.patch(uc, "emu_start", partial(self._run, uc.emu_start))
        self.patch(uc, "reg_write", partial(self._write, uc.reg_write))
        self.patch(uc, "reg_write_batch", partial(self._write_all, uc.reg_write_batch))
        self.patch(uc, "context_restore", partial(self._restore, uc.context_restore))

    def _run(self, emu_start: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        self._registers.refuse_other_encodings(args[0] if args else kwargs.get("begin", 0), 0)
        self._catch_up()
        outer, self._rest = self._rest, None
        saved, nested, position = self._saved, bool(self._runs), self._position
        self._run_begins = True
        self._runs.append(unpatched.threads.get_ident())
        try:
            emu_start(*args, **kwargs)
        finally:
            try:
                self._catch_up()
            finally:
                self._runs.pop()
            self._seen_pc = self._registers.read(self._registers.pc)
            if self._rest and self._has_halted(self._seen_pc):
                self.halt(self.now())
            self._rest, self._late_jump = outer, None
            if nested and self._position[0] == position[0]:
                self._unwind(position[1], self.now())
                self._saved, self._run_begins = saved, False

    def _has_halted(self, pc: int) -> bool:
        """RISC-V's WFI ends the run in the middle of its block."""
        registers, architecture = self._registers, self._registers.architecture
        before = architecture.decode(registers.code, pc - 4, 4)
        return architecture.name.startswith("riscv") and any(i.flow is Flow.HALT for i in before)

    def _write(self, reg_write: Callable[..., None], reg_id: int, value: Any) -> None:
        self._before_write(reg_id, value)
        reg_write(reg_id, value)

    def _write_all(self, reg_write_batch: Callable[..., None], reg_data: Sequence[Any]) -> None:
        for reg_id, value in reg_data:
            self._before_write(reg_id, value)
        reg_write_batch(reg_data)

    def _before_write(self, register: int, value: Any) -> None:
        """The last block's ending is followed with the registers that the guest left."""
        if register in self._registers.stack_names:
            self._catch_up()
        elif register in self._registers.pc_names:
            self._catch_up()
            self._late_jump = self._jump_from_it_block(value)
            if self._late_jump is None:
                self._rest = None

    def _jump_from_it_block(self, target: int) -> tuple[int, int | None] | None:
        """unicorn runs on to the end of an IT block. It then notices the new PC at the next access
        to memory, unless a hook or the block's end has overwritten it by then."""
        if not (self._runs and self._rest and self._rest[0] & 1):
            return None
        registers, (start, size) = self._registers, self._rest
        it_end = it_block_end(registers.code, address := start & ~1)
        if it_end is None:
            return None
        for instruction in registers.architecture.decode(registers.code, start, size):
            address += instruction.size
            if address > it_end and _ARM_ACCESS.match(instruction.text):
                return target & ~1, address
        return target & ~1, None

    def _restore(self, context_restore: Callable[[Any], None], context: Any) -> None:
        self._catch_up()
        context_restore(context)
        self._seen_pc = self._registers.read(self._registers.pc)

    def _catch_up(self) -> None:
        """Follows the guest up to where it stands, if this is one of its hooks."""
        if (
            not self._runs
            or self._runs[-1] != unpatched.threads.get_ident()
            or (self._needs_resync and not self._rest)
        ):
            return
        registers = self._registers
        pc, sp = registers.read(registers.pc), registers.read(registers.sp)
        late = self._late_jump
        if self._needs_resync and (pc == self._seen_pc or (late and pc == late[0])):
            return
        self._run_rest()
        self._stop_at(pc, sp)

    def _stop_at(self, pc: int, sp: int) -> None:
        self._needs_resync, self._seen_pc, self._seen_sp = True, pc, sp
        size = self._stop(pc, sp)
        self._rest = (pc | self._registers.mode(), size) if size else None
        self._save_context(pc, sp)

    def _run_rest(self) -> None:
        if rest := self._rest:
            self._rest = self._saved = None
            self._needs_resync = False
            self._enter(*rest, self._seen_sp, False, 0)

    def _on_block(self, address: int, size: int, translated: bool) -> None:
        registers = self._registers
        registers.refuse_other_encodings(address, size)
        sp, rest = registers.read(registers.sp), self._rest
        late, self._late_jump = self._late_jump, None
        announced, self._announced = self._announced, None
        if announced and announced == (address, self._state()):
            self._rest = None
        self._run_rest()
        if late and rest:
            is_inside = 0 < address - (rest[0] & ~1) < rest[1]
            if address == late[0] and late[1] is not None:
                self._stop_at(late[1], sp)
                self._rest = None
            elif is_inside:
                self._stop_at(address, sp)
                self._rest = None
            else:
                self._announced = address, self._state()
        if self._needs_resync:
            if registers.read(registers.pc) != address:  # An earlier hook has set it.
                return
            run_begins, self._run_begins = self._run_begins, False
            self._explain(address, sp, run_begins)
            self._needs_resync = False
        self._enter(address | registers.mode(), size, sp, translated, 0)
        if self._interrupted and not self._position[0]:  # An instruction has ended the interrupt.
            self._resume_task(address, sp)
        if self._announced:
            self._stop_at(address, sp)

    def _state(self) -> bytes:
        state: bytes = self._uc.context_save().__getstate__()[0]
        return state
