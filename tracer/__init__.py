"""Records what a guest runs: by hooks and decorators, by its control flow, or by sampling."""

from formats import FrameLocation, Site
from tracer import adapters, legacy  # noqa: F401 (it keeps old pickles loading)
from tracer.cpu import GuestCpu
from tracer.engine import ProfiledThread, TraceError
from tracer.profiler import CycleClock, Profiler
from tracer.samplers import CycleRing, GuestState, NativeSampler, Phase, StackSampler
from tracer.symbols import Symbols
from tracer.vm import GuestStack

__all__ = [
    "CycleClock",
    "CycleRing",
    "FrameLocation",
    "GuestCpu",
    "GuestStack",
    "GuestState",
    "NativeSampler",
    "Phase",
    "ProfiledThread",
    "Profiler",
    "Site",
    "StackSampler",
    "Symbols",
    "TraceError",
    "adapters",
]
