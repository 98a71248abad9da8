"""Guest code, as the recorder learns of it."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Protocol, TypeAlias


class Flow(IntEnum):
    """Where a guest's instruction leads. tracer/lib/cpu/tracker.h has the same numbers."""

    NEXT = 0
    JUMP = 1
    CALL = 2
    RETURN = 3
    RESUME = 4
    """A return from an interrupt."""
    HALT = 5
    TRAP = 6
    """An interrupt that the instruction raises."""


class SpWrite(IntEnum):
    """How an instruction sets the stack pointer. tracer/lib/cpu/tracker.h has the same numbers."""

    FIXED = 0
    """By an amount that is known beforehand, which is mostly 0."""
    COMPUTED = 1
    """From its own value, as `alloca` does."""
    COPIED = 2
    """From another register."""
    LOADED = 3
    """From memory, a constant or a special register, as a change of stacks does."""


GuestInstruction: TypeAlias = tuple[int, int, int, int, int, SpWrite, int, int]
"""It is a plain tuple, as one is made for each instruction. A number is 0 where there is none.

offset        from the block's start
site
chain         the functions that were inlined here; see tracer/lib/inlined.h
line          the site that stands for its source line alone
pushes
writer
begins, ends  each with a bit for each span
"""


class Decoded(NamedTuple):
    """Instructions that run one after another. The binding reads the fields in this order."""

    size: int
    next: int | None
    """None for a call that returns to after the jump that led to it."""
    falls_to: int | None
    """`next`, if going there changes no frame."""
    loops_to: int | None
    """`target`, if going there changes no frame."""
    flow: Flow
    target: int | None
    conditional: bool
    stacked: int
    ending: int
    """Which of the instructions has the flow."""
    opcode: int
    """The first bytes, lowest first, by which changed code is noticed."""
    instructions: Sequence[GuestInstruction]


class CodeResolver(Protocol):
    """Answers the binding's questions about a guest. guest.h has its methods in this order."""

    def enclosing_function(
        self, address: int, bank: int | None, has_bank_info: bool, /
    ) -> tuple[int, int, int]:
        """The location, start and end of the routine around `address`. Zeros if there is none.

        `has_bank_info` is whether the emulator has said anything of banks.
        """

    def callee(self, address: int, bank: int | None, /) -> tuple[int, int, int, int]:
        """The location for a call of `address`, and then the routine that holds it."""

    def decode(self, address: int, bank: int | None, size: int, /) -> Decoded:
        """The code in `size` bytes, or up to an entry among them. For 0, one instruction."""

    def handler_thread(self, code: int, /) -> Any:
        """One more thread for the interrupts of this code."""

    def idle_thread(self) -> tuple[Any, int]:
        """The thread and the location for halted time."""

    def failed(self, error: Exception, bad_argument: bool, /) -> None:
        """An event is skipped because of `error`, unless this raises it again."""
