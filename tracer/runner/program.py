"""Runs a script, a module, a folder or a zip file in this process, as `python` would."""

import atexit
import builtins
import importlib.util
import os
import pkgutil
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from tracer.runner.instrument import Instrumenter, Loader
from tracer.runner.isolation import strip_traceback
from tracer.runner.targets import no_match


class NotRunnable(ValueError):
    """Unlike any other error from `run`, this is not the program's own."""


class Program(ABC):
    path: str | None = None
    """Its main file, once that is known."""
    folder: str
    """What comes first on `sys.path`."""
    started = False

    @staticmethod
    def of(argv: Sequence[str], is_module: bool) -> "Program":
        if is_module:
            return Module(argv)
        finder = pkgutil.get_importer(os.path.abspath(argv[0]))
        return Application(argv, finder) if finder else Script(argv)

    @abstractmethod
    def run(self, instrumenter: Instrumenter) -> None: ...

    def _execute(self, code: CodeType, main: ModuleType) -> None:
        self.started = True
        exec(code, vars(main))

    def _run_spec(self, spec: Any, main: ModuleType, instrumenter: Instrumenter) -> None:
        vars(main).update(
            __file__=spec.origin,
            __cached__=spec.cached,
            __loader__=spec.loader,
            __package__=spec.parent,
            __spec__=spec,
        )
        source = spec.loader.get_source(spec.name)
        code: CodeType | None = (
            spec.loader.get_code(spec.name)
            if source is None
            else instrumenter.compile_main({"__main__", spec.name}, source, spec.origin)
        )
        if code is None:
            raise NotRunnable(f"{spec.name}: it has no Python code to run")
        self._execute(code, main)


class Application(Program):
    """A folder or a zip file with a __main__.py."""

    def __init__(self, argv: Sequence[str], finder: Any) -> None:
        self._argv, self.folder = list(argv), os.path.join(os.getcwd(), argv[0])
        self._spec = finder.find_spec("__main__")
        if not (self._spec and self._spec.origin):
            raise NotRunnable(f"{argv[0]}: it has no __main__.py")
        self.path = self._spec.origin

    def run(self, instrumenter: Instrumenter) -> None:
        sys.argv = self._argv
        self._run_spec(self._spec, _new_main(), instrumenter)


class Script(Program):
    def __init__(self, argv: Sequence[str]) -> None:
        self._argv, self._source = list(argv), Path(argv[0]).read_bytes()
        self.path = os.path.join(os.getcwd(), argv[0])
        self.folder = os.path.dirname(os.path.realpath(argv[0]))

    def run(self, instrumenter: Instrumenter) -> None:
        path = str(self.path)
        sys.argv = self._argv
        main = _new_main(
            __file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path)
        )
        names = {"__main__", Path(path).stem} if path.endswith(".py") else {"__main__"}
        self._execute(instrumenter.compile_main(names, self._source, path), main)


class Module(Program):
    def __init__(self, argv: Sequence[str]) -> None:
        self._name, *self._arguments = argv
        self.folder = os.getcwd()

    def run(self, instrumenter: Instrumenter) -> None:
        sys.argv = ["-m", *self._arguments]
        main = _new_main()
        spec = _find(self._name)
        if spec.submodule_search_locations is not None:
            spec = _find(f"{self._name}.__main__")
        if isinstance(spec.loader, Loader):
            spec.loader = spec.loader.own
        self.path = sys.argv[0] = spec.origin
        self._run_spec(spec, main, instrumenter)


def report(error: BaseException) -> int:
    """Prints what Python prints for the exception that ends a program, and gives the status."""
    if not isinstance(error, SystemExit):
        strip_traceback(error)
        sys.excepthook(type(error), error, error.__traceback__)
    elif isinstance(error.code, int | None):
        return error.code or 0
    else:
        print(error.code, file=sys.stderr)
    return 1


def wind_down() -> None:
    """What Python does after the main module. It offers no public way to do either step."""
    try:
        threading._shutdown()  # type: ignore[attr-defined]
    except BaseException as error:  # As for Python, Ctrl-C here only ends the wait.
        report(error)
    atexit._run_exitfuncs()


def _new_main(**names: object) -> ModuleType:
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(names, __builtins__=builtins)
    return main


def _find(name: str) -> Any:
    """Imports each package around `name`, so that only a missing one is our error."""
    found, paths = "", None
    for part in name.split("."):
        if found:
            paths = getattr(importlib.import_module(found), "__path__", [])
        prefix = f"{found}." if found else ""
        found = prefix + part
        if not part or paths == [] or not (spec := importlib.util.find_spec(found)):
            names = (module.name for module in pkgutil.iter_modules(paths, prefix))
            raise NotRunnable(no_match(f"there is no module {found!r}", found, names))
    return spec
