"""A live capture has one writer, and takes the old file's place only when it has something."""

import errno
import os
import sys
import threading
import time
import warnings

import pytest

import formats
from tests.capture.test_capture import wait_for
from tests.profiles import chain
from tests.support import posix_only, run_script
from tracer import CycleClock, Profiler


@pytest.fixture
def path(tmp_path):
    formats.save(chain(["old"]), tmp_path / "run.guestprof")
    return tmp_path / "run.guestprof"


def calls(path):
    return {spot.location.method: spot.calls for spot in formats.hot_spots(formats.load(path))}


@pytest.mark.parametrize("published", [False, True])
def test_a_live_path_has_one_writer(path, published):
    with Profiler(capture=path) as first:
        if published:
            first.enter("f"), first.exit()
            wait_for(lambda: calls(path) == {"f": 1})
        with pytest.raises(OSError, match="a running profiler is writing"):
            first.save(path)
        with pytest.warns(RuntimeWarning, match="records in memory only"):
            second = Profiler(capture=path)
        second.enter("second"), second.close()
        assert second.snapshot().notices == {"capture_busy": 1}
        first.enter("g")
    assert calls(path) == {"g": 1} | ({"f": 1} if published else {})
    assert os.listdir(path.parent) == [path.name]
    second.save(path)
    assert calls(path) == {"second": 1}


def test_a_second_profiler_does_not_raise_where_warnings_are_errors(path):
    with Profiler(capture=path), warnings.catch_warnings(record=True, action="error") as shown:
        Profiler(capture=path)
    assert len(shown) == 1


def test_a_failure_with_nothing_recorded_keeps_the_old_file(path):
    kept = pytest.warns(RuntimeWarning, match="nothing was recorded")
    with kept, pytest.raises(KeyError), Profiler(capture=path):
        raise KeyError
    assert calls(path) == {"old": 1} and os.listdir(path.parent) == [path.name]
    Profiler(capture=path).close()
    assert calls(path) == {}


def test_close_and_clear_under_load_lose_nothing(path):
    for _ in range(3):
        profiler, running = Profiler(capture=path), True

        def emulate(profiler=profiler):
            while running:  # noqa: B023
                profiler.measure_thread("task").enter("f")
                profiler.mark("marker"), profiler.vsync()
                time.sleep(0.0001)

        (thread := threading.Thread(target=emulate)).start()
        time.sleep(0.03), profiler.clear(), time.sleep(0.02), profiler.close()
        running = False
        thread.join()
        saved, kept = formats.load(path), profiler.snapshot()
        assert saved.video_frames == kept.video_frames
        assert saved.timeline.markers == kept.timeline.markers
        assert formats.hot_spots(saved) == formats.hot_spots(kept)


def test_the_largest_timeline_drops_nothing(path):
    with Profiler(CycleClock(1000), timeline=sys.maxsize, capture=path) as profiler:
        for now in range(0, 20_000, 2):
            profiler.enter("f", now), profiler.exit(now + 1)
    assert not formats.load(path).notices


@posix_only
def test_a_capture_that_was_removed_comes_back_with_its_tree(path):
    profiler = Profiler(capture=path)
    profiler.enter("f")
    wait_for(lambda: calls(path) == {"f": 1})
    path.unlink()
    with pytest.warns(RuntimeWarning, match="has the call tree, but no timeline"):
        profiler.close()
    assert calls(path) == {"f": 1}


def test_on_a_full_disk_the_tree_takes_the_room_of_the_timeline(path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    profiler = Profiler(capture=path)
    for _ in range(5000):
        profiler.enter("f"), profiler.exit()
    wait_for(lambda: calls(path) == {"f": 5000})
    monkeypatch.setattr(os, "fsync", full)
    profiler.enter("last")
    with pytest.warns(RuntimeWarning, match="no timeline: No space left"):
        profiler.close()
    assert calls(path) == {"f": 5000, "last": 1} and os.listdir(path.parent) == [path.name]


@pytest.mark.skipif(sys.platform == "win32", reason="it gives up the lock with the descriptor")
def test_a_descriptor_that_the_program_reuses_gets_nothing_of_ours(path, tmp_path):
    source = """
        import os, sys, time, tracer
        profiler = tracer.Profiler(capture=sys.argv[1])
        taken = [int(name) for name in os.listdir("/dev/fd") if int(name) > 2]
        os.closerange(3, 4096)
        theirs = os.open(sys.argv[2], os.O_WRONLY | os.O_CREAT)
        for number in taken:
            os.dup2(theirs, number)
        profiler.enter("f"), time.sleep(0.25), profiler.close()
        for number in taken:
            os.write(number, b"")
    """
    run_script(source, path, tmp_path / "save.dat")
    assert (tmp_path / "save.dat").read_bytes() == b""
    assert calls(path) == {"f": 1} and not formats.load(path).notices


def test_a_spawned_worker_that_imports_the_profiler_again_still_runs(path, tmp_path):
    (tmp_path / "app.py").write_text(f"""
import multiprocessing, warnings, tracer
warnings.simplefilter("ignore")
profiler = tracer.Profiler(capture={str(path)!r})
step = profiler.trace(abs)
def helper(): step(1)
if __name__ == "__main__":
    step(1)
    worker = multiprocessing.get_context("spawn").Process(target=helper)
    worker.start(), worker.join(), step(1)
    print(worker.exitcode)
""")
    source = "import subprocess, sys; subprocess.run([sys.executable, sys.argv[1]])"
    assert run_script(source, tmp_path / "app.py") == "0\n"
    assert calls(path) == {"abs": 2}
