"""The `guestprof` command. Only `main` turns an error into a message and an exit status."""

import os
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from contextlib import nullcontext
from textwrap import indent
from typing import Any, NoReturn

from tracer.cli.commands import COMMANDS
from tracer.console import complain, is_closed_pipe
from tracer.recording import interrupting_signals
from tracer.version import VERSION

EXAMPLES = """\
guestprof demo                          # see a profile, and get demo.nps
guestprof convert demo.nps demo.html    # a report for a browser
guestprof show --help                   # the options of one command
"""

_BAD_INPUT, _PIPE_CLOSED = 2, 141


def main(argv: Sequence[str] | None = None) -> int:
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # The shell closed it, as with >&-.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    try:
        args = build_parser().parse_args(argv)
        # No exception of ours may pass through a program that `run` runs.
        with nullcontext() if args.command == "run" else interrupting_signals():
            status: int = COMMANDS[args.command].run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        # Python then ends by SIGINT, which tells a shell to stop the script or loop around us.
        sys.excepthook = lambda *exception: None
        raise
    except OSError as error:
        if is_closed_pipe(error):
            _discard_output()
            return _PIPE_CLOSED
        complain(
            f"{error.filename}: {error.strerror}"
            if error.filename
            else error.strerror or str(error)
        )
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

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        """Python 3.11's argparse misses an optional argument that comes after an option."""
        parsed, rest = super().parse_known_args(args, namespace)
        for action in self._actions:
            is_missing = action.nargs == "?" and getattr(parsed, action.dest, "") is None
            if is_missing and not action.option_strings and rest and not rest[0].startswith("-"):
                setattr(parsed, action.dest, rest.pop(0))
        return parsed, rest

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        sys.stdout.flush()  # So that `main` learns of a closed pipe after --help too.
        super().exit(status, message)

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would report the same failure again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
