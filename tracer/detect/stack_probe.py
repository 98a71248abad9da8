"""Watches a possible step, and logs the lists and the numbers that are in its scope."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from types import CodeType
from typing import Any

from tracer.detect.finding import Rejected
from tracer.detect.guest_text import GuestText
from tracer.detect.paths import SCALARS, SEQUENCES, Readings, is_instance, reach
from tracer.detect.plan import StepSite
from tracer.detect.source import Source
from tracer.detect.stack_judge import FRAME, Path, Row, StackFinding, StackJudge, differ
from tracer.profiler import own_name


class _Watched:
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.paths: dict[str, None] = {}
        self.read: list[str] = []
        self.searches = self.pops = self.pushes = self.misfits = 0
        self.kind: type | None = None


class StackProbe:
    def __init__(self, site: StepSite) -> None:
        self.site, self.steps = site, 0
        self._scope = _with_holders(site.values)
        self._stacks = {path: _Watched() for path in site.stacks}

    @property
    def has_stacks(self) -> bool:
        return bool(self._stacks)

    def step(self, names: dict[str, Any], local: dict[str, Any]) -> None:
        self.steps += 1
        scope = _values(self._scope, names, local) if self._stacks else {}
        for path, stack in list(self._stacks.items()):
            try:
                depth, top, below = _top(eval(_compiled(path.frames), names, local), path.parent)
            except Exception:  # A local may have no value yet.
                continue
            stack.pops += bool(stack.rows) and depth < stack.rows[-1].depth
            if stack.pushes > 1100 and not stack.pops:
                del self._stacks[path]  # It only grows, as a parser's output does.
                continue
            if depth:
                kind = object if is_instance(top) else type(top)
                if (stack.kind or kind) is not kind or kind in (str, float, bool):
                    del self._stacks[path]  # Frames are all of one kind, unlike operands.
                    continue
                stack.kind = kind
                last = stack.rows[-1] if stack.rows else Row(0, None, {}, {})
                if depth == last.depth + 1:
                    stack.pushes += 1
                    stack.misfits += differ(below, last.top)
                if stack.misfits > 5 + stack.pushes / 20:
                    del self._stacks[path]  # A push leaves the frames below it in place.
                    continue
                if stack.searches < 20 and depth > last.depth:
                    stack.searches += 1
                    stack.paths |= dict.fromkeys(_paths_on(top))
                    stack.read = _with_holders(stack.paths)
            on_top = _values(stack.read, {}, {FRAME: top}) if depth else {}
            stack.rows.append(Row(depth, top, on_top, scope))

    def findings(self, text: GuestText, source: Source, notes: list[str]) -> Iterator[StackFinding]:
        for path, stack in list(self._stacks.items()):
            rows = stack.rows[:]
            paths = [Path(each, True) for each in stack.paths]
            paths += [Path(each, False) for each in self.site.values]
            if len({row.depth for row in rows}) > 1:
                try:
                    yield StackJudge(rows, paths, text).finding(self.site, path, source)
                except Rejected as cause:
                    notes.append(f"{path.frames} at {self.site.target}: {cause}")


def _top(frames: Any, parent: str | None) -> tuple[int, Any, Any]:
    """Returns the depth, the top frame and the one below it."""
    if parent is None:
        depth = len(frames)
        return depth, frames[-1] if depth else None, frames[-2] if depth > 1 else None
    depth, frame = 0, frames
    while frame is not None and depth < 5000:
        depth, frame = depth + 1, getattr(frame, parent)
    return depth, frames, getattr(frames, parent) if depth else None


def _paths_on(frame: object) -> Iterator[str]:
    for path, value in reach([(FRAME, frame)], 4):
        steps = path.count(".") + path.count("[")
        is_lines = "line" in path.rpartition(".")[2].lower()
        if is_lines and isinstance(value, (int, dict, tuple, *SEQUENCES)):
            yield path
        elif isinstance(value, int | str):
            yield from [path] if 0 < steps <= 2 else []
        elif 0 < steps <= 3 and not isinstance(value, SCALARS) and own_name(value):
            yield path


def _with_holders(paths: Collection[str]) -> list[str]:
    holders = (Path(each, False).holder for each in paths)
    return list(dict.fromkeys([*paths, *filter(None, holders)]))


def _values(paths: Iterable[str], names: dict[str, Any], local: Any) -> dict[str, Any]:
    values = Readings()
    for path in paths:
        try:
            values[path] = eval(_compiled(path), names, local)
        except Exception:
            continue
    return values


@cache
def _compiled(path: str) -> CodeType:
    return compile(path, "<path>", "eval")
