"""Add up the profiles of several runs.

Threads are joined by name. The inputs may come in any order, and may be merges themselves.
They must share a unit and a clock rate, except that ns and us mix.
"""

import sys
from argparse import ArgumentParser, Namespace

from formats.model import error_context
from formats.views import Sum
from tracer.cli.inputs import (
    PROFILE_HELP,
    add_limit_argument,
    check_readable,
    read_profile,
    source_folders,
)
from tracer.cli.output_options import add_output_arguments, plan_outputs
from tracer.console import ProgressBar
from tracer.recording import save_all

EXAMPLES = """\
guestprof merge runs/*.guestprof -o all.guestprof
guestprof merge monday.nps tuesday.nps -o both.nps -o both.html
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("profiles", nargs="+", metavar="IN", help=PROFILE_HELP)
    add_output_arguments(parser, "the file to write", required=True)
    add_limit_argument(parser)


def run(args: Namespace) -> int:
    check_readable(args.profiles)
    outputs = plan_outputs(args.output, args, args.profiles)
    outputs = [output.with_sources(source_folders(args.profiles)) for output in outputs]
    total = Sum()
    with ProgressBar(total=len(args.profiles)) as bar:
        for done, name in enumerate(args.profiles):
            bar.update(done)
            snapshot = read_profile(name, args, bar)
            with error_context(name, ValueError):
                total.add(snapshot)
    save_all(outputs, total.snapshot(), sys.stdout)
    return 0
