"""A program in QEMU's user mode: its threads, its children and its signals."""

from collections import defaultdict, deque
from functools import cached_property
from typing import NamedTuple

from tracer.qemu.follower import EXPLAINED, Follower, Place, Thread

_SIGNAL_FRAME = 128
"""To enter a handler, Linux moves the stack pointer by more than this."""
_OWN_STACK = (1 << 61) - 1
"""As a call's stack pointer, this keeps the frames below it open wherever the real one goes."""
_MOST_NESTED = 64


class _Interrupted(NamedTuple):
    place: Place
    depth: int


class ProgramFollower(Follower):
    """A signal's handler is a call from the routine that it interrupts."""

    _thread: Thread | None = None
    _handler_count = 0

    @cached_property
    def _interrupted(self) -> defaultdict[Thread, deque[_Interrupted]]:
        return defaultdict(lambda: deque(maxlen=_MOST_NESTED))

    def _turn_to(self, thread: Thread) -> None:
        if thread is not self._thread:
            self._thread = thread
            self.switch_task(thread.name, self.now())
        if (count := self._shared.fields.handler_count) != self._handler_count:
            self._handler_count = count
            for address in filter(None, self._shared.fields.handlers):
                self._add_handler(address)

    def _explain(self, thread: Thread, address: int, sp: int | None) -> None:
        place = thread.place
        is_handler = address in self._handlers
        has_moved = sp is None or abs(sp - place.sp) > _SIGNAL_FRAME
        if self._block_ending(place.last, address)[1] and not (is_handler and has_moved):
            self._go_on(thread, sp)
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
        thread.place = Place(0, EXPLAINED, sp)

    def _return_from_signal(self, thread: Thread) -> None:
        place, waiting = self._count_last(thread), self._interrupted[thread]
        while len(waiting) > 1 and waiting[-1].place.sp < place.sp < waiting[-2].place.sp:
            waiting.pop()
        if waiting:
            thread.place, depth = waiting.pop()
            self._unwind(depth, self.now())
