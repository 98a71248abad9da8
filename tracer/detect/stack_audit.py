"""Audits a flat loop: no routine runs but in the hooked steps, with a frame on the followed stack.

The VM's source shows the other ways. Each is watched, and counts only if the run takes it.
"""

import ast
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle

from tracer.detect.audit import Audit, watch
from tracer.detect.source import Source, own_parts
from tracer.runner import Gauges, Place, Target, Watch, statements


class _Thread(threading.local):
    """What the next step has to bear out."""

    call: tuple[Place, int] | None = None
    """This is a place that has made a call, and the count of the stack's moves then."""
    entry_depth: int | None = None
    is_running = False


class StackAudit(Audit):
    def __init__(
        self,
        source: Source,
        steps: Sequence[Target],
        frames: str,
        counters: Sequence[str],
        frame_type: str,
    ) -> None:
        """`counters` are the paths of the program counter and its copies."""
        self._frames = frames
        self._steps = [source.place(step) for step in steps]
        looping = [step for step in steps if step.place]
        self._runners = [source.place(step._replace(place=None)) for step in looping]
        stack = _last_name(ast.parse(frames, mode="eval").body)
        names = {_last_name(ast.parse(each, mode="eval").body) for each in counters} - {""}
        found = [
            pair for module in source.modules_near(steps) for pair in source.statements(module)
        ]
        advancers = {place.qualname.rpartition(".")[2] for place, s in found if _advances(s, names)}
        hooked = {step[:2] for step in steps}
        callers = {step.qualname.rpartition(".")[2] for step in steps if not step.place}
        self._loops = [
            place
            for place, loop in found
            if isinstance(loop, ast.While) and place[:2] not in hooked
            if _mentions(loop, {stack}) and not _calls(loop, callers)
            if _calls(loop, advancers) or any(_advances(s, names) for s in statements(loop))
        ]
        restored = {_last_name(value) for _, s in found for value in _assigned(s, names)} - {
            "",
            *names,
        }
        jumps = {id(j) for _, s in found for j in _jumps_after_saves(s, names, restored, stack)}
        for module in source.modules_near(steps):
            for _, function in source.definitions(module):
                jumps |= set(map(id, _jumps_after_saves(function, names, restored, stack)))
        self._calls = [
            place for place, s in found if id(s) in jumps or _pushes(s, frame_type, stack)
        ]

    def watches(self, gauges: Gauges) -> Iterator[Watch]:
        thread = _Thread()
        has_begun = is_awaited = False

        def step() -> None:
            nonlocal has_begun, is_awaited
            if is_awaited or not has_begun:
                has_begun, is_awaited = True, False
                if thread.call and gauges.moves() == thread.call[1]:
                    self._miss(f"{thread.call[0]} made a call that left no frame on {self._frames}")
                if thread.entry_depth and gauges.depth() <= thread.entry_depth:
                    self._miss(f"the loop ran inside itself, with no new frame on {self._frames}")
                thread.call = thread.entry_depth = None

        def at_call(place: Place) -> None:
            nonlocal is_awaited
            if has_begun:
                thread.call, is_awaited = (place, gauges.moves()), True

        def in_other_loop(place: Place) -> None:
            if has_begun:
                self._miss(f"the guest also ran in the loop at {place}")

        def enter(_: None) -> bool:
            nonlocal is_awaited
            was_running, thread.is_running = thread.is_running, True
            if was_running:
                thread.entry_depth, is_awaited = gauges.depth(), True
            return was_running

        def leave(was_running: bool) -> None:
            thread.is_running, thread.entry_depth = was_running, None

        if self._calls or self._loops or self._runners:
            yield from (watch(place, step) for place in self._steps)
        yield from (watch(place, partial(at_call, place)) for place in self._calls)
        yield from (watch(place, partial(in_other_loop, place)) for place in self._loops)
        yield from (watch(place, enter, leave=leave) for place in self._runners)


def _jumps_after_saves(
    owner: ast.AST, counters: set[str], restored: set[str], stack: str
) -> Iterator[ast.stmt]:
    """Yields each jump in its blocks that has a save of the program counter beside it."""
    blocks = [getattr(owner, field, []) for field in ("body", "orelse")]
    for block in blocks + [case.body for case in getattr(owner, "cases", [])]:
        simple = [each for each in block if not hasattr(each, "body")]
        saved = {name for each in simple for name in _saves(each, counters, restored)}
        for each in simple if saved and stack not in saved else ():
            if any(not _mentions(value, counters | saved) for value in _assigned(each, counters)):
                yield each


def _saves(statement: ast.stmt, counters: set[str], restored: set[str]) -> Iterator[str]:
    """Yields the lists and the variables in which it keeps the program counter for later."""
    yield from (name for name, item in _appends(statement) if _mentions(item, counters))
    for name in restored:
        if any(_mentions(value, counters) for value in _assigned(statement, {name})):
            yield name


def _pushes(statement: ast.stmt, frame_type: str, stack: str) -> bool:
    """Returns whether it puts a new frame on another list."""
    return any(
        name != stack and isinstance(item, ast.Call) and _last_name(item.func) == frame_type
        for name, item in _appends(statement)
    )


def _appends(statement: ast.stmt) -> Iterator[tuple[str, ast.expr]]:
    for part in own_parts(statement):
        match part:
            case ast.Call(ast.Attribute(owner, "append" | "push"), [item]):
                yield _last_name(owner), item


def _advances(statement: ast.stmt, counters: set[str]) -> bool:
    if isinstance(statement, ast.AugAssign):
        return isinstance(statement.op, ast.Add) and _last_name(statement.target) in counters
    values = _assigned(statement, counters)
    return any(isinstance(value, ast.BinOp) and _mentions(value, counters) for value in values)


def _assigned(statement: ast.stmt, names: set[str]) -> Iterator[ast.expr]:
    """Yields the values that it assigns to variables or attributes of these names."""
    if isinstance(statement, ast.Assign):
        for target in statement.targets:
            targets = target.elts if isinstance(target, ast.Tuple) else [target]
            value = statement.value
            values = value.elts if isinstance(value, ast.Tuple) and targets[1:] else [value]
            pairs = zip(targets, cycle(values or [value]))
            yield from (value for each, value in pairs if _last_name(each) in names)


def _mentions(tree: ast.AST, names: set[str]) -> bool:
    return any(_last_name(part) in names for part in ast.walk(tree))


def _calls(tree: ast.AST, names: set[str]) -> bool:
    return any(isinstance(n, ast.Call) and _last_name(n.func) in names for n in ast.walk(tree))


def _last_name(node: ast.AST) -> str:
    """An item of a list goes by the list's name, and a private name by its own spelling."""
    while isinstance(node, ast.Subscript):
        node = node.value
    name = node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")
    return name.rpartition("__")[2] or name
