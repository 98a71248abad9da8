"""Puts calls of hooks among a function's statements, where its locals are in reach."""

import ast
import builtins
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple, TypeAlias, TypeVar

from tracer.runner.expressions import free_names, parse
from tracer.runner.targets import MAIN_LOOP, START, Definition, no_match

Loop: TypeAlias = ast.While | ast.For | ast.AsyncFor
Node = TypeVar("Node", bound=ast.AST)

_serials = count()


class Hook(NamedTuple):
    """What is called before a statement, or at the start of each turn of a loop."""

    call: Callable[..., Any]
    arguments: Sequence[str]
    failed: Callable[[], None]
    """It is called while the exception from an argument is being handled."""
    after_loop: Callable[..., None] | None = None
    leave: Callable[[Any], None] | None = None
    """With this, `call` is first given its own last result in this call of the function, or None.
    When the function ends, `leave` is given that result."""


def statements(function: ast.AST) -> Iterator[ast.stmt]:
    """Yields a function's own statements in order, the outer before the inner."""
    for child in ast.iter_child_nodes(function):
        if isinstance(child, ast.stmt):
            yield child
        if not isinstance(child, Definition | ast.ClassDef | ast.expr):
            yield from statements(child)


def main_loop(function: Definition) -> Loop | None:
    """Returns the innermost loop that has most of the statements of the largest one."""
    sizes = {s: len(list(statements(s))) for s in statements(function) if isinstance(s, Loop)}
    large = [loop for loop, size in sizes.items() if size > 0.7 * max(sizes.values())]
    return min(large, key=sizes.__getitem__, default=None)


def statement_at(function: Definition, place: int, opens_frame: bool) -> ast.stmt | Definition:
    pauses = ast.Yield | ast.YieldFrom | ast.Await
    if opens_frame and any(isinstance(node, pauses) for node in ast.walk(function)):
        raise ValueError("a call cannot start inside a generator or a coroutine function")
    if place == START:
        return function
    if place == MAIN_LOOP:
        if loop := main_loop(function):
            return loop
        raise ValueError("it has no loop")
    if found := next((each for each in statements(function) if each.lineno == place), None):
        return found
    lines = f"{function.body[0].lineno} to {function.end_lineno}"
    raise ValueError(f"no statement of it starts at line {place}; its lines are {lines}")


def global_names(module: ast.Module) -> set[str]:
    """Returns the names that a module may come to define."""
    names = {n for node in ast.walk(module) if isinstance(node, ast.Global) for n in node.names}
    for statement in statements(module):
        if isinstance(statement, Definition | ast.ClassDef):
            names.add(statement.name)
        else:
            names |= _names_in(statement)
    return names


def check_names(hook: Hook, function: Definition, module: ast.Module) -> None:
    used = {name for text in hook.arguments for name in free_names(parse(text))}
    if unknown := used - _names_in(function) - vars(builtins).keys():
        for name in sorted(unknown - _names_in(module) - global_names(module)):
            raise ValueError(no_match(f"it has no variable {name!r}", name, _names_in(function)))


def add_hooks(function: Definition, hooks: Sequence[tuple[ast.stmt, Hook]]) -> None:
    """Hooks at one place run in their order."""
    start = int(ast.get_docstring(function) is not None)
    tokens = []
    for statement, hook in reversed(hooks):
        token = f"__guestprof_call_{next(_serials)}__" if hook.leave else None
        call = _call(hook.call, hook, statement, token)
        if statement is function:
            function.body.insert(start, call)
        elif isinstance(statement, Loop):
            statement.body.insert(0, call)
            if hook.after_loop:
                after = _call(hook.after_loop, hook._replace(failed=lambda: None), statement)
                _replace(function, statement, _finally([statement], [after], statement))
        else:
            _replace(function, statement, call, statement)
        if hook.leave:
            tokens.append((token, _published(hook.leave)))
    if tokens:
        first = _parsed("\n".join(f"{token} = None" for token, _ in tokens), function)
        last = "\n".join(f"if {token} is not None: {leave}({token})" for token, leave in tokens)
        body = _finally(function.body[start:], _parsed(last, function), function)
        function.body[start:] = [*first, body]
    # A name may not be used above its declaration, and a hook may use any.
    for statement in list(statements(function)) if hooks else ():
        if isinstance(statement, ast.Global | ast.Nonlocal):
            _replace(function, statement, placed(ast.Pass(), statement))
            function.body.insert(start, statement)


def report_assignments(module: ast.Module, field: str, hook: Callable[[Any], None]) -> None:
    """Has each assignment to the attribute `field` followed by a call of `hook` with its owner."""
    for function in [node for node in ast.walk(module) if isinstance(node, Definition)]:
        for statement in list(statements(function)) if function.name != "__init__" else ():
            for target in statement.targets if isinstance(statement, ast.Assign) else ():
                for node in target.elts if isinstance(target, ast.Tuple) else [target]:
                    if not (isinstance(node, ast.Attribute) and node.attr == field):
                        continue
                    if not any(isinstance(part, ast.Call) for part in ast.walk(node)):
                        report = Hook(hook, [ast.unparse(node.value)], lambda: None)
                        _replace(function, statement, statement, _call(hook, report, statement))


def placed(node: Node, at: ast.AST) -> Node:
    """A traceback or a tracer then sees the line of `at`."""
    for part in ast.walk(node):
        ast.copy_location(part, at)
    return node


def _names_in(tree: ast.AST) -> set[str]:
    names = (
        node.asname or node.name
        if isinstance(node, ast.alias)
        else getattr(node, "id", None) or getattr(node, "arg", None)
        for node in ast.walk(tree)
    )
    return set(filter(None, names))


def _call(call: Callable[..., Any], hook: Hook, at: ast.AST, token: str | None = None) -> ast.stmt:
    arguments = ", ".join(f"({ast.unparse(parse(text))})" for text in hook.arguments)
    name = _published(call)
    text = f"{token} = {name}({token}, {arguments})" if token else f"{name}({arguments})"
    handler = f"except {_published(Exception)}: {_published(hook.failed)}()"
    return _parsed(f"try: {text}\n{handler}", at)[0]


def _published(value: object) -> str:
    """Returns a built-in name for it, so that a module's own names stay as they were."""
    setattr(builtins, name := f"__guestprof_{next(_serials)}__", value)
    return name


def _parsed(text: str, at: ast.AST) -> list[ast.stmt]:
    return [placed(statement, at) for statement in ast.parse(text).body]


def _finally(body: list[ast.stmt], last: list[ast.stmt], at: ast.AST) -> ast.stmt:
    return ast.copy_location(ast.Try(body, [], [], last), at)


def _replace(function: Definition, old: ast.stmt, *new: ast.stmt) -> None:
    for node in ast.walk(function):
        for _, block in ast.iter_fields(node):
            if isinstance(block, list) and old in block:
                block[block.index(old) : block.index(old) + 1] = new
                return
