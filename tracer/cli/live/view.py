"""Draws a capture again and again, until its run ends."""

import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from formats import Limits
from formats.model import error_context
from formats.text import print_lines, wants_colour
from tracer.cli.live.options import Options
from tracer.cli.live.screens import Plain, Whole, screen_for

if TYPE_CHECKING:
    from tracer.cli.live.watch import Watch

_READ_SECONDS = 0.25
_NOT_LIVE = (
    *("json", "symbols", "frames", "thread", "merge_threads", "fold_helpers", "focus"),
    *("fold_recursion", "callers", "threshold"),
)


def follow(args: Namespace, limits: Limits) -> bool:
    """Leaves the last view on the screen. False for a file that was not written while it ran."""
    from tracer.cli.live.watch import Watch

    _check(args)
    watch = Watch(args.profile, Options(args.last, args.budget, args.rows), limits)
    screen = screen_for(sys.stdout, Whole)
    with ExitStack() as stack, error_context(args.profile, ValueError):
        stack.callback(watch.close)
        with suppress(KeyboardInterrupt):
            show(watch, args.profile, screen, lambda: False)
        if watch.reader and watch.reader.sealed and not watch.reader.routines:
            return False
        size = screen.size()[0], 60
        lines = watch.lines(args.profile, size, wants_colour(sys.stdout), screen.is_terminal)
        print_lines(lines, sys.stdout)
    return True


def show(watch: "Watch", name: str, screen: Plain, is_over: Callable[[], bool]) -> None:
    colour, due = wants_colour(screen.file), time.monotonic() + _READ_SECONDS
    try:
        while True:
            watch.refresh()
            if watch.ended:
                return
            if (now := time.monotonic()) >= due:
                screen.draw(watch.lines(name, screen.size(), colour, screen.is_terminal))
                due = now + screen.period
            for _ in range(5):
                if is_over():
                    return
                time.sleep(_READ_SECONDS / 5)
    finally:
        screen.close()


def _check(args: Namespace) -> None:
    if not args.follow:
        raise ValueError("--last needs --follow")
    if flag := next((name for name in _NOT_LIVE if getattr(args, name, None)), None):
        raise ValueError(f"--follow does not take --{flag.replace('_', '-')}")
    if getattr(args, "by", "routine") != "routine":
        raise ValueError("--follow ranks only by routine")
    if not os.path.isfile(args.profile):
        if os.path.exists(args.profile) or not args.profile.endswith(".guestprof"):
            raise ValueError(f"{args.profile}: --follow needs a .guestprof file")
        os.stat(os.path.dirname(args.profile) or ".")
