"""No time is invented, whatever the clock and the order of events."""

import ctypes
import dataclasses
import io
import os
import subprocess
import threading
import time
import types

import pytest

import formats
from tests.support import run_script, tool, tree, trees
from tracer import CycleClock, GuestCpu, Profiler


def totals(profiler, now=None):
    return {thread.name: thread.total_time for thread in profiler.snapshot(now).threads}


def test_a_reading_just_behind_another_threads_is_no_wrap():
    profiler = Profiler(CycleClock(1000, bits=16))
    cpu, ppu = profiler.measure_thread("cpu"), profiler.measure_thread("ppu")
    cpu.enter("x", 100), ppu.enter("y", 100), cpu.exit(200), ppu.exit(199)
    cpu.enter("x", 300), ppu.enter("y", 300), cpu.exit(400), ppu.exit(290)
    assert totals(profiler) == {"cpu": 200, "ppu": 99}
    assert profiler.snapshot().notices == {"clock_stepped_back": 1}


def test_a_lone_thread_gets_the_whole_wrap():
    profiler = Profiler(CycleClock(1000, bits=16))
    profiler.enter("f", 100), profiler.vsync(99), profiler.exit(98)
    assert tree(profiler) == {"f": (1, 2 * 65_535, 2 * 65_535)}


def test_a_reading_that_another_thread_overtakes_is_no_wrap():
    cycles, stalled = 0, []

    def read():
        nonlocal cycles
        reading = cycles & 0xFF
        if stalled and stalled.pop():  # This thread loses the GIL, with its reading in hand.
            for _ in range(3):
                cycles += 50
                main.sleep(cycles & 0xFF)
        return reading

    profiler = Profiler(CycleClock(1000, read, bits=8))
    main = profiler.measure_thread("main")
    main.enter("run")
    stalled.append(True)
    profiler.enter("mix"), profiler.exit(), main.exit()
    assert totals(profiler)["main"] == 150


@pytest.mark.parametrize("late", ["call", "interrupt", "halt", "vsync"])
def test_a_late_event_adds_no_time(late):
    profiler = Profiler(CycleClock(1000))
    cpu = GuestCpu(profiler)
    cpu.call(0x10, 0xFF, 100) if late == "vsync" else profiler.vsync(100)
    {
        "call": lambda: cpu.call(0x20, 0xFF, 90),
        "interrupt": lambda: (cpu.interrupt(1, 0x30, 90), cpu.end_interrupt(95)),
        "halt": lambda: cpu.halt(90),
        "vsync": lambda: profiler.vsync(90),
    }[late]()
    assert sum(totals(profiler, 200).values()) == 200


def test_a_clock_that_is_set_back_goes_on_from_there(profiler):
    profiler.enter("f", 1000), profiler.vsync(1100), profiler.enter("g", 5), profiler.vsync(25)
    assert tree(profiler, 30) == {"f": (1, 125, 100), "f>g": (1, 25, 25)}
    assert profiler.snapshot().notice_examples == {"clock_stepped_back": "f"}


@pytest.mark.skipif(os.name != "posix", reason="it makes a POSIX thread")
def test_a_thread_that_c_code_made_is_one_thread(tmp_path):
    (tmp_path / "a.c").write_text("""#include <pthread.h>
        static void *run(void *f) { for (int i = 0; i < 500; i++) ((void (*)(void))f)(); return 0; }
        void go(void *f) { pthread_t t; pthread_create(&t, 0, run, f); pthread_join(t, 0); }""")
    compiler = [tool("gcc", "gcc"), "-shared", "-fPIC", "-pthread", "a.c", "-o", "a.so"]
    subprocess.run(compiler, cwd=tmp_path, check=True)
    profiler, listed = Profiler(max_nodes=10), threading.enumerate()
    ctypes.CDLL(tmp_path / "a.so").go(ctypes.CFUNCTYPE(None)(profiler.trace(lambda: None)))
    assert tree(profiler)["<lambda>"][0] == 500 and threading.enumerate() == listed


def test_a_generator_begun_while_stopped_is_recorded_from_the_start(clock, profiler):
    @profiler.trace
    def cpu():
        while True:
            yield clock.advance(10)

    profiler.stop(), next(running := cpu()), profiler.start()
    for _ in range(100):
        next(running)
    assert tree(profiler) == {"cpu": (0, 1000, 1000)}


