"""Turns the user's names into a program's addresses, and its addresses into words for an ending."""

from tracer.emulators.bare_metal.program import Program
from tracer.emulators.emulation import Ending, Outcome
from tracer.symbols import Routine, Symbols, address_of


class Names:
    def __init__(self, program: Program, symbols: Symbols | None) -> None:
        self._program, self._symbols = program, symbols or Symbols({})

    def routine_at(self, pc: int) -> Routine | None:
        return self._symbols.routine_at(pc)

    def is_entry(self, pc: int) -> bool:
        routine = self.routine_at(pc)
        return routine is not None and routine.start == pc

    def describe(self, pc: int) -> str:
        routine, line = self.routine_at(pc), self._symbols.line_at(pc)
        where = f"{line[0]}:{line[1]}, {pc:#x}" if line else hex(pc)
        return f"{routine.name} ({where})" if routine else where

    def ending(self, cause: str, pc: int, outcome: Outcome = Outcome.BROKEN) -> Ending:
        return Ending(f"the program {cause}, in {self.describe(pc)}", outcome)

    def address_of(self, name: str) -> int:
        """Returns that of a symbol or a number, with bit 0 set for Thumb code."""
        program = self._program
        address = program.symbols.get(name)
        if address is None and (address := address_of(self._symbols, name)) is not None:
            address |= program.architecture == "arm" and address | 1 in program.symbols.values()
        if address is None and name[:1].isdigit():
            address = self.number(name)
        if address is None or not program.is_code(address):
            raise ValueError(f"the program has no code named {name!r}")
        return address | bool(program.core)

    def number(self, text: str) -> int:
        try:
            return int(text, 0) % (1 << 8 * self._program.word)
        except ValueError:
            raise ValueError(f"{text!r} is not a whole number, such as 12 or 0x2000") from None
