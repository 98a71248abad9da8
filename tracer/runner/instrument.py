"""Puts decorators on a program's functions as it loads them, without touching its files.

A decorator is added to the `def` itself, so it is there before any table, subclass or
`from m import f` takes the function. What has no `def` in its module is replaced afterwards.
A target with a place gets a hook among the function's statements instead.
"""

import ast
import builtins
import inspect
import operator
import sys
import threading
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any, Protocol, SupportsIndex, cast

from tracer.engine.keys import DISPATCH, FOLLOW
from tracer.runner import rewriting
from tracer.runner.references import replace_everywhere
from tracer.runner.targets import Definition, Target, attribute, definitions, no_match
from tracer.runner.watches import Watch

_DECORATORS = "__guestprof_decorators__"
"""A built-in name, so that a module's own names stay as they were."""


class Abandoned(BaseException):
    """Unwinds a program that is not worth running on, past its `except Exception`."""


class Recorders(Protocol):
    """Supplies what records each target."""

    routine_field: str | None
    """The attribute that holds a guest frame's routine."""

    def of(self, target: Target, global_names: Container[str] = ()) -> Callable[[Any], Any]: ...

    def hook(self, target: Target) -> rewriting.Hook: ...

    def reuse(self) -> Callable[[Any], None]: ...


