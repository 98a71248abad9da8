"""The first trial. It samples the Python stack, and proposes where to put probes."""

import ast
import builtins
import gc
import linecache
import os
import sys
import sysconfig
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice, pairwise
from pathlib import Path
from random import Random
from types import CodeType, FrameType
from typing import Any, NamedTuple

from tracer.detect.guest_text import GuestText
from tracer.detect.paths import HOST_CODE, SCALARS, SEQUENCES, is_instance, reach
from tracer.engine.keys import DISPATCH, FOLLOW, LOCATE
from tracer.profiler import attributes, own_name, text_of
from tracer.runner import (
    MAIN_LOOP,
    START,
    Definition,
    Loop,
    Target,
    definitions,
    main_loop,
    statements,
)

_OURS = tuple(str(Path(__file__).parents[2] / name) + os.sep for name in ("tracer", "formats"))
_LIBRARY = sysconfig.get_path("stdlib")
_COUNTED_CALLS, _CALLS_A_SECOND = 300_000, 3_000_000


class StackPath(NamedTuple):
    frames: str
    parent: str | None = None


class StepSite(NamedTuple):
    """A loop or a function that may run one guest instruction, with what is in scope there."""

    target: Target
    share: float
    stacks: list[StackPath]
    values: list[str]
    twins: list[Target]
    """These are loops like it in its class, as for callbacks from native code."""


class CallSite(NamedTuple):
    """A function or a statement that has a guest function at hand, and so may call it."""

    target: Target
    share: float
    has_loop: bool
    rebinds: bool


class Plan(NamedTuple):
    steps: list[StepSite]
    calls: list[CallSite]
    evaluators: list[Target]
    """These are parameters of recursive functions, which may be nodes of the guest's tree."""
    function_types: set[str]
    hottest: list[str]
    holds: dict[tuple[str, str], float]
    """For each function, this is its share of the run from its first sample on."""


class _Seen:
    """What the samples showed of one Python function."""

    def __init__(self, frame: FrameType, now: int) -> None:
        self.code, names = frame.f_code, frame.f_globals
        self.module = getattr(names.get("__spec__"), "name", None) or names.get("__name__", "")
        if self.module == "__main__" and self.code.co_filename.endswith(".py"):
            self.module = Path(self.code.co_filename).stem
        self.first = self.last = now
        self.weight = self.samples = 0
        self.is_recursive = False
        self.lines = Counter[int]()
        self.objects = defaultdict[str, dict[object, Any]](dict)
        self.states = defaultdict[str | StackPath, set[int]](set)
        """For each path, these are the lengths, the numbers or the ids that it led to."""
        self.longest: dict[str, int] = {}


