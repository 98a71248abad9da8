"""The Firefox Profiler's processed profile, version 60, in which threads share their tables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

from formats.exports.flame_chart import FlameChart, Lane
from formats.exports.json_stream import dumps
from formats.model import (
    IDLE,
    ROOT,
    FrameLocation,
    Snapshot,
    axis_rate,
    described_notices,
    distinct_names,
    encodable,
)

Json = dict[str, Any]

_CATEGORIES = {"Other": "grey", "Guest": "green", "Label": "blue", "Idle": "transparent"}
_OTHER, _GUEST, _LABEL, _IDLE = range(len(_CATEGORIES))
_INSTANT, _INTERVAL = 0, 1
_LIBRARY = 1
_ADDRESSES = 1 << 32
"""The viewer keeps an address in an unsigned 32-bit integer."""
_EVERYWHERE = ["marker-chart", "marker-table", "timeline-overview"]


def write(
    snapshot: Snapshot,
    stream: BinaryIO,
    *,
    timeline: bool = True,
    program: str = "guest",
    weights: str | None = None,
) -> None:
    """`program` names the library of address frames. `weights` is "time" or "ticks"."""
    weights = weights or ("time" if snapshot.ticks_per_second else "ticks")
    if weights not in ("time", "ticks"):
        raise ValueError(f"the weights are 'time' or 'ticks', not {weights!r}")
    profile = _Profile(snapshot, FlameChart.of(snapshot, timeline), program, weights == "ticks")
    stream.write(dumps(profile.json()).encode())


def _table(columns: Mapping[str, Sequence[object]], **constants: object) -> Json:
    """Each of `constants` is a column with one value throughout."""
    length = len(next(iter(columns.values())))
    return {"length": length, **columns, **{k: [value] * length for k, value in constants.items()}}


def _table_of_rows(names: Sequence[str], rows: Sequence[Sequence[object]]) -> Json:
    return _table({name: [row[index] for row in rows] for index, name in enumerate(names)})


class _Profile:
    def __init__(self, snapshot: Snapshot, chart: FlameChart, program: str, ticks: bool) -> None:
        self._snapshot, self._chart = snapshot, chart
        self._program, self._weigh_in_ticks = program, ticks
        self._rate = axis_rate(snapshot)
        self._strings: dict[str, int] = {}

    def json(self) -> Json:
        lanes = self._chart.lanes or [Lane("main")]
        libraries = self._libraries()
        threads = [self._thread(index, lane) for index, lane in enumerate(lanes)]
        return {
            "meta": self._meta(len(lanes)),
            "libs": [_library(name) for name in libraries],
            "shared": {**self._tables(libraries), "stringArray": list(self._strings)},
            "threads": threads,
        }

    def _meta(self, threads: int) -> Json:
        snapshot, chart = self._snapshot, self._chart
        tick = 1000 / self._rate
        facts = [("Clock", f"{self._rate:,.10g} {snapshot.unit} a second")]
        facts += [("Notice", notice) for notice in described_notices(snapshot)]
        entries = [{"label": k, "format": "string", "value": encodable(v)} for k, v in facts]
        return {
            "version": 32,
            "preprocessedProfileVersion": 60,
            "product": encodable(self._program),
            "interval": tick,
            "startTime": snapshot.started_ms,
            "profilingStartTime": self._ms(chart.start),
            # What starts at the end of the range is dropped, even by a rounding error.
            "profilingEndTime": self._ms(chart.end) * (1 + 1e-12) + tick,
            "processType": 0,
            "stackwalk": 0,
            "symbolicated": True,
            "usesOnlyOneStackType": True,
            "sourceCodeIsNotOnSearchfox": True,
            "keepProfileThreadOrder": True,
            "initialVisibleThreads": list(range(threads)),
            "initialSelectedThreads": [0],
            "categories": [
                {"name": name, "color": colour, "subcategories": ["Other"]}
                for name, colour in _CATEGORIES.items()
            ],
            "markerSchema": [
                {"name": "GuestMark", "display": _EVERYWHERE, "fields": []},
                {
                    "name": "VideoFrame",
                    "display": _EVERYWHERE,
                    "chartLabel": "{marker.data.frame}",
                    "tableLabel": "frame {marker.data.frame}, work {marker.data.work}",
                    "fields": [
                        {"key": "frame", "label": "Frame", "format": "integer"},
                        {"key": "work", "label": "Work in ticks", "format": "integer"},
                    ],
                },
            ],
            "extra": [{"label": "guestprof", "entries": entries}],
        }

    def _libraries(self) -> dict[str, list[int]]:
        """The routines of each library: the guest program, one of its banks, or a native one."""
        libraries = defaultdict(list)
        for routine, location in enumerate(self._chart.locations):
            if location.address is not None:
                bank = "" if location.bank is None else f" bank {location.bank}"
                libraries[encodable((location.class_name or self._program) + bank)].append(routine)
        return libraries

    def _tables(self, libraries: dict[str, list[int]]) -> Json:
        """A routine has the same row in the tables of functions and of frames.

        Inlined code has later frames, with the address and the symbol of the routine around it.
        """
        locations, string = self._chart.locations, self._string
        names = [string(name) for name in distinct_names(locations)]
        resources, addresses = [-1] * len(locations), [-1] * len(locations)
        symbol_of: list[int | None] = [None] * len(locations)
        symbols: list[tuple[int, int, int, None]] = []
        for library, routines in enumerate(libraries.values()):
            offsets = _offsets([locations[routine].address or 0 for routine in routines])
            for routine, offset in zip(routines, offsets, strict=True):
                resources[routine] = library
                if offset < _ADDRESSES:
                    addresses[routine], symbol_of[routine] = offset, len(symbols)
                    symbols.append((library, offset, names[routine], None))
        files = dict.fromkeys(at.file for at in locations if at.file is not None)
        source_of: dict[str | None, int] = {file: row for row, file in enumerate(files)}
        sources, lines = [source_of.get(at.file) for at in locations], [at.line for at in locations]
        prefixes = [None if parent == ROOT else parent for parent in self._chart.parents]
        frames, frame_of = self._frames()
        functions, holders, depths = zip(*frames, strict=True) if frames else ((), (), ())
        return {
            "sources": _table({"filename": list(map(string, files))}, uuid=None),
            "resourceTable": _table(
                {"lib": list(range(len(libraries))), "name": list(map(string, libraries))},
                type=_LIBRARY,
                host=None,
            ),
            "nativeSymbols": _table_of_rows(
                ["libIndex", "address", "name", "functionSize"], symbols
            ),
            "funcTable": _table(
                {"name": names, "resource": resources, "source": sources, "lineNumber": lines},
                columnNumber=None,
                isJS=False,
                relevantForJS=False,
            ),
            "frameTable": _table(
                {
                    "func": functions,
                    "address": [addresses[holder] for holder in holders],
                    "nativeSymbol": [symbol_of[holder] for holder in holders],
                    "category": [_category(locations[holder]) for holder in holders],
                    "line": [lines[function] for function in functions],
                    "inlineDepth": depths,
                },
                subcategory=0,
                innerWindowID=None,
                column=None,
            ),
            "stackTable": _table({"frame": frame_of, "prefix": prefixes}),
        }

    def _frames(self) -> tuple[list[tuple[int, int, int]], list[int]]:
        """Returns each frame's function, the routine around it and its depth in that, and then
        the frame of each stack."""
        chart = self._chart
        frames = [(routine, routine, 0) for routine in range(len(chart.locations))]
        frame_of, rows = list(chart.routines), dict[tuple[int, int, int], int]()
        for stack in sorted(chart.inlined):
            if (parent := chart.parents[stack]) != ROOT:
                _, holder, depth = frames[frame_of[parent]]
                frame = chart.routines[stack], holder, depth + 1
                frame_of[stack] = rows.setdefault(frame, len(frames))
                frames += [frame] * (frame_of[stack] == len(frames))
        return frames, frame_of

    def _thread(self, index: int, lane: Lane) -> Json:
        return {
            "name": lane.name,
            "pid": "1",
            "tid": index + 1,
            "isMainThread": False,  # The track of a main thread would bear the process's name.
            "processName": encodable(self._program),
            "processType": "default",
            "processStartupTime": 0,
            "processShutdownTime": None,
            "registerTime": 0,
            "unregisterTime": None,
            "pausedRanges": [],
            "samples": self._samples(lane),
            "markers": _table_of_rows(
                ["name", "phase", "startTime", "endTime", "category", "data"],
                [] if index else self._markers(),
            ),
        }

    def _samples(self, lane: Lane) -> Json:
        """The stack chart draws a sample up to the next, so one with no stack starts each pause."""
        stacks: list[int | None] = []
        times: list[int] = []
        lengths: list[int] = []
        for stack, start, end in zip(lane.stacks, lane.starts, lane.ends, strict=True):
            if start == end:
                continue
            if times and times[-1] == start:
                stacks[-1], lengths[-1] = stack, end - start
            else:
                stacks.append(stack)
                times.append(start)
                lengths.append(end - start)
            stacks.append(None)
            times.append(end)
            lengths.append(0)
        weights = lengths if self._weigh_in_ticks else [n * 1000 / self._rate for n in lengths]
        table = _table({"stack": stacks, "time": list(map(self._ms, times)), "weight": weights})
        return table | {"weightType": "samples" if self._weigh_in_ticks else "tracing-ms"}

    def _markers(self) -> list[tuple[object, ...]]:
        string, ms = self._string, self._ms
        rows: list[tuple[object, ...]] = [
            (string(name), _INSTANT, ms(time), None, _LABEL, {"type": "GuestMark"})
            for name, time in self._chart.markers
        ]
        for number, start, end, idle in self._chart.video_frames:
            data = {"type": "VideoFrame", "frame": number, "work": end - start - idle}
            rows.append((string("Video frame"), _INTERVAL, ms(start), ms(end), _OTHER, data))
        return rows

    def _ms(self, time: int) -> float:
        return (time - self._chart.origin) * 1000 / self._rate

    def _string(self, text: str) -> int:
        return self._strings.setdefault(encodable(text), len(self._strings))


def _library(name: str) -> Json:
    names = dict.fromkeys(["name", "debugName", "path", "debugPath"], name)
    return {**names, "arch": "", "breakpadId": "0" * 33, "codeId": None}


def _offsets(addresses: list[int]) -> list[int]:
    """Addresses as they are if they all fit, or else counted from the lowest."""
    lowest = min(addresses)
    base = 0 if lowest >= 0 and max(addresses) < _ADDRESSES else lowest
    return [address - base for address in addresses]


def _category(location: FrameLocation) -> int:
    return _IDLE if location.method == IDLE else _LABEL if location.address is None else _GUEST
