"""The binding of tracer/lib to Python, with the wrappers that stand around a program's functions.

binding/ converts arguments, and system/ reads the clock and knows the threads of the OS.
"""

from tracer.engine import keys, unpatched
from tracer.engine.errors import is_interruption
from tracer.engine.flow import CodeResolver, Decoded, Flow, GuestInstruction, SpWrite
from tracer.engine.forwarding import Forwarding
from tracer.engine.native import (
    Awaitable,
    Call,
    Coroutine,
    CycleTimer,
    Generator,
    GuestEvents,
    Hooks,
    ProfiledThread,
    Py65Tap,
    PyBoyTap,
    Recorder,
    StackMirror,
    Suspension,
    Ticks,
    TraceError,
    hold_rings,
    tlb_hook_address,
    traced,
)

__all__ = [
    "Awaitable",
    "Call",
    "CodeResolver",
    "Coroutine",
    "CycleTimer",
    "Decoded",
    "Flow",
    "Forwarding",
    "Generator",
    "GuestEvents",
    "GuestInstruction",
    "Hooks",
    "ProfiledThread",
    "Py65Tap",
    "PyBoyTap",
    "Recorder",
    "SpWrite",
    "StackMirror",
    "Suspension",
    "Ticks",
    "TraceError",
    "hold_rings",
    "is_interruption",
    "keys",
    "tlb_hook_address",
    "traced",
    "unpatched",
]
