"""What the page shows beside time: other views of the run, stacks, spans and single calls."""

from collections.abc import Iterator, Mapping
from itertools import product

from formats.model import FrameLocation, Snapshot, blocks, printable
from formats.views import ELSEWHERE, by_counter, call_spreads, fold_inlined, hot_spots, stack_peaks

MOST_FRAMES = 1_000_000
"""The page holds this many frames in its other views together."""
_MOST_EVENTS = 1 << 20
"""Single calls are not looked for in a longer timeline."""
_ROUTINES, _PATH, _BINS = 200, 12, 24


def other_views(snapshot: Snapshot) -> Iterator[tuple[str, str, Snapshot | None]]:
    """Yields the key and title of each, with None for a view that has no room."""
    has_inlined = any(tree.extras.inlined for tree in snapshot.threads)
    frames = sum(len(tree.depths) for tree in snapshot.threads)
    choices = product((None, *snapshot.counters), (False, True)[: 1 + has_inlined])
    for number, (counter, folded) in list(enumerate(choices))[1:]:
        title = f"{printable(counter or 'Time')}{', inlined functions folded' * folded}"
        if number * frames > MOST_FRAMES:
            yield str(number), title, None
            continue
        view = snapshot if counter is None else by_counter(snapshot, counter)
        yield str(number), title, fold_inlined(view) if folded else view


def stacks(snapshot: Snapshot) -> list[tuple[str, int | None, int | None, str]]:
    """Returns each peak's thread, bytes and frames, and the end of its call path.

    A view that has cut or folded the call paths has no peaks.
    """
    folded = snapshot.notices.keys() & {"helpers_folded", "recursion_folded"}
    if folded or any(ELSEWHERE in tree.locations for tree in snapshot.threads):
        return []
    return [
        (
            printable(thread),
            size,
            frames,
            printable(" > ".join(["…"] * (len(path) > _PATH) + [*map(str, path[-_PATH:])])),
        )
        for thread, size, frames, path in stack_peaks(snapshot)
    ]


def spans(snapshot: Snapshot) -> list[tuple[object, ...]]:
    return [(printable(s.name), s.count, s.min, s.mean, s.max) for s in snapshot.spans]


def single_calls(snapshot: Snapshot, number: Mapping[FrameLocation, int]) -> dict[int, object]:
    """Returns a histogram and the slowest call for the heaviest routines that were called often."""
    timeline = snapshot.timeline
    if not timeline or len(timeline.blocks) * blocks.BLOCK_EVENTS > _MOST_EVENTS:
        return {}
    spots = sorted(hot_spots(snapshot), key=lambda spot: -spot.total_time)
    found: dict[int, object] = {}
    often = [spot for spot in spots if spot.calls > 1][:_ROUTINES]
    for location, (p99, (slowest,), times) in call_spreads(snapshot, often, 1).items():
        least, bins = min(times), [0] * _BINS
        for time, count in times.items():
            bins[(time - least) * _BINS // (slowest.time - least + 1)] += count
        figures = {"least": least, "most": slowest.time, "p99": p99, "bins": bins}
        found[number[location]] = figures | {"frame": slowest.video_frame}
    return found
