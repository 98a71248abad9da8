"""Finds the guest's variables in the heap."""

import gc
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any

from tracer.detect.guest_text import GuestText
from tracer.detect.paths import HOST_CODE, SCALARS, Readings
from tracer.profiler import attributes, text_of


def bindings(text: GuestText, local_names: Sequence[set[str]] = ()) -> dict[str, list[Any]]:
    """Returns what any dictionary, but for Python's own namespaces, holds under a guest's word."""
    objects = [thing for thing in gc.get_objects() if type(thing) not in (Readings, tuple, list)]
    own = set()
    for thing in objects:
        if type(thing).__dictoffset__ and not issubclass(type(thing), HOST_CODE):
            with suppress(Exception):  # Some types hide it, and a proxy may raise anything.
                own.add(id(object.__getattribute__(thing, "__dict__")))
    found, is_word = defaultdict[str, list[Any]](list), cache(text.has)
    for table in objects:
        if not issubclass(type(table), dict) or id(table) in own:
            continue
        if any(dict.__contains__(table, name) for name in ("__name__", "__doc__", "__module__")):
            continue
        for key, value in list(islice(dict.items(table), 2000)):
            with suppress(Exception):  # A key may be a proxy, whose attributes raise.
                if isinstance(value, (*SCALARS, *HOST_CODE)):
                    continue
                if (name := text_of(key)) and name != "self" and is_word(name):
                    if any(dict.keys(table) <= names for names in local_names):
                        break
                    boxed = [part for field, part in attributes(value) if field in ("value", "val")]
                    found[name] += [value, *boxed]
    return dict(found)
