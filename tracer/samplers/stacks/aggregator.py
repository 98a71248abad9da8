"""Feeds samples to a recorder, whatever their source."""

from array import array
from collections import Counter
from typing import NamedTuple

import attrs

from formats import Snapshot
from formats.model import DEEPER
from tracer import engine
from tracer.profiler import NO_SITE
from tracer.samplers.stacks.frames import MAX_DEPTH, Frames, Sample

MAX_PENDING = 2_000_000
"""Frames, in all the distinct samples that are not in the tree yet."""


class ThreadSummary(NamedTuple):
    """One thread that a StackSampler has seen."""

    name: str
    samples: int
    busy: float
    """The share of its time that the thread was not waiting, from 0 to 1."""


@attrs.define(eq=False)
class SampledThread:
    name: str
    samples: int = 0
    time: int = 0
    busy_time: int = 0
    pending: dict[Sample, list[int]] = attrs.Factory(dict)
    recorded: engine.ProfiledThread | None = None
    recorded_name: str = ""
    latest: Sample | None = None


class Aggregator:
    """A sample only waits in a dictionary until figures are asked for, as most come many times."""

    def __init__(self, frames: Frames) -> None:
        self.frames, self._recorder = frames, frames.recorder
        self.notices = Counter[str]()
        self.taken = 0
        """The ticks at which the threads were sampled. The source counts them."""
        self._threads: dict[SampledThread, None] = {}
        self._pending = 0

    def add(self, thread: SampledThread, sample: Sample, samples: int, time: int) -> None:
        self._threads[thread] = None
        thread.samples += samples
        thread.time += time
        thread.busy_time += 0 if sample.idle else time
        thread.latest = sample
        if figures := thread.pending.get(sample):
            figures[0] += samples
            figures[1] += time
            return
        thread.pending[sample] = [samples, time]
        self._pending += len(sample.host) + len(sample.guest) + 16
        if self._pending > MAX_PENDING:
            self._fold()

    def threads(self) -> list[ThreadSummary]:
        return [ThreadSummary(t.name, t.samples, t.busy_time / t.time) for t in self._threads]

    def snapshot(self, duration: int, missed: int) -> Snapshot:
        self.update(duration, missed)
        return self._recorder.snapshot()

    def update(self, duration: int, missed: int) -> None:
        """Brings the recorder up to date."""
        self._fold()
        self.frames.duration = duration
        for key, count in (*self.notices.items(), ("samples_missed", missed)):
            self._recorder.set_notice(key, count)

    def discard(self) -> None:
        """Empties the recorder, for the aggregator that is to take this one's place."""
        for thread in self._threads:
            if thread.recorded:
                self._recorder.end_thread(thread.recorded, True)
        self.frames.duration = 0
        self._recorder.clear()

    def _fold(self) -> None:
        self.frames.learn([sample for thread in self._threads for sample in thread.pending])
        for thread in self._threads:
            recorded = self._recorded(thread)
            pending, thread.pending = thread.pending, {}
            for sample, (samples, time) in pending.items():
                self._recorder.sample(
                    recorded, self._stack(sample, samples), samples, time, sample.idle
                )
            if pending and thread.latest:  # The live view shows the stack that came last.
                self._recorder.sample(recorded, self._stack(thread.latest, 0), 0, 0, False)
        self._pending = 0

    def _recorded(self, thread: SampledThread) -> engine.ProfiledThread:
        recorder = self._recorder
        if thread.recorded is None:
            thread.recorded = recorder.measure_thread(thread.name)
        elif thread.recorded_name != thread.name:
            recorder.rename_thread(thread.recorded, recorder.thread_name(thread.name))
            if recorder.stream:
                recorder.stream.outdated = True
        thread.recorded_name = thread.name
        return thread.recorded

    def _stack(self, sample: Sample, samples: int) -> "array[int]":
        """Each frame's location, and then its site."""
        path, sites = self.frames.shown(sample)
        sites[:0] = [NO_SITE] * (len(path) - len(sites))
        if sample.cut or len(path) > MAX_DEPTH:
            path[MAX_DEPTH:], sites[MAX_DEPTH:] = [self._recorder.number(DEEPER)], [NO_SITE]
            self.notices["stacks_cut"] += samples
        stack = array("I", [0]) * (2 * len(path))
        stack[::2], stack[1::2] = array("I", path), array("I", sites)
        return stack
