"""Callgrind's format, for KCachegrind and callgrind_annotate."""

import re
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

from formats.model import FrameLocation, Snapshot, distinct_names, numbered, total_time, word
from formats.views import NOBODY, Line, by_counter, call_graph, figures_by_line

_ROOT = FrameLocation("", "<root>")
"""Calls every top-level frame. A routine's inclusive cost is the sum of the calls into it."""

_Costs: TypeAlias = dict[tuple[Line | None, int | None], list[int]]
"""By a line and a callee or None, the calls and then each event."""


def write(snapshot: Snapshot, stream: BinaryIO) -> None:
    stream.writelines(line.encode() for line in _lines(snapshot))


def _lines(snapshot: Snapshot) -> Iterator[str]:
    locations = [*numbered(tree.locations for tree in snapshot.threads)[0], _ROOT]
    assert locations[NOBODY] is _ROOT
    measures = [snapshot, *(by_counter(snapshot, name) for name in snapshot.counters)]
    costs: list[_Costs] = [{} for _ in locations]
    for event, measure in enumerate(measures):
        for routine, where, callee, calls, amount in _costs(measure, locations):
            figures = costs[routine].setdefault((where, callee), [0] * (1 + len(measures)))
            figures[0] += 0 if event else calls
            figures[1 + event] += amount
    events: list[str] = []
    for measure in measures:
        name = re.sub("[^A-Za-z0-9]", "", measure.unit) or "ticks"
        events.append(name + str(len(events)) * (name in events))
    yield "# callgrind format\nversion: 1\ncreator: guestprof\npositions: line\n"
    yield f"events: {' '.join(events)}\n"
    yield f"summary: {' '.join(str(total_time(measure)) for measure in measures)}\n"

    names = distinct_names(locations, word)
    homes = _homes(snapshot)
    starts = [
        (each.file, each.line) if each.file else homes.get(each, ("", 0)) for each in locations
    ]
    files = [word(file or "???") for file, _ in starts]
    lines = [max(line or 0, 0) for _, line in starts]
    name_id, file_id = _Ids(), _Ids()
    for routine, line in enumerate(lines):
        file = files[routine]
        yield f"\nfl={file_id(file)}\nfn={name_id(names[routine])}\n"
        current = file
        for (where, called), (calls, *amounts) in costs[routine].items():
            there, number = (word(where[0] or "???"), max(where[1], 0)) if where else (file, line)
            if there != current:
                yield f"{'fe' if there == file else 'fi'}={file_id(current := there)}\n"
            if called is not None:  # With no calls, the cost would be taken as the caller's own.
                yield f"cfi={file_id(files[called])}\ncfn={name_id(names[called])}\n"
                yield f"calls={calls or 1} {lines[called]}\n"
            yield f"{number} {' '.join(map(str, amounts))}\n"


def _costs(
    snapshot: Snapshot, locations: list[FrameLocation]
) -> Iterator[tuple[int, Line | None, int | None, int, int]]:
    """Yields a routine, a line, a callee or None, the calls and the time. Own costs come first."""
    edges, by_line = call_graph(snapshot).edges, figures_by_line(snapshot.threads)
    selves = [0] * len(locations)
    for (_, callee), edge in edges.items():
        selves[callee] += edge.self_time
    for routine, location in enumerate(locations):
        for where, _, time in _split(by_line.get((location, None)), 0, selves[routine]):
            yield routine, where, None, 0, time
    for (caller, callee), edge in edges.items():
        known = by_line.get((locations[caller], locations[callee]))
        for where, calls, time in _split(known, edge.calls, edge.outer_time):
            yield caller, where, callee, calls, time


def _homes(snapshot: Snapshot) -> dict[FrameLocation, tuple[str, int]]:
    """Returns the file and line at which each routine of machine code begins.

    The viewers know a routine by its file and name, so its calls must have the file of its lines.
    """
    firsts: dict[FrameLocation, tuple[tuple[bool, int], str, int]] = {}
    for location, site, *_ in (row for tree in snapshot.threads for row in tree.sites):
        if site.file and site.line is not None:
            distance = (site.address or 0) - (location.address or 0)
            found = (distance < 0, abs(distance)), site.file, site.line
            firsts[location] = min(found, firsts.get(location, found))
    return {location: first[1:] for location, first in firsts.items()}


def _split(
    known: dict[Line, list[int]] | None, calls: int, time: int
) -> list[tuple[Line | None, int, int]]:
    """Calls and time by line, with what remains at None. They add up to `time` also where recursion
    makes the lines count more."""
    parts: list[tuple[Line | None, int, int]] = []
    counted = max(sum(each for _, each in known.values()), time, 1) if known else 1
    left = time
    for where, (hits, each) in known.items() if known else ():
        parts.append((where, hits, share := each * time // counted))
        calls, left = calls - hits, left - share
    if calls > 0 or not parts or (left and counted == time):
        return [*parts, (None, max(calls, 0), left)]
    return [*parts[:-1], (*parts[-1][:2], parts[-1][2] + left)]


class _Ids:
    """Returns a name an id the first time, and the id alone from then on."""

    def __init__(self) -> None:
        self._ids: dict[str, str] = {}

    def __call__(self, name: str) -> str:
        if name in self._ids:
            return self._ids[name]
        self._ids[name] = f"({len(self._ids) + 1})"
        return f"{self._ids[name]} {name}"
