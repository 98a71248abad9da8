"""CycleRing: samples by the guest's clock, and answers from its history."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from math import inf
from operator import index
from random import Random

from formats import Snapshot
from formats.model import epoch_ms
from tracer import engine
from tracer.samplers import ring_views
from tracer.samplers.history import GuestState, History, Phase, Sample, VideoRange
from tracer.samplers.overview import Overview, check_range
from tracer.samplers.ring_views import Ranked, Written
from tracer.symbols import Symbols

DEFAULT_PERIOD = 4096
_NEVER = (1 << 63) - 1
_PHASES = frozenset(Phase)


class CycleRing(engine.CycleTimer):
    """Samples a guest by its own clock, and keeps the newest `capacity` samples.

    Call `advance` from the emulator's loop. Once in every `period` cycles it calls `probe`, which
    says where the guest is. `period` defaults to the environment variable GUESTPROF_PERIOD, or else
    to 4,096, and 0 turns sampling off. `jitter` moves each sample to a random place in its period.
    `hz` is the number of guest cycles in a second.

    Set the attribute `frame` to the number of the current video frame. A query's `frames` is then
    the first and the last video frame to include, or None for all.
    """

    def __init__(
        self,
        probe: Callable[[], GuestState],
        period: int | None = None,
        capacity: int = 1 << 19,
        jitter: bool = True,
        hz: float | None = None,
    ) -> None:
        if not callable(probe):
            raise TypeError(f"probe must be a function that returns a GuestState, not {probe!r}")
        self._period = _default_period() if period is None else index(period)
        check_range("period", self._period, 0, _NEVER)
        check_range("capacity", index(capacity), 1, _NEVER)
        if hz is not None and not 0 < hz < inf:
            raise ValueError(f"hz must be above 0, not {hz!r}")
        self.frame = 0
        """The video frame that is stamped on samples."""
        self._probe = probe
        self._hz = hz
        self._history = History(capacity)
        self._random = Random(0) if jitter else None
        self._started_ms = epoch_ms()
        self._notices: Counter[str] = Counter()
        self._weight = 0
        self._period_end = 0
        self._probing = False
        self.rearm()

    # Sampling

    def rearm(self) -> None:
        """Makes the next `advance` start a new period. Call it after loading a save state."""
        self._armed = False
        self._last = self._next = 0

    def _take_due_samples(self, cycle: int) -> None:
        """Handles an `advance` that is not a step forward within the period."""
        cycle = index(cycle)
        if not 0 <= cycle < _NEVER:
            raise ValueError(f"cycle must be from 0 to 2**63 - 2, not {cycle}")
        if self._probing:
            return
        if not self._period:
            self._next = _NEVER
        elif not self._armed or cycle < self._last:
            self._notices["clock_stepped_back"] += self._armed
            self._armed = True
            self._period_end = cycle
            self._schedule(1)
        elif cycle >= self._next:
            weight = max(1, (cycle - self._period_end) // self._period + 1)
            self._schedule(weight)
            if cycle >= self._next:  # Jitter put the next sample behind the clock.
                weight += 1
                self._schedule(1)
            self._sample(cycle, weight)
        self._last = cycle

    def _schedule(self, periods: int) -> None:
        """Jitter moves a sample within its period, so weights still add up to the clock."""
        self._period_end += periods * self._period
        early = self._random.randrange(self._period) if self._random else 0
        self._next = min(self._period_end - early, _NEVER)

    def _sample(self, cycle: int, weight: int) -> None:
        self._weight += weight
        self._probing = True
        try:
            state = self._probe()
            if state.phase not in _PHASES:
                raise ValueError(f"phase must be from 0 to 4, not {state.phase!r}")
            if not self._history.append(cycle, self.frame, weight, state):
                self._notices["values_truncated"] += 1
        except Exception as error:  # The emulator must go on, and the cycles must be counted.
            self._history.append(cycle, self.frame, weight, GuestState())
            if engine.is_interruption(error):
                raise
            self._notices["probe_failed"] += 1
            self._probe_error = repr(error)
        finally:
            self._probing = False

    # History

    @property
    def period(self) -> int:
        return self._period

    @property
    def total(self) -> int:
        """How many samples have been taken, which is the next one's sequence number."""
        return self._history.total

    @property
    def oldest(self) -> int:
        """The sequence number of the oldest sample that is kept."""
        return self._history.oldest

    def __getitem__(self, seq: int) -> Sample:
        return self._history[seq]

    def __iter__(self) -> Iterator[Sample]:
        return self._history.within(None)

    def overview(self) -> Overview:
        """Returns how many samples were due, taken and missed.

        Samples are missed when one `advance` passes several periods. The sample that is taken then
        counts for all of them.
        """
        duration = self._weight * self._period / (self._hz or 1)
        return Overview.of(duration, self._weight, self.total)

    def top(
        self,
        key: str = "fn",
        frames: VideoRange = None,
        n: int = 32,
        *,
        symbols: Symbols | None = None,
    ) -> list[Ranked]:
        """Returns the `n` most sampled addresses. `key` is fn, block, ra, native or disp."""
        return ring_views.top(self._query(frames), key, n, symbols)

    def write_csv(self, path: str | os.PathLike[str], frames: VideoRange = None) -> Written:
        """Writes a row for each sample, and returns how many there were and their weight."""
        return ring_views.write_csv(self._query(frames), path)

    def snapshot(self, frames: VideoRange = None, *, symbols: Symbols | None = None) -> Snapshot:
        """Returns a profile in cycles. Each phase is a thread, and each `fn` is under its `ra`."""
        return Snapshot(
            threads=ring_views.trees(self._query(frames), self._period, symbols),
            ticks_per_second=self._hz,
            unit="cycles",
            started_ms=self._started_ms,
            taken_ms=epoch_ms(),
            sampled=True,
            notices=dict(self._notices + Counter(samples_overwritten=self.oldest)),
        )

    def _query(self, frames: VideoRange) -> Iterator[Sample]:
        """The samples in `frames`, with a warning to the program if some are gone or blank."""
        if frames is not None:
            first, last = frames
            if first > last:
                raise ValueError(f"frames must be (first, last), and {first} is after {last}")
            lost = self._history.lost_frames
            if lost and first <= lost[1] and lost[0] <= last:
                _warn(
                    f"frames {first} to {last} are incomplete: samples of frames {lost[0]} to"
                    f" {lost[1]} have been overwritten; raise the ring's capacity or period"
                )
        if failures := self._notices["probe_failed"]:
            _warn(f"{failures:,} samples are blank, as the probe failed: {self._probe_error}")
        return self._history.within(frames)


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=4)


def _default_period() -> int:
    text = os.environ.get("GUESTPROF_PERIOD", "").strip().lower()
    if not re.fullmatch(r"[0-9]*|0x[0-9a-f]+", text):
        raise ValueError(f"GUESTPROF_PERIOD must be cycles, such as 4096 or 0x1000, not {text!r}")
    return int(text, 16 if "x" in text else 10) if text else DEFAULT_PERIOD
