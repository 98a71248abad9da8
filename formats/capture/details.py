"""Reads what a capture has beside its call trees: sites, counters, lines and peaks of stacks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import attrs

from formats.capture.checks import expect, natural, typed, unpack_json
from formats.capture.chunks import unpack_columns
from formats.model import (
    Column,
    Extras,
    FrameLocation,
    InlinedSite,
    Limits,
    Site,
    SiteRow,
    ThreadTree,
    inlined_rows,
    summed,
)

_MOST_INLINED = 256


class Details:
    """`names` is the list of the capture's names, which grows as they are read."""

    def __init__(self, names: list[FrameLocation], limits: Limits) -> None:
        self._names, self._limits = names, limits
        self._sites: list[Site] = []
        self._inlined_calls: dict[int, list[tuple[Site, FrameLocation]]] = {}
        self._keys: list[tuple[int, FrameLocation, int, FrameLocation | None]] = []
        self._site_figures: dict[int, tuple[int, int, int]] = {}
        self._site_counts: dict[tuple[int, int], tuple[int, int]] = {}
        self._counts: dict[tuple[int, int], int] = {}
        self._line_times: dict[tuple[int, int], int] = {}
        self._peaks: list[tuple[int, int]] = []
        self.counters: list[str] = []
        self.takers: dict[bytes, Callable[[bytes], object]] = {
            b"SITE": self._site,
            b"SKEY": self._site_key,
            b"SFIG": self._site_row,
            b"CSIT": self._site_count,
            b"CFIG": lambda data: self._pairs(self._counts, data),
            b"LFIG": lambda data: self._pairs(self._line_times, data),
        }

    def take_state(self, state: dict[str, Any]) -> None:
        self.counters = [typed(name, str) for name in state.get("counters", ())]
        self._peaks = [(natural(a), natural(b)) for a, b in state.get("stack_peaks", ())]

    def extras(self, inlined: Iterable[int]) -> Extras:
        """Returns them by the numbers of their stacks."""
        extras = Extras(inlined=set(inlined), stack_bytes=dict(sorted(self._peaks)))
        for (stack, counter), amount in self._counts.items():
            extras.counters[self.counters[counter]][stack] = amount
        for amounts in extras.counters.values():
            expect(amounts.total() < 1 << 63, "a counter adds up to more than 64 bits hold")
        for (stack, site), time in self._line_times.items():
            extras.line_times[stack, self._sites[site]] += time
        return extras

    def with_sites(self, trees: Sequence[ThreadTree]) -> tuple[ThreadTree, ...]:
        rows = defaultdict[int, defaultdict[str | None, list[SiteRow]]](lambda: defaultdict(list))
        for key, figures in self._site_figures.items():
            rows[self._keys[key][0]][None] += self._rows(key, *figures)
        for (key, counter), amounts in self._site_counts.items():
            rows[self._keys[key][0]][self.counters[counter]] += self._rows(key, 0, *amounts)

        def with_own(thread: int, tree: ThreadTree) -> ThreadTree:
            tables = {n: summed((r[:3], *r[3:]) for r in each) for n, each in rows[thread].items()}
            counted = {name: table for name, table in tables.items() if name is not None and table}
            return attrs.evolve(tree, sites=tables.get(None, ()), counter_sites=counted)

        return tuple(with_own(*each) if each[0] in rows else each[1] for each in enumerate(trees))

    def _rows(self, key: int, hits: int, time: int, lineless: int) -> Iterable[SiteRow]:
        _, routine, site, callee = self._keys[key]
        row = SiteRow(routine, self._sites[site], callee, hits, time, lineless)
        return inlined_rows(row, calls) if (calls := self._inlined_calls.get(site)) else (row,)

    def _site(self, data: bytes) -> None:
        for line, file, address, bank, instruction, *more in unpack_json(data):
            site = Site(line, file=file, address=address, bank=bank, instruction=instruction)
            routine, calls = more or (None, ())
            if routine is not None:
                site = InlinedSite.of(site, self._names[natural(routine)])
            if calls:
                expect(len(calls) <= _MOST_INLINED, "a site is in too many inlined calls")
                found = [(self._sites[natural(at)], self._names[natural(to)]) for at, to in calls]
                self._inlined_calls[len(self._sites)] = found
            self._sites.append(site)
        self._limits.check("nodes", len(self._sites))

    def _site_key(self, data: bytes) -> None:
        self._limits.check("nodes", len(self._keys) + len(data) // 32)
        for thread, routine, site, callee in zip(*unpack_columns(data, 4), strict=True):
            expect(min(thread, routine, site, callee + 1) >= 0, "a number is negative")
            expect(site < len(self._sites), "a site is not there")
            called = None if callee < 0 else self._names[callee]
            self._keys.append((thread, self._names[routine], site, called))

    def _site_row(self, data: bytes) -> None:
        keys, *figures = self._of_keys(data)
        self._site_figures.update(zip(keys, _rows_of(figures), strict=True))

    def _site_count(self, data: bytes) -> None:
        columns = self._of_keys(data)
        self._site_counts.update(zip(_rows_of(columns[:2]), _rows_of(columns[2:]), strict=True))
        self._limits.check("nodes", len(self._site_counts))

    def _of_keys(self, data: bytes) -> list[Column]:
        columns = unpack_columns(data, 4)
        fits = min(map(min, columns)) >= 0 and max(columns[0]) < len(self._keys)
        expect(fits, "a figure is negative, or of no site")
        return columns

    def _pairs(self, table: dict[tuple[int, int], int], data: bytes) -> None:
        columns = unpack_columns(data, 3)
        expect(min(map(min, columns)) >= 0, "a figure is negative")
        table.update(zip(_rows_of(columns[:2]), columns[2], strict=True))
        self._limits.check("nodes", len(table))


def _rows_of(columns: Sequence[Column]) -> Iterator[Any]:
    return zip(*columns, strict=True)
