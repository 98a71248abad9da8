"""The options of the commands that print a report."""

import sys
from argparse import ArgumentParser, Namespace

from formats import Snapshot
from formats.text import CallReport, wants_colour
from tracer.cli import values

ROWS = 15

_PLURAL = {"address": "addresses"}
_HOW_TO_GET = {
    "site": "record with --position, --locate, `at` or sites=True, or in C with gp_at",
    "line": "record with --position, --locate or `at`, or in C with gp_at, or give symbols that"
    " have lines",
    "address": "record with sites=True, or give a GuestStack `site`, or in C call gp_at with"
    " gp_site_at",
    "instruction": "record with --instruction or sites=True, or in C with gp_at and gp_site",
}


def add_report_arguments(parser: ArgumentParser, rows: str) -> None:
    parser.add_argument(
        "-n",
        "--rows",
        type=values.count,
        metavar="N",
        help=f"list at most N {rows} (default: {ROWS}, or all with --json)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON, for other programs")


def add_budget_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--budget",
        type=values.count,
        metavar="TICKS",
        help="list the video frames with more work than this, in the profile's unit",
    )


def check_budget(snapshot: Snapshot, args: Namespace) -> None:
    if args.budget and not snapshot.video_frames:
        raise ValueError(f"{args.profile}: the profile has no video frames to hold to a budget")


def check_sites(snapshot: Snapshot, args: Namespace, kind: str = "site") -> None:
    """`kind` is a field of a site that some must have."""
    rows = (row for tree in snapshot.threads for row in tree.sites)
    if not any(getattr(row.site, kind, True) is not None for row in rows):
        lost = "sites_left_out" in snapshot.notices
        remedy = "this view cannot keep them" if lost else _HOW_TO_GET[kind]
        if cause := snapshot.notice_examples.get("key_failed"):
            remedy = f"a key failed while it was recorded: {cause}"
        if args.thread is not None and not any(tree.depths for tree in snapshot.threads):
            remedy = f"thread {args.thread!r} did not run"
        raise ValueError(
            f"{args.profile}: the profile has no {_PLURAL.get(kind, kind + 's')}; {remedy}"
        )


def report_of(snapshot: Snapshot) -> CallReport:
    return CallReport(snapshot, wants_colour(sys.stdout))
