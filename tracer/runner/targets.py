"""The functions that `run` is asked to record."""

import ast
import difflib
import inspect
from argparse import ArgumentTypeError
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self, TypeAlias

from tracer.engine.keys import DISPATCH, FOLLOW, LOCATE, TRACE, parse_path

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


class Target(NamedTuple):
    module: str
    qualname: str
    kind: int = TRACE
    key: str = ""
    """The path to a routine, a site or the guest's frames."""

    @classmethod
    def traced(cls, text: str) -> Self:
        module, _, qualname = text.partition(":")
        names = qualname.replace(".<locals>.", ".").split(".")
        if not (module and all(map(str.isidentifier, names))):
            raise ArgumentTypeError(f"{text!r} is not MODULE:QUALNAME, such as vm:Machine.step")
        return cls(module, qualname)

    @classmethod
    def keyed(cls, kind: int, text: str) -> Self:
        function, _, key = text.partition("=")
        try:
            parse_path(key)
        except ValueError:
            raise ArgumentTypeError(f"{text!r} does not end in {_ENDINGS[kind]}") from None
        return cls.traced(function)._replace(kind=kind, key=key)

    def __str__(self) -> str:
        return f"{self.module}:{self.qualname}"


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
