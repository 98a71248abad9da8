"""The capture file: lossless, streamed, and never misread."""

import io
import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress
from textwrap import dedent

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

import formats
from formats import FormatError, FrameLocation, Limits
from formats.capture import chunks
from tests.profiles import AWKWARD_NAMES
from tests.support import FIXTURES, figures, posix_only, run_script
from tracer import CycleClock, GuestCpu, Profiler

VERSION_1 = FIXTURES / "released/version-1.guestprof"
VERSION_2 = FIXTURES / "released/version-2.guestprof"


def record(profiler, pause=lambda: None):
    """What fixtures/released/version-1.guestprof holds."""
    cpu = GuestCpu(profiler, symbols={0x8000: "描画"}, interrupts={1: "NMI"}, bank_of=lambda _: 2)
    for start in range(0, 3000, 1000):
        cpu.call(0x8000, 0xFF, start + 10)
        cpu.interrupt(1, 0x9000, start + 50)
        cpu.end_interrupt(start + 70)
        cpu.ret(0, 0xFF, start + 300)
        cpu.halt(start + 300)
        profiler.vsync(start + 1000)
        pause()
    cpu.ret(0, 0xFF, 3000)
    profiler.mark("level loaded", 3000)
    profiler.enter(FrameLocation("emu.Ppu", "wait", "()V", file="ppu.py", line=7), 3000)
    profiler.sleep(3002)
    profiler.wake(3009)


def record_with_sites(profiler, pause=lambda: None):
    """What fixtures/released/version-2.guestprof holds."""
    record(profiler, pause)
    profiler.at(8, 3010)
    profiler.enter("helper", 3012)
    profiler.exit(3015)
    profiler.at(formats.Site(3, file="行.h", address=0x40, bank=1, instruction="lda #1"), 3016)
    profiler.stop(3020)


def comparable(snapshot):
    """Where the blocks of a streamed timeline end depends on when it was flushed."""
    timeline = snapshot.timeline
    # Those releases left a call that had not returned out of the longest.
    threads = [
        attrs.evolve(t, max_times=[f.min_time and f.max_time for f in t.walk()])
        for t in snapshot.threads
    ]
    timeline_less_blocks = attrs.evolve(timeline, blocks=())
    rest = attrs.evolve(snapshot, threads=threads, started_ms=0, timeline=timeline_less_blocks)
    return rest, sorted(timeline.slices())


def wait_for(condition):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(FormatError, FileNotFoundError, IndexError):
            if condition():
                return
        time.sleep(0.02)
    pytest.fail("it did not happen within a minute")


def test_a_version_1_file_opens_whole():
    record(profiler := Profiler(CycleClock(1_789_773), timeline=True))
    stored = formats.load(VERSION_1)
    assert comparable(stored) == comparable(profiler.snapshot())
    assert figures(stored.threads[0])["<outside>>描画"] == (3, 810, 810)
    assert stored.video_frames.work == (300, 290, 290)
    assert stored.notices == {"unmatched_returns": 1}


def test_a_version_2_file_opens_whole():
    record_with_sites(profiler := Profiler(CycleClock(1_789_773), timeline=True))
    stored = formats.load(VERSION_2)
    assert comparable(stored) == comparable(profiler.snapshot()) and stored.duration == 3020
    assert [line[1:] for line in formats.hot_lines(stored)] == [
        ("ppu.py", 8, 1, 3, 6),
        ("行.h", 3, 1, 4, 4),
    ]


def test_a_saved_snapshot_comes_back_equal(profiler, tmp_path):
    for name in [*AWKWARD_NAMES, "\ud83d\ude00"]:
        profiler.measure_thread(name).enter(FrameLocation(name, name, address=(1 << 64) - 1), 0)
    snapshot = attrs.evolve(profiler.snapshot(5), sampled=True, ticks_per_second=0.5)
    formats.save(snapshot, tmp_path / "run.guestprof")
    loaded = formats.load(tmp_path / "run.guestprof")
    assert (loaded, loaded.taken_ms) == (snapshot, snapshot.taken_ms)


