"""Key paths such as "self.stack[-1].name": where a decorator finds a value, and what that names."""

import ast
import dataclasses
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from itertools import count
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from formats import FrameLocation, Site
from tracer.engine.errors import is_interruption

CACHE_SIZE = 1 << 16
"""How many values of one key keep their names. A full cache is emptied."""

TRACE, DISPATCH, LOCATE, FOLLOW, COUNT = range(5)

Key: TypeAlias = str | Callable[..., object]
_Step: TypeAlias = str | tuple[object]
"""An attribute's name, or an index."""
_NOWHERE = sys.maxsize


class Argument(NamedTuple):
    function: Callable[..., object] | None
    """Gives the value from the call's arguments. Without it, the rest tell where the value is."""
    position: int = _NOWHERE
    keyword: str | None = None
    default: tuple[object, ...] = ()
    """The parameter's default, if it has one."""
    steps: tuple[_Step, ...] = ()

    def find(self, args: Sequence[Any], kwargs: Mapping[str, Any] = {}) -> Any:
        if self.function is not None:
            return self.function(*args, **kwargs)
        if self.position < len(args):
            value = args[self.position]
        elif self.keyword is not None and self.keyword in kwargs:
            value = kwargs[self.keyword]
        elif self.default:
            (value,) = self.default
        else:
            raise TypeError("the key's argument is missing")
        for step in self.steps:
            value = getattr(value, step) if isinstance(step, str) else value[step[0]]
        return value

    def after_self(self) -> "Argument":
        """The same for the function of a bound method, which is given one argument more."""
        if function := self.function:
            return Argument(lambda _, /, *args, **kwargs: function(*args, **kwargs))
        return self._replace(position=min(self.position + 1, _NOWHERE))


NEVER, WITH_CONTENTS, AT_ANY_TIME = range(3)
"""When a value of a key may come to need another number."""


class Entry(NamedTuple):
    """What is known of one value of a key."""

    number: int
    serial: int
    """It tells values with one number apart. It fits 31 bits, and is never 0."""
    changes: int
    value: object
    """The entry keeps it alive, so that no other value can take over its id."""


class Plan(NamedTuple):
    """What a decorated function records."""

    kind: int
    location: int = 0
    """TRACE's routine, COUNT's counter, or the frame that LOCATE opens where there is none."""
    key: Argument | None = None
    """The routine, the site or the guest's frames."""
    second: Argument | None = None
    """DISPATCH's `resumed`, or FOLLOW's instruction."""
    number: Callable[[object], Entry] | None = None
    """Returns the number of a key's location or site."""
    stack: Any = None


def check_keys(key: object, *optional: object, **functions: object) -> None:
    for each in (key, *(each for each in optional if each is not None)):
        if not (isinstance(each, str) or callable(each)):
            raise TypeError(f"a key is a path such as 'self.pc', or a function, not {each!r}")
    for name, function in functions.items():
        if not (function is None or callable(function)):
            raise TypeError(f"{name} must be a function, not {function!r}")


def parse_path(path: str) -> tuple[str, tuple[_Step, ...]]:
    """Its first name, and the steps from there."""
    steps: list[_Step] = []
    try:
        node = ast.parse(path.strip(), mode="eval").body
        while isinstance(node, ast.Attribute | ast.Subscript):
            is_name = isinstance(node, ast.Attribute)
            steps.append(sys.intern(node.attr) if is_name else (ast.literal_eval(node.slice),))  # type: ignore[union-attr]
            node = node.value
        if isinstance(node, ast.Name):
            return sys.intern(node.id), tuple(reversed(steps))
    except (SyntaxError, ValueError, RecursionError):
        # An attribute that was set by its name may be a keyword, such as `class`.
        if all(map(str.isidentifier, names := list(map(sys.intern, path.split("."))))):
            return names[0], tuple(names[1:])
    raise ValueError(
        f"{path!r} is not a parameter or a name, with attributes or indexes,"
        " such as 'self.pc' or 'stack[-1].name'"
    )


def in_frame(key: Key | None) -> Argument | None:
    """A path on a guest frame, or a function of it."""
    if not isinstance(key, str):
        return None if key is None else Argument(key)
    if key.lstrip().startswith("["):
        return Argument(None, 0, steps=parse_path(f"frame{key.lstrip()}")[1])
    name, steps = parse_path(key)
    return Argument(None, 0, steps=(name, *steps))


def in_call(function: Callable[..., object], key: Key | None) -> Argument | None:
    """A path from one of `function`'s parameters, or a function of them all."""
    if not isinstance(key, str):
        return None if key is None else Argument(key)
    name, steps = parse_path(key)
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):  # An annotation may name what is not defined yet.
        import annotationlib

        options["annotation_format"] = annotationlib.Format.FORWARDREF
    parameters = [
        parameter
        for parameter in inspect.signature(function, **options).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    for position, found in enumerate(parameters):
        if found.name == name:
            return Argument(
                None,
                _NOWHERE if found.kind is found.KEYWORD_ONLY else position,
                None if found.kind is found.POSITIONAL_ONLY else name,
                () if found.default is found.empty else (found.default,),
                steps,
            )
    raise ValueError(
        f"{getattr(function, '__qualname__', function)} has no parameter {name!r};"
        f" it has {', '.join(parameter.name for parameter in parameters) or 'none with a name'}"
    )


def cached(number: Callable[[Any], int]) -> Callable[[object], Entry]:
    """Caches by type and equality, and unhashable values by identity.

    The binding has a cache by identity in front. It comes back with the same object only if that
    has changed, or if its own cache was full.
    """
    cache: dict[object, Entry] = {}
    serials = count()

    def look_up(value: object) -> Entry:
        key: object = (type(value), value)
        try:
            entry = cache.get(key)
        except Exception as error:
            if is_interruption(error):
                raise
            entry = cache.get(key := id(value))
        if entry is None or (entry.changes and entry.value is value):
            found = number(value)
            if entry is None or entry.number != found:
                changes = WITH_CONTENTS if isinstance(key, int) else _changes(value)
                entry = Entry(found, next(serials) % (1 << 30) + 1, changes, value)
            if len(cache) >= CACHE_SIZE:
                cache.clear()
            cache[key] = entry
        return entry

    return look_up


def _is_hashed_by_identity(value: Any) -> bool:
    kind: Any = type(value)
    return kind.__hash__ is object.__hash__ or kind.__hash__ is None


def _changes(value: Any) -> int:
    """It is given only hashable values."""
    parts = value if isinstance(value, tuple | frozenset) else None
    if dataclasses.is_dataclass(type(value)) and value.__dataclass_params__.frozen:
        parts = tuple(
            getattr(value, each.name) for each in dataclasses.fields(value) if each.compare
        )
    if parts is not None:  # A part that is hashed by its contents changes the whole.
        fixed = (_is_hashed_by_identity(part) or not _changes(part) for part in parts)
        return NEVER if all(fixed) else AT_ANY_TIME
    return NEVER if isinstance(value, _CONSTANTS) or inspect.isroutine(value) else WITH_CONTENTS


_CONSTANTS = (
    *(str, bytes, int, float, complex, range, type, type(None)),
    *(Enum, CodeType, FrameLocation, Site),
)
