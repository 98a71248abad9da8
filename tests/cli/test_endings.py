"""However a run ends, it is saved, says how it ended, and fails a gate if it broke."""

import os
import re
import signal
import sys
from pathlib import Path

import attrs
import pytest

import formats
import tracer
from formats import FrameLocation
from tests.cli.driver import COMMAND, finish, guestprof, record, start
from tests.support import posix_only

pytestmark = pytest.mark.usefixtures("in_folder")

VM = """
import os, signal, sys, threading
def call(name): pass
for _ in range(7): call("f")
"""
DISPATCH = "--clock", "steps", "--dispatch", "vm:call=name"


def run(ending, *outputs, flags=DISPATCH, source=VM):
    Path("vm.py").write_text(source + ending)
    return finish(start(*COMMAND, "run", *flags, *(f"-o{name}" for name in outputs), "vm.py"))


def calls(name):
    return sum(spot.calls for spot in formats.hot_spots(formats.load(name)))


def on_posix(*case):
    return pytest.param(*case, marks=posix_only)


@pytest.mark.parametrize(
    ("ending", "status", "failure"),
    [
        ("os._exit(0)", 0, None),
        ("threading.Thread(target=os._exit, args=[3]).start()", 3, "exited with status 3"),
        ("sys.exit(70)", 70, "exited with status 70"),
        ("raise KeyError('op')", 1, "KeyError: 'op'"),
        on_posix("os.execvp('true', ['true'])", 0, None),
        on_posix("signal.raise_signal(signal.SIGHUP)", -1, "stopped by SIGHUP"),
        on_posix("signal.signal(2, signal.SIG_DFL); signal.raise_signal(2)", -2, "SIGINT"),
        on_posix("signal.signal(15, signal.SIG_DFL); signal.raise_signal(15)", -15, "SIGTERM"),
    ],
)
def test_a_run_is_saved_with_how_it_ended(ending, status, failure):
    assert run(ending, "a.nps", "a.guestprof").status == status
    assert set(os.listdir()) == {"vm.py", "a.nps", "a.guestprof"}
    for name in "a.nps", "a.guestprof":
        gate = guestprof("diff", name, name, "--fail-over", "0")
        assert (calls(name), gate.status) == (7, 1 if failure else 0)
        assert not failure or re.search(f"the run did not end well: .*{failure}", gate.err)


def test_recording_goes_on_after_an_exec_that_fails():
    run("try: os.execvp('no such program', ['x'])\nexcept OSError: call('g')", "a.nps")
    assert calls("a.nps") == 8


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_while_saving_waits_for_the_save(name):
    ending = f"""
def fsync(descriptor, once=[signal.{name}]):
    while once: signal.raise_signal(once.pop())
os.fsync = fsync
"""
    result = run(ending, "a.nps", "b.nps")
    assert (result.status, calls("a.nps"), calls("b.nps")) == (-getattr(signal, name), 7, 7)
    assert "Traceback" not in result.err


@posix_only
def test_sigterm_leaves_no_draft_of_a_conversion():
    Path("a.folded").write_text("a 1\n")
    code = "import os, signal, tracer.cli; os.fsync = lambda _: signal.raise_signal(15)\n"
    code += "tracer.cli.main(['convert', 'a.folded', 'a.nps'])"
    assert finish(start(sys.executable, "-c", code)) == (-signal.SIGTERM, "", "")
    assert os.listdir() == ["a.folded"]


def test_a_save_that_fails_leaves_the_run_elsewhere(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    os.mkdir("out")
    result = run("os.rmdir('out')", "out/a.nps")
    assert result.status == 2
    assert calls(re.search(r"the run is kept in (.*)", result.err)[1]) == 7


@pytest.mark.parametrize("file", ["game.txt", "node.file"])
def test_the_guests_source_is_never_overwritten(file, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    Path("game.txt").write_text("PRINT 1\n")
    source = "class Node: line, file = 1, 'game.txt'\ndef walk(node): pass\nwalk(Node)\n"
    flags = "--locate", "vm:walk=node.line", "--file", file
    result = run("", "game.txt", flags=flags, source=source)
    assert (result.status, Path("game.txt").read_text()) == (2, "PRINT 1\n")
    assert "game.txt: it is an input too" in result.err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--dispatch vm:call=name.nmae", "failed at every call: AttributeError"),
        ("--stack vm:call=name.frames --routine name", "failed at every call: AttributeError"),
        ("--dispatch vm:call=name --locate vm:call=name.line", "failed at every call"),
        ("--trace vm:unused", "vm:unused: never called"),
        ("--trace vm:unused --sample", "vm:unused: never called"),
    ],
)
def test_a_run_that_recorded_nothing_of_the_guest_fails(flags, cause):
    result = run("def unused(): pass", "a.guestprof", flags=flags.split())
    assert result.status == 2 and cause in result.err


