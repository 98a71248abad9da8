"""GuestStack. The binding compares the frames; this names their keys and positions."""

from collections.abc import Callable
from enum import Enum, EnumType
from itertools import count
from typing import Any, Self, TypeVar

import attrs

from formats import FrameLocation, Site
from tracer import engine
from tracer.engine.keys import FOLLOW, Plan, cached, check_keys, in_call, in_frame
from tracer.profiler import TOP_LEVEL, GuestNames, Profiler, readable, recorder_of

Function = TypeVar("Function")

_MOST_SITES = 1 << 18


class GuestStack(engine.StackMirror):
    """Works out calls, returns, exceptions, tail calls and coroutines from a VM's own frames.

    `key`, `parent`, `resumed` and `position` each read something from a guest frame. Each is a path
    of attributes and indexes, such as "code.name", or a function of the frame.

    `key` gives the frame's routine, and `name(key)` what to call it. `parent` gives the caller's
    frame, if frames are linked and not in a list. `resumed` is true for a frame that has run
    before. `position` gives the line, or a value such as a bytecode offset that `site(key,
    position)` turns into a line or a Site.
    """

    def __init__(
        self,
        profiler: Profiler,
        key: str | Callable[[Any], object],
        name: Callable[[Any], FrameLocation | str] | None = None,
        parent: str | Callable[[Any], object] | None = None,
        resumed: str | Callable[[Any], object] | None = None,
        position: str | Callable[[Any], object] | None = None,
        site: Callable[[Any, Any], Site | int | None] | None = None,
    ) -> None:
        check_keys(key, parent, resumed, position, name=name, site=site)
        if site and position is None:
            raise ValueError("site is given a position, so give that too")
        self._recorder = recorder = recorder_of(profiler)
        recorder.counts_steps |= position is not None and site is None
        self._site = site
        self._sites: dict[tuple[int, object], Site] = {}
        describe, numbers = name or GuestNames(), count(1)
        self._value_number = cached(lambda _: next(numbers))
        key_number = cached(lambda key: recorder.number(readable(describe(key))))
        paths = in_frame(key), in_frame(parent), in_frame(resumed), in_frame(position)
        callbacks = key_number, self._value_number, self._site_number
        super().__init__(recorder, *paths, *callbacks, EnumType, recorder.number(TOP_LEVEL))

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def follow(
        self,
        frames: str | Callable[..., object],
        instruction: str | Callable[..., object] | None = None,
    ) -> Callable[[Function], Function]:
        """A decorator for the VM's step function, which syncs before each step and after it.

        Both arguments are paths from a parameter, or functions of the step's arguments.
        """
        check_keys(frames, instruction)

        def plan(step: Any) -> Plan:
            return Plan(FOLLOW, 0, in_call(step, frames), in_call(step, instruction), None, self)

        return lambda step: self._recorder.decorate(step, plan)

    def _site_number(self, serial: int, key: Any, position: Any, instruction: Any) -> int:
        known = (
            serial,
            position if type(position) is int else (self._value_number(position).number,),
        )
        if known not in self._sites:
            if len(self._sites) >= _MOST_SITES:
                self._sites.clear()
            self._sites[known] = self._site_of(key, position) if serial else Site()
        site = self._sites[known]
        if instruction is not None:
            text = instruction.name if isinstance(instruction, Enum) else str(instruction)
            site = attrs.evolve(site, instruction=text)
        return self._recorder.site_number(site)

    def _site_of(self, key: Any, position: Any) -> Site:
        if self._site is None or position is None:
            return position if isinstance(position, Site) else Site(position)
        found = self._site(key, position)
        site = found if isinstance(found, Site) else Site(found)
        is_offset = isinstance(position, int) and site.address is None
        return attrs.evolve(site, address=position) if is_offset else site


class HookedStack(GuestStack):
    """A GuestStack for `run`, which puts calls of these hooks into the VM's source."""

    def hooks(self) -> tuple[Callable[..., None], Callable[..., None], Callable[..., None]]:
        """Returns the hooks for a step's start, a loop's end, and a frame that gets a routine."""
        return self._begin_step, self._end_step, self._reuse

    def read_keys_once(self) -> None:
        """A frame keeps the key that it had when it appeared."""
        self._reads_key_once = True

    def activity(self) -> tuple[int, int]:
        """Returns the number of steps, and how often the frames changed."""
        return self._steps, self._moves