def test_a_streamed_capture_equals_the_snapshot(tmp_path):
    with Profiler(CycleClock(1000), capture=tmp_path / "run.guestprof") as profiler:
        record(profiler, pause=lambda: time.sleep(0.12))
    assert formats.load(tmp_path / "run.guestprof") == profiler.snapshot()


def test_the_capture_has_what_the_buffer_in_memory_dropped(clock, tmp_path):
    with Profiler(clock, timeline=1000, capture=tmp_path / "run.guestprof") as profiler:
        for _ in range(5000):
            with profiler.zone("f"):
                clock.advance(1)
    loaded = formats.load(tmp_path / "run.guestprof")
    assert profiler.snapshot().timeline.dropped and not loaded.notices
    assert figures(loaded.timeline.trees()[0]) == {"f": (5000, 5000, 5000)}


def test_events_that_the_writer_fell_behind_on_are_counted(clock, tmp_path):
    with Profiler(clock, timeline=10, capture=tmp_path / "run.guestprof") as profiler:
        work = profiler.trace(clock.advance)
        with profiler._recorder.stream.lock:
            for _ in range(1000):
                work(1)
    loaded = formats.load(tmp_path / "run.guestprof")
    assert loaded.threads[0].total_time == 1000 and loaded.notices["timeline_dropped"] > 800


def test_clear_starts_the_capture_again(clock, tmp_path):
    path = tmp_path / "run.guestprof"
    with Profiler(clock, capture=path) as profiler:
        with profiler.zone("boot"):
            wait_for(lambda: formats.load(path).threads[0].frames)
        profiler.clear()
        with profiler.zone("play"):
            clock.advance(4)
    assert formats.load(path) == profiler.snapshot()
    assert figures(formats.load(path).threads[0]) == {"play": (1, 4, 4)}


def test_after_kill_9_it_loads_with_the_frame_that_hung(tmp_path):
    path = tmp_path / "run.guestprof"
    source = """
        import sys, tracer
        profiler = tracer.Profiler(capture=sys.argv[1])
        for _ in range(20_000):
            with profiler.zone("step"):
                pass
        profiler.mark("hanging")
        profiler.enter("hang")
        while True:
            pass
    """
    with subprocess.Popen([sys.executable, "-c", dedent(source), path]) as process:
        try:
            wait_for(lambda: formats.load(path).threads[0].frames[1].total_time > 0.6e9)
        finally:
            process.kill()
    snapshot = formats.load(path)
    step, hang = snapshot.threads[0].frames
    assert (step.calls, hang.calls) == (20_000, 1) and hang.total_time > 0.6e9
    assert snapshot.notices == {"capture_cut_short": 1}
    assert snapshot.timeline.markers[0].name == "hanging"


@posix_only
def test_a_full_disk_ends_the_timeline_and_not_the_program(tmp_path):
    path = tmp_path / "run.guestprof"
    source = """
        import resource, sys, time, warnings, tracer
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
        profiler = tracer.Profiler(capture=sys.argv[1])
        while not profiler.snapshot().notices:
            for _ in range(50):
                with profiler.zone("step"):
                    pass
            time.sleep(0.02)
        with warnings.catch_warnings(record=True) as caught:
            profiler.close()
        print(profiler.snapshot().notices, "File too large" in str(caught[0].message))
    """
    assert run_script(source, path) == "{'capture_failed': 1} True\n"
    snapshot = formats.load(path)
    assert snapshot.threads[0].frames[0].calls % 50 == 0 and snapshot.timeline is None
    assert snapshot.notices == {"capture_failed": 1}
    assert "File too large" in snapshot.notice_examples["capture_failed"]


def test_a_path_that_cannot_be_written_raises_at_once(tmp_path):
    with pytest.raises(FileNotFoundError):
        Profiler(capture=tmp_path / "absent" / "run.guestprof")


@posix_only
def test_exit_seals_it_and_a_forked_child_leaves_it_alone(tmp_path):
    source = """
        import os, sys, time, warnings, tracer
        warnings.simplefilter("ignore", DeprecationWarning)
        profiler = tracer.Profiler(capture=sys.argv[1])
        child = os.fork()
        with profiler.zone("parent" if child else "child"):
            os.wait() if child else time.sleep(0.3)
    """
    run_script(source, tmp_path / "run.guestprof")
    snapshot = formats.load(tmp_path / "run.guestprof")
    assert list(figures(snapshot.threads[0])) == ["parent"] and not snapshot.notices


