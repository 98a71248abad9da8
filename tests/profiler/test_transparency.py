"""The program behaves as it does without us."""

import asyncio
import bdb
import collections.abc
import copy
import functools
import importlib.util
import pickle
import signal
import subprocess
import sys
import types
import weakref
from textwrap import dedent

import pytest

import formats
import tracer
from tests.support import require, run_script, tree
from tracer import CycleClock, Profiler


def watchdog(*_):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # It does not even stay installed.
    raise TimeoutError


def interrupted(*_):
    signal.signal(signal.SIGINT, watchdog)
    signal.raise_signal(signal.SIGINT)


class Unhashable:
    __hash__ = interrupted


def run_with_clock(read):
    armed = []
    profiler = Profiler(CycleClock(1, lambda: read() if armed else 0))
    armed.append(True)
    try:
        profiler.trace(abs)(1)
    finally:
        armed.clear()


USERS_CODE = {
    "key": lambda p, code: p.dispatch(code)(abs)(1),
    "name": lambda p, code: p.dispatch("x", code)(abs)(1),
    "resumed": lambda p, code: p.dispatch("x", resumed=code)(abs)(1),
    "site": lambda p, code: p.locate("x", code)(abs)(1),
    "clock": lambda _, code: run_with_clock(code),
    "frame's key": lambda p, code: tracer.GuestStack(p, code).sync([1]),
    "position": lambda p, code: tracer.GuestStack(p, "real", position=code).sync([1]),
    "frames": lambda p, code: tracer.GuestStack(p, "real").follow(code)(abs)(1),
}


@pytest.mark.parametrize("where", USERS_CODE)
def test_a_signal_handlers_exception_gets_through_and_a_keys_own_does_not(where, profiler):
    def own_error(*_):
        raise TimeoutError("of the key")

    with pytest.raises(TimeoutError):
        USERS_CODE[where](profiler, interrupted)
    assert not profiler.snapshot().notices
    USERS_CODE[where](profiler, own_error)
    if where != "clock":
        assert list(profiler.snapshot().notice_examples.values()) == ["TimeoutError: of the key"]


def test_a_signal_inside_a_keys_hash_or_a_probe_gets_through(profiler):
    with pytest.raises(TimeoutError):
        profiler.dispatch("key")(lambda key: None)(Unhashable())
    ring = tracer.CycleRing(interrupted, period=10)
    with pytest.raises(TimeoutError):
        ring.advance(0), ring.advance(100)


def test_a_debugger_can_quit_inside_a_key(profiler):
    class Quitter(bdb.Bdb):
        def user_line(self, frame):
            if frame.f_code is key.__code__:
                self.set_quit()

    def key(number):
        return number

    reached = []
    Quitter().runcall(lambda: reached.append(profiler.dispatch(key)(abs)(1)))
    assert not reached and not profiler.snapshot().notices


def test_a_notice_gives_the_first_error(profiler, capsys):
    profiler.dispatch("vm.nmae")(lambda vm: None)(types.SimpleNamespace(name="f"))
    profiler.dump(style="table")
    assert "(first: AttributeError: 'types.SimpleNamespace' object has no attribute 'nmae'" in (
        capsys.readouterr().out
    )


def test_running_out_of_stack_is_not_the_keys_fault(profiler):
    def endless(key):
        return endless(key)

    profiler.dispatch(endless)(abs)(1)
    assert profiler.snapshot().notices == {"own_errors": 1}


def bump(machine):
    machine.count += 1


class Adder:
    def __init__(self, machine):
        self.machine = machine

    def __call__(self):
        bump(self.machine)


class Machine:
    def __init__(self, decorate):
        self.count = 0
        callables = self.step, functools.partial(bump, self), Adder(self)
        self.table = list(map(decorate, callables))
        self.function = decorate(bump)

    def step(self):
        bump(self)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))])
def test_a_copy_never_drives_the_original(profiler, clone):
    machine = Machine(profiler.trace)
    saved = clone(machine)
    for handler in saved.table:
        handler()
    saved.function(saved)
    assert (machine.count, saved.count) == (0, 4)
    recorded = sum(spot.calls for spot in formats.hot_spots(profiler.snapshot()))
    assert recorded == (4 if clone is copy.deepcopy else 0)
    assert copy.deepcopy([profiler])[0] is profiler


def coroutine_on_top(decorate):
    @types.coroutine
    @decorate
    def generator():
        yield
        return (yield from decorate(inner)())

    async def inner():
        return 3

    async def main():
        return await generator()

    return asyncio.run(main())


def state_of_a_callable(decorate):
    adder = decorate(Adder(None))
    adder.machine = types.SimpleNamespace(count=5)
    adder()
    count = adder.machine.count
    del adder.machine
    return count, hasattr(adder, "machine")


def descriptors(decorate):
    generic = functools.singledispatchmethod(lambda _, x: "any")
    generic.register(int, lambda _, x: "int")

    class Vm:
        by_type = decorate(generic)
        fixed = decorate(functools.partialmethod(lambda _, x, y: (x, y), 3, y=4))

    return Vm().by_type(1), Vm().by_type(""), Vm().fixed()


