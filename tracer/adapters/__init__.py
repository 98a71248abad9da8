"""One-line hooks into emulators, each imported on first use, and the base for writing another."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

from tracer.adapters.attached import AttachedCpu

if TYPE_CHECKING:
    from tracer.adapters import py65, pyboy, qiling, unicorn

__all__ = ["AttachedCpu", "py65", "pyboy", "qiling", "require", "unicorn"]


def require(emulator: str) -> None:
    """Raises for an emulator that is not installed. Each has an extra of its own name."""
    if find_spec(emulator) is None:
        remedy = f"add it to this environment with pip install 'guestprof[{emulator}]'"
        raise ModuleNotFoundError(f"{emulator} is not installed; {remedy}", name=emulator)


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
