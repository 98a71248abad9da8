"""What `--json` prints. A tree is a flat list, so that no reader overflows on a deep one."""

import json
import sys
from typing import TypeAlias

import attrs

from formats import Change, FrameLocation, HotSpot, ProfiledFrame, Snapshot, ThreadTree
from formats.model import Span, site_fields, total_time, working
from formats.views import Caller, CallSpread, HotLine, HotSite, Listing, StackPeak

Record: TypeAlias = dict[str, object]

_FRAME_FIGURES = (
    "depth", "calls", "total_time", "self_time", "total_cpu_time", "self_cpu_time", "min_time",
    "max_time", "inlined",
)  # fmt: skip


def print_json(record: Record) -> None:
    from formats.exports import json_stream  # The exports are slow to import.

    sys.stdout.writelines(json_stream.pieces(record, json.dumps))
    sys.stdout.write("\n")


def summary(snapshot: Snapshot, budget: int | None) -> Record:
    work, video = total_time(working(snapshot)), None
    if frames := snapshot.video_frames:
        video = {
            name: getattr(frames, name) for name in ("first", "min", "mean", "p99", "max", "worst")
        }
        video |= {"count": len(frames), "budget": budget}
        video["overruns"] = None if budget is None else frames.overruns(budget)
    return {
        **clock(snapshot),
        "sampled": snapshot.sampled,
        "counts_steps": snapshot.counts_steps,
        "counters": list(snapshot.counters),
        "duration": snapshot.duration,
        "total_time": work,
        "idle_time": total_time(snapshot) - work,
        "notices": dict(snapshot.notices),
        "notice_examples": dict(snapshot.notice_examples),
        "video_frames": video,
    }


def clock(snapshot: Snapshot) -> Record:
    return {"unit": snapshot.unit, "ticks_per_second": snapshot.ticks_per_second}


def thread(tree: ThreadTree) -> Record:
    frames = map(_frame, tree.walk(), tree.parents)
    return {"name": tree.name, "total_time": tree.total_time, "frames": frames}


def routine(row: HotSpot | Caller | Change | HotSite | HotLine) -> Record:
    figures = row._asdict()
    if isinstance(row, HotSpot):
        figures |= {name: getattr(row, name) for name in ("min_time", "mean_time", "max_time")}
    return _location(figures.pop("location")) | figures


def single_calls(spot: HotSpot, spread: CallSpread | None) -> Record:
    slowest = [call._asdict() for call in spread.slowest] if spread else []
    return routine(spot) | {"p99_time": spread and spread.p99, "slowest": slowest}


def stack(peak: StackPeak) -> Record:
    return peak._asdict() | {"path": list(map(str, peak.path))}


def span(found: Span) -> Record:
    return {name: getattr(found, name) for name in ("name", "count", "min", "mean", "max")}


def site(row: HotSite) -> Record:
    return routine(row) | {"site": site_fields(row.site)}


def line(row: HotLine, weight: int) -> Record:
    """The file and the line are the hot line's, and not the routine's."""
    return routine(row) | {"with_helpers": weight}


def listing(found: Listing) -> Record:
    lines = [
        {"label": each.label, "text": each.text}
        | dict(zip(("hits", "self_time", "total_time"), each.figures or (0, 0, 0), strict=True))
        for each in found.lines
    ]
    return _location(found.location) | {
        "source": found.file,
        "problems": found.problems,
        "lines": lines,
    }


def _frame(frame: ProfiledFrame, parent: int) -> Record:
    figures = {name: getattr(frame, name) for name in _FRAME_FIGURES}
    return _location(frame.location) | {"parent": parent if parent >= 0 else None} | figures


def _location(location: FrameLocation) -> Record:
    return {"name": str(location), **attrs.asdict(location, recurse=False)}
