"""Records what a guest runs: by hooks and decorators, by its control flow, or by sampling."""

from formats import FrameLocation
from tracer import adapters
from tracer._clock import CycleClock
from tracer._engine import ENGINE, ProfiledThread
from tracer._errors import TraceError
from tracer._guest.cpu import GuestCpu
from tracer._profiler import Profiler
from tracer._samplers import CycleRing, GuestState, NativeSampler, Phase, StackSampler
from tracer._symbols import Symbols

__all__ = [
    "ENGINE",
    "CycleClock",
    "CycleRing",
    "FrameLocation",
    "GuestCpu",
    "GuestState",
    "NativeSampler",
    "Phase",
    "ProfiledThread",
    "Profiler",
    "StackSampler",
    "Symbols",
    "TraceError",
    "adapters",
]
