import gc
import queue
import selectors
import socket
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import formats
import tracer
from tests.support import paths
from tests.workloads import heavy, light, split_time
from tracer import StackSampler
from tracer.samplers.stacks import aggregator, at_boundary

pytestmark = pytest.mark.usefixtures("source")


def sample(sampler, count=5):
    """Keeps busy until `count` more samples have been taken."""
    goal = (taken := sampler.overview().taken) + count
    while taken < goal:
        before, deadline = taken, time.monotonic() + 60
        while (taken := sampler.overview().taken) == before:
            assert time.monotonic() < deadline, "the sampler has stopped"
            heavy(20_000)


def descend(depth, action):
    return descend(depth - 1, action) if depth else action()


def main_tree(sampler):
    [thread] = sampler.snapshot("MainThread").threads
    return thread


@pytest.mark.flaky(reruns=2)
def test_a_busy_thread_is_split_as_it_spent_its_time():
    with StackSampler(rate=2000) as sampler:
        truth = split_time(heavy, light, count=250_000, seconds=2)
    spots = {row.location.method: row.self_time for row in formats.hot_spots(sampler.snapshot())}
    assert spots["heavy"] / (spots["heavy"] + spots["light"]) == pytest.approx(truth, abs=0.03)


def test_the_tree_adds_up_to_the_overview():
    began = time.perf_counter()
    with StackSampler(rate=500) as sampler:
        sample(sampler, 30)
    periods = (time.perf_counter() - began) * 500  # Starting and stopping take some too.
    overview, snapshot, tree = sampler.overview(), sampler.snapshot(), main_tree(sampler)
    assert overview.due == overview.taken + overview.missed
    assert overview.due == pytest.approx(overview.duration * 500, abs=1)
    assert overview.rate == overview.taken / overview.duration
    assert snapshot.sampled and snapshot.notices.get("samples_missed", 0) == overview.missed
    assert sum(frame.calls for frame in tree.frames) == overview.taken
    assert overview.taken <= tree.total_time / 2_000_000 <= periods + 1
    assert not any("guestprof" in thread.name for thread in snapshot.threads)
    leaves = formats.callers(sampler.snapshot("MainThread")).threads[0].frames
    assert "tests.workloads.heavy" in [str(frame.location) for frame in leaves]


@pytest.mark.flaky(reruns=2)
def test_a_decoder_is_blamed_and_not_the_function_after_it():
    cases = "".join(f"    if op == {op}: return {op}\n" for op in range(300))
    exec(f"def decode(op):\n{cases}def empty(): pass", names := {"__name__": "vm"})
    with StackSampler(rate=2000) as sampler:
        while sampler.overview().taken < 500:
            for _ in range(10_000):
                names["decode"](299), names["empty"]()
    snapshot = sampler.snapshot("MainThread")
    times = {str(spot.location): spot.self_time for spot in formats.hot_spots(snapshot)}
    assert times["vm.decode"] > 0.6 * sum(times.values())
    assert "samples_biased" not in snapshot.notices


@pytest.mark.flaky(reruns=2)
def test_a_new_thread_is_true_by_function_too():
    cases = "".join(f"    if op == {op}: return {op}\n" for op in range(300))
    exec(f"def decode(op):\n{cases}def empty(): pass", names := {"__name__": "vm"})

    def run():
        for _ in range(100_000):
            names["decode"](299), names["empty"]()

    with StackSampler() as sampler:
        (thread := threading.Thread(target=run, name="vm")).start()
        thread.join()
    times = {str(s.location): s.self_time for s in formats.hot_spots(sampler.snapshot("vm"))}
    assert times["vm.decode"] > 0.6 * sum(times.values())


def test_another_profiler_keeps_its_hook(source):
    def other(frame, event, argument):
        pass

    sys.setprofile(other)
    try:
        with StackSampler() as sampler:
            sample(sampler)
        assert sys.getprofile() is other
    finally:
        sys.setprofile(None)
    in_the_way = source == "at_boundary" and sys.version_info < (3, 12)
    assert ("samples_biased" in sampler.snapshot().notices) == in_the_way


