"""Joins the recorder's block hook to unicorn."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from tracer.adapters.attached import AttachedCpu
from tracer.adapters.unicorn import hooks
from tracer.adapters.unicorn.registers import Registers
from tracer.architectures import it_block_end
from tracer.profiler import Profiler, recorder_of

OnBlock: TypeAlias = Callable[[int, int, bool], None]
"""Takes a block's address and size, and whether unicorn has just translated it."""


class BlockCpu(AttachedCpu):
    """The hook follows the guest in C, and calls `on_block` for a block that it cannot take alone.

    That is a block that is new, one after a stop or a return from an interrupt, and one that an
    alarm asks for.
    """

    def __init__(
        self,
        uc: Any,
        profiler: Profiler,
        on_block: OnBlock,
        count_memory: bool = False,
        **options: Any,
    ) -> None:
        self._registers = registers = Registers(uc)
        self._runs: list[int] = []
        """The OS thread of each emu_start that is known to be under way."""
        counts_time = recorder_of(profiler).guest_clock is not None
        if options.get("spans") and not counts_time:
            raise ValueError("spans under unicorn count instructions, and so need a CycleClock")
        architecture = registers.architecture
        if count_memory and architecture.delay_slots:
            raise ValueError(
                "memory cannot be counted on MIPS, as unicorn's hook breaks delay slots"
            )
        super().__init__(profiler, self._count_executed, architecture=architecture, **options)
        assert self._describer
        self._describer.counts_blocks, self._inner_lows = counts_time, self._describer.inner_lows
        self._emulator, self._take_block = uc, on_block
        self._inspected: set[tuple[int, int]] = set()
        self._hooked: set[int] = set()
        stop = partial(hooks.stop_with, uc)
        native = self._block_hook(registers.for_c(), bool(count_memory), self._on_any_block, stop)
        self._native = hooks.NativeHooks(uc, *native, self)
        self._handles = self._native.add_for_blocks(count_memory)
        later = hooks.LaterHooks(uc)
        uc.ctl_flush_tb()  # Code that is already translated would never call the hook.
        self.on_detach(lambda: hooks.remove_hooks(uc, self._handles, self if self._runs else None))
        if later.moved:
            self.on_detach(later.restore)
            self.patch(uc, "hook_del", later.delete)

    def _on_any_block(self, address: int, size: int, translated: bool) -> None:
        if (address, size) in self._inspected or not self._hook_inner_lows(address, size):
            self._take_block(address, size, translated)

    def _hook_inner_lows(self, address: int, size: int) -> bool:
        """Has the stack pointer read inside a block, where nothing else tells how low it goes.

        Returns whether the block is to begin again, as its translation lacks the new hooks.
        """
        self._inspected.add((address, size))
        registers, uc = self._registers, self._emulator
        start = address | registers.mode()
        block = list(registers.architecture.decode(registers.code, start, size))
        if not (new := set(self._inner_lows(address, block)) - self._hooked):
            return False
        self._hooked |= new
        self._handles += map(self._native.add_for_inner_sp, new)
        uc.ctl_remove_cache(address, address + size)
        if hooks.has_block_hooks(uc) or (start & 1 and it_block_end(registers.code, address)):
            return False  # The host would see the block twice, or unicorn would not stop.
        registers.write(registers.pc, start)
        return True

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
