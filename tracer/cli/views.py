"""The options that choose a part of a profile or reshape it."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ArgumentGroup

import attrs

import formats
from formats import Snapshot
from formats.model import error_context
from tracer.cli import values
from tracer.cli.inputs import (
    PROFILE_HELP,
    add_limit_argument,
    add_symbols_argument,
    read_profile,
    read_symbols,
)
from tracer.console import ProgressBar, complain
from tracer.symbols import Symbols

_WORST = "worst"


def add_view_arguments(parser: ArgumentParser, *, callers: str = "", threshold: str = "") -> None:
    """Adds the input too. Each command applies `--callers` and `--threshold` in its own way,
    or has neither."""
    parser.add_argument("profile", metavar="IN", help=PROFILE_HELP)
    add_limit_argument(parser)
    add_symbols_argument(parser)
    views = parser.add_argument_group("views, which apply in this order")
    views.add_argument(
        "--frames",
        type=_video_frames,
        metavar="RANGE",
        help=f"only these video frames: 7, 10-20 or {_WORST}; needs a timeline",
    )
    add_measure_arguments(views)
    threads = views.add_mutually_exclusive_group()
    threads.add_argument("--thread", metavar="NAME", help="only this thread")
    threads.add_argument("--merge-threads", action="store_true", help="one tree for all threads")
    views.add_argument(
        "--fold-helpers",
        action="append",
        default=[],
        metavar="PATTERN",
        help="give these routines' time to their callers; may be repeated",
    )
    views.add_argument(
        "--focus", metavar="PATTERN", help="these routines and their callees, at the top level"
    )
    views.add_argument(
        "--fold-recursion", action="store_true", help="fold recursion into the outermost call"
    )
    if not callers:
        return
    views.add_argument("--callers", action="store_true", help=callers)
    views.add_argument("--threshold", type=values.share, metavar="PERCENT", help=threshold)


def add_measure_arguments(parser: ArgumentParser | _ArgumentGroup) -> None:
    parser.add_argument("--counter", metavar="NAME", help="show this counter in the place of time")
    parser.add_argument(
        "--fold-inlined",
        action="store_true",
        help="give inlined functions' time to the routines whose code holds them",
    )


def measured(snapshot: Snapshot, args: Namespace) -> Snapshot:
    snapshot = snapshot if args.counter is None else formats.by_counter(snapshot, args.counter)
    return formats.fold_inlined(snapshot) if args.fold_inlined else snapshot


def read_view(args: Namespace, bar: ProgressBar) -> Snapshot:
    return reshaped(read_part(args, bar, read_symbols(args)), args, args.merge_threads)


def read_part(args: Namespace, bar: ProgressBar, symbols: Symbols | None) -> Snapshot:
    """Returns the video frames and the measure that are asked for, with no frame moved."""
    snapshot = read_profile(args.profile, args, bar)
    bar.describe(f"Working on {args.profile}")
    with error_context(args.profile, ValueError):
        if args.frames and args.counter not in (None, snapshot.unit):
            raise ValueError("counters are not kept for each video frame, so leave out --frames")
        if args.frames == _WORST:  # Without video frames, video_range says what is missing.
            frames = snapshot.video_frames
            snapshot = formats.video_range(snapshot, frames.worst if frames else 0)
        elif args.frames:
            snapshot = formats.video_range(snapshot, *args.frames)
        snapshot = measured(snapshot, args)
        if symbols is not None:
            snapshot = formats.rename(snapshot, symbols)
            _warn_if_useless(symbols, snapshot, args.profile)
        return snapshot


def reshaped(snapshot: Snapshot, args: Namespace, merge_threads: bool = False) -> Snapshot:
    with error_context(args.profile, ValueError):
        if args.thread is not None:
            snapshot = _only_thread(snapshot, args.thread)
        if merge_threads:
            snapshot = formats.merge_threads(snapshot)
        if args.fold_helpers:
            snapshot = formats.fold_helpers(snapshot, *args.fold_helpers)
        if args.focus is not None:
            snapshot = formats.focus(snapshot, args.focus)
        return formats.fold_recursion(snapshot) if args.fold_recursion else snapshot


def _only_thread(whole: Snapshot, name: str) -> Snapshot:
    """The notice tells a report, even of a saved file, that the run had other threads."""
    part = formats.only_thread(whole, name)
    if not (others := len(whole.threads) - len(part.threads)):
        return part
    others += whole.notices.get("threads_left_out", 0)
    return attrs.evolve(part, notices={**part.notices, "threads_left_out": others})


def _warn_if_useless(symbols: Symbols, snapshot: Snapshot, name: str) -> None:
    addresses = {(at.address, at.bank) for tree in snapshot.threads for at in tree.locations}
    if not any(
        address is not None and symbols.name_at(address, bank) for address, bank in addresses
    ):
        complain(f"warning: {name}: no routine has an address that the symbols name")


def _video_frames(text: str) -> str | tuple[int, int]:
    if text == _WORST:
        return text
    if match := re.fullmatch(r"(\d+)(?:-(\d+))?", text):
        return int(match[1]), int(match[2] or match[1])
    raise ArgumentTypeError(f"{text!r} is not a range such as 7, 10-20 or {_WORST}")
