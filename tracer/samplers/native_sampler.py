"""NativeSampler: where the machine code of a JIT or of a C core spends its time."""

import struct
import threading
from collections import Counter
from operator import index
from os import PathLike
from typing import Literal

from formats import Limits, Snapshot
from formats.model import epoch_ms
from tracer.samplers import native_views, signals
from tracer.samplers.hits import Blocks, Hits
from tracer.samplers.native_views import Charge, Report
from tracer.samplers.overview import Overview, check_range
from tracer.samplers.timed import TimedSampler
from tracer.symbols import Symbol, read_perf_map

_SAMPLE = struct.Struct("=QQQ")  # pc, caller and weight, as in signals_c/sampler.h
_DRAIN_SECONDS = 0.25
_LAST_ADDRESS = (1 << 64) - 1


class NativeSampler(TimedSampler):
    """Interrupts the thread that starts it every `period_us`, and notes the program counter.

    The "cpu" clock leaves sleeps alone, and fires at the kernel's tick. The "wall" clock keeps
    shorter periods, but on Linux it cuts short a sleep in C code.
    """

    def __init__(self, period_us: float = 1000, clock: Literal["wall", "cpu"] = "cpu") -> None:
        check_range("period_us", period_us, 50, 1_000_000)
        if clock not in ("wall", "cpu"):
            raise ValueError(f"clock must be 'wall' or 'cpu', not {clock!r}")
        self._period_ns = round(period_us * 1000)
        self._cpu_clock = clock == "cpu"
        self._blocks = Blocks()
        self._thread_name = threading.current_thread().name
        super().__init__()

    @staticmethod
    def supported() -> bool:
        """True on Linux x86-64 and aarch64 and on Windows x86-64."""
        return signals.SUPPORTED

    # JIT blocks. Samples are drained first, as they belong to the blocks that were there before.

    def add_block(self, start: int, size: int, name: str) -> None:
        """Names `size` bytes of code from now on, in place of any blocks that they overlap."""
        check_range("start", index(start), 0, _LAST_ADDRESS)
        check_range("size", index(size), 1, _LAST_ADDRESS - start)
        if not isinstance(name, str):
            raise TypeError(f"name must be a string, not {name!r}")
        with self._lock:
            self._catch_up()
            self._blocks.add(Symbol(start, name, size=size))
            if self.running:
                signals.watch(start, start + size)

    def remove_block(self, start: int) -> None:
        """Forgets the block that begins at `start`. It keeps the samples that it has."""
        with self._lock:
            self._catch_up()
            self._blocks.remove(start)

    def load_perf_map(self, path: str | PathLike[str], *, limits: Limits | None = None) -> None:
        """Adds the blocks in a perf map. They also get earlier samples that no block had."""
        blocks = read_perf_map(path, limits or Limits())
        with self._lock:
            for block in blocks:
                self.add_block(block.address, block.size or 1, block.name)
            self._hits.claim(self._blocks)

    # Results

    def overview(self) -> Overview:
        """Returns how many samples were due, taken and missed."""
        with self._lock:
            self._catch_up()
            elapsed = self._elapsed_ns()
            due = self._hits.periods.total() + self._hits.dropped_periods
            if not self._cpu_clock:  # The thread may have blocked the signal, or ended.
                due = max(due, elapsed // self._period_ns)
            return Overview.of(elapsed / 1e9, due, self._hits.samples.total())

    def samples(self) -> list[tuple[int, int, int]]:
        """Each distinct (pc, caller, count), the most frequent first."""
        counts: Counter[tuple[int, int]] = Counter()
        with self._lock:
            self._catch_up()
            for hit, count in self._hits.samples.items():
                counts[hit.pc, hit.caller] += count
        return [(pc, caller, count) for (pc, caller), count in counts.most_common()]

    def report(self, n: int = 30) -> Report:
        """The share of each kind of code, and the `n` heaviest blocks and host functions."""
        return native_views.report(self._charges(), n)

    def snapshot(self) -> Snapshot:
        """Blocks and host functions at the top level, and helpers under their blocks."""
        builder = native_views.call_trees(self._charges(), self._thread_name, self._period_ns)
        notices = Counter(
            samples_dropped=self._hits.dropped_periods, callers_dropped=self._hits.callers_dropped
        )
        return Snapshot(
            threads=builder.trees(),
            started_ms=self._started_ms,
            taken_ms=epoch_ms(),
            sampled=True,
            notices=dict(notices + Counter(samples_missed=self.overview().missed)),
        )

    def _charges(self) -> list[Charge]:
        with self._lock:
            self._catch_up()
            hits = [(hit, n, self._hits.periods[hit]) for hit, n in self._hits.samples.items()]
        return native_views.charges(hits)

    # Sampling

    def _begin(self) -> None:
        if not self.supported():
            raise RuntimeError(
                "NativeSampler runs only on x86-64 Linux or Windows, and on aarch64 Linux"
            )
        signals.start(self._period_ns, self._cpu_clock)
        for block in self._blocks.live:
            signals.watch(block.address, block.address + block.size)
        self._thread_name = threading.current_thread().name

    def _end(self) -> None:
        self._record(signals.stop())

    def _forget(self) -> None:
        self._catch_up()
        self._hits = Hits()

    def _work(self) -> float:
        signals.renew()
        self._catch_up()
        return _DRAIN_SECONDS

    def _catch_up(self) -> None:
        if self.running:  # Otherwise the ring may be another sampler's.
            self._record(signals.drain())

    def _record(self, drained: tuple[bytes, int]) -> None:
        packed, dropped = drained
        self._hits.dropped_periods += dropped
        if packed:
            for (pc, caller, weight), count in Counter(_SAMPLE.iter_unpack(packed)).items():
                self._hits.add(self._blocks.hit(pc, caller), count, count * weight)
