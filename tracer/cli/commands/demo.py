"""Profile a small 6502 program, print its call tree and hottest lines, and write demo.nps.

The program runs on the py65 emulator for 120 video frames, with an interrupt at the end of each.
"""

import io
import sys
from argparse import ArgumentParser, Namespace

from formats.model import working
from formats.text import dump, print_lines
from formats.views import listings
from tracer.cli.output_options import add_output_arguments, plan_outputs
from tracer.cli.reports import report_of
from tracer.console import ProgressBar
from tracer.recording import postponed_signals, save_all

EXAMPLES = """\
guestprof demo
guestprof demo -o demo.html -o demo.guestprof
"""


def add_arguments(parser: ArgumentParser) -> None:
    add_output_arguments(parser, "a file to write as well as demo.nps")


def run(args: Namespace) -> int:
    from tracer.emulators.mos6502 import profile_demo

    outputs = plan_outputs(list(dict.fromkeys(["demo.nps", *args.output])), args)
    with ProgressBar("Running the demo"):
        snapshot = profile_demo()
    receipts = io.StringIO()  # The files come first, in case the table's reader goes away.
    try:
        with postponed_signals():
            save_all(outputs, snapshot, receipts, recorded=True)
    finally:
        dump(snapshot, sys.stdout, "table")
        print_lines(report_of(snapshot).listing(next(listings(working(snapshot)))), sys.stdout)
        print_lines(["", *receipts.getvalue().splitlines()], sys.stdout)
    return 0
