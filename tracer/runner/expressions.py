"""Turns the expressions of the command line into keys. A plain path stays one, for speed."""

import ast
import builtins
import inspect
from collections.abc import Container
from contextlib import suppress
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

from tracer.engine.keys import Key, in_call, in_frame, parse_path


def parse(text: str) -> ast.expr:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError) as error:
        with suppress(ValueError):  # An attribute may be a keyword, such as `class`.
            name, steps = parse_path(text)
            node: ast.expr = ast.Name(name, ast.Load())
            for step in steps:
                node = ast.Attribute(node, str(step), ast.Load())
            return ast.fix_missing_locations(node)
        cause = getattr(error, "msg", error)
        raise ValueError(f"{text!r} is not a Python expression: {cause}") from None


def free_names(expression: ast.expr) -> set[str]:
    nodes = list(ast.walk(expression))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.id for node in names if not isinstance(node.ctx, ast.Load)}
    bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    return {node.id for node in names} - bound


def on_frame(text: str) -> Key:
    """The names in `text` are the guest frame's attributes, and `frame` is the frame itself."""
    text = f"frame{text.strip()}" if text.lstrip().startswith("[") else text
    with suppress(ValueError):
        path = text.removeprefix("frame") if text.startswith("frame[") else text
        in_frame(path)
        if path != "frame" and not path.startswith("frame."):
            return path
    tree = parse(text)
    called = {getattr(n.func, "id", "") for n in ast.walk(tree) if isinstance(n, ast.Call)}
    fields = free_names(tree) - {"frame"} - (called & vars(builtins).keys())

    class Fields(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            frame = ast.Name("frame", ast.Load())
            return ast.Attribute(frame, node.id, ast.Load()) if node.id in fields else node

    key: Key = eval(f"lambda frame: ({ast.unparse(Fields().visit(tree))})", {})
    return key


def on_call(target: Any, text: str, global_names: Container[str] = ()) -> Key:
    """The names in `text` mean what they mean at the start of the function `target`."""
    function = inspect.unwrap(getattr(target, "fget", None) or target)
    if not isinstance(function, FunctionType):
        return text
    code, tree = function.__code__, _mangled(parse(text), function.__qualname__)
    count = code.co_argcount + code.co_kwonlyargcount
    starred = (code.co_flags & inspect.CO_VARARGS, code.co_flags & inspect.CO_VARKEYWORDS)
    parameters = code.co_varnames[: count + sum(map(bool, starred))]
    text = ast.unparse(tree)
    with suppress(ValueError):
        if parse_path(text)[0] in parameters[:count]:
            return text
    visible = {*parameters, *code.co_freevars, *function.__globals__, *vars(builtins)}
    for name in sorted(free_names(tree) - set(parameters)):
        if name in (*code.co_varnames, *code.co_cellvars):
            raise ValueError(
                f"{name!r} is a local, which has no value as the call starts; hook the function's"
                f" loop with {code.co_qualname}@loop, or a statement with @LINE"
            )
        if name not in visible and name not in global_names:
            in_call(function, name)  # This raises, and lists the parameters.
    names = list(parameters[: code.co_argcount])
    if code.co_posonlyargcount:
        names.insert(code.co_posonlyargcount, "/")
    if starred[0] or code.co_kwonlyargcount:
        names.append("*" + (parameters[count] if starred[0] else ""))
    names += parameters[code.co_argcount : count]
    names += [f"**{parameters[-1]}"] if starred[1] else []
    source = f"lambda {', '.join(code.co_freevars)}: lambda {', '.join(names)}: ({text})"
    inner = next(c for c in eval(source, {}).__code__.co_consts if isinstance(c, CodeType))
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(cells[name] for name in inner.co_freevars)
    key = FunctionType(inner, function.__globals__, None, function.__defaults__, closure)
    key.__kwdefaults__ = function.__kwdefaults__
    return key


def _mangled(tree: ast.expr, qualname: str) -> ast.expr:
    """Spells private names as the compiler does in the class around the function."""
    scopes = qualname.split(".")
    classes = [a for a, b in pairwise(scopes) if "<locals>" not in (a, b)]
    for node in ast.walk(tree) if classes else ():
        field = "attr" if isinstance(node, ast.Attribute) else "id"
        name = getattr(node, field, "")
        if name.startswith("__") and not name.endswith("__"):
            setattr(node, field, f"_{classes[-1].lstrip('_')}{name}")
    return tree
