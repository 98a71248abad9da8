"""Records a function that exists already, by putting its wrapper wherever it is held."""

import gc
import sys
from collections.abc import Callable
from functools import partial
from types import CellType, MethodType
from typing import Any

from tracer.profiler import attributes


def replace_everywhere(owner: object, name: str, old: Any, wrap: Callable[[Any], Any]) -> None:
    """Raises ValueError if calls could go round the wrapper."""
    holders, wanted = gc.get_referrers(old), id(old)  # A closure over `old` would be a holder.
    classes = {id(gc.get_referents(vars(k))[0]): k for k in _classes(object, set())}
    new = wrap(old)
    for holder in holders:
        is_table = type(holder) is tuple and len(holder) > 1 and all(map(callable, holder))
        if is_table or isinstance(holder, partial | MethodType):
            kind = type(holder).__name__
            raise ValueError(
                f"a {kind} already holds it, so calls would be missed; name its caller"
            )
    setattr(owner, name, new)
    for holder in holders:
        if isinstance(holder, dict) and not _is_ours(holder):
            for key in [key for key, value in holder.items() if id(value) == wanted]:
                if id(holder) in classes:
                    setattr(classes[id(holder)], key, new)
                elif key != "__wrapped__":
                    holder[key] = new
        elif isinstance(holder, list):
            holder[:] = [new if id(value) == wanted else value for value in holder]
        elif isinstance(holder, CellType):
            holder.cell_contents = new
        elif not isinstance(holder, dict):
            for key in [key for key, value in attributes(holder) if id(value) == wanted]:
                object.__setattr__(holder, key, new)


def _classes(base: type, found: set[type]) -> set[type]:
    subclasses: list[type] = type.__subclasses__(base)
    for kind in subclasses:
        if kind not in found:
            found.add(kind)
            _classes(kind, found)
    return found


def _is_ours(names: dict[Any, Any]) -> bool:
    module = names.get("__name__")
    is_module = isinstance(module, str) and getattr(sys.modules.get(module), "__dict__", 0) is names
    return is_module and str(module).partition(".")[0] in ("tracer", "formats")
