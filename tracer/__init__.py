"""Records what a guest runs."""

from tracer._symbols import Symbols

__all__ = [
    "Symbols",
]
