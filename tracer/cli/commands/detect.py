"""Find how a Python VM calls its guest, and profile the guest.

It runs the program three times: two short trials with the output hidden, and then the run that is
profiled. It prints the `guestprof run` command that gives this profile in one run. If nothing
passes its check, it says what it saw, writes no profile, and exits with 2.
"""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import formats
from formats.text import print_lines
from tracer.cli import values
from tracer.cli.output_options import PURPOSE, add_output_arguments, plan_recorded_outputs
from tracer.cli.program_options import add_program_arguments, named_files, program_argv
from tracer.console import complain
from tracer.recording import postponed_signals, print_table, save_all
from tracer.runner import Program

EXAMPLES = """\
guestprof detect vm.py game.lox
guestprof detect -o run.guestprof -m myvm game.bas
"""

_MOST_NOTES = 8


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--seconds",
        type=values.count,
        default=20,
        metavar="N",
        help="stop the profiled run after this long (default: %(default)s)",
    )
    add_output_arguments(parser, PURPOSE)
    add_program_arguments(parser)


def run(args: Namespace) -> int:
    import tempfile  # These are slow to import.

    from tracer.detect import Launcher

    argv = program_argv(args)
    inputs = named_files(argv)
    outputs = plan_recorded_outputs(args, inputs)
    Program.of(argv, args.m)  # This refuses a script that is missing.
    complain(f"running {argv[0]} three times: two short trials with no output, then the profile")
    with tempfile.TemporaryDirectory(prefix="guestprof-", ignore_cleanup_errors=True) as folder:
        launcher = Launcher(argv, args.m, Path(folder))
        finding, notes = launcher.verdict()
        if finding is None:
            lines = [f"  {note}" for note in notes[:_MOST_NOTES]]
            print_lines(["What was seen:", *lines], sys.stderr)
            raise ValueError(
                "found no calls of a guest that pass the check, so there is no profile"
            )
        program = ["-m"] * args.m + argv
        capture = Path(folder, "run.guestprof")
        timeline = any(output.shows_timeline for output in outputs)
        private = ["-o", str(capture), "--draft", "timeline" if timeline else "figures"]
        private += "--audit", str(finding.audit.save(Path(folder)))
        status = launcher.record(["run", *finding.flags, *private, *program], args.seconds)
        with postponed_signals():
            snapshot = formats.load(capture) if capture.exists() else None
            tried = shlex.join(finding.flags)
            if cause := finding.audit.missed_call():
                print_lines(["What was seen:", f"  {tried}: {cause}"], sys.stderr)
                raise ValueError("the flags missed calls that no trial saw, so there is no profile")
            if not (snapshot and snapshot.threads) or _is_refused(snapshot, status):
                raise ValueError(f"{tried} did not hold for the whole run, so there is no profile")
            if outputs:
                save_all(outputs, snapshot, sys.stderr, inputs=inputs, recorded=True)
            else:
                print_table(snapshot, sys.stderr)
    shown = [part for output in outputs for part in ("-o", output.name)]
    lines = ["", "Evidence:", *(f"  {line}" for line in finding.evidence), ""]
    if status is None:
        lines.append("The program was stopped, so this profile is of its start.")
    command = shlex.join(["guestprof", "run", *finding.flags, *shown, *program])
    print_lines([*lines, "This command records it in one run:", f"  {command}"], sys.stderr)
    return status or 0


def _is_refused(snapshot: formats.Snapshot, status: int | None) -> bool:
    """The status 2 is that of `run`'s own checks, unless the program exited with it."""
    failure = snapshot.notice_examples.get("run_failed", "")
    return "name_failed" in snapshot.notices or (status == 2 and "exited with" not in failure)
