"""Run your own QEMU with guestprof's plugin, and profile its guest.

It counts instructions, and needs Linux. QEMU's standard streams and exit status pass through, so
without -o the table goes to standard error. The symbols are those of the program and its libraries,
or those of -kernel. A whole machine has call trees if it is a Cortex-M, or a RISC-V that uses no
MMU. Others have flat figures.
"""

import gc
import signal
import sys
from argparse import REMAINDER, ArgumentParser, Namespace

from tracer.cli import values
from tracer.cli.inputs import (
    add_limit_argument,
    add_source_argument,
    add_symbols_argument,
    read_symbols,
    source_folders,
)
from tracer.cli.live import Companion, add_live_arguments
from tracer.cli.machine_options import add_count_argument, add_site_arguments, check_coverage
from tracer.cli.output_options import PURPOSE, add_output_arguments, plan_recorded_outputs
from tracer.console import complain
from tracer.cpu import GuestCpu
from tracer.profiler import CycleClock, Profiler
from tracer.recording import Recording, failure_of, postponed_signals

EXAMPLES = """\
guestprof qemu -o run.guestprof -- qemu-x86_64 /usr/bin/gzip -k big.txt
guestprof qemu -o run.html -- qemu-aarch64 -L /usr/aarch64-linux-gnu ./program
guestprof qemu -o run.html -- qemu-system-arm -M mps2-an385 -nographic -kernel firmware.elf
"""


def add_arguments(parser: ArgumentParser) -> None:
    add_symbols_argument(parser)
    add_source_argument(parser)
    add_output_arguments(parser, PURPOSE)
    add_live_arguments(parser)
    add_limit_argument(parser)
    add = parser.add_argument
    add(
        "--hz", type=values.rate, default=1_000_000, help="instructions a second (default: 1000000)"
    )
    add_site_arguments(parser)
    add_count_argument(parser)
    add("words", nargs=REMAINDER, metavar="-- QEMU ARGS", help="the command that runs the guest")


def run(args: Namespace) -> int:
    from tracer.qemu import Images, QemuCommand, Session

    if not (words := args.words[args.words[:1] == ["--"] :]):
        raise ValueError("give QEMU's command, as in: guestprof qemu -- qemu-aarch64 ./program")
    command = QemuCommand(words)
    inputs = [*filter(None, [command.program]), *args.symbols]
    folders, images = (
        source_folders(inputs, args.source),
        Images(command.program, read_symbols(args)),
    )
    command.find_handlers(images)
    planned = plan_recorded_outputs(args, inputs)
    outputs = [each.with_sources(folders).with_symbols(images) for each in planned]
    check_coverage(outputs, args, lambda: any(images.source_lines()))
    if args.span:  # A span that is wrong is refused before the guest has done anything.
        architecture = command.target.architecture
        GuestCpu(Profiler(), symbols=images, architecture=architecture, spans=args.span)
    live = Companion.of(args, command.program or command.name)
    sites = bool(outputs or live) and not args.no_sites  # The table shows none.
    session = Session(command, images, bool(args.count), sites=sites, spans=args.span)
    recording = Recording(CycleClock(args.hz, unit="instructions"), outputs, live=live)
    failure = None
    gc.disable()  # All that is made for the guest's code lives to the end of the run.
    try:
        status = session.run(recording.profiler)
        killed = f"{command.name} was ended by signal {-status}" if status < 0 else None
        failure = session.problem or killed
    except BaseException as error:
        failure = failure_of(error)
        raise
    finally:
        with postponed_signals():
            recording.close(failure)
            recording.save(snapshot := recording.snapshot())
            recording.report(snapshot, sys.stderr, table=bool(snapshot.threads))
    gc.freeze()
    gc.enable()
    if session.problem:
        complain(session.problem)
    if status == -signal.SIGINT:
        raise KeyboardInterrupt
    return status if status >= 0 else 128 - status
