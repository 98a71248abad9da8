"""Lists the values that short paths reach from a variable, and runs none of the VM's code."""

from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import islice
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from tracer.profiler import attributes

SCALARS = str, bytes, bytearray, int, float, type(None), Enum
HOST_CODE = type, ModuleType, FunctionType, BuiltinFunctionType, MethodType
SEQUENCES = list, deque, array

_SMALL, _MOST_PATHS = 12, 400


class Readings(dict[str, Any]):
    """The values of some paths. Its type tells it from the VM's own tables in the heap."""

    __slots__ = ()


def reach(roots: Iterable[tuple[str, Any]], depth: int) -> Iterator[tuple[str, Any]]:
    """Yields each path with its value, the shortest first. A path never goes through two objects
    of one type in a row, so it does not leave a frame for its caller's."""
    pending, seen = deque((path, value, depth, None) for path, value in roots), set()
    for _ in range(_MOST_PATHS):
        if not pending:
            return
        path, value, left, holder = pending.popleft()
        if isinstance(value, HOST_CODE):
            continue
        is_scalar = isinstance(value, SCALARS)
        if id(value) not in seen or not isinstance(value, SEQUENCES):
            yield path, value
        if left and not is_scalar and id(value) not in seen and type(value) is not holder:
            kind: Any = type(value)
            pending += ((path + step, part, left - 1, kind) for step, part in _steps(value, path))
        seen.add(id(value))


def contents(thing: object) -> list[Any]:
    """Returns all that it holds."""
    held = [value for _, value in attributes(thing)]
    if isinstance(thing, dict):
        return held + list(dict.values(thing))
    return held + list(thing) if isinstance(thing, list | tuple | deque) else held


def is_instance(value: object) -> bool:
    """Returns whether it is an object of a class that was written in Python."""
    is_heap_type = type(value).__flags__ & 1 << 9
    return bool(is_heap_type) and not isinstance(value, (*SCALARS, *HOST_CODE, *SEQUENCES[1:]))


def _steps(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    for name, part in islice(attributes(value), 100):
        if isinstance(name, str) and name.isidentifier() and not name.startswith("__"):
            yield f".{name}", part
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        yield from ((f".{name}", part) for name, part in zip(value._fields, value, strict=False))
    elif path == "frame" and isinstance(value, list | tuple):
        yield from ((f"[{n}]", part) for n, part in enumerate(value[:_SMALL]))
    elif type(value) is dict and len(value) <= _SMALL and path.isidentifier():
        yield from ((f"[{key!r}]", part) for key, part in value.items() if type(key) is str)
