"""Callgrind's format, for KCachegrind and callgrind_annotate."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from formats.model import FrameLocation, Snapshot, distinct_names, word
from formats.views import NOBODY, Edge, Line, call_graph, figures_by_line

_ROOT = FrameLocation("", "<root>")
"""Calls every top-level frame. A routine's inclusive cost is the sum of the calls into it."""


def write(snapshot: Snapshot, stream: BinaryIO) -> None:
    stream.writelines(line.encode() for line in _lines(snapshot))


def _lines(snapshot: Snapshot) -> Iterator[str]:
    locations, edges = call_graph(snapshot)
    locations.append(_ROOT)
    assert locations[NOBODY] is _ROOT
    selves = [0] * len(locations)
    callees: list[list[tuple[int, Edge]]] = [[] for _ in locations]
    for (caller, callee), edge in edges.items():
        selves[callee] += edge.self_time
        callees[caller].append((callee, edge))
    event = re.sub("[^A-Za-z0-9]", "", snapshot.unit) or "ticks"
    yield "# callgrind format\nversion: 1\ncreator: guestprof\npositions: line\n"
    yield f"events: {event}\nsummary: {sum(selves)}\n"

    names = distinct_names(locations, word)
    homes = _homes(snapshot)
    starts = [
        (each.file, each.line) if each.file else homes.get(each, ("", 0)) for each in locations
    ]
    files = [word(file or "???") for file, _ in starts]
    lines = [max(line or 0, 0) for _, line in starts]
    name_id, file_id = _Ids(), _Ids()
    by_line = figures_by_line(snapshot.threads)
    for routine, line in enumerate(lines):
        location, file = locations[routine], files[routine]
        yield f"\nfl={file_id(file)}\nfn={name_id(names[routine])}\n"
        current = file
        parts: list[tuple[Line | None, int, int, int | None]] = [
            (where, 0, time, None)
            for where, _, time in _split(by_line.get((location, None)), 0, selves[routine])
        ]
        for callee, edge in callees[routine]:
            known = by_line.get((location, locations[callee]))
            parts += [(*part, callee) for part in _split(known, edge.calls, edge.outer_time)]
        for where, calls, time, called in parts:
            there, number = (word(where[0] or "???"), max(where[1], 0)) if where else (file, line)
            if there != current:
                yield f"{'fe' if there == file else 'fi'}={file_id(current := there)}\n"
            if called is not None:  # With no calls, the cost would be taken as the caller's own.
                yield f"cfi={file_id(files[called])}\ncfn={name_id(names[called])}\n"
                yield f"calls={calls or 1} {lines[called]}\n"
            yield f"{number} {time}\n"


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
