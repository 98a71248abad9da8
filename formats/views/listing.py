"""Each routine's source, or else its sites, with their figures beside them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from formats.model import FrameLocation, Site, Snapshot, SourceFinder, SourceText, source_place
from formats.views.by_site import HotLine, HotSite, sites, weighed_lines

_CONTEXT = 2
"""The lines shown around one that ran."""


class ListedLine(NamedTuple):
    label: str
    """A line's number or an address. It is empty where lines are left out."""
    text: str
    figures: tuple[int, int, int] | None = None
    """Its hits, self time and total time, if it ran."""
    weight: int = 0
    """The time by which it ranks."""


class Listing(NamedTuple):
    location: FrameLocation
    file: str | None
    lines: list[ListedLine]
    problems: list[str]
    """Why some source is not shown."""


def listings(snapshot: Snapshot, folders: Sequence[str | Path] | None = ()) -> Iterator[Listing]:
    """Lists the routines that have sites, the hottest first.

    Sources are looked for in `folders` first. With None, no source is read.
    """
    finder = SourceFinder(snapshot.sources, folders or ())
    last_lines = defaultdict[str | None, int](int)

    @cache
    def text_of(file: str | None) -> SourceText:
        text = SourceText([]) if folders is None else finder.text(file)
        # A parser may put its end marker on the line after the last.
        if text.lines and last_lines[file] > len(text.lines) + 1:
            problem = (
                f"{file} has {len(text.lines):,} lines, but a position is {last_lines[file]:,}"
            )
            return SourceText([], f"{problem}: the positions are not its lines")
        return text

    by_routine, lines = defaultdict(list), defaultdict(list)
    weights = defaultdict[FrameLocation, int](int)
    for row in sites(snapshot):
        by_routine[row.location].append(row)
        weights[row.location] += row.self_time
    for line, weight in weighed_lines(snapshot):
        lines[line.location].append((line, weight))
        last_lines[line.file] = max(last_lines[line.file], line.line)
        weights[line.location] += weight - line.self_time
    for location in sorted(by_routine, key=lambda location: -weights[location]):
        rows = by_routine[location]
        if all(row.site == Site() for row in rows):
            continue
        texts = {line.file: text_of(line.file) for line, _ in lines[location]}
        shown = {file: text.lines for file, text in texts.items() if text.lines}
        listed = []
        for file, source in shown.items():
            if len(shown) > 1:
                listed.append(ListedLine("", f"{file}:"))
            ran = {
                line.line: (line, weight) for line, weight in lines[location] if line.file == file
            }
            listed += _source(source, ran)
        rest = [
            r for r in rows if r.site.line is None or (r.site.file or location.file) not in shown
        ]
        if shown and all(row.site.line is None for row in rest):
            sums = (
                max((r.hits for r in rest), default=0),
                sum(r.self_time for r in rest),
                sum(r.total_time for r in rest),
            )
            listed += [ListedLine("", "(no line)", sums, sums[1])] if rest else []
        else:
            listed += map(_site, sorted(rest, key=_order))
        file = next(iter(shown)) if len(shown) == 1 else location.file
        yield Listing(
            location, file, listed, [text.problem for text in texts.values() if text.problem]
        )


def _source(source: list[str], ran: dict[int, tuple[HotLine, int]]) -> Iterator[ListedLine]:
    near = {number + step for number in ran for step in range(-_CONTEXT, _CONTEXT + 1)}
    previous = None
    for number in sorted(ran.keys() | {number for number in near if 0 < number <= len(source)}):
        if previous not in (None, number - 1):
            yield ListedLine("", "...")
        text = source[number - 1].expandtabs(4).rstrip() if 0 < number <= len(source) else ""
        line, weight = ran.get(previous := number, (None, 0))
        yield ListedLine(str(number), text, line and line[3:], weight)


def site_label(site: Site) -> str:
    """Its address, with its bank."""
    bank = "" if site.bank is None else f"{site.bank}:"
    return "" if site.address is None else f"{bank}{site.address:#06x}"


def _site(row: HotSite) -> ListedLine:
    site = row.site
    line = None if site.line is None else source_place(site.file, site.line)
    text = "  ".join(filter(None, (site.instruction, line)))
    if not text and site.address is None:
        text = "(no site)"
    return ListedLine(site_label(site), text, row[2:], row.self_time)


def _order(row: HotSite) -> tuple[object, ...]:
    site = row.site
    return site.bank or 0, site.address or 0, site.file or "", site.line or 0, -row.self_time
