"""A profile at one moment: what every recorder and reader yields and every writer takes."""

import time
from collections.abc import Mapping

import attrs

from formats.model.extras import Span
from formats.model.notices import describe
from formats.model.sources import Source, SymbolFile
from formats.model.timeline import Timeline
from formats.model.tree import ThreadTree
from formats.model.units import FIXED_RATES
from formats.model.video import VideoFrames


@attrs.frozen(kw_only=True)
class Snapshot:
    """A whole profile at one moment. Profilers, samplers, views and `load` all return one."""

    threads: tuple[ThreadTree, ...]
    """The call tree of each thread, in the order that the threads were made."""
    ticks_per_second: float | None = 1_000_000_000
    """None where the source gives no rate. Viewers then show a tick as a microsecond."""
    unit: str = "ns"
    """What a tick is called, such as "ns" or "cycles"."""
    started_ms: int = 0
    """When the recording began, in milliseconds since the epoch."""
    taken_ms: int = attrs.field(default=0, eq=False)
    """When the snapshot was taken, in milliseconds since the epoch."""
    sampled: bool = False
    """Whether times are sample weights, and calls a count of samples."""
    notices: Mapping[str, int] = attrs.field(factory=dict)
    """How often something was folded, dropped or repaired, by the key of each notice."""
    timeline: Timeline | None = None
    video_frames: VideoFrames | None = None
    counters: tuple[str, ...] = ()
    """The names of what was counted beside time, in alphabetical order."""
    spans: tuple[Span, ...] = ()
    # The rest tells of the run, and has no part in equality.
    duration: int | None = attrs.field(default=None, eq=False)
    """The ticks that passed while recording, where that is known."""
    notice_examples: Mapping[str, str] = attrs.field(factory=dict, eq=False)
    """The first case of a notice: a routine or an exception."""
    sources: Mapping[str, Source] = attrs.field(factory=dict, eq=False)
    """By the file's name in the sites."""
    symbol_files: tuple[SymbolFile, ...] = attrs.field(default=(), eq=False)
    """Those that named the guest's code. Coverage needs them again, for the code that never ran."""
    is_reversed: bool = attrs.field(default=False, eq=False)
    """Whether each frame has its callers under it, as `callers` gives them."""
    counts_steps: bool = attrs.field(default=False, eq=False)
    """Whether hits are steps of the VM, and not the times that a line ran."""


def working(snapshot: Snapshot) -> Snapshot:
    """Without the time that a guest CPU was halted."""
    return attrs.evolve(snapshot, threads=tuple(t for t in snapshot.threads if not t.idle))


def total_time(snapshot: Snapshot) -> int:
    return sum(tree.total_time for tree in snapshot.threads)


def axis_rate(snapshot: Snapshot) -> float:
    """Ticks a second, for viewers that can only show time."""
    return FIXED_RATES.get(snapshot.unit) or snapshot.ticks_per_second or 1_000_000


def described_notices(snapshot: Snapshot) -> list[str]:
    examples = snapshot.notice_examples
    return [describe(key, count, examples.get(key)) for key, count in snapshot.notices.items()]


def recorded_share(snapshot: Snapshot) -> float | None:
    """How much of the run was in a recorded frame, from 0 to 1. Threads may overlap."""
    return min(total_time(snapshot) / snapshot.duration, 1) if snapshot.duration else None


def epoch_ms() -> int:
    """Now, as `started_ms` and `taken_ms` count it."""
    return time.time_ns() // 1_000_000
