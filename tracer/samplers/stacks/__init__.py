"""Samples of Python stacks: the sources that take them, and the aggregator that they all fill."""

from tracer.samplers.stacks.aggregator import Aggregator, ThreadSummary
from tracer.samplers.stacks.at_boundary import AtBoundary
from tracer.samplers.stacks.at_tick import AtTick
from tracer.samplers.stacks.frames import Frames
from tracer.samplers.stacks.idle import Waits
from tracer.samplers.stacks.in_process import InProcess, Threads

__all__ = [
    "Aggregator",
    "AtBoundary",
    "AtTick",
    "Frames",
    "InProcess",
    "ThreadSummary",
    "Threads",
    "Waits",
    "py_spy",
]
