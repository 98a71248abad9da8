"""The recorder conserves time for any events, equals its model, and gives its stored answers."""

import gzip
import io
import json
import tempfile
from collections import Counter

import attrs
from hypothesis import given, settings
from hypothesis import strategies as st

import formats
import tracer
from formats import capture
from tests.engine.scripts import outline, play_guest, play_hooks
from tests.support import FIXTURES, figures

NAMES = st.sampled_from("abc")
KEYS = NAMES | st.sampled_from([1, 1.0, (1, 2), [3], object(), formats.FrameLocation("c", "m")])
THREADS = st.integers(0, 2)
ADDRESSES = st.sampled_from([0x100, 0x104, 0x200, 0x204, 0x300, 0x900])


def event(verb, *arguments):
    return st.tuples(st.just(verb), *arguments)


HOOK_EVENTS = st.one_of(
    *[event("enter", THREADS, NAMES), event("exit", THREADS)] * 3,
    *(event(verb, THREADS) for verb in ("sleep", "wake", "switch_to", "resume")),
    event("decorated", KEYS, st.sampled_from(["enter", "exit", "clear", "stop", "exit_all"])),
    *[event("at", THREADS, st.sampled_from([1, 2, formats.Site(instruction="add")]))] * 2,
    *(event(verb, THREADS, NAMES) for verb in ("tail_call", "reenter")),
    event("unwind", THREADS, st.integers(0, 3)),
    event("located", st.sampled_from([1, 2, None]), st.sampled_from(["enter", "exit", "clear"])),
    event("generator"),
    *map(event, ("stop", "start", "start", "clear", "exit_all", "vsync", "mark", "snapshot")),
)
SPS = st.integers(-2, 4).map(lambda step: step * 2 % 256)
GUEST_EVENTS = st.one_of(
    *[event("call", ADDRESSES, SPS, st.none() | ADDRESSES, st.none() | ADDRESSES)] * 2,
    *[event("ret", ADDRESSES, SPS), event("jump", ADDRESSES, SPS)] * 2,
    event("interrupt", st.integers(0, 1), ADDRESSES, st.none() | SPS),
    event("switch_task", NAMES),
    *map(event, ("end_interrupt", "halt", "resume", "reset", "vsync")),
)


def scripts(events, least_step):
    return st.lists(st.tuples(st.integers(least_step, 9), events), max_size=80)


def assert_consistent(snapshot, longest):
    for thread in snapshot.threads:
        assert thread.total_time <= longest
        for frame in thread.walk():
            assert 0 <= frame.self_cpu_time <= frame.self_time
            if frame.min_time is not None:
                assert frame.calls and 0 <= frame.min_time <= frame.max_time
            assert (frame.max_time or 0) <= frame.total_time or "depth_folded" in snapshot.notices
    rows = formats.sites(snapshot)
    assert all(0 <= row.self_time <= row.total_time for row in rows)
    if snapshot.timeline and not snapshot.timeline.dropped:
        assert list(map(spent, snapshot.timeline.trees())) == list(map(spent, snapshot.threads))
    capture.write(snapshot, stream := io.BytesIO())
    assert formats.load(io.BytesIO(stream.getvalue())) == snapshot


def spent(thread):
    return [
        (frame.location, frame.depth, frame.calls, frame.self_time, frame.self_cpu_time)
        for frame in thread.walk()
        if frame.calls or frame.self_time
    ]


@settings(max_examples=max(400, settings().max_examples))
@given(
    scripts(HOOK_EVENTS, least_step=-2),
    st.sampled_from(["wall", "guest", "wrapping"]),
    st.sampled_from([{}, {"max_depth": 2}, {"max_nodes": 3}]),
    st.sampled_from([False, True, True, 4, "capture"]),
)
def test_hooks_give_a_consistent_snapshot(script, clock, caps, timeline):
    with tempfile.TemporaryDirectory() as folder:
        order = {"capture": f"{folder}/a"} if timeline == "capture" else {"timeline": timeline}
        snapshots, _ = play_hooks(script, clock, **order, **caps)
    for snapshot in snapshots:
        steps = (step % 32 if clock == "wrapping" else max(step, 0) for step, _ in script)
        assert_consistent(snapshot, sum(steps))


