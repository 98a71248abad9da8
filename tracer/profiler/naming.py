"""How Python functions and guest routines are named."""

import inspect
import os
from enum import Enum
from traceback import format_exception_only
from types import CodeType
from typing import Any

import attrs

from formats import FrameLocation
from formats.model import source_place

ANONYMOUS = "<anonymous>"
TOP_LEVEL = "<top level>"
"""The frame of what a VM runs outside all of its guest's routines."""


def function_location(module: str, qualname: str, code: CodeType | None) -> FrameLocation:
    """The class is the module and the enclosing scopes."""
    scopes, _, name = qualname.rpartition(".")
    module = "__main__" if module == "__mp_main__" else module  # Its name in a spawned worker.
    return FrameLocation(
        ".".join(filter(None, (module, scopes))),
        name,
        file=code.co_filename if code else None,
        line=code.co_firstlineno if code else None,
    )


def callable_location(function: object) -> FrameLocation:
    """An object with no name of its own is named after the function it holds, or its class."""
    if not hasattr(function, "__name__"):
        function = getattr(function, "func", type(function))
    name = getattr(function, "__name__", type(function).__name__)
    scopes, dot, _ = getattr(function, "__qualname__", name).rpartition(".")
    code = getattr(inspect.unwrap(function), "__code__", None)  # type: ignore[arg-type]
    module = getattr(function, "__module__", None) or ""
    location = function_location(module, f"{scopes}{dot}_", code if inspect.iscode(code) else None)
    return attrs.evolve(location, method=name)


def guest_location(routine: object) -> FrameLocation:
    """For a VM's own function or code object, by the attributes that such things have."""
    if isinstance(routine, FrameLocation):
        return routine
    if isinstance(routine, str | int | tuple | Enum | None):
        return FrameLocation("", "" if routine is None else str(routine))
    name = _first(routine, str, "co_qualname", "co_name", "name", "__name__")
    if name is None and type(routine).__str__ is not object.__str__:
        name = str(routine)
    file = _first(routine, str, "co_filename", "filename", "file")
    line = _first(routine, int, "co_firstlineno", "firstlineno", "lineno", "line")
    return FrameLocation("", name or "", file=file, line=line)


def readable(location: FrameLocation | str | None) -> FrameLocation:
    """Gives a routine that has no name one that tells where it is."""
    if isinstance(location, str | None):
        location = FrameLocation("", str.__str__(location or ""))
    if not isinstance(location, FrameLocation) or location.method not in ("", ANONYMOUS):
        return location
    place = source_place(location.file and os.path.basename(location.file), location.line)
    return attrs.evolve(location, method=f"<anonymous {place}>" if place else ANONYMOUS)


def error_text(error: BaseException) -> str:
    """The last line of its traceback."""
    return format_exception_only(type(error), error)[0].strip()


def _first(thing: object, kind: type, *names: str) -> Any:
    values = (getattr(thing, name, None) for name in names)
    return next((value for value in values if isinstance(value, kind)), None)
