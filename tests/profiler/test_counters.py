"""Counters beside time. One that counts each tick must give the figures that time has."""

import io
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import formats
import tracer

NAMES = st.sampled_from("fgh")
EVENTS = st.one_of(
    st.tuples(st.sampled_from(["enter", "enter", "tail_call", "reenter"]), NAMES),
    st.tuples(st.just("at"), st.sampled_from([1, 2, formats.Site(instruction="add")])),
    st.tuples(st.just("unwind"), st.integers(0, 3)),
    st.tuples(st.just("switch_to"), st.integers(0, 1)),
    st.tuples(st.sampled_from(["exit", "exit", "stop", "start", "clear", "snapshot"])),
)
VIEWS = [
    lambda snapshot: snapshot,
    formats.merge_threads,
    formats.fold_recursion,
    lambda snapshot: formats.merge([snapshot, snapshot]),
    lambda snapshot: formats.prune(snapshot, 20),
]


def figures(snapshot):
    sites = [
        {(*row[:3], *row[4:]) for row in tree.sites if any(row[4:])} for tree in snapshot.threads
    ]
    return [(tree.locations, tree.calls, tree.self_times) for tree in snapshot.threads], sites


@given(st.lists(st.tuples(EVENTS, st.integers(0, 9)), max_size=60), st.sampled_from(VIEWS))
def test_a_counter_of_ticks_equals_time(events, view):
    profiler = tracer.Profiler(clock := tracer.CycleClock(1000), max_depth=5)
    threads, runs = [profiler.measure_thread(name) for name in "ab"], True
    profiler.switch_to(threads[0])
    profiler.count("ticks", 0)
    for (verb, *arguments), ticks in events:
        if profiler.depth or verb not in ("exit", "tail_call"):
            getattr(profiler, verb)(
                *([threads[arguments[0]]] if verb == "switch_to" else arguments)
            )
        clock.advance(ticks)
        runs = {"stop": False, "start": True}.get(verb, runs)
        if profiler.depth and runs:
            profiler.count("ticks", ticks)
    snapshot = view(profiler.snapshot())
    if not any(at.method == "<top level>" for tree in snapshot.threads for at in tree.locations):
        assert figures(formats.by_counter(snapshot, "ticks")) == figures(snapshot)
    formats.save(snapshot, stream := io.BytesIO(), "capture")
    assert formats.load(io.BytesIO(stream.getvalue())).threads == snapshot.threads


def test_a_count_outside_all_calls_is_kept(profiler):
    profiler.count("gas", 21_000)
    with profiler.zone("transfer"):
        profiler.count("gas", amount=3)
        profiler.count("gas")
    worker = threading.Thread(target=profiler.count, args=["bytes", 8])
    worker.start()
    worker.join()
    snapshot = profiler.snapshot()
    assert snapshot.counters == ("bytes", "gas")
    gas, allocated = (formats.hot_spots(formats.by_counter(snapshot, n)) for n in ("gas", "bytes"))
    assert [(str(row.location), *row[1:3]) for row in gas] == [
        ("<top level>", 0, 21_000),
        ("transfer", 1, 4),
    ]
    assert allocated[0].self_time == 8


def test_a_streamed_capture_has_them_while_calls_are_open(clock, tmp_path):
    with tracer.Profiler(clock, capture=tmp_path / "a.guestprof") as profiler:
        profiler.enter("main")
        profiler.at(7)
        profiler.enter("add")
        profiler.count("gas", 3)
    (line,) = formats.hot_lines(formats.by_counter(formats.load(tmp_path / "a.guestprof"), "gas"))
    assert (line.line, line.self_time, line.total_time) == (7, 0, 3)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [((1,), TypeError), (("",), ValueError), (("gas", -1), ValueError), (("gas", 1.5), TypeError)],
)
def test_a_bad_count_is_refused(profiler, arguments, error):
    with pytest.raises(error):
        profiler.count(*arguments)


def test_the_limits_are_kept(profiler):
    for number in range(64):
        profiler.count(f"c{number}", 1 << 62)
    profiler.count("c0", 1 << 200)
    with pytest.raises(ValueError, match="at most 64 counters"):
        profiler.count("one more")
    snapshot = profiler.snapshot()
    assert snapshot.notices == {"counts_too_large": 1}
    assert formats.by_counter(snapshot, "c0").threads[0].total_time == 1 << 62
    with pytest.raises(ValueError, match="no counter 'gas'; the profile has 'c0', 'c1', "):
        formats.by_counter(snapshot, "gas")


@given(st.lists(st.tuples(st.sampled_from([*"fg", None, None, 0]), st.integers(0, 9)), max_size=80))
def test_single_calls_equal_those_that_the_guest_timed(events):
    profiler = tracer.Profiler(clock := tracer.CycleClock(1000), timeline=True)
    begun, lengths, now = [], {}, 0
    for name, ticks in [*events, *[(None, 1)] * len(events)]:
        if name:
            profiler.enter(name)
            begun.append((name, now))
        elif name is None and begun:
            profiler.exit()
            name, start = begun.pop()
            lengths.setdefault(name, []).append((now - start, -start))
        clock.advance(ticks)
        now += ticks
    spots = formats.hot_spots(snapshot := profiler.snapshot())
    spreads = formats.call_spreads(snapshot, spots)
    assert len(spreads) == len(lengths)
    for spot in spots:
        calls = sorted(lengths[spot.location.method], reverse=True)
        times = [time for time, _ in calls]
        assert (spot.min_time, spot.mean_time, spot.max_time) == (
            min(times),
            sum(times) / len(times),
            max(times),
        )
        assert [(call.time, -call.start) for call in spreads[spot.location].slowest] == calls[:3]