@pytest.mark.parametrize("wrap", [lambda op: op, lambda op: (op,)])
def test_a_key_that_changes_is_asked_again(profiler, wrap):
    op = dataclasses.make_dataclass("Op", ["name"], unsafe_hash=True)("")
    run, key = profiler.dispatch("key", name=lambda _: op.name)(lambda key: None), wrap(op)
    for op.name in ("lda", "sta", "jmp", "lda"):
        run(key)
    assert tree(profiler) == {"lda": (2, 0, 0), "sta": (1, 0, 0), "jmp": (1, 0, 0)}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_forks_first_video_frame_begins_at_the_fork():
    source = """
        import os, tracer
        profiler = tracer.Profiler(clock := tracer.CycleClock(1000))
        profiler.enter("main"), clock.advance(5000), profiler.vsync()
        if os.fork():
            os.wait()
        else:
            clock.advance(100), profiler.vsync()
            print(profiler.snapshot().video_frames.work, profiler.snapshot().duration)
    """
    assert run_script(source) == "(100,) 100\n"


def test_a_unit_of_time_has_its_own_rate(tmp_path):
    with pytest.warns(UserWarning, match="hz=1000 is ignored"):
        profiler = Profiler(CycleClock(1000, unit="us"))
    profiler.enter("f", 0), profiler.exit(1000), profiler.save(tmp_path / "a.nps")
    assert formats.load(tmp_path / "a.nps").threads[0].total_time == 1000


def test_a_clock_without_a_rate_is_never_shown_as_seconds(tmp_path):
    profiler = Profiler(CycleClock(None, unit="gas"))
    profiler.enter("transfer", 0), profiler.exit(21_000), profiler.save(tmp_path / "a.guestprof")
    profiler.dump(table := io.StringIO(), "table")
    assert table.getvalue().startswith("21,000 gas in 1 thread\n")
    assert formats.load(tmp_path / "a.guestprof").ticks_per_second is None


def test_the_cpu_clock_is_each_os_threads_own():
    profiler = Profiler("cpu")
    guest = profiler.measure_thread("guest")

    def burn():
        end = time.thread_time() + 0.05
        while time.thread_time() < end:
            pass

    burn(), guest.enter("moved"), profiler.enter("wait")
    work = threading.Thread(target=lambda: (profiler.trace(burn)(), guest.exit()), name="worker")
    work.start(), work.join(), time.sleep(0.05)
    found = totals(profiler)
    assert found["worker"] > 0.03e9 > found["MainThread"] and found["guest"] == 0
    assert not profiler.snapshot().notices and trees(profiler)["guest"]["moved"][0] == 1


def test_the_duration_is_the_time_that_passed_while_recording(clock, profiler):
    clock.advance(10), profiler.enter("f"), clock.advance(5), profiler.exit(), profiler.stop()
    clock.advance(1000), profiler.start(), clock.advance(85)
    assert profiler.snapshot().duration == 100
    assert formats.merge([profiler.snapshot()] * 2).duration == 200
    profiler.dump(table := io.StringIO(), "table")
    assert "Recorded 5.0% of the run's 100 cycles" in table.getvalue()
    profiler.clear(), clock.advance(7)
    assert profiler.snapshot().duration == 7


@pytest.mark.parametrize("clock", ["wall", CycleClock(1)])
def test_the_duration_of_given_times_begins_with_the_first(clock):
    profiler = Profiler(clock)
    profiler.enter("f", 5000), profiler.exit(5100)
    assert (profiler.snapshot().duration, profiler.snapshot(5400).duration) == (100, 400)


class Slotted:
    __slots__ = ("name",)


@pytest.mark.parametrize(
    "key",
    [
        {},
        [0],
        bytearray(1),
        Slotted(),
        types.SimpleNamespace(),
        type("Plain", (), {})(),
        dataclasses.make_dataclass("Frame", ["name"])(""),
    ],
    ids=lambda key: type(key).__name__,
)
def test_a_key_that_is_reused_with_new_contents_gets_its_new_name(profiler, key):
    has_items, asked = hasattr(key, "__setitem__"), []

    def name(key):
        asked.append(key[0] if has_items else key.name)
        return str(asked[-1])

    run = profiler.dispatch("key", name=name)(lambda key: None)
    for number in (1, 2, 2, 2, 3, 1):
        key.__setitem__(0, number) if has_items else setattr(key, "name", number)
        run(key)
    assert tree(profiler) == {"1": (2, 0, 0), "2": (3, 0, 0), "3": (1, 0, 0)}
    assert asked == [1, 2, 3, 1] or type(key) is bytearray


@pytest.mark.skipif(not hasattr(time, "pthread_getcpuclockid"), reason="the system does not tell")
def test_on_the_cpu_clock_another_threads_open_call_counts_up_to_now():
    profiler, burnt, done = Profiler("cpu"), threading.Event(), threading.Event()

    @profiler.trace
    def hang():
        start = time.thread_time_ns()
        while time.thread_time_ns() < start + 20_000_000:
            pass
        burnt.set(), done.wait()

    (thread := threading.Thread(target=hang)).start(), burnt.wait()
    (frame,) = profiler.snapshot().threads[0].frames
    done.set(), thread.join()
    assert frame.max_time >= 20_000_000 and not profiler.snapshot().notices