def save(name, *routines, notices=None):
    profiler = tracer.Profiler(clock := tracer.CycleClock(1000))
    for location, cost in routines:
        profiler.enter(location), clock.advance(cost), profiler.exit()
    formats.save(attrs.evolve(profiler.snapshot(), notices=notices or {}), f"{name}.guestprof")


GATE = "diff", "a.guestprof", "b.guestprof", "--fail-over", "0"


@pytest.mark.parametrize("notice", ["capture_cut_short", "children_cut_short"])
def test_a_killed_run_is_not_faster(notice):
    save("a", ("f", 10)), save("b", ("f", 3), notices={notice: 1})
    result = guestprof(*GATE)
    assert result.status == 1 and "killed" in result.err


@pytest.mark.parametrize("pattern", ["update", "[ud]*"])
@pytest.mark.parametrize(("main", "status"), [(15, 0), (16, 1)])
def test_an_inlined_focus_is_judged_by_the_total(pattern, main, status):
    save("a", ("main", 5), ("update", 10), ("draw", 1)), save("b", ("main", main), ("draw", 1))
    result = guestprof(*GATE, "--focus", pattern)
    assert result.status == status and ("in one run only" in result.err) == bool(status)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([(None, 0x10, 3), (None, 0x20, 7)], [(None, 0x20, 3), (None, 0x30, 7)]),
        ([("/1/a.c", 0x10, 3), ("/1/b.c", 0x20, 7)], [("/2/b.c", 0x10, 7), ("/2/a.c", 0x20, 3)]),
        ([("x/a.c", 0x10, 3), ("y/a.c", 0x20, 7)], [("y/a.c", 0x10, 7), ("x/a.c", 0x20, 3)]),
        ([(None, 0x10, 3), (None, 0x20, 7)], [("b.c", 0x20, 3), ("a.c", 0x30, 7)]),
    ],
)
def test_namesakes_are_matched_by_file_or_order(before, after):
    for name, side, cost in ("a", before, 1), ("b", after, 2):
        waits = [(FrameLocation("", "wait", file=f, address=at), time) for f, at, time in side]
        save(name, *waits, ("grew", cost))
    assert [row["name"] for row in record(*GATE[:3])["changes"]] == ["grew"]


@posix_only
def test_a_capture_whose_folder_was_removed_is_rescued(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "vm.py").write_text("import shutil\ndef f(): shutil.rmtree('out')\nf()")
    command = *COMMAND, "run", "--trace", "vm:f", "-o", "out/p.guestprof", "vm.py"
    status, _, err = finish(start(*command, cwd=tmp_path))
    kept = Path(err.partition("the run is kept in ")[2].strip())
    assert status == 2 and [spot.calls for spot in formats.hot_spots(formats.load(kept))] == [1]
    kept.unlink()


@pytest.mark.parametrize("runner", ["Thread", "spawn", *["fork"] * hasattr(os, "fork")])
def test_a_guest_that_crashes_on_a_thread_or_in_a_worker_fails_the_gate(runner, tmp_path):
    (tmp_path / "vm.py").write_text(
        "import multiprocessing, sys, threading\n"
        "def call(n): return 1 / n\n"
        "if __name__ == '__main__':\n"
        "    kind = getattr(threading, sys.argv[1], None)\n"
        "    kind = kind or multiprocessing.get_context(sys.argv[1]).Process\n"
        "    guest = kind(target=call, args=[0]); guest.start(); guest.join()\n"
    )
    path = tmp_path / "p.guestprof"
    command = *COMMAND, "run", "--trace", "vm:call", "-o", path, "vm.py", runner
    assert finish(start(*command, cwd=tmp_path)).status == 0
    status, _, err = guestprof("diff", path, path, "--fail-over", 0)
    assert status == 1 and ("on a thread" in err or "in a worker" in err)


def test_the_exit_of_the_systems_own_module_saves_too(tmp_path):
    (tmp_path / "vm.py").write_text("import os\ndef f(): pass\nf(); __import__(os.name)._exit(0)")
    finish(start(*COMMAND, "run", "--trace", "vm:f", "-o", "p.nps", "vm.py", cwd=tmp_path))
    assert [spot.calls for spot in formats.hot_spots(formats.load(tmp_path / "p.nps"))] == [1]
