"""The order of events, markers and video frames."""

from collections import Counter

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

import formats
from formats.model import blocks
from tests.support import figures
from tracer import CycleClock, Profiler


@pytest.fixture
def profiler(clock):
    return Profiler(clock, timeline=True)


def order(snapshot):
    timeline = snapshot.timeline
    return [(timeline.locations[s.stack].method, s.start, s.end) for s in timeline.slices()]


def play_frames(profiler, lengths, now=0):
    for length in lengths:
        profiler.enter("boss" if length > 500 else "game", now)
        profiler.exit(now := now + length)
        profiler.vsync(now)
    return profiler.snapshot()


def test_the_order_of_events_with_a_pause_and_a_frame_still_open(profiler):
    profiler.enter("a", 0)
    profiler.enter("b", 2)
    profiler.exit(5)
    profiler.stop(6)
    profiler.start(10)
    assert order(profiler.snapshot(12)) == [("a", 0, 2), ("b", 2, 5), ("a", 5, 6), ("a", 10, 12)]


def test_markers_lie_on_an_axis_that_a_reloaded_clock_does_not_turn_back(profiler):
    profiler.mark("before the first frame", 7)
    profiler.enter("f", 100)
    profiler.mark("saved", 150)
    profiler.mark("loaded", 20)
    profiler.exit(30)
    snapshot = profiler.snapshot()
    assert snapshot.timeline.markers == (
        ("before the first frame", 7),
        ("saved", 150),
        ("loaded", 150),
    )
    assert order(snapshot) == [("f", 100, 160)] and snapshot.notices == {"clock_stepped_back": 1}


def test_video_frame_statistics_and_the_worst_frames_tree(profiler):
    snapshot = play_frames(profiler, [100, 100, 900], now=5000)
    frames = snapshot.video_frames
    assert (frames.min, round(frames.mean), frames.p99, frames.max) == (100, 367, 900, 900)
    assert (frames.worst, frames.overruns(500)) == (2, [2])
    assert figures(formats.video_range(snapshot, 2).threads[0]) == {"boss": (1, 900, 900)}
    assert figures(formats.video_range(snapshot, 0, 1).threads[0]) == {"game": (2, 200, 200)}


def in_small_blocks(timeline, lost):
    (block,) = timeline.blocks
    times, words = list(blocks.times(block)), blocks.words(block)
    small = [
        blocks.pack(n, max(times[: n or 1]), times[n : n + 3], words[n : n + 3])
        for n in range(0, len(times), 3)
        if n != lost
    ]
    return attrs.evolve(timeline, blocks=tuple(small))


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 9)), min_size=12),
    st.integers(0, 60),
    st.integers(0, 30),
    st.integers(0, 30),
)
def test_a_range_holds_just_the_parts_of_slices_that_lie_in_it(calls, start, length, lost):
    profiler = Profiler(CycleClock(1), timeline=True)
    threads, now = {name: profiler.measure_thread(name) for name in "abc"}, 0
    for name, ticks in calls:
        threads[name].enter(name, now := now + ticks)
    timeline, end = in_small_blocks(profiler.snapshot().timeline, lost), start + length
    expected, found = Counter(), Counter()
    for piece in timeline.slices():
        expected[piece.thread, "calls"] += piece.called and start <= piece.start < end
        expected[piece.thread, "time"] += max(min(piece.end, end) - max(piece.start, start), 0)
    for thread, tree in enumerate(timeline.trees(start, end)):
        found[thread, "calls"], found[thread, "time"] = sum(tree.calls), tree.total_time
    assert found == expected


def test_video_frames_need_no_timeline_but_markers_do(clock):
    profiler = Profiler(clock)
    profiler.mark("lost")
    for now in (0, 100, 300):
        profiler.vsync(now)
    profiler.stop(350)
    profiler.vsync(400)
    profiler.start(1000)
    profiler.vsync(1030)
    snapshot = profiler.snapshot()
    assert snapshot.video_frames.work == (100, 200, 30)
    assert snapshot.notices == {"markers_dropped": 1}


def test_a_full_buffer_keeps_the_newest_and_says_what_it_dropped(clock):
    profiler = Profiler(clock, timeline=100)
    waiting = profiler.measure_thread("waiting")
    waiting.enter("wait", 0)
    snapshot = play_frames(profiler, [10] * 1000)
    assert 800 <= snapshot.notices["timeline_dropped"] == snapshot.timeline.dropped <= 901
    assert [thread.total_time for thread in snapshot.threads] == [10_000, 10_000]
    assert [t.total_time for t in formats.video_range(snapshot, 990, 999).threads] == [100, 100]
    with pytest.raises(ValueError, match="dropped"):
        formats.video_range(snapshot, 5)


def test_old_markers_and_video_frames_are_dropped_and_counted(monkeypatch):
    monkeypatch.setattr("tracer.profiler.recorder.JOURNAL_ITEMS", 2)
    profiler = Profiler(CycleClock(1), timeline=True)
    for name in "abc":
        profiler.mark(name)
    snapshot = play_frames(profiler, [1, 2, 4, 3])
    assert (snapshot.video_frames.work, snapshot.video_frames.worst) == ((4, 3), 2)
    assert snapshot.notices == {"markers_dropped": 1, "video_frames_dropped": 2}


def test_the_statistics_take_in_video_frames_that_were_dropped(monkeypatch, tmp_path):
    monkeypatch.setattr("tracer.profiler.recorder.JOURNAL_ITEMS", 2)
    snapshot = play_frames(Profiler(CycleClock(1)), [5, 900, 1, *[10] * 7])
    formats.save(snapshot, tmp_path / "run.guestprof")
    for frames in snapshot.video_frames, formats.load(tmp_path / "run.guestprof").video_frames:
        assert (len(frames), frames.min, frames.mean, frames.max) == (2, 1, 97.6, 900)
        assert (frames.worst, frames.overruns(100), frames.overruns(9)) == (1, [1], [1, 8, 9])
