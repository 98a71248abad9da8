"""Each format's real consumer reads our files, and must find the snapshot's figures."""

import cProfile
import json
import os
import pstats
import re
import subprocess
import sys
from collections import Counter
from functools import cache

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

import formats
import tracer
from formats import FrameLocation
from formats.exports.flame_chart import CLOSE, FlameChart
from formats.files.registry import FORMATS
from formats.model import blocks
from tests.oracles import viewers
from tests.profiles import (
    AWKWARD_NAMES,
    CYCLES,
    chain,
    flat,
    played,
    reference,
    snapshot_of,
    stacks,
)
from tests.support import PROJECT, shared

HZ = CYCLES["ticks_per_second"]
KEPT_NAMES = {"描画", "é", "🎮", "(7) x", "ns::f<T>(int)", "<module>", '</script>"'}


def call_trees():
    """Recursion, a top-level routine that is a callee, one with no calls, and a repeated name."""
    frames = {"main": 10, "main>f": (2, 20), "main>f>g": 30, "main>f>g>f": (3, 40), "f": 50}
    frames |= {"main>open": (0, 60)}
    frames |= {("main", name): 100 + n for n, name in enumerate(AWKWARD_NAMES)}
    for bank in 1, 2:
        frames["main", FrameLocation("", "init", address=0x4000, bank=bank)] = 200 + bank
    frames["main", FrameLocation("vm.Cpu", "step", file="cpu.py", line=12)] = 2**40
    return snapshot_of({"cpu": frames, "NMI 🎮": {"nmi": 7, "nmi>f": 8}}, **CYCLES)


def recording():
    """An interrupt inside a recursion, calls back to back and of no length, markers and frames."""
    names = [
        event
        for n, name in enumerate(AWKWARD_NAMES)
        for event in (["enter", 0, 1000 + 100 * n, "", name], ["exit", 0, 1050 + 101 * n])
    ]
    return played(
        ["clock", HZ],
        ["thread", 0, "cpu"],
        ["thread", 1, "NMI 🎮"],
        ["mark", 5, "power on 🎮"],
        ["enter", 0, 10, "", "main"],
        ["enter", 0, 11, "", "f"],
        ["enter", 0, 20, "", "f"],
        ["pause", 0, 40],
        ["enter", 1, 40, "", "nmi"],
        ["exit", 1, 70],
        ["resume", 0, 70],
        ["exit", 0, 100],
        ["enter", 0, 100, "", "f"],
        ["exit", 0, 100],
        ["vsync", 110],
        ["exit", 0, 120],
        *names,
        ["vsync", 5000],
        ["exit", 0, 5000],
    )


def deep_recording():
    calls = [["enter", 0, 10 * n, "", "fg"[n % 2]] for n in range(5000)]
    return played(["clock", HZ], ["thread", 0, "main"], *calls, ["exit_all", 50_003])


CASES = {
    "trees": cache(call_trees),
    "timeline": cache(recording),
    "deep": cache(lambda: chain("fg" * 2500, 3, **CYCLES)),
    "deep-timeline": cache(deep_recording),
    "nanoseconds": cache(lambda: reference("mixed")),
}
every_case = pytest.mark.parametrize("case", CASES)
shallow_cases = pytest.mark.parametrize("case", ["trees", "timeline", "nanoseconds"])
deep_cases = pytest.mark.parametrize("case", ["deep", "deep-timeline"])
tree_cases = pytest.mark.parametrize("case", ["trees", "deep", "nanoseconds"])


@pytest.fixture
def saved(tmp_path):
    def save(snapshot, suffix, **options):
        formats.save(snapshot, tmp_path / f"out{suffix}", **options)
        return tmp_path / f"out{suffix}"

    return save


def assert_figures(found, trees):
    """`found` has (self, total) by name. An awkward name may change, but stays one of its own."""
    expected = {location: times for location, times in flat(trees).items() if times[1]}
    assert sorted(times for times in found.values() if times[1]) == sorted(expected.values())
    for location, times in expected.items():
        name = str(location)
        if name in KEPT_NAMES or (re.fullmatch(r"[\w./]+", name) and location.bank is None):
            assert found[name] == times


def firefox_functions(ask, thread, scale):
    rows = ask(f"thread functions --thread t-{thread} --limit 0 --include-idle")["functions"]
    times = "selfSamples", "totalSamples"
    return {row["name"]: tuple(round(row[time] * scale) for time in times) for row in rows}


@every_case
def test_firefox(case, saved):
    snapshot = CASES[case]()
    with viewers.firefox(saved(snapshot, ".json.gz" if case == "deep" else ".json")) as ask:
        for index, tree in enumerate(snapshot.threads):
            assert_figures(firefox_functions(ask, index, snapshot.ticks_per_second / 1000), [tree])


