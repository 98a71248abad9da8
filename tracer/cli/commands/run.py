"""Run a Python program and profile it, without editing it.

The program keeps its own arguments, output and exit status. The profile is saved when it ends,
also by an exception, a signal, os._exit or exec. A .guestprof file is written as it runs, and so
outlives kill -9. With no function to record, it samples.
"""

import os
import pickle
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NoReturn

from tracer.cli.inputs import add_limit_argument, add_symbols_argument, read_symbols
from tracer.cli.live import Companion, add_live_arguments
from tracer.cli.output_options import PURPOSE, add_output_arguments, plan_recorded_outputs
from tracer.cli.program_options import add_program_arguments, named_files, program_argv
from tracer.engine.keys import DISPATCH, FOLLOW, LOCATE, in_frame
from tracer.runner import (
    START,
    Program,
    Settings,
    StackOptions,
    Supervisor,
    Target,
    on_frame,
    parse,
)

EXAMPLES = """\
guestprof run --dispatch vm:Machine.call=name -o run.nps main.py game.rom
guestprof run --stack vm:Machine.step=self.frames --routine code --position line main.py
guestprof run --stack vm:Machine.run@loop=self.returns --entry self.pc main.py game.rom
guestprof run --trace __main__:step --trace gpu:Gpu.draw -o run.guestprof emulator.py
guestprof run --sample -o run.html -m myvm --fast
"""

_TARGETS: dict[str, tuple[Callable[[str], Target], str, str]] = {
    "--trace": (Target.traced, "", "record each call of this function"),
    "--dispatch": (
        partial(Target.keyed, DISPATCH),
        "=KEY",
        "record each call as the guest routine that the expression KEY names, such as func or"
        " self.pc; with QUALNAME@LINE, each run of that statement starts a call",
    ),
    "--stack": (
        partial(Target.keyed, FOLLOW),
        "=FRAMES",
        "follow the VM's own frames, which the expression FRAMES gives, at each call of this step"
        " function, or with QUALNAME@loop at each turn of its loop",
    ),
    "--locate": (
        partial(Target.keyed, LOCATE),
        "=KEY",
        "for a tree walker: the guest is at the line KEY during each call",
    ),
}
_STACK_OPTIONS = {
    "routine": ("KEY", "its routine, such as func or code.name"),
    "parent": ("PATH", "its caller's frame, if FRAMES leads to the innermost and not to a list"),
    "resumed": ("PATH", "true if it is a coroutine that has run before"),
    "position": ("PATH", "its line"),
    "instruction": ("PATH", "the opcode; this path starts at a parameter, as FRAMES does"),
    "file": ("PATH", "its source file, or the file itself; for --locate too"),
    "entry": ("KEY", "in place of --routine: where the VM is as a frame appears, such as self.pc"),
}


def add_arguments(parser: ArgumentParser) -> None:
    for flag, (kind, ending, meaning) in _TARGETS.items():
        parser.add_argument(
            flag,
            type=kind,
            action="append",
            default=[],
            metavar=f"MODULE:QUALNAME{ending}",
            help=f"{meaning}; may be repeated",
        )
    parser.add_argument(
        "--count",
        type=Target.counted,
        action="append",
        default=[],
        metavar="NAME=MODULE:QUALNAME",
        help="add one to the counter NAME at each call of this function; may be repeated",
    )
    paths = parser.add_argument_group("for --stack, each a path or an expression on a guest frame")
    for name, (metavar, meaning) in _STACK_OPTIONS.items():
        paths.add_argument(f"--{name}", metavar=metavar, help=meaning)
    parser.add_argument(
        "--clock",
        type=str.lower,
        choices=["wall", "cpu", "steps"],
        default="wall",
        help="steps counts the calls of the --stack or --locate function, or else of any recorded"
        " one, and repeats exactly (default: %(default)s)",
    )
    parser.add_argument(
        "--sample",
        action="store_true",
        help="sample the stacks of all threads, each under the recorded calls that are open",
    )
    parser.add_argument(
        "--subprocesses",
        action="store_true",
        help="record the Python commands that it starts too, as its forks and workers always are",
    )
    add_symbols_argument(parser)
    add_limit_argument(parser)
    # The output is a draft that `detect` reads, with or without a timeline. It is not announced.
    parser.add_argument("--draft", choices=["timeline", "figures"], help=SUPPRESS)
    # This file has the checks that `detect` makes during the run.
    parser.add_argument("--audit", type=Path, help=SUPPRESS)
    add_live_arguments(parser)
    add_output_arguments(parser, PURPOSE)
    add_program_arguments(parser)


def run(args: Namespace) -> NoReturn:
    argv = program_argv(args)
    inputs = [*named_files(argv), *filter(None, (args.file, *args.symbols))]
    outputs = plan_recorded_outputs(args, inputs)
    program = Program.of(argv, args.m)
    targets = list(dict.fromkeys(args.trace + args.dispatch + args.stack + args.locate))
    stack = _stack_options(args)
    if stack.entry:  # It is read before each step, which takes a hook inside the function.
        targets = [t._replace(place=t.place or START) if t.kind == FOLLOW else t for t in targets]
    sample = args.sample or not targets
    if sample and args.clock != "wall":
        raise ValueError(
            f"--clock {args.clock} is for recorded calls; samples go by the wall clock"
        )
    if sample and args.count:
        raise ValueError("--count is for recorded calls; samples have no place for a counter")
    # They come last, so that each counts inside its own frame.
    targets += dict.fromkeys(args.count)
    live = Companion.of(args, argv[0])
    settings = Settings(targets, stack, args.clock, sample, program.folder, read_symbols(args))
    audit = pickle.loads(args.audit.read_bytes()) if args.audit else None
    sys.exit(
        Supervisor(program, settings, outputs, args.subprocesses, live, args.draft, audit).run()
    )


def _stack_options(args: Namespace) -> StackOptions:
    options = StackOptions(*(getattr(args, name) for name in StackOptions._fields))
    if args.stack and (options.routine is None) == (options.entry is None):
        raise ValueError(
            "--stack needs --routine, the path from a guest frame to its routine, or else --entry"
        )
    for name, path in options._asdict().items():
        if path is not None and not (
            args.stack or (name == "file" and (args.locate or args.dispatch))
        ):
            raise ValueError(f"--{name} is for --stack")
        if path is not None and not (name == "file" and os.path.isfile(path)):
            try:
                if name == "file":  # A file's name may be an expression too, such as a/b.lox.
                    in_frame(path)
                parse(path) if name in ("instruction", "entry") else on_frame(path)
            except ValueError as error:
                no_file = f"there is no file {path!r}, and " if name == "file" else ""
                raise ValueError(f"--{name}: {no_file}{error}") from None
    return options
