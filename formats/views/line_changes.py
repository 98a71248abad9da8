"""The lines, or else the instructions, whose self time differs between two runs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache, lru_cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from formats.model import FrameLocation, Snapshot, SourceFinder, source_place
from formats.views.by_site import HotSite, has_sites, sites
from formats.views.combine import common_clock, counterparts
from formats.views.filters import ELSEWHERE
from formats.views.listing import site_label

NO_LINE = "(no line)"
"""The text that stands for the part of a routine's time that is at no site."""


class LineChange(NamedTuple):
    label: str
    """A line's number or an address, which is that of the run after if the line is in both."""
    text: str
    before: int
    after: int


class ChangedLines(NamedTuple):
    location: FrameLocation
    lines: list[LineChange]
    """Their changes add up to that of the routine's self time."""
    is_guess: bool
    """Whether its source was edited and a version is missing, so that lines may be mismatched."""
    files: list[str]
    """Those that its lines are in. Machine code's routines have no file, but their sites do."""


class _Place(NamedTuple):
    """What a site of one run shares with its counterpart in the other."""

    has_no_line: bool
    file: str
    position: float
    """A line's number in the run after, or the distance of an address from the routine's."""
    opcode: str = ""


def changed_lines(
    before: Snapshot, after: Snapshot, folders: Sequence[str | Path] | None = ()
) -> Iterator[ChangedLines]:
    """Routines are matched as by `diff`. With None as `folders`, no source is read."""
    if not (has_sites(before) and has_sites(after)):
        return
    scales = common_clock([before, after])[1]
    old, new = _Run(before, scales[0], folders), _Run(after, scales[1], folders)
    moves = cache(lambda earlier, later: _moves(old.text(earlier), new.text(later)))
    was = {now: then for then, now in counterparts(before, after).items()}
    for location in dict.fromkeys([*new.sites, *was]):
        if location == ELSEWHERE:
            continue
        rows = old.sites.get(was[location], []) if location in was else []
        yield _compared(location, (old, rows), (new, new.sites.get(location, [])), moves)


class _Run:
    def __init__(
        self, snapshot: Snapshot, scale: int, folders: Sequence[str | Path] | None
    ) -> None:
        finder = SourceFinder(snapshot.sources, folders or ())
        self.text = cache(lambda file: [] if folders is None else finder.text(file).lines)
        self.digests = {file: source.digest for file, source in snapshot.sources.items()}
        self.sites = defaultdict[FrameLocation, list[HotSite]](list)
        for row in sites(snapshot):
            self.sites[row.location].append(row._replace(self_time=row.self_time * scale))

    def described(self, row: HotSite) -> tuple[str, str]:
        """Returns the label and the text of a site's line, or else of the site."""
        site, text = row.site, self.text(_file(row))
        if site.line is None:
            label = site_label(site)
            return label, site.instruction or ("" if label else NO_LINE)
        if 0 < site.line <= len(text):
            return str(site.line), text[site.line - 1].expandtabs(4).rstrip()
        return "", source_place(_file(row), site.line)


def _compared(
    location: FrameLocation,
    earlier: tuple[_Run, list[HotSite]],
    later: tuple[_Run, list[HotSite]],
    moves: Callable[[str | None, str | None], list[float]],
) -> ChangedLines:
    (old, old_rows), (new, new_rows) = earlier, later
    old_files, new_files = _files(old_rows), _files(new_rows)
    found: dict[_Place, LineChange] = {}
    for row in new_rows:
        place = _place(row, row.site.line)
        line = found.get(place) or LineChange(*new.described(row), 0, 0)
        found[place] = line._replace(after=line.after + row.self_time)
    is_guess = False
    for row in old_rows:
        number: float | None = row.site.line
        if row.site.line is not None and (name := _base(_file(row))) in new_files:
            (file, first), (new_file, new_first) = old_files[name], new_files[name]
            if 0 < row.site.line <= len(moved := moves(file, new_file)):
                number = moved[row.site.line - 1]
            elif old.digests.get(file or "") != new.digests.get(new_file or ""):
                number, is_guess = row.site.line + new_first - first, True
        place = _place(row, number)
        line = found.get(place) or LineChange(*old.described(row), 0, 0)
        found[place] = line._replace(before=line.before + row.self_time)
    lines = [line for _, line in sorted(found.items()) if line.before != line.after]
    files = [file for _, (file, _) in sorted((old_files | new_files).items())] or [location.file]
    return ChangedLines(location, lines, is_guess, list(filter(None, files)))


def _moves(old: list[str], new: list[str]) -> list[float]:
    """Returns each old line's new number. A line that is gone gets a fraction, to keep its place.

    It is empty unless both texts are known.
    """
    numbers: list[float] = []
    if old == new or not new:
        return list(range(1, len(new) + 1))
    for change, low, high, start, _ in SequenceMatcher(None, old, new).get_opcodes():
        size = high - low
        step = 1 if change == "equal" else 1 / (size + 1)
        numbers += (start + step * offset for offset in range(1, size + 1))
    return numbers


def _place(row: HotSite, line: float | None) -> _Place:
    if line is not None:
        return _Place(False, _base(_file(row)), line)
    site, opcode = row.site, row.site.instruction or ""
    if site.address is None:
        return _Place(True, "", float("inf"), opcode)
    # A new build moves a routine, and the addresses among its operands.
    offset = site.address - (row.location.address or 0)
    return _Place(True, str(site.bank or ""), offset, opcode.strip().partition(" ")[0])


def _files(rows: Iterable[HotSite]) -> dict[str, tuple[str | None, int]]:
    """Returns each file of a routine with the first line that ran in it, by its base name."""
    lines = sorted((row for row in rows if row.site.line is not None), key=_line, reverse=True)
    return {_base(_file(row)): (_file(row), _line(row)) for row in lines}


def _line(row: HotSite) -> int:
    return row.site.line or 0


def _file(row: HotSite) -> str | None:
    return row.site.file or row.location.file


@lru_cache(maxsize=1024)
def _base(file: str | None) -> str:
    """Two builds may be in different folders."""
    return PureWindowsPath(file or "").name