def weak_method(decorate):
    machine = Machine(lambda each: each)
    method = decorate(machine.step)
    return weakref.WeakMethod(method)()(), machine.count


def kinds_of_a_coroutine(decorate):
    async def idle(): ...

    (coroutine := decorate(idle)()).close()
    kinds = "Iterable", "Iterator", "Generator", "Awaitable", "Coroutine"
    return [isinstance(coroutine, getattr(collections.abc, kind)) for kind in kinds]


@pytest.mark.parametrize(
    "case", [coroutine_on_top, state_of_a_callable, descriptors, weak_method, kinds_of_a_coroutine]
)
def test_a_decorated_callable_behaves_as_before(profiler, case):
    assert case(profiler.trace) == case(lambda function: function)
    assert formats.hot_spots(profiler.snapshot())


def test_a_bound_methods_key_leaves_out_its_object(profiler):
    class Vm:
        def call(self, name): ...

    profiler.dispatch("name")(Vm().call)("f")
    profiler.dispatch(str.upper)(Vm().call)("g")
    assert list(tree(profiler)) == ["f", "G"]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")
def test_an_annotation_may_name_what_is_not_defined_yet(profiler):
    source = "class Vm:\n @profiler.dispatch('name')\n def call(self, name, caller: Vm = 0): ..."
    exec(f"{source}\nVm().call('main')", {"profiler": profiler})
    assert tree(profiler) == {"main": (1, 0, 0)}


@pytest.mark.parametrize("when", ["before", "after"])
def test_gevent(when, tmp_path):
    require(importlib.util.find_spec("gevent"), "gevent")
    source = """
        import sys
        def patch(when):
            if when == sys.argv[1]:
                __import__("gevent.monkey").monkey.patch_all()
        patch("before")
        import time, formats, tracer
        profiler = tracer.Profiler(clock := tracer.CycleClock(1), capture=sys.argv[2])
        profiler.enter("main")
        patch("after")
        import gevent
        for _ in range(1100):  # More than the recursion limit.
            tracer.Profiler().enter("dropped")
        while not formats.load(sys.argv[2]).threads:  # It never lets a greenlet run.
            pass

        @profiler.trace
        def task():
            clock.advance(1), gevent.sleep(0), clock.advance(2)

        gevent.joinall([gevent.spawn(task) for _ in range(2000)])
        profiler.exit()
        (thread,) = (snapshot := profiler.snapshot()).threads
        print([(f.location.method, f.calls, f.total_time) for f in thread.walk()], snapshot.notices)
    """
    printed = run_script(source, when, tmp_path / "run.guestprof")
    assert printed == "[('main', 1, 0), ('task', 2000, 6000)] {}\n"


def test_no_use_from_python_crashes_the_process(tmp_path):
    source = """
        import contextlib, gc, itertools, threading, warnings, tracer
        warnings.simplefilter("ignore")

        def things():
            profiler = tracer.Profiler(clock := tracer.CycleClock(1, bits=8), timeline=8)
            async def idle(): ...
            made = [clock, profiler.measure_thread("t"), profiler.zone("z"), profiler.trace(abs)]
            made += [tracer.GuestStack(profiler, "real"), profiler]
            made += [tracer.GuestCpu(profiler, architecture="z80", read=lambda _: 0, sites=True)]
            made += [profiler.trace(idle)(), tracer.CycleRing(tracer.GuestState)]
            for kind in [type(each) for each in made]:
                with contextlib.suppress(Exception):
                    made.append(kind.__new__(kind))
            return made

        junk = [(), (None,), (-1,), (1 << 70,), ("x",), ([1],), (1, 2), (1, 2, 3), (0, None, None)]
        for index, thing in enumerate(things()):
            for name in dir(type(thing)):
                if name in ("save", "write_csv", "dump", "__class__"):
                    continue
                subject = things()[index]
                for arguments in junk:
                    with contextlib.suppress(Exception):
                        getattr(subject, name)(*arguments)
                for change in (lambda: setattr(subject, name, 1), lambda: delattr(subject, name)):
                    with contextlib.suppress(Exception):
                        change()
                    uses = "enter call step sync advance at snapshot __enter__".split()
                    for use, arguments in itertools.product(uses, junk[:3] + junk[5:8]):
                        with contextlib.suppress(Exception):
                            getattr(subject, use)(*arguments)

        def nest():
            profiler, wrapped = tracer.Profiler(), abs
            for _ in range(2000):
                wrapped = tracer.engine.traced(profiler, wrapped, plan, None, False, abs)
            for use in (lambda: wrapped(1), lambda: wrapped.absent):
                with contextlib.suppress(RecursionError, AttributeError):
                    use()

        plan = tracer.engine.keys.Plan(0, 2)
        threading.stack_size(1 << 18)
        (small := threading.Thread(target=nest)).start(), small.join(), gc.collect()
        print("survived")
    """
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", dedent(source)],
        capture_output=True,
        text=True,
        timeout=100,
        cwd=tmp_path,  # Some methods take "x" for a path.
    )
    assert done.stdout == "survived\n", done.stderr[-2000:]
