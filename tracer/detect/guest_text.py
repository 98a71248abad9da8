"""The guest program's text, as far as a trial can tell which files hold it."""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from formats.model import text_decoder

_LARGEST = 1 << 22
_WORD = re.compile(r"\w+")
_PYTHONS = ".py", ".pyc", ".so", ".pyd", ".pth"


class GuestText:
    """Its words tell a guest's names from a VM's own. The script's words count too, as a script
    may have its guest in a string."""

    def __init__(self, arguments: Iterable[str], opened: Iterable[str], piped: bytes) -> None:
        self.files: dict[str, list[str]] = {}
        arguments = list(arguments)
        data = (path for path in opened if not path.endswith(_PYTHONS))
        for path in dict.fromkeys([*arguments, *data]):
            with suppress(OSError, ValueError):
                if os.path.isfile(path) and os.path.getsize(path) < _LARGEST:
                    with open(path, "rb") as file:
                        self.files[path] = _decoded(file.read()).split("\n")
        texts = [*arguments, _decoded(piped), *map("\n".join, self.files.values())]
        self._words = {word.lower() for text in texts for word in _WORD.findall(text)}

    def has(self, name: str) -> bool:
        words = _WORD.findall(name.replace("<locals>", "").partition(" #")[0].lower())
        return bool(words) and self._words.issuperset(words)

    def file_of(
        self, lines: Collection[int], calls: Collection[tuple[int, str]]
    ) -> tuple[float, str] | None:
        """Returns the file that has these lines, and the share of calls that it bears out.

        A call is a line and a callee. The file bears it out if that line has the callee's name.
        """
        named = [(line, _WORD.findall(name.lower())[-1]) for line, name in calls if self.has(name)]
        found = [
            (sum(word in text[line - 1].lower() for line, word in named) / len(named), path)
            for path, text in self.files.items()
            if named and len(lines) > 1 and min(lines) > 0 and max(lines) <= len(text)
        ]
        best = max(found, key=lambda each: each[0], default=None)
        return best if best and best[0] >= 0.6 else None


def _decoded(data: bytes) -> str:
    return text_decoder().decode(data, True)
