"""Audits a VM that compiles its guest to Python, or runs a loop for each call.

To run a routine, the VM must take the routine's code from it. So each statement that does so is
watched, and the routine must then be that of the innermost recorded call.
"""

import ast
import threading
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from types import FunctionType
from typing import Any

from tracer.detect.audit import Audit, watch
from tracer.detect.paths import SEQUENCES
from tracer.detect.source import Source, own_parts
from tracer.profiler import attributes, own_name
from tracer.runner import Gauges, Place, Target, Watch


class _Thread(threading.local):
    call: tuple[object] = (None,)
    """It holds the routine of the innermost recorded call."""


class CodeAudit(Audit):
    def __init__(
        self, source: Source, calls: Sequence[Target], routines: Collection[object]
    ) -> None:
        self._calls = [(source.place(each), each.key) for each in calls]
        self._types = {type(each).__qualname__ for each in routines}
        held = [dict(attributes(each)) for each in routines]
        natives = [(k, v) for parts in held for k, v in parts.items() if type(v) is FunctionType]
        self._is_compiled = bool(natives)
        self._files = {function.__code__.co_filename for _, function in natives}
        fields = {name for name, _ in natives} or _longest(held)
        self._reads = [
            (place, ast.unparse(read.value), read.attr)
            for module in source.modules_near(calls)
            for stored in [_stored(source, module) if natives else set()]
            for place, statement in source.statements(module)
            for read in _code_reads(statement, fields | stored, bool(natives))
        ]

    def watches(self, gauges: Gauges) -> Iterator[Watch]:
        thread = _Thread()
        is_first, top_type = True, ""

        def call(around: tuple[object] | None, routine: object) -> tuple[object]:
            nonlocal is_first
            is_first = False
            around, thread.call = around or thread.call, (routine,)
            return around

        def read(place: Place, routine: object, code: object) -> None:
            nonlocal is_first, top_type
            (running,) = thread.call
            if routine is running or not (self._is_guests(code) and (name := own_name(routine))):
                return
            kind = type(routine).__qualname__
            if is_first and kind not in self._types:  # It is a file's top level, as a template is.
                is_first, top_type = False, kind
            if kind == top_type:
                return
            # A compiler reads the code of a routine too, before the guest starts.
            is_recorded = name == running or any(p is routine for _, p in attributes(running))
            if not is_recorded and (self._is_compiled or running is not None):
                self._miss(f"{place} ran the code of {name} outside any recorded call of it")

        leave = partial(setattr, thread, "call")
        yield from (watch(place, call, key, leave=leave) for place, key in self._calls)
        for place, owner, field in self._reads:
            yield watch(place, partial(read, place), owner, f"({owner}).{field}")

    def _is_guests(self, code: object) -> bool:
        if type(code) is not FunctionType:
            return not self._is_compiled
        file = code.__code__.co_filename
        return file in self._files or not file.endswith(".py")


def _longest(routines: Sequence[dict[str, Any]]) -> set[str]:
    """Returns the field with the most items, which is that of the instructions."""
    sizes: dict[str, int] = {}
    for name, part in (pair for parts in routines for pair in parts.items()):
        inner = (part, *(value for _, value in attributes(part)))  # A chunk may hold them.
        lists = (each for each in inner if isinstance(each, (*SEQUENCES, tuple, bytes, bytearray)))
        sizes[name] = sizes.get(name, 0) + max(map(len, lists), default=0)
    return {name for name, size in sizes.items() if 0 < size == max(sizes.values())}


def _stored(source: Source, module: str) -> set[str]:
    """Returns the attributes that it assigns, in which a new kind of routine may keep its code."""
    parts = (part for _, each in source.statements(module) for part in own_parts(each))
    return {p.attr for p in parts if isinstance(p, ast.Attribute) and type(p.ctx) is ast.Store}


def _code_reads(statement: ast.stmt, fields: set[str], must_call: bool) -> Iterator[ast.Attribute]:
    """Yields the fields that it calls, or else those that it indexes, assigns or passes on."""
    for part in own_parts(statement):
        used: list[ast.expr] = []
        match part:
            case ast.Call(function) if must_call:
                used = [function]
            case ast.Call(ast.Name("len")):
                pass
            case ast.Call(args=values) | ast.Tuple(values) if not must_call:
                used = values
            case ast.Subscript(value, ctx=ast.Load()) | ast.Assign(value=value) if not must_call:
                used = [value]
            case ast.For(iter=value) if not must_call:
                used = [value]
        for each in used:
            while isinstance(each, ast.Attribute) and each.attr not in fields and not must_call:
                each = each.value
            if isinstance(each, ast.Attribute) and each.attr in fields:
                has_effects = any(isinstance(n, ast.Call | ast.NamedExpr) for n in ast.walk(each))
                if isinstance(each.ctx, ast.Load) and not has_effects:
                    yield each
