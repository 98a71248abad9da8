"""The decorator that each target of `run` gets."""

import os
from collections.abc import Callable, Hashable, Sequence
from operator import index
from typing import Any

import attrs

from formats import FrameLocation, Site
from tracer.engine.keys import DISPATCH, FOLLOW, LOCATE, TRACE, in_call, in_frame
from tracer.profiler import Profiler, guest_location, step_clock
from tracer.runner.targets import StackOptions, Target
from tracer.vm import GuestStack


class Decorators:
    """Gives each target its decorator. All `--stack` targets share one GuestStack."""

    def __init__(self, profiler: Profiler, options: StackOptions) -> None:
        self._profiler, self._options = profiler, options
        self._stack = self._new_stack() if options.routine else None

    def of(self, target: Target) -> Callable[[Any], Any]:
        profiler, file = self._profiler, self._options.file
        if target.kind == DISPATCH:
            return profiler.dispatch(target.key)
        if target.kind == FOLLOW and self._stack:
            return self._stack.follow(target.key, self._options.instruction)
        if target.kind != LOCATE:
            return profiler.trace
        if file is None or os.path.isfile(file):
            return profiler.locate(target.key, lambda line: _site(line, file))

        def locate(function: Any) -> Any:
            line, name = (in_call(function, path) for path in (target.key, file))
            assert line and name
            return profiler.locate(
                lambda *args, **kwargs: (line.find(args, kwargs), name.find(args, kwargs)),
                lambda pair: _site(*pair),
            )(function)

        return locate

    def _new_stack(self) -> GuestStack:
        routine, parent, resumed, position, _, file = self._options
        key, name = (
            in_frame(routine),
            None if file is None or os.path.isfile(file) else in_frame(file),
        )
        assert routine and key

        def location(value: Any, file: object = file) -> FrameLocation:
            found = guest_location(value)
            return found if file is None else attrs.evolve(found, file=_text(file))

        if name is None:
            return GuestStack(self._profiler, routine, location, parent, resumed, position)
        return GuestStack(
            self._profiler,
            lambda frame: (_Same(key.find((frame,))), name.find((frame,))),
            lambda pair: location(pair[0].value, pair[1]),
            parent,
            resumed,
            position,
        )


class _Same:
    """Lets a key that cannot be hashed stand in a tuple, as itself."""

    def __init__(self, value: object) -> None:
        self.value, self._key = value, value if isinstance(value, Hashable) else id(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def _site(line: Any, file: object) -> Site | None:
    """Parsers give a node that has no line None, 0 or -1."""
    if line is None or isinstance(line, Site):
        return line
    return Site(line, file=None if file is None else _text(file)) if index(line) > 0 else None


def _text(file: Any) -> str:
    return os.fsdecode(file) if isinstance(file, bytes | os.PathLike) else str(file)


def clock_named(name: str, targets: Sequence[Target]) -> Any:
    """What a Profiler takes for `--clock`."""
    steps = {target.kind for target in targets} & {FOLLOW, LOCATE} or {TRACE, DISPATCH}
    return step_clock(*steps) if name == "steps" else name
