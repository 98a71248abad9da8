"""The profiler never harms the program that it watches, and its counts stay exact."""

import gc
import signal
import sys
import threading
import tracemalloc
import weakref
from functools import partial

import greenlet
import pytest

import formats
import tracer
from tests.support import run_script, tree, trees
from tracer import CycleClock, Profiler


def calls(profiler):
    return {spot.location.method: spot.calls for spot in formats.hot_spots(profiler.snapshot())}


def growth(job, warm_up):
    """Bytes that `job` leaves behind."""

    def measure():
        # CPython's attribute cache keeps up to 4,096 names, which would look like a leak.
        (sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache)()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        warm_up()
        before = measure()
        job()
        return abs(measure() - before)
    finally:
        tracemalloc.stop()


def exercise(profiler):
    """Gives a function that makes ten calls, by every way there is."""

    @profiler.trace
    def fail(argument):
        raise KeyError

    @profiler.trace
    def numbers():
        yield

    keyed = profiler.dispatch("key")(lambda key: key)
    unknown = profiler.dispatch("key.absent")(lambda key: key)
    cpu = tracer.GuestCpu(profiler, symbols={1: "a", 2: "b"})

    def ten_calls(argument="key"):
        profiler.enter(argument)
        with profiler.zone(argument):
            keyed(argument), keyed(key=argument), unknown(argument), list(numbers())
        profiler.exit()
        try:
            fail(argument)
        except KeyError:
            cpu.call(1, 100)
        cpu.jump(2, 98)
        cpu.call(1, 98)
        cpu.ret(0, 98)
        cpu.ret(0, 100)

    return ten_calls


def repeat(function, times):
    return lambda: all(function() is None for _ in range(times))


