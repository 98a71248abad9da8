"""What must be known of a CPU to follow its code."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from tracer.engine import Flow

Read: TypeAlias = Callable[[int, int], Sequence[int]]
"""`read(address, count)` gives that many bytes of the guest's memory, or as many as there are."""


class Instruction(NamedTuple):
    size: int
    text: str
    flow: Flow = Flow.NEXT
    target: int | None = None
    """Of a direct call or jump. Of a trap, its interrupt code."""
    conditional: bool = False
    stacked: int = 0
    """The bytes that a trap pushes, or that a return pops besides its address."""
    far_jump: bool = False
    """Whether compilers also use this call to jump within a routine."""


class Architecture(NamedTuple):
    name: str
    decode: Callable[[Read, int, int], Iterator[Instruction]]
    """`decode(read, address, size)` gives the instructions in `size` bytes. For 0, at least one."""
    address_bits: int
    pushed: int = 0
    """The bytes that a call puts on the stack: none with a link register."""
    sp_bits: int | None = None
    """The width of a stack pointer that wraps."""
    opcode_size: int = 4
    """How many bytes at an instruction's start tell its flow."""
    mode_bit: int = 0
    """The bit of the PC that selects an instruction set."""
    delay_slots: int = 0
    interrupts: Mapping[int, str] = {}
    """Names for the codes of traps."""
    start: int | None = None
    """Where every program begins, whether or not it has a label there."""
    stack_effect: Callable[[str], int] | None = None
    """It reads an instruction's text, as stack_effects.py explains. Only whole blocks need it."""


def one_by_one(
    decode: Callable[[Read, int], Instruction],
) -> Callable[[Read, int, int], Iterator[Instruction]]:
    """Makes `Architecture.decode` from a function for a single instruction."""

    def decode_all(read: Read, address: int, size: int) -> Iterator[Instruction]:
        end = address + max(size, 1)
        while address < end:
            yield (instruction := decode(read, address))
            address += instruction.size

    return decode_all


def signed(value: int, bits: int) -> int:
    """The low `bits` of `value`, in two's complement."""
    sign = 1 << bits - 1
    return (value & sign - 1) - (value & sign)