@pytest.mark.flaky(reruns=2)
def test_lines_are_sites_that_sum_to_their_function(source):
    def execute(op, depth):
        if depth:
            return execute(op, depth - 1)
        match op:
            case "quick":
                return light(3_000)
            case "slow":
                return sum(range(300_000))

    with StackSampler() as sampler:
        while sampler.overview().taken < 100:
            execute("quick", 2), execute("slow", 2)
    snapshot = sampler.snapshot("MainThread")
    [spot] = [spot for spot in formats.hot_spots(snapshot) if spot.location.method == "execute"]
    rows = [row for row in snapshot.threads[0].sites if row.location == spot.location]
    slowest = max(rows, key=lambda row: row.time)
    assert (slowest.site.line, slowest.callee) == (execute.__code__.co_firstlineno + 7, None)
    listed = [row for row in formats.sites(snapshot) if row.location == spot.location]
    assert sum(row.self_time for row in listed) == spot.self_time
    assert sum(row.total_time for row in listed) == spot.total_time
    assert source == "at_boundary" or all(row.site.line for row in listed)


def test_code_that_is_freed_at_once_keeps_its_own_name_and_line():
    with StackSampler(rate=5000) as sampler:
        for n in range(300):
            source = "\n" * (n % 2) + f"def block_{n}(): return sum(range(20_000))"
            exec(f"{source}\nblock_{n}()", names := {"__name__": f"jit{n}"})
            del names[f"block_{n}"]
    found = [s.location for s in formats.hot_spots(sampler.snapshot())]
    blocks = [(at, int(at.method[6:])) for at in found if at.method.startswith("block_")]
    assert len(blocks) > 3
    assert all((at.class_name, at.line) == (f"jit{n}", n % 2 + 1) for at, n in blocks)


@pytest.mark.flaky(reruns=2)
def test_our_own_work_is_not_the_programs():
    profiler = tracer.Profiler()
    for number in range(3000):
        profiler.enter(str(number)), profiler.exit()
    with StackSampler() as sampler:
        while sampler.overview().taken < 50:
            formats.hot_spots(profiler.snapshot())
    tree = main_tree(sampler)
    assert paths(tree)["<guestprof>"].total_time > 0.8 * tree.total_time


@pytest.mark.flaky(reruns=2)
def test_a_call_that_holds_the_gil_is_charged_its_whole_time(source):
    def hog():
        return sum(range(10_000_000))

    with StackSampler() as sampler:
        start = time.monotonic_ns()
        hog()
        spent = time.monotonic_ns() - start
    [frame] = [frame for frame in main_tree(sampler).walk() if frame.location.method == "hog"]
    assert frame.total_time > spent / 2
    assert source == "at_tick" or sampler.overview().missed > frame.calls


def test_paused_time_does_not_count_and_clear_forgets():
    sampler = StackSampler()
    with sampler:
        sample(sampler)
    first = sampler.overview()
    time.sleep(0.05)
    assert sampler.overview() == first
    start = time.monotonic()
    with sampler:
        sample(sampler)
    assert 0 < sampler.overview().duration - first.duration <= time.monotonic() - start
    assert sampler.overview().taken >= first.taken + 5
    sampler.clear()
    assert (sampler.overview(), sampler.threads()) == ((0, 0, 0, 0, 0), [])
    with sampler:
        sample(sampler)
        sampler.clear()
        sample(sampler)
    assert sampler.threads()[0].samples == sampler.overview().taken