def test_firefox_has_tracks_markers_and_exact_guest_time(saved):
    path = saved(recording(), ".json", weights="ticks")
    with viewers.firefox(path) as ask:
        (process,) = ask("profile info")["processes"]
        markers = ask("thread markers --thread t-0 --list")["flatMarkers"]
        assert firefox_functions(ask, 1, 1) == {"nmi": (30, 30)}
    assert {thread["name"] for thread in process["threads"]} == {"cpu", "NMI 🎮"}
    assert [(m["name"], m["start"], m.get("duration")) for m in markers] == [
        ("power on 🎮", 0.00025, None),
        ("Video frame", 0.0005, pytest.approx(0.005)),
        ("Video frame", 0.0055, pytest.approx(0.2445)),
    ]
    samples = json.loads(path.read_bytes())["threads"][0]["samples"]
    assert samples["time"][:5] == [0.0005, 0.00055, 0.001, 0.002, 0.0035]
    assert samples["weight"][:5] == [1, 9, 20, 0, 30]
    assert samples["stack"][3] is samples["stack"][-1] is None


def test_firefox_maps_addresses_to_libraries(saved):
    frames = [
        FrameLocation("", "reset", address=0xBFC0_0000),
        FrameLocation("", "far", address=0x4000, bank=2),
        FrameLocation("libc.so", "memcpy", address=0x7F00_0000_1000),
        FrameLocation("libc.so", "memset", address=0x7F00_0000_1040),
        FrameLocation("", "label"),
    ]
    snapshot = snapshot_of({"cpu": {tuple(frames): 5}, "<idle>": {"<idle>": 9}}, **CYCLES)
    path = saved(snapshot, ".json", program="game.nes")
    with viewers.firefox(path) as ask:
        rows = ask("thread functions --thread t-0")["functions"]
        assert firefox_functions(ask, 1, HZ / 1000) == {"<idle>": (9, 9)}
    assert {row["name"]: row.get("library") for row in rows} == {
        "reset": "game.nes",
        "far": "game.nes bank 2",
        "libc.so.memcpy": "libc.so",
        "libc.so.memset": "libc.so",
        "label": None,
    }
    addresses = json.loads(path.read_bytes())["shared"]["frameTable"]["address"]
    assert addresses == [0xBFC0_0000, 0x4000, 0, 0x40, -1, -1]


def test_firefox_has_every_field_that_the_format_requires(saved):
    """The loader forgives some missing fields that the rest of the viewer needs."""
    model = json.loads(shared("firefox-minimal.json").read_bytes())
    ours = json.loads(saved(call_trees(), ".json").read_bytes())
    pairs = [(model, ours)]
    for expected, found in pairs:
        assert expected.keys() <= found.keys()
        if "length" in found:
            assert {len(v) for v in found.values() if isinstance(v, list)} == {found["length"]}
        pairs += [(v, found[key]) for key, v in expected.items() if isinstance(v, dict)]
        pairs += [(expected[key][0], found[key][0]) for key in ("libs", "threads") if key in found]


@deep_cases
def test_speedscope_folds_what_would_overflow_its_stack(case, saved):
    totals = CASES[case]().threads[0].total_times
    with pytest.warns(UserWarning, match="2,000 call paths past depth 3,000"):
        found = viewers.speedscope(saved(CASES[case](), ".speedscope.json"))["main"]
    assert found["<deeper>"] == (totals[3000], totals[3000])
    assert found["f"][1] == sum(own for own, _ in found.values()) == totals[0]


@shallow_cases
def test_speedscope(case, saved):
    snapshot = CASES[case]()
    profiles = viewers.speedscope(saved(snapshot, ".speedscope.json"))
    assert list(profiles) == [tree.name for tree in snapshot.threads]
    for tree in snapshot.threads:
        assert_figures(profiles[tree.name], [tree])


SLICES = """
    select json_array(t.name, s.name, s.depth, s.ts, s.dur) from slice s
    join thread_track k on s.track_id = k.id join thread t using (utid) order by t.tid, s.id
"""


@shallow_cases
def test_perfetto(case, saved):
    snapshot = CASES[case]()
    tick = 10**9 // snapshot.ticks_per_second
    (rows,) = viewers.perfetto(saved(snapshot, ".trace.json"), SLICES)
    for tree in snapshot.threads:
        stack, selves, totals = [], Counter(), Counter()
        for _, name, depth, _, length in (row for row in rows if row[0] == tree.name):
            stack[depth:] = [name]
            selves[name] += length / tick
            totals[name] += length / tick * (name not in stack[:-1])
            if depth:
                selves[stack[-2]] -= length / tick
        assert_figures({name: (selves[name], totals[name]) for name in selves}, [tree])


