"""Takes the words of the plugin's rings through the recorder's follower.

Where the guest's stacks cannot be told apart, as under an MMU, the figures are flat: each
instruction counts for the routine that holds it, and for no caller.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

from tracer.adapters import AttachedCpu
from tracer.architectures import find_architecture
from tracer.profiler import Profiler, recorder_of
from tracer.qemu.code import Code
from tracer.qemu.images import Images
from tracer.qemu.shared import Ring, Shared
from tracer.qemu.threads import COUNTED, EXPLAINED, UNSURE, Place, Thread

_DRAINED, _NEW_BLOCK, _DIVERTED, _MARKED, _SWITCHED = range(5)
"""These are the numbers of tracer/engine/binding/qemu/rings.c."""
_MOST_TASKS = 1000
_NO_SYMBOL = "<no symbol>"


class Follower(AttachedCpu):
    """A subclass says what it means when a guest goes where its own code has not led."""

    def __init__(
        self, shared: Shared, profiler: Profiler, architecture: str, images: Images, **options: Any
    ) -> None:
        self._architecture = find_architecture(architecture)
        self._shared, self._images = shared, images
        self._code, self._path = Code(shared, self._architecture), cache(shared.text)
        self._numbers: defaultdict[int, list[int]] = defaultdict(list)
        """The blocks at each address."""
        self._handlers: set[int] = set()
        self._thread: Thread | None = None
        self._threads: list[Thread] = []
        self._recorder, self._tasks, self._is_flat = recorder_of(profiler), 0, False
        super().__init__(
            profiler, self._count_executed, architecture=architecture, symbols=images, **options
        )
        assert self._describer
        self._describer.counts_blocks = True
        self._open_rings(shared.fields)

    def add_thread(self, ring: Ring) -> Thread:
        self._threads.append(thread := self._new_thread(ring))
        thread.process = ring.process
        if self._is_flat:
            thread.task = f"{thread.name}{self._flat_suffix}"
        return thread

    def follow(self, thread: Thread, index: int, end: int, is_last: bool) -> None:
        """Follows a ring up to the word `end`. Unless that `is_last`, it may leave some words."""
        self._turn_to(thread)
        while True:
            reason, place, number, sp = self._follow_ring(index, end, is_last, thread.place)
            thread.place = Place(*place)
            if reason == _DRAINED:
                return
            if reason == _NEW_BLOCK:
                self._learn(number)
            elif reason == _MARKED:
                self._take_mark(thread, number)
            elif reason == _SWITCHED and sp is not None:
                self._switch_stack(thread, self._shared.fields.translated[number].address, sp)
            else:
                self._explain(thread, self._shared.fields.translated[number].address, sp)

    def end(self, thread: Thread) -> None:
        self._turn_to(thread)
        self._count_last(thread)
        self._unwind(1, self.now())
        self._threads.remove(thread)

    def _new_thread(self, ring: Ring) -> Thread:
        raise NotImplementedError

    def _turn_to(self, thread: Thread) -> None:
        """The thread's events come next."""
        if thread is not self._thread:
            spans = self._swap_spans(thread.spans)
            if self._thread:
                self._thread.spans = spans
            self._thread = thread
            self._switch_core(*self._task_named(thread.task))

    def now(self) -> int | None:
        """Unlike the profiler's clock, this does not add up the runs of all blocks."""
        return self._executed

    def _explain(self, thread: Thread, address: int, sp: int | None) -> None:
        """The guest is at `address`, and this must set a place that is EXPLAINED."""
        raise NotImplementedError

    def _take_mark(self, thread: Thread, number: int) -> None:
        """plugin_c/shared.h says what a mark is of."""
        raise NotImplementedError

    def _switch_stack(self, thread: Thread, address: int, sp: int) -> None:
        """The guest's own code has gone over to another stack, as a coroutine does."""
        self._count_last(thread)
        name = thread.task_at(sp)
        others = (each for each in self._threads if each.process == thread.process)
        if name is None and any(each.task_at(sp) for each in others):
            self._go_flat("a task moved from one thread to another")
        elif self._switch_task(thread, name):
            place = thread.place
            thread.place = place._replace(sp=place.sp + place.distance_to(sp))
            if self._block_ending(place.last, address)[1]:
                self._go_on(thread)
            elif place.last or self._is_entry(address):
                self._go_to(thread, address, thread.place.sp)
            else:  # The end of the switch is no routine of a new task's.
                thread.tops[thread.task] = thread.place.sp
                thread.place = Place(0, EXPLAINED | UNSURE, thread.place.sp)

    def _switch_task(self, thread: Thread, name: str | None) -> bool:
        """Without a name, it is a new task. Returns False if there are too many."""
        if name is None and self._tasks == _MOST_TASKS:
            self._go_flat(f"the guest started more than {_MOST_TASKS:,} tasks")
            return False
        self._tasks += name is None
        if (name := name or f"Task {self._tasks}") != thread.task:
            thread.turn_to(name)
            self.switch_task(name, self.now())
        return True

    def _go_flat(self, reason: str) -> None:
        """It holds for all threads. One that has a tree keeps that, and goes on as another."""
        current, self._is_flat = self._thread, True
        self._flat_suffix = ", flat" if self._threads else ""
        for thread in self._threads:
            self._turn_to(thread)
            self._count_last(thread)
            thread.task = f"{thread.name}{self._flat_suffix}"
        self.reset(self.now())
        self._recorder.count("calls_unfollowed", example=reason)
        self._flatten(self._recorder.number(_NO_SYMBOL))
        if current:
            self._turn_to(current)
            self._switch_core(*self._task_named(current.task))

    def _count_last(self, thread: Thread) -> Place:
        """Returns a place from which the last block's ending can be followed later."""
        place = thread.place
        if not place.flags & COUNTED:
            self._count_block(place.last)
        thread.place = place._replace(flags=place.flags | COUNTED)
        return thread.place

    def _go_on(self, thread: Thread) -> None:
        """The last block's own ending has led to the next."""
        thread.place = thread.place._replace(flags=thread.place.flags | EXPLAINED | UNSURE)

    def _go_to(self, thread: Thread, address: int, sp: int | None) -> None:
        """The guest goes on at `address`, by no instruction."""
        sp = thread.place.sp if sp is None else sp
        thread.tops.setdefault(thread.task, sp)
        self._land(address, sp, self.now())
        thread.place = Place(0, EXPLAINED | UNSURE, sp)

    def _is_entry(self, address: int) -> bool:
        routine = self._images.routine_at(address)
        return routine is not None and routine.start == address

    def _add_handler(self, address: int) -> None:
        """From now on, `_explain` hears of each arrival there that is not by a direct branch."""
        if (address := address & ~self._architecture.mode_bit) not in self._handlers:
            self._handlers.add(address)
            for number in self._numbers.get(address, ()):
                self._mark_handler(number)

    def _learn(self, number: int) -> None:
        block = self._shared.fields.translated[number]
        path = self._path(block.path) if block.path else ""
        bank = self._images.place(block.address, path, block.file_offset)
        address, size = self._code.add(block, path)
        self._learn_block(number, address, bank, size, block.anchor)
        self._numbers[block.address].append(number)
        if block.address in self._handlers:
            self._mark_handler(number)

    def _read_code(self, address: int, count: int) -> Sequence[int]:
        return self._code.read(address, count)
