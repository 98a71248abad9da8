"""Tells which values are guest functions, and which nodes each of them holds."""

from collections import deque
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from tracer.detect.bindings import bindings
from tracer.detect.guest_text import GuestText
from tracer.detect.paths import HOST_CODE, SCALARS, contents, is_instance
from tracer.profiler import GuestNames, readable

_LARGEST_TREE = 20_000


class Routine(NamedTuple):
    find_name: Callable[[], str]
    """Naming a closure takes a search, and most candidates fail without one."""
    value: object
    nodes: frozenset[int]
    """These are the ids of all that its definition holds."""
    roots: frozenset[int]
    is_native: bool
    """Its body is Python code."""

    @property
    def name(self) -> str:
        return self.find_name()


class Routines:
    def __init__(self, function_types: set[str], text: GuestText) -> None:
        self._function_types, self._bound = function_types, cache(partial(bindings, text))
        self._text, self._names = text, GuestNames()
        self._trees: dict[int, frozenset[int] | None] = {}

    def of(self, function: Any) -> Routine | None:
        """Returns None for what is no guest function. A name stands for what is bound to it."""
        name = cache(partial(self._name, function))
        if type(function) is str and self._text.has(function) and function in self._bound():
            function = self._bound()[function][0]
        elif type(function).__qualname__ not in self._function_types:
            return None
        parts = [part for part in contents(function) if not isinstance(part, SCALARS)]
        trees = {id(part): self._tree(part, function) for part in parts}
        found = [tree for tree in trees.values() if tree]
        nodes = max(found, key=len) if len(found) == 1 else frozenset[int]().union(*found)
        is_native = any(isinstance(part, HOST_CODE[2:]) for part in parts)
        return Routine(
            name, function, nodes, frozenset(key for key in trees if trees[key]), is_native
        )

    def _name(self, function: object) -> str:
        return function if type(function) is str else readable(self._names(function)).method

    def _tree(self, root: object, function: object) -> frozenset[int] | None:
        """Returns the ids of all that `root` holds, or None if it leads to a scope."""
        if id(root) not in self._trees:
            self._trees[id(root)] = None
            pending, seen = deque([(root, False)]), set[int]()
            while pending:
                thing, in_table = pending.popleft()
                is_function = type(thing) is type(function) and is_instance(thing)
                is_scope = thing is not root and self._trees.get(id(thing), ()) is None
                if is_scope or len(seen) > _LARGEST_TREE:
                    return None
                if in_table and (is_function or thing is function or isinstance(thing, HOST_CODE)):
                    return None
                if not (is_function or id(thing) in seen or isinstance(thing, SCALARS + HOST_CODE)):
                    seen.add(id(thing))
                    in_table |= isinstance(thing, dict)
                    pending += ((part, in_table) for part in contents(thing))
            self._trees[id(root)] = frozenset(seen)
        return self._trees[id(root)]
