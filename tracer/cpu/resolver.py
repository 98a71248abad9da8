"""Answers the recorder's questions about a guest: its routines, its code and its threads."""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any

from formats import FrameLocation
from formats.model import IDLE
from tracer import engine
from tracer.architectures import Architecture, Read
from tracer.cpu.decoding import Decoder
from tracer.cpu.instructions import Describer
from tracer.cpu.routines import Routines
from tracer.engine import Decoded
from tracer.profiler import Recorder
from tracer.symbols import Symbols, is_banked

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
        describer: Describer | None,
    ) -> None:
        self.symbols = symbols or None
        self._recorder = recorder
        self._interrupts = {**(architecture.interrupts if architecture else {}), **interrupts}
        self._handlers: dict[int, engine.ProfiledThread] = {}
        first_address = architecture.start if architecture else None
        self._routines = routines = Routines(self.symbols, first_address, bool(architecture))
        has_symbols = self.symbols is not None
        self._decoder = (
            architecture
            and describer
            and Decoder(architecture, read, routines, has_symbols, describer)
        )
        self._number = lru_cache(64)(
            lambda name, address, bank: recorder.number(
                FrameLocation("", name, address=address, bank=bank)
            )
        )
        self._unnamed: int | None = 0 if symbols else None
        """How many addresses had no symbol, until one has."""

    def methods(self) -> tuple[Callable[..., Any], ...]:
        asked = self.enclosing_function, self.callee, self.decode
        return *asked, self.handler_thread, self.idle_thread, self.failed

    def enclosing_function(
        self, address: int, bank: int | None, has_bank_info: bool, /
    ) -> tuple[int, int, int]:
        routines = self._routines
        routines.reach(address, bank)
        if self._unnamed is not None:
            self._unnamed = None if routines.is_listed(address, bank) else self._unnamed + 1
            self._recorder.set_notice("symbols_unmatched", self._unnamed or 0)
        if not has_bank_info and self._is_banked and not routines.is_listed(address, _NO_SUCH_BANK):
            self._recorder.count("banks_unknown")
        return self._function(address, bank)

    def callee(self, address: int, bank: int | None, /) -> tuple[int, int, int, int]:
        self._routines.call(address, bank)
        name = self.symbols.name_at(address, bank) if self.symbols is not None else None
        return self._number(name or hex(address), address, bank), *self._function(address, bank)

    def decode(self, address: int, bank: int | None, size: int, /) -> Decoded:
        assert self._decoder
        return self._decoder.decode(address, bank, size)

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

    def _function(self, address: int, bank: int | None) -> tuple[int, int, int]:
        routine = self._routines.at(address, bank)
        if routine is None:
            return 0, 0, 0
        return self._number(routine.name, routine.start, bank), routine.start, routine.end
