"""A pickle names each class by its module. This keeps those names apart from our folders."""

import sys
from importlib import import_module

_MOVED = {
    "_clock": "profiler.clock",
    "_samplers._history": "samplers.history",
    "_samplers._native_views": "samplers.native_views",
    "_samplers._results": "samplers.overview",
    "_samplers._ring_views": "samplers.ring_views",
    "_samplers._stack": "samplers.stacks.aggregator",
    "_symbols._symbols": "symbols.released",
    "_symbols._table": "symbols.released",
}


def use_public_paths(*classes: type) -> None:
    for public in classes:
        public.__module__ = "tracer"
    for old, new in _MOVED.items():
        sys.modules[f"tracer.{old}"] = import_module(f"tracer.{new}")
