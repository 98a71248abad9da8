"""Places inside a routine: lines, addresses and instructions."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from types import NoneType
from typing import Any, NamedTuple, TypeAlias

import attrs

from formats.model.location import FrameLocation, check_types


@attrs.frozen(cache_hash=True)
class Site:
    """A place inside a routine: a source line, an address, an instruction, or several of these.

    Without a `file` it has its routine's. The empty `Site()` gets the time before a frame comes to
    its first site.
    """

    line: int | None = None
    file: str | None = attrs.field(default=None, kw_only=True)
    address: int | None = attrs.field(default=None, kw_only=True)
    bank: int | None = attrs.field(default=None, kw_only=True)
    instruction: str | None = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        place = type(self.line), type(self.file), type(self.address), type(self.bank)
        if (place, type(self.instruction)) not in _USUAL_TYPES:
            check_types(self, "site", _FIELD_TYPES)


@attrs.frozen(cache_hash=True)
class InlinedSite(Site):
    """A site of a function that was inlined into `routine`, or the line of a call that was."""

    routine: FrameLocation = attrs.field(kw_only=True)

    @classmethod
    @lru_cache(1024)
    def of(cls, site: Site, routine: FrameLocation) -> "InlinedSite":
        return cls(**site_fields(site), routine=routine)

    def plain(self) -> Site:
        return Site(**site_fields(self))


def site_fields(site: Site) -> dict[str, Any]:
    """Returns those that every site has."""
    return {
        name: getattr(site, name) for name in ("line", "file", "address", "bank", "instruction")
    }


_FIELD_TYPES = dict.fromkeys(("line", "address", "bank"), (int, NoneType)) | dict.fromkeys(
    ("file", "instruction"), (str, NoneType)
)
_USUAL_TYPES = {((int, str, int, NoneType), str), ((NoneType, NoneType, int, NoneType), str)}
"""These are an instruction's, which are quick to tell."""

SiteKey: TypeAlias = tuple[FrameLocation, Site, FrameLocation | None]


class SiteRow(NamedTuple):
    """A site's hits and self time or, with a `callee`, the calls of that from there.

    The empty site needs no row: it has what remains of its routine's time.
    """

    location: FrameLocation
    site: Site
    callee: FrameLocation | None
    hits: int
    time: int
    """A callee's leaves out the time in which `location` was open again further in."""
    lineless_time: int = 0
    """The time under a callee in which no frame further in was at a line."""


def summed(rows: Iterable[tuple[SiteKey, int, int, int]]) -> tuple[SiteRow, ...]:
    """One row for each key that has any figures."""
    sums: dict[SiteKey, tuple[int, int, int]] = {}
    for key, hits, time, lineless in rows:
        before = sums.get(key, (0, 0, 0))
        sums[key] = before[0] + hits, before[1] + time, before[2] + lineless
    return tuple(SiteRow(*key, *figures) for key, figures in sums.items() if any(figures))


def inlined_rows(row: SiteRow, calls: Sequence[tuple[Site, FrameLocation]]) -> Iterator[SiteRow]:
    """Moves a row into inlined code, and adds a row for each of the `calls` that lead there.

    Each call is a line and the function that was inlined at it, the outermost first.
    """
    functions = [row.location, *(function for _, function in calls)]
    yield row._replace(location=functions[-1], site=InlinedSite.of(row.site, row.location))
    for index, (line, function) in enumerate(calls):
        if functions[index] not in functions[index + 1 :]:
            yield SiteRow(
                functions[index], InlinedSite.of(line, row.location), function, 0, row.time
            )
