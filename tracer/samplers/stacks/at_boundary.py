"""The source that works everywhere: it samples at the first call or return after each tick.

Until then every thread is in the same functions as at the tick, so shares by function are true. The
sampler's own thread takes the sample if it gets the GIL sooner, as when the program waits. The line
of the innermost function is known only if that is in a call of C.
"""

import sys
import threading
import time
from collections import deque
from random import Random
from types import CodeType, FrameType
from typing import NamedTuple, TypeAlias

from tracer.engine import unpatched
from tracer.profiler import Background, Recorder, function_location
from tracer.samplers import signals
from tracer.samplers.stacks.aggregator import Aggregator
from tracer.samplers.stacks.frames import Frames, Sample
from tracer.samplers.stacks.idle import Waits, may_block
from tracer.samplers.stacks.in_process import InProcess, Threads, known_threads, other_frames

AT_START, AT_OTHER, AT_C_RETURN = range(3)
_CACHED_POSITIONS = 1 << 16
_NO_OFFSET = -2
_DRAIN_NS = 20_000_000
_REST = 8
"""After a sample, the program runs for at least this many times the sample's cost."""
_TOOL_IDS = 4, 3
"""Those that sys.monitoring keeps for no kind of tool."""


_Position: TypeAlias = tuple[CodeType, int, object]
"""A frame's code, the offset in it, and its module's name."""


class _Stack(NamedTuple):
    ident: int
    thread: threading.Thread | None
    guest: tuple[int, ...]
    host: list[_Position]
    """The innermost first."""


class _Hooks:
    """The interpreter's hooks on calls and returns, which all running sources share."""

    def __init__(self) -> None:
        self._sources: tuple[AtBoundary, ...] = ()
        self._tool: int | None = None

    def add(self, source: "AtBoundary") -> None:
        self._sources += (source,)
        signals.set_callback(self._on_due)
        self.install()

    def remove(self, source: "AtBoundary") -> None:
        self._sources = tuple(each for each in self._sources if each is not source)
        if self._sources:
            return
        signals.set_callback(None)
        if sys.version_info < (3, 12):
            signals.hook_threads(False)
        elif self._tool is not None:
            sys.monitoring.set_events(self._tool, 0)
            sys.monitoring.free_tool_id(self._tool)
            self._tool = None

    def install(self) -> bool:
        """Returns whether all threads have the hooks. Another profiler may be in the way."""
        if sys.version_info < (3, 12):
            return signals.hook_threads(bool(self._sources))
        monitoring, events = sys.monitoring, sys.monitoring.events
        free = [tool for tool in _TOOL_IDS if monitoring.get_tool(tool) is None]
        if self._tool is None and free and self._sources:
            monitoring.use_tool_id(tool := free[0], "guestprof")
            hooks = {
                signals.at_start: (events.PY_START, events.PY_RESUME, events.PY_THROW),
                signals.at_other: (
                    events.PY_RETURN,
                    events.PY_YIELD,
                    events.PY_UNWIND,
                    events.CALL,
                ),
                signals.at_c_return: (events.C_RETURN, events.C_RAISE),
            }
            for hook, kinds in hooks.items():
                for kind in kinds:
                    monitoring.register_callback(tool, kind, hook)
            monitoring.set_events(tool, sum(map(sum, hooks.values())))
            self._tool = tool
        return self._tool is not None

    def _on_due(self, event: int, now: int) -> int:
        """It runs on any thread, in the middle of any code, so it takes no lock."""
        frame = sys._getframe().f_back
        return min((source.sample(frame, event, now) for source in self._sources), default=now)


_hooks = _Hooks()


