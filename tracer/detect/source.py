"""Reads the definitions in the VM's own source files."""

import ast
import linecache
import os
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from types import CodeType

from tracer.runner import (
    START,
    Definition,
    Place,
    Target,
    definitions,
    statement_at,
    statements,
)

_OURS = tuple(str(Path(__file__).parents[2] / name) + os.sep for name in ("tracer", "formats"))
_LIBRARY = sysconfig.get_path("stdlib")
_APART = ast.stmt, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp


class Source:
    """The files of the modules that the survey saw at work."""

    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def definitions(self, module: str) -> Iterable[tuple[str, Definition]]:
        return definitions_in(self._files[module]).values()

    def modules_near(self, targets: Sequence[Target]) -> list[str]:
        """Returns the modules that share a package or a folder with one of these."""
        packages = {each.module.partition(".")[0] for each in targets}
        folders = {os.path.dirname(self._files[each.module]) for each in targets}
        return [
            module
            for module, file in self._files.items()
            if module.partition(".")[0] in packages or os.path.dirname(file) in folders
        ]

    def place(self, target: Target) -> Place:
        found = (n for name, n in self.definitions(target.module) if name == target.qualname)
        node = statement_at(max(found, key=lambda n: n.lineno), target.place or START, False)
        return Place(target.module, target.qualname, (node.lineno, node.col_offset))

    def statements(self, module: str) -> Iterator[tuple[Place, ast.stmt]]:
        """Yields the statements of all its functions."""
        for qualname, function in self.definitions(module):
            for each in statements(function):
                yield Place(module, qualname, (each.lineno, each.col_offset)), each

    def namesakes(self, target: Target) -> Iterator[tuple[Place, str]]:
        """Yields a function with its parameter, and for a method also those of its name in other
        classes. So the evaluators of nodes that no trial saw are among them."""
        start, name = self.place(target), target.qualname.rpartition(".")[2]
        for module in self.modules_near([target]):
            for qualname, node in self.definitions(module):
                place = Place(module, qualname, (node.lineno, node.col_offset))
                is_method = target.key == "self" and node.name == name and is_plain(node)
                if place == start or (
                    is_method and [a.arg for a in node.args.args[:1]] == ["self"]
                ):
                    yield place, target.key


def is_plain(function: Definition) -> bool:
    """Returns False for a generator or a coroutine, which ends out of turn."""
    pauses = ast.Yield | ast.YieldFrom | ast.Await
    return not any(isinstance(part, pauses) for part in ast.walk(function))


def own_parts(statement: ast.stmt) -> Iterator[ast.AST]:
    """Yields it and its expressions, but not what is in its blocks or has a scope of its own."""
    pending: list[ast.AST] = [statement]
    while pending:
        yield (part := pending.pop())
        children = ast.iter_child_nodes(part)
        pending += (each for each in children if not isinstance(each, _APART))


@cache
def definition_of(code: CodeType) -> Definition | None:
    """Returns None unless it is a `def` of the program's, or of a package that it uses."""
    file = code.co_filename
    is_library = file.startswith(_LIBRARY) and "-packages" not in file
    if is_library or file.startswith(_OURS) or not file.endswith(".py"):
        return None
    qualname, node = definitions_in(file).get(code.co_firstlineno, ("", None))
    return node if qualname == code.co_qualname else None


@cache
def definitions_in(file: str) -> dict[int, tuple[str, Definition]]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return {}
    return {
        min(each.lineno for each in (node, *node.decorator_list)): (qualname, node)
        for qualname, node in definitions(tree)
    }
