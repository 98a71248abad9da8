"""The hooks, the clocks, the caps, and what start, stop, clear and snapshot do to open frames."""

import io
import pickle
import threading
import time

import attrs
import pytest

import formats
import tracer
from tests.support import figures, paths, tree, trees
from tracer import CycleClock, FrameLocation, Profiler, TraceError


def play(thread, *events):
    """Each event is (name, now) for an enter, or a time alone for an exit."""
    for event in events:
        thread.enter(*event) if isinstance(event, tuple) else thread.exit(event)


def test_times_counts_and_extremes(profiler):
    play(profiler, ("run", 0), ("step", 10), 15, ("step", 20), ("read", 21), 24, 29, 40)
    assert tree(profiler) == {
        "run": (1, 40, 26),
        "run>step": (2, 14, 11),
        "run>step>read": (1, 3, 3),
    }
    step = paths(profiler.snapshot().threads[0])["run>step"]
    assert (step.min_time, step.max_time, step.depth) == (5, 9, 2)
    assert [child.location for child in step.children] == [FrameLocation("", "read")]


def test_recursion_counts_once_in_the_flat_total(profiler):
    play(profiler, ("f", 0), ("f", 10), ("f", 20), 30, 30, 30)
    (spot,) = formats.hot_spots(profiler.snapshot())
    assert (spot.calls, spot.self_time, spot.total_time) == (3, 30, 30)


def test_sleep_is_time_but_not_cpu_time(profiler):
    play(profiler, ("run", 0), ("wait", 2))
    profiler.sleep(3)
    assert profiler.snapshot(10).threads[0].frames[0].total_cpu_time == 3
    profiler.wake(now=15)
    play(profiler, 16, 17)
    run, wait = profiler.snapshot().threads[0].walk()
    assert (run.total_time, run.total_cpu_time, run.self_cpu_time) == (17, 5, 3)
    assert (wait.self_time, wait.self_cpu_time) == (14, 2)


def test_a_string_and_an_equal_location_share_a_frame(profiler):
    for location in ("f", FrameLocation("", "f"), FrameLocation("", "f", line=1)):
        profiler.enter(location=location)
        profiler.exit()
    assert [frame.calls for frame in profiler.snapshot().threads[0].frames] == [2, 1]


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda p: p.exit(), TraceError),
        (lambda p: p.measure_thread("t").exit(), TraceError),
        (lambda p: p.enter(7), TypeError),
        (lambda p: p.enter("f", 1.5), TypeError),
        (lambda p: p.enter("f", 1 << 62), OverflowError),
        (lambda p: p.enter(), TypeError),
        (lambda p: p.enter("f", then=1), TypeError),
        (lambda p: p.exit(1, 2), TypeError),
        (lambda p: p.zone(None), TypeError),
        (lambda p: p.switch_to("main"), TraceError),
        (lambda p: p.switch_to(Profiler().measure_thread("t")), TraceError),
        (lambda p: Profiler("gpu"), ValueError),
        (lambda p: Profiler(max_depth=0), ValueError),
        (lambda p: CycleClock(0), ValueError),
        (lambda p: CycleClock(1, bits=65), ValueError),
        (lambda p: CycleClock(1, read=5), TypeError),
    ],
)
def test_misuse_raises_and_records_nothing(profiler, misuse, error):
    with pytest.raises(error):
        misuse(profiler)
    assert not any(thread.frames for thread in profiler.snapshot().threads)


def test_a_clock_that_steps_back_charges_nothing(profiler):
    profiler.enter("f", 100)
    profiler.wake(150)
    profiler.wake(20)
    profiler.exit(30)
    assert tree(profiler) == {"f": (1, 60, 60)}
    assert profiler.snapshot().notices == {"clock_stepped_back": 1}


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_a_clock_that_wraps(bits):
    profiler = Profiler(CycleClock(1000, bits=bits))
    play(profiler, ("f", (1 << bits) - 6), 4)
    assert tree(profiler) == {"f": (1, 10, 10)}
    assert not profiler.snapshot().notices


def test_a_clock_that_is_read():
    cycles = 50
    profiler = Profiler(CycleClock(2_000_000, read=lambda: cycles, unit="ops"))
    profiler.enter("f")
    cycles = 80
    snapshot = profiler.snapshot()
    assert (snapshot.unit, snapshot.ticks_per_second) == ("ops", 2_000_000)
    assert snapshot.threads[0].total_time == 30


def test_the_wall_clock_is_on_the_scale_of_monotonic_ns():
    profiler = Profiler(timeline=True)
    readings = []
    for _ in range(3000):
        before = time.monotonic_ns()
        profiler.mark("")
        readings.append((before, time.monotonic_ns()))
        time.sleep(1e-5)
    slack = 20_000 + time.get_clock_info("monotonic").resolution * 1e9
    for marker, (before, after) in zip(profiler.snapshot().timeline.markers, readings, strict=True):
        assert before - slack <= marker.time <= after + slack


