"""Stands in for a chip's devices: a read gives what the user has said, or 0."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Literal

_BATCH = 1024
"""How many reads there are between two looks at whether the guest does nothing else."""
_TIGHT_LOOP = 64
"""The most instructions for each read, in a loop that only waits."""
_MOST_FEEDS = 4
"""The most different writes in a loop that only waits, such as a watchdog's keys."""


class Devices:
    def __init__(
        self,
        values: Mapping[int, int],
        uarts: Collection[int],
        order: Literal["little", "big"],
        output: Callable[[bytes], None],
        on_polling: Callable[[], None],
    ) -> None:
        """`on_polling` is called after each batch of reads."""
        self.values, self._uarts, self._order = dict(values), frozenset(uarts), order
        self.output, self.on_polling = output, on_polling
        self.absent = Counter[int]()
        """The accesses to each address that the user has said nothing of."""
        self.reads = 0
        self.polled: dict[int, int] = {}
        """The size of each register that has been read of late."""
        self.polls = 0
        """How many reads in a row have been those of a loop that only waits."""
        self._writes: set[tuple[int, int]] = set()
        self._batch_began = 0, 0

    def read(self, address: int, size: int) -> int:
        self.reads += 1
        self.polled[address] = size
        if not self.reads % _BATCH:
            self.on_polling()
        value = self.value_at(address, size)
        if value is None and address not in self._uarts:
            self.absent[address] += 1
        return value or 0

    def value_at(self, address: int, size: int) -> int | None:
        """A part of a word that the user has given is read as the CPU's byte order has it."""
        value = self.values.get(address)
        if value is None and address & 3 and (value := self.values.get(address & ~3)) is not None:
            value >>= 8 * (address & 3 if self._order == "little" else -address - size & 3)
        return value and value & (1 << 8 * size) - 1

    def write(self, address: int, value: int) -> None:
        if address in self._uarts:
            self.output(bytes([value & 0xFF]))
        elif address not in self.values:
            self.absent[address] += 1
        if len(self._writes) <= _MOST_FEEDS:
            self._writes.add((address, value))

    def count_polls(self, now: int, progress: int) -> None:
        """Ends a batch of reads. `progress` changes whenever the guest gets something done."""
        began, before = self._batch_began
        waits = now - began <= _BATCH * _TIGHT_LOOP and progress == before
        waits &= len(self._writes) <= _MOST_FEEDS and len(self.polled) <= _MOST_FEEDS
        self.polls = self.polls + _BATCH if waits else 0
        self._batch_began = now, progress
        self._writes.clear()
        if not waits:
            self.polled.clear()
