"""Print a profile's hot spots: the routines, lines or instructions with the most self time.

A routine's total counts recursion once.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial

import formats
from formats import HotSpot, Snapshot
from formats.model import total_time, working
from formats.text import print_lines
from formats.views import direct_callers, hot_instructions, weighed_lines
from tracer.cli import records, reports
from tracer.cli.inputs import limits_of
from tracer.cli.live import add_follow_arguments, follow
from tracer.cli.views import add_view_arguments, read_view
from tracer.console import ProgressBar

EXAMPLES = """\
guestprof top demo.nps -n 5 --callers
guestprof top demo.nps --fold-helpers multiply --json
guestprof top demo.guestprof --frames 10-20
guestprof top demo.guestprof --follow --last 5
"""


def add_arguments(parser: ArgumentParser) -> None:
    reports.add_report_arguments(parser, "hot spots")
    reports.add_budget_argument(parser)
    add_follow_arguments(parser)
    parser.add_argument(
        "--by",
        type=str.lower,
        choices=["routine", "line", "address", "instruction"],
        default="routine",
        help="what to rank (default: %(default)s)",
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
        if args.by != "routine":
            bar.hide()
            return _rank_sites(snapshot, args)
        tables = reports.report_of(snapshot)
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
                *table(listed),
                *tables.notices(),
            ]
            bar.hide()
            print_lines(lines, sys.stdout)
    return 0


def _rank_sites(snapshot: Snapshot, args: Namespace) -> int:
    if args.callers:
        raise ValueError("--callers is for --by routine")
    reports.check_sites(snapshot, args, args.by)
    tables = reports.report_of(snapshot)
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
    if args.json:
        records.print_json(records.summary(snapshot, args.budget) | {key: iter(heavy[: args.rows])})
    else:
        listed = table(min(len(heavy), args.rows or reports.ROWS))
        head = [*tables.summary(), *tables.overruns(args.budget)]
        print_lines([*head, *listed, *tables.notices()], sys.stdout)
    return 0


def _records(snapshot: Snapshot, spots: list[HotSpot], callers: bool) -> Iterator[records.Record]:
    if not callers:
        return map(records.routine, spots)
    found = direct_callers(snapshot)
    return (
        records.routine(spot) | {"callers": list(map(records.routine, found[spot.location]))}
        for spot in spots
    )
