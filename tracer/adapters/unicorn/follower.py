"""Follows what the host does to a guest under unicorn.

The engine's block hook follows the guest's own flow. It cannot see the host start a run, set the PC
or restore a context, so those calls are wrapped. Each counts the running block as far as it has
got, and sets the CPU adrift: the next block comes here, to be explained.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tracer.adapters.unicorn.blocks import BlockCpu
from tracer.engine import unpatched
from tracer.profiler import Profiler

_EXCEPTION_RETURN = 0xFFFF_FF00
_FRAME_SIZE = 112
"""The most that a host pushes to enter a handler, and so how far off a stand's `sp` may be."""
_MOST_STANDS = 64
_MOST_TASKS = 256


class _Stand(NamedTuple):
    """Where the guest was when the host took over."""

    pc: int
    sp: int
    interrupts: int
    depth: int

    def is_near(self, sp: int) -> bool:
        return abs(self.sp - sp) <= _FRAME_SIZE


class UnicornCpu(BlockCpu):
    def __init__(self, uc: Any, profiler: Profiler, **options: Any) -> None:
        self._adrift = self._run_begins = True
        self._stand: _Stand | None = None
        self._rest: tuple[int, int] | None = None
        """The address and size of what is left of a block, which runs on unless the PC is set."""
        self._seen_pc: int | None = None
        self._stands = deque[_Stand](maxlen=_MOST_STANDS)
        """Those that were left for a call from the host, or for a nested interrupt."""
        self._handler: int | None = None
        """That of an interrupt which has been reported, and has not begun."""
        self._unreported = False
        self._interrupted: _Stand | None = None
        self._task: str | None = options.get("name", "Main")
        """None once the program names its tasks itself."""
        self._parked: dict[str, _Stand] = {}
        self._entry, self._called = options.get("entry"), set[int]()
        super().__init__(uc, profiler, self._on_block, **options)
        self._settle_by(self._settle)
        self.patch(uc, "emu_start", partial(self._run, uc.emu_start))
        self.patch(uc, "reg_write", partial(self._write, uc.reg_write))
        self.patch(uc, "reg_write_batch", partial(self._write_all, uc.reg_write_batch))
        self.patch(uc, "context_restore", partial(self._restore, uc.context_restore))

    def interrupt(
        self, code: int, handler: int, now: int | None = None, sp: int | None = None
    ) -> None:
        self._settle()
        self._leave_for_handler()
        super().interrupt(code, handler, now, sp)
        self._handler = handler if isinstance(handler, int) else None

    def switch_task(self, name: str, now: int | None = None) -> None:
        self._task = None
        super().switch_task(name, now)

    def _run(self, emu_start: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        self._settle()
        outer, self._rest = self._rest, None
        stand, nested, position = self._stand, bool(self._runs), self._position
        self._run_begins = True
        self._runs.append(unpatched.threads.get_ident())
        try:
            emu_start(*args, **kwargs)
        finally:
            try:
                self._settle()
            finally:
                self._runs.pop()
            self._rest, self._seen_pc = outer, self._registers.read(self._registers.pc)
            if nested and self._position[0] == position[0]:
                self._unwind(position[1], self.now())
                self._stand, self._run_begins = stand, False

    def _write(self, reg_write: Callable[..., None], reg_id: int, value: Any) -> None:
        self._before_write(reg_id)
        reg_write(reg_id, value)

    def _write_all(self, reg_write_batch: Callable[..., None], reg_data: Sequence[Any]) -> None:
        for reg_id, _ in reg_data:
            self._before_write(reg_id)
        reg_write_batch(reg_data)

    def _before_write(self, register: int) -> None:
        """The last block's ending is followed with the registers that the guest left."""
        if register in self._registers.pc_names:
            self._settle()
            self._rest = None
        elif register == self._registers.sp:
            self._settle()

    def _restore(self, context_restore: Callable[[Any], None], context: Any) -> None:
        self._settle()
        context_restore(context)
        self._seen_pc = self._registers.read(self._registers.pc)

    def _settle(self) -> None:
        """Follows the guest up to where it stands, if this is one of its hooks."""
        if (
            not self._runs
            or self._runs[-1] != unpatched.threads.get_ident()
            or (self._adrift and not self._rest)
        ):
            return
        registers = self._registers
        pc, sp = registers.read(registers.pc), registers.read(registers.sp)
        if self._adrift and pc == self._seen_pc:
            return
        self._run_rest()
        self._adrift, self._seen_pc = True, pc
        size = self._stop(pc, sp)
        self._rest = (pc | registers.mode(), size) if size else None
        self._stand = _Stand(pc, sp, *self._position[:2])

    def _run_rest(self) -> None:
        if rest := self._rest:
            self._rest = self._stand = None
            self._adrift = False
            self._enter(*rest, 0, False, 0)

    def _on_block(self, address: int, size: int, translated: bool) -> None:
        registers = self._registers
        sp = registers.read(registers.sp)
        self._run_rest()
        if self._adrift:
            if registers.read(registers.pc) != address:  # An earlier hook has set it.
                return
            self._explain(address, sp)
            self._adrift = False
        self._enter(address | registers.mode(), size, sp, translated, 0)
        if self._interrupted and not self._position[0]:  # An instruction has ended the interrupt.
            self._resume_task(address, sp)

    def _explain(self, address: int, sp: int) -> None:
        """Tells the engine how the guest has come to `address`."""
        registers, stand = self._registers, self._stand
        handler, self._handler = self._handler, None
        begins, self._run_begins = self._run_begins, False
        if handler is not None and handler | 1 == address | 1:
            return
        if stand and (stand.pc, stand.sp) == (address, sp) and not self._interrupted:
            self._stand = None
            return
        number = registers.exception()
        in_handler = number and (registers.return_address() or 0) >= _EXCEPTION_RETURN
        if in_handler and not any(each and each.pc == address for each in (stand, *self._stands)):
            self.interrupt(number, address, self.now())
            self._handler, self._unreported = None, True
            return
        while self._unreported and not number and self._position[0]:
            self.end_interrupt(self.now())
        self._unreported &= bool(number)
        if self._resume_task(address, sp) or self._go_back(address, sp):
            pass
        elif begins and self._is_entry(address):
            self._call(address, sp)
        else:
            self._land(address, sp, self.now())
        self._stand = None

    def _is_entry(self, address: int) -> bool:
        interrupts, depth = self._position[:2]
        if isinstance(self._entry, int) and self._entry | 1 == address | 1 and depth == 1:
            return False  # It is the outermost frame already.
        if routine := self._symbols and self._symbols.routine_at(address):
            return routine.start == address
        return address in self._called or len(self._runs) > 1 or (depth == 1 and not interrupts)

    def _call(self, address: int, sp: int) -> None:
        if self._stand:
            self._stands.append(self._stand)
        self._called.add(address)
        registers, nested = self._registers, len(self._runs) > 1
        sp += registers.architecture.pushed
        self._call_from_host(address, sp, registers.return_address(), nested, self.now())

    def _go_back(self, address: int, sp: int) -> bool:
        """Goes on from an earlier stand, if this is one."""
        interrupts, depth = self._position[:2]
        for stand in reversed(self._stands):
            deeper = (interrupts, depth) >= (stand.interrupts, stand.depth)
            if stand.pc == address and stand.is_near(sp) and deeper:
                self._stands.remove(stand)
                for _ in range(interrupts - stand.interrupts):
                    self.end_interrupt(self.now())
                self._unwind(stand.depth, self.now())
                self._land(address, sp, self.now())
                return True
        return False

    def _leave_for_handler(self) -> None:
        stand, self._stand = self._stand, None
        interrupts, _, _, after_handler = self._position
        if stand and interrupts:
            self._stands.append(stand)
        elif not (self._interrupted and after_handler):  # Else one handler follows another.
            self._interrupted = stand

    def _resume_task(self, address: int, sp: int) -> bool:
        """Whether a handler has just returned to `address`. Another stack is another task."""
        interrupts, _, _, after_handler = self._position
        left = self._interrupted
        if left is None or (interrupts and left.pc != address):
            return False
        self._interrupted = None
        if left.pc == address and left.is_near(sp):
            for _ in range(interrupts):
                self.end_interrupt(self.now())
            return True
        if self._task is None or not after_handler or left.is_near(sp):
            return False
        self._parked[self._task] = left
        known = (name for name, at in self._parked.items() if at.pc == address and at.is_near(sp))
        name = next(known, None)
        if name is None and len(self._parked) >= _MOST_TASKS:
            return False
        self._task = name or f"Task {len(self._parked)}"
        super().switch_task(self._task, self.now())
        if name is None:
            self._land(address, sp, self.now())
        return True
