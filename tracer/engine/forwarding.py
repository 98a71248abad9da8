"""Lets a wrapper pass for what it wraps."""

import copy
import operator
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from types import FunctionType
from typing import Any

_OF_THE_CALL = ("__code__", "__defaults__", "__kwdefaults__")


class Forwarding:
    """Has the attributes and the repr of `_inner`, and passes its isinstance() checks."""

    __slots__ = ("_inner",)
    _inner: Any

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def __repr__(self) -> str:
        return repr(self._inner)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._inner.__class__


def set_attribute(wrapper: Any, inner: Any, name: str, *value: object) -> None:
    """Sets it, or without a `value` deletes it, where reading it will look."""
    own = vars(wrapper)
    if name not in own and (name in _OF_THE_CALL or not isinstance(inner, FunctionType)):
        with suppress(AttributeError):  # A built-in function takes none.
            return setattr(inner, name, *value) if value else delattr(inner, name)
    if value:
        own[name] = value[0]
    elif own.pop(name, own) is own:
        raise AttributeError(name)
    return None


def copied(wrapper: Any, inner: Any, again: Callable[[Any], Any], *memo: Any) -> Any:
    """A deep copy, with a `memo`. It records to the same profiler, and calls a copy of `inner`."""
    duplicate = copy.deepcopy(inner, *memo) if memo else copy.copy(inner)
    return wrapper if duplicate is inner else again(duplicate)


def reduced(wrapper: Any, inner: Any) -> object:
    """Pickles by name, as a function does. One that has none pickles undecorated."""
    return (
        str(wrapper.__qualname__) if named(inner) is wrapper else (operator.getitem, ((inner,), 0))
    )


def named(function: Any) -> Any:
    """What stands under the function's name in its module."""
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    names = str(getattr(function, "__qualname__", "?")).split(".")
    return reduce(lambda owner, name: getattr(owner, name, None), names, module)
