"""What is left of each routine's name where there is no room for all of it."""

import re
from collections import Counter
from collections.abc import Sequence

from formats.model import FrameLocation, word

_IN_CLASS = re.compile(r"[./]|::")
_IN_METHOD = re.compile(r"::|[<(\[]|[>)\]]")


def short_names(names: Sequence[str], locations: Sequence[FrameLocation]) -> list[str]:
    """The shortest end of each name, in whole words, that no other name shares."""
    cuts = list(map(_cuts, names, locations))
    short = [name[offsets.pop() :] for name, offsets in zip(names, cuts, strict=True)]
    unsure = list(range(len(names)))
    sharing = Counter(short)
    while shared := [at for at in unsure if cuts[at] and sharing[short[at]] > 1]:
        for at in shared:
            short[at] = names[at][cuts[at].pop() :]
            sharing[short[at]] += 1
        unsure = shared
    return short


def _cuts(name: str, location: FrameLocation) -> list[int]:
    """Where the name may start. Brackets, as of a C++ template, are never cut into."""
    scope = f"{word(location.class_name)}." if location.class_name else ""
    scope = scope if name.startswith(scope) else ""
    offsets, depth = [0, *(found.end() for found in _IN_CLASS.finditer(scope))], 0
    for found in _IN_METHOD.finditer(name, len(scope)) if "::" in name else ():
        depth += (found[0] in "<([") - (found[0] in ">)]")
        if found[0] == "::" and not depth and found.end() < len(name):
            offsets.append(found.end())
    return offsets
