"""Works out what it means when the host sends a guest somewhere: a call, a handler or a task."""

from collections import deque
from typing import Any, NamedTuple

from tracer.adapters.unicorn.blocks import BlockCpu, OnBlock
from tracer.profiler import Profiler

_EXCEPTION_RETURN = 0xFFFF_FF00
_FRAME_SIZE = 112
"""The most that a host pushes to enter a handler, and so how far off a saved `sp` may be."""
_OWN_STACK = (1 << 61) - 1
"""As a call's stack pointer, this keeps the frames below it open wherever the real one goes."""
_MOST_CONTEXTS = 64
_MOST_TASKS = 256


class SavedContext(NamedTuple):
    """Where the guest was when the host took over."""

    pc: int
    sp: int
    privilege: int
    interrupts: int
    depth: int

    def is_near(self, sp: int) -> bool:
        return abs(self.sp - sp) <= _FRAME_SIZE


class ContextCpu(BlockCpu):
    def __init__(self, uc: Any, profiler: Profiler, on_block: OnBlock, **options: Any) -> None:
        self._saved: SavedContext | None = None
        """The context that the host has last taken the guest from."""
        self._outer = deque[SavedContext](maxlen=_MOST_CONTEXTS)
        """Those that were left for a call from the host, or for a nested interrupt."""
        self._interrupted: SavedContext | None = None
        self._parked: dict[str, SavedContext | None] = {}
        """The context of each task that is not running."""
        self._task: str = options.get("name", "Main")
        self._names_tasks = True
        self._handler: int | None = None
        """That of an interrupt which has been reported, and has not begun."""
        self._in_unreported_handler = False
        self._entry, self._called = options.get("entry"), set[int]()
        super().__init__(uc, profiler, on_block, **options)

    def interrupt(
        self, code: int, handler: int, now: int | None = None, sp: int | None = None
    ) -> None:
        self._catch_up()
        saved, self._saved = self._saved, None
        interrupts, _, _, after_handler = self._position
        if saved and interrupts:
            self._outer.append(saved)
        elif not (self._interrupted and after_handler):  # Else one handler follows another.
            self._interrupted = saved
        super().interrupt(code, handler, now, sp)
        self._handler = handler if isinstance(handler, int) else None

    def switch_task(self, name: str, now: int | None = None) -> None:
        self._catch_up()
        self._names_tasks, name = False, str(name)
        if name != self._task and not self._position[0]:
            self._parked[self._task] = self._saved
            self._saved = self._parked.pop(name, None)
        self._task = name
        super().switch_task(name, now)

    def _catch_up(self) -> None:
        """Follows the guest up to where it stands."""
        raise NotImplementedError

    def _save_context(self, pc: int, sp: int) -> None:
        self._saved = SavedContext(pc, sp, self._registers.privilege(), *self._position[:2])

    def _explain(self, address: int, sp: int, run_begins: bool) -> None:
        """Reports how the guest has come to `address`."""
        registers, saved = self._registers, self._saved
        handler, self._handler = self._handler, None
        if handler is not None and handler | 1 == address | 1:
            return
        if saved and (saved.pc, saved.sp) == (address, sp) and not self._interrupted:
            self._saved = None
            return
        number = registers.exception()
        in_handler = number and (registers.return_address() or 0) >= _EXCEPTION_RETURN
        if in_handler and not any(each and each.pc == address for each in (saved, *self._outer)):
            self.interrupt(number, address, self.now())
            self._handler, self._in_unreported_handler = None, True
            return
        while self._in_unreported_handler and not number and self._position[0]:
            self.end_interrupt(self.now())
        self._in_unreported_handler &= bool(number)
        if self._resume_task(address, sp) or self._go_back(address, sp):
            pass
        elif saved and self._is_handler(address, sp, saved, run_begins):
            self._outer.append(saved)
            self._call_from_host(address, _OWN_STACK, saved.pc, True, self.now())
        elif run_begins and self._is_entry(address):
            self._call(address, sp)
        else:
            self._land(address, sp, self.now())
        self._saved = None

    def _is_handler(self, address: int, sp: int, saved: SavedContext, run_begins: bool) -> bool:
        """Whether the host has entered a handler without a report. It may have its own stack."""
        if self._registers.has_trapped(address, saved.privilege):
            return True
        return not run_begins and sp > saved.sp + _FRAME_SIZE and self._is_entry(address)

    def _is_entry(self, address: int) -> bool:
        interrupts, depth = self._position[:2]
        if isinstance(self._entry, int) and self._entry | 1 == address | 1 and depth == 1:
            return False  # It is the outermost frame already.
        if routine := self._symbols and self._symbols.routine_at(address):
            return routine.start == address
        return address in self._called or len(self._runs) > 1 or (depth == 1 and not interrupts)

    def _call(self, address: int, sp: int) -> None:
        if self._saved:
            self._outer.append(self._saved)
        self._called.add(address)
        registers, nested = self._registers, len(self._runs) > 1
        sp += registers.architecture.pushed
        self._call_from_host(address, sp, registers.return_address(), nested, self.now())

    def _go_back(self, address: int, sp: int) -> bool:
        """Goes on from an earlier context, and returns whether this is one."""
        interrupts, depth = self._position[:2]
        for saved in reversed(self._outer):
            deeper = (interrupts, depth) >= (saved.interrupts, saved.depth)
            if saved.pc == address and saved.is_near(sp) and deeper:
                self._outer.remove(saved)
                for _ in range(interrupts - saved.interrupts):
                    self.end_interrupt(self.now())
                self._unwind(saved.depth, self.now())
                self._land(address, sp, self.now())
                return True
        return False

    def _resume_task(self, address: int, sp: int) -> bool:
        """Returns whether a handler has just gone back to `address`. Another stack is a task."""
        interrupts, _, _, after_handler = self._position
        left = self._interrupted
        if left is None or (interrupts and left.pc != address):
            return False
        self._interrupted = None
        if left.pc == address and left.is_near(sp):
            for _ in range(interrupts):
                self.end_interrupt(self.now())
            return True
        if not self._names_tasks or not after_handler or left.is_near(sp):
            return False
        self._parked[self._task] = left
        parked = self._parked.items()
        name = next((n for n, at in parked if at and at.pc == address and at.is_near(sp)), None)
        if name is None and len(self._parked) >= _MOST_TASKS:
            return False
        self._task = name or f"Task {len(self._parked)}"
        super().switch_task(self._task, self.now())
        if name is None:
            self._land(address, sp, self.now())
        return True