def test_a_snapshot_does_not_advance_a_thread_that_is_fed_wall_times():
    profiler = Profiler()
    play(profiler, ("f", 0), ("g", 10))
    assert tree(profiler)["f"] == (1, 10, 10)
    assert tree(profiler, now=25)["f"] == (1, 25, 10)
    play(profiler, 12, 13)
    assert tree(profiler)["f"] == (1, 13, 11)
    assert not profiler.snapshot().notices


def test_calls_past_max_depth_fold_into_deeper(clock):
    profiler = Profiler(clock, max_depth=64)
    for depth in range(5000):
        profiler.enter(f"f{depth % 7}", depth)
    play(profiler, *range(5000, 10_000))
    (thread,) = profiler.snapshot().threads
    deeper, *folded = list(thread.walk())[64:]
    assert (deeper.location.method, deeper.self_time, len(folded)) == ("<deeper>", 0, 7)
    assert sum(frame.calls for frame in folded) == 5000 - 64
    assert sum(frame.self_time for frame in thread.walk()) == thread.total_time == 9999
    assert profiler.snapshot().notices == {"depth_folded": 5000 - 64}
    with pytest.raises(TraceError):
        profiler.exit()


@pytest.mark.parametrize("max_depth", [1, 3, 1000])
def test_hot_spots_and_lines_are_the_same_at_any_max_depth(clock, max_depth):
    profiler = Profiler(clock, max_depth=max_depth)
    for name in ["walk"] * 50 + ["print", "format"]:
        profiler.enter(name), profiler.at(len(name)), clock.advance(10)
    profiler.unwind(0)
    snapshot = profiler.snapshot()
    spots = [("walk", 50, 500, 520), ("print", 1, 10, 20), ("format", 1, 10, 10)]
    assert [(at.method, *rest) for at, *rest in formats.hot_spots(snapshot)[:3]] == spots
    assert [line[2:] for line in formats.hot_lines(snapshot)] == [
        (len(name), *rest) for name, *rest in spots
    ]


def test_a_call_that_is_still_open_may_be_the_longest(profiler):
    play(profiler, ("f", 0), 10, ("f", 10), ("g", 20))
    for _ in range(2):
        f, g = profiler.snapshot(1000).threads[0].walk()
        assert [(f.min_time, f.max_time), (g.min_time, g.max_time)] == [(10, 990), (None, 980)]
        profiler.stop(1000)


def test_a_routine_that_is_entered_again_has_no_shortest_or_longest_call(profiler):
    play(profiler, ("task", 0), 10)
    profiler.reenter("task", 50), profiler.exit(5000)
    (task,) = profiler.snapshot().threads[0].frames
    assert (task.calls, task.total_time, task.min_time, task.max_time) == (1, 4960, None, None)


def test_new_paths_past_max_nodes_fold_into_other(clock):
    profiler = Profiler(clock, max_nodes=2)
    play(profiler, ("a", 0), ("b", 1), 2, ("c", 2), ("d", 3), 5, 6, ("b", 6), 7, ("e", 7), 8, 8)
    assert tree(profiler) == {"a": (1, 8, 1), "a>b": (2, 2, 2), "a><other>": (3, 5, 5)}
    assert profiler.snapshot().notices == {"nodes_folded": 3}


def test_endless_new_names_stop_taking_memory(clock):
    profiler = Profiler(clock, max_nodes=10)
    for number in range(70_000):
        play(profiler, (str(number), number), number + 1)
    assert tree(profiler)["<other>"] == (69_990, 69_990, 69_990)
    assert len(profiler._recorder.locations) < 66_000


def test_a_thread_that_is_switched_from_is_paused(profiler):
    a, b = profiler.measure_thread("A"), profiler.measure_thread("B")
    profiler.switch_to(a, 0)
    profiler.enter("f", 0)
    profiler.switch_to(b, 10)
    profiler.enter("g", 10)
    profiler.switch_to(a, 60)
    profiler.switch_to(None, 65)
    assert trees(profiler, 99) == {"A": {"f": (1, 15, 15)}, "B": {"g": (1, 50, 50)}}


def test_guest_threads_accrue_independently_and_may_share_a_name(profiler):
    first, second = profiler.measure_thread("worker"), profiler.measure_thread("worker")
    first.enter("f", 0)
    second.enter("f", 5)
    profiler.exit_all(20)
    assert [(t.name, t.total_time) for t in profiler.snapshot(50).threads] == [
        ("worker", 20),
        ("worker", 15),
    ]
    assert isinstance(first, tracer.ProfiledThread)


def test_each_os_thread_keeps_its_tree_after_it_ends(profiler):
    for number in range(100):
        thread = threading.Thread(target=profiler.trace(lambda: None), name=f"t{number}")
        thread.start()
        thread.join()
    assert trees(profiler) == {f"t{n}": {"<lambda>": (1, 0, 0)} for n in range(100)}


