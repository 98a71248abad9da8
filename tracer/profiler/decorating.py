"""Wraps each kind of thing that a decorator may meet, so that it behaves as before."""

import inspect
from collections.abc import Callable
from functools import (
    WRAPPER_ASSIGNMENTS,
    cached_property,
    partial,
    partialmethod,
    singledispatchmethod,
)
from types import FunctionType, MethodType
from typing import Any, NamedTuple, Self

from tracer import engine
from tracer.engine import Forwarding
from tracer.engine.keys import COUNT, FOLLOW, LOCATE, Argument, Plan

_MARK = "_guestprof"


class _Mark(NamedTuple):
    wrapper_id: int
    """functools.wraps copies a mark to wrappers that are not ours."""
    decoration: object
    again: Callable[[Any], Any]


def decorate(recorder: engine.Recorder, target: Any, plan_for: Callable[[Any], Plan]) -> Any:
    def again(inner: Any) -> Any:
        return None if inner is None else decorate(recorder, inner, plan_for)

    if isinstance(target, classmethod | staticmethod):
        return type(target)(again(target.__func__))
    if isinstance(target, property):
        accessors = target.getter(again(target.fget)).setter(again(target.fset))
        return accessors.deleter(again(target.fdel))
    if isinstance(target, cached_property):
        decorated = type(target)(again(target.func))
        decorated.attrname = target.attrname
        return decorated
    if isinstance(target, partialmethod):
        return type(target)(again(target.func), *target.args, **target.keywords)
    if isinstance(target, singledispatchmethod):
        generic = type(target)(again(target.func))
        for kind, method in target.dispatcher.registry.items():
            generic.register(kind, again(method))
        return generic
    if isinstance(target, type) or not callable(target):
        raise TypeError(f"only functions, methods and properties can be traced, not {target!r}")
    if type(target) is MethodType:  # It stays one, so that it is copied along with its object.
        plan = plan_for(target)
        key, second = (each and each.after_self() for each in (plan.key, plan.second))
        plan = plan._replace(key=key, second=second)
        return MethodType(_wrapped(recorder, target.__func__, plan, again), target.__self__)
    return _wrapped(recorder, target, plan_for(target), again)


def _wrapped(
    recorder: engine.Recorder, target: Any, plan: Plan, again: Callable[[Any], Any]
) -> Any:
    target = _without(target, decoration := (recorder, _identity(plan)))
    binds = isinstance(target, FunctionType) or (
        hasattr(type(target), "__get__") and not isinstance(target, MethodType | partial)
    )
    resumable = _resumable(recorder, target)
    if resumable and plan.kind in (LOCATE, FOLLOW):
        raise TypeError(
            f"{target!r} is a generator or coroutine function, whose call is no step;"
            " call `at` or `sync` inside it"
        )
    wrapper = engine.traced(recorder, target, plan, resumable, binds, again)
    mark = {_MARK: _Mark(id(wrapper), decoration, again)}
    # A callable object's __dict__ is its state, and a copy of that would go stale.
    own = vars(target) if isinstance(target, FunctionType) else {}
    names = {name: getattr(target, name) for name in WRAPPER_ASSIGNMENTS if hasattr(target, name)}
    vars(wrapper).update(own | mark, **names, __wrapped__=target)
    return wrapper


def _without(target: Any, decoration: object) -> Any:
    """Takes off an earlier decorator that does the same, as when a notebook's cell is run again."""
    mark = getattr(target, "__dict__", {}).get(_MARK)
    if not isinstance(mark, _Mark) or mark.wrapper_id != id(target):
        return target
    if mark.decoration == decoration:
        return target.__wrapped__
    inner = _without(target.__wrapped__, decoration)
    return target if inner is target.__wrapped__ else mark.again(inner)


def _identity(plan: Plan) -> object:
    """A key function that is defined again is the same if its code is."""
    key = plan.key and (plan.key.function or plan.key)
    if isinstance(key, FunctionType):
        cells = [repr(cell).partition(":")[2] for cell in key.__closure__ or ()]  # What each holds.
        return plan.kind, key.__code__.co_code, key.__code__.co_names, key.__code__.co_consts, cells
    if isinstance(key, Argument):
        return plan.kind, (key.position, key.keyword, key.steps)
    return plan.kind, plan.location if plan.kind == COUNT else id(key)


def _resumable(recorder: engine.Recorder, function: Any) -> Callable[[int, bool, Any], Any] | None:
    """What wraps the result of a generator, coroutine or async generator function."""
    if inspect.isasyncgenfunction(function):
        proxy: Any = _AsyncGenerator
        frame = "ag_frame"
    elif inspect.iscoroutinefunction(function):
        proxy, frame = engine.Coroutine, "cr_frame"
    elif inspect.isgeneratorfunction(function):
        proxy, frame = engine.Generator, "gi_frame"
    else:
        return None

    code = frame.replace("frame", "code")

    def wrap(location: int, counted: bool, result: Any) -> Any:
        # A function that is only marked as a coroutine function may return a Future, say.
        if not hasattr(result, code):
            return result
        awaits = frame == "gi_frame" and result.gi_code.co_flags & inspect.CO_ITERABLE_COROUTINE
        call = engine.Call(recorder, location, counted, result, frame)
        return (engine.Awaitable if awaits else proxy)(call, result)

    return wrap


class _AsyncGenerator(Forwarding):
    __slots__ = ("__weakref__", "_call")

    def __init__(self, call: engine.Call, generator: Any) -> None:
        super().__init__(generator)
        self._call = call

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Any:
        return engine.Awaitable(self._call, self._inner.__anext__())

    def asend(self, value: object, /) -> Any:
        return engine.Awaitable(self._call, self._inner.asend(value))

    def athrow(self, *exception: object) -> Any:
        return engine.Awaitable(self._call, self._inner.athrow(*exception))

    def aclose(self) -> Any:
        return engine.Awaitable(self._call, self._inner.aclose())
