"""Tells whether a thread's innermost Python frame is waiting."""

import dis
from collections.abc import Iterable
from functools import lru_cache
from types import CodeType

from formats import FrameLocation

_CALLS = ("PRECALL", "CALL", "CALL_KW", "CALL_FUNCTION_EX")
# A function written in C has no frame. It is known by the name that its caller calls it by.
_WAITING_CALLS = frozenset({
    "__enter__", "accept", "acquire", "input", "mainloop", "pause", "poll", "recv",
    "recv_into", "recvfrom", "select", "sigwait", "sleep", "wait", "waitpid",
})  # fmt: skip
# These wait in a call whose name says too little.
_WAITING_FUNCTIONS = frozenset({
    "asyncio.windows_events.IocpProactor._poll",
    "concurrent.futures.thread._worker",
    "gevent.hub.Hub.run",
    "multiprocessing.connection.Connection._recv",
    "selectors.KqueueSelector.select",
    "selectors.SelectSelector.select",
    "socket.socket.accept",
    "ssl.SSLSocket.read",
    "threading.Thread.join",
})  # fmt: skip


class Waits:
    """The known waits, and the functions in `names`, each with as much of its path as is given."""

    def __init__(self, names: Iterable[str]) -> None:
        given = [names] if isinstance(names, str) else list(names)
        if not all(isinstance(name, str) for name in given):
            raise TypeError(f"idle must hold the names of functions, not {given!r}")
        self._endings = tuple(f".{name}" for name in given)
        self._given = frozenset(given)
        self.has_names = bool(given)
        self._calls = _WAITING_CALLS.union(given)

    def function(self, location: FrameLocation) -> bool:
        """Whether all that it does is to wait."""
        return str(location) in _WAITING_FUNCTIONS or f".{location}".endswith(self._endings)

    def call(self, code: CodeType, offset: int, has_gil: bool = False) -> bool:
        """Whether the instruction at `offset` calls a wait. The known ones let go of the GIL."""
        if not may_block(code, offset):
            return False
        if _enters_with(code, offset):  # Of the context managers in C, locks let go of the GIL.
            return not has_gil
        names = self._given if has_gil else self._calls
        # Taking a large function apart is slow, so it is the last resort.
        if names.isdisjoint(code.co_names + code.co_varnames + code.co_freevars):
            return False
        return _callees(code).get(offset) in names

    def line(self, code: CodeType, line: int) -> bool:
        """Whether that line calls a wait."""
        spans = (range(start, end, 2) for start, end, at in code.co_lines() if at == line)
        offsets = [offset for span in spans for offset in span if may_block(code, offset)]
        calls = [offset for offset in offsets if not _enters_with(code, offset)]
        # On `with open(name):` it is `open` that takes the time.
        return any(self.call(code, offset) for offset in calls or offsets)


def may_block(code: CodeType, offset: int) -> bool:
    """Whether the instruction at `offset` is a call, or enters a `with` statement."""
    in_code = 0 <= offset < len(code.co_code)
    return in_code and dis.opname[code.co_code[offset]] in (*_CALLS, "BEFORE_WITH")


def _enters_with(code: CodeType, offset: int) -> bool:
    """Python 3.14 loads the special method `__enter__`, and then has an ordinary call."""
    previous, current = (dis.opname[code.co_code[at]] for at in (offset - 2, offset))
    return current == "BEFORE_WITH" or previous == "LOAD_SPECIAL"


@lru_cache(maxsize=256)
def _callees(code: CodeType) -> dict[int, object]:
    """Each call's offset, and the last name of what it calls: `sleep` for `time.sleep(x)`.

    A call starts at the same place in the source as its callee, and its arguments start later.
    """
    loaded: dict[tuple[int | None, int], object] = {}
    callees = {}
    for instruction in dis.get_instructions(code):
        where = instruction.positions
        if where is None or where.col_offset is None:
            continue
        start = (where.lineno, where.col_offset)
        if instruction.opname.startswith("LOAD_") and instruction.opname != "LOAD_CONST":
            loaded[start] = instruction.argval
        elif instruction.opname in _CALLS:
            callees[instruction.offset] = loaded.get(start)
    return callees
