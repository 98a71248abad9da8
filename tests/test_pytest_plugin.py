"""The pytest plugin, in a user's own suite."""

import re
import subprocess
import sys

import pytest

SUITE = """
import os, pytest, tracer
pytest_plugins = ["tracer.pytest_plugin"]

@pytest.fixture
def game():
    profiler = tracer.Profiler(clock := tracer.CycleClock(1000), timeline=True)
    for cost in (10, int(os.environ["COST"]), 10):
        with profiler.zone("update"), profiler.zone("collide"):
            profiler.at(7), clock.advance(cost)
        with profiler.zone("draw"):
            clock.advance(5)
        profiler.vsync()
    return profiler

def test_total(guestprof, game): guestprof.assert_routine(game, "update", total=40)
def test_worst(guestprof, game): guestprof.assert_routine(game.snapshot(), "upd*", worst_call=20)
def test_frames(guestprof, game): guestprof.assert_video_frames(game, 25)
@pytest.mark.parametrize("level", ["a/b", "A/B"])
def test_baseline(guestprof, game, level): guestprof.assert_baseline(game)
def test_tolerant(guestprof, game):
    guestprof.assert_baseline(game, percent=2), guestprof.assert_baseline(game, focus="draw")
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "test_game.py").write_text(SUITE)

    def run(cost, *flags):
        monkeypatch.setenv("COST", str(cost))
        command = [sys.executable, "-m", "pytest", "-q", "-p", "tracer.pytest_plugin", *flags]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    return run


def test_budgets_and_baselines(run, tmp_path):
    assert "store it with --guestprof-update" in run(20, "-k", "tolerant")
    assert "6 passed" in run(20, "--guestprof-update", "-n", "2")
    assert len(list(tmp_path.glob("guestprof-baselines/test_game/*"))) == 4
    printed = run(21, "-n", "2")
    assert "5 failed, 1 passed" in printed
    assert "update took 41 cycles, over its budget of 40 cycles" in printed
    assert "the worst call of upd* took 21 cycles" in printed and "line 7  collide" in printed
    assert not re.search(r" 15 .*at no line", printed)  # That is draw, outside the focus.
    assert "1 of 3 video frames" in printed and "Video frame 1:" in printed
    assert re.search(r"40 +41 +\+1 +\+2.50%  collide", printed)
    assert re.search(r"Lines that grew\n.*\n.* 40 +41 +\+1  line 7  collide", printed)
    assert len(list(tmp_path.glob("guestprof-reports/*.html"))) == 5


SCRIPTED = """
import tracer
from formats import Site
def test_script(guestprof):
    profiler = tracer.Profiler(clock := tracer.CycleClock(1000))
    with profiler.zone("main"):
        for number, line in enumerate(open("guest.txt"), 1):
            if line.strip():
                profiler.at(Site(number, file="guest.txt")), clock.advance(int(line.split()[1]))
    guestprof.assert_baseline(profiler)
"""


@pytest.mark.parametrize("moved", [0, 1, 5])
def test_a_run_over_its_baseline_shows_the_lines_that_grew_and_a_comparison(run, tmp_path, moved):
    (tmp_path / "test_game.py").write_text(SCRIPTED)
    (tmp_path / "guest.txt").write_text("walk 10\njump 20\nrest 30\n")
    assert "1 passed" in run(0, "--guestprof-update")
    (tmp_path / "guest.txt").write_text("\n" * moved + "walk 10\njump 27\nrest 29\n")
    printed = run(0)
    assert re.search(rf" 20 +27 +\+7  guest.txt:{2 + moved}  main  jump 27\n", printed)
    assert "walk" not in printed and "rest 29" not in printed
    assert ("matched by their place" in printed) == bool(moved)
    (report,) = tmp_path.glob("guestprof-reports/*.html")
    assert '"compared":["baseline","this run"]' in report.read_text("utf-8")


BROKEN = """
import attrs, pytest
@pytest.fixture
def crashed(game):
    notices, causes = {"run_failed": 1}, {"run_failed": "illegal opcode"}
    return attrs.evolve(game.snapshot(), notices=notices, notice_examples=causes)
def test_broken_routine(guestprof, crashed): guestprof.assert_routine(crashed, "draw", total=99)
def test_broken_frames(guestprof, crashed): guestprof.assert_video_frames(crashed, 99)
def test_broken_baseline(guestprof, crashed): guestprof.assert_baseline(crashed)
def test_broken_hang(guestprof):
    profiler = tracer.Profiler(clock := tracer.CycleClock(1000))
    profiler.enter("main"), clock.advance(10), profiler.vsync(), clock.advance(5000)
    guestprof.assert_video_frames(profiler, 99)
"""


def test_a_guest_that_crashed_or_hung_fails_every_check(run, tmp_path):
    (tmp_path / "test_game.py").write_text(SUITE + BROKEN)
    printed = run(20, "-k", "broken", "--guestprof-update")
    assert "4 failed" in printed and not (tmp_path / "guestprof-baselines").exists()
    assert "the run did not end well: illegal opcode" in printed
    assert "the video frame that has not ended took 5,000 cycles" in printed


def test_a_coroutines_total_is_held_to_the_budget_of_one_call(run, tmp_path):
    (tmp_path / "test_game.py").write_text("""
import tracer
def test_task(guestprof):
    profiler = tracer.Profiler(tracer.CycleClock(1000))
    profiler.enter("task", now=0), profiler.exit(now=10)
    profiler.enter("main", now=10), profiler.enter("task", now=10), profiler.exit(now=20)
    profiler.reenter("task", now=20), profiler.exit(now=500)
    guestprof.assert_routine(profiler.snapshot(now=500), "task", worst_call=100)
""")
    assert "the worst call of task took 490 cycles" in run(0)


def test_stacks_and_counters_have_budgets(run, tmp_path):
    (tmp_path / "test_game.py").write_text("""
import pytest, tracer
@pytest.fixture
def game():
    profiler = tracer.Profiler()
    with profiler.zone("update"), profiler.zone("draw"):
        profiler.count("gas", 21)
    return profiler
def test_deep_enough(guestprof, game): guestprof.assert_stack(game, 2)
def test_too_deep(guestprof, game): guestprof.assert_stack(game, frames=1)
def test_no_bytes(guestprof, game): guestprof.assert_stack(game, bytes=100)
def test_gas(guestprof, game): guestprof.assert_routine(game, "update", total=21, counter="gas")
def test_less_gas(guestprof, game): guestprof.assert_routine(game, "draw", total=20, counter="gas")
""")
    output = run(0)
    assert "3 failed, 2 passed" in output
    assert "held 2 frames, for a budget of 1" in output and "update > draw" in output
    assert "held an unknown number of bytes" in output
    assert "draw took 21 gas, over its budget of 20 gas" in output


def test_a_counter_over_its_baseline_is_not_called_slower(run, tmp_path):
    (tmp_path / "test_game.py").write_text("""
import os, tracer
def test_gas(guestprof):
    profiler = tracer.Profiler()
    profiler.count("gas", int(os.environ["COST"]))
    guestprof.assert_baseline(profiler, counter="gas")
""")
    assert "1 passed" in run(20, "--guestprof-update")
    output = run(21)
    assert "the guest is 5.00% higher in gas" in output and "slower" not in output
