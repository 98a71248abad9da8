"""How Python functions, and routines with no name, are named."""

import inspect
import os
from traceback import format_exception_only
from types import CodeType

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
