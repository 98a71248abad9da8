"""The recorder, in C with no Python in it. This joins its files into a library of one file."""

import re
from importlib.resources import files
from importlib.resources.abc import Traversable

__all__ = ["library_files"]

_PREAMBLE = """\
/* guestprof's recorder. `guestprof c-library` wrote this file; guestprof.h says how to use it. */
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif
#include "guestprof.h"
#ifndef GP_DISABLE

#ifdef __GNUC__
#define INTERNAL static __attribute__((unused))
#else
#define INTERNAL static
#endif
"""


def library_files() -> dict[str, str]:
    """The text of guestprof.h and guestprof.c."""
    root, included = files(__name__), {"guestprof.h"}

    def include(match: re.Match[str]) -> str:
        if match[1] in included:
            return ""
        included.add(match[1])
        return expand(root.joinpath(*match[1].split("/")))

    def expand(file: Traversable) -> str:
        text = file.read_text("utf-8").replace("#pragma once\n", "")
        return re.sub(r'#include "lib/(.*)"\n', include, text) + "\n"

    sources = [
        file
        for folder in (root, root / "cpu", root / "host")
        for file in sorted(folder.iterdir(), key=lambda file: file.name)
        if file.name.endswith(".c")
    ]
    return {
        "guestprof.h": (root / "guestprof.h").read_text("utf-8"),
        "guestprof.c": "".join([_PREAMBLE, *map(expand, sources), "#endif\n"]),
    }
