"""Answers the recorder's questions about a guest: its routines, its code and its threads."""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any

from formats import FrameLocation, Site
from formats.model import IDLE
from tracer import engine
from tracer.architectures import Architecture, Instruction, Read
from tracer.engine import Decoded, Flow
from tracer.profiler import Recorder
from tracer.symbols import Routine, Symbols, is_banked

_NO_SUCH_BANK = 1 << 62
"""Only the symbols that are in every bank are in this one."""


class UnreadableCode(Exception):
    """The emulator's own function for reading memory has failed."""


class Resolver:
    """A CodeResolver, as engine/flow.py describes it."""

    def __init__(
        self,
        recorder: Recorder,
        symbols: Symbols | None,
        interrupts: Mapping[int, str],
        architecture: Architecture | None,
        read: Read,
        sites: bool,
    ) -> None:
        self.symbols = symbols or None
        self._recorder, self._architecture, self._read = recorder, architecture, read
        self._sites = sites
        self._interrupts = {**(architecture.interrupts if architecture else {}), **interrupts}
        self._handlers: dict[int, engine.ProfiledThread] = {}
        # The questions about one piece of code ask the same of the symbols many times.
        remember = lru_cache(64)
        self._routine_at = remember(self._find_routine)
        self._number = remember(
            lambda name, address, bank: recorder.number(
                FrameLocation("", name, address=address, bank=bank)
            )
        )
        self._unnamed: int | None = 0 if symbols else None
        """How many addresses had no symbol, until one has."""
        self._blocks: dict[tuple[int, int | None, int], tuple[bytes, Decoded]] = {}

    def methods(self) -> tuple[Callable[..., Any], ...]:
        asked = self.enclosing_function, self.callee, self.decode
        return *asked, self.handler_thread, self.idle_thread, self.failed

    def enclosing_function(
        self, address: int, bank: int | None, has_bank_info: bool, /
    ) -> tuple[int, int, int]:
        routine = self._routine_at(address, bank)
        if self._unnamed is not None:
            self._unnamed = None if routine else self._unnamed + 1
            self._recorder.set_notice("symbols_unmatched", self._unnamed or 0)
        if not has_bank_info and self._is_banked and not self._routine_at(address, _NO_SUCH_BANK):
            self._recorder.count("banks_unknown")
        if routine is None:
            return 0, 0, 0
        return self._number(routine.name, routine.start, bank), routine.start, routine.end

    def callee(self, address: int, bank: int | None, /) -> int:
        name = self.symbols.name_at(address, bank) if self.symbols is not None else None
        return self._number(name or hex(address), address, bank)

    def decode(self, address: int, bank: int | None, size: int, /) -> Decoded:
        if not size:
            return self._decode(address, bank, 0)
        # An emulator may translate the same block many times.
        assert self._architecture
        code = bytes(self._read(address & ~self._architecture.mode_bit, size))
        known = self._blocks.get((address, bank, size))
        if known is None or known[0] != code:
            known = self._blocks[address, bank, size] = code, self._decode(address, bank, size)
        return known[1]

    def handler_thread(self, code: int, /) -> engine.ProfiledThread:
        """A handler that interrupts itself gets a second stack, which fills the same tree."""
        if first := self._handlers.get(code):
            return self._recorder.measure_thread(first.name, first)
        name = str(self._interrupts.get(code, hex(code)))
        return self._handlers.setdefault(code, self._recorder.measure_thread(name))

    def idle_thread(self) -> tuple[engine.ProfiledThread, int]:
        return self._recorder.measure_thread(IDLE), self._recorder.number(IDLE)

    def failed(self, error: Exception, bad_argument: bool, /) -> None:
        cause = error.__cause__ if isinstance(error, UnreadableCode) else error
        users = bad_argument or cause is not error
        assert isinstance(cause, Exception)
        if not self._recorder.record_callback_error("bad_events" if users else "own_errors", cause):
            raise cause

    @cached_property
    def _is_banked(self) -> bool:
        return self.symbols is not None and is_banked(self.symbols)

    def _find_routine(self, address: int, bank: int | None) -> Routine | None:
        """A label without a size does not reach over the place where programs begin."""
        found = self.symbols.routine_at(address, bank) if self.symbols else None
        start = self._architecture.start if self._architecture else None
        if found is None or start is None or not found.start < start < found.end:
            return found
        if self._is_mere_label(start, bank, found):
            return found
        return (
            found._replace(end=start) if address < start else Routine(hex(start), start, found.end)
        )

    def _decode(self, address: int, bank: int | None, size: int) -> Decoded:
        architecture = self._architecture
        assert architecture
        mask, start = (1 << architecture.address_bits) - 1, address & ~architecture.mode_bit
        found = list(architecture.decode(self._read, address, size))[: None if size else 1]
        found = found or [Instruction(size or 1, "?")]  # The guest has run out of its memory.
        size = size or found[0].size
        instructions, offset = [], 0
        for instruction in found:
            instructions.append((offset, self._site(start + offset, bank, instruction)))
            offset += instruction.size
        ending = max(len(found) - 1 - architecture.delay_slots, 0)
        ending = ending if found[ending].flow else len(found) - 1
        last, after = found[ending], start + size & mask
        flow, conditional = last.flow, last.conditional
        target = None if last.target is None else last.target & mask
        here = self._routine_at(start + instructions[ending][0], bank)
        inside = here is not None and target is not None and here.start <= target < here.end
        next_routine = self._routine_at(after, bank)
        falls_in = next_routine is not None and next_routine.start == after
        if flow is Flow.CALL and target == after and not falls_in and not architecture.sp_bits:
            flow, target = Flow.NEXT, None  # Position-independent code reads its PC in this way.
        elif last.far_jump and inside and self._is_mere_label(target, bank, here):
            flow = Flow.JUMP
        falls = flow is Flow.NEXT or (conditional and flow is not Flow.HALT)
        loops = flow is Flow.JUMP and (inside if here else conditional and self.symbols is None)
        first_bytes = self._read(start, min(found[0].size, architecture.opcode_size))
        return Decoded(
            size,
            after,
            after if falls and not falls_in else None,
            target if loops else None,
            flow,
            target,
            conditional,
            last.stacked,
            ending,
            sum(byte << 8 * place for place, byte in enumerate(first_bytes)),
            tuple(instructions),
        )

    def _is_mere_label(self, address: int | None, bank: int | None, around: Routine | None) -> bool:
        """Whether `address` is known, by a routine's size, to lie past that routine's start."""
        assert self.symbols and around and address is not None
        return address != around.start and self.symbols.name_at(address, bank) == around.name

    def _site(self, address: int, bank: int | None, instruction: Instruction) -> int:
        if not self._sites:
            return 0
        file, line = (
            self.symbols.line_at(address, bank) if self.symbols is not None else None
        ) or (None, None)
        site = Site(line, file=file, address=address, bank=bank, instruction=instruction.text)
        return self._recorder.site_number(site)
