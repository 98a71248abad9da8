"""Print a profile's hot spots: the routines, lines or instructions with the most self time.

A routine's total counts recursion once.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import formats
from formats import HotSpot, Snapshot
from formats.model import total_time, working
from formats.text import CallReport, print_lines
from formats.views import direct_callers, hot_instructions, weighed_lines
from tracer.cli import records, reports
from tracer.cli.inputs import limits_of
from tracer.cli.live import add_follow_arguments, follow
from tracer.cli.views import add_view_arguments, read_view
from tracer.console import ProgressBar
from tracer.cpu import OUTSIDE

EXAMPLES = """\
guestprof top demo.nps -n 5 --callers
guestprof top demo.nps --fold-helpers multiply --json
guestprof top demo.guestprof --by call
guestprof top demo.guestprof --frames 10-20
guestprof top demo.guestprof --follow --last 5
"""

_Ranking: TypeAlias = tuple[str, list[records.Record], Callable[[int], Iterator[str]]]
"""The key and the rows for --json, and what prints a table of so many rows."""


def add_arguments(parser: ArgumentParser) -> None:
    reports.add_report_arguments(parser, "hot spots")
    reports.add_budget_argument(parser)
    add_follow_arguments(parser)
    parser.add_argument(
        "--by",
        type=str.lower,
        choices=["routine", "line", "address", "instruction", "call", "stack"],
        default="routine",
        help="what to rank; call is the time of one call, and stack each thread's deepest"
        " (default: %(default)s)",
    )
    add_view_arguments(
        parser,
        callers="split each routine's self time among its direct callers",
        threshold="list only routines with at least this share of all self time",
    )


def run(args: Namespace) -> int:
    if (args.follow or args.last) and follow(args, limits_of(args)):
        return 0
    with ProgressBar() as bar:
        snapshot = read_view(args, bar)
        reports.check_budget(snapshot, args)
        tables = reports.report_of(snapshot)
        empty = list(tables.why_empty(_when(snapshot, args)))
        if args.by != "routine":
            if args.callers:
                raise ValueError("--callers is for --by routine")
            rank = {"call": _rank_calls, "stack": _rank_stacks}.get(args.by, _rank_sites)
            key, ranked, ranking = rank(snapshot, args, tables)
            bar.hide()
            if args.json:
                records.print_json(records.summary(snapshot, args.budget) | {key: iter(ranked)})
            else:
                head = [*tables.summary(), *tables.overruns(args.budget)]
                body = empty or ranking(min(len(ranked), args.rows or reports.ROWS))
                print_lines([*head, *body, *tables.notices()], sys.stdout)
            return 0
        spots = tables.spots
        least = (total_time(working(snapshot)) or total_time(snapshot)) * (args.threshold or 0)
        heavy = [spot for spot in spots if spot.self_time * 100 >= least]
        if args.json:
            rows = _records(snapshot, heavy[: args.rows], args.callers)
            bar.hide()
            records.print_json(records.summary(snapshot, args.budget) | {"hot_spots": rows})
        else:
            listed = min(len(heavy), args.rows or reports.ROWS)
            table = tables.callers if args.callers or not listed else tables.hot_spots
            lines = [
                *tables.summary(),
                *tables.overruns(args.budget),
                *(empty or table(listed)),
                *tables.notices(),
            ]
            bar.hide()
            print_lines(lines, sys.stdout)
    return 0


def _when(snapshot: Snapshot, args: Namespace) -> str:
    """Names the video frames that --frames chose."""
    if not (args.frames and (frames := snapshot.video_frames)):
        return ""
    if len(frames) == 1:
        return f" in video frame {frames.first}"
    return f" in video frames {frames.first} to {frames.first + len(frames) - 1}"


def _rank_calls(snapshot: Snapshot, args: Namespace, tables: CallReport) -> _Ranking:
    if snapshot.sampled:
        raise ValueError(f"{args.profile}: samples do not tell how long one call took")
    least = total_time(working(snapshot)) * (args.threshold or 0) / 100
    spots = [spot for spot in tables.spots if spot.calls and spot.total_time >= least]
    spots = [spot for spot in spots if spot.location.method != OUTSIDE]
    spots.sort(key=lambda spot: -max(spot.max_time or 0, spot.mean_time or 0))
    listed = spots[: args.rows or (None if args.json else reports.ROWS)]
    spreads = formats.call_spreads(snapshot, listed)
    ranked = [records.single_calls(spot, spreads.get(spot.location)) for spot in listed]
    return "hot_spots", ranked, partial(tables.single_calls, spots, spreads)


def _rank_stacks(snapshot: Snapshot, args: Namespace, tables: CallReport) -> _Ranking:
    if args.focus is not None or args.fold_helpers or args.fold_recursion:
        raise ValueError(
            "a stack's peak is of its whole call path, so leave out --focus and --fold"
        )
    peaks = formats.stack_peaks(snapshot)
    return "stacks", list(map(records.stack, peaks[: args.rows])), partial(tables.stacks, peaks)


def _rank_sites(snapshot: Snapshot, args: Namespace, tables: CallReport) -> _Ranking:
    reports.check_sites(snapshot, args, args.by)
    least = total_time(working(snapshot)) * (args.threshold or 0) / 100
    if args.by == "line":
        lines, key = weighed_lines(snapshot), "hot_lines"
        table = partial(tables.lines, lines)
        heavy = [records.line(line, weight) for line, weight in lines if weight >= least]
    elif args.by == "address":
        sites = [row for row in formats.sites(snapshot) if row.site.address is not None]
        table, key = partial(tables.addresses, sites), "hot_addresses"
        heavy = [records.site(row) for row in sites if row.self_time >= least]
    else:
        rows, key = hot_instructions(snapshot), "hot_instructions"
        table = partial(tables.instructions, rows)
        heavy = [row._asdict() for row in rows if row.self_time >= least]
    return key, heavy[: args.rows], table


def _records(snapshot: Snapshot, spots: list[HotSpot], callers: bool) -> Iterator[records.Record]:
    if not callers:
        return map(records.routine, spots)
    found = direct_callers(snapshot)
    return (
        records.routine(spot) | {"callers": list(map(records.routine, found[spot.location]))}
        for spot in spots
    )