def test_a_thread_that_ends_inside_a_frame_stops_accruing(clock, profiler):
    thread = threading.Thread(target=lambda: (profiler.enter("f"), clock.advance(3)))
    thread.start()
    thread.join()
    clock.advance(100)
    assert tree(profiler) == {"f": (1, 3, 3)}
    assert profiler.snapshot().notices == {"frames_left_open": 1}


def test_two_profilers_do_not_disturb_each_other(clock, profiler):
    other = Profiler(clock)
    inner = profiler.trace(other.trace(clock.advance))
    with other.zone("outer"):
        inner(4)
    profiler.stop()
    inner(1)
    assert tree(profiler) == {"advance": (1, 4, 4)}
    assert tree(other) == {"outer": (1, 4, 0), "outer>advance": (1, 4, 4), "advance": (1, 1, 1)}


def test_stopping_and_starting_inside_frames(profiler):
    profiler.enter("a", 0)
    profiler.stop(10)
    profiler.enter("unseen", 20)
    profiler.start(30)
    play(profiler, ("b", 31), 33, 34, 35)
    assert tree(profiler) == {"a": (1, 15, 13), "a>b": (1, 2, 2)}
    assert profiler.snapshot().threads[0].frames[0].min_time is None


def test_clear_keeps_open_frames_zeroed(profiler):
    play(profiler, ("a", 0), ("gone", 1), 2, ("b", 3))
    profiler.clear(10)
    assert tree(profiler) == {"a": (0, 0, 0), "a>b": (0, 0, 0)}
    play(profiler, 12, 15)
    assert tree(profiler) == {"a": (0, 5, 3), "a>b": (0, 2, 2)}


def test_another_thread_may_stop_clear_and_start(clock, profiler):
    def meddle():
        profiler.clear()
        clock.advance(1)
        profiler.stop()
        clock.advance(50)
        profiler.start()

    with profiler.zone("outer"):
        clock.advance(7)
        thread = threading.Thread(target=meddle)
        thread.start()
        thread.join()
        clock.advance(2)
    assert tree(profiler) == {"outer": (0, 3, 3)}


def test_close_is_final(clock):
    with Profiler(clock) as profiler:
        profiler.enter("f", 0)
        clock.advance(5)
    profiler.exit(50)
    profiler.close()
    assert tree(profiler) == {"f": (1, 5, 5)}
    with pytest.raises(TraceError, match="closed"):
        profiler.start()


def test_a_zone_may_be_kept_and_nested(clock, profiler):
    zone = profiler.zone("z")
    with zone:
        with pytest.raises(KeyError), zone:
            clock.advance(2)
            raise KeyError
        clock.advance(1)
    assert tree(profiler) == {"z": (1, 3, 1), "z>z": (1, 2, 2)}


def test_a_zone_closes_its_own_frame_whatever_happens_inside(clock, profiler):
    guest = profiler.measure_thread("guest")
    with profiler.zone("leaky"):
        profiler.enter("left open")
    with profiler.zone("emptied"):
        profiler.exit_all()
    with profiler.zone("switched"):
        profiler.switch_to(guest)
    profiler.switch_to(None)
    clock.advance(9)
    assert profiler.snapshot().threads[1].total_time == 0
    assert profiler.snapshot().notices == {"frames_left_open": 1}


def test_a_snapshot_is_a_value(profiler):
    play(profiler, ("f", 0), 4)
    snapshot = profiler.snapshot()
    assert snapshot == profiler.snapshot() == pickle.loads(pickle.dumps(snapshot))
    assert attrs.evolve(snapshot, started_ms=1) != snapshot
    assert (snapshot.timeline, snapshot.video_frames, snapshot.sampled) == (None, None, False)
    assert abs(snapshot.started_ms / 1000 - time.time()) < 600
    play(profiler, ("f", 4), 5)
    assert figures(snapshot.threads[0]) == {"f": (1, 4, 4)}


def test_dump_and_save(profiler, tmp_path, capsys):
    play(profiler.measure_thread("main"), (FrameLocation("emu/Cpu", "run", "()V"), 0), 7)
    profiler.dump()
    classic = "Profiler snapshot:\n  Thread main:\n    emu/Cpu::run:()V [n=1, t=7, s=7]\n"
    assert capsys.readouterr().out == classic
    profiler.dump(table := io.StringIO(), style="table", threshold=0)
    assert "Hot spots" in table.getvalue()
    profiler.save(tmp_path / "run.nps")
    assert formats.load(tmp_path / "run.nps").threads[0].total_time == 7000


def test_a_site_outside_all_calls_is_skipped_whatever_its_number(profiler):
    profiler.enter("f"), [profiler.at(line) for line in range(1, 9)], profiler.exit()
    for line in range(1, 9):
        profiler.at(line)
    assert profiler.snapshot().notices == {"sites_outside": 8}
