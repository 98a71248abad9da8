import tracemalloc
import warnings
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracer
from tests.support import figures
from tests.workloads import ROUTINES, looping_6502
from tracer import CycleRing, GuestState, Phase
from tracer.samplers import history, ring_views


@pytest.fixture(autouse=True)
def no_period_from_outside(monkeypatch):
    monkeypatch.delenv("GUESTPROF_PERIOD", raising=False)


def run(ring, *cycles):
    for cycle in cycles:
        ring.advance(cycle)
    return [(sample.cycle, sample.weight) for sample in ring]


def filled(*states, **options):
    """A ring with one sample of each state, each in a video frame of its own."""
    ring = CycleRing(iter(states).__next__, period=10, jitter=False, **options)
    ring.advance(0)
    for number in range(len(states)):
        ring.frame = number
        ring.advance(10 * number + 10)
    return ring


def test_the_first_advance_arms_and_a_long_wait_weighs_more():
    ring = CycleRing(GuestState, period=100, jitter=False, hz=1000)
    assert run(ring, 50, 149, 150, 151, 575, 649, 650) == [(150, 1), (575, 4), (650, 1)]
    assert ring.overview() == (5.0, 0.6, 6, 3, 3)


def test_a_step_back_rearms_even_within_a_period():
    ring = CycleRing(GuestState, period=100, jitter=False)
    assert run(ring, 0, 90, 80, 179, 180) == [(180, 1)]
    assert ring.snapshot().notices == {"clock_stepped_back": 1}


def test_rearm_does_not_charge_the_jump_to_a_save_state():
    ring = CycleRing(GuestState, period=100, jitter=False)
    ring.advance(0)
    ring.rearm()
    assert run(ring, 10**12, 10**12 + 100) == [(10**12 + 100, 1)]
    assert ring.snapshot().notices == {}


