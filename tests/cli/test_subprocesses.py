import multiprocessing
import textwrap

import pytest

import formats
from tests.cli.driver import COMMAND, finish, start
from tests.support import posix_only

POOL = """
import multiprocessing, sys
def work(n):
    return sum(range(n))
if __name__ == "__main__":
    work(1)
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:  # Leaving it terminates them.
        print(len(pool.map(work, [int(sys.argv[2])] * 100)))
"""


def run(folder, source, *options, arguments=(), **popen):
    (folder / "app.py").write_text(textwrap.dedent(source))
    command = "run", *options, "-o", "out.guestprof", "app.py", *arguments
    result = finish(start(*COMMAND, *command, cwd=folder, **popen))
    return result, formats.load(folder / "out.guestprof")


def require_method(method):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this system cannot {method}")


def calls(snapshot):
    return {str(spot.location): spot.calls for spot in formats.hot_spots(snapshot)}


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("flags", [(), ("--subprocesses",)])
def test_a_terminated_pool_has_exact_counts(tmp_path, method, flags):
    require_method(method)
    options = *flags, "--trace", "__main__:work"
    result, snapshot = run(tmp_path, POOL, *options, arguments=(method, 10))
    assert result[:2] == (0, "100\n") and "warning" not in result.err
    assert (calls(snapshot), snapshot.notices) == ({"__main__.work": 101}, {})
    assert all("(process " in tree.name for tree in snapshot.threads[1:])


@posix_only
def test_a_worker_that_overlooks_its_sigterm_gets_another(tmp_path):
    """In life the signal comes just before the wait. Here it goes to another thread."""
    source = """
        import os, signal, threading, time
        def work(): pass
        reader, writer = os.pipe()
        if not (child := os.fork()):
            def tell():
                time.sleep(0.1), os.write(writer, b"%d" % threading.get_native_id()), time.sleep(99)
            work(), threading.Thread(target=tell).start(), threading.Event().wait()
        thread = int(os.read(reader, 20))
        os.kill(thread, signal.SIGTERM)  # Linux prefers that thread of the process.
        folder = os.environ["PYTHONPATH"].split(os.pathsep)[0]
        os.rename(f"{folder}/{thread}.ended", f"{folder}/{child}.ended")
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    result, snapshot = run(tmp_path, source, "--subprocesses", "--trace", "__main__:work")
    assert (result.out, calls(snapshot), snapshot.notices) == ("-15\n", {"__main__.work": 1}, {})


@posix_only
def test_workers_are_sampled(tmp_path):
    _, snapshot = run(tmp_path, POOL, arguments=("fork", 200_000))
    assert calls(snapshot)["__main__.work"] > 10


def test_without_the_flag_a_command_is_left_alone_and_counted(tmp_path):
    source = """
        import subprocess, sys
        def work(): pass
        work()
        subprocess.run([sys.executable, "-c", "import sys; print('tracer' in sys.modules)"])
    """
    result, _ = run(tmp_path, source, "--trace", "__main__:work")
    assert result.out == "False\n"
    assert "1 child process ran unrecorded; `run --subprocesses`" in result.err


def test_commands_keep_their_ways_and_a_killed_one_is_counted(tmp_path):
    (tmp_path / "vm.py").write_text(
        "import os, sys, time\n"
        "def step(): pass\n"
        "if __name__ == '__main__':\n"
        "    step(), step(), print(sys.argv[1], getattr(sys, 'own_site', 0), flush=True)\n"
        "    if sys.argv[1] == 'fork' and not os.fork(): step(), os._exit(0)\n"
        "    if sys.argv[1] == 'fork': os.wait()\n"
        "    if sys.argv[1] == 'kill': time.sleep(0.8), os.kill(os.getpid(), 9)\n"
        "    sys.exit(3)\n"
    )
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys; sys.own_site = 1")
    source = """
        import os, subprocess, sys
        os.environ["PYTHONPATH"] += os.pathsep + "site"
        for words in "vm.py fork", "-m vm module", "vm.py kill", "-I vm.py alone":
            print(subprocess.call([sys.executable, *words.split()]), flush=True)
        subprocess.call(["true"], preexec_fn=os.getpid)
    """
    result, snapshot = run(tmp_path, source, "--subprocesses", "--trace", "vm:step")
    assert result.status == 0, result.err
    assert result.out.split() == "fork 1 3 module 1 3 kill 1 -9 alone 0 3".split()  # noqa: SIM905
    assert calls(snapshot) == {"__main__.step": 7}
    assert snapshot.notices == {"children_cut_short": 1, "children_unrecorded": 1}


def test_a_sampled_capture_survives_a_kill(tmp_path):
    source = """
        import os, sys, time
        import formats
        def spin():
            end = time.monotonic() + 0.2
            while time.monotonic() < end: pass
        while True:
            spin()
            try: names = [s.location.method for s in formats.hot_spots(formats.load(sys.argv[1]))]
            except formats.FormatError: continue
            if "spin" in names: os.kill(os.getpid(), 9)
    """
    result, snapshot = run(tmp_path, source, arguments=["out.guestprof"])
    assert (result.status, snapshot.sampled, snapshot.notices["capture_cut_short"]) == (-9, True, 1)
    assert calls(snapshot)["__main__.spin"] > 0
    assert any(row.location.method == "spin" for row in snapshot.threads[0].sites)
