"""Reads the event script: a log of calls, a JSON array a line, as in docs/c-library.md."""

import json
import re
from collections.abc import Callable
from inspect import signature
from typing import IO, Any

import attrs

from formats.model import FIXED_RATES, FormatError, FrameLocation, Limits, Snapshot
from formats.text.lines import feed_lines
from formats.text.replay import TIME_LIMIT, Replay, Track

_STEPS_BACK_A_LINE = 100
"""A shared event that steps back visits every running thread, so such events are limited."""


def read(stream: IO[bytes], limits: Limits) -> Snapshot:
    player = _Player(limits)
    feed_lines(stream, limits, player.play)
    return player.snapshot()


class _Player:
    """Each method named `on_` and a verb plays one kind of line."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._replay = Replay()
        self._unit, self._rate, self._lines = "ns", 10**9, 0
        self._tracks: dict[int | str, Track] = {}
        self._locations: dict[tuple[str, str, str, int | None, int | None], FrameLocation] = {}
        self._verbs: dict[str, Callable[..., None]] = {
            name.removeprefix("on_"): getattr(self, name) for name in dir(self) if name[:3] == "on_"
        }
        self._timed = False

    def play(self, line: str) -> None:
        if line.startswith("#"):
            return
        verb, *arguments = _parse(line)
        handler = self._verbs.get(verb.lower())
        if handler is None:
            raise FormatError(f"{verb[:40]!r} is not one of {', '.join(self._verbs)}")
        try:
            handler(*arguments)
        except TypeError:
            wanted = ", ".join(signature(handler).parameters)
            raise FormatError(f"{verb} takes {wanted}; got {len(arguments)} values") from None
        self._limits.check("nodes", len(self._replay.tree))
        self._lines += 1
        if self._replay.notices["clock_stepped_back"] > _STEPS_BACK_A_LINE * (self._lines + 10_000):
            raise FormatError("its vsyncs and marks are behind too many threads, too often")

    def snapshot(self) -> Snapshot:
        return attrs.evolve(self._replay.snapshot(), unit=self._unit, ticks_per_second=self._rate)

    def on_clock(self, ticks_per_second: Any, unit: Any = "cycles") -> None:
        if self._timed:
            raise FormatError("clock must come before every line that has a time")
        if type(ticks_per_second) not in (int, float) or not 1 <= ticks_per_second <= 1e15:
            raise FormatError("a clock makes from 1 to 1e15 ticks a second")
        if FIXED_RATES.get(_text(unit), ticks_per_second) != ticks_per_second:
            raise FormatError(f"a clock in {unit} makes {FIXED_RATES[unit]} ticks a second")
        self._unit, self._rate = unit, ticks_per_second

    def on_thread(self, key: Any, name: Any) -> None:
        if type(key) not in (int, str):
            raise FormatError("a thread's key is a whole number or a string")
        if key in self._tracks:
            raise FormatError(f"thread {key!r} is declared twice")
        self._limits.check("threads", len(self._tracks) + 1)
        self._tracks[key] = self._replay.new_track(_text(name))

    def on_enter(
        self,
        key: Any,
        now: Any,
        class_name: Any,
        method: Any,
        signature: Any = "",
        address: Any = None,
        bank: Any = None,
    ) -> None:
        fields = _text(class_name), _text(method), _text(signature), _whole(address), _whole(bank)
        if fields not in self._locations:
            method = method or ("" if fields[3] is None else hex(fields[3]))
            location = FrameLocation(
                class_name, method, signature, address=fields[3], bank=fields[4]
            )
            self._locations[fields] = location
        self._replay.enter(self._charged(key, now), self._locations[fields])

    def on_exit(self, key: Any, now: Any) -> None:
        if not (track := self._charged(key, now)).stack:
            raise FormatError(f"exit, but thread {key!r} has no open frame")
        self._replay.exit(track)

    def on_sleep(self, key: Any, now: Any) -> None:
        self._replay.set_state(self._charged(key, now), asleep=True)

    def on_wake(self, key: Any, now: Any) -> None:
        self._replay.set_state(self._charged(key, now), asleep=False)

    def on_pause(self, key: Any, now: Any) -> None:
        self._replay.set_state(self._charged(key, now), paused=True)

    def on_resume(self, key: Any, now: Any) -> None:
        self._replay.set_state(self._charged(key, now), paused=False)

    def on_exit_all(self, now: Any) -> None:
        self._replay.exit_all(self._time(now))

    def on_mark(self, now: Any, name: Any) -> None:
        self._replay.mark(_text(name), self._time(now))

    def on_vsync(self, now: Any) -> None:
        self._replay.vsync(self._time(now))

    def _charged(self, key: Any, now: Any) -> Track:
        track = self._tracks.get(key) if type(key) in (int, str) else None
        if track is None:
            raise FormatError(f'thread {key!r:.40} is unknown: put ["thread", key, name] first')
        self._replay.charge(track, self._time(now))
        return track

    def _time(self, now: Any) -> int:
        if type(now) is float and now.is_integer():
            now = int(now)
        if type(now) is not int:
            raise FormatError(f"a time is a whole number of ticks, not {json.dumps(now):.40}")
        if abs(now) >= TIME_LIMIT:
            raise FormatError("times must stay below 2**62 ticks")
        self._timed = True
        return now


def _parse(line: str) -> list[Any]:
    try:
        event = json.loads(line)
    except json.JSONDecodeError as error:
        raise FormatError(f"this is not JSON: {error.msg}, at column {error.colno}") from None
    except (RecursionError, ValueError):
        raise FormatError("a value is nested too deeply, or too long") from None
    if not (isinstance(event, list) and event and isinstance(event[0], str)):
        raise FormatError('an event is an array that starts with a verb, such as ["exit", 0, 500]')
    return event


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise FormatError(f"a name is a string, not {json.dumps(value):.40}")
    return value


def _whole(value: Any) -> int | None:
    """An address or a bank. JSON has no hexadecimal, so it may be a string such as "0xC000"."""
    if isinstance(value, str) and re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}", value):
        return int(value, 16)
    if value is None or (type(value) is int and 0 <= value < 1 << 64):
        return value
    raise FormatError(f'an address or a bank is as 49152 or "0xC000", not {json.dumps(value):.40}')
