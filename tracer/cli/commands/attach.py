"""Sample a Python program that is already running, and leave it running.

It needs py-spy (pip install py-spy), and the permission to read another process's memory.
It samples until the duration is over, the program ends, or you press Ctrl-C.
"""

import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, closing, suppress

import formats
from formats.text import dump
from tracer.cli import values
from tracer.cli.output_options import PURPOSE, add_output_arguments, plan_outputs
from tracer.console import say
from tracer.recording import postponed_signals, save_all
from tracer.samplers import stacks

EXAMPLES = """\
guestprof attach 4242 --duration 10
guestprof attach 4242 --rate 250 --idle wait_for_vblank -o emulator.html
"""

_MOST_RATE = 10_000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("pid", type=values.count, metavar="PID", help="the program's process id")
    parser.add_argument(
        "--rate",
        type=values.count,
        default=100,
        metavar="HZ",
        help="samples a second; each pauses the program briefly (default: %(default)s)",
    )
    parser.add_argument(
        "--duration", type=values.rate, metavar="SECONDS", help="stop after this long"
    )
    parser.add_argument(
        "--idle",
        action="append",
        default=[],
        metavar="NAME",
        help="a function that only waits, besides the known ones; may be repeated",
    )
    parser.add_argument(
        "--callers",
        action="store_true",
        help="reverse the trees: each function, and under it those that called it",
    )
    add_output_arguments(parser, PURPOSE)


def run(args: Namespace) -> int:
    from tracer.samplers.stacks.py_spy import PySpy

    if args.rate > _MOST_RATE:
        raise ValueError(f"--rate can be at most {_MOST_RATE:,}")
    outputs = plan_outputs(args.output, args, [])
    with ExitStack() as stack:
        source = stack.enter_context(closing(PySpy(args.pid, args.rate)))
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) != signal.SIG_IGN:
                before = signal.signal(number, lambda *_: source.stop())
                stack.callback(signal.signal, number, before)
        say(f"Sampling process {args.pid}. Ctrl-C stops the sampling, not the process.", sys.stderr)
        ended = source.wait(args.duration)
        stack.enter_context(postponed_signals())
        snapshot = source.snapshot(stacks.Waits(args.idle))
        seconds = (snapshot.duration or 1) / 1e9
        taken = (
            f"{source.taken:,} samples in {seconds:.2f} s: {source.taken / seconds:,.0f} a second"
        )
        with suppress(OSError):  # The terminal may have closed.
            say(f"The process ended. Took {taken}" if ended else f"Took {taken}", sys.stderr)
        if not snapshot.threads:
            raise ValueError(f"process {args.pid}: no Python code was seen running")
        if args.callers:
            snapshot = formats.callers(snapshot)
        if outputs:
            save_all(outputs, snapshot, sys.stderr, recorded=True)
        else:
            dump(snapshot, sys.stdout, "table")
    return 0