class AtBoundary(InProcess):
    def __init__(
        self, period_ns: int, frames: Frames, waits: Waits, guest: Recorder | None
    ) -> None:
        super().__init__(period_ns, frames, waits, guest)
        if not getattr(sys, "_is_gil_enabled", lambda: True)():
            raise RuntimeError(
                "reading another thread's frames is unsafe without the GIL; set PYTHON_GIL=1"
            )
        main = threading.main_thread()  # gevent files it under a greenlet's ident.
        on_main = unpatched.threads.get_native_id() == main.native_id
        self._main = {unpatched.threads.get_ident(): main} if on_main else {}
        self._random = Random(0)
        self._period_start = time.perf_counter_ns()
        self._due = self._tick = self._period_start + period_ns // 2
        self._samples = deque[tuple[list[_Stack], int, bool]]()
        # Hashing a code object is slow, so this goes by its id. Each entry keeps that id taken.
        self._known: dict[tuple[int, int], tuple[int, bool, CodeType]] = {}
        _hooks.add(self)

    def work(self, into: Aggregator, threads: Threads) -> float:
        hooks_are_sampling, start = bool(self._samples), time.perf_counter_ns()
        signals.at_other()
        self.catch_up(into, threads)
        now = time.perf_counter_ns()
        if self._tick > start:  # The program stood still for any ticks since then.
            self._pass_ticks(now)
        # Each request for the GIL stops the program at a function's start, which gains that time.
        least = _DRAIN_NS if hooks_are_sampling else self._period_ns // 2
        return max(self._due - now, least) / 1e9

    def catch_up(self, into: Aggregator, threads: Threads) -> None:
        if len(self._known) > _CACHED_POSITIONS:  # A guest compiled to Python makes endless code.
            self._known = {}
        for _ in range(len(self._samples)):
            stacks, ticks, hooked = self._samples.popleft()
            for ident, thread, guest, host in stacks:
                known = self._known
                found = [known.get((id(at[0]), at[1])) or self._learn(*at) for at in host]
                sample = Sample(guest, tuple(at[0] for at in reversed(found)), found[0][1])
                into.add(threads.find(ident, thread), sample, 1, ticks * self._period_ns)
            into.taken += 1
            into.notices["samples_biased"] += not hooked

    def stop(self) -> None:
        _hooks.remove(self)

    def sample(self, frame: FrameType | None, event: int, now: int) -> int:
        """`frame` is at `event` on this thread. Returns when the next sample is due."""
        if now < self._due or not (ticks := self._pass_ticks(now)):
            return max(self._due, self._tick)
        own, threads, stacks = unpatched.threads.get_ident(), known_threads() | self._main, []
        leaves: dict[int, FrameType | None] = {**other_frames(), own: frame}
        for ident, leaf in leaves.items():
            if leaf is None or ident in Background.idents:
                continue
            guest = self._guest.open_numbers(ident) if self._guest else ()
            host = _host_stack(leaf)
            if ident == own and event == AT_START:  # The tick came before this frame.
                guest = guest[:-1] if self._opened_a_guest_frame(host, guest) else guest
                del host[0]
            if host:
                code, offset, module = host[0]
                if not (event == AT_C_RETURN if ident == own else may_block(code, offset)):
                    host[0] = code, _NO_OFFSET, module
                stacks.append(_Stack(ident, threads.get(ident), guest, host))
        self._samples.append((stacks, ticks, _hooks.install()))
        end = time.perf_counter_ns()
        self._due = max(self._tick, end + min(_REST * (end - now), _DRAIN_NS))
        return self._due

    def _pass_ticks(self, now: int) -> int:
        """Each period has a tick at a random moment, so that none locks on to a frame loop."""
        passed = 0
        while self._tick <= now:
            periods = max((now - self._period_start) // self._period_ns, 1)
            passed += periods
            self._period_start += periods * self._period_ns
            self._tick = self._period_start + int(self._random.random() * self._period_ns)
        return passed

    def _opened_a_guest_frame(self, host: list[_Position], guest: tuple[int, ...]) -> bool:
        """A decorator opens its frame just before the function starts. Only 3.11 has no earlier
        event. There is then a guest frame for each decorated function on the host's stack."""
        if not (guest and self._guest and sys.version_info < (3, 12)):
            return False
        entries = {(at.file, at.line) for at in tuple(self._guest.entries)}
        decorated = [
            (code.co_filename, code.co_firstlineno) in entries and code.co_name != "<module>"
            for code, _, _ in host
        ]
        return decorated[0] and sum(decorated) == len(guest)

    def _learn(self, code: CodeType, offset: int, module: object) -> tuple[int, bool, CodeType]:
        line = 0
        if offset != _NO_OFFSET:
            line = (
                next((n for _, end, n in code.co_lines() if offset < end), 0) or code.co_firstlineno
            )
        name = module if isinstance(module, str) else ""
        location = function_location(name, code.co_qualname, code)
        idle = self._waits.function(location) or self._waits.call(code, offset)
        found = self._frames.number(location, line), idle, code
        return self._known.setdefault((id(code), offset), found)


def _host_stack(frame: FrameType | None) -> list[_Position]:
    stack = []
    while frame:
        stack.append((frame.f_code, frame.f_lasti, frame.f_globals.get("__name__")))
        frame = frame.f_back
    return stack
