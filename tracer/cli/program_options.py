"""The Python program that `run` and `detect` are given."""

from argparse import REMAINDER, ArgumentParser, Namespace
from collections.abc import Sequence


def add_program_arguments(parser: ArgumentParser) -> None:
    """They take the rest of the command line, so they are added last."""
    parser.usage = "%(prog)s [options] (SCRIPT | -m MODULE) [ARGS ...]"
    parser.add_argument("-m", action="store_true", help="the program is a module, as for python -m")
    parser.add_argument(
        "argv", nargs=REMAINDER, metavar="ARGS", help="the program and its arguments"
    )


def program_argv(args: Namespace) -> list[str]:
    argv: list[str] = args.argv[1:] if args.argv[:1] == ["--"] else args.argv
    if not argv:
        raise ValueError(f"give a script or -m MODULE to run (see guestprof {args.command} --help)")
    return argv


def named_files(argv: Sequence[str]) -> list[str]:
    """Returns what may be a file of the program's: each argument, and the end of --rom=game.txt."""
    return [name for argument in argv for name in (argument, argument.partition("=")[2]) if name]
