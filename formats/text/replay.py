"""Replays the events of threads into a snapshot, as plainly as it can.

It has the rules of the recorder in tracer/lib, less sites, caps and stopping. A property test
holds that library to this model.
"""

from collections import Counter, deque
from collections.abc import Iterable

import attrs

from formats.model import (
    DEFAULT_EVENTS,
    FormatError,
    FrameLocation,
    Marker,
    Snapshot,
    Timeline,
    TreeBuilder,
    VideoFrame,
    VideoFrames,
    as_column,
    blocks,
)

TIME_LIMIT = 1 << 62
"""Times lie strictly between this and its negative, so that their differences fit 64 bits."""


@attrs.define(eq=False)
class Track:
    """One thread's open frames and its place in time."""

    root: int
    stack: list[tuple[int, int]] = attrs.Factory(list)
    """Each open frame's node, and `elapsed` when it was entered."""
    last: int | None = None
    elapsed: int = 0
    offset: int = 0
    """What to add to `last` to put it on the timeline's axis, which never steps back."""
    paused: bool = False
    asleep: bool = False
    latest: dict[bool, int] = attrs.Factory(dict)
    """The time of its latest own event and of its latest shared one, such as a vsync."""
    shared_events: int = 0
    """How many shared events there had been when it was last brought up to date."""
    slice_start: int = 0
    called: bool = False
    logged_until: int | None = None


