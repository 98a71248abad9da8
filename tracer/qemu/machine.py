"""A whole machine in QEMU's system mode: its interrupts, and the tasks that they switch between.

QEMU tells a plugin of no interrupt. One shows as a block that no instruction has led to. The block
before it is counted then, and its ending is followed once the guest has come back.

Where the stacks cannot be told apart, as under an MMU, the figures are flat: each instruction
counts for the routine that holds it, and for no caller.
"""

from collections.abc import Mapping
from typing import Any

from tracer.engine import Flow
from tracer.profiler import Profiler, recorder_of
from tracer.qemu.follower import COUNTED, EXPLAINED, UNSURE, Follower, Place, Thread
from tracer.qemu.handlers import RESET, Handler
from tracer.qemu.images import Images
from tracer.qemu.shared import Ring, Shared

_NEAR = 96
"""A task that goes on has a stack pointer within this of the one that was worked out for it."""
_MOST_TASKS = 1000
_MOST_NESTED = 32
_NO_ADDRESS = 1
_NO_SYMBOL = "<no symbol>"
_SETS_SATP = range(0x1800_9073, 0x1810_1073, 1 << 15)
"""These are `csrw satp` from each register but zero. QEMU ends a block there."""


class _Core(Thread):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.interrupted: list[Place] = []
        """What each open handler has interrupted."""
        self.parked: dict[str, Place] = {}
        """Where each of its other tasks stands."""


class MachineFollower(Follower):
    """Without `handlers`, its interrupts are not known, and it is flat from the start."""

    def __init__(
        self,
        shared: Shared,
        profiler: Profiler,
        architecture: str,
        images: Images,
        handlers: Mapping[int, Handler] | None,
        **options: Any,
    ) -> None:
        vectors = handlers or {}
        names = dict(vectors.values())
        super().__init__(shared, profiler, architecture, images, interrupts=names, **options)
        self._recorder, self._is_arm = recorder_of(profiler), architecture == "cortex-m"
        self._codes = {address: handler.code for address, handler in vectors.items()}
        self._cores: list[_Core] = []
        self._tasks, self._is_flat = 0, False
        for address in vectors:
            self._add_handler(address)
        if handlers is None:
            self._go_flat("only a Cortex-M's or a RISC-V's interrupts are followed")

    def new_thread(self, ring: Ring) -> Thread:
        self._cores.append(core := _Core(f"CPU {ring.order}" if ring.order else "Main"))
        if self._is_flat:
            self._name_flat(core)
        return core

    def _go_flat(self, reason: str) -> None:
        """It holds for all CPUs, since a task may move from one to another."""
        current = self._thread
        for core in self._cores:
            self._turn_to(core)
            self._count_last(core)
            core.interrupted.clear()
            self._name_flat(core)
        self.reset(self.now())
        self._recorder.count("calls_unfollowed", example=reason)
        self._flatten(self._recorder.number(_NO_SYMBOL))
        self._is_flat = True
        if current:
            self._turn_to(current)
            self._switch_core(*self._task_named(current.task))

    def _name_flat(self, core: _Core) -> None:
        """A CPU that has run keeps the tree that it has."""
        core.task = f"{core.name}, flat" if core.place.last else core.name

    def _learn(self, number: int) -> None:
        block = self._shared.fields.translated[number]
        if self._architecture.name.startswith("riscv") and not self._is_flat:
            last = self._shared.stored(block.code + block.size - block.last_size, block.last_size)
            if int.from_bytes(last, "little") in _SETS_SATP:
                self._go_flat("the guest set up an MMU")
        super()._learn(number)

    def _explain(self, core: Thread, address: int, sp: int | None) -> None:
        assert isinstance(core, _Core)
        if not core.place.last or self._codes.get(address) == RESET:
            if self._count_last(core).last:
                self._restart(core)
            self._go_to(core, address, sp)
            return
        flow, leads, may_end = self._block_ending(core.place.last, address)
        last = self._shared.fields.translated[core.place.last]
        is_handler = address in self._handlers
        if 0 < address - last.address < last.size and flow != Flow.RESUME:
            self._go_on(core)
        elif core.interrupted and (
            flow == Flow.RESUME
            or (self._is_arm and may_end and self._has_left(core, flow, address, sp))
        ):
            self._count_last(core)
            self._end_handler(core)
            if is_handler and self._fit(core.place, address) < 2:
                self._enter_handler(core, address, sp)
            elif core.interrupted:
                self._go_on(core)
            else:
                self._resume_task(core, address, sp)
        elif flow == Flow.RESUME:
            self._count_last(core)
            self._go_to(core, address, sp)
        elif leads and not is_handler:
            self._go_on(core)
        else:
            self._enter_handler(core, address, sp)

    def _end_handler(self, core: _Core) -> None:
        self._unwind(1, self.now())
        self.end_interrupt(self.now())
        core.place = core.interrupted.pop()

    def _restart(self, core: _Core) -> None:
        """A reset closes all that is open on the one CPU."""
        while core.interrupted:
            self._end_handler(core)
        for task in core.task, *core.parked, core.name:
            self.switch_task(task, self.now())
            self._unwind(1, self.now())
        core.task, core.parked = core.name, {}
        if len(self._cores) == 1:  # The tasks that start again get the names that they had.
            self._tasks = 0

    def _has_left(self, thread: Thread, flow: int, address: int, sp: int | None) -> bool:
        """A jump through a register may also be a `switch`, or a tail call."""
        if flow == Flow.RETURN or address in self._handlers:
            return True
        came_from = self._shared.fields.translated[thread.place.last].address
        routine = self._images.routine_at(address)
        if routine is None or routine.start == address:
            return sp is not None and abs(sp - thread.place.sp) > _NEAR
        return not routine.start <= came_from < routine.end

    def _enter_handler(self, core: _Core, address: int, sp: int | None) -> None:
        if len(core.interrupted) == _MOST_NESTED:
            self._go_flat("the guest's interrupts no longer returned")
            return
        core.interrupted.append(place := self._count_last(core))
        self._add_handler(address)
        self.interrupt(self._codes.get(address, address), address, self.now())
        core.place = Place(0, EXPLAINED | UNSURE, place.sp if sp is None else sp)

    def _fit(self, place: Place, address: int) -> int:
        """Returns 2 if a place's block names the address, 1 if it may lead anywhere, or else 0."""
        block = self._shared.fields.translated[place.last]
        if self._block_ending(place.last, _NO_ADDRESS)[1]:
            return 1
        is_inside = 0 <= address - block.address < block.size
        return 2 * (is_inside or self._block_ending(place.last, address)[1])

    def _resume_task(self, core: _Core, address: int, sp: int | None) -> None:
        """A task is known by where it stands, and by its stack pointer."""
        tasks = {core.task: core.place} | core.parked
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
            if len(self._cores) > 1:
                self._go_flat("a task may have moved from one CPU to another")
                return
            # Its stack pointer was not known when it was left, or the handler has moved its PC.
            names = [name for name, fit in fits.items() if fit == 2] or [core.task]
        if not names and self._tasks == _MOST_TASKS:
            self._go_flat(f"the guest started more than {_MOST_TASKS} tasks")
            return
        self._tasks += not names
        name = names[0] if names else f"Task {self._tasks}"
        if name != core.task:
            core.parked[core.task], core.task = core.place, name
            self.switch_task(name, self.now())
            core.place = core.parked.pop(name, Place(0, COUNTED, core.place.sp))
        if name in fits:
            self._go_on(core)
        else:
            self._go_to(core, address, sp)
