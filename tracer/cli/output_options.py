"""The flags that name outputs. What would fail at the end of the work is refused before it."""

import errno
import inspect
import io
import os
import sys
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path

from formats import Snapshot
from formats.files import FORMATS, Format, check_not_live, format_to_write
from tracer.cli import values
from tracer.recording import STANDARD, Output, protect

PURPOSE = "write the profile here instead of printing it"


def add_output_arguments(parser: ArgumentParser, purpose: str, *, required: bool = False) -> None:
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        default=[],
        required=required,
        metavar="OUT",
        help=f"{purpose}, in the format that its suffix names; may be repeated",
    )
    add_writer_arguments(parser)


def add_writer_arguments(parser: ArgumentParser) -> None:
    known = ", ".join(f"{entry.name} ({entry.suffixes[0]})" for entry in FORMATS if entry.writes)
    parser.add_argument("--format", help=f"write this format, whatever the suffix: {known}")
    parser.add_argument(
        "--option",
        type=values.setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an option of the format that is written, such as dialect=squirreljme",
    )


def plan_outputs(names: Sequence[str], args: Namespace, inputs: Iterable[str] = ()) -> list[Output]:
    """Refuses now what would fail, or do harm, at the end of the work."""
    outputs = [_planned(name, args.format, dict(args.option)) for name in names]
    if args.format and not outputs:
        raise ValueError("--format needs an output: give -o")
    known = [name for output in outputs for name in output.format.options]
    for name, _ in args.option:
        if name not in known:
            raise ValueError(
                f"no output has the option {name!r}; known: {', '.join(known) or 'none'}"
            )
    files = [output for output in outputs if output.is_file]
    paths = [os.path.realpath(output.path) for output in files]
    for output, path in zip(files, paths, strict=True):
        if paths.count(path) > 1:
            raise ValueError(f"{output.name}: it is given as an output twice")
    for name in inputs:
        protect(name, files)
    return outputs


def plan_recorded_outputs(args: Namespace, inputs: Iterable[str]) -> list[Output]:
    if STANDARD in args.output:
        raise ValueError("standard output is the program's: give -o a file")
    return plan_outputs(args.output, args, inputs)


def _planned(name: str, format: str | None, settings: dict[str, str]) -> Output:
    entry = format_to_write(name, format)
    options = {key: _typed(entry, key, settings[key]) for key in entry.options if key in settings}
    if options:
        # Only the writer knows what values it takes.
        with warnings.catch_warnings(action="ignore"):
            entry.module.write(Snapshot(threads=()), io.BytesIO(), **options)
    output = Output(name, Path(name).absolute(), entry, options)
    if name == STANDARD:
        if sys.stdout.isatty():
            raise ValueError("standard output is a terminal: send it to a file or a pipe")
    elif problem := _obstacle(output):
        raise OSError(problem, os.strerror(problem), name)
    else:
        check_not_live(name)
    return output


def _obstacle(output: Output) -> int | None:
    """The error number that a save would meet. A save makes a new file beside the old one."""
    folder = Path(os.path.realpath(output.path)).parent
    if output.path.is_dir() or output.name.endswith(os.sep):
        return errno.EISDIR
    if output.path.exists() and not os.access(output.path, os.W_OK):
        return errno.EACCES
    if not output.is_file:
        return None
    if not folder.is_dir():
        return errno.ENOTDIR if folder.exists() else errno.ENOENT
    return None if os.access(folder, os.W_OK | os.X_OK) else errno.EACCES


def _typed(entry: Format, option: str, text: str) -> object:
    """`text` as the kind of value that the option's default is."""
    default = inspect.signature(entry.module.write).parameters[option].default
    try:
        if isinstance(default, bool):
            return {"true": True, "false": False}[text.lower()]
        return type(default)(text) if isinstance(default, int | float) else text
    except (KeyError, ValueError):
        raise ValueError(
            f"the option {option} takes a value such as {str(default).lower()}, not {text!r}"
        ) from None
