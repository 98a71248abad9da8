"""What the survey proposes, and the second trial puts probes on."""

from typing import NamedTuple

from tracer.runner import (
    Target,
)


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
    files: dict[str, str]
    """These are the source files of the modules that ran."""
