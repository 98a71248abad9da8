"""The part of a snapshot that falls in a range of video frames."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from operator import sub

import attrs

from formats.model import Snapshot, Timeline, VideoFrames, blocks


def video_range(snapshot: Snapshot, first: int, last: int | None = None) -> Snapshot:
    """What happened in video frames `first` to `last`, or in `first` alone, with its timeline.

    The worst frame is `video_range(snapshot, snapshot.video_frames.worst)`.
    """
    frames, timeline = snapshot.video_frames, snapshot.timeline
    last = first if last is None else last
    if frames is None:
        raise ValueError("the profile has no video frames: call vsync at the end of each")
    if timeline is None:
        raise ValueError("the profile has no timeline: record with timeline=True or a capture")
    asked = f"video frame {first}" if first == last else f"video frames {first} to {last}"
    newest = frames.first + len(frames) - 1
    if not frames.first <= first <= last <= newest:
        raise ValueError(f"cannot show {asked}: the profile has {frames.first} to {newest}")
    rows = slice(first - frames.first, last - frames.first + 1)
    chosen = VideoFrames(first, frames.starts[rows], frames.ends[rows], frames.idle[rows])
    start, end = chosen.starts[0], chosen.ends[-1]
    if any(start < until and (after is None or after < end) for after, until in timeline.gaps):
        raise ValueError(
            f"cannot show {asked}: the timeline dropped events of that time;"
            " record to a capture file to keep them all"
        )
    markers = tuple(marker for marker in timeline.markers if start <= marker.time < end)
    part = attrs.evolve(timeline, blocks=tuple(_pack(timeline, chosen)), markers=markers)
    notices = {key: count for key, count in snapshot.notices.items() if key != "timeline_dropped"}
    if lost := {row.location for tree in snapshot.threads for row in tree.sites}:
        notices["sites_left_out"] = notices.get("sites_left_out", 0) + len(lost)
    duration = None if snapshot.duration is None else sum(map(sub, chosen.ends, chosen.starts))
    return attrs.evolve(
        snapshot,
        duration=duration,
        counters=(),
        spans=(),
        threads=part.trees(),
        timeline=part,
        video_frames=chosen,
        notices=notices,
    )


def _pack(timeline: Timeline, frames: VideoFrames) -> Iterator[bytes]:
    """The part of a video frame that `stop` cut short lies between two, and is left out."""
    gaps = [
        pair for pair in zip(frames.ends, frames.starts[1:], strict=False) if pair[0] != pair[1]
    ]
    edges = [frames.starts[0], *chain(*gaps), frames.ends[-1]]
    events = chain.from_iterable(map(partial(_events, timeline), edges[::2], edges[1::2]))
    first, latest = 0, edges[0]
    while batch := list(islice(events, blocks.BLOCK_EVENTS)):
        times, words = zip(*batch, strict=True)
        yield blocks.pack(first, latest, times, words)
        first, latest = first + len(batch), max(latest, *times)


def _events(timeline: Timeline, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The time and word of each event, for slices that are cut to the range."""
    ran_until: dict[int, int] = {}
    for thread, word, begin, finish in timeline.spans_within(start, end):
        if ran_until.get(thread) != begin:
            yield begin, timeline.roots[thread] << blocks.FLAG_BITS
        yield finish, word
        ran_until[thread] = finish