def test_ten_million_calls_leak_nothing():
    profiler, rounds = Profiler(), 1_000_000
    key = "".join(["k", "ey"])  # From Python 3.12, None and a literal have no count to lose.
    ten_calls = partial(exercise(profiler), key)
    counted = key, profiler._recorder, profiler._recorder.os_threads.own(), None
    repeat(ten_calls, 100)()
    gc.collect()
    before = sys.getallocatedblocks(), *map(sys.getrefcount, counted)
    repeat(ten_calls, rounds)()
    gc.collect()
    after = sys.getallocatedblocks(), *map(sys.getrefcount, counted)
    assert all(abs(b - a) < 200 for a, b in zip(before, after, strict=True))
    assert growth(repeat(ten_calls, rounds // 100), repeat(ten_calls, 100)) < 4000
    assert sum(map(sum, (thread.calls for thread in profiler.snapshot().threads))) == 1 + 10 * (
        rounds + rounds // 100 + 200
    )


def test_ten_thousand_short_threads_leave_only_their_trees():
    profiler, count = Profiler(), 10_000
    work = profiler.trace(lambda: None)

    def one_thread():
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()

    assert growth(repeat(one_thread, count), one_thread) < 500 * count
    assert len(profiler.snapshot().threads) == calls(profiler)["<lambda>"] == count + 1
    assert not profiler._recorder.os_threads.by_ident


def test_a_thousand_profilers_made_and_dropped_leave_nothing():
    made = weakref.WeakSet()

    def one_profiler():
        made.add(profiler := Profiler(CycleClock(1, lambda: 0), timeline=100))
        exercise(profiler)()
        profiler.snapshot()

    assert growth(repeat(one_profiler, 1000), repeat(one_profiler, 300)) < 20_000
    assert not made


def test_a_clock_that_raises_or_gives_nonsense():
    readings = iter([0, 0, "nonsense", 5])
    profiler = Profiler(CycleClock(1, lambda: next(readings)))
    work = profiler.trace(lambda: "result")
    assert [work(), work()] == ["result"] * 2
    assert tree(profiler, 5) == {"<lambda>": (2, 0, 0)}
    assert profiler.snapshot(5).notices == {"clock_failed": 2}


@pytest.mark.parametrize("failing_reading", [1, 2])
def test_ctrl_c_inside_the_clock_reaches_the_program(failing_reading):
    countdown = -1

    def read():
        nonlocal countdown
        if not (countdown := countdown - 1):
            raise KeyboardInterrupt
        return 0

    profiler = Profiler(CycleClock(1, read))
    countdown = failing_reading
    with pytest.raises(KeyboardInterrupt):
        profiler.trace(lambda: None)()
    with pytest.raises(tracer.TraceError):
        profiler.exit()


def test_callbacks_that_come_back_into_the_profiler():
    profiler = None

    def meddle(*_):
        if profiler:
            with profiler.zone("callback"):
                profiler.snapshot()
        return 0

    profiler = Profiler(CycleClock(1, meddle))
    invoke = profiler.dispatch(meddle, name=lambda key: str(meddle()))(lambda: "result")
    assert [invoke() for _ in range(10)] == ["result"] * 10
    assert calls(profiler)["0"] == 10 and not profiler.snapshot().notices


def test_a_name_callback_that_clears_the_profiler_and_floods_the_cache(profiler):
    def name(key):
        if key == "first":
            profiler.clear()
            for number in range(70_000):
                invoke(number)
        return "flood" if key != "first" else key

    invoke = profiler.dispatch("key", name)(lambda key: None)
    invoke("first")
    invoke("first")
    assert calls(profiler) == {"first": 2, "flood": 70_000}


def test_signals_and_finalizers_that_record_inside_a_hook():
    profiler, interruptions = Profiler(timeline=True), []
    interruption = profiler.trace(interruptions.append)
    work = profiler.dispatch("number", name=lambda number: "work")(lambda number: Garbage())

    class Garbage:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            interruption("finalizer")

    previous = signal.signal(signal.SIGALRM, lambda *_: interruption("signal")), gc.get_threshold()
    gc.set_threshold(5)
    signal.setitimer(signal.ITIMER_REAL, 3e-4, 3e-4)
    try:
        count = 0
        while count < 5000 or interruptions.count("signal") < 300:
            count += len([work(count + number) and None for number in range(1000)])
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous[0])
        gc.set_threshold(*previous[1])
    gc.collect()
    assert calls(profiler) == {"work": count, "append": len(interruptions)}
    snapshot = profiler.snapshot()
    assert snapshot.timeline.trees()[0].total_time == snapshot.threads[0].total_time
    assert not snapshot.notices


@pytest.mark.parametrize("followed", [False, True])
def test_greenlets(clock, profiler, followed):
    main = greenlet.getcurrent()

    @profiler.dispatch("name")
    def task(name):
        for _ in range(3):
            clock.advance(1)
            main.switch()

    tasks = {name: greenlet.greenlet(task) for name in "ab"}
    threads = {each: profiler.measure_thread(name) for name, each in tasks.items()}
    if followed:
        greenlet.settrace(lambda event, pair: profiler.switch_to(threads.get(pair[1])))
    for _ in range(4):
        for name, each in tasks.items():
            each.switch(name)
    greenlet.settrace(None)
    assert calls(profiler) == {"a": 1, "b": 1}
    assert sum(thread.total_time for thread in profiler.snapshot().threads) == 6
    assert not followed or trees(profiler) == {"a": {"a": (1, 3, 3)}, "b": {"b": (1, 3, 3)}}


def test_eight_threads_record_while_another_takes_snapshots():
    profiler, count = Profiler(timeline=True), 20_000
    inner = profiler.dispatch("n", name=lambda n: "inner")(lambda n: None)
    outer = profiler.trace(lambda: [inner(n) for n in range(count)])
    threads = [threading.Thread(target=outer) for _ in range(8)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            for each in profiler.snapshot().threads:
                assert min(each.self_times, default=0) >= 0 and max(each.depths, default=0) <= 2
    finally:
        sys.setswitchinterval(interval)
    assert calls(profiler) == {"<lambda>": 8, "inner": 8 * count}
    assert not profiler.snapshot().notices


def test_a_forked_child_starts_with_its_own_empty_figures():
    source = """
        import os, threading, warnings, tracer
        from tests.support import trees
        warnings.simplefilter("ignore", DeprecationWarning)
        clock = tracer.CycleClock(1)
        profiler = tracer.Profiler(clock, timeline=True)
        work = profiler.trace(clock.advance)
        busy = profiler.trace(lambda: [profiler.snapshot() for _ in iter(int, 1)])
        threading.Thread(target=busy, daemon=True, name="busy").start()

        @profiler.trace
        def fork():
            profiler.enter("inherited")
            child = os.fork()
            profiler.exit()
            return child

        for _ in range(1000):
            work(1)
        if fork():
            os.wait()
            print(trees(profiler)["MainThread"]["advance"], flush=True)
        else:
            for _ in range(10):
                work(1)
            print(trees(profiler), profiler.snapshot().notices, flush=True)
        os._exit(0)
    """
    child = "{'MainThread': {'advance': (10, 10, 10)}} {}"
    assert run_script(source) == f"{child}\n(1000, 1000, 1000)\n"


def test_exit_with_daemon_threads_still_tracing(tmp_path):
    source = """
        import sys, threading, time, tracer
        profiler = tracer.Profiler(capture=sys.argv[1])
        step = profiler.trace(lambda: time.sleep(0))

        @profiler.trace
        def forever():
            while True:
                step()

        for _ in range(4):
            threading.Thread(target=forever, daemon=True).start()
        while len(profiler.snapshot().threads) < 4:
            time.sleep(0.05)
        sys.exit(3)
    """
    run_script(source, tmp_path / "run.guestprof", status=3)
    snapshot = formats.load(tmp_path / "run.guestprof")
    assert len(snapshot.threads) == 4 and not snapshot.notices


@pytest.mark.parametrize("start", ["Profiler(capture=sys.argv[1])", "StackSampler().__enter__()"])
def test_our_threads_leave_signals_to_the_program(start, tmp_path):
    source = f"""
        import os, signal, sys, time, tracer
        running = tracer.{start}
        print(signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]))
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.1)
        print(signal.sigwait([signal.SIGTERM]).name)
    """
    assert run_script(source, tmp_path / "run.guestprof") == "set()\nSIGTERM\n"


def test_failed_allocation_loses_only_calls_that_it_counts():
    source = """
        import _testcapi, tracer

        def nest(depth):
            profiler.enter("hook")
            if depth:
                traced(depth - 1)
            profiler.exit()

        losses = 0
        for failing in range(60):
            profiler = tracer.Profiler(timeline=16)
            traced = profiler.trace(nest)
            profiler.enter("hook"), profiler.exit(), nest(0)
            _testcapi.set_nomemory(failing, failing + 3)
            try:
                traced(100)
            except MemoryError:  # From the interpreter's own frames.
                continue
            finally:
                _testcapi.remove_mem_hooks()
            snapshot = profiler.snapshot()
            lost = snapshot.notices.get("calls_lost", 0)
            assert sum(snapshot.threads[0].calls) + lost == 2 + 2 * 101
            assert profiler._recorder.os_threads.own().depth == 0
            losses += lost
        print(losses > 0)
    """
    pytest.importorskip("_testcapi", reason="this Python was built without its test modules")
    assert run_script(source) == "True\n"
