"""A whole machine in QEMU's system mode: its interrupts, and the tasks that they switch between.

QEMU tells a plugin of no interrupt. One shows as a block that no instruction has led to. The block
before it is counted then, and its ending is followed once the guest has come back.
"""

from collections.abc import Mapping
from typing import Any

from tracer.engine import Flow
from tracer.profiler import Profiler, recorder_of
from tracer.qemu.follower import COUNTED, EXPLAINED, Follower, Place, Thread
from tracer.qemu.handlers import RESET, Handler
from tracer.qemu.images import Images
from tracer.qemu.shared import Shared

_NEAR = 96
"""A task that goes on has a stack pointer within this of the one that was worked out for it."""
_MOST_TASKS = 256
_MOST_NESTED = 32
_NO_ADDRESS = 1
_SETS_SATP = range(0x1800_9073, 0x1810_1073, 1 << 15)
"""These are `csrw satp` from each register but zero. QEMU ends a block there."""


class MachineFollower(Follower):
    def __init__(
        self,
        shared: Shared,
        profiler: Profiler,
        architecture: str,
        images: Images,
        handlers: Mapping[int, Handler],
        **options: Any,
    ) -> None:
        names = dict(handlers.values())
        super().__init__(shared, profiler, architecture, images, interrupts=names, **options)
        self._recorder, self._is_arm = recorder_of(profiler), architecture == "cortex-m"
        self._codes = {address: handler.code for address, handler in handlers.items()}
        self._cpu: Thread | None = None
        self._interrupted: list[Place] = []
        """What each open handler has interrupted."""
        self._task, self._parked = "Main", dict[str, Place]()
        for address in handlers:
            self._add_handler(address)

    def _turn_to(self, thread: Thread) -> None:
        self._cpu = self._cpu or thread
        if thread is not self._cpu:
            raise ValueError("the profile ends where a second CPU began, as only one is followed")

    def _learn(self, number: int) -> None:
        block = self._shared.fields.translated[number]
        last = self._shared.stored(block.code + block.size - block.last_size, block.last_size)
        if not self._is_arm and int.from_bytes(last, "little") in _SETS_SATP:
            raise ValueError(
                "the profile ends where the guest set up an MMU, which is not followed"
            )
        super()._learn(number)

    def _explain(self, thread: Thread, address: int, sp: int | None) -> None:
        if not thread.place.last or self._codes.get(address) == RESET:
            self._count_last(thread)
            if thread.place.last:
                self.reset(self.now())
            self._task, self._parked, self._interrupted = "Main", {}, []
            self._go_to(thread, address, sp)
            return
        flow, leads, may_end = self._block_ending(thread.place.last, address)
        last = self._shared.fields.translated[thread.place.last]
        is_handler = address in self._handlers
        if 0 < address - last.address < last.size and flow != Flow.RESUME:
            self._go_on(thread, sp)
        elif self._interrupted and (
            flow == Flow.RESUME
            or (self._is_arm and may_end and self._has_left(thread, flow, address, sp))
        ):
            self._count_last(thread)
            self._unwind(1, self.now())
            self.end_interrupt(self.now())
            thread.place = self._interrupted.pop()
            if is_handler and self._fit(thread.place, address) < 2:
                self._enter_handler(thread, address, sp)
            elif self._interrupted:
                self._go_on(thread, sp)
            else:
                self._resume_task(thread, address, sp)
        elif flow == Flow.RESUME:
            self._count_last(thread)
            self._go_to(thread, address, sp)
        elif leads and not is_handler:
            self._go_on(thread, sp)
        else:
            self._enter_handler(thread, address, sp)

    def _has_left(self, thread: Thread, flow: int, address: int, sp: int | None) -> bool:
        """A jump through a register may also be a `switch`, or a tail call."""
        if flow == Flow.RETURN or address in self._handlers:
            return True
        came_from = self._shared.fields.translated[thread.place.last].address
        routine = self._images.routine_at(address)
        if routine is None or routine.start == address:
            return sp is not None and abs(sp - thread.place.sp) > _NEAR
        return not routine.start <= came_from < routine.end

    def _enter_handler(self, thread: Thread, address: int, sp: int | None) -> None:
        if len(self._interrupted) == _MOST_NESTED:
            raise ValueError("the profile ends where the guest's interrupts no longer returned")
        self._interrupted.append(place := self._count_last(thread))
        self._add_handler(address)
        self.interrupt(self._codes.get(address, address), address, self.now())
        thread.place = Place(0, EXPLAINED, place.sp if sp is None else sp)

    def _fit(self, place: Place, address: int) -> int:
        """Returns 2 if a place's block names the address, 1 if it may lead anywhere, or else 0."""
        block = self._shared.fields.translated[place.last]
        if self._block_ending(place.last, _NO_ADDRESS)[1]:
            return 1
        is_inside = 0 <= address - block.address < block.size
        return 2 * (is_inside or self._block_ending(place.last, address)[1])

    def _resume_task(self, thread: Thread, address: int, sp: int | None) -> None:
        """A task is known by where it stands, and by its stack pointer."""
        tasks = {self._task: thread.place} | self._parked
        fits = {name: fit for name, place in tasks.items() if (fit := self._fit(place, address))}
        if sp is None:
            names = [name for name, fit in fits.items() if fit == max(fits.values())]
            if len(names) > 1:
                self._recorder.count("tasks_guessed")
        else:
            distances = {name: abs(tasks[name].sp - sp) for name in fits}
            names = [name for name in fits if distances[name] <= _NEAR]
            names.sort(key=distances.__getitem__)
        routine = self._images.routine_at(address)
        if not names and not (routine and routine.start == address):
            # Its stack pointer was not known when it was left, or the handler has moved its PC.
            names = [name for name, fit in fits.items() if fit == 2] or [self._task]
        name = names[0] if names else f"Task {min(len(tasks), _MOST_TASKS)}"
        if name != self._task:
            self._parked[self._task], self._task = thread.place, name
            self.switch_task(name, self.now())
            thread.place = self._parked.pop(name, Place(0, COUNTED, thread.place.sp))
        if name in fits:
            self._go_on(thread, sp)
        else:
            self._go_to(thread, address, sp)
