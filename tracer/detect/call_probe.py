"""Logs the calls and the nodes at each place that may call or evaluate a guest's code."""

from collections.abc import Callable
from threading import get_ident
from typing import Any

from tracer.detect.paths import SCALARS
from tracer.detect.plan import Plan
from tracer.runner import Hook, Target

ENTER, TAIL_CALL, LEAVE, NODE = range(4)
_MOST_EVENTS = 100_000

Event = tuple[int, int, Target, Any]
"""This is its number, its kind, its probe, and the function or the node."""


class CallProbes:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.events: list[Event] = []
        self._thread = 0

    @property
    def is_full(self) -> bool:
        return len(self.events) >= _MOST_EVENTS

    def call_hook(self, target: Target) -> Hook:
        def call(is_open: bool | None, routine: object) -> bool | None:
            if not self._thread and (
                type(routine) is str or type(routine).__qualname__ in self.plan.function_types
            ):
                self._thread = get_ident()
            return self._log(TAIL_CALL if is_open else ENTER, target, routine) or is_open

        leave: Callable[[Any], Any] = lambda _: self._log(LEAVE, target, None)  # noqa: E731
        return Hook(call, [target.key], lambda: None, leave=leave)

    def node_hook(self, target: Target) -> Hook:
        def visit(node: object) -> None:
            if not isinstance(node, SCALARS):
                self._log(NODE, target, node)

        return Hook(visit, [target.key], lambda: None)

    def _log(self, kind: int, target: Target, thing: object) -> bool:
        """The log starts at the first guest function, which leaves the parser out."""
        if is_logged := self._thread == get_ident() and not self.is_full:
            self.events.append((len(self.events), kind, target, thing))
        return is_logged
