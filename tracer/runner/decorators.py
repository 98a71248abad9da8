"""The decorator or the hook that each target of `run` gets."""

import os
import sys
from collections.abc import Callable, Container, Hashable, Sequence
from operator import index
from typing import Any

import attrs

from formats import FrameLocation, Site
from tracer.engine.keys import (
    COUNT,
    DISPATCH,
    FOLLOW,
    LOCATE,
    TRACE,
    Plan,
    cached,
    in_call,
    in_frame,
)
from tracer.profiler import (
    TOP_LEVEL,
    GuestNames,
    Profiler,
    line_of,
    readable,
    recorder_of,
    step_clock,
)
from tracer.runner.checks import Activity
from tracer.runner.children import Settings
from tracer.runner.expressions import on_call, on_frame
from tracer.runner.rewriting import Hook
from tracer.runner.targets import Target
from tracer.vm import HookedStack


class Decorators:
    """All `--stack` targets share one stack, and all targets one set of names."""

    def __init__(self, profiler: Profiler, settings: Settings, clock: Any) -> None:
        self._profiler, self._options, self._symbols = profiler, settings.stack, settings.symbols
        self._recorder, self._names = recorder_of(profiler), GuestNames()
        self._clock = clock
        self._step_kinds = _step_kinds(settings.targets) if settings.clock == "steps" else ()
        self._counted_kind = None if self._step_kinds else _step_kinds(settings.targets)[0]
        if self._counted_kind in (FOLLOW, LOCATE):
            self._recorder.step_counter = self._recorder.counter_number("steps")
            self._recorder.step_kind = self._counted_kind
        options = self._options
        self._file = options.file if options.file and os.path.isfile(options.file) else None
        self._file_key = None if self._file else options.file
        self._entry: object = None
        self._top: tuple[int, object] = 0, None
        self._data_items = 0
        self._stack = self._new_stack() if options.routine or options.entry else None
        path = in_frame(on_frame(options.routine)) if options.routine else None
        first = path.steps[0] if path and path.steps else None
        self.routine_field = first if isinstance(first, str) else None

    def of(self, target: Target, global_names: Container[str] = ()) -> Callable[[Any], Any]:
        profiler, instruction = self._profiler, self._options.instruction
        if target.kind == TRACE:
            return profiler.trace
        if target.kind == COUNT:
            plan = Plan(COUNT, self._recorder.counter_number(target.key))
            return lambda function: self._recorder.decorate(function, lambda _: plan)

        def decorate(function: Any) -> Any:
            key = on_call(function, target.key, global_names)
            if target.kind == DISPATCH:
                return profiler.dispatch(key, self._location)(function)
            if target.kind == FOLLOW and self._stack:
                opcode = instruction and on_call(function, instruction, global_names)
                return self._stack.follow(key, opcode)(function)
            if self._file_key is None:
                return profiler.locate(key, lambda line: _site(line, self._file))(function)
            file_key = on_call(function, self._file_key, global_names)
            line, name = in_call(function, key), in_call(function, file_key)
            assert line and name
            return profiler.locate(
                lambda *args, **kwargs: (line.find(args, kwargs), name.find(args, kwargs)),
                lambda pair: _site(*pair),
            )(function)

        return decorate

    def hook(self, target: Target) -> Hook:
        if target.kind == DISPATCH:
            return self._call_hook(target)
        if target.kind == LOCATE:
            return self._line_hook(target)
        assert self._stack
        begin, end, _ = self._stack.hooks()
        arguments = [target.key, *filter(None, [self._options.instruction])]
        if not self._options.entry:
            return Hook(begin, arguments, self._key_failed, end)

        def with_entry(sync: Callable[..., None]) -> Callable[..., None]:
            def step(entry: object, frames: Any, *rest: object) -> None:
                if type(entry) is int and not self._options.parent:
                    self._watch_for_data(entry, frames)
                self._entry = entry
                sync(frames, *rest)

            return step

        arguments.insert(0, self._options.entry)
        return Hook(with_entry(begin), arguments, self._key_failed, with_entry(end))

    def reuse(self) -> Callable[[Any], None]:
        assert self._stack
        return self._stack.hooks()[2]

    def activity(self) -> Activity:
        steps, moves = self._stack.activity() if self._stack else (0, 0)
        return Activity(steps, moves, self._data_items)

    def _watch_for_data(self, entry: int, frames: Any) -> None:
        """A number that changes in place, or comes with no jump, is no return address."""
        depth, top = self._top
        self._top = now, item = len(frames), frames[-1] if len(frames) else None
        if type(item) is int:
            no_jump = now > depth and entry - 1 == self._entry
            self._data_items += no_jump or (now == depth and item != top)

    def _call_hook(self, target: Target) -> Hook:
        """A call lasts until the function ends, or makes its next call, which is a tail call."""
        profiler, recorder = self._profiler, self._recorder
        number = cached(lambda routine: recorder.number(readable(self._location(routine))))

        def call(depth: int | None, routine: object) -> int:
            location = recorder.locations[number(routine).number]
            if depth is None:
                depth = profiler.depth
                profiler.enter(location)
            else:
                profiler.tail_call(location)
            if DISPATCH in self._step_kinds:
                self._clock.advance(1)
            return depth

        return Hook(call, [target.key], self._key_failed, leave=profiler.unwind)

    def _line_hook(self, target: Target) -> Hook:
        profiler, recorder = self._profiler, self._recorder
        recorder.counts_steps = True
        sites: dict[tuple[object, object], Site | None] = {}

        def at(line: object, file: object = self._file) -> None:
            line = line if isinstance(line, int | Site) else line_of(line)
            if (line, file) not in sites:
                sites[line, file] = _site(line, file)
            if not profiler.depth:
                profiler.enter(TOP_LEVEL)
            if site := sites[line, file]:
                profiler.at(site)
            if LOCATE in self._step_kinds:
                self._clock.advance(1)
            elif self._counted_kind == LOCATE:
                profiler.count("steps")

        return Hook(at, [target.key, *filter(None, [self._file_key])], self._key_failed)

    def _key_failed(self) -> None:
        error = sys.exception()
        assert isinstance(error, Exception)
        if isinstance(error, UnboundLocalError):  # A loop sets its locals in its first turn.
            return
        if not self._recorder.record_callback_error("key_failed", error):
            raise error

    def _location(self, routine: Any, file: object = None) -> FrameLocation:
        entry = self._options.entry
        if type(routine) is int and routine >= 0 and (entry or self._symbols):
            name = f"line {routine}" if "line" in (entry or "").lower() else f"{routine:#06x}"
            known = self._symbols.routine_at(routine) if self._symbols else None
            name = (self._symbols and self._symbols.name_at(routine)) or name
            found = FrameLocation("", name, address=known.start if known else routine)
        else:
            found = self._names(routine)
        file = self._file if file is None else file
        return found if file is None else attrs.evolve(found, file=_text(file))

    def _new_stack(self) -> HookedStack:
        options = self._options
        routine, parent, resumed, position = (text and on_frame(text) for text in options[:4])
        key, name = routine or (lambda _: self._entry), self._location
        if self._file_key:
            inner, file = in_frame(key), in_frame(self._file_key)
            assert inner and file
            stack = HookedStack(
                self._profiler,
                lambda frame: (_Same(inner.find((frame,))), file.find((frame,))),
                lambda pair: name(pair[0].value, pair[1]),
                parent,
                resumed,
                position,
            )
        else:
            stack = HookedStack(self._profiler, key, name, parent, resumed, position)
        if options.entry:
            stack.read_keys_once()
        return stack


class _Same:
    """Lets a key that cannot be hashed stand in a tuple, as itself."""

    def __init__(self, value: object) -> None:
        self.value, self._key = value, value if isinstance(value, Hashable) else id(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def _site(line: Any, file: object) -> Site | None:
    """The line may be a node that has one. Parsers give a node that has no line None, 0 or -1."""
    if not (isinstance(line, Site | str | float) or hasattr(line, "__index__")):
        line = line_of(line)
    if line is None or isinstance(line, Site):
        return line
    return Site(line, file=None if file is None else _text(file)) if index(line) > 0 else None


def _text(file: Any) -> str:
    return os.fsdecode(file) if isinstance(file, bytes | os.PathLike) else str(file)


def _step_kinds(targets: Sequence[Target]) -> tuple[int, ...]:
    kinds = {target.kind for target in targets}
    return (FOLLOW,) if FOLLOW in kinds else (LOCATE,) if LOCATE in kinds else (TRACE, DISPATCH)


def clock_named(name: str, targets: Sequence[Target]) -> Any:
    """What a Profiler takes for `--clock`."""
    return step_clock(*_step_kinds(targets)) if name == "steps" else name
