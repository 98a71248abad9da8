"""Tells whether the functions that `run` was given have made a useful profile."""

import ast
from collections.abc import Mapping
from typing import NamedTuple

from formats import Snapshot
from formats.model import UNKNOWN, recorded_share
from tracer.engine.keys import DISPATCH, FOLLOW, LOCATE
from tracer.runner.children import Settings
from tracer.runner.rewriting import Loop, statements
from tracer.runner.targets import Definition, Target

_LITTLE = 0.25
_ENOUGH_CALLS, _ENOUGH_STEPS = 20, 100
_DETECT = "let guestprof detect find the flags"
_NO_ROUTINE = {UNKNOWN.method, "<top level>"}


class Activity(NamedTuple):
    """What the targets of `--stack` saw."""

    steps: int
    moves: int
    data_items: int
    """With `--entry`, this counts the items that were no return addresses."""


def error_in(recorded: Snapshot, settings: Settings) -> str | None:
    """Returns why the profile says nothing of the guest, or None."""
    names = ", ".join(dict.fromkeys(map(str, settings.targets)))
    trees, examples = recorded.threads, recorded.notice_examples
    has_routines = any(at.method not in _NO_ROUTINE for tree in trees for at in tree.locations)
    has_lines = any(row.site.line is not None for tree in trees for row in tree.sites)
    wants_lines = settings.stack.position or any(t.kind == LOCATE for t in settings.targets)
    for notice in "name_failed", "key_failed":
        if notice in recorded.notices and (
            not (has_routines or has_lines)
            or (notice == "key_failed" and wants_lines and not has_lines)
        ):
            return (
                f"{names}: the key failed at every call: {examples.get(notice, 'no cause known')}"
            )
    if not any(tree.depths for tree in trees):
        return f"{names}: never called, so nothing was recorded; a subclass may override it"
    return None


def untrue_tree(
    recorded: Snapshot,
    settings: Settings,
    activity: Activity,
    definitions: Mapping[Target, Definition],
) -> str | None:
    """Returns why the tree cannot be the guest's, and what to try instead, or None."""
    trees, (steps, moves, data_items) = recorded.threads, activity
    calls = sum(sum(tree.calls) for tree in trees)
    depth = max(max(tree.depths, default=0) for tree in trees)
    if stacks := [target for target in settings.targets if target.kind == FOLLOW]:
        step = stacks[0]
        body = statements(definitions[step]) if step in definitions else ()
        advice = "name the function that runs one instruction, or the VM's loop as FUNCTION@loop"
        loops = step.place is None and any(isinstance(each, Loop) for each in body)
        if loops:
            advice = f"hook its loop with --stack '{step}@loop={step.key}'"
        if steps == 1:
            return f"{step}: the step ran once, so no call was seen; {advice}, or {_DETECT}"
        if steps >= _ENOUGH_CALLS and calls >= 0.95 * steps:
            return f"{step}: every step was a call, so no return was seen; {advice}, or {_DETECT}"
        if data_items:
            return (
                f"{step}: {step.key} holds data too, such as loop counters, which would count as"
                " calls; give an expression that leaves only the return addresses"
            )
        has_lines = any(row.site.line for tree in trees for row in tree.sites)
        if steps >= _ENOUGH_STEPS and moves <= 1 and not (depth == 1 and has_lines):
            return (
                f"{step}: the stack never moved in {steps:,} steps; if only part of {step.key} is"
                f" in use, slice it, as in {step.key}[:count], or {_DETECT}"
            )
        return None
    share = recorded_share(recorded) if settings.clock == "wall" else 0
    keyed = [target for target in settings.targets if target.kind == DISPATCH]
    has_top = any(at.method in _NO_ROUTINE for tree in trees for at in tree.locations)
    if len(keyed) == 1 and keyed[0] in definitions and depth <= 1 + has_top:
        is_short = has_top or (share or 0) < _LITTLE
        if is_short and calls >= _ENOUGH_CALLS and _only_pushes(definitions[keyed[0]]):
            return (
                f"{keyed[0]}: it only pushes a frame, so the guest runs outside its calls; use"
                f" --stack on the VM's step or loop, or {_DETECT}"
            )
    return None


def _only_pushes(function: Definition) -> bool:
    """Returns whether it adds to a list as its last act, and takes nothing from one."""
    calls = [node for node in ast.walk(function) if isinstance(node, ast.Call)]
    methods = [getattr(call.func, "attr", "") for call in calls]
    pushes = [
        call
        for call, method in zip(calls, methods, strict=True)
        if method in ("append", "push") and call.args
    ]
    runs_on = pushes and any(call.lineno > (pushes[-1].end_lineno or 0) for call in calls)
    has_loop = any(isinstance(each, ast.While) for each in statements(function))
    return bool(pushes) and not (runs_on or has_loop or "pop" in methods)


def warning_about(snapshot: Snapshot, settings: Settings) -> str | None:
    """Returns why the profile's times may mislead, or None."""
    kinds, recorded = {target.kind for target in settings.targets}, recorded_share(snapshot)
    if DISPATCH not in kinds or FOLLOW in kinds or snapshot.sampled or recorded is None:
        return None
    # A handful of calls in a short run is small beside Python's own start, in any VM.
    calls = sum(sum(tree.calls) for tree in snapshot.threads)
    if recorded >= _LITTLE or (calls < _ENOUGH_CALLS and (snapshot.duration or 0) <= 0.5e9):
        return None
    return (
        f"the recorded calls cover only {recorded:.1%} of the run. If the rest was not start-up,"
        " the VM may run its guest in a flat loop, where the call function only pushes a frame."
        " Then the counts are right but the times are not: use --stack on the function that runs"
        " one instruction."
    )