def test_perfetto_has_each_call_marker_and_video_frame_at_its_time(saved):
    others = "select json_array(name, ts, dur) from slice where name glob '[pV][oi][wd]e*'"
    slices, marks = viewers.perfetto(saved(recording(), ".trace.json"), SLICES, others)
    assert [row[2:] for row in slices if row[1] == "f"] == [
        [1, 550, 1450],
        [2, 1000, 1000],
        [1, 3500, 2500],  # The interrupt is over.
        [2, 3500, 1500],
        [2, 5000, 0],
    ]
    assert marks == [
        ["power on 🎮", 250, 0],
        ["Video frame", 500, 5000],
        ["Video frame", 5500, 244_500],
    ]


@deep_cases
def test_perfetto_folds_what_it_cannot_nest(case, saved):
    frames = list(CASES[case]().threads[0].walk())
    with pytest.warns(UserWarning, match="4,489 call paths past depth 511"):
        (rows,) = viewers.perfetto(saved(CASES[case](), ".trace.json"), SLICES)
    assert [(row[2], row[4]) for row in rows] == [
        (frame.depth - 1, frame.total_time * 50) for frame in frames[:512]
    ]
    assert rows[-1][1] == "<deeper>"


@tree_cases
def test_pprof(case, saved):
    snapshot = CASES[case]()
    options = ["-unit=ns"] if snapshot.unit == "ns" else []
    assert_figures(viewers.pprof(saved(snapshot, ".pb.gz"), *options), snapshot.threads)


def test_pprof_has_calls_cpu_time_and_threads(saved):
    path = saved(snapshot_of({"a": {"f": (2, 30, 10)}, "b": {"f": (3, 50)}}), ".pb.gz")
    assert viewers.pprof(path, "-sample_index=calls") == {"f": (5, 5)}
    assert viewers.pprof(path, "-sample_index=cpu", "-unit=ns") == {"f": (70, 70)}
    assert viewers.pprof(path, "-tagfocus=thread=b", "-unit=ns") == {"f": (50, 50)}


@tree_cases
def test_callgrind(case, saved):
    snapshot = CASES[case]()
    path = saved(snapshot, ".callgrind")
    selves = viewers.callgrind_annotate(path)
    totals = viewers.callgrind_annotate(path, "--inclusive=yes")
    assert totals.pop("<root>") == sum(tree.total_time for tree in snapshot.threads)
    assert_figures({name: (selves[name], totals[name]) for name in totals}, snapshot.threads)


@tree_cases
def test_pstats(case, saved):
    snapshot = CASES[case]()
    path, rate = saved(snapshot, ".pstats"), snapshot.ticks_per_second
    rows = pstats.Stats(str(path)).stats.items()
    found = {key[2]: (round(row[2] * rate), round(row[3] * rate)) for key, row in rows}
    assert_figures(found, snapshot.threads)
    graph = viewers.run(sys.executable, "-m", "gprof2dot", "-f", "pstats", "-n0", "-e0", path)
    assert graph.count(" -> ") == sum(len(row[4]) for _, row in rows)


def test_pstats_counts_recursion_as_cprofile_does(saved):
    events, now = [["clock", 1], ["thread", 0, "main"]], 0

    def f(n):
        nonlocal now
        events.append(["enter", 0, now, "", "f"])
        now += 10 + n
        for callee in (f, g) if n else ():
            callee(n - 1)
        events.append(["exit", 0, now])

    def g(n):
        nonlocal now
        events.append(["enter", 0, now, "", "g"])
        now += 3
        f(n)
        events.append(["exit", 0, now])

    def table(stats):
        return {
            key[2]: (*row[:4], {k[2]: v for k, v in row[4].items()}) for key, row in stats.items()
        }

    profile = cProfile.Profile(lambda: now, 1.0)
    profile.runcall(f, 5)
    ours = table(pstats.Stats(str(saved(played(*events), ".pstats"))).stats)
    assert ours == {name: table(pstats.Stats(profile).stats)[name] for name in "fg"}


@pytest.mark.parametrize("case", ["trees", "nanoseconds"])
def test_folded_stacks_in_speedscope_and_flamegraph(case, saved):
    snapshot = CASES[case]()
    merged = formats.merge_threads(snapshot)
    path = saved(merged, ".folded")
    (found,) = viewers.speedscope(path).values()
    assert_figures(found, merged.threads)
    (tree,) = merged.threads
    totals = sorted(filter(None, [tree.total_time, *tree.total_times]))
    assert sorted(count for _, count in viewers.flamegraph(path)) == totals


def test_folded_stacks_start_with_their_thread_if_there_are_several(saved):
    path = saved(snapshot_of({"a": {"f": 0, "f>level 2": 1}, "b;": {"g": 2}}), ".folded")
    assert path.read_bytes() == b"a;f;level_2 1\nb:;g 2\n"


