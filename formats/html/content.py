"""What the report's script is told of a snapshot: JSON's types, and columns."""

import json
import zlib
from base64 import b64encode
from collections.abc import Sequence
from operator import sub
from typing import Any, NamedTuple

from formats.html import measures
from formats.html.lanes import lanes
from formats.html.names import short_names
from formats.html.parts import Parts
from formats.html.viewed import Viewed
from formats.model import (
    NANOSECONDS,
    NO_TIME,
    FrameLocation,
    Snapshot,
    ThreadTree,
    Timeline,
    TreeBuilder,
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
    ChangedLines,
    Comparison,
    Listing,
    aligned,
    callers,
    changed_lines,
    counted_as,
    hits_counted_as,
    listings,
    prune,
)


class Options(NamedTuple):
    timeline: bool
    folders: Sequence[str] | None
    """Where to look for sources first. With None, no source is read."""
    callers: bool
    threshold: float


def content_with_views(snapshot: Snapshot, options: Options) -> dict[str, object]:
    """Each counter, and the tree without inlined frames, is a profile of its own in the page."""
    views = [
        (key, title, view and _packed(content(view, options)))
        for key, title, view in measures.other_views(snapshot)
    ]
    return content(snapshot, options) | {"views": views}


def content(snapshot: Snapshot, options: Options) -> dict[str, object]:
    """Reversing and pruning move self time, so the routines' figures come from the plain trees."""
    drawn = callers(snapshot) if options.callers else snapshot
    drawn = prune(drawn, options.threshold) if options.threshold else drawn
    events, frames = drawn.timeline if options.timeline else None, snapshot.video_frames
    events = events and events.without_inlined()
    trees, reshaped = snapshot.threads, () if drawn is snapshot else drawn.threads
    is_plain = options.timeline and drawn is snapshot
    stacks, parts = _parts(snapshot, events) if is_plain else (None, None)
    locations, numbers = numbered(
        [*(t.locations for t in (*trees, *reshaped)), stacks.locations if stacks else ()]
    )
    number = {location: index for index, location in enumerate(locations)}
    found = listings(snapshot, options.folders)
    series = {
        "video": frames and _video(frames, parts, options.timeline),
        "stacks": stacks and {"parents": stacks.parents, "routines": numbers[-1]},
        "lanes": events and lanes(events, frames),
    }
    return _heading(snapshot, locations) | {
        "notices": list(map(printable, described_notices(drawn))),
        "recorded": None if snapshot.sampled else recorded_share(snapshot),
        "threadsLeftOut": "threads_left_out" in snapshot.notices,
        "threads": list(map(_thread, trees, numbers)),
        "reshaped": list(map(_thread, reshaped, numbers[len(trees) :])) or None,
        "reversed": options.callers,
        "listings": {
            number[one.location]: _listing(one) for one in found if one.location in number
        },
        "stacks": measures.stacks(snapshot),
        "spans": measures.spans(snapshot),
        "singleCalls": measures.single_calls(snapshot, number) if options.timeline else {},
        "hit": hits_counted_as(snapshot),
        "series": _packed(series) if frames or events else None,
    }


def comparison_content(
    found: Comparison, names: Sequence[str], folders: Sequence[str] | None
) -> dict[str, object]:
    before, after = aligned(*found.sides)
    locations, numbers = numbered(tree.locations for tree in after.threads)
    number = {location: index for index, location in enumerate(locations)}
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
        "call": counted_as(found.clock).removesuffix("s"),
        "compared": list(map(printable, names)),
        "notices": notices,
        "threads": threads,
        "listings": {
            number[one.location]: _changed_lines(one)
            for one in changed_lines(*found.sides, folders)
            if one.location in number
        },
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
        "call": counted_as(snapshot).removesuffix("s"),
        "startedMs": snapshot.started_ms,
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


def _changed_lines(found: ChangedLines) -> dict[str, object]:
    lines = [line._replace(text=printable(line.text)) for line in found.lines]
    notes = list(map(printable, found.files))
    if found.is_guess:
        notes.append(
            "its source was edited and one version is missing, so lines are matched by their"
            " place in the routine; give that version with --source"
        )
    return {"lines": lines, "notes": notes}


def _parts(
    snapshot: Snapshot, events: Timeline | None
) -> tuple[Timeline | TreeBuilder | None, dict[str, Any] | None]:
    """Returns the stacks, and their figures in each part of the video frames."""
    frames = snapshot.video_frames
    if frames and isinstance(snapshot, Viewed) and (whole := snapshot.whole_timeline()):
        parts = Parts(frames, whole).content()
        stacks, parts["cells"] = snapshot.moved(whole, parts["cells"])
        return stacks, parts
    return events, Parts(frames, events).content() if frames and events else None


def _video(frames: VideoFrames, parts: dict[str, Any] | None, wanted: bool) -> dict[str, object]:
    why_not = "the profile has no timeline, or a view such as --counter left it out"
    return {
        "first": frames.first,
        "work": frames.work,
        "idle": frames.idle,
        "pauses": [0, *map(sub, frames.starts[1:], frames.ends)],
        "parts": parts,
        "whyNot": why_not if wanted else "the timeline was left out of this report",
    }
