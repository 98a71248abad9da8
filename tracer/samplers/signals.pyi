from collections.abc import Callable
from types import CodeType

SUPPORTED: bool

def start(period_ns: int, cpu_clock: bool, /) -> None: ...
def stop() -> tuple[bytes, int]: ...
def watch(start: int, end: int, /) -> None: ...
def renew() -> None: ...
def drain() -> tuple[bytes, int]: ...
def set_callback(callback: Callable[[int, int], int] | None, /) -> None:
    """`callback(event, now)` takes a sample, and returns when the next is due."""

def at_start(*ignored: object) -> None: ...
def at_other(*ignored: object) -> None: ...
def at_c_return(*ignored: object) -> None: ...
def hook_threads(on: bool, /) -> bool:
    """Only Python 3.11 has it. Returns False if a thread has another profiler, which stays."""

class Ticker:
    """Logs every thread's stack from the moment it is made. Only some systems have it."""

    def __init__(
        self, period_ns: int, background: CodeType, guest_threads: object, engine: type, /
    ) -> None: ...
    def drain(
        self,
    ) -> tuple[
        list[tuple[int, int, str, str, str, bytes, int]],
        list[tuple[int, int, bytes, bytes, int, int]],
        int,
        int,
    ]:
        """New code and stacks, as in signals_c/stacks.h; the ticks taken; the periods dropped."""

    def wait(self, seconds: float, /) -> None: ...
    def stop(self) -> None: ...
