"""A program in QEMU's user mode: its threads, its children and its signals."""

from collections import defaultdict, deque
from itertools import count
from typing import Any, NamedTuple

from tracer.qemu.follower import Follower
from tracer.qemu.shared import Ring
from tracer.qemu.threads import EXPLAINED, UNSURE, Place, Thread

_SIGNAL_FRAME = 128
"""To enter a handler, Linux moves the stack pointer by more than this."""
_OWN_STACK = (1 << 61) - 1
"""As a call's stack pointer, this keeps the frames below it open wherever the real one goes."""
_MOST_NESTED = 64
_SIGRETURN, _EXEC, _BACK_FROM_EXEC = range(3)
"""These are the marks of plugin_c/shared.h. Any other is of a fork."""


class _Interrupted(NamedTuple):
    place: Place
    depth: int


class ProgramFollower(Follower):
    """A signal's handler is a call from the routine that it interrupts."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._handler_count = 0
        self._interrupted = defaultdict[Thread, deque[_Interrupted]](
            lambda: deque(maxlen=_MOST_NESTED)
        )
        self._thread_numbers, self._process_numbers = count(2), count(2)
        self._replaced: set[Thread] = set()
        """These have called exec, and have not come back."""
        self._children: dict[int, Thread] = {}
        """Those that have been forked and have not run yet, by the number of the fork."""
        if self._images.is_of_go():
            self._go_flat("Go moves its stacks, and its goroutines from thread to thread")

    def _new_thread(self, ring: Ring) -> Thread:
        if ring.forked:
            return self._children.pop(ring.forked, None) or self._new_child()
        return Thread(f"Thread {next(self._thread_numbers)}" if ring.order else "Main")

    def _new_child(self) -> Thread:
        return Thread(f"Process {next(self._process_numbers)}")

    def _turn_to(self, thread: Thread) -> None:
        super()._turn_to(thread)
        if (handlers := self._shared.fields.handler_count) != self._handler_count:
            self._handler_count = handlers
            for address in filter(None, self._shared.fields.handlers):
                self._add_handler(address)

    def end(self, thread: Thread) -> None:
        super().end(thread)
        if thread in self._replaced:
            self._recorder.count("exec_unfollowed", example=thread.name)

    def _take_mark(self, thread: Thread, number: int) -> None:
        if number == _SIGRETURN:
            if not self._is_flat:
                self._return_from_signal(thread)
        elif number in (_EXEC, _BACK_FROM_EXEC):
            self._replaced ^= {thread}
        elif not self._is_flat:
            child = self._children[number] = self._new_child()
            child.place = self._count_last(thread)
            self._interrupted[child] = self._interrupted[thread].copy()
            self._fork(*self._task_named(child.name))

    def _explain(self, thread: Thread, address: int, sp: int | None) -> None:
        place = thread.place
        is_handler = address in self._handlers
        has_moved = sp is None or abs(sp - place.sp) > _SIGNAL_FRAME
        if self._block_ending(place.last, address)[1] and not (is_handler and has_moved):
            self._go_on(thread)
            return
        place = self._count_last(thread)
        if not (is_handler and place.last):
            self._go_to(thread, address, sp)
            return
        sp = place.sp - 2 * _SIGNAL_FRAME if sp is None else sp
        depth, waiting = self._position[1], self._interrupted[thread]
        while waiting and waiting[-1].depth >= depth:  # Its handler has left by a longjmp.
            waiting.pop()
        waiting.append(_Interrupted(place, depth))
        called_at = sp + self._architecture.pushed if sp < place.sp else _OWN_STACK
        self._call_from_host(address, called_at, None, True, self.now())
        thread.place = Place(0, EXPLAINED | UNSURE, sp)

    def _return_from_signal(self, thread: Thread) -> None:
        place, waiting = self._count_last(thread), self._interrupted[thread]
        while len(waiting) > 1 and waiting[-1].place.sp < place.sp < waiting[-2].place.sp:
            waiting.pop()
        if waiting:
            thread.place, depth = waiting.pop()
            self._unwind(depth, self.now())
