"""The profiler around the engine: its clocks, decorators, threads and capture."""

from tracer.profiler.background import Alarm, Background
from tracer.profiler.clock import CycleClock, step_clock
from tracer.profiler.guest_names import GuestNames, attributes, line_of, own_name, text_of
from tracer.profiler.naming import TOP_LEVEL, function_location, readable
from tracer.profiler.profiler import Profiler, recorder_of
from tracer.profiler.recorder import NO_SITE, Recorder

__all__ = [
    "NO_SITE",
    "TOP_LEVEL",
    "Alarm",
    "Background",
    "CycleClock",
    "GuestNames",
    "Profiler",
    "Recorder",
    "attributes",
    "function_location",
    "line_of",
    "own_name",
    "readable",
    "recorder_of",
    "step_clock",
    "text_of",
]
