"""Proposes where to put probes, from what the survey's samples showed."""

import ast
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from types import CodeType

from tracer.detect.bindings import bindings
from tracer.detect.guest_text import GuestText
from tracer.detect.paths import is_instance
from tracer.detect.plan import CallSite, Plan, StackPath, StepSite
from tracer.detect.source import definition_of, definitions_in
from tracer.detect.survey import Seen
from tracer.engine.keys import DISPATCH, FOLLOW, LOCATE
from tracer.profiler import attributes, own_name
from tracer.runner import (
    MAIN_LOOP,
    START,
    Loop,
    Target,
    main_loop,
    statements,
)


def propose(sampled: dict[CodeType, Seen], now: int, text: GuestText) -> Plan:
    """`now` is the weight of all samples."""
    ranked = sorted(sampled.values(), key=lambda seen: -seen.weight)
    kinds = {type(x) for seen in ranked for xs in seen.objects.values() for x in xs.values()}
    bound = bindings(text, [{*seen.code.co_varnames, *seen.objects} for seen in ranked])
    functions = {
        type(value)
        for name, values in bound.items()
        for value in values
        if type(value) in kinds and is_instance(value) and _may_be_called(value, name)
    }
    steps = [site for seen in ranked for site in _step_sites(seen, sampled, now) if site.stacks]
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
        (seen.module, seen.code.co_qualname): seen.weight / max(now - seen.first, seen.weight)
        for seen in ranked
    }
    files = {seen.module: seen.code.co_filename for seen in ranked}
    return Plan(steps[:7], calls[:60], evaluators[:30], names, hottest[:3], holds, files)


def _step_sites(seen: Seen, sampled: dict[CodeType, Seen], now: int) -> Iterator[StepSite]:
    node = definition_of(seen.code)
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
    total = max(now, 1)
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
        if _is_called_in_loop(seen, sampled):
            yield StepSite(target, seen.weight / total, stacks[:18], values, [])


def _may_be_called(value: object, name: str) -> bool:
    held = [part for _, part in attributes(value)] + list(value if isinstance(value, tuple) else ())
    has_body = any(not isinstance(part, (str, int, float, type(None))) for part in held)
    return has_body and (own_name(value) or name).endswith(name)


def _call_sites(seen: Seen, name: str, is_parameter: bool) -> Iterator[CallSite]:
    """A call starts with the function, or at a statement that uses the guest function."""
    node = definition_of(seen.code)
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


def _twins(seen: Seen, loop: Loop) -> list[Target]:
    owner, size = seen.code.co_qualname.rpartition(".")[0], len(list(statements(loop)))
    return [
        Target(seen.module, qualname, FOLLOW, "", MAIN_LOOP)
        for qualname, node in definitions_in(seen.code.co_filename).values()
        if owner and qualname.rpartition(".")[0] == owner and qualname != seen.code.co_qualname
        if isinstance(other := main_loop(node), ast.While) and isinstance(loop, ast.While)
        if len(list(statements(other))) > max(size / 3, 10)
    ]


def _is_called_in_loop(seen: Seen, others: dict[CodeType, Seen]) -> bool:
    """A function that is there for the whole run is no step, unless a hot loop names it."""
    for other in others.values():
        node = definition_of(other.code) if seen.code.co_name in other.code.co_names else None
        if node and any(isinstance(each, Loop) for each in statements(node)):
            return True
    return len(seen.lines) > 2


def _target(seen: Seen, kind: int, key: str, place: int) -> Target:
    return Target(seen.module, seen.code.co_qualname, kind, key, place)


def _is_plain(code: CodeType) -> bool:
    """Returns False for a generator's or a coroutine's code."""
    return not code.co_flags & (0x20 | 0x80 | 0x200)
