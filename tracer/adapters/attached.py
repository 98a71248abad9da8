"""What every adapter does: give the profiler a clock, patch the emulator, and undo both."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

from tracer.cpu import GuestCpu
from tracer.profiler import Profiler, recorder_of

_INHERITED = object()


class AttachedCpu(GuestCpu):
    """The base of an adapter: a GuestCpu that can be detached, as the end of a `with` block does.

    `ticks` returns the emulator's time, and `options` go to GuestCpu. If the profiler is on the
    host's clock, frames get the host's time instead.
    """

    def __init__(self, profiler: Profiler, ticks: Callable[[], int], **options: Any) -> None:
        recorder = recorder_of(profiler)
        self.__undo = ExitStack()
        self.__ticks = ticks if recorder.guest_clock else None
        self.__patched: list[tuple[object, dict[str, Any]]] = []
        super().__init__(profiler, **{"now": self.now(), **options})
        self.on_detach(recorder.poll_clock(ticks))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()

    def now(self) -> int | None:
        """Returns the `now` for an event: the emulator's time, or None on the host's clock."""
        return self.__ticks() if self.__ticks else None

    def on_detach(self, undo: Callable[[], object]) -> None:
        """Has `detach` call `undo`. The last one that was added is called first."""
        self.__undo.callback(undo)

    def detach(self) -> None:
        """Closes the open frames, and leaves the emulator as it was."""
        self._close_all(True, self.now())
        self.__undo.close()

    def patch(self, emulator: object, name: str, replacement: object) -> None:
        """Sets an attribute until `detach`. A copy or a pickle of `emulator` has the original."""
        originals = next((kept for each, kept in self.__patched if each is emulator), None)
        if originals is None:
            self.__patched.append((emulator, originals := {}))
            if hasattr(type(emulator), "__dict__") and type(emulator).__dictoffset__:
                reduce = _reducer(emulator.__reduce_ex__, originals)
                self.patch(emulator, "__reduce_ex__", reduce)
        # vars(emulator) would tell whose the original is, but it slows every later attribute read.
        original = getattr(emulator, name)
        inherited = getattr(original, "__func__", original) is getattr(type(emulator), name, None)
        inherited |= name == "__reduce_ex__" and name not in originals and _is_builtin(original)
        originals.setdefault(name, _INHERITED if inherited else original)
        setattr(emulator, name, replacement)

        def restore() -> None:
            if getattr(emulator, name) is not replacement:
                return
            if inherited:
                delattr(emulator, name)
            else:
                setattr(emulator, name, original)

        self.on_detach(restore)


def _is_builtin(method: object) -> bool:
    return isinstance(method, type(len))


def _reducer(reduce: Callable[[int], Any], originals: dict[str, Any]) -> Callable[[int], Any]:
    """copy and pickle take an object's attributes from what its `__reduce_ex__` gives."""

    def unpatched(state: Any) -> Any:
        if type(state) is tuple:  # The dictionary and the slots.
            return tuple(map(unpatched, state))
        if type(state) is not dict:
            return state
        restored = {name: originals.get(name, value) for name, value in state.items()}
        return {name: value for name, value in restored.items() if value is not _INHERITED}

    def reduce_unpatched(protocol: int) -> Any:
        parts = reduce(protocol)
        return (*parts[:2], *map(unpatched, parts[2:3]), *parts[3:])

    return reduce_unpatched
