"""The `guestprof` command. Only `main` turns an error into a message and an exit status.

A subcommand is a module whose docstring is its help, with `EXAMPLES`, `add_arguments(parser)` and
`run(args)`, which gives the exit status.
"""

import os
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from textwrap import indent
from typing import Any, NoReturn

from tracer._cli import convert, demo, diff, merge, show, top
from tracer._cli.messages import complain
from tracer._version import VERSION

COMMANDS = {
    "demo": demo,
    "show": show,
    "top": top,
    "convert": convert,
    "merge": merge,
    "diff": diff,
}

EXAMPLES = """\
guestprof demo                          # see a profile, and get demo.nps
guestprof convert demo.nps demo.html    # a report for a browser
guestprof show --help                   # the options of one command
"""

_BAD_INPUT, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    try:
        args = build_parser().parse_args(argv)
        status: int = COMMANDS[args.command].run(args)
        if sys.stdout and not sys.stdout.closed:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return _PIPE_CLOSED
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        _discard_output()
        return _BAD_INPUT
    except (ValueError, MemoryError) as error:
        complain(str(error) or "out of memory")
        return _BAD_INPUT
    return status


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="guestprof",
        description="Profile the guest of an emulator, virtual machine or interpreter.",
        examples=EXAMPLES,
    )
    parser.add_argument("--version", action="version", version=f"guestprof {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")
    for name, module in COMMANDS.items():
        description = module.__doc__ or ""
        summary = description.partition("\n")[0]
        module.add_arguments(
            commands.add_parser(
                name, help=summary, description=description, examples=module.EXAMPLES
            )
        )
    return parser


class _Parser(ArgumentParser):
    def __init__(self, *, examples: str, **options: Any) -> None:
        super().__init__(
            epilog="examples:\n" + indent(examples, "  "),
            formatter_class=RawDescriptionHelpFormatter,
            allow_abbrev=False,  # A new flag must not break an old command line.
            **options,
        )

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would report the same failure again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
