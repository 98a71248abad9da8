"""A guest CPU. Its events are C methods, so no Python frame is in their way."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from operator import index

from tracer import engine
from tracer.architectures import Architecture, find_architecture
from tracer.cpu.instructions import Describer
from tracer.cpu.resolver import Resolver, UnreadableCode
from tracer.profiler import Profiler, recorder_of
from tracer.symbols import Symbols, files_of

OUTSIDE = "<outside>"


class GuestCpu(engine.GuestEvents):
    """Follows a guest's machine code, and keeps its call stack by its stack pointer.

    Either call `step` after each instruction, or report calls, returns and jumps yourself. The
    guest's stack must grow down.

    `name` is the name of its thread, `symbols` names addresses, and `interrupts` names the codes
    that you give to `interrupt`. `bank_of(address)` returns the bank that is mapped there now. If
    the stack pointer wraps, give its width as `sp_bits`. `entry` is an address or a name for the
    code that runs outside all calls. On a guest's clock, the CPU starts at `now`, or else at the
    clock's present time.

    `step` needs `architecture`, such as "z80", and `read(address)`, which returns a byte of the
    guest's memory. With `sites`, it also counts each address. Each of `spans` is "FROM:TO", two
    symbols or addresses, and measures the time from one to the other.
    """

    def __init__(
        self,
        profiler: Profiler,
        name: str = "Main",
        symbols: Symbols | Mapping[int, str] | None = None,
        interrupts: Mapping[int, str] | None = None,
        bank_of: Callable[[int], int | None] | None = None,
        sp_bits: int | None = None,
        entry: int | str | None = None,
        *,
        now: int | None = None,
        architecture: str | Architecture | None = None,
        read: Callable[[int], int] | None = None,
        sites: bool = False,
        spans: Iterable[str] = (),
    ) -> None:
        if architecture is not None and not isinstance(architecture, Architecture):
            architecture = find_architecture(architecture)
        if architecture is None and (read or sites or spans):
            raise ValueError("read=, sites= and spans= need an architecture=")
        if read is not None and not callable(read):
            raise TypeError(f"read must be a function that gives a byte, not {read!r}")
        if architecture and read and architecture.delay_slots:
            raise ValueError(f"step cannot follow the delay slots of {architecture.name}")
        if sp_bits is not None and sp_bits not in range(2, 65):
            raise ValueError(f"sp_bits must be from 2 to 64, not {sp_bits!r}")
        sp_bits = sp_bits or (architecture.sp_bits if architecture else None)
        self.__recorder = recorder = recorder_of(profiler)
        self.__read, self.__bank_of = read, bank_of
        self.__address_mask = (1 << architecture.address_bits) - 1 if architecture else 0
        symbols = Symbols(symbols) if isinstance(symbols, Mapping) else symbols
        spans = [spans] if isinstance(spans, str) else spans
        self._describer = architecture and Describer(recorder, symbols, architecture, sites, spans)
        resolver = Resolver(
            recorder, symbols, interrupts or {}, architecture, self._read_code, self._describer
        )
        files = files_of(symbols) if symbols and sites else ()
        recorder.symbol_files = tuple(dict.fromkeys((*recorder.symbol_files, *files)))
        self._symbols, self.__resolver = symbols, resolver
        if entry is None or isinstance(entry, str):
            outermost = recorder.number(entry or OUTSIDE), 0, 0
        else:
            entry = index(entry) & ~(architecture.mode_bit if architecture else 0)
            bank = self.__bank(entry) if bank_of else None
            outermost = (
                resolver.callee(entry, bank)[0],
                *resolver.enclosing_function(entry, bank, True)[1:],
            )
        self.__tasks = {name: profiler.measure_thread(name)}
        self._set_up(
            recorder,
            resolver.methods(),
            self.__tasks[name],
            outermost,
            sp_bits or 0,
            self.__bank if bank_of else None,
            read,
            architecture is not None,
            bool(sites),
            architecture.pushed if architecture else 0,
            architecture.mode_bit if architecture else 0,
            architecture.opcode_size if architecture else 0,
        )
        if recorder.guest_clock or now is not None:
            engine.GuestEvents.resume(self, now)

    @cached_property
    def __outside(self) -> int:
        return self.__recorder.number(OUTSIDE)

    def switch_task(self, name: str, now: int | None = None) -> None:
        """Changes to another stack, with a thread of its own. Inside a handler, it takes effect
        on the return. The first task has the CPU's name."""
        self._switch(*self._task_named(str(name)), now)

    def _task_named(self, name: str) -> tuple[engine.ProfiledThread, int]:
        """Returns its thread, and the location of its first frame."""
        if name not in self.__tasks:
            self._count_executed()  # Threads are listed in the order that the guest came to them.
            self.__tasks[name] = self.__recorder.measure_thread(name)
        return self.__tasks[name], self.__outside

    def reset(self, now: int | None = None, restart_at: int | None = None) -> None:
        """Closes every frame, for a reset or a loaded save state.

        If that sets the clock too, `now` is its value before and `restart_at` its value after.
        """
        self._close_all(False, now)
        try:
            if restart_at is not None:
                self.__recorder.set_clock(now, restart_at)
        except (TypeError, OverflowError) as error:
            self.__resolver.failed(error, True)

    def _read_code(self, address: int, count: int) -> Sequence[int]:
        """A decoder may ask for more than there is."""
        assert self.__read
        code: list[int] = []
        try:
            while len(code) < count:
                code.append(index(self.__read(address + len(code) & self.__address_mask)))
        except Exception as error:
            if not code or engine.is_interruption(error):
                raise UnreadableCode from error
        return code

    def __bank(self, address: int) -> int | None:
        assert self.__bank_of
        try:
            bank = self.__bank_of(address)
            return None if bank is None else index(bank)
        except Exception as error:
            if not self.__recorder.record_callback_error("name_failed", error):
                raise
            return None
