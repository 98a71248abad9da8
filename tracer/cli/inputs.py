"""The profiles and symbol files that a command reads."""

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Sequence

import attrs

import formats
from formats import Limits, Snapshot
from tracer.cli import values
from tracer.console import ProgressBar, complain, plain_warnings
from tracer.recording import STANDARD
from tracer.symbols import Symbols

PROFILE_HELP = "a .nps, .guestprof, .folded or .jsonl file, or - for standard input"

_LIMITS = list(attrs.fields_dict(Limits))


def add_limit_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--limit",
        type=_limit,
        action="append",
        default=[],
        metavar="NAME=N",
        help=f"change a limit on what is read: {', '.join(_LIMITS)}",
    )


def add_symbols_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--symbols",
        action="append",
        default=[],
        metavar="FILE",
        help="name guest addresses from this symbol file; may be repeated",
    )
    parser.add_argument(
        "--offset",
        type=values.offset,
        default=0,
        metavar="N",
        help="add this to the symbols' addresses, for a program that was loaded elsewhere",
    )


def add_source_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--source",
        action="append",
        default=[],
        metavar="DIR",
        help="look for source files here first, or take this file; may be repeated",
    )


def source_folders(inputs: Iterable[str], given: Sequence[str] = ()) -> list[str]:
    """Returns where the user has pointed: the folders that were `given`, and the inputs' own."""
    for folder in given:
        os.stat(folder)
    return [*given, *dict.fromkeys(os.path.dirname(name) or os.curdir for name in inputs)]


def read_profile(name: str, args: Namespace, bar: ProgressBar) -> Snapshot:
    bar.describe(f"Reading {name}")
    if name == STANDARD and sys.stdin.isatty():
        bar.hide()
    return formats.load(sys.stdin.buffer if name == STANDARD else name, limits=limits_of(args))


def read_symbols(args: Namespace) -> Symbols | None:
    if not args.symbols:
        return None
    with plain_warnings():
        symbols = Symbols.load(*args.symbols, offset=args.offset, limits=limits_of(args))
    if symbols.skipped:
        complain(f"{', '.join(args.symbols)}: rows skipped as no symbols: {symbols.skipped:,}")
    return symbols


def check_readable(names: list[str]) -> None:
    """So that the last of many inputs does not fail after the others have been read."""
    if names.count(STANDARD) > 1:
        raise ValueError("standard input can be read only once")
    for name in names:
        if name != STANDARD:
            os.stat(name)


def limits_of(args: Namespace) -> Limits:
    return Limits(**dict(args.limit))


def _limit(text: str) -> tuple[str, int]:
    name, number = values.setting(text)
    if name not in _LIMITS:
        raise ArgumentTypeError(f"there is no limit {name!r}; choose from {', '.join(_LIMITS)}")
    return name, values.count(number)
