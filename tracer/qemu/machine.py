"""A whole machine in QEMU's system mode: its interrupts, and the tasks that they switch between.

QEMU tells a plugin of no interrupt. One shows as a block that no instruction has led to. The block
before it is counted then, and its ending is followed once the guest has come back.
"""

from collections.abc import Mapping
from typing import Any

from tracer.engine import Flow
from tracer.profiler import Profiler
from tracer.qemu.follower import Follower
from tracer.qemu.handlers import RESET, Handler
from tracer.qemu.images import Images
from tracer.qemu.shared import Ring, Shared, Translated
from tracer.qemu.threads import ADRIFT, EXPLAINED, GUESSED, NEAR, UNSURE, Place, Thread

_MOST_NESTED = 32
_MOST_CONTEXTS = 1 << 16
_NO_ADDRESS = 1
_SETS_SATP = range(0x1800_9073, 0x1810_1073, 1 << 15)
"""These are `csrw satp` from each register but zero. QEMU ends a block there."""


class _Core(Thread):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.interrupted: list[Place] = []
        """What each open handler has interrupted."""
        self.holder: str | None = name
        """The task whose registers the open handlers would return to. A new one is None."""
        self.has_loaded = False
        """Whether a handler has ever been seen to load a task's registers."""
        self._contexts: dict[int, str | None] = {}

    def save_context(self, address: int) -> None:
        if len(self._contexts) == _MOST_CONTEXTS:
            self._contexts.clear()
        self._contexts[address] = self.holder

    def load_context(self, address: int) -> None:
        self.holder, self.has_loaded = self._contexts.pop(address, None), True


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
        self._is_arm = architecture == "cortex-m"
        self._codes = {address: handler.code for address, handler in vectors.items()}
        self._has_guessed = False
        for address in vectors:
            self._add_handler(address)
        if handlers is None:
            self._go_flat("only a Cortex-M's or a RISC-V's interrupts are followed")

    def _new_thread(self, ring: Ring) -> Thread:
        return _Core(f"CPU {ring.order}" if ring.order else "Main")

    def _learn(self, number: int) -> None:
        super()._learn(number)
        if not self._is_flat and self._sets_mmu(self._shared.fields.translated[number]):
            self._go_flat("the guest set up an MMU")

    def _sets_mmu(self, block: Translated) -> bool:
        """Start-up code may turn the MMU off, by a register that it has just cleared."""
        last = self._shared.stored(block.code + block.size - block.last_size, block.last_size)
        if self._is_arm or int.from_bytes(last, "little") not in _SETS_SATP:
            return False
        *before, write = self._architecture.decode(self._read_code, block.address, block.size)
        register = write.text.rpartition(" ")[2]
        clears = f"c.li {register}, 0", f"mv {register}, zero", f"addi {register}, zero, 0"
        return not before or before[-1].text not in clears

    def _take_mark(self, core: Thread, number: int) -> None:
        """A Cortex-M's handler saves or loads the registers that a task keeps."""
        assert isinstance(core, _Core)
        (core.save_context if number & 1 else core.load_context)(number >> 1)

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
            left = self._count_last(core)
            if not (self._is_arm or core.interrupted[1:] or left.flags & (UNSURE | GUESSED)):
                core.load_context(left.sp & 0xFFFF_FFFF)  # A RISC-V's is where its stack ends.
            self._end_handler(core)
            held = core.parked.get(core.holder or "", core.place)
            if is_handler and self._fit(held, address) < 2:
                self._enter_handler(core, address, sp, is_chained=True)
            elif core.interrupted:
                self._go_on(core)
            else:
                self._resume_task(core, address, sp)
        elif flow == Flow.RESUME:
            self._count_last(core)
            self._go_to(core, address, sp)
        elif core.interrupted and flow == Flow.RETURN and not (is_handler or self._is_arm):
            self._go_flat("a handler went over to a task by a plain return")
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
        if len(self._threads) == 1:  # The tasks that start again get the names that they had.
            self._tasks = 0

    def _has_left(self, thread: Thread, flow: int, address: int, sp: int | None) -> bool:
        """A jump through a register may also be a `switch`, or a tail call."""
        if flow == Flow.RETURN or address in self._handlers:
            return True
        came_from = self._shared.fields.translated[thread.place.last].address
        routine = self._images.routine_at(address)
        if routine is None or routine.start == address:
            return sp is not None and abs(sp - thread.place.sp) > NEAR
        return not routine.start <= came_from < routine.end

    def _enter_handler(
        self, core: _Core, address: int, sp: int | None, is_chained: bool = False
    ) -> None:
        if len(core.interrupted) == _MOST_NESTED:
            self._go_flat("the guest's interrupts no longer returned")
            return
        if not core.interrupted and not is_chained:
            core.holder = core.task
        if not (self._is_arm or core.interrupted or sp is None):
            core.save_context(sp & 0xFFFF_FFFF)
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
        names = self._tasks_that_fit(core, address, sp)
        if not names and not self._is_entry(address):
            if len(self._threads) > 1 or self._has_guessed:
                self._go_flat("an interrupt returned to a task that could not be told")
                return
            names = [core.task]  # The handler has moved its PC.
        if len(names) > 1:
            self._has_guessed = True
            self._recorder.count("tasks_guessed")
        if self._switch_task(core, names[0] if names else None):
            if self._fit(core.place, address):
                self._go_on(core)
            else:
                self._go_to(core, address, sp)

    def _tasks_that_fit(self, core: _Core, address: int, sp: int | None) -> list[str]:
        """A task is known by where its registers were saved, where it stands, and its stack."""

        def is_near(place: Place) -> bool:
            return sp is None or bool(place.flags & ADRIFT) or abs(place.distance_to(sp)) <= NEAR

        held = core.place if core.holder == core.task else core.parked.get(core.holder or "")
        if core.holder and held and core.has_loaded and self._fit(held, address) and is_near(held):
            return [core.holder]
        if core.holder is None and self._is_entry(address):
            return []
        tasks = {core.task: core.place} | core.parked
        fits = {name: fit for name, place in tasks.items() if (fit := self._fit(place, address))}
        if sp is None:
            return [name for name, fit in fits.items() if fit == max(fits.values())]
        distances = {name: abs(tasks[name].distance_to(sp)) for name in fits}
        if near := [name for name in fits if distances[name] <= NEAR]:
            return [min(near, key=distances.__getitem__)]
        if self._is_entry(address):
            return []
        return [name for name, fit in fits.items() if fit == 2]  # Its stack pointer was not known.