class Survey:
    """At first it samples by the count of Python's calls, so that a short run gives many samples.
    That slows the program, so a timer then takes over. Weights are in calls, or their like."""

    def __init__(self) -> None:
        self._seen: dict[CodeType, _Seen] = {}
        self._random, self._interval, self._left, self._now = Random(0), 2.0, 1, 0
        self._lock, self._is_over = threading.Lock(), False

    def start(self) -> None:
        load = builtins.__import__

        def import_unwatched(*args: Any, **kwargs: Any) -> Any:
            hook = sys.getprofile()
            sys.setprofile(None)
            try:
                return load(*args, **kwargs)
            finally:
                sys.setprofile(hook)

        builtins.__import__ = import_unwatched
        threading.Thread(target=self._sample_by_time, daemon=True).start()
        threading.setprofile(self._at_event)
        sys.setprofile(self._at_event)

    def _at_event(self, frame: FrameType, event: str, argument: object) -> None:
        self._left -= 1
        if self._left > 0:
            return
        if self._now > _COUNTED_CALLS:
            sys.setprofile(None)
        else:
            weight = int(self._interval)
            self._interval *= 1.012 if self._seen else 1
            self._left = self._random.randint(1, 2 * weight)
            self._take([frame], weight)

    def _sample_by_time(self) -> None:
        while self._now <= _COUNTED_CALLS:
            time.sleep(0.002)
        sys.setswitchinterval(0.0005)
        while not self._is_over:
            before = time.process_time()
            time.sleep(0.0005 + self._random.random() / 1000)
            weight = min(time.process_time() - before, 0.01) * _CALLS_A_SECOND
            frames = sys._current_frames().values()
            self._take([frame for frame in frames if not is_importing(frame)], int(weight) + 1)

    def _take(self, frames: list[FrameType], weight: int) -> None:
        if self._lock.acquire(blocking=False):
            self._now += weight if self._seen else 0
            with suppress(Exception):  # The program may be at its recursion limit.
                for frame in frames:
                    self._sample(frame, weight)
            self._lock.release()

    def _sample(self, frame: FrameType | None, weight: int) -> None:
        found, lines = Counter[CodeType](), set()
        for _ in range(400):
            if frame is None:
                return
            if _definition(code := frame.f_code):
                seen = self._seen.get(code) or self._seen.setdefault(code, _Seen(frame, self._now))
                found[code] += 1
                if found[code] == 1:
                    seen.last, seen.weight = self._now, seen.weight + weight
                    seen.samples += 1
                    if self._random.random() < 16 / seen.samples:
                        _note_state(seen, frame)
                seen.is_recursive |= found[code] > 1
                if found[code] < 4:
                    _note_objects(seen, frame)
                if (code, frame.f_lineno) not in lines:
                    lines.add((code, frame.f_lineno))
                    seen.lines[frame.f_lineno] += weight
            frame = frame.f_back

    def plan(self, text: GuestText) -> Plan:
        self._is_over = True
        self._lock.acquire(timeout=0.2)  # No more samples are taken.
        ranked = sorted(self._seen.values(), key=lambda seen: -seen.weight)
        kinds = {type(x) for seen in ranked for xs in seen.objects.values() for x in xs.values()}
        bound = bindings(text, [{*seen.code.co_varnames, *seen.objects} for seen in ranked])
        functions = {
            type(value)
            for name, values in bound.items()
            for value in values
            if type(value) in kinds and is_instance(value) and _may_be_called(value, name)
        }
        steps = [site for seen in ranked for site in self._step_sites(seen) if site.stacks]
        calls, evaluators = list[CallSite](), list[Target]()
        for seen in ranked:
            parameters = seen.code.co_varnames[: seen.code.co_argcount]
            for name, objects in seen.objects.items():
                kinds = set(map(type, objects.values()))
                is_name = name in parameters and any(key in bound for key in objects)
                if kinds & functions or (is_name and seen.is_recursive):
                    calls += islice(_call_sites(seen, name, name in parameters), 12)
                if seen.is_recursive and name in parameters and len(objects) > 1 and kinds - {str}:
                    evaluators.append(_target(seen, LOCATE, name, START))
        calls.sort(key=lambda site: bool(site.target.place))
        steps.sort(key=lambda site: -site.share)
        hottest = [f"{seen.module}:{seen.code.co_qualname}" for seen in ranked if seen.is_recursive]
        names = {kind.__qualname__ for kind in functions}
        holds = {
            (seen.module, seen.code.co_qualname): seen.weight
            / max(self._now - seen.first, seen.weight)
            for seen in ranked
        }
        return Plan(steps[:7], calls[:60], evaluators[:30], names, hottest[:3], holds)

    def _step_sites(self, seen: _Seen) -> Iterator[StepSite]:
        node = _definition(seen.code)
        assert node
        moving = [path for path, states in seen.states.items() if len(states) > 1]
        numbers = [path for path in moving if isinstance(path, str)]
        stacks = [path for path in moving if isinstance(path, StackPath)]
        for table, length in seen.longest.items():  # An array may be in use up to a count.
            owner = table.rpartition(".")[0]
            for count in numbers if len(seen.states[StackPath(table)]) == 1 else ():
                states = seen.states[count]
                if count.rpartition(".")[0] == owner and min(states) >= -1 and max(states) < length:
                    stacks += StackPath(f"{table}[:{count}]"), StackPath(f"{table}[:{count} + 1]")
        lines = [path for path in seen.states if isinstance(path, str) and "line" in path.lower()]
        values = list(dict.fromkeys([*numbers[:30], *lines[:6]]))
        total = max(self._now, 1)
        has_loop = False
        for loop in statements(node):
            if isinstance(loop, Loop):
                inside = range(loop.lineno, (loop.end_lineno or 0) + 1)
                weight = min(seen.weight, sum(seen.lines[line] for line in inside))
                if weight > 0.03 * total:
                    has_loop |= weight > 0.8 * seen.weight
                    place = MAIN_LOOP if loop is main_loop(node) else loop.lineno
                    target = _target(seen, FOLLOW, "", place)
                    yield StepSite(target, weight / total, stacks[:18], values, _twins(seen, loop))
                    if line := _after_fetch(loop, numbers):
                        target = _target(seen, FOLLOW, "", line)
                        yield StepSite(target, weight / total, stacks[:18], values, [])
        if not has_loop and seen.weight > 0.03 * total and _is_plain(seen.code):
            target = _target(seen, FOLLOW, "", START)
            if _is_called_in_loop(seen, self._seen):
                yield StepSite(target, seen.weight / total, stacks[:18], values, [])


