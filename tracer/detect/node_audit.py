"""Audits a tree walker: it goes from a node only to that node's parts, or into a recorded call.

Any other move is a call, whatever kind of routine it is to and wherever the VM makes it. Only code
that is new to the run may be entered without one, as a module is when it is imported.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from itertools import islice
from types import FrameType
from typing import Any, TypeAlias

from tracer.detect.audit import Audit, watch
from tracer.detect.paths import HOST_CODE, SCALARS, contents, reach
from tracer.profiler import attributes, own_name, text_of
from tracer.runner import Gauges, Place, Watch

Open: TypeAlias = tuple[Any, Any, Any]
"""This is an open node or a routine's code, the routine if it is that, and the Open around it."""

_TOP: Open = None, None, None
_NO_NODE = SCALARS + HOST_CODE
_LARGEST_SEARCH, _MOST_KEPT, _NEAREST_FRAMES = 50_000, 500_000, 8


class _Thread(threading.local):
    open = _TOP


class NodeAudit(Audit):
    def __init__(
        self,
        evaluators: Sequence[tuple[Place, str]],
        calls: Sequence[tuple[Place, str]],
        function_types: set[str],
    ) -> None:
        self._evaluators, self._calls, self._function_types = evaluators, calls, function_types
        self._outer: dict[int, object] = {}
        """For each node that has run, this is what it last ran in."""
        self._moves: dict[tuple[int, int], object] = {}
        """These have passed the check. Each keeps its two ends alive, and so their ids."""
        self._known: dict[int, object] = {}
        """This has all that is held by the code that has run so far."""
        self._entered: dict[int, bool] = {}
        """These were entered as new code. Each tells whether a node has run in it."""
        self._code_fields: dict[type, str] = {}

    def watches(self, gauges: Gauges) -> Iterator[Watch]:
        thread, outer_of, fields = _Thread(), self._outer.get, self._code_fields

        def visit(_: None, node: object) -> Open:
            around = thread.open
            if node is not around[0]:
                if outer_of(id(node), _TOP) is not around[0]:
                    if isinstance(node, _NO_NODE):
                        return around
                    self._check(node, around)
                thread.open = node, None, around
            return around

        def call(around: Open | None, routine: object) -> Open:
            around = around or thread.open  # A tail call takes the earlier call's place.
            field = fields.get(type(routine))
            thread.open = getattr(routine, field) if field else routine, routine, around
            return around

        leave = partial(setattr, thread, "open")
        yield from (watch(place, visit, key, leave=leave) for place, key in self._evaluators)
        yield from (watch(place, call, key, leave=leave) for place, key in self._calls)

    def _check(self, node: object, around: Open) -> None:
        outer = around[0]
        if (id(outer), id(node)) not in self._moves and not self._has_reported:
            if len(self._moves) + len(self._known) > _MOST_KEPT:  # A VM may make nodes as it runs.
                for table in self._outer, self._moves, self._known, self._entered:
                    table.clear()
            if id(outer) in self._entered:
                self._entered[id(outer)] = True
            if not self._belongs(node, around):
                frames = list(islice(_callers(sys._getframe(2)), _NEAREST_FRAMES))
                if not self._is_new_code(node, outer, frames):
                    chain = " > ".join(each.f_code.co_name for each in frames[4::-1])
                    self._miss(f"a routine's code ran outside any recorded call of it, in {chain}")
                self._entered.setdefault(id(node), False)
                self._learn(node)
                if outer is not None:
                    return  # It is checked again if it is entered again.
            self._learn(node)
            self._moves[id(outer), id(node)] = outer, node
        if not self._has_reported:
            self._outer[id(node)] = outer

    def _belongs(self, node: object, around: Open) -> bool:
        outer, routine, below = around
        if below is None:
            # An earlier pass, such as a resolver's, may have started at the program's root.
            root = self._outer.get(id(node))
            return (id(None), id(root)) in self._moves and not own_name(root)
        if isinstance(routine, str) or (routine is not None and self._is_code_of(node, around)):
            return True
        if routine is None and self._is_part(node, outer):
            return True
        # A node may be given its sibling to evaluate, and a callee its arguments.
        return below[1] is None and below[0] is not None and self._is_part(node, below[0])

    def _is_code_of(self, node: object, around: Open) -> bool:
        routine = around[1]

        def is_closed(thing: object) -> bool:
            is_scope = isinstance(thing, dict) and not isinstance(node, dict)
            return is_scope or (
                type(thing) is type(routine) and not isinstance(thing, list | tuple)
            )

        for field, part in attributes(routine):
            if part is node or (not is_closed(part) and _holds(part, node, is_closed, 3)):
                # All closures of one definition share this, so they are checked once.
                if part is not node or node is around[0]:
                    self._code_fields.setdefault(type(routine), field)
                return True
        return _holds(routine, node, is_closed)

    def _is_part(self, node: object, outer: object) -> bool:
        """A call's node may hold its callee, and a block holds the definitions in it."""
        words = _words(outer)

        def is_routine(thing: object) -> bool:
            if type(thing).__qualname__ in self._function_types and thing is not outer:
                return True
            if id(thing) in self._outer:
                is_linked = any(name == "next" and part is node for name, part in attributes(thing))
                return not (is_linked or (id(node) in self._outer and self._ran_in(node, thing)))
            return bool(words) and not isinstance(thing, list | tuple) and own_name(thing) in words

        return _holds(outer, node, is_routine) or _is_chained(node, outer)

    def _ran_in(self, node: object, outer: object) -> bool:
        return (id(outer), id(node)) in self._moves

    def _is_new_code(self, node: object, outer: object, frames: Sequence[FrameType]) -> bool:
        """A routine's definition may never have run. Then the VM has it from a table or a value."""
        if id(node) in self._entered:
            return not self._entered[id(node)]  # A constant's node may be shared.
        if id(node) in self._known:
            return False
        words = _words(outer)
        for frame in frames:
            local = list(frame.f_locals.items())
            found = [v for _, v in local if type(v).__qualname__ in self._function_types]
            if words:
                names = [(n, v) for n, v in frame.f_globals.items() if n in frame.f_code.co_names]
                tables = [v for _, v in reach(local + names, 2) if isinstance(v, dict)]
                found += (dict.get(table, word) for table in tables for word in words)
                found += (v for _, v in local if _is_named(v, words) and v is not outer)
            if any(_holds(each, node, lambda part: isinstance(part, dict)) for each in found):
                return False
        return True

    def _learn(self, root: object) -> None:
        pending = [root]
        while pending and len(self._known) < _MOST_KEPT:
            if id(thing := pending.pop()) not in self._known:
                self._known[id(thing)] = thing
                pending += _parts(thing)


