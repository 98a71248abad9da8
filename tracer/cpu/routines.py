"""Tells which routine holds an address, also where a symbol file marks no routines.

Such a file has plain labels: routines, loops and constants alike. One starts a routine if the guest
enters it as one. If the guest first runs or branches into it, it is part of the routine that did.
"""

from functools import lru_cache
from typing import TypeAlias

from tracer.symbols import Routine, Symbols, is_plain_label, next_change

_MOST_LABELS = 64
"""How many labels of one routine are searched through."""


_Stretch: TypeAlias = tuple[range, int | None, tuple[Routine | None, bool]]
"""Addresses, a bank, and what `_listed` gives for all of them."""


class Routines:
    def __init__(self, symbols: Symbols | None, first_address: int | None, sees_code: bool) -> None:
        """Programs begin at `first_address`. Without `sees_code`, only a call makes a routine."""
        self._symbols, self._first_address, self._sees_code = symbols, first_address, sees_code
        # The questions about one piece of code ask the same of the symbols many times.
        self._found = lru_cache(64)(self._find_stretch)
        self._stretch: _Stretch = range(0), None, (None, False)
        self._is_plain: dict[tuple[int, int | None], bool] = {}
        self._entered: set[tuple[int, int | None]] = set()
        """The plain labels that are known to start routines. Each key here has a bank too."""
        self._owners: dict[tuple[int, int | None], Routine | None] = {}
        """For a label that code leads into, the routine of that code."""
        self._sources: dict[tuple[int, int | None], int | None] = {}
        """For each address under a plain label that code leads to, the start of that routine."""
        self._reached: set[tuple[int, int | None]] = set()
        self._ends: dict[tuple[int, int | None], int] = {}
        """How far a routine reaches with the labels that are part of it."""

    def at(self, address: int, bank: int | None) -> Routine | None:
        listed, is_plain = self._listed(address, bank)
        if listed is None or not (is_plain or self._ends):
            return listed
        found: Routine | None = listed
        if is_plain and (key := (listed.start, bank)) not in self._entered:
            found = self._owners.get(key, listed) if self._sees_code else self._before(listed, bank)
        if found is None:
            return None
        end = max(listed.end, self._ends.get((found.start, bank), found.end))
        return found if end == found.end else Routine(found.name, found.start, end)

    def look_at(self, address: int, bank: int | None) -> int:
        """Questions about the code at `address` follow. Returns how far it surely has no label."""
        if address not in self._stretch[0] or bank != self._stretch[1]:
            self._stretch = self._found(address, bank)
        return address if self._stretch[2][1] else self._stretch[0].stop

    def is_listed(self, address: int, bank: int | None) -> bool:
        return self._listed(address, bank)[0] is not None

    def begins_at(self, address: int, bank: int | None) -> bool:
        routine = self.at(address, bank)
        return routine is not None and routine.start == address

    def is_sized_part(self, address: int, bank: int | None) -> bool:
        """Whether `address` is known, by a routine's size, to lie past that routine's start."""
        found = self._symbols.routine_at(address, bank) if self._symbols else None
        if not (self._symbols and found) or found.start == address:
            return False
        return self._symbols.name_at(address, bank) == found.name

    def is_plain(self, address: int, bank: int | None) -> bool:
        """Whether `address` is under a plain label."""
        return self._listed(address, bank)[1]

    def is_label(self, address: int, bank: int | None) -> bool:
        listed = self._listed(address, bank)[0]
        return listed is not None and listed.start == address

    def is_undecided(self, address: int, bank: int | None) -> bool:
        """Whether `address` is under a plain label that the guest has not come to."""
        listed, is_plain = self._listed(address, bank)
        return bool(listed and is_plain and (listed.start, bank) not in self._reached)

    def is_led_into(self, address: int, bank: int | None, owner: Routine | None) -> bool:
        """Whether code of `owner` has been seen to lead to `address`."""
        return self._sources.get((address, bank), -1) == (owner and owner.start)

    def lie_apart(self, first: int, last: int, bank: int | None) -> bool:
        """Whether a routine is known to start after `first`, and no later than `last`."""
        for _ in range(_MOST_LABELS):
            listed, is_plain = self._listed(last, bank)
            if listed is None or listed.start <= first:
                return False
            if not is_plain or (listed.start, bank) in self._entered:
                return True
            last = listed.start - 1
        return True

    def lead_into(self, address: int, bank: int | None, owner: Routine | None) -> None:
        """Code of `owner` may go on at `address` without leaving its routine."""
        listed, is_plain = self._listed(address, bank)
        if is_plain:
            self._sources[address, bank] = owner and owner.start
        if listed and self.is_undecided(address, bank) and listed.start != (owner and owner.start):
            self._owners[listed.start, bank] = owner
            if owner:
                key = owner.start, bank
                self._ends[key] = max(self._ends.get(key, 0), owner.end, listed.end)

    def lead_away(self, address: int, bank: int | None) -> None:
        """Code may go to `address` as to another routine."""
        if self.is_undecided(address, bank):
            self._owners.pop((address, bank), None)

    def reach(self, address: int, bank: int | None) -> None:
        """The guest is at `address`, which settles a label that is there."""
        listed, is_plain = self._listed(address, bank)
        if listed and is_plain and self._sees_code:
            key = listed.start, bank
            if key in self._owners or listed.start == address:
                self._reached.add(key)
            if key not in self._owners and listed.start == address:
                self._entered.add(key)

    def call(self, address: int, bank: int | None) -> None:
        listed, is_plain = self._listed(address, bank)
        if listed and is_plain and listed.start == address:
            self._entered.add((address, bank))
            self._reached.add((address, bank))

    def _before(self, label: Routine, bank: int | None) -> Routine | None:
        """Returns the nearest routine that is known to start before a label."""
        for _ in range(_MOST_LABELS):
            listed, is_plain = self._listed(label.start - 1, bank) if label.start else (None, False)
            if listed is None or not is_plain or (listed.start, bank) in self._entered:
                return listed
            label = listed
        return None

    def _listed(self, address: int, bank: int | None) -> tuple[Routine | None, bool]:
        addresses, its_bank, listed = self._stretch
        return (
            listed if address in addresses and bank == its_bank else self._found(address, bank)[2]
        )

    def _find_stretch(self, address: int, bank: int | None) -> _Stretch:
        symbols = None if self._first_address else self._symbols
        end = next_change(symbols, address, bank) if symbols else address + 1
        return range(address, end), bank, self._find_listed(address, bank)

    def _find_listed(self, address: int, bank: int | None) -> tuple[Routine | None, bool]:
        """Returns what the symbols presume, and whether that rests on a plain label.

        A label without a size does not reach over the place where programs begin.
        """
        symbols, first = self._symbols, self._first_address
        found = symbols.routine_at(address, bank) if symbols else None
        if symbols is None or found is None:
            return None, False
        if first and found.start < first < found.end and not self.is_sized_part(first, bank):
            if address >= first:
                return Routine(hex(first), first, found.end), False
            found = found._replace(end=first)
        if (key := (found.start, bank)) not in self._is_plain:
            self._is_plain[key] = is_plain_label(symbols, *key)
        return found, self._is_plain[key]
