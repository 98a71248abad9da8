"""The functions that `run` is asked to record."""

import ast
import difflib
import inspect
from argparse import ArgumentTypeError
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self, TypeAlias

from tracer.engine.keys import COUNT, DISPATCH, FOLLOW, LOCATE, TRACE
from tracer.runner.expressions import parse

MAIN_LOOP, START = -1, 0
"""These are the places in a function that are not given by a line."""

_ENDINGS = {
    DISPATCH: "=KEY, such as =opcode or =self.pc",
    LOCATE: "=KEY, such as =node.lineno",
    FOLLOW: "=FRAMES, such as =self.call_stack",
}

Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef


class StackOptions(NamedTuple):
    """The paths on a guest frame that `--stack` is given."""

    routine: str | None = None
    parent: str | None = None
    resumed: str | None = None
    position: str | None = None
    instruction: str | None = None
    file: str | None = None
    entry: str | None = None


class Target(NamedTuple):
    module: str
    qualname: str
    kind: int = TRACE
    key: str = ""
    """The expression for a routine, a site or the guest's frames, or else a counter's name."""
    place: int | None = None
    """The line of the statement that is hooked. With None, the function's calls are."""

    @classmethod
    def traced(cls, text: str) -> Self:
        module, _, qualname = text.partition(":")
        names = qualname.replace(".<locals>.", ".").split(".")
        if not (module and all(map(str.isidentifier, names))):
            raise ArgumentTypeError(f"{text!r} is not MODULE:QUALNAME, such as vm:Machine.step")
        return cls(module, qualname)

    @classmethod
    def counted(cls, text: str) -> Self:
        name, _, function = text.rpartition("=")
        if not name.strip():
            raise ArgumentTypeError(f"{text!r} is not NAME=MODULE:QUALNAME, such as objects=vm:new")
        return cls.traced(function)._replace(kind=COUNT, key=name.strip())

    @classmethod
    def keyed(cls, kind: int, text: str) -> Self:
        function, _, key = text.partition("=")
        function, at, place = function.partition("@")
        if not key.strip():
            raise ArgumentTypeError(f"{text!r} does not end in {_ENDINGS[kind]}")
        if at and place != "loop" and not (place.isdecimal() and int(place)):
            raise ArgumentTypeError(f"{text!r}: after @ comes loop, or the line of a statement")
        try:
            parse(key)
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from None
        line = None if not at else MAIN_LOOP if place == "loop" else int(place)
        return cls.traced(function)._replace(kind=kind, key=key, place=line)

    def __str__(self) -> str:
        place = "@loop" if self.place == MAIN_LOOP else f"@{self.place}" if self.place else ""
        return f"{self.module}:{self.qualname}{place}"


def definitions(module: ast.Module) -> Iterator[tuple[str, Definition]]:
    """Each `def` with its qualified name. A property's accessors share one."""
    pending: list[tuple[str, ast.AST]] = [("", module)]
    while pending:
        scope, node = pending.pop()
        if isinstance(node, Definition):
            yield scope + node.name, node
            scope += f"{node.name}.<locals>."
        elif isinstance(node, ast.ClassDef):
            scope += f"{node.name}."
        pending += ((scope, child) for child in ast.iter_child_nodes(node))


def attribute(module: object, qualname: str, known: Iterable[str] = ()) -> tuple[object, str, Any]:
    """The owner, name and value of what `qualname` means. `known` are more names to suggest."""
    owner, scope = module, ""
    for name in qualname.split("."):
        if not hasattr(owner, name):
            names = [*known, *(scope + each for each in dir(owner) if not each.startswith("__"))]
            raise ValueError(no_match("no such function", qualname, names))
        parent, owner, scope = owner, getattr(owner, name), f"{scope}{name}."
    # A class gives out a static or class method unwrapped.
    return parent, name, inspect.getattr_static(parent, name) if inspect.isclass(parent) else owner


def no_match(problem: str, wanted: str, names: Iterable[str]) -> str:
    """`problem`, with the names that are spelt much like `wanted`, or are it in another scope."""
    choices = sorted(set(names) - {wanted})
    last = wanted.rpartition(".")[2]
    near = [name for name in choices if name.rpartition(".")[2] == last]
    near += difflib.get_close_matches(wanted, choices)
    hint = " or ".join(map(repr, list(dict.fromkeys(near))[:3]))
    return f"{problem}; did you mean {hint}?" if hint else problem