def _holds(
    root: object, node: object, is_closed: Callable[[Any], bool], depth: int = _LARGEST_SEARCH
) -> bool:
    """Returns whether a path leads from `root` to `node` through nothing that is closed."""
    pending, seen = deque([(root, depth)]), {id(root)}
    while pending and len(seen) < _LARGEST_SEARCH:
        thing, left = pending.popleft()
        if thing is not root and is_closed(thing):
            continue
        for part in _parts(thing):
            if part is node:
                return True
            if left > 1 and id(part) not in seen:
                seen.add(id(part))
                pending.append((part, left - 1))
    return False


def _parts(thing: object) -> list[Any]:
    """A node's link to its parent does not make that a part of it."""
    if isinstance(thing, _NO_NODE):
        return []
    parents = [id(part) for name, part in attributes(thing) if name in ("parent", "_parent")]
    return [p for p in contents(thing) if not isinstance(p, _NO_NODE) and id(p) not in parents]


def _is_chained(node: object, outer: object) -> bool:
    """A block may hold only its first statement, and each statement the next."""
    for link in _parts(outer):
        for _ in range(_LARGEST_SEARCH):
            link = dict(attributes(link)).get("next")
            if link is node:
                return True
            if link is None:
                break
    return False


def _words(node: object) -> set[str]:
    """Returns the names that it has, one of which is its callee's if it is a call."""
    texts = (text_of(part) for part in contents(node)[:8])
    return {text for text in texts if text and text.isidentifier()}


def _is_named(thing: object, words: Container[str]) -> bool:
    return not isinstance(thing, _NO_NODE) and own_name(thing) in words


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back
