"""Figures by site, by line and by instruction."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from formats.model import FrameLocation, Site, Snapshot, ThreadTree
from formats.views.flat import hot_spots

Line: TypeAlias = tuple[str | None, int]
_EMPTY = Site()


class HotSite(NamedTuple):
    """The figures of one site of one routine."""

    location: FrameLocation
    site: Site
    hits: int
    self_time: int
    total_time: int
    """Includes what was called from it. Under recursion, time goes to the innermost call."""


class HotLine(NamedTuple):
    """The figures of one source line of one routine."""

    location: FrameLocation
    file: str | None
    line: int
    hits: int
    """The most that any one of its sites has."""
    self_time: int
    total_time: int


class HotInstruction(NamedTuple):
    instruction: str
    hits: int
    self_time: int


def has_sites(snapshot: Snapshot) -> bool:
    return any(tree.sites for tree in snapshot.threads)


def sites(snapshot: Snapshot) -> list[HotSite]:
    """Returns the figures of each site, over all threads, with the most self time first."""
    sums = defaultdict[FrameLocation, dict[Site, list[int]]](dict)
    for tree in snapshot.threads:
        for location, site, callee, hits, time, _ in tree.sites:
            figures = sums[location].setdefault(site, [0, 0, 0])
            if callee is None:
                figures[0] += hits
                figures[1] += time
            figures[2] += time
    rows = []
    for location, _, self_time, total in hot_spots(snapshot):
        found = sums[location]
        rest = found.setdefault(_EMPTY, [0, 0, 0])
        rest[1] += self_time - sum(figures[1] for figures in found.values())
        # Past `max_depth` a routine's total may lack calls that its sites have.
        rest[2] = max(rest[2] + total - sum(figures[2] for figures in found.values()), rest[1])
        rows += [HotSite(location, site, *each) for site, each in found.items() if any(each)]
    return sorted(rows, key=lambda row: (-row.self_time, -row.total_time))


def hot_lines(snapshot: Snapshot) -> list[HotLine]:
    """Returns the figures of each source line, the hottest first.

    A line ranks by its self time together with that of its callees that have no lines.
    """
    return [line for line, _ in weighed_lines(snapshot)]


def weighed_lines(snapshot: Snapshot) -> list[tuple[HotLine, int]]:
    """Each hot line, with the time by which it ranks."""
    rows = [row for tree in snapshot.threads for row in tree.sites if row.site.line is not None]
    with_lines = {row.location for row in rows}
    helpers = defaultdict[object, int](int)
    for row in rows:
        if row.callee not in with_lines:
            helpers[row.location, row.site.file or row.location.file, row.site.line] += (
                row.lineless_time
            )
    lines: dict[tuple[FrameLocation, str | None, int], tuple[int, int, int]] = {}
    for location, site, hits, self_time, total in sites(snapshot) if rows else ():
        if site.line is not None:
            key = location, site.file or location.file, site.line
            before = lines.get(key, (0, 0, 0))
            lines[key] = max(before[0], hits), before[1] + self_time, before[2] + total
    weighed = [(HotLine(*key, *sums), sums[1] + helpers[key]) for key, sums in lines.items()]
    return sorted(weighed, key=lambda pair: (-pair[1], -pair[0].total_time))


def hot_instructions(snapshot: Snapshot) -> list[HotInstruction]:
    """By opcode, in all routines. Machine code's operands are left out."""
    sums = defaultdict[str, list[int]](lambda: [0, 0])
    for row in (row for tree in snapshot.threads for row in tree.sites if row.callee is None):
        if (text := row.site.instruction) is not None:
            opcode = text if row.site.address is None else text.strip().partition(" ")[0]
            sums[opcode][0] += row.hits
            sums[opcode][1] += row.time
    rows = [HotInstruction(opcode, *figures) for opcode, figures in sums.items()]
    return sorted(rows, key=lambda row: (-row.self_time, -row.hits))


def figures_by_line(
    trees: Iterable[ThreadTree],
) -> dict[tuple[FrameLocation, FrameLocation | None], dict[Line, list[int]]]:
    """Each line's calls and time, by routine and callee. Self time has the callee None."""
    found = defaultdict[tuple[FrameLocation, FrameLocation | None], dict[Line, list[int]]](dict)
    for location, site, callee, hits, time, _ in (row for tree in trees for row in tree.sites):
        if site.line is not None:
            line = site.file or location.file, site.line
            figures = found[location, callee].setdefault(line, [0, 0])
            figures[0] += hits
            figures[1] += time
    return dict(found)


def hits_counted_as(snapshot: Snapshot) -> str:
    """What a site's `hits` holds."""
    if snapshot.sampled:
        return "samples"
    return "steps" if snapshot.counts_steps else "hits"
