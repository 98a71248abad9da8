"""The first trial. It samples the Python stack, and the state of each function on it."""

import builtins
import sys
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from random import Random
from types import CodeType, FrameType
from typing import Any

from tracer.detect.paths import HOST_CODE, SCALARS, SEQUENCES, is_instance, reach
from tracer.detect.plan import StackPath
from tracer.detect.source import definition_of
from tracer.profiler import attributes, own_name

_COUNTED_CALLS, _CALLS_A_SECOND = 300_000, 3_000_000


class Seen:
    """What the samples showed of one Python function."""

    def __init__(self, frame: FrameType, now: int) -> None:
        self.code, names = frame.f_code, frame.f_globals
        self.module = getattr(names.get("__spec__"), "name", None) or names.get("__name__", "")
        if self.module == "__main__" and self.code.co_filename.endswith(".py"):
            self.module = Path(self.code.co_filename).stem
        self.first = self.last = now
        self.weight = self.samples = 0
        self.is_recursive = False
        self.lines = Counter[int]()
        self.objects = defaultdict[str, dict[object, Any]](dict)
        self.states = defaultdict[str | StackPath, set[int]](set)
        """For each path, these are the lengths, the numbers or the ids that it led to."""
        self.longest: dict[str, int] = {}


class Survey:
    """At first it samples by the count of Python's calls, so that a short run gives many samples.
    That slows the program, so a timer then takes over. Weights are in calls, or their like."""

    def __init__(self) -> None:
        self._seen: dict[CodeType, Seen] = {}
        self._random, self._interval, self._left, self._now = Random(0), 2.0, 1, 0
        self._lock, self._is_over = threading.Lock(), False

    def start(self) -> None:
        load = builtins.__import__

        def import_unwatched(*args: Any, **kwargs: Any) -> Any:
            hook = sys.getprofile()
            sys.setprofile(None)
            try:
                return load(*args, **kwargs)
            finally:
                sys.setprofile(hook)

        builtins.__import__ = import_unwatched
        threading.Thread(target=self._sample_by_time, daemon=True).start()
        threading.setprofile(self._at_event)
        sys.setprofile(self._at_event)

    def _at_event(self, frame: FrameType, event: str, argument: object) -> None:
        self._left -= 1
        if self._left > 0:
            return
        if self._now > _COUNTED_CALLS:
            sys.setprofile(None)
        else:
            weight = int(self._interval)
            self._interval *= 1.012 if self._seen else 1
            self._left = self._random.randint(1, 2 * weight)
            self._take([frame], weight)

    def _sample_by_time(self) -> None:
        while self._now <= _COUNTED_CALLS:
            time.sleep(0.002)
        sys.setswitchinterval(0.0005)
        while not self._is_over:
            before = time.process_time()
            time.sleep(0.0005 + self._random.random() / 1000)
            weight = min(time.process_time() - before, 0.01) * _CALLS_A_SECOND
            frames = sys._current_frames().values()
            self._take([frame for frame in frames if not is_importing(frame)], int(weight) + 1)

    def _take(self, frames: list[FrameType], weight: int) -> None:
        if self._lock.acquire(blocking=False):
            self._now += weight if self._seen else 0
            with suppress(Exception):  # The program may be at its recursion limit.
                for frame in frames:
                    self._sample(frame, weight)
            self._lock.release()

    def _sample(self, frame: FrameType | None, weight: int) -> None:
        found, lines = Counter[CodeType](), set()
        for _ in range(400):
            if frame is None:
                return
            if definition_of(code := frame.f_code):
                seen = self._seen.get(code) or self._seen.setdefault(code, Seen(frame, self._now))
                found[code] += 1
                if found[code] == 1:
                    seen.last, seen.weight = self._now, seen.weight + weight
                    seen.samples += 1
                    if self._random.random() < 16 / seen.samples:
                        _note_state(seen, frame)
                seen.is_recursive |= found[code] > 1
                if found[code] < 4:
                    _note_objects(seen, frame)
                if (code, frame.f_lineno) not in lines:
                    lines.add((code, frame.f_lineno))
                    seen.lines[frame.f_lineno] += weight
            frame = frame.f_back

    def finish(self) -> tuple[dict[CodeType, Seen], int]:
        """Returns what was seen, and the weight of all samples."""
        self._is_over = True
        self._lock.acquire(timeout=0.2)  # No more samples are taken.
        return self._seen, self._now


def is_importing(frame: FrameType | None) -> bool:
    while frame and frame.f_code.co_name != "_find_and_load":
        frame = frame.f_back
    return frame is not None


def _note_objects(seen: Seen, frame: FrameType) -> None:
    for name, value in frame.f_locals.items():
        objects = seen.objects[name]
        if type(value) is str and len(objects) < 40:
            objects[value] = value
        elif not isinstance(value, (*SCALARS, *HOST_CODE)):
            objects[id(value) if len(objects) < 40 else type(value)] = value


def _note_state(seen: Seen, frame: FrameType) -> None:
    roots = [*frame.f_locals.items()]
    used = [(name, frame.f_globals[name]) for name in seen.code.co_names if name in frame.f_globals]
    others = [pair for pair in frame.f_globals.items() if type(pair[1]) in (list, int)]
    roots += [pair for pair in dict(used + others[:40]).items() if not pair[0].startswith("__")]
    for path, value in reach(roots, 3):
        if type(value) is int:
            seen.states[path].add(value)
        elif isinstance(value, SEQUENCES):
            seen.states[StackPath(path)].add(len(value))
            seen.longest[path] = len(value)
            if "line" in path.lower():
                seen.states[path].add(0)
        elif is_instance(value) or isinstance(value, CodeType):
            if path.count(".") < 2 and own_name(value):
                seen.states[path].add(id(value))
            for name, part in attributes(value):
                if type(part) is type(value):
                    seen.states[StackPath(path, name)] |= {0, id(value)}