def is_importing(frame: FrameType | None) -> bool:
    while frame and frame.f_code.co_name != "_find_and_load":
        frame = frame.f_back
    return frame is not None


def bindings(text: GuestText, local_names: Sequence[set[str]] = ()) -> dict[str, list[Any]]:
    """Returns what any dictionary, but for Python's own namespaces, holds under a guest's word."""
    objects = gc.get_objects()
    own = set()
    for thing in objects:
        if type(thing).__dictoffset__ and not issubclass(type(thing), HOST_CODE):
            with suppress(Exception):  # Some types hide it, and a proxy may raise anything.
                own.add(id(object.__getattribute__(thing, "__dict__")))
    found = defaultdict[str, list[Any]](list)
    for table in objects:
        if not issubclass(type(table), dict) or id(table) in own:
            continue
        if any(dict.__contains__(table, name) for name in ("__name__", "__doc__", "__module__")):
            continue
        for key, value in list(islice(dict.items(table), 2000)):
            with suppress(Exception):  # A key may be a proxy, whose attributes raise.
                if isinstance(value, (*SCALARS, *HOST_CODE)):
                    continue
                if (name := text_of(key)) and name != "self" and text.has(name):
                    if any(dict.keys(table) <= names for names in local_names):
                        break
                    boxed = [part for field, part in attributes(value) if field in ("value", "val")]
                    found[name] += [value, *boxed]
    return dict(found)


def _may_be_called(value: object, name: str) -> bool:
    held = [part for _, part in attributes(value)] + list(value if isinstance(value, tuple) else ())
    has_body = any(not isinstance(part, (str, int, float, type(None))) for part in held)
    return has_body and (own_name(value) or name).endswith(name)


def _note_objects(seen: _Seen, frame: FrameType) -> None:
    for name, value in frame.f_locals.items():
        objects = seen.objects[name]
        if type(value) is str and len(objects) < 40:
            objects[value] = value
        elif not isinstance(value, (*SCALARS, *HOST_CODE)):
            objects[id(value) if len(objects) < 40 else type(value)] = value


def _note_state(seen: _Seen, frame: FrameType) -> None:
    roots = [*frame.f_locals.items()]
    used = [(name, frame.f_globals[name]) for name in seen.code.co_names if name in frame.f_globals]
    others = [pair for pair in frame.f_globals.items() if type(pair[1]) in (list, int)]
    roots += [pair for pair in dict(used + others[:40]).items() if not pair[0].startswith("__")]
    for path, value in reach(roots, 3):
        if type(value) is int:
            seen.states[path].add(value)
        elif isinstance(value, SEQUENCES):
            seen.states[StackPath(path)].add(len(value))
            seen.longest[path] = len(value)
            if "line" in path.lower():
                seen.states[path].add(0)
        elif is_instance(value) or isinstance(value, CodeType):
            if path.count(".") < 2 and own_name(value):
                seen.states[path].add(id(value))
            for name, part in attributes(value):
                if type(part) is type(value):
                    seen.states[StackPath(path, name)] |= {0, id(value)}


