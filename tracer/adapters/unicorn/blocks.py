"""Joins the recorder's block hook to unicorn."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from tracer.adapters.attached import AttachedCpu
from tracer.adapters.unicorn import hooks
from tracer.adapters.unicorn.registers import Registers
from tracer.profiler import Profiler

OnBlock: TypeAlias = Callable[[int, int, bool], None]
"""Takes a block's address and size, and whether unicorn has just translated it."""


class BlockCpu(AttachedCpu):
    """The hook follows the guest in C, and calls `on_block` for a block that it cannot take alone.

    That is a block that is new, one after a stop or a return from an interrupt, and one that an
    alarm asks for.
    """

    def __init__(self, uc: Any, profiler: Profiler, on_block: OnBlock, **options: Any) -> None:
        self._registers = registers = Registers(uc)
        self._runs: list[int] = []
        """The OS thread of each emu_start that is known to be under way."""
        architecture = registers.architecture
        super().__init__(profiler, self._count_executed, architecture=architecture, **options)
        stop = partial(hooks.stop_with, uc)
        native = self._block_hook(registers.reader, registers.sp, registers.wide, on_block, stop)
        assert native
        handles = hooks.add_native_hooks(uc, native, self)
        later = hooks.LaterHooks(uc)
        uc.ctl_flush_tb()  # Code that is already translated would never call the hook.
        self.on_detach(lambda: hooks.remove_hooks(uc, handles, self if self._runs else None))
        if later.moved:
            self.on_detach(later.restore)
            self.patch(uc, "hook_del", later.delete)

    def _read_code(self, address: int, count: int) -> Sequence[int]:
        return self._registers.code(address, count)


class DrivenCpu(BlockCpu):
    """For a machine that reports all that it does to its guest, so that nothing is guessed."""

    @property
    def is_halted(self) -> bool:
        """Whether the last instruction that was counted waits for an interrupt."""
        return self._position[2]

    def begin_block(self, address: int, size: int, translated: bool, watch: int) -> int:
        """`on_block` must call this. Returns the instructions that have run before the block.

        `watch` has a bit for each reason that `set_alarm` may give to see this block again.
        """
        registers = self._registers
        sp = registers.read(registers.sp)
        return self._enter(address | registers.mode(), size, sp, translated, watch)

    def set_alarm(self, instructions: int, watching: int) -> int:
        """Sends `on_block` each block from that count on, and each with a bit of `watching`.

        Returns the instructions that have run before the running block.
        """
        return self._set_alarm(instructions, watching)

    def stop_at(self, pc: int | None) -> int:
        """Counts the running block as far as `pc`. Returns how many of its bytes did not run.

        With None it counts the whole block, and the caller reports where that has led.
        """
        return self._stop(pc, self._registers.read(self._registers.sp))

    def leave_handler(self, now: int) -> None:
        """Ends the interrupt, also from a routine that its handler has called."""
        self._unwind(1, now)
        self.end_interrupt(now)

    def continue_at(self, pc: int, now: int, afresh: bool = False) -> None:
        """The guest goes on where its own code did not lead. `afresh` closes its frames first."""
        if afresh:
            self._unwind(1, now)
        self._land(pc, self._registers.read(self._registers.sp), now)
