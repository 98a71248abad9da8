"""Rank what changed between two profiles, and catch a slower guest in CI.

--fail-over looks at the total alone: the time of all threads, less halted time. A small routine
that doubles, or time that moves between routines, does not trip it. If the guest spins to fill
each video frame, its total never changes: use --focus on the routine that does the work.
"""

import sys
from argparse import ArgumentParser, Namespace

from formats.files import replacing
from formats.model import described_notices, error_context, failure, total_time, working
from formats.text import ChangeTable, print_lines, wants_colour
from formats.views import Comparison, NoSuchPart
from tracer.cli import records, reports, values
from tracer.cli.inputs import (
    PROFILE_HELP,
    add_limit_argument,
    add_source_argument,
    check_readable,
    read_profile,
    source_folders,
)
from tracer.cli.output_options import plan_outputs
from tracer.cli.views import add_measure_arguments, measured
from tracer.console import ProgressBar, complain
from tracer.recording import announce

EXAMPLES = """\
guestprof diff before.nps after.nps -o diff.html
guestprof diff main.guestprof branch.guestprof --fail-over 2
guestprof diff main.guestprof branch.guestprof --focus update --fail-over 2 --json
"""

_LIMIT_EXCEEDED = 1


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("before", metavar="BEFORE", help=PROFILE_HELP)
    parser.add_argument("after", metavar="AFTER", help="the profile to compare with it")
    parser.add_argument(
        "--fail-over",
        type=values.percent,
        metavar="PERCENT",
        help="exit with 1 if the total grew by more than this, or if a run was killed or crashed",
    )
    parser.add_argument("--thread", metavar="NAME", help="compare only this thread")
    parser.add_argument(
        "--focus", metavar="PATTERN", help="compare only these routines and their callees"
    )
    add_measure_arguments(parser)
    reports.add_report_arguments(parser, "routines")
    parser.add_argument(
        "--markdown", action="store_true", help="print Markdown, for a pull request"
    )
    parser.add_argument(
        "-o", "--output", metavar="OUT.html", help="also write a report of the change"
    )
    add_source_argument(parser)
    parser.add_argument(
        "--no-source", action="store_true", help="leave the text of the source out of the report"
    )
    add_limit_argument(parser)


def run(args: Namespace) -> int:
    names = [args.before, args.after]
    if args.json and args.markdown:
        raise ValueError("give --json or --markdown, not both")
    check_readable(names)
    folders = source_folders(names, args.source)
    plain = Namespace(format=None, option=[])
    pages = plan_outputs([args.output] if args.output else [], plain, [*names, *args.source])
    if any(page.format.name != "html" for page in pages):
        raise ValueError(
            f"{args.output}: a comparison is written as HTML, so end its name in .html"
        )
    with ProgressBar() as bar:
        sides = []
        for name in names:
            snapshot = read_profile(name, args, bar)
            with error_context(name, ValueError):
                sides.append(measured(snapshot, args))
        try:
            found = Comparison.of(sides[0], sides[1], args.thread, args.focus)
        except ValueError as error:
            about = names[error.side] if isinstance(error, NoSuchPart) else " and ".join(names)
            raise ValueError(f"{about}: {error}") from None
    for name, whole, part in zip(names, sides, found.sides, strict=True):
        # A run that broke must not pass as faster. One that has lost only the routine may.
        timed = part if part.threads or args.focus is None else working(whole)
        if args.fail_over is not None and not total_time(timed):
            raise ValueError(f"{name}: it holds no time, so --fail-over has nothing to compare")
        if args.focus is not None and not part.threads:
            complain(f"note: {name}: no routine matches {args.focus!r}, so that takes no time")
        for notice in described_notices(whole):
            complain(f"note: {name}: {notice}")
    reasons = []
    if args.fail_over is not None:
        for name, side in zip(names, sides, strict=True):
            if cause := failure(side.notices, side.notice_examples):
                reasons.append(f"{name}: {cause}")
        if growth := found.regression(args.fail_over):
            reasons.append(f"{args.after} is {growth}")

    if args.json:
        verdict = {"before": found.before, "after": found.after, "fail_over": args.fail_over}
        verdict |= {"failed": bool(reasons), "reasons": reasons}
        rows = map(records.routine, found.changes[: args.rows])
        records.print_json({**records.clock(found.clock), **verdict, "changes": rows})
    else:
        table = ChangeTable(found.clock, wants_colour(sys.stdout))
        lines = table.markdown if args.markdown else table.lines
        print_lines(lines(found, args.rows or reports.ROWS), sys.stdout)
    for page in pages:
        with replacing(page.path) as stream:
            page.format.module.write_comparison(
                found, names, stream, source=not args.no_source, source_folders=folders
            )
    announce(pages, sys.stderr)
    sys.stdout.flush()
    for reason in reasons:
        complain(reason)
    return _LIMIT_EXCEEDED if reasons else 0
