"""Where each of a guest's threads or CPUs stands, and each task that it has left."""

from typing import NamedTuple

from tracer.architectures import signed

UNSURE, GUESSED, ADRIFT, COUNTED, EXPLAINED = 1, 4, 8, 32, 64
"""These are the bits of a place's flags. tracer/engine/binding/qemu/reader.h explains them."""

NEAR = 96
"""A task that goes on has a stack pointer within this of the one that was worked out for it."""


class Place(NamedTuple):
    """Where a task stands in the guest's code."""

    last: int = 0
    """The number of the block that has last begun, or 0."""
    flags: int = 0
    sp: int = 1 << 32
    """It has the low 32 bits of the stack pointer after that block."""

    def distance_to(self, sp: int) -> int:
        return signed(sp - self.sp, 32)


class Thread:
    """What a ring is of: a thread of a program, or a machine's CPU."""

    def __init__(self, name: str) -> None:
        self.name, self.place, self.process = name, Place(), 0
        self.task = name
        """The task that it runs."""
        self.parked: dict[str, Place] = {}
        """Where each of its other tasks stands."""
        self.tops: dict[str, int] = {}
        """The stack pointer that each task has begun with."""
        self.spans = b""
        """How far each span had come when another thread took its turn."""
        self._parked_at: dict[int, str] = {}

    def turn_to(self, task: str) -> None:
        """A new task has no block."""
        self.parked[self.task] = self.place
        self._parked_at[self.place.sp & 0xFFFF_FFFF] = self.task
        self.task, self.place = task, self.parked.pop(task, Place(0, COUNTED, self.place.sp))

    def task_at(self, sp: int) -> str | None:
        """Returns the task whose stack holds `sp`."""
        name = self._parked_at.pop(sp & 0xFFFF_FFFF, "")
        if name in self.parked and not self.parked[name].distance_to(sp):
            return name
        for name, place in (*self.parked.items(), (self.task, self.place)):
            used = max(place.distance_to(self.tops.get(name, place.sp)), 0)
            if -NEAR <= place.distance_to(sp) <= used + NEAR:
                return name
        return None