class Replay:
    """Call `charge` before each event of a thread.

    A shared event concerns every running thread. So that it takes constant time, it only visits
    those that may be ahead of it. The others catch up at their own next event.
    """

    def __init__(self) -> None:
        self.tree = TreeBuilder()
        self.notices = Counter[str]()
        self._examples: dict[str, str] = {}
        self._open: dict[Track, None] = {}
        """The tracks that have open frames or are asleep."""
        self._maybe_ahead: dict[Track, None] = {}
        self._shared_events = self._shared_time = self._offset = 0
        self._first_event: int | None = None
        self._late: tuple[Track, int] | None = None
        self._markers: list[Marker] = []
        self._video_frames: list[VideoFrame] = []
        self._frame_start: int | None = None
        self._events: list[tuple[int, int]] = []
        self._blocks = deque[bytes](maxlen=DEFAULT_EVENTS // blocks.BLOCK_EVENTS)
        self._packed = self._base = 0

    def new_track(self, name: str) -> Track:
        return Track(self.tree.root(name))

    def charge(self, track: Track, now: int) -> None:
        self._catch_up(track)
        self._move(track, now, shared=False)
        self._maybe_ahead[track] = None

    def enter(self, track: Track, location: FrameLocation) -> None:
        self._end_slice(track)
        node = self.tree.child(track.stack[-1][0] if track.stack else track.root, location)
        self.tree.calls[node] += 1
        track.stack.append((node, track.elapsed))
        track.called, self._open[track] = True, None

    def exit(self, track: Track) -> None:
        self._end_slice(track)
        node, start = track.stack.pop()
        self.tree.widen(node, track.elapsed - start, track.elapsed - start)
        if not (track.stack or track.asleep):
            del self._open[track]

    def set_state(self, track: Track, **state: bool) -> None:
        self._end_slice(track)
        for name, value in state.items():
            setattr(track, name, value)
        if track.asleep:
            self._open[track] = None

    def exit_all(self, now: int) -> None:
        self._advance(now)
        for track in _in_order(self._open):
            self._catch_up(track)
            while track.stack:
                self.exit(track)
            track.asleep = False
        self._open.clear()

    def mark(self, name: str, now: int) -> None:
        self._markers.append(Marker(name, self._advance(now)))

    def vsync(self, now: int) -> None:
        end = self._advance(now)
        start = (self._first_event or 0) if self._frame_start is None else self._frame_start
        self._frame_start = end
        if end > start or self._video_frames:
            self._video_frames.append(VideoFrame(len(self._video_frames), min(start, end), end, 0))

    def snapshot(self) -> Snapshot:
        """Ends the replay. Frames that are still open count up to their thread's last event."""
        for track in _in_order(self._open):
            self._catch_up(track)
            self._end_slice(track)
            self.notices["frames_left_open"] += len(track.stack)
            for node, start in track.stack:
                self.tree.max_times[node] = max(self.tree.max_times[node], track.elapsed - start)
        self._pack()
        stacks = as_column(self.tree.parents), tuple(self.tree.locations)
        timeline = Timeline(*stacks, tuple(self._blocks), tuple(self._markers))
        self.notices["timeline_dropped"] = timeline.dropped
        return Snapshot(
            threads=self.tree.trees(),
            notices=dict(sorted((+self.notices).items())),
            notice_examples=self._examples,
            timeline=timeline,
            video_frames=VideoFrames.of(self._video_frames),
        )

    def _advance(self, now: int) -> int:
        """Takes a shared event, and returns where it lies on the axis."""
        visited = _in_order(self._open if now < self._shared_time else self._maybe_ahead)
        for track in visited:
            self._catch_up(track)
        self._shared_events, self._shared_time = self._shared_events + 1, now
        self._maybe_ahead = {}
        for track in visited:
            self._catch_up(track)
            if track.stack and not track.paused and track.last is not None and track.last > now:
                self._maybe_ahead[track] = None
        return now + self._offset

    def _catch_up(self, track: Track) -> None:
        if track.shared_events != self._shared_events and track.stack and not track.paused:
            self._move(track, self._shared_time, shared=True)
        track.shared_events = self._shared_events

    def _move(self, track: Track, now: int, shared: bool) -> None:
        if track.last is None or track.paused:
            self._skip_to(track, now)
        elif now < track.last:
            self._step_back(track, track.last, now, shared)
        else:
            passed, track.last = now - track.last, now
            track.elapsed += passed
            if track.stack:
                self.tree.add(track.stack[-1][0], 0, passed, passed * track.asleep)
        track.latest[shared] = now
        if track.elapsed + track.offset >= TIME_LIMIT:
            raise FormatError("times must stay below 2**62 ticks")

    def _skip_to(self, track: Track, now: int) -> None:
        # A switch that came late goes on from where the other thread really stopped.
        if self._late and self._late[1] == now and self._late[0].paused:
            now = max(now, self._late[0].last or 0)
        self._end_slice(track)
        if track.last is not None:
            self._offset = max(self._offset, track.last + track.offset - now)
        track.last, track.offset, track.slice_start = now, self._offset, now + self._offset
        if self._first_event is None:
            self._first_event = track.slice_start

    def _step_back(self, track: Track, last: int, now: int, shared: bool) -> None:
        self.notices["clock_stepped_back"] += 1
        if track.stack and self.notices["clock_stepped_back"] == 1:
            self._examples["clock_stepped_back"] = str(self.tree.locations[track.stack[-1][0]])
        if now >= track.latest.get(shared, now):  # The other kind of event has only passed it.
            self._late = track, now
            return
        track.offset += last - now
        self._offset = max(self._offset, track.offset)
        track.last, track.latest, self._late = now, {False: now, True: now}, None

    def _end_slice(self, track: Track) -> None:
        end = (track.last or 0) + track.offset
        if track.stack and (end != track.slice_start or track.called):
            if track.slice_start != track.logged_until:
                self._events.append((track.slice_start, track.root << blocks.FLAG_BITS))
            flags = track.called * blocks.CALLED | track.asleep * blocks.ASLEEP
            self._events.append((end, track.stack[-1][0] << blocks.FLAG_BITS | flags))
            track.logged_until = end
            if len(self._events) >= blocks.BLOCK_EVENTS:
                self._pack()
        track.slice_start, track.called = end, False

    def _pack(self) -> None:
        if self._events:
            times, words = zip(*self._events, strict=True)
            base = self._base if self._packed else times[0]
            self._blocks.append(blocks.pack(self._packed, base, times, words))
            self._packed, self._base = self._packed + len(times), max(base, *times)
            self._events = []


def _in_order(tracks: Iterable[Track]) -> list[Track]:
    return sorted(tracks, key=lambda track: track.root)
