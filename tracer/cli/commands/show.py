"""Print a profile's call trees and hot spots."""

import sys
from argparse import ArgumentParser, Namespace

import formats
from formats.text import print_lines
from formats.views import has_sites
from tracer.cli import records, reports
from tracer.cli.views import add_view_arguments, read_view
from tracer.console import ProgressBar

EXAMPLES = """\
guestprof show demo.nps
guestprof show demo.nps --focus update --fold-recursion
guestprof show demo.guestprof --frames worst --budget 20000
"""

_THRESHOLD = 0.5


def add_arguments(parser: ArgumentParser) -> None:
    reports.add_report_arguments(parser, "hot spots")
    reports.add_budget_argument(parser)
    add_view_arguments(
        parser,
        callers="reverse the trees: each routine, and under it those that called it",
        threshold=f"sum up call paths under this share of their thread (default: {_THRESHOLD},"
        " or 0 with --json)",
    )


def run(args: Namespace) -> int:
    with ProgressBar() as bar:
        snapshot = read_view(args, bar)
        reports.check_budget(snapshot, args)
        # Hot spots are of the profile as it is: reversing and pruning both move self time.
        shown = formats.callers(snapshot) if args.callers else snapshot
        plain = reports.report_of(snapshot)
        if args.json:
            shown = formats.prune(shown, args.threshold) if args.threshold else shown
            record = records.summary(shown, args.budget)
            record["hot_spots"] = map(records.routine, plain.spots[: args.rows])
            if has_sites(snapshot):
                record["sites"] = map(records.site, formats.sites(snapshot)[: args.rows])
            record["spans"] = map(records.span, snapshot.spans)
            record["threads"] = map(records.thread, shown.threads)
            bar.hide()
            records.print_json(record)
        else:
            tables = reports.report_of(shown) if args.callers else plain
            lines = [
                *tables.summary(),
                *tables.overruns(args.budget),
                *tables.call_trees(_THRESHOLD if args.threshold is None else args.threshold),
                *plain.hot_spots(args.rows or reports.ROWS),
                *plain.spans(),
                *tables.notices(),
            ]
            bar.hide()
            print_lines(lines, sys.stdout)
    return 0
