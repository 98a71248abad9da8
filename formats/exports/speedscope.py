"""speedscope's own format, with an evented profile for each thread."""

from collections.abc import Iterator
from typing import BinaryIO

from formats.exports.flame_chart import CLOSE, FlameChart, Lane
from formats.exports.json_stream import write_json
from formats.model import SPELLED_OUT, FrameLocation, Snapshot, distinct_names, encodable

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"
_LEVELS = 3000
"""Its importer recurses, and runs out of stack between 4,000 and 5,000 levels."""


def write(snapshot: Snapshot, stream: BinaryIO, *, timeline: bool = True) -> None:
    chart = FlameChart.of(snapshot, timeline).no_deeper(_LEVELS)
    frames = map(_frame, distinct_names(chart.locations), chart.locations)
    head = {"$schema": _SCHEMA, "exporter": "guestprof", "shared": {"frames": list(frames)}}
    profiles = (
        {
            "type": "evented",
            "name": lane.name,
            "unit": SPELLED_OUT.get(snapshot.unit, "none"),
            "startValue": chart.start - chart.origin,
            "endValue": chart.end - chart.origin,
            "events": _events(chart, lane),
        }
        for lane in chart.lanes or [Lane("main")]
    )
    write_json(stream, {**head, "profiles": profiles})


def _frame(name: str, location: FrameLocation) -> dict[str, object]:
    file = location.file and encodable(location.file)
    members = {"name": name, "file": file, "line": location.line}
    return {key: value for key, value in members.items() if value is not None}


def _events(chart: FlameChart, lane: Lane) -> Iterator[str]:
    open_frames: list[int] = []
    for time, stack in chart.edges(lane):
        if stack == CLOSE:
            yield f'{{"type":"C","frame":{open_frames.pop()},"at":{time}}}'
        else:
            open_frames.append(chart.routines[stack])
            yield f'{{"type":"O","frame":{open_frames[-1]},"at":{time}}}'
