"""Records what a guest runs: by hooks and decorators, by its control flow, or by sampling."""

from formats import FrameLocation, Site
from tracer import adapters
from tracer.cpu import GuestCpu
from tracer.engine import ENGINE, ProfiledThread, TraceError
from tracer.pickles import use_public_paths
from tracer.profiler import CycleClock, Profiler
from tracer.samplers import CycleRing, GuestState, NativeSampler, Phase, StackSampler
from tracer.symbols import Symbols
from tracer.vm import GuestStack

__all__ = [
    "ENGINE",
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

use_public_paths(CycleClock, GuestState, Phase, Symbols)
