"""A command destroys no good file, and the program runs as it does under `python`."""

import gzip
import subprocess
import sys
import zipapp
from pathlib import Path

import pytest

import formats
from tests.cli.driver import COMMAND, finish, record, refusal, start
from tests.profiles import chain
from tests.support import posix_only
from tracer import Profiler

APP = "def step(): pass\nfor _ in range(20_000): step()\n"


def run(line, **options):
    return finish(start(*COMMAND, "run", *line.split(), **options))


def calls(name):
    return sum(spot.calls for spot in formats.hot_spots(formats.load(name)))


@pytest.mark.parametrize(
    "line", ["--trace ap:step app.py", "--trace broken:step broken.py", "broken.py", "-m apq"]
)
def test_a_run_that_fails_with_nothing_recorded_keeps_the_old_files(in_folder, line):
    Path("app.py").write_text(APP), Path("broken.py").write_text("def step(: pass")
    for name in ("x.nps", "x.guestprof"):
        formats.save(chain("abc"), name)
    result = run(f"-o x.nps -o x.guestprof {line}")
    assert result.status and "nothing was recorded, so x.nps, x.guestprof" in result.err
    assert (calls("x.nps"), calls("x.guestprof")) == (3, 3) and not list(Path().glob(".guestprof*"))


def test_a_second_command_on_a_live_capture_is_refused(in_folder):
    formats.save(chain("a"), "in.nps"), Path("app.py").write_text(APP)
    with Profiler(capture="live.guestprof"):
        for line in ("convert in.nps live.guestprof", "run -o live.guestprof app.py"):
            assert "a running profiler is writing" in refusal(*line.split())


@posix_only
def test_on_a_full_disk_what_fits_is_saved_and_the_status_tells(in_folder):
    import resource

    Path("app.py").write_text(APP)
    result = run(
        "--trace app:step -o x.html -o x.guestprof -o x.nps app.py",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048)),
    )
    assert (
        result.status == 2
        and "x.html: File too large" in result.err
        and "no timeline" in result.err
    )
    assert calls("x.nps") == calls("x.guestprof") == 20_000 and not Path("x.html").exists()


@posix_only
def test_a_standard_error_that_the_program_reuses_gets_nothing(in_folder):
    source = "import os\nos.close(1), os.close(2)\nfor _ in 'ab': os.open('own', os.O_CREAT | 1)\n"
    Path("app.py").write_text(APP + source)
    assert run("--trace app:step -o x.nps app.py") == (0, "", "")
    assert (Path("own").read_text(), calls("x.nps")) == ("", 20_000)


def test_a_module_that_pytests_hook_loads(in_folder):
    Path("test_vm.py").write_text("def step(): pass\ndef test_it(): step()\n")
    assert run("--trace test_vm:step -o x.nps -m pytest -q -p no:cacheprovider").status == 0
    assert calls("x.nps") == 1


@pytest.mark.parametrize("name", ["app", "app.pyz"])
def test_a_folder_or_a_zip_file_runs_as_under_python(in_folder, name):
    Path("app").mkdir(), Path("app/token.py").write_text("")
    Path("app/__main__.py").write_text(APP + "import sys; print(sys.argv, sys.path[0], __file__)")
    zipapp.create_archive("app", "app.pyz")
    plain = subprocess.run([sys.executable, name, "1"], capture_output=True, text=True, check=True)
    assert run(f"--trace __main__:step -o x.nps {name} 1").out == plain.stdout
    assert calls("x.nps") == 20_000


def test_folded_stacks_as_other_tools_write_them(in_folder):
    stacks = b" 3\nmain;draw 100\n"
    assert record("top", "-", stdin=stacks)["total_time"] == 103
    assert record("top", "-", stdin=gzip.compress(stacks))["total_time"] == 103
    assert "damaged or cut short" in refusal("top", "-", stdin=gzip.compress(stacks)[:-9])
    assert "differential" in refusal("top", "-", stdin=b"main;draw 100 5\nmain 3 4\n")
    assert record("top", "-", stdin="main;draw 100\n".encode("utf-16"))["total_time"] == 100
