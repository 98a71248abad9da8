"""Names a VM's own function, closure or code object, by the attributes that such things have."""

import gc
import re
from collections import ChainMap, deque
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from itertools import islice
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from formats import FrameLocation

_NAMES = "co_qualname", "co_name", "name", "__name__", "_name", "func_name", "identifier", "ident"
_TEXTS = "lexeme", "name", "value", "text", "content", "literal", "id", "string"
_FILES = "co_filename", "filename", "file"
_LINES = (
    *("co_firstlineno", "firstlineno", "lineno", "line", "line_number", "line_no", "start_line"),
    "row",
)
_DEFINITIONS = (
    *("declaration", "decl", "definition", "node", "function", "func", "fn", "proto", "prototype"),
    *("code", "f_code", "__code__", "chunk", "body", "body_node", "block", "ast", "exp", "expr"),
)
"""These lead from a closure to what all closures of one definition share."""
_ADDRESS = re.compile(r"(?: at |@|: ?)0x[0-9a-fA-F]{8,}|(?<=[<\w]) (?:at )?\d{12,}")
_NO_NAME = re.compile(r"\?|lambda|<(lambda|anonymous|anon|fn|function)>")
_SCALARS = (str, bytes, int, float, type(None), Enum)
_MOST_SEARCHED, _MOST_KEPT = 200, 1 << 16


class GuestNames:
    """Gives each definition one location, and keeps those of one name apart."""

    def __init__(self) -> None:
        self._known: dict[object, tuple[FrameLocation, object]] = {}
        self._uses: dict[FrameLocation, int] = {}
        self._tables: list[dict[Any, Any]] = []
        self._scans_left = 3

    def __call__(self, routine: object) -> FrameLocation:
        if isinstance(routine, FrameLocation):
            return routine
        if type(routine) is tuple and not _ADDRESS.search(text := _joined(routine)):
            return FrameLocation("", text)
        if isinstance(routine, _SCALARS):
            return FrameLocation("", "" if routine is None else str(routine))
        parts = list(_parts(routine))
        name, shared = own_name(routine), parts[-1]
        key = name, _identity(shared)
        if key in self._known and shared is not routine:
            return self._known[key][0]
        name = name or (_str(routine) if shared is routine else "") or self._bound_name(routine)
        file = next(filter(None, (_first(part, str, _FILES) for part in parts)), None)
        line = next(filter(None, map(line_of, parts)), None)
        location = FrameLocation("", name, file=file, line=line)
        if shared is not routine and len(self._known) < _MOST_KEPT:
            uses = self._uses[location] = self._uses.get(location, 0) + 1
            if line is None and uses > 1:
                location = FrameLocation("", f"{name or '<anonymous>'} #{uses}", file=file)
            self._known[key] = location, shared  # It is kept, so that its id is not used again.
        return location

    def by_str(self, routine: object) -> FrameLocation | str:
        """Returns its `str`, unless that holds a memory address."""
        text = "" if routine is None else str(routine)
        return self(routine) if _ADDRESS.search(text) and not isinstance(routine, str) else text

    def _bound_name(self, closure: object) -> str:
        """A closure may not hold the table of globals. Finding that takes a scan of the heap."""
        name = _name_in_scopes(closure) or _name_in(self._tables, closure)
        if not name and self._scans_left:
            self._scans_left -= 1
            tables = [x for x in gc.get_referrers(closure) if isinstance(x, dict) and len(x) > 8]
            self._tables += (t for t in tables if not {"self", "__name__"} & dict.keys(t))
            name = _name_in(self._tables, closure)
        return name or ""


def own_name(routine: object) -> str | None:
    for part in _parts(routine):
        for attribute in _NAMES:
            held = getattr(part, attribute, None)
            name = text_of(held) or _only_word(held)
            if name and not _NO_NAME.fullmatch(name):
                return name
    return _first(routine, str, ("lexeme",)) or None


def text_of(name: object, depth: int = 3) -> str | None:
    """Returns the text of a string, a token or a symbol."""
    if isinstance(name, str | bytes):
        return str.__str__(name) if isinstance(name, str) else name.decode(errors="replace")
    if name is None or not depth:
        return None
    return next(filter(None, (text_of(getattr(name, a, None), depth - 1) for a in _TEXTS)), None)