@given(scripts(st.one_of(event("enter", st.just(1), NAMES), event("exit", st.just(1))), 0))
def test_each_path_has_exactly_the_time_that_it_was_innermost(script):
    stack, calls, selves = [], Counter(), Counter()
    for step, (verb, _, *name) in script:
        selves[">".join(stack)] += step * bool(stack)
        stack = stack + name if verb == "enter" else stack[:-1]
        calls[">".join(stack)] += verb == "enter"
    (snapshot,), _ = play_hooks(script)
    found = {path: (count, own) for path, (count, _, own) in figures(snapshot.threads[0]).items()}
    assert found == {path: (count, selves[path]) for path, count in calls.items() if count}
    (folded,), _ = play_hooks(script, max_depth=3, max_nodes=5)
    assert folded.threads[0].total_time == selves.total()
    assert sum(folded.threads[0].calls) == calls.total()


@settings(max_examples=max(400, settings().max_examples))
@given(
    scripts(GUEST_EVENTS, 0),
    st.booleans(),
    st.sampled_from([None, 4, 8]),
    st.booleans(),
)
def test_a_guests_clock_is_conserved(script, symbols, sp_bits, banked):
    snapshot, now = play_guest(script, symbols, sp_bits, banked)
    assert sum(thread.total_time for thread in snapshot.threads) == now
    assert "bad_events" not in snapshot.notices
    assert_consistent(snapshot, now)


def test_the_answers_that_two_independent_engines_agreed_on():
    """A C engine and a Python one gave these, for scripts that were drawn at random."""
    cases = list(
        map(json.loads, gzip.decompress((FIXTURES / "agreed.jsonl.gz").read_bytes()).splitlines())
    )
    assert len(cases) == 427
    for number, case in enumerate(cases):
        if "guest" in case:
            snapshot, _ = play_guest(case["script"], **case["guest"])
        else:
            (*_, snapshot), refused = play_hooks(case["script"], **case["hooks"])
            assert refused == case["refused"], number
            assert case["duration"] in (None, snapshot.duration), number
        assert outline(snapshot) == case["snapshot"], number


SCRIPT_EVENTS = st.one_of(
    *[event("enter", THREADS, NAMES), event("exit", THREADS)] * 3,
    *(event(verb, THREADS) for verb in ("sleep", "wake", "switch_to")),
    *map(event, ("exit_all", "vsync", "vsync", "mark")),
)


@settings(max_examples=max(600, settings().max_examples))
@given(scripts(SCRIPT_EVENTS, least_step=0) | scripts(SCRIPT_EVENTS, least_step=-6))
def test_the_recorder_equals_the_replay_of_an_event_script(script):
    profiler, now, current = tracer.Profiler(tracer.CycleClock(50), timeline=True), 0, None
    threads = [profiler.measure_thread(name) for name in "012"]
    lines = [["clock", 50], *(["thread", key, str(key)] for key in range(3))]
    for step, (verb, *arguments) in script:
        now += step
        match verb, arguments:
            case "switch_to", [key]:
                lines += [["pause", current, now]] * (current not in (None, key))
                lines.append(["resume", current := key, now])
                profiler.switch_to(threads[key], now)
            case "exit", [key] if not threads[key].depth:
                pass
            case _, [key, *name]:
                lines.append([verb, key, now, *[""] * len(name), *name])
                getattr(threads[key], verb)(*name, now)
            case _:
                name = ["marker"] * (verb == "mark")
                lines.append([verb, now, *name])
                getattr(profiler, verb)(*name, now)
    profiler.exit_all(now), lines.append(["exit_all", now])
    replayed = formats.load(io.BytesIO("\n".join(map(json.dumps, lines)).encode()), "events")
    assert replayed == attrs.evolve(profiler.snapshot(now), started_ms=0)
