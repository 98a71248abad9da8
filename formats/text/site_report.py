"""The tables of lines, addresses and instructions, and annotated source."""

from collections.abc import Iterator, Sequence

from formats.model import printable, source_place
from formats.text.layout import DIM, YELLOW, Row, heat, more, share
from formats.text.report import Report
from formats.views import (
    ELSEWHERE,
    HotInstruction,
    HotLine,
    HotSite,
    Listing,
    hits_counted_as,
    site_label,
)


class SiteReport(Report):
    def lines(self, lines: Sequence[tuple[HotLine, int]], top: int) -> Iterator[str]:
        """Each line comes with the time by which it ranks. Time outside a focus has no row."""
        helped = any(weight != line.self_time for line, weight in lines[:top])
        rows = [
            Row(
                [
                    *[share(weight, self._work)] * helped,
                    *self._figures(self._work, *line[4:], line.hits),
                ],
                f"{printable(source_place(line.file, line.line))}  {self._names[line.location]}",
                heat(weight, self._work),
            )
            for line, weight in lines[:top]
        ]
        rows += _more(lines[top:], "line")
        top_level = (frame for tree in self._working for frame in tree.frames)
        outside = sum(frame.total_time for frame in top_level if frame.location == ELSEWHERE)
        if (rest := self._work - outside - sum(weight for _, weight in lines)) > 0:
            figures = [share(rest, self._work)] if helped else self._figures(self._work, rest)
            rows.append(Row(figures, "(at no line)", DIM))
        yield from self.section(
            "Hot lines", [*["with helpers"] * helped, *self._heads], rows, "line"
        )

    def addresses(self, sites: Sequence[HotSite], top: int) -> Iterator[str]:
        rows = []
        for location, site, hits, self_time, total in sites[:top]:
            line = (
                None if site.line is None else source_place(site.file or location.file, site.line)
            )
            parts = site_label(site), self._names[location], site.instruction, line
            name = printable("  ".join(filter(None, parts)))
            rows.append(
                Row(
                    self._figures(self._work, self_time, total, hits),
                    name,
                    heat(self_time, self._work),
                )
            )
        rows += _more(sites[top:], "site")
        yield from self.section("Hot addresses", self._heads, rows, "address")

    def instructions(self, opcodes: Sequence[HotInstruction], top: int) -> Iterator[str]:
        rows = [
            Row(
                [*self._figures(self._work, time), f"{hits:,}"],
                printable(name),
                heat(time, self._work),
            )
            for name, hits, time in opcodes[:top]
        ]
        rows += _more(opcodes[top:], "instruction")
        yield from self.section("Hot instructions", ["self", "%", self._hits], rows, "instruction")

    def listing(self, listing: Listing) -> Iterator[str]:
        location, file, lines, problems = listing
        ran = [line.figures for line in lines if line.figures]
        self_time, total = sum(each[1] for each in ran), sum(each[2] for each in ran)
        title = self._names[location] + (f" in {printable(file)}" if file else "")
        title += f": self {share(self_time, self._work)}, total {share(total, self._work)}"
        width = max(len(line.label) for line in lines)
        rows = [
            Row(
                self._figures(self._work, *figures[1:], figures[0]) if figures else [],
                f"{label:>{width}}  {printable(text)}".rstrip(),
                heat(weight, self._work) if figures else DIM,
            )
            for label, text, figures, weight in lines
        ]
        yield from self.section(title, self._heads, rows, "")
        for problem in problems:
            yield self.styled(
                f"  {printable(problem)}, so its sites are listed; see --source", YELLOW
            )

    @property
    def _hits(self) -> str:
        return hits_counted_as(self.snapshot)

    @property
    def _heads(self) -> list[str]:
        return ["self", "%", "total", "%", self._hits]


def _more(rest: Sequence[object], noun: str) -> list[Row]:
    return [Row([], more(len(rest), noun), DIM)] if rest else []