def test_deep_folded_stacks(saved):
    snapshot = snapshot_of({"main": {("f",) * depth: 7 for depth in (1, 2500, 5000)}})
    boxes = Counter(viewers.flamegraph(saved(snapshot, ".folded")))
    assert boxes == {("all", 21): 1, ("f", 21): 1, ("f", 14): 2499, ("f", 7): 2500}


@pytest.mark.parametrize("threads", [{}, {"main": {}}])
def test_an_empty_snapshot_opens_everywhere(threads, saved):
    empty = snapshot_of(threads)
    with viewers.firefox(saved(empty, ".json")) as ask:
        assert firefox_functions(ask, 0, 1) == {}
    assert viewers.speedscope(saved(empty, ".speedscope.json")) == {}
    assert viewers.perfetto(saved(empty, ".trace.json"), SLICES) == [[]]
    assert viewers.pprof(saved(empty, ".pb.gz")) == {}
    assert not any(viewers.callgrind_annotate(saved(empty, ".callgrind")).values())
    assert pstats.Stats(str(saved(empty, ".pstats"))).total_calls == 0


@pytest.mark.parametrize("suffix", [".json", ".speedscope.json", ".trace.json"])
def test_a_timeline_with_gaps_warns_and_can_be_left_out(suffix, saved):
    snapshot = CASES["timeline"]()
    (block,) = snapshot.timeline.blocks
    later = blocks.pack(9, 0, list(blocks.times(block)), blocks.words(block))
    snapshot = attrs.evolve(snapshot, timeline=attrs.evolve(snapshot.timeline, blocks=(later,)))
    with pytest.warns(UserWarning, match="9 events that the timeline dropped"):
        saved(snapshot, suffix)
    without = saved(attrs.evolve(snapshot, timeline=None), suffix).read_bytes()
    assert saved(snapshot, suffix, timeline=False).read_bytes() == without


@given(st.lists(st.tuples(st.sampled_from("fgxxpr"), st.integers(0, 1), st.integers(0, 3))))
def test_frames_open_and_close_so_that_each_stack_gets_its_time(steps):
    events, now, depths = [["thread", 0, "a"], ["thread", 1, "b"]], 10**15, [0, 0]
    for step, key, ticks in steps:
        now += ticks
        if step in "fg":
            events.append(["enter", key, now, "", step])
            depths[key] += 1
        elif step in "pr":
            events.append(["pause" if step == "p" else "resume", key, now])
        elif depths[key]:
            events.append(["exit", key, now])
            depths[key] -= 1
    snapshot = played(*events)
    for timeline in True, False:
        chart = FlameChart.of(snapshot, timeline)
        for lane, tree in zip(chart.lanes, snapshot.threads, strict=True):
            path, before, selves = (), 0, Counter()
            for time, stack in chart.edges(lane):
                assert before <= time <= 3 * len(steps)
                selves[path] += (time - before) * bool(path)
                name = stack != CLOSE and chart.locations[chart.routines[stack]]
                path, before = (*path, name) if name else path[:-1], time
            assert path == ()
            assert selves == Counter({path: frame.self_time for path, frame in stacks(tree)})


def test_every_export_is_written_in_an_ascii_locale(tmp_path):
    suffixes = [entry.suffixes[0] for entry in FORMATS if entry.writes and entry.name != "lcov"]
    script = (
        "import sys, formats, tests.profiles as p\n"
        "snapshot = p.snapshot_of({n: {(n,): 1} for n in p.AWKWARD_NAMES}, unit='\\ud800')\n"
        "for path in sys.argv[1:]: formats.save(snapshot, path)"
    )
    paths = [tmp_path / f"out{suffix}" for suffix in suffixes]
    env = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    subprocess.run([sys.executable, "-c", script, *paths], env=env, cwd=PROJECT, check=True)
    assert all(path.stat().st_size for path in paths)
    assert "描画;描画 1\n" in (tmp_path / "out.folded").read_text("utf-8")


def test_the_time_of_dropped_events_is_still_exported(saved):
    profiler = tracer.Profiler(clock := tracer.CycleClock(1000), timeline=100)
    profiler.enter("main"), profiler.enter("load"), clock.advance(900_000), profiler.exit()
    for _ in range(50_000):
        clock.advance(1), profiler.enter("tick"), clock.advance(2), profiler.exit()
    with pytest.warns(UserWarning, match="laid out before the rest"):
        content = json.loads(saved(profiler.snapshot(), ".speedscope.json").read_text())
    (profile,), totals = content["profiles"], Counter()
    for event in profile["events"]:
        name = content["shared"]["frames"][event["frame"]]["name"]
        totals[name] += event["at"] if event["type"] == "C" else -event["at"]
    assert totals == {"main": 1_050_000, "load": 900_000, "tick": 100_000}
    times = [event["at"] for event in profile["events"]]
    assert times == sorted(times) and (times[0], times[-1]) == (0, profile["endValue"])
