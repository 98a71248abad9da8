"""Text: a table for people, or the classic dump, which is that of the Java VM SquirrelJME."""

import codecs
import sys
from collections.abc import Iterator
from typing import BinaryIO, TextIO, cast

from formats.model import Snapshot, numbered, printable
from formats.text.layout import print_lines, wants_colour
from formats.text.report import Report


def dump(
    snapshot: Snapshot,
    file: TextIO | None = None,
    style: str = "table",
    *,
    threshold: float = 0.5,
    top: int = 15,
) -> None:
    """Prints `snapshot`. The table hides call paths under `threshold` percent, and has `top` hot
    spots.

    Characters that the file's encoding lacks are written as escapes.
    """
    file = sys.stdout if file is None else file
    if style == "classic":
        lines = _classic(snapshot)
    elif style == "table":
        lines = Report(snapshot, wants_colour(file)).whole(threshold, top)
    else:
        raise ValueError(f"the style is 'classic' or 'table', not {style!r}")
    print_lines(lines, file)


def write(
    snapshot: Snapshot,
    stream: BinaryIO,
    *,
    style: str = "classic",
    threshold: float = 0.5,
    top: int = 15,
) -> None:
    file = cast(TextIO, codecs.getwriter("utf-8")(stream))
    dump(snapshot, file, style, threshold=threshold, top=top)


def _classic(snapshot: Snapshot) -> Iterator[str]:
    yield "Profiler snapshot:"
    locations, numbers = numbered(tree.locations for tree in snapshot.threads)
    names = [_escaped(f"{at.class_name}::{at.method}:{at.signature}") for at in locations]
    for tree, routines in zip(snapshot.threads, numbers, strict=True):
        yield f"  Thread {_escaped(tree.name)}:"
        columns = tree.depths, routines, tree.calls, tree.total_times, tree.self_times
        for depth, routine, calls, total, self_time in zip(*columns, strict=True):
            yield f"   {' ' * depth}{names[routine]} [n={calls}, t={total}, s={self_time}]"


def _escaped(name: str) -> str:
    """A zero byte stays, as in SquirrelJME's dump. It cannot forge a row or drive a terminal."""
    return "\0".join(map(printable, name.split("\0")))