def line_of(node: object) -> int | None:
    """Returns the line of a syntax tree's node, or of a token or a position that it holds."""
    if isinstance(node, type(None) | int | float | type):
        return None
    if line := _first(node, int, _LINES):
        return line if line > 0 else None
    held = (part for _, part in attributes(node) if not isinstance(part, int | float | None))
    return next((n for part in held if (n := _first(part, int, _LINES)) and n > 0), None)


def attributes(thing: object) -> Iterator[tuple[str, Any]]:
    """Yields what an object stores, and runs no property."""
    kind = type(thing)
    if issubclass(kind, type | ModuleType | FunctionType):
        return
    if kind.__dictoffset__:
        with suppress(AttributeError):
            yield from list(object.__getattribute__(thing, "__dict__").items())
    for base in kind.__mro__:
        if "__slots__" in vars(base):
            for name, slot in vars(base).items():
                if type(slot) is MemberDescriptorType:
                    with suppress(AttributeError):  # The slot may be empty.
                        yield name, slot.__get__(thing)


def _only_word(token: object) -> str | None:
    """A token's text may be under any attribute. It is known if the token has no other string."""
    if isinstance(token, _SCALARS):
        return None
    texts = [value for _, value in attributes(token) if type(value) is str]
    return texts[0] if len(texts) == 1 and texts[0].isidentifier() else None


def _parts(routine: object) -> Iterator[object]:
    """Yields it, and then its definition, down to the first syntax tree or code."""
    for _ in range(3):
        yield routine
        found = (getattr(routine, name, None) for name in _DEFINITIONS)
        routine = next((part for part in found if _is_definition(part)), None)
        if routine is None:
            return


def _is_definition(part: object) -> bool:
    return not isinstance(part, _SCALARS) and not callable(part)


def _identity(definition: object) -> object:
    """A list may be made anew for each closure, from the same nodes."""
    if isinstance(definition, list | tuple) and not all(
        isinstance(x, _SCALARS) for x in definition
    ):
        return tuple(x if isinstance(x, _SCALARS) else id(x) for x in definition[:16])
    return id(definition)


def _name_in(tables: list[dict[Any, Any]], closure: object) -> str | None:
    pairs = (pair for table in tables for pair in list(dict.items(table)))
    names = (text_of(name) for name, value in pairs if value is closure or _boxes(value, closure))
    return next(filter(None, names), None)


def _boxes(variable: object, closure: object) -> bool:
    return any(name == "value" and held is closure for name, held in attributes(variable))


def _name_in_scopes(closure: object) -> str | None:
    """Returns the name that it has in the scopes that it closes over."""
    pending, seen = deque([closure]), {id(closure)}
    while pending and len(seen) < _MOST_SEARCHED:
        thing = pending.popleft()
        if isinstance(thing, dict) and (name := _name_in([thing], closure)):
            return name
        held = [value for _, value in attributes(thing)]
        if isinstance(thing, ChainMap | list | tuple):
            held = thing.maps if isinstance(thing, ChainMap) else [*islice(thing, 8)]
        elif isinstance(thing, FunctionType):
            held = [cell.cell_contents for cell in thing.__closure__ or ()]
        for value in held:
            if id(value) not in seen and not isinstance(value, _SCALARS):
                seen.add(id(value))
                # A scope is searched before a body, which may be large.
                (pending.append if type(value) in (list, tuple) else pending.appendleft)(value)
    return None


def _joined(parts: tuple[object, ...]) -> str:
    """A tuple such as (a class, its method) is named as Class.method."""
    names = (str(p) if isinstance(p, _SCALARS) else own_name(p) or str(p) for p in parts)
    return str(parts) if any(isinstance(part, int | float) for part in parts) else ".".join(names)


def _str(routine: object) -> str:
    text = str(routine) if type(routine).__str__ is not object.__str__ else ""
    return _ADDRESS.sub("", text)


def _first(thing: object, kind: type, names: tuple[str, ...]) -> Any:
    values = (getattr(thing, name, None) for name in names)
    return next((value for value in values if isinstance(value, kind)), None)