def test_a_file_cut_anywhere_loads_as_cut_short_or_is_refused():
    whole, loaded = VERSION_1.read_bytes(), []
    for length in range(len(chunks.MAGIC), len(whole)):
        with suppress(FormatError):
            snapshot = formats.load(io.BytesIO(whole[:length]))
            assert snapshot.notices["capture_cut_short"] == 1
            loaded.append(sum(thread.total_time for thread in snapshot.threads))
    assert len(loaded) > 0.9 * len(whole) and max(loaded) == loaded[-1] == 3009 + 9


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_any_damaged_byte_is_reported(path):
    whole = path.read_bytes()
    for place in range(len(whole)):
        damaged = bytearray(whole)
        damaged[place] ^= 0x10
        with pytest.raises(FormatError, match=r"damaged|not a capture|later guestprof"):
            formats.load(io.BytesIO(damaged), "capture")


def rewritten(parts):
    writer = chunks.ChunkWriter((stream := io.BytesIO()).write, True)
    for kind, data in parts:
        writer.write(kind, bytes(data))
    return io.BytesIO(stream.getvalue())


def parts_of(path):
    file = chunks.ChunkFile(io.BytesIO(path.read_bytes()))
    return [(chunk.kind, bytearray(file.data(chunk))) for chunk in file.chunks()]


def test_an_unknown_chunk_is_skipped_only_if_it_is_optional():
    head, *rest = parts_of(VERSION_2)
    assert formats.load(rewritten([head, (b"xtra", b"?"), *rest])) == formats.load(VERSION_2)
    with pytest.raises(FormatError, match="knows no such kind of chunk"):
        formats.load(rewritten([head, (b"XTRA", b"?"), *rest]))


def test_a_sealed_file_with_figures_and_no_trees_loads_whole():
    parts = [part for part in parts_of(VERSION_2) if part[0] != b"TREE"]
    assert formats.load(rewritten(parts)) == formats.load(VERSION_2)


def test_a_streamed_file_cut_anywhere_has_a_tree_that_fits_its_timeline():
    whole, totals = VERSION_2.read_bytes(), set()
    for length in range(300, len(whole), 7):
        snapshot = formats.load(io.BytesIO(whole[:length]))
        assert snapshot.notices["capture_cut_short"] == 1
        replayed = snapshot.timeline.trees()
        assert [t.total_time for t in replayed] == [t.total_time for t in snapshot.threads]
        totals.add(sum(thread.total_time for thread in snapshot.threads))
    assert len(totals) > 3 and max(totals) == 3020 + 20


@pytest.fixture
def long_capture(tmp_path, monkeypatch):
    """It counts as large, and has a thread whose one slice spans all of it."""
    monkeypatch.setattr("formats.capture.reader.SMALL", 1000)
    monkeypatch.setattr("tracer.profiler.streaming.PERIOD", 0.001)
    monkeypatch.setattr("tracer.profiler.streaming.LONG_PERIOD", 0.001)
    with Profiler(CycleClock(1000), capture=tmp_path / "long.guestprof") as profiler:
        waiter, irq = profiler.measure_thread("waiter"), profiler.measure_thread("irq")
        waiter.enter("wait", 0)
        for start in range(0, 30_000, 1000):
            for now in range(start, start + 900, 10):
                profiler.enter(f"f{now % 7}", now)
                profiler.exit(now + 5)
            if start % 7000 == 0:
                irq.enter("handler", start + 900), irq.exit(start + 950)
            profiler.vsync(start + 1000)
            time.sleep(0.004)
    return tmp_path / "long.guestprof", profiler.snapshot()