@pytest.mark.flaky(reruns=2)
def test_waiting_threads_are_idle():
    done, jobs, (near, far) = threading.Event(), queue.Queue(), socket.socketpair()
    selector = selectors.DefaultSelector()
    selector.register(near, selectors.EVENT_READ)
    lock, vblank = threading.Lock(), queue.SimpleQueue()
    lock.acquire()

    def naps():
        nap = 0.2
        while not done.is_set():
            time.sleep(min(nap, 1))

    def blocked():
        with lock:
            pass

    def wait_for_vblank():
        vblank.get()

    waits = {
        "event": done.wait,
        "queue": jobs.get,
        "select": selector.select,
        "socket": lambda: near.recv(1, socket.MSG_PEEK),
        "sleep": naps,
        "join": lambda: threads[0].join(),
        "with": blocked,
        "named": wait_for_vblank,
    }
    threads = [
        threading.Thread(target=wait, name=name, daemon=True) for name, wait in waits.items()
    ]
    for thread in threads:
        thread.start()
    with ThreadPoolExecutor(thread_name_prefix="pool") as pool, near, far, selector:
        pool.submit(time.sleep, 0.1).result()
        with StackSampler(idle=["wait_for_vblank"]) as sampler, StackSampler() as plain:
            sample(sampler, 50)
            sample(plain)
        vblank.put(0)
        for release in (done.set, lock.release, lambda: jobs.put(0), lambda: far.send(b"x")):
            release()
        for thread in threads:
            thread.join()
    busy = {thread.name: thread.busy for thread in sampler.threads()}
    assert {name for name in [*waits, "pool_0"] if busy[name] > 0.2} == set()
    assert {thread.name: thread.busy for thread in plain.threads()}["named"] == 1
    [asleep] = sampler.snapshot("queue").threads
    assert asleep.total_time > 0 == asleep.total_cpu_time


def test_work_in_the_arguments_of_a_wait_is_busy():
    def work():
        time.sleep(0 * sum(range(5_000_000)))

    with StackSampler() as sampler:
        work()
    [frame] = [frame for frame in main_tree(sampler).walk() if frame.location.method == "work"]
    assert frame.total_cpu_time > 0


def test_threads_that_reuse_an_ident_stay_apart_and_keep_their_names():
    names = [f"worker {number}" for number in range(10)]
    with StackSampler() as sampler:
        for name in names:
            thread = threading.Thread(target=sample, args=(sampler, 2), name=name)
            thread.start()
            thread.join()
    assert [thread.name for thread in sampler.threads() if thread.name in names] == names


def test_stacks_past_depth_1024_are_cut_at_the_inner_end():
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(3000)
    try:
        with StackSampler(rate=200) as sampler:
            descend(1100, lambda: sample(sampler, 30))  # A few land in `overview`, as our work.
    finally:
        sys.setrecursionlimit(limit)
    deepest = max(main_tree(sampler).walk(), key=lambda frame: frame.depth)
    assert (deepest.depth, deepest.location.method) == (1025, "<deeper>")
    assert sampler.snapshot().notices["stacks_cut"] == deepest.calls >= 5


def test_memory_follows_distinct_stacks_not_time(source):
    with StackSampler(rate=10_000) as sampler:
        sample(sampler, 100)
        tracemalloc.start()
        try:
            sample(sampler, 3000 if source == "at_tick" else 200)
            sampler.stop()  # This takes in the samples that were still waiting.
            used, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert used < 400_000  # Stacks of pytest's depth, if all were kept, would take twice that.


def test_past_the_caps_time_is_kept(monkeypatch):
    monkeypatch.setattr("tracer.samplers.stacks.frames.MAX_NODES", 0)
    monkeypatch.setattr(aggregator, "MAX_PENDING", 0)
    monkeypatch.setattr(at_boundary, "_CACHED_POSITIONS", 0)
    with StackSampler() as sampler:
        sample(sampler)
    assert paths(main_tree(sampler))["<other>"].calls == sampler.overview().taken
    assert sampler.snapshot().notices["nodes_folded"] >= sampler.overview().taken


def test_two_samplers_leave_no_hook_and_no_setting_behind():
    slow, fast = StackSampler(rate=100), StackSampler(rate=1000)
    gc.disable()
    try:
        slow.start(), fast.start(), slow.stop()
        sample(fast)
        fast.stop()
        assert not gc.isenabled()
    finally:
        gc.enable()
    assert "samples_biased" not in fast.snapshot().notices and sys.getprofile() is None
    assert sys.version_info < (3, 12) or sys.monitoring.get_tool(4) is None


def test_misuse_is_a_clear_error():
    for rate in (9, 10_001, float("nan")):
        with pytest.raises(ValueError, match="rate must be from 10 to 10,000"):
            StackSampler(rate)
    with pytest.raises(TypeError, match="idle must hold the names"):
        StackSampler(idle=[time.sleep])
    with pytest.raises(ValueError, match="no thread named 'GPU'"):
        StackSampler().snapshot("GPU")
