import fcntl
import io
import os
import pty
import re
import struct
import termios
import time
from contextlib import suppress

import pyte
import pytest

import formats
import tracer
from formats import Limits
from formats.capture import CaptureTail
from tests.cli.driver import COMMAND, finish, printed, refusal, start
from tests.support import FIXTURES
from tracer.cli.live.options import Options
from tracer.cli.live.watch import Watch


def screen_with(watch, pattern):
    deadline = time.monotonic() + 30
    while True:
        watch.refresh()
        text = "\n".join(watch.lines("x", (80, 30), False, True))
        if re.search(pattern, text):
            return text
        assert time.monotonic() < deadline, text
        time.sleep(0.02)


def test_it_shows_routines_open_stacks_and_video_frames_through_a_clear(tmp_path):
    path = tmp_path / "run.guestprof"
    path.write_bytes((FIXTURES / "released/version-2.guestprof").read_bytes())
    now = 0
    profiler = tracer.Profiler(tracer.CycleClock(1000, read=lambda: now), capture=path)
    watch = Watch(path, Options(budget=150), Limits())
    screen_with(watch, "waiting|running")  # It is not taken in by the old file.
    profiler.enter("main")
    for cost in (100, 200, 100):
        profiler.enter("draw\x1b[2J")
        now += cost
        profiler.exit(), profiler.vsync()
    for _ in range(500):
        profiler.enter("hang")
    text = screen_with(watch, r"MainThread: main > hang x500")
    assert re.search(r"400 +100.0% +3  draw", text) and "\x1b" not in text
    assert "frames 0 to 2: mean 133, worst 200 cycles, 1 over 150\n  ▄█▄" in text
    profiler.clear()
    now += 70
    assert "draw" not in screen_with(watch, r"70 +100.0% +0  hang")
    profiler.close()
    screen_with(watch, "x: ended")
    watch.close()


def test_the_last_seconds_forget_what_came_before(tmp_path):
    now = 0
    clock = tracer.CycleClock(1000, read=lambda: now)
    with tracer.Profiler(clock, capture=tmp_path / "a.guestprof") as profiler:
        watch = Watch(tmp_path / "a.guestprof", Options(last=0.3), Limits())
        watch.refresh()
        for name in ("intro", "level"):
            with profiler.zone(name):
                now += 50
            screen_with(watch, rf"of the last .* 50 cycles\n.*\n +50 +100.0% +1  {name}")
        watch.close()


def test_only_new_figures_are_read_and_they_sum_to_the_profile(tmp_path):
    class Counting(io.FileIO):
        total = 0

        def read(self, size=-1):
            self.total += len(data := super().read(size))
            return data

    def play(calls):
        goal = tail.whole.calls.total() + calls
        for number in range(calls):
            profiler.enter(f"r{number % 7}"), profiler.exit()
        before = file.total
        while tail.whole.calls.total() < goal:
            time.sleep(0.02), tail.read()
        return file.total - before

    profiler = tracer.Profiler(capture=(path := tmp_path / "a.guestprof"))
    with Counting(path) as file:
        tail = CaptureTail(file, Limits())
        play(50_000)
        assert play(7) < 3000 < path.stat().st_size / 10
        profiler.close(), tail.read()
    times = {tail.routines[n]: time for n, time in tail.whole.self_times.items()}
    assert times == {s.location: s.self_time for s in formats.hot_spots(formats.load(path))}


GAME = """\
import sys
def wait_for_key():
    for line in sys.stdin:
        print("got", line.strip(), flush=True)
def main():
    print("hello", flush=True)
    wait_for_key()
main()
"""


@pytest.mark.parametrize("ending", ["ended", "cut short"])
def test_follow_prints_plain_lines_and_ends_with_the_run(tmp_path, ending):
    (tmp_path / "game.py").write_text(GAME)
    top = start(*COMMAND, "top", "a.guestprof", "--follow", cwd=tmp_path)
    run = start(*COMMAND, "run", "-o", "a.guestprof", "game.py", cwd=tmp_path)
    assert any("__main__.main > __main__.wait_for_key" in line for line in top.stdout)
    run.kill() if ending == "cut short" else None
    finish(run)
    status, out, err = finish(top)
    assert (status, err) == (0, "") and f"a.guestprof: {ending}" in out and "\x1b" not in out


@pytest.mark.parametrize("killed", [False, True])
def test_live_shares_a_terminal_with_the_program_and_leaves_it_tidy(tmp_path, killed):
    (tmp_path / "game.py").write_text(
        GAME + "import os\ntry: os.wait()\nexcept OSError: print('end')"
    )
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 30, 100, 0, 0))
    terminal = pyte.ByteStream(screen := pyte.Screen(100, 30))
    targets = "--trace", "game:main", "--trace", "game:wait_for_key"
    command = *COMMAND, "run", "--live", *targets, "-o", "a.nps", "game.py"
    with start(*command, cwd=tmp_path, stdout=theirs, stderr=theirs) as run:
        os.close(theirs)

        def read_until(text):
            while text not in "\n".join(screen.display):
                terminal.feed(os.read(ours, 4096))

        read_until("MainThread: __main__.main > __main__.wait_for_key")
        run.stdin.write("".join(f"{n}\n" for n in range(40))), run.stdin.flush()
        read_until("got 39")
        read_until("Open stacks")
        run.kill() if killed else run.stdin.close()
        with suppress(OSError):  # Linux says EIO once the last writer has gone.
            read_until("\0")
    os.close(ours)
    shown = [line.rstrip() for line in screen.display if line.strip()]
    assert screen.margins in (None, (0, 29)) and "Open stacks" not in shown
    assert shown[-1] == "got 39" if killed else shown[-3:-1] == ["got 39", "end"]


def test_a_finished_file_is_shown_once_and_misuse_is_refused(tmp_path):
    sealed = FIXTURES / "released/version-2.guestprof"
    assert "Hot " in printed("top", sealed, "--follow")
    assert refusal("top", sealed, "--last", 5) == "--last needs --follow"
    assert refusal("top", sealed, "--follow", "--json") == "--follow does not take --json"
    assert refusal("top", sealed, "--follow", "--by", "line") == "--follow ranks only by routine"
    assert "format 1" in refusal("top", FIXTURES / "released/version-1.guestprof", "--follow")
    assert "needs a .guestprof" in refusal("top", tmp_path / "a.nps", "--follow")
    (tmp_path / "a.guestprof").write_text("main;draw 5\n" * 9)
    assert "not a capture" in refusal("top", tmp_path / "a.guestprof", "--follow")


def test_emulate_shows_a_hung_guest_live(tmp_path):
    (tmp_path / "hang.bin").write_bytes(bytes.fromhex("200306 e8 4c0306"))
    command = "emulate", "hang.bin", "--load", "0x600", "--cycles", 10**12, "--live"
    with start(*COMMAND, *command, cwd=tmp_path) as run:
        try:
            assert any("Main: 0x600 > 0x603" in line for line in run.stderr)
        finally:
            run.kill()
