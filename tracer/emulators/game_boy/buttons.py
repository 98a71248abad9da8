"""A script of button presses: on each line a video frame, buttons, and for how many frames."""

import re
from collections import defaultdict

from formats import FormatError, Limits
from formats.model import error_context
from formats.text import feed_lines

Presses = dict[int, list[tuple[str, int]]]
"""By video frame, each button with the frames that it is held for."""

_BUTTONS = "a", "b", "start", "select", "left", "right", "up", "down"
_LINE = re.compile(r"(\d{1,18})[\s,;]+([a-z]+(?:\+[a-z]+)*)(?:[\s,;]+([1-9]\d{0,8}))?", re.A)


def read_buttons(path: str) -> Presses:
    presses: Presses = defaultdict(list)

    def take(line: str) -> None:
        text = line.partition("#")[0].strip(" \t,;").lower()
        row = _LINE.fullmatch(text)
        if not text:
            return
        if not row:
            shape = "FRAME BUTTON [FRAMES], such as '60 start' or '90 a+right 30'"
            raise FormatError(f"expected {shape}, found {line[:60]!r}")
        for button in row[2].split("+"):
            if button not in _BUTTONS:
                choices = ", ".join(_BUTTONS)
                raise FormatError(f"there is no button {button[:20]!r}; choose from {choices}")
            presses[int(row[1])].append((button, int(row[3] or 1)))

    with open(path, "rb") as file, error_context(path):
        feed_lines(file, Limits(), take)
    return presses
