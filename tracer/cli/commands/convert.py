"""Write a profile in another format, for another viewer.

The content of IN tells its format, and the suffix of OUT tells the one to write.
"""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial

import formats
from tracer.cli.inputs import add_source_argument, read_symbols, source_folders
from tracer.cli.output_options import add_writer_arguments, plan_outputs
from tracer.cli.views import add_view_arguments, read_part, reshaped
from tracer.console import ProgressBar
from tracer.recording import announce

EXAMPLES = """\
guestprof convert demo.nps demo.speedscope.json
guestprof convert demo.guestprof worst.json --frames worst
guestprof convert demo.nps old.nps --option dialect=squirreljme
guestprof convert demo.nps - --format folded | sort
"""

_RESHAPING = "callers", "threshold"


def add_arguments(parser: ArgumentParser) -> None:
    add_view_arguments(
        parser,
        callers="reverse the trees: each routine, and under it those that called it",
        threshold="fold call paths under this share of their thread into <other>",
    )
    parser.add_argument("output", metavar="OUT", help="the file to write, or - for standard output")
    add_writer_arguments(parser)
    add_source_argument(parser)


def run(args: Namespace) -> int:
    inputs = [args.profile, *args.symbols]
    (output,) = plan_outputs([args.output], args, [*inputs, *args.source])
    output = output.with_sources(source_folders(inputs, args.source))
    with ProgressBar() as bar:
        symbols = read_symbols(args)
        whole = read_part(args, bar, symbols)
        snapshot = reshaped(whole, args, args.merge_threads)
        if output.format.name == "html":  # Its hot spots need the trees as they are.
            from formats.html import Viewed

            if whole.timeline and not snapshot.timeline:
                snapshot = Viewed.of(snapshot, whole, partial(reshaped, args=args))
            asked = {name: value for name in _RESHAPING if (value := getattr(args, name))}
            output = output._replace(options=output.options | asked)
        else:
            snapshot = formats.callers(snapshot) if args.callers else snapshot
            snapshot = formats.prune(snapshot, args.threshold) if args.threshold else snapshot
    output.with_symbols(symbols).save(snapshot)
    announce([output], sys.stdout)
    return 0
