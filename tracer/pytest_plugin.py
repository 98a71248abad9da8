"""Holds a guest to a budget in pytest. Opt in with `pytest_plugins = ["tracer.pytest_plugin"]`."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath
from typing import NoReturn

import attrs
import pytest

import formats
from formats import Snapshot
from formats.files import replacing
from formats.html import write_comparison
from formats.model import Source, VideoFrames, failure, printable, source_place, total_time, working
from formats.text import CallReport, ChangeTable, Row, SiteReport, more
from formats.views import NO_LINE, Comparison, changed_lines, matching, weighed_lines
from tracer.profiler import Profiler

_ROWS = 10


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("guestprof")
    group.addoption(
        "--guestprof-update", action="store_true", help="store this run's profiles as the baselines"
    )
    group.addoption(
        "--guestprof-reports",
        default="guestprof-reports",
        metavar="DIR",
        help="where a check that fails leaves its report (default: %(default)s)",
    )


@pytest.fixture
def guestprof(request: pytest.FixtureRequest) -> "Checks":
    """Checks a Profiler or a Snapshot against a budget or a stored baseline."""
    return Checks(request.config, request.node)


class Checks:
    """The `guestprof` fixture. Its budgets are in the profile's unit, or in that of `counter`.

    Each test has files of its own, so the checks work under pytest-xdist.
    """

    def __init__(self, config: pytest.Config, test: pytest.Item) -> None:
        self._config, self._test = config, test
        self._baselines = 0

    def assert_routine(
        self,
        profile: Profiler | Snapshot,
        routine: str,
        *,
        total: int | None = None,
        worst_call: int | None = None,
        counter: str | None = None,
    ) -> None:
        """Fails if the routines that match the pattern `routine` took too long, with their callees.

        `total` is the budget for all calls together, and `worst_call` that for any one call.
        """
        __tracebackhide__ = True
        if total is None and worst_call is None:
            raise TypeError("give total or worst_call")
        if counter is not None and worst_call is not None:
            raise TypeError("a counter is not kept for single calls, so give total")
        snapshot = self._sound(profile, counter)
        part, wanted = formats.focus(snapshot, routine), matching(snapshot, [routine])
        spent = sum(
            f.total_time for tree in part.threads for f in tree.frames if f.location in wanted
        )
        if total is not None and spent > total:
            self._over(f"{routine} took", spent, total, snapshot, part)
        if worst_call is not None:
            frames = (f for tree in snapshot.threads for f in tree.walk() if f.location in wanted)
            # A coroutine's calls are not timed one by one, so any may have taken all of its time.
            calls = [f.total_time if f.max_time is None else f.max_time for f in frames]
            if not calls:
                self._fail([f"no call of {routine} was recorded"], snapshot)
            if max(calls) > worst_call:
                self._over(
                    f"the worst call of {routine} took", max(calls), worst_call, snapshot, part
                )

    def assert_video_frames(self, profile: Profiler | Snapshot, budget: int) -> None:
        """Fails if any video frame has more work than `budget`, even one that has not ended."""
        __tracebackhide__ = True
        snapshot = self._sound(profile)
        if (frames := snapshot.video_frames) is None:
            self._fail(["the profile has no video frames: call vsync at the end of each"], snapshot)
        if frames.max > budget:
            lines = list(SiteReport(snapshot).overruns(budget))[1:]
            try:
                lines += [
                    "",
                    f"Video frame {frames.worst}:",
                    *_where(formats.video_range(snapshot, frames.worst)),
                ]
            except ValueError as error:
                lines += ["", str(error)]
            self._fail(lines, snapshot)
        if (work := _unfinished_work(snapshot, frames)) > budget:
            self._over("the video frame that has not ended took", work, budget, snapshot, snapshot)

    def assert_baseline(
        self,
        profile: Profiler | Snapshot,
        name: str | None = None,
        *,
        percent: float = 0,
        focus: str | None = None,
        counter: str | None = None,
    ) -> None:
        """Fails if the total has grown by more than `percent` since --guestprof-update stored it.

        `focus` narrows the total to some routines. `name` tells several baselines of one test
        apart.
        """
        __tracebackhide__ = True
        snapshot, test = self._sound(profile, counter), self._test
        self._baselines += 1
        name = name or (str(self._baselines) if self._baselines > 1 else "")
        stem = _file_name("-".join(filter(None, (test.nodeid.partition("::")[2], name))))
        path = test.path.with_name("guestprof-baselines") / test.path.stem / f"{stem}.guestprof"
        if not total_time(working(snapshot)):  # A run that broke must not pass as faster.
            self._fail(["the profile holds no time"], snapshot)
        if self._config.getoption("--guestprof-update"):
            return _store(snapshot, path)
        if not path.exists():
            pytest.fail(
                f"there is no baseline {path}; store it with --guestprof-update", pytrace=False
            )
        baseline = _without_moved_sources(formats.load(path), snapshot)
        found = Comparison.of(baseline, snapshot, pattern=focus)
        if growth := found.regression(percent):
            lines = [f"against its baseline, the guest is {growth}"]
            lines += ChangeTable(found.clock).lines(found, _ROWS)
            lines += _grown_lines(found)
            self._fail([*lines, "", "If that is intended, run pytest --guestprof-update"], found)
        return None

    def assert_stack(
        self,
        profile: Profiler | Snapshot,
        budget: int | None = None,
        thread: str | None = None,
        *,
        bytes: int | None = None,
        frames: int | None = None,
    ) -> None:
        """Fails if a stack, or that of `thread`, got deeper than so many `bytes` or `frames`.

        `budget` is in bytes where the guest has a stack pointer, and otherwise in frames.
        """
        __tracebackhide__ = True
        if budget is None and bytes is None and frames is None:
            raise TypeError("give a budget, bytes or frames")
        snapshot = self._sound(profile)
        peaks = formats.stack_peaks(
            snapshot if thread is None else formats.only_thread(snapshot, thread)
        )
        if not peaks:
            self._fail(["no call was recorded"], snapshot)
        in_bytes = any(peak.bytes is not None for peak in peaks)
        budgets = [
            ("bytes", bytes),
            ("frames", frames),
            ("bytes" if in_bytes else "frames", budget),
        ]
        for unit, most in ((unit, most) for unit, most in budgets if most is not None):
            measured = [peak for peak in peaks if unit == "frames" or peak.bytes is not None]
            for peak in measured or peaks:
                if (depth := getattr(peak, unit)) is None or depth > most:
                    took = "an unknown number of" if depth is None else f"{depth:,}"
                    line = (
                        f"the stack of {peak.thread} held {took} {unit}, for a budget of {most:,}"
                    )
                    self._fail([line, *CallReport(snapshot).stacks([peak], 1)], snapshot)

    def _sound(self, profile: Profiler | Snapshot, counter: str | None = None) -> Snapshot:
        """A run that broke did less work than it should, and so would pass any budget."""
        __tracebackhide__ = True
        snapshot = profile.snapshot() if isinstance(profile, Profiler) else profile
        if cause := failure(snapshot.notices, snapshot.notice_examples):
            self._fail([cause], snapshot)
        return snapshot if counter is None else formats.by_counter(snapshot, counter)

    def _over(
        self, what: str, spent: int, budget: int, whole: Snapshot, part: Snapshot
    ) -> NoReturn:
        __tracebackhide__ = True
        worded = SiteReport(whole).with_unit
        self._fail(
            [f"{what} {worded(spent)}, over its budget of {worded(budget)}", *_where(part)], whole
        )

    def _fail(self, lines: Iterable[str], shown: Snapshot | Comparison) -> NoReturn:
        __tracebackhide__ = True
        folder = self._config.invocation_params.dir / self._config.getoption("--guestprof-reports")
        path = folder / f"{_file_name(self._test.nodeid)}.html"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if isinstance(shown, Comparison):
                with replacing(path) as stream:
                    write_comparison(shown, ["baseline", "this run"], stream)
            else:
                formats.save(shown, path)
            receipt = f"Report: {path}"
        except OSError as error:
            receipt = f"No report: {error}"
        raise AssertionError("\n".join([*lines, "", receipt]))


def _unfinished_work(snapshot: Snapshot, frames: VideoFrames) -> int:
    """Returns the work since the last vsync, or 0 if dropped or paused frames hide it."""
    if frames.first or snapshot.duration is None or frames.starts[1:] != frames.ends[:-1]:
        return 0
    elapsed = snapshot.duration - (frames.ends[-1] - frames.starts[0])
    return min(elapsed, total_time(working(snapshot)) - sum(frames.work))


def _where(part: Snapshot) -> list[str]:
    report, lines = SiteReport(part), weighed_lines(part)
    return [*report.hot_spots(_ROWS), *(report.lines(lines, _ROWS) if lines else ())]


def _grown_lines(found: Comparison) -> Iterator[str]:
    table = ChangeTable(found.clock)
    grown = [
        (routine, line)
        for routine in changed_lines(*found.sides)
        for line in routine.lines
        if line.after > line.before and line.text != NO_LINE
    ]
    grown.sort(key=lambda pair: pair[1].before - pair[1].after)
    rows = []
    for routine, (label, text, before, after) in grown[:_ROWS]:
        if label.isdigit():  # Any other label is an address.
            label = source_place(" or ".join(routine.files), int(label))
        figures = table.amount(before), table.amount(after), f"+{table.amount(after - before)}"
        parts = (label, str(routine.location), text.strip()) if label else (text, routine.location)
        rows.append(Row(figures, printable("  ".join(map(str, parts)).rstrip())))
    if rest := grown[_ROWS:]:
        rows.append(Row([], more(len(rest), "line")))
    if rows:
        yield from table.section("Lines that grew", ["before", "after", "change"], rows, "line")
    if any(routine.is_guess for routine, _ in grown[:_ROWS]):
        yield "  The source seems to be edited, so lines are matched by their place in the routine."


def _without_moved_sources(baseline: Snapshot, run: Snapshot) -> Snapshot:
    """Marks the files whose lines have moved, so that their text is not taken for the baseline's.

    A baseline has no checksums. The sign of an edit is a routine with lines of its own in each run.
    """
    ran: list[dict[tuple[str, str], set[int]]] = [defaultdict(set), defaultdict(set)]
    files = defaultdict[str, set[str]](set)
    for lines, snapshot in zip(ran, (baseline, run), strict=True):
        for location, site, *_ in (row for tree in snapshot.threads for row in tree.sites):
            if site.line is not None and (file := site.file or location.file):
                name = PureWindowsPath(file).name  # The baseline may be from another folder.
                lines[name, str(location)].add(site.line)
                files[name].add(file)
    old, new = ran
    moved = {key[0] for key in old if old[key] - new[key] and new[key] - old[key]}
    sources = {file: Source(file, "") for name in moved for file in files[name]}
    return attrs.evolve(baseline, sources=sources)


def _store(snapshot: Snapshot, path: Path) -> None:
    """The same figures give the same bytes, so that version control sees no change."""
    timeless = attrs.evolve(
        snapshot, started_ms=0, taken_ms=0, timeline=None, sources={}, symbol_files=()
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    formats.save(timeless, path)


def _file_name(text: str) -> str:
    """Names that differ give files that differ, also where letter case does not count."""
    name = re.sub(r"[^a-z0-9_-]+", "-", text.lower()).strip("-")[-100:]
    return name if name == text else f"{name}-{zlib.crc32(text.encode(errors='replace')):08x}"
