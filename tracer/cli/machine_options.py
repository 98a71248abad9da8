"""What `emulate` and `qemu` can be asked to measure of machine code."""

from argparse import ArgumentParser, Namespace, _ArgumentGroup
from collections.abc import Callable, Iterable

from tracer.recording import Output


def add_site_arguments(parser: ArgumentParser | _ArgumentGroup) -> None:
    add = parser.add_argument
    add("--no-sites", action="store_true", help="count routines alone, and not each address")
    add(
        "--span",
        action="append",
        default=[],
        metavar="FROM:TO",
        help="measure from reaching one symbol or address until the other; may be repeated",
    )


def add_count_argument(parser: ArgumentParser | _ArgumentGroup) -> None:
    parser.add_argument(
        "--count", type=str.lower, choices=["memory"], help="count `reads` and `writes` too"
    )


def check_coverage(
    outputs: Iterable[Output], args: Namespace, has_lines: Callable[[], bool]
) -> None:
    """Refuses it before the run. `has_lines` may be slow, and is asked only if it matters."""
    if any(output.format.name == "lcov" for output in outputs):
        if args.no_sites:
            raise ValueError("coverage cannot go with --no-sites")
        if not has_lines():
            raise ValueError("coverage needs symbols that have lines; build the guest with -g")
