"""Host frames as small numbers, and which of a sample's frames the profile shows."""

import os
from collections.abc import Collection, Container, Sequence
from itertools import compress
from typing import NamedTuple

import formats
from formats import FrameLocation
from formats.model import UNKNOWN
from tracer.profiler import NO_SITE, CycleClock, Recorder

MAX_DEPTH = 1024
MAX_NODES = 2_000_000
OWN_WORK = FrameLocation("", "<guestprof>")

_FORMATS = os.path.dirname(formats.__file__) + os.sep
_TRACER = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_AT_WORK = (
    _FORMATS,
    *(
        _TRACER + os.path.normpath(part)
        for part in ("samplers", "profiler/profiler", "profiler/recorder", "runner/targets")
    ),
)
"""What these call is our work too. The rest of ours also calls the program."""

Stack = tuple[int, ...]
"""Outermost first."""


class Sample(NamedTuple):
    guest: Stack
    """The profiler's numbers of its open locations."""
    host: Stack
    """Numbers from `Frames.number`."""
    idle: bool = False
    cut: bool = False
    """Whether the innermost frames are missing."""
    in_engine: bool = False


class Frames:
    """A frame is a function at a line. Locations and sites are numbered by its recorder."""

    def __init__(self, guest: Recorder | None = None, launchers: Container[str] = ()) -> None:
        """Frames in the `launchers` files count as ours."""
        self.duration = 0
        """The time that was sampled, which is the recorder's clock."""
        clock = CycleClock(None, lambda: self.duration, unit="ns")
        self.recorder = Recorder(clock, MAX_DEPTH + 1, MAX_NODES, sampled=True)
        self._guest_locations = guest.locations if guest else {}
        self._entries = guest.entries if guest else set()
        self._entry_numbers: set[int] = set()
        self._launchers = launchers
        self._numbers: dict[tuple[FrameLocation, int], int] = {}
        self._guest_numbers: dict[int, int] = {}
        self._location: list[int] = []
        self._site: list[int] = []
        self._shown: list[bool] = []
        self._at_work: set[int] = set()
        self._shared: dict[Stack, list[int]] = {}

    def number(self, location: FrameLocation, line: int) -> int:
        number = self._numbers.get((location, line))
        if number is None:
            number = self._numbers[location, line] = len(self._location)
            file = location.file or ""
            self._location.append(self.recorder.number(location))
            self._site.append(self.recorder.site_number(line) if line > 0 else NO_SITE)
            self._shown.append(not file.startswith(_TRACER) and file not in self._launchers)
            if file.startswith(_AT_WORK):
                self._at_work.add(number)
        return number

    def learn(self, samples: Collection[Sample]) -> None:
        """Call it before `shown`. It finds the host frames that a guest stack's samples share."""
        self._entry_numbers = set(map(self.recorder.number, tuple(self._entries)))
        for sample in samples:
            if sample.guest and (host := self._programs(sample)):
                functions = list(map(self._location.__getitem__, host))
                shared = self._shared.setdefault(sample.guest, functions)
                if functions[: len(shared)] != shared:
                    same = [a == b for a, b in zip(shared, functions, strict=False)]
                    del shared[(*same, False).index(False) :]

    def shown(self, sample: Sample) -> tuple[list[int], list[int]]:
        """The locations from the top of the tree down, and the sites of the last of them."""
        host = self._programs(sample)
        if not host:
            return [self.recorder.number(OWN_WORK)], []
        path = list(map(self._location.__getitem__, host))
        if sample.guest:
            guest = list(map(self._guest_number, sample.guest))
            first = self._first_beneath(sample.guest, guest, path)
            if guest[-1] == path[first]:  # A traced function is both.
                guest.pop()
            path, host = guest + path[first:], host[first:]
        return path, list(map(self._site.__getitem__, host))

    def _programs(self, sample: Sample) -> Sequence[int]:
        """The program's own frames. There are none while it is our code that runs."""
        host = sample.host
        if sample.in_engine or not (sample.cut or self._shown[host[-1]]):
            return ()
        if not self._at_work.isdisjoint(host):
            return ()
        return list(compress(host, map(self._shown.__getitem__, host)))

    def _first_beneath(self, stack: Stack, guest: list[int], path: list[int]) -> int:
        """The innermost decorated call runs the routine. Where hooks opened it, that is the
        deepest function that has stayed open throughout."""
        for row in reversed(range(len(path))):
            if path[row] in self._entry_numbers:
                if path[row] in guest[:-1] and path[row] != guest[-1]:
                    break  # It is traced, and has opened the routine by a hook.
                return row
        return max(len(self._shared[stack]) - 1, 0)

    def _guest_number(self, number: int) -> int:
        if number not in self._guest_numbers:
            location = self._guest_locations.get(number, UNKNOWN)
            self._guest_numbers[number] = self.recorder.number(location)
        return self._guest_numbers[number]
