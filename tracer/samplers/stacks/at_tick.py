"""The source for Linux: C code takes each stack as it is at the tick. See signals_c/ticker.c."""

import sys
import threading
from bisect import bisect_right
from collections import Counter
from functools import cached_property
from types import CodeType, FrameType

import attrs

from formats import FrameLocation
from tracer import engine
from tracer.profiler import Alarm, Background, Recorder, function_location
from tracer.samplers import signals
from tracer.samplers.stacks.aggregator import Aggregator
from tracer.samplers.stacks.frames import Frames, Sample
from tracer.samplers.stacks.idle import Waits
from tracer.samplers.stacks.in_process import InProcess, Threads, known_threads, other_frames

RUNNING, CUT, IN_ENGINE, TORN = 1, 2, 4, 8
_DRAIN_SECONDS = 0.5
_BLANK = compile("", "", "exec")


@attrs.define(slots=False)
class _Code:
    """A copy of what tells where a code object is."""

    address: int
    location: FrameLocation
    line_table: bytes
    found: CodeType | None = None
    """The object itself, if a thread was seen in it. Only that tells which calls wait."""

    @cached_property
    def spans(self) -> tuple[list[int], list[int | None]]:
        code = _BLANK.replace(co_linetable=self.line_table, co_firstlineno=self.location.line or 0)
        spans = list(code.co_lines())
        return [end for _, end, _ in spans], [*(line for _, _, line in spans), None]

    def line(self, offset: int) -> int:
        ends, lines = self.spans
        return lines[bisect_right(ends, offset)] or self.location.line or 0


class _Numbers(dict[int, int]):
    """The number of each position's frame."""

    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self.codes: dict[int, _Code] = {}

    def __missing__(self, position: int) -> int:
        code = self.codes[position >> 32]
        self[position] = self._frames.number(code.location, code.line(position & 0xFFFFFFFF))
        return self[position]


class AtTick(InProcess):
    def __init__(
        self, period_ns: int, frames: Frames, waits: Waits, guest: Recorder | None
    ) -> None:
        """Raises OSError where it cannot work."""
        super().__init__(period_ns, frames, waits, guest)
        if not hasattr(signals, "Ticker"):
            raise OSError("stacks cannot be read at a tick here")
        self._numbers = _Numbers(frames)
        self._idle: dict[tuple[int, bool], bool] = {}
        self._ticker = signals.Ticker(
            period_ns, Background.CODE, guest and guest.os_threads.by_ident, engine.Recorder
        )

    def work(self, into: Aggregator, threads: Threads) -> float:
        self.catch_up(into, threads)
        return _DRAIN_SECONDS

    def wait(self, alarm: Alarm, seconds: float) -> bool:
        self._ticker.wait(seconds)
        return alarm.is_set

    def stop(self) -> None:
        self._ticker.stop()

    def catch_up(self, into: Aggregator, threads: Threads) -> None:
        known = {thread.native_id: thread for thread in known_threads().values()}
        known[threading.main_thread().native_id] = threading.main_thread()
        codes, stacks, taken, dropped = self._ticker.drain()
        for number, address, module, name, file, line_table, line in codes:
            location = attrs.evolve(
                function_location(module, name, None), file=file, line=max(line, 0)
            )
            self._numbers.codes[number] = _Code(address, location, line_table)
        sampled = {id: threads.find(id, known.get(id)) for id in {row[0]: None for row in stacks}}
        open_codes = _OpenCodes()
        for (id, flags, guest, host, samples, periods), times in Counter(stacks).items():
            positions = memoryview(host).cast("Q")
            sample = Sample(
                tuple(memoryview(guest).cast("Q")),
                tuple(map(self._numbers.__getitem__, positions)),
                self._is_idle(positions[-1], bool(flags & RUNNING), open_codes),
                bool(flags & CUT),
                bool(flags & IN_ENGINE),
            )
            into.add(sampled[id], sample, times * samples, times * periods * self._period_ns)
            if flags & TORN:
                into.notices["samples_torn"] += times * samples
        into.taken += taken
        into.notices["samples_dropped"] += dropped

    def _is_idle(self, position: int, has_gil: bool, open_codes: "_OpenCodes") -> bool:
        idle = self._idle.get((position, has_gil))
        if idle is None:
            code, idle = self._numbers.codes[position >> 32], True
            if not self._waits.function(code.location):
                if has_gil and not self._waits.has_names:
                    return self._idle.setdefault((position, has_gil), False)
                code.found = code.found or open_codes.find(code)
                if code.found is None:  # The ticker will call us sooner, the next time it is there.
                    return False
                idle = self._waits.call(code.found, position & 0xFFFFFFFF, has_gil)
            self._idle[position, has_gil] = idle
        return idle


class _OpenCodes:
    @cached_property
    def _by_address(self) -> dict[int, CodeType]:
        found = {}
        frame: FrameType | None
        for frame in [*other_frames().values(), sys._getframe(1)]:
            while frame:
                found[id(frame.f_code)], frame = frame.f_code, frame.f_back
        return found

    def find(self, copy: _Code) -> CodeType | None:
        code = self._by_address.get(copy.address)
        return code if code and code.co_linetable == copy.line_table else None