def test_a_long_timeline_stays_in_its_file_and_gives_the_same_ranges(long_capture, tmp_path):
    path, recorded = long_capture
    (cut := tmp_path / "cut.guestprof").write_bytes(path.read_bytes()[:-1])
    formats.save(formats.load(path), again := tmp_path / "again.guestprof")
    for source in (path, cut, again, io.BytesIO(path.read_bytes())):
        loaded = formats.load(source)
        assert not isinstance(loaded.timeline.blocks, tuple)
        assert (loaded.threads, loaded.timeline) == (recorded.threads, recorded.timeline)
        for frame in (0, 6, 7, 8, 29):
            part, wanted = (formats.video_range(each, frame) for each in (loaded, recorded))
            assert part.threads == wanted.threads and part.threads[0].total_time == 1000
    loaded = formats.load(path, limits=Limits(size=12_000))
    if os.name == "posix":  # Windows replaces no open file.
        formats.save(formats.load(VERSION_1), path)
    assert loaded == recorded == pickle.loads(pickle.dumps(loaded))


def test_damage_in_a_stored_timeline_is_reported_when_that_is_used(long_capture):
    path, recorded = long_capture
    data = bytearray(path.read_bytes())
    first = next(c for c in chunks.ChunkFile(io.BytesIO(data)).chunks() if c.kind == b"EVNT")
    data[first.end - 1] ^= 1
    path.write_bytes(data)
    loaded = formats.load(path)
    assert loaded.threads == recorded.threads
    with pytest.raises(FormatError, match=rf"long.guestprof: the chunk at byte {first.offset} is"):
        formats.video_range(loaded, 0)


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_a_missing_chunk_is_reported(path):
    whole = path.read_bytes()
    offsets = [chunk.offset for chunk in chunks.ChunkFile(io.BytesIO(whole)).chunks()]
    with pytest.raises(FormatError, match=f"byte {offsets[3]} is damaged"):
        formats.load(io.BytesIO(whole[: offsets[3]] + whole[offsets[4] :]))


@given(st.data())
def test_false_content_under_true_checksums_is_refused_or_harmless(data):
    parts = parts_of(VERSION_2)
    for _ in range(data.draw(st.integers(1, 3))):
        _, content = data.draw(st.sampled_from(parts))
        start = data.draw(st.integers(0, len(content)))
        patch = data.draw(st.binary(max_size=9))
        content[start : start + data.draw(st.sampled_from([len(patch), 0, 8]))] = patch
    with suppress(FormatError):
        snapshot = formats.load(rewritten(parts[: data.draw(st.integers(1, len(parts)))]))
        formats.hot_lines(snapshot)
        pieces = snapshot.timeline.slices() if snapshot.timeline else ()
        assert all(piece.start <= piece.end for piece in pieces)


BOMB = """
    import resource, sys, zlib, lz4.block, zstandard, formats
    from formats.capture import chunks

    path, codec, claimed = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    if codec == chunks.LZ4:
        stored = bytes([0x1F, 0, 1, 0]) + b"\\xff" * 8_000_000 + bytes([0, 0x50, 0, 0, 0, 0, 0])
    else:
        packer = zstandard.ZstdCompressor(level=1).compressobj()
        stored = b"".join(packer.compress(bytes(1 << 24)) for _ in range(128)) + packer.flush()
    with open(path, "wb") as file:
        writer = chunks.ChunkWriter(file.write, True)
        header = chunks._HEADER.pack(b"HEAD", codec, claimed, len(stored), zlib.crc32(stored))
        file.write(header + chunks._check(writer.offset, header) + stored)
    if sys.argv[4] == "capped":
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    try:
        formats.load(path)
    except formats.FormatError as error:
        print(error)
"""


@pytest.mark.parametrize("codec", [chunks.LZ4, chunks.ZSTANDARD])
@pytest.mark.parametrize(("claimed", "cause"), [(1 << 31, "size limit"), (400 << 20, "damaged")])
@posix_only
def test_a_bomb_is_refused_under_a_memory_cap(tmp_path, codec, claimed, cause):
    capped = "sanitized" if "asan" in os.environ.get("LD_PRELOAD", "") else "capped"
    assert cause in run_script(BOMB, tmp_path / "bomb.guestprof", codec, claimed, capped)


def test_a_caller_sets_the_limits():
    with pytest.raises(FormatError, match="nodes limit of 3"):
        formats.load(VERSION_1, limits=Limits(nodes=3))
