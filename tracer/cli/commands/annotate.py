"""Print the guest's source with each line's figures beside it, hot routines first.

Where the source is missing, or has changed since the run, it lists the routine's sites instead.
"""

import sys
from argparse import ArgumentParser, Namespace

from formats.model import error_context
from formats.text import print_lines
from formats.views import listings, matching
from tracer.cli import records, reports, values
from tracer.cli.inputs import add_source_argument, source_folders
from tracer.cli.views import add_view_arguments, read_view
from tracer.console import ProgressBar

EXAMPLES = """\
guestprof annotate run.guestprof
guestprof annotate run.guestprof 'sort*' --source game/src
"""

_ROUTINES = 10


def add_arguments(parser: ArgumentParser) -> None:
    add_view_arguments(parser)
    parser.add_argument(
        "routine", nargs="?", metavar="ROUTINE", help="only the routines that match this pattern"
    )
    add_source_argument(parser)
    parser.add_argument(
        "-n",
        "--rows",
        type=values.count,
        metavar="N",
        help=f"list at most N routines (default: {_ROUTINES}, or all with ROUTINE or --json)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON, for other programs")


def run(args: Namespace) -> int:
    folders = source_folders([args.profile, *args.symbols], args.source)
    with ProgressBar() as bar:
        snapshot = read_view(args, bar)
        reports.check_sites(snapshot, args)
        found = list(listings(snapshot, folders))
    if args.routine is not None:
        with error_context(args.profile, ValueError):
            wanted = matching(snapshot, [args.routine])
            if not (found := [listing for listing in found if listing.location in wanted]):
                raise ValueError(f"{args.routine!r} has no sites")
    shown = found[: args.rows or (None if args.routine or args.json else _ROUTINES)]
    if args.json:
        records.print_json(
            records.summary(snapshot, None) | {"routines": map(records.listing, shown)}
        )
        return 0
    tables = reports.report_of(snapshot)
    lines = [*tables.summary(), *(line for listing in shown for line in tables.listing(listing))]
    if more := len(found) - len(shown):
        lines += ["", f"({more:,} more with sites; -n shows them)"]
    print_lines([*lines, *tables.notices()], sys.stdout)
    return 0
