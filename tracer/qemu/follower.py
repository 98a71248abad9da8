"""Takes the words of the plugin's rings through the recorder's follower."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from tracer.adapters import AttachedCpu
from tracer.architectures import find_architecture
from tracer.profiler import Profiler
from tracer.qemu.code import Code
from tracer.qemu.images import Images
from tracer.qemu.shared import Ring, Shared

_DRAINED, _NEW_BLOCK, _DIVERTED, _MARKED = range(4)
UNSURE, COUNTED, EXPLAINED = 1, 32, 64
"""These are the numbers of tracer/engine/binding/qemu."""


class Place(NamedTuple):
    """Where a thread stands in its ring."""

    last: int = 0
    """The number of the block that has last begun, or 0."""
    flags: int = 0
    sp: int = 1 << 32
    """It has the low 32 bits of the stack pointer after that block."""


class Thread:
    """What a ring is of: a thread of a program, or a machine's CPU."""

    def __init__(self, name: str) -> None:
        self.name, self.place = name, Place()
        self.task = name
        """The task that it runs."""
        self.spans = b""
        """How far each span had come when another thread took its turn."""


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
        super().__init__(
            profiler, self._count_executed, architecture=architecture, symbols=images, **options
        )
        assert self._describer
        self._describer.counts_blocks = True
        self._open_rings(shared.fields)

    def new_thread(self, ring: Ring) -> Thread:
        raise NotImplementedError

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
            else:
                self._explain(thread, self._shared.fields.translated[number].address, sp)

    def end(self, thread: Thread) -> None:
        self._turn_to(thread)
        self._count_last(thread)
        self._unwind(1, self.now())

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
        """Only a program has marks, for its signals and its children."""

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
        self._land(address, sp, self.now())
        thread.place = Place(0, EXPLAINED | UNSURE, sp)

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
        address, size = self._code.add(block)
        self._learn_block(number, address, bank, size, block.anchor)
        self._numbers[block.address].append(number)
        if block.address in self._handlers:
            self._mark_handler(number)

    def _read_code(self, address: int, count: int) -> Sequence[int]:
        return self._code.read(address, count)
