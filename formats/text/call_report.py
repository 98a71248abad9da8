"""The tables of single calls, of stacks and of spans."""

from collections.abc import Iterator, Mapping, Sequence

from formats.model import FrameLocation, printable
from formats.text.layout import DIM, Row, more
from formats.text.site_report import SiteReport
from formats.views import CallSpread, HotSpot, StackPeak

_PATH_ENDS = 6


class CallReport(SiteReport):
    def single_calls(
        self, spots: Sequence[HotSpot], spreads: Mapping[FrameLocation, CallSpread], top: int
    ) -> Iterator[str]:
        rows = []
        for spot in spots[:top]:
            spread = spreads.get(spot.location)
            times = spot.min_time, spot.mean_time, *[spread and spread.p99] * bool(spreads)
            figures = [*map(self._known, (*times, spot.max_time)), f"{spot.calls:,}"]
            rows.append(Row(figures, self._names[spot.location]))
        if rest := spots[top:]:
            rows.append(Row([], more(len(rest), "routine"), DIM))
        heads = ["least", "mean", *["99%"] * bool(spreads), "most", "calls"]
        yield from self.section("One call, with its callees", heads, rows)
        if spreads:
            yield from self._slowest([spot.location for spot in spots[:top]], spreads)

    def stacks(self, peaks: Sequence[StackPeak], top: int) -> Iterator[str]:
        in_bytes = any(peak.bytes is not None for peak in peaks)
        rows = []
        for thread, size, frames, path in peaks[:top]:
            figures = [size] * in_bytes + [frames]
            rows.append(Row(["-" if n is None else f"{n:,}" for n in figures], printable(thread)))
            names = [self._names[location] for location in path]
            if len(names) > 2 * _PATH_ENDS + 1:
                names[_PATH_ENDS:-_PATH_ENDS] = [more(len(names) - 2 * _PATH_ENDS, "frame")]
            rows.append(Row([], "  " + " > ".join(names), DIM))
        if rest := peaks[top:]:
            rows.append(Row([], more(len(rest), "thread"), DIM))
        heads = ["bytes"] * in_bytes + ["frames"]
        yield from self.section("Deepest stacks", heads, rows, "thread, and its call path then")

    def _slowest(
        self, routines: Sequence[FrameLocation], spreads: Mapping[FrameLocation, CallSpread]
    ) -> Iterator[str]:
        video, threads = bool(self.snapshot.video_frames), len(self._working) > 1
        rows = [
            Row(
                [self.amount(time), self.amount(start - self._origin), *[_number(frame)] * video],
                self._names[location] + f", in {printable(thread)}" * threads,
            )
            for location in routines
            if location in spreads
            for time, start, thread, frame in spreads[location].slowest
        ]
        yield from self.section("Slowest calls", ["took", "began at", *["frame"] * video], rows)

    @property
    def _origin(self) -> int:
        """A guest's clock is shown as it is. The host's counts from the first event."""
        timeline = self.snapshot.timeline
        first = next(timeline.slices(), None) if timeline and self.snapshot.unit == "ns" else None
        return first.start if first else 0


def _number(video_frame: int | None) -> str:
    return "-" if video_frame is None else str(video_frame)
