"""Each process here is one that the test has started."""

import os
import signal
import sys
from contextlib import contextmanager

import pytest

import formats
from tests.cli.driver import COMMAND, finish, guestprof, refusal, start
from tests.support import paths
from tracer.samplers.stacks import py_spy

PROGRAM = """\
import sys, threading, time
class Cpu:
    def step(self):
        while True:
            sum(range(10_000))
def nap():
    time.sleep(1000)
def vblank():
    while True:
        pass
threading.Thread(target=Cpu().step, name="cpu; (main)", daemon=True).start()
threading.Thread(target=nap, name="naps", daemon=True).start()
threading.Thread(target=vblank, name="video", daemon=True).start()
print(flush=True)
sys.stdin.read()
"""


@contextmanager
def running(*command, **options):
    with start(*command, **options) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


@pytest.fixture
def program(tmp_path):
    (tmp_path / "emu.py").write_text(PROGRAM)
    with running(sys.executable, "emu.py", cwd=tmp_path) as process:
        yield process


@pytest.mark.flaky(reruns=2)
def test_threads_have_their_names_lines_and_idle_time_and_run_on(program, tmp_path):
    out = tmp_path / "out.guestprof"
    result = guestprof("attach", program.pid, "--duration", 0.4, "--idle", "vblank", "-o", out)
    assert result.status == 0 and "a second" in result.err and program.poll() is None
    snapshot = formats.load(out)
    trees = {tree.name: tree for tree in snapshot.threads}
    assert list(trees) == ["MainThread", "cpu; (main)", "naps", "video"]
    cpu = trees["cpu; (main)"]
    assert cpu.total_cpu_time == cpu.total_time == pytest.approx(snapshot.duration, rel=0.2)
    assert trees["naps"].total_cpu_time == trees["video"].total_cpu_time == 0
    step = paths(cpu)["_bootstrap>_bootstrap_inner>run>step"].location
    assert (str(step), step.file, step.line) == ("__main__.Cpu.step", str(tmp_path / "emu.py"), 3)
    assert {row.site.line for row in cpu.sites if row.location == step} <= {4, 5}


@pytest.mark.parametrize("ending", ["interrupt", "exit"])
def test_what_was_taken_is_kept(program, ending):
    attach = start(*COMMAND, "attach", program.pid, "--callers", "--rate", 200)
    assert attach.stderr.readline().startswith("Sampling process")
    with pytest.raises(Exception, match="timed out"):
        attach.wait(0.4)
    attach.send_signal(signal.SIGINT) if ending == "interrupt" else program.stdin.close()
    status, out, err = finish(attach)
    assert (status, "The process ended" in err) == (0, ending == "exit")
    assert out.index("Cpu.step") < out.index("Thread.run", out.index("Thread cpu"))


def test_each_failure_has_its_cause(monkeypatch, tmp_path):
    with running("sh", "-c", "echo; read line") as shell:
        assert refusal("attach", shell.pid).endswith(": it is not a Python program")
    assert refusal("attach", shell.pid).endswith(": there is no such process")
    refusing = tmp_path / "py-spy"  # CI runs as root, so this has the words of py-spy 0.4.4.
    refusing.write_text("#!/bin/sh\necho 'Permission Denied: Try running again' >&2; exit 1")
    refusing.chmod(0o755)
    monkeypatch.setattr(py_spy.shutil, "which", lambda *_, **__: str(refusing))
    assert "no permission to read its memory. Try again with sudo" in refusal("attach", os.getpid())
    monkeypatch.setattr(py_spy.shutil, "which", lambda *_, **__: None)
    assert "pip install py-spy" in refusal("attach", os.getpid())