def _call_sites(seen: _Seen, name: str, is_parameter: bool) -> Iterator[CallSite]:
    """A call starts with the function, or at a statement that uses the guest function."""
    node = _definition(seen.code)
    assert node
    if not _is_plain(seen.code):
        return
    share = min(1.0, seen.weight / max(seen.last - seen.first, 1)) if seen.samples > 5 else 0
    uses = [part for part in ast.walk(node) if isinstance(part, ast.Name) and part.id == name]
    rebinds = any(isinstance(part.ctx, ast.Store) for part in uses)
    has_loop = any(isinstance(each, ast.While) for each in statements(node))
    if is_parameter and uses:
        yield CallSite(_target(seen, DISPATCH, name, START), share, has_loop, rebinds)
    if rebinds or has_loop:
        reads = {part.lineno for part in uses if isinstance(part.ctx, ast.Load)}
        simple = (each for each in statements(node) if not hasattr(each, "body"))
        for each in simple:
            if reads.intersection(range(each.lineno, (each.end_lineno or 0) + 1)):
                yield CallSite(_target(seen, DISPATCH, name, each.lineno), 0, has_loop, rebinds)


def _after_fetch(loop: Loop, numbers: Sequence[str]) -> int | None:
    """Returns the line after the one at which each turn of the loop asks where it is.

    A VM that reads its code from a stream has only that copy of its program counter, which is one
    step behind at the loop's start.
    """
    for each, following in pairwise(_unconditional(loop.body)):
        match each:
            case ast.Assign([counter], ast.Call(args=[])) if ast.unparse(counter) in numbers:
                return None if isinstance(following, Loop) else following.lineno
    return None


def _unconditional(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for each in body:
        yield from _unconditional(each.body) if isinstance(each, ast.Try | ast.With) else [each]


def _twins(seen: _Seen, loop: Loop) -> list[Target]:
    owner, size = seen.code.co_qualname.rpartition(".")[0], len(list(statements(loop)))
    return [
        Target(seen.module, qualname, FOLLOW, "", MAIN_LOOP)
        for qualname, node in _definitions(seen.code.co_filename).values()
        if owner and qualname.rpartition(".")[0] == owner and qualname != seen.code.co_qualname
        if isinstance(other := main_loop(node), ast.While) and isinstance(loop, ast.While)
        if len(list(statements(other))) > max(size / 3, 10)
    ]


def _is_called_in_loop(seen: _Seen, others: dict[CodeType, _Seen]) -> bool:
    """A function that is there for the whole run is no step, unless a hot loop names it."""
    for other in others.values():
        node = _definition(other.code) if seen.code.co_name in other.code.co_names else None
        if node and any(isinstance(each, Loop) for each in statements(node)):
            return True
    return len(seen.lines) > 2


def _target(seen: _Seen, kind: int, key: str, place: int) -> Target:
    return Target(seen.module, seen.code.co_qualname, kind, key, place)


def _is_plain(code: CodeType) -> bool:
    """Returns False for a generator's or a coroutine's code."""
    return not code.co_flags & (0x20 | 0x80 | 0x200)


@cache
def _definition(code: CodeType) -> Definition | None:
    """Returns None unless it is a `def` of the program's, or of a package that it uses."""
    file = code.co_filename
    is_library = file.startswith(_LIBRARY) and "-packages" not in file
    if is_library or file.startswith(_OURS) or not file.endswith(".py"):
        return None
    qualname, node = _definitions(file).get(code.co_firstlineno, ("", None))
    return node if qualname == code.co_qualname else None


@cache
def _definitions(file: str) -> dict[int, tuple[str, Definition]]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return {}
    return {
        min(each.lineno for each in (node, *node.decorator_list)): (qualname, node)
        for qualname, node in definitions(tree)
    }
