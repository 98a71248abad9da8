"""Chrome's trace events, as Perfetto reads them."""

from collections.abc import Iterator
from typing import BinaryIO

from formats.exports.flame_chart import CLOSE, FlameChart
from formats.exports.json_stream import dumps, write_json
from formats.model import Snapshot, axis_rate, distinct_names, printable, ratio

_LEVELS = 511
"""Perfetto nests 512 levels. It puts a deeper slice at the top level, and never ends it."""


def write(snapshot: Snapshot, stream: BinaryIO, *, timeline: bool = True) -> None:
    chart = FlameChart.of(snapshot, timeline).no_deeper(_LEVELS)
    events = _events(chart, axis_rate(snapshot))
    write_json(stream, {"displayTimeUnit": "ns", "traceEvents": events})


def _events(chart: FlameChart, rate: float) -> Iterator[str]:
    up, down = ratio(rate, 10**9)

    def microseconds(ticks: int) -> str:
        whole, nanoseconds = divmod((ticks * up + down // 2) // down, 1000)
        return f"{whole}.{nanoseconds:03}"

    names = [dumps(name) for name in distinct_names(chart.locations, _clean)]
    yield '{"ph":"M","pid":1,"name":"process_name","args":{"name":"guest"}}'
    for tid, lane in enumerate(chart.lanes, 1):
        thread = f'"pid":1,"tid":{tid}'
        title = dumps({"name": _clean(lane.name)})
        yield f'{{"ph":"M",{thread},"name":"thread_name","args":{title}}}'
        latest, when = None, ""
        for time, stack in chart.edges(lane):
            if time != latest:
                latest, when = time, f'{thread},"ts":{microseconds(time)}'
            if stack == CLOSE:
                yield f'{{"ph":"E",{when}}}'
            else:
                yield f'{{"ph":"B",{when},"name":{names[chart.routines[stack]]}}}'
    for name, time in chart.markers:
        when = microseconds(time - chart.origin)
        yield f'{{"ph":"i","s":"p","pid":1,"ts":{when},"name":{dumps(_clean(name))}}}'
    # An interval that partly overlaps a slice must be on a track of its own.
    for number, start, end, idle in chart.video_frames:
        details = dumps({"frame": number, "work": end - start - idle})
        for phase, time in ("b", start), ("e", end):
            yield (
                f'{{"ph":"{phase}","cat":"video","id":{number},"pid":1,"name":"Video frame",'
                f'"ts":{microseconds(time - chart.origin)},"args":{details}}}'
            )


def _clean(name: str) -> str:
    """Perfetto takes a quote after any backslash as escaped, and then refuses the whole file."""
    return printable(name) + " " * name.endswith("\\")
