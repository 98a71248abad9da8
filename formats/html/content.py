"""What the report's script is told of a snapshot: JSON's types, and columns."""

import json
import zlib
from base64 import b64encode
from collections.abc import Sequence
from operator import sub

from formats.html import measures
from formats.html.lanes import lanes
from formats.html.names import short_names
from formats.html.parts import Parts
from formats.model import (
    NANOSECONDS,
    NO_TIME,
    FrameLocation,
    Snapshot,
    ThreadTree,
    Timeline,
    VideoFrames,
    described_notices,
    distinct_names,
    numbered,
    printable,
    recorded_share,
    source_place,
    without_repeats,
    word,
)
from formats.views import (
    ELSEWHERE,
    Comparison,
    Listing,
    aligned,
    counted_as,
    hits_counted_as,
    listings,
)


def content_with_views(
    snapshot: Snapshot, timeline: bool, folders: Sequence[str] | None
) -> dict[str, object]:
    """Each counter, and the tree without inlined frames, is a profile of its own in the page."""
    views = [
        (key, title, view and _packed(content(view, timeline, folders)))
        for key, title, view in measures.other_views(snapshot)
    ]
    return content(snapshot, timeline, folders) | {"views": views}


def content(snapshot: Snapshot, timeline: bool, folders: Sequence[str] | None) -> dict[str, object]:
    events, frames = snapshot.timeline if timeline else None, snapshot.video_frames
    events = events and events.without_inlined()
    trees = snapshot.threads
    locations, numbers = numbered(
        [*(t.locations for t in trees), events.locations if events else ()]
    )
    number = {location: index for index, location in enumerate(locations)}
    found = listings(snapshot, folders)
    series = {
        "video": frames and _video(frames, events, timeline),
        "stacks": events and {"parents": events.parents, "routines": numbers[-1]},
        "lanes": events and lanes(events, frames),
    }
    return _heading(snapshot, locations) | {
        "recorded": None if snapshot.sampled else recorded_share(snapshot),
        "threads": list(map(_thread, trees, numbers)),
        "listings": {
            number[one.location]: _listing(one) for one in found if one.location in number
        },
        "stacks": measures.stacks(snapshot),
        "spans": measures.spans(snapshot),
        "singleCalls": measures.single_calls(snapshot, number) if timeline else {},
        "hit": hits_counted_as(snapshot),
        "series": _packed(series) if frames or events else None,
    }


def comparison_content(found: Comparison, names: Sequence[str]) -> dict[str, object]:
    before, after = aligned(*found.sides)
    locations, numbers = numbered(tree.locations for tree in after.threads)
    threads = [
        _thread(new, routines) | {"by": {"after": _times(new), "before": _times(old)}}
        for old, new, routines in zip(before.threads, after.threads, numbers, strict=True)
    ]
    notices = [
        printable(f"{name}: {notice}")
        for name, side in zip(names, found.sides, strict=True)
        for notice in described_notices(side)
    ]
    return _heading(after, locations) | {
        "work": (found.before, found.after),
        "compared": list(map(printable, names)),
        "notices": notices,
        "threads": threads,
        "listings": {},
    }


def as_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), default=list)


def _packed(value: object) -> str:
    return b64encode(zlib.compress(as_json(value).encode())).decode()


def _heading(snapshot: Snapshot, locations: Sequence[FrameLocation]) -> dict[str, object]:
    names = distinct_names(locations, word)
    return {
        "unit": printable(snapshot.unit),
        "nanosecondsPerTick": NANOSECONDS.get(snapshot.unit),
        "ticksPerSecond": snapshot.ticks_per_second,
        "sampled": snapshot.sampled,
        "reversed": snapshot.is_reversed,
        "call": counted_as(snapshot).removesuffix("s"),
        "startedMs": snapshot.started_ms,
        "notices": list(map(printable, described_notices(snapshot))),
        "names": names,
        "shortNames": short_names(names, locations),
        "places": list(map(_place, locations)),
        "elsewhere": locations.index(ELSEWHERE) if ELSEWHERE in locations else None,
        "threadNames": without_repeats(word(tree.name) for tree in snapshot.threads),
    }


def _thread(tree: ThreadTree, routines: list[int]) -> dict[str, object]:
    """`routines` are indexes into the lists of names, and `by` has each measure's columns."""
    by = {"time": _times(tree)}
    if tree.total_cpu_times != tree.total_times:
        cpu = tree.total_cpu_time, tree.self_cpu_times, tree.total_cpu_times
        by["cpu"] = by["time"] | dict(zip(("time", "selves", "totals"), cpu, strict=True))
    timed = max(tree.max_times, default=NO_TIME) != NO_TIME
    return {
        "idle": tree.idle,
        "routines": routines,
        "depths": tree.depths,
        "inlined": sorted(tree.extras.inlined),
        "by": by,
        "shortest": tree.min_times if timed else [],
        "longest": tree.max_times if timed else [],
    }


def _times(tree: ThreadTree) -> dict[str, object]:
    columns = {"calls": tree.calls, "selves": tree.self_times, "totals": tree.total_times}
    return {"time": tree.total_time, **columns}


def _place(location: FrameLocation) -> str:
    """All that a location says besides its name."""
    source = source_place(location.file, location.line)
    bank = None if location.bank is None else f"bank {location.bank}"
    address = None if location.address is None else f"{location.address:#x}"
    return printable(" · ".join(filter(None, (location.signature, source, bank, address))))


def _listing(listing: Listing) -> dict[str, object]:
    lines = [
        (line.label, printable(line.text), line.weight, line.figures) for line in listing.lines
    ]
    notes = filter(None, (listing.file, *listing.problems))
    return {"lines": lines, "notes": list(map(printable, notes))}


def _video(frames: VideoFrames, events: Timeline | None, wanted: bool) -> dict[str, object]:
    why_not = "it has no timeline, as it was recorded without one or is a view such as --thread"
    return {
        "first": frames.first,
        "work": frames.work,
        "idle": frames.idle,
        "pauses": [0, *map(sub, frames.starts[1:], frames.ends)],
        "parts": events and Parts(frames, events).content(),
        "whyNot": why_not if wanted else "they were left out of this report",
    }