class Instrumenter:
    """A finder for `sys.meta_path`, so a module is imported only when the program imports it."""

    def __init__(
        self,
        targets: Sequence[Target],
        decorators: Recorders,
        strict: bool = True,
        watches: Iterable[Watch] = (),
    ) -> None:
        """Unless it is `strict`, the program runs on past a function that cannot be recorded."""
        self._targets, self._decorators, self._strict = targets, decorators, strict
        self._watches = list(watches)
        self._applied: set[Target] = set()
        self.seen: set[str] = set()
        self._errors: list[str] = []
        self._global_names: dict[Target, set[str]] = {}
        self.definitions: dict[Target, Definition] = {}

    def install(self) -> None:
        if not self._targets:
            return
        setattr(builtins, _DECORATORS, [partial(self._decorated, t) for t in self._targets])
        sys.meta_path = _Finders([self, *sys.meta_path])
        for name in self._modules() & sys.modules.keys() - {"__main__"}:
            self.seen.add(name)
            self._replace_the_rest(name, sys.modules[name], ())

    def problems(self) -> list[str]:
        """What has gone wrong by the end of the program."""
        return self._errors or [
            f"{name!r} was loaded past the import system, so it could not be recorded"
            if name in sys.modules
            else no_match(f"the program never imported {name!r}", name, list(sys.modules))
            for name in sorted(self._modules() - self.seen)
        ]

    def compile_main(self, names: Container[str], source: bytes | str, path: str) -> CodeType:
        """The main module runs until the end, so only a `def` can be traced in it."""
        tree = _parsed(source, path)
        known = self._add_decorators(tree, names)
        for target in self._targets:
            if target.module in names:
                self.seen.add(target.module)
                with self._error_context(target):
                    if target.qualname not in known:
                        raise ValueError(no_match("no such function", target.qualname, known))
        return compile(tree, path, "exec", dont_inherit=True)

    def compile_if_wanted(self, names: Container[str], source: bytes, path: str) -> CodeType | None:
        """For a child's main module. None if it defines nothing that is to be recorded."""
        known = self._add_decorators(tree := _parsed(source, path), names)
        found = {t.module for t in self._targets if t.module in names and t.qualname in known}
        self.seen |= found
        return compile(tree, path, "exec", dont_inherit=True) if found else None

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._modules() and all(w.place.module != name for w in self._watches):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if spec.loader:
                    spec.loader = Loader(spec.loader, partial(self._execute, name))  # type: ignore[assignment]
                return spec
        return None

    def _modules(self) -> set[str]:
        return {target.module for target in self._targets}

    def _execute(self, name: str, loader: Any, module: ModuleType) -> None:
        self.seen.add(name)
        known: list[str] = []
        if type(loader) is SourceFileLoader:
            tree = _parsed(loader.get_data(loader.path), loader.path)
            known = self._add_decorators(tree, [name])
            exec(compile(tree, loader.path, "exec", dont_inherit=True), vars(module))
        else:
            loader.exec_module(module)
        self._replace_the_rest(name, sys.modules.get(name, module), known)

    def _add_decorators(self, tree: ast.Module, modules: Container[str]) -> list[str]:
        """Returns the names of all the functions that `tree` defines."""
        found = list(definitions(tree))
        ours = [target for target in self._targets if target.module in modules]
        names = rewriting.global_names(tree) if ours else set()
        watches = [watch for watch in self._watches if watch.place.module in modules]
        for qualname, node in found:
            hooks = []
            for target in (target for target in ours if target.qualname == qualname):
                self.definitions[target], self._global_names[target] = node, names
                if target.place is None:
                    text = f"{_DECORATORS}[{self._targets.index(target)}]"
                    decorator = ast.parse(text, mode="eval").body
                    node.decorator_list.append(rewriting.placed(decorator, node))  # The innermost.
                    continue
                self._applied.add(target)
                with self._error_context(target):
                    statement = rewriting.statement_at(node, target.place, target.kind == DISPATCH)
                    hook = self._decorators.hook(target)
                    rewriting.check_names(hook, node, tree)
                    hooks.append((statement, hook))
            if watched := [watch for watch in watches if watch.place.qualname == qualname]:
                starts = {(s.lineno, s.col_offset): s for s in (node, *rewriting.statements(node))}
                hooks += ((starts[at.start], hook) for at, hook in watched if at.start in starts)
            rewriting.add_hooks(node, hooks)
        if (field := self._decorators.routine_field) and any(t.kind == FOLLOW for t in ours):
            rewriting.report_assignments(tree, field, self._decorators.reuse())
        return [qualname for qualname, _ in found]

    def _replace_the_rest(self, name: str, module: ModuleType, known: Sequence[str]) -> None:
        for target in self._targets:
            defined = target.qualname in known
            if target.module != name or (defined and "<locals>" in target.qualname):
                continue
            # A def may be in a branch that was not taken, or give way to a version in C.
            overridden = inspect.isbuiltin(getattr(module, target.qualname, None))
            if overridden or not (defined and target in self._applied):
                with self._error_context(target):
                    owner, last, value = attribute(module, target.qualname, known)
                    if target.place is not None:
                        raise ValueError("a hook inside it needs its source, before that is loaded")
                    replace_everywhere(owner, last, value, self._decorators.of(target))

    def _decorated(self, target: Target, function: object) -> object:
        self._applied.add(target)
        with self._error_context(target):
            return self._decorators.of(target, self._global_names.get(target, ()))(function)
        return function

    @contextmanager
    def _error_context(self, target: Target) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, AttributeError) as error:
            self._errors.append(f"{target}: {error}")
            # Ending any other thread would leave the program waiting for it.
            if self._strict and threading.current_thread() is threading.main_thread():
                raise Abandoned from None


class _Finders(list[Any]):
    """Keeps ours first. It asks the others, but one such as pytest's would not ask ours."""

    def insert(self, index: SupportsIndex, finder: Any, /) -> None:
        ahead = operator.index(index) == 0 and isinstance(next(iter(self), None), Instrumenter)
        super().insert(1 if ahead else index, finder)


class Loader:
    """Stands in for a module's own loader until the module runs."""

    def __init__(self, own: Any, execute: Callable[[Any, ModuleType], None]) -> None:
        self.own, self._execute = own, execute

    def __getattr__(self, name: str) -> Any:
        return getattr(self.own, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self.own
        if module.__spec__:
            module.__spec__.loader = self.own
        self._execute(self.own, module)


def _parsed(source: bytes | str, path: str) -> ast.Module:
    """`ast.parse` would put a frame of its own in the traceback of a syntax error."""
    return cast(ast.Module, compile(source, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True))