@given(st.integers(1, 50), st.lists(st.integers(0, 300) | st.integers(0, 2**40)))
def test_any_clock_gives_the_samples_of_the_rule(period, cycles):
    expected, due, last = [], None, 0
    for cycle in cycles:
        if due is None or cycle < last:
            due = cycle + period
        elif cycle >= due:
            expected.append((cycle, (cycle - due) // period + 1))
            due += expected[-1][1] * period
        last = cycle
    assert run(CycleRing(GuestState, period, jitter=False), *cycles) == expected


@given(st.integers(1, 50), st.lists(st.integers(0, 200)))
def test_jitter_is_seeded_and_keeps_the_weight_true(period, steps):
    cycles = list(accumulate(steps, initial=0))
    samples = run(CycleRing(GuestState, period, jitter=True), *cycles)
    assert samples == run(CycleRing(GuestState, period, jitter=True), *cycles)
    assert sum(weight for _, weight in samples) - cycles[-1] // period in (0, 1)
    assert len({cycle for cycle, _ in samples}) == len(samples)


@pytest.mark.parametrize(("options", "share"), [({"jitter": False}, 1), ({}, 0.3)])
def test_jitter_breaks_the_lock_to_a_frame_loop(options, share):
    ring = CycleRing(lambda: GuestState(fn=int(cycle % 100 < 30)), period=100, **options)
    for cycle in range(400_000):
        ring.advance(cycle)
    assert {row.address: row.share for row in ring.top()}[1] == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize(
    ("text", "period"), [("", 4096), ("0", 0), ("0100", 100), (" 0X1f ", 31), ("0x0", 0)]
)
def test_the_environment_sets_the_default_period(monkeypatch, text, period):
    monkeypatch.setenv("GUESTPROF_PERIOD", text)
    assert (CycleRing(GuestState).period, CycleRing(GuestState, 7).period) == (period, 7)


def test_period_0_is_off():
    ring = CycleRing(GuestState, period=0)
    assert run(ring, 0, 10**9, 5, 10**12) == ring.top() == []
    assert ring.snapshot().threads == ()


def test_misuse_is_a_clear_error(monkeypatch):
    ring = CycleRing(GuestState)
    for error, message, action in [
        (ValueError, "period must be from 0", lambda: CycleRing(GuestState, -1)),
        (ValueError, "capacity must be from 1", lambda: CycleRing(GuestState, capacity=0)),
        (ValueError, "hz must be above 0", lambda: CycleRing(GuestState, hz=0)),
        (TypeError, "probe must be a function", lambda: CycleRing(GuestState())),
        (ValueError, "unknown key 'pc'; choose from fn,", lambda: ring.top("pc")),
        (ValueError, "3 is after 2", lambda: ring.top(frames=(3, 2))),
        (ValueError, "cycle must be from 0", lambda: ring.advance(1 << 64)),
        (ValueError, "cycle must be from 0", lambda: ring.advance(-1)),
        (TypeError, "integer", lambda: ring.advance(1.5)),
    ]:
        with pytest.raises(error, match=message):
            action()
    monkeypatch.setenv("GUESTPROF_PERIOD", "4k")
    with pytest.raises(ValueError, match=r"GUESTPROF_PERIOD .* not '4k'"):
        CycleRing(GuestState)


def test_top_ranks_each_key_over_an_inclusive_range():
    ring = filled(*(GuestState(1, 0, n, n + 1, n + 2, n + 3, n + 4) for n in (9, 20, 10, 20, 9)))
    for offset, key in enumerate(["block", "fn", "ra", "native", "disp"]):
        expected = [(20 + offset, 2, 2 / 3, None), (10 + offset, 1, 1 / 3, None)]
        assert ring.top(key, frames=(1, 3)) == expected
    assert ring.top("fn", n=1, symbols=tracer.Symbols({10: "draw"})) == [(10, 2, 0.4, "draw")]


def test_csv(tmp_path):
    ring = filled(GuestState(), GuestState(Phase.GPU, 1, 0xAB, 0x80003100, 3, 4, 0xFFFFFFFF))
    assert ring.write_csv(tmp_path / "a.csv", frames=(1, 1)) == (1, 1)
    assert (tmp_path / "a.csv").read_bytes() == (
        b"seq,cycle,frame,weight,phase,flags,block,fn,ra,native,disp\n"
        b"1,20,1,1,4,1,000000AB,80003100,00000003,00000004,FFFFFFFF\n"
    )


def test_overwritten_samples_say_so(tmp_path):
    ring = filled(*(GuestState(fn=n) for n in range(10)), capacity=4)
    assert (ring.total, ring.oldest, ring[6].fn, ring[9].fn) == (10, 6, 6, 9)
    with pytest.raises(IndexError, match="overwritten; the oldest is 6"):
        ring[5]
    with pytest.raises(IndexError, match="no sample 10"):
        ring[10]
    with pytest.warns(RuntimeWarning, match="frames 0 to 5 have been overwritten") as caught:
        assert [row.address for row in ring.top(frames=(5, 7))] == [6, 7]
    assert caught[0].filename == __file__
    with pytest.warns(RuntimeWarning, match="overwritten"):
        assert ring.write_csv(tmp_path / "a.csv", (0, 1)) == (0, 0)
    with warnings.catch_warnings(action="error"):
        assert len(ring.top(frames=(6, 9))) == 4
    assert ring.snapshot().notices == {"samples_overwritten": 6}


def test_a_sample_takes_40_bytes_and_a_full_ring_does_not_grow():
    ring = CycleRing(GuestState, period=1, capacity=5000)
    tracemalloc.start()
    for cycle in range(15_000):
        ring.advance(cycle)
    sizes = [trace.size for trace in tracemalloc.take_snapshot().traces]
    tracemalloc.stop()
    assert max(sizes) // 5000 == 40
    assert sum(sizes) < 60 * 5000


def test_the_snapshot_has_a_thread_a_phase_and_callers_above_functions():
    ring = filled(
        GuestState(Phase.NATIVE, fn=0x20, ra=0x13),
        GuestState(Phase.NATIVE, fn=0x20, ra=0x16),
        GuestState(Phase.NATIVE, fn=0x10),
        GuestState(Phase.INTERPRETER, flags=3, block=0x500),
        hz=1e6,
    )
    snapshot = ring.snapshot(symbols=tracer.Symbols({0x10: ("main", 16), 0x20: "draw"}))
    assert (snapshot.unit, snapshot.ticks_per_second, snapshot.sampled) == ("cycles", 1e6, True)
    assert {thread.name: figures(thread) for thread in snapshot.threads} == {
        "native": {"main": (3, 30, 10), "main>draw": (2, 20, 20)},
        "interpreter (exception)": {"0x500": (1, 10, 10)},
    }


def test_wide_values_keep_their_low_bits_and_are_counted():
    ring = filled(GuestState(native=0x7F00_1234_5678))
    assert ring[0].native == 0x1234_5678
    assert ring.snapshot().notices == {"values_truncated": 1}


@pytest.mark.parametrize(
    "probe",
    [lambda: 1 / 0, lambda: None, lambda: GuestState(phase=5), lambda: GuestState(fn="main")],
)
def test_a_failing_probe_loses_no_cycles_and_is_reported_later(probe):
    ring = CycleRing(probe, period=10)
    assert run(ring, 0, 10, 40) == [(10, 1), (40, 3)]
    with pytest.warns(RuntimeWarning, match=r"2 samples are blank.*Error\("):
        assert ring.snapshot().notices == {"probe_failed": 2}


@pytest.mark.parametrize("nested_cycle", [0, 15, 1000])
def test_a_probe_may_reenter(nested_cycle):
    def probe():
        ring.advance(nested_cycle)
        return GuestState(fn=len(ring.top()))

    ring = CycleRing(probe, period=10)
    assert run(ring, 0, 10, 11, 20) == [(10, 1), (20, 1)]
    assert [sample.fn for sample in ring] == [0, 1]


def test_shares_agree_with_the_exact_tracer_on_py65():
    mpu, symbols = looping_6502(), tracer.Symbols(ROUTINES)
    profiler = tracer.Profiler(clock=tracer.CycleClock(1_000_000))
    tracer.adapters.py65.attach(mpu, profiler, symbols)
    ring = CycleRing(lambda: GuestState(fn=pc & ~15), period=64, jitter=True)
    while mpu.processorCycles < 400_000:
        pc = mpu.pc
        mpu.step()
        ring.advance(mpu.processorCycles)
    frames = [frame for thread in profiler.snapshot().threads for frame in thread.walk()]
    exact = {frame.location.method: frame.self_time / mpu.processorCycles for frame in frames}
    sampled = {row.name: row.share for row in ring.top(symbols=symbols)}
    for name in ("long", "short"):
        assert sampled[name] == pytest.approx(exact[name], abs=0.02)


def test_a_csv_that_fails_halfway_leaves_the_old_file(tmp_path):
    def samples():
        yield history.Sample(*range(11))
        raise KeyboardInterrupt

    (path := tmp_path / "samples.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        ring_views.write_csv(samples(), path)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [(path.name, "old")]
