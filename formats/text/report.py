"""The parts of the table that people read: summary, call trees, hot spots and notices."""

from collections.abc import Iterator
from functools import cached_property

import attrs

from formats.model import (
    NANOSECONDS,
    FrameLocation,
    Snapshot,
    ThreadTree,
    amount,
    described_notices,
    distinct_names,
    numbered,
    printable,
    recorded_share,
    total_time,
    working,
)
from formats.text.host_frames import host_frames
from formats.text.layout import BOLD, DIM, YELLOW, Layout, Row, counted, heat, more, share
from formats.views import ELSEWHERE, Caller, HotSpot, counted_as, direct_callers, hot_spots

_LEVELS_INDENTED = 32
_OVERRUNS_LISTED = 10


class Report(Layout):
    """Each method yields lines. Halted time counts as idle, and is in no share."""

    @cached_property
    def spots(self) -> list[HotSpot]:
        """Halted time is left out, unless it is all there is. So is what lies outside a focus."""
        spots = hot_spots(attrs.evolve(self.snapshot, threads=self._working))
        return [spot for spot in spots if spot.location != ELSEWHERE]

    def whole(self, threshold: float, top: int) -> Iterator[str]:
        if not 0 <= threshold <= 100:
            raise ValueError(f"the threshold is a percentage from 0 to 100, not {threshold}")
        if top < 0:
            raise ValueError(f"the number of hot spots cannot be {top}")
        yield from self.summary()
        yield from self.call_trees(threshold)
        yield from self.hot_spots(top)
        yield from self.spans()
        yield from self.notices()

    def summary(self) -> Iterator[str]:
        snapshot = self.snapshot
        line = f"{self.with_unit(self._work)} in {counted(len(self._working), 'thread')}"
        if self._work and snapshot.unit not in NANOSECONDS and (rate := snapshot.ticks_per_second):
            line += f" ({amount(self._work * 1e9 / rate, 'ns')} at {rate:,.10g} Hz)"
        yield self.styled(line + (", sampled" if snapshot.sampled else ""), BOLD)
        if len(self._working) < len(snapshot.threads):
            idle = total_time(snapshot) - self._work
            yield f"Idle {self.with_unit(idle)}, load {share(self._work, self._work + idle)}"
        if (recorded := recorded_share(snapshot)) is not None and not snapshot.sampled:
            verb = "Ran for" if "threads_left_out" in snapshot.notices else "Recorded"
            yield f"{verb} {recorded:.1%} of the run's {self.with_unit(snapshot.duration or 0)}"
        if snapshot.counters:
            totals = (f"{_total(snapshot, name):,} {printable(name)}" for name in snapshot.counters)
            yield f"Counted {', '.join(totals)}"
        if frames := snapshot.video_frames:
            yield (
                f"{counted(len(frames), 'video frame')}{self._video_scope}:"
                f" min {self.amount(frames.min)},"
                f" mean {self.amount(frames.mean)}, 99th percentile {self.amount(frames.p99)},"
                f" worst {self.with_unit(frames.max)} (frame {frames.worst})"
            )

    def overruns(self, budget: int | None) -> Iterator[str]:
        frames = self.snapshot.video_frames
        if budget is None or frames is None:
            return
        work = {number: frames.work[number - frames.first] for number in frames.overruns(budget)}
        rows = [
            Row([self.amount(work[number]), share(work[number], budget)], str(number))
            for number in sorted(work, key=lambda number: -work[number])[:_OVERRUNS_LISTED]
        ]
        if others := len(work) - len(rows):
            rows.append(Row([], f"({others:,} more)", DIM))
        title = f"Over the budget of {self.with_unit(budget)}: {len(work):,} of {len(frames):,}"
        title += f" video frames{self._video_scope}"
        yield from self.section(title, ["work", "%"], rows, "frame")

    def why_empty(self, when: str = "") -> Iterator[str]:
        """What stands in the place of a ranking if nothing ran. Otherwise it yields nothing."""
        if any(tree.depths for tree in self._working):
            return
        yield ""
        if "threads_left_out" in self.snapshot.notices and self._working:
            yield f"Thread {printable(self._working[0].name)} did not run{when}."
        elif any(tree.depths for tree in self.snapshot.threads):
            yield f"The guest was idle{when}."
        else:
            yield f"No calls were recorded{when}."

    def call_trees(self, threshold: float) -> Iterator[str]:
        for tree in sorted(self._working, key=lambda tree: -tree.total_time):
            yield from self.call_tree(tree, threshold)

    def call_tree(self, tree: ThreadTree, threshold: float) -> Iterator[str]:
        if not tree.depths and not tree.total_time:
            yield from self.section(f"Thread {printable(tree.name)} did not run", (), ())
            return
        title = f"Thread {printable(tree.name)}: {self.with_unit(tree.total_time)}"
        if len(self._working) > 1:
            title += f", {share(tree.total_time, self._work)} of all"
        if tree.total_cpu_time != tree.total_time:
            title += f", CPU {self.with_unit(tree.total_cpu_time)}"
        heads = ["total", "%", "self", "%", self._calls]
        yield from self.section(title, heads, list(self._tree_rows(tree, threshold)))

    def hot_spots(self, top: int) -> Iterator[str]:
        spots = self.spots if top else []
        if not spots:
            return
        rows = [
            Row(
                self._figures(
                    self._work,
                    spot.self_time,
                    spot.total_time,
                    None if spot.inlined else spot.calls,
                ),
                self._names[spot.location],
                heat(spot.self_time, self._work),
            )
            for spot in spots[:top]
        ]
        if rest := spots[top:]:
            figures = self._figures(self._work, sum(spot.self_time for spot in rest))
            rows.append(Row(figures, more(len(rest), "routine"), DIM))
        yield from self.section("Hot spots", ["self", "%", "total", "%", self._calls], rows)
        yield from host_frames(self, self._names, self._work, top)

    def callers(self, top: int) -> Iterator[str]:
        def row(part: HotSpot | Caller, prefix: str, style: str = "") -> Row:
            figures = [*self._figures(self._work, part.self_time), f"{part.calls:,}"]
            return Row(figures, prefix + self._names[part.location], style)

        rows, callers = [], direct_callers(self.snapshot)
        for spot in self.spots[:top]:
            rows += [
                row(spot, "", BOLD),
                *(row(each, "  from ") for each in callers[spot.location]),
            ]
        if rest := self.spots[top:]:
            rows.append(Row([], more(len(rest), "routine"), DIM))
        yield from self.section("Hot spots and their callers", ["self", "%", self._calls], rows)

    def spans(self) -> Iterator[str]:
        rows = [
            Row([*map(self._known, (s.min, s.mean, s.max)), f"{s.count:,}"], printable(s.name))
            for s in self.snapshot.spans
        ]
        if rows:
            yield from self.section("Spans", ["least", "mean", "most", "times"], rows, "span")

    def notices(self) -> Iterator[str]:
        if self.snapshot.notices:
            yield ""
            yield self.styled("Notices", BOLD)
        for notice in described_notices(self.snapshot):
            yield self.styled(f"  {printable(notice)}", YELLOW)

    def _tree_rows(self, tree: ThreadTree, threshold: float) -> Iterator[Row]:
        totals, ends, whole = tree.total_times, tree.ends, tree.total_time
        pending: list[int | Row] = []

        def queue_children(row: int, end: int, depth: int) -> None:
            shown, hidden, hidden_time = [], 0, 0
            while row < end:
                if totals[row] * 100 >= whole * threshold:
                    shown.append(row)
                else:
                    hidden += ends[row] - row
                    hidden_time += totals[row]
                row = ends[row]
            if hidden:
                name = f"{_indent(depth)}({counted(hidden, 'call path')} under {threshold:g}%)"
                pending.append(Row(self._figures(whole, hidden_time), name, DIM))
            pending.extend(sorted(shown, key=lambda row: (totals[row], -row)))

        queue_children(0, len(totals), 1)
        while pending:
            row = pending.pop()
            if isinstance(row, Row):
                yield row
                continue
            calls = None if row in tree.extras.inlined else tree.calls[row]
            yield Row(
                self._figures(whole, totals[row], tree.self_times[row], calls),
                _indent(tree.depths[row]) + self._names[tree.locations[row]],
                heat(tree.self_times[row], whole),
            )
            queue_children(row + 1, ends[row], tree.depths[row] + 1)

    def _figures(
        self, whole: int, first: int, second: int | None = None, calls: int | None = 0
    ) -> list[str]:
        """`calls` is None for inlined code."""
        figures = [self.amount(first), share(first, whole)]
        if second is None:
            return figures
        count = "inlined" if calls is None else f"{calls:,}"
        return [*figures, self.amount(second), share(second, whole), count]

    def _known(self, time: float | None) -> str:
        return "-" if time is None else self.amount(time)

    @cached_property
    def _video_scope(self) -> str:
        """A video frame's work is the whole guest's, which a view of a part must point out."""
        wholes = ["threads"] * ("threads_left_out" in self.snapshot.notices)
        wholes += ["routines"] * any(ELSEWHERE in tree.locations for tree in self.snapshot.threads)
        return f", counting all {' and '.join(wholes)}" if wholes else ""

    @cached_property
    def _calls(self) -> str:
        return counted_as(self.snapshot)

    @cached_property
    def _working(self) -> tuple[ThreadTree, ...]:
        """All but the idle thread, unless that is all there is to show."""
        return working(self.snapshot).threads or self.snapshot.threads

    @cached_property
    def _work(self) -> int:
        return sum(tree.total_time for tree in self._working)

    @cached_property
    def _names(self) -> dict[FrameLocation, str]:
        locations, _ = numbered(tree.locations for tree in self._working)
        return dict(zip(locations, distinct_names(locations, printable), strict=True))


def _total(snapshot: Snapshot, counter: str) -> int:
    return sum(sum(tree.extras.counters.get(counter, {}).values()) for tree in snapshot.threads)


def _indent(depth: int) -> str:
    """Past some depth, a number stands for the rest of the indentation."""
    if depth <= _LEVELS_INDENTED:
        return "  " * (depth - 1)
    return f"{'  ' * _LEVELS_INDENTED}[{depth}] "
