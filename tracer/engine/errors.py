"""The test that keeps us from swallowing the program's."""

import inspect
import signal
import sys
from itertools import pairwise
from traceback import walk_tb
from types import FrameType

_TRACE_EVENTS = (
    "call",
    "line",
    "return",
    "exception",
    "opcode",
    "c_call",
    "c_return",
    "c_exception",
)


def is_interruption(error: BaseException) -> bool:
    """Whether a signal handler or a debugger raised it, and not the code that it came out of."""
    frames = (frame for frame, _ in walk_tb(error.__traceback__))
    return not isinstance(error, Exception) or any(map(_is_handler, frames))


def _is_handler(frame: FrameType) -> bool:
    """Python removes a trace function that raises, and a handler may remove itself. So one is known
    by its arguments too: a signal and a frame, or a frame and an event."""
    code = frame.f_code
    has_more = bool(code.co_flags & inspect.CO_VARARGS)
    if code.co_argcount < 2 and not has_more:
        return False
    if str(frame.f_globals.get("__name__")).startswith(("tracer.engine.", "formats.")):
        return False
    names, values = code.co_varnames, frame.f_locals
    arguments = [values.get(name) for name in names[: code.co_argcount]]
    more = values.get(names[code.co_argcount + code.co_kwonlyargcount]) if has_more else ()
    for first, second in pairwise([*arguments, *(more if type(more) is tuple else ())]):
        if type(first) is int and type(second) is FrameType:
            return True
        if type(first) is FrameType and type(second) is str and second in _TRACE_EVENTS:
            return True
    installed = sys.gettrace(), sys.getprofile(), *map(signal.getsignal, signal.valid_signals())
    return any(getattr(handler, "__code__", None) is code for handler in installed)
