"""`guestprof run`. Where it promises to act like Python, Python is the oracle."""

import signal
import sys
import time
from collections import Counter
from pathlib import Path
from textwrap import dedent

import pytest

import formats
from tests.cli.driver import COMMAND, finish, refusal, start
from tests.support import paths, posix_only

pytestmark = pytest.mark.usefixtures("in_folder")


def write(name, source=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(dedent(source))


def launch(*arguments, output="out.nps"):
    return start(*COMMAND, "run", "-o", output, *arguments)


def run(*arguments, **options):
    return finish(launch(*arguments, **options))


def traces(*targets):
    return [f"--trace={target}" for target in targets]


def calls(name="out.nps"):
    counts = Counter()
    for spot in formats.hot_spots(formats.load(name)):
        counts[spot.location.method.split()[0]] += (
            spot.calls
        )  # NPS adds a suffix to a repeated name.
    return counts


def without_receipt(result):
    lines = result.err.splitlines(keepends=True)
    return result._replace(err="".join(line for line in lines if not line.startswith("Wrote ")))


STEP = "def step():\n    pass\nstep()\n"


def test_every_kind_of_function_in_a_module_that_is_imported_late():
    write(
        "vm.py",
        """
        import functools
        print("vm imported")
        def add(): pass
        TABLE = [add]
        def outer():
            def inner(): pass
            inner()
        class Base:
            def inherited(self): pass
        class Vm(Base):
            def call(self, name): TABLE[0]()
            @staticmethod
            def static(): pass
            @classmethod
            def make(cls): return cls()
            @property
            def pc(self): return 1
            @pc.setter
            def pc(self, value): pass
            @functools.cached_property
            def rom(self): return 2
            async def tick(self): pass
        generated = lambda: None
        """,
    )
    write(
        "main.py",
        """
        import asyncio
        print("started")
        from vm import Vm, add, generated, outer
        import vm
        machine = Vm.make()
        for name in "fib", "fib", "draw":
            machine.call(name)
        machine.static(), Vm.static(), machine.inherited(), machine.rom, machine.rom
        machine.pc = machine.pc
        add(), outer(), generated(), asyncio.run(machine.tick())
        print(type(vm.__loader__).__name__, vm.__spec__.loader is vm.__loader__, sorted(vars(vm)))
        """,
    )
    members = [f"Vm.{name}" for name in ("static", "make", "pc", "rom", "tick", "inherited")]
    names = ["add", "add", "outer.<locals>.inner", "generated", *members]
    # On the wall clock, a slow import of asyncio would give the warning that little was recorded.
    options = "--clock", "steps", "--dispatch", "vm:Vm.call=name"
    result = run(*traces(*(f"vm:{n}" for n in names)), *options, "main.py")
    assert without_receipt(result) == finish(start(sys.executable, "main.py"))
    once = dict.fromkeys(["draw", "make", "rom", "tick", "inherited", "inner", "<lambda>"], 1)
    assert calls() == {"fib": 2, "add": 4, "static": 2, "pc": 2, **once}
    assert paths(formats.load("out.nps").threads[0])["fib>add"].calls == 2


def test_modules_that_are_loaded_already_in_c_or_found_by_a_path_added_later():
    write("lib/cpu/__init__.py")
    write("lib/cpu/core.py", STEP)
    write(
        "main.py",
        """
        import sys, colorsys, textwrap, statistics, cmath
        sys.path.append("lib")
        import cpu.core
        textwrap.dedent(""), cmath.sqrt(4), statistics.NormalDist().inv_cdf(0.5)
        """,
    )
    replaced = "statistics:_normal_dist_inv_cdf"
    result = run(*traces("cpu.core:step", "textwrap:dedent", "cmath:sqrt", replaced), "main.py")
    assert result.status == 0
    assert calls() == {"step": 1, "dedent": 1, "sqrt": 1, "_normal_dist_inv_cdf": 1}


SELF_PORTRAIT = f"""{STEP}
import sys, __main__
print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name)
print(vars(__main__) is globals(), type(__loader__).__name__, type(__builtins__), __doc__)
print([name for name in sorted(globals()) if name != "__annotations__"], step.__name__)
sys.exit(7)
"""


@pytest.mark.parametrize(
    ("target", "program"),
    [
        ("__main__", ["emu/cpu.py"]),
        ("cpu", ["--", "link/cpu.py"]),
        ("emu.cpu", ["-m", "emu.cpu"]),
        ("__main__", ["-m", "emu"]),
    ],
)
@posix_only
def test_the_program_sees_what_python_would_show_it(target, program):
    write("emu/__init__.py", "import sys; print('package', sys.argv)")
    write("emu/cpu.py", SELF_PORTRAIT)
    write("emu/__main__.py", SELF_PORTRAIT)
    Path("link").mkdir()
    Path("link/cpu.py").symlink_to("../emu/cpu.py")
    program = [*program, "-o", "x", "--", "--help", "-m", "--version", ""]
    expected = finish(start(sys.executable, *program))
    assert expected.status == 7
    assert without_receipt(run(*traces(f"{target}:step"), *program)) == expected
    assert calls() == {"step": 1}


@pytest.mark.parametrize(
    "ending",
    [
        "sys.exit('out of tape')",
        "import broken",
        "try: step(1)\nexcept Exception as error: raise OSError(2, 'no rom') from error",
        "sys.excepthook = lambda *error: print('hook', error[1]); raise ValueError('x')",
        "log = open('log', 'w'); log.write('kept'); signal.raise_signal(signal.SIGINT)",
        "try: signal.raise_signal(signal.SIGTERM)\nfinally: print('never', flush=True)",
        "signal.raise_signal(signal.SIGHUP)",
        "old = signal.signal(15, lambda *a: (callable(old) and old(*a), sys.exit(9)))\n"
        "signal.raise_signal(15)",
        "sys.stderr.close(); sys.stdout.close(); sys.exit(3)",
    ],
)
@posix_only
def test_it_ends_as_it_would_have_and_is_saved(ending):
    write("broken.py", "def fail():\n    raise KeyError(1)\nfail()\n")
    write("main.py", f"import signal, sys\ndef step(fail=0):\n    1 / (1 - fail)\nstep()\n{ending}")
    expected = finish(start(sys.executable, "main.py"))
    targets = traces("main:step", *["broken:fail"] * ("broken" in ending))
    assert without_receipt(run(*targets, "main.py")) == expected
    assert calls()["step"] == 1 + ("step(1)" in ending)
    assert "log" not in ending or Path("log").read_text() == "kept"


def test_a_syntax_error_is_the_programs_own():
    write("main.py", "def step(:\n")
    result = run("main.py")
    assert without_receipt(result) == finish(start(sys.executable, "main.py"))


@posix_only
def test_threads_and_exit_handlers_and_a_forked_child_count_and_chdir_is_harmless():
    write(
        "main.py",
        """
        import atexit, os, sys, threading
        def late(): pass
        def last(): pass
        def child(): pass
        def after_main():
            threading.main_thread().join()
            late()
        os.mkdir("elsewhere"), os.chdir("elsewhere")
        if not os.fork():
            sys.exit(child())
        os.wait()
        print(os.path.exists("../out.nps"))
        atexit.register(last)
        threading.Thread(target=after_main).start()
        """,
    )
    result = run("-o", "out.guestprof", *traces("main:late", "main:last", "main:child"), "main.py")
    assert (result.status, result.out, result.err.count("Wrote")) == (0, "False\n", 2)
    assert calls() == calls("out.guestprof") == {"late": 1, "last": 1, "child": 1}


def test_a_capture_outlives_kill_9():
    write("main.py", f"{STEP}print(flush=True)\ninput()")
    process = launch(*traces("main:step"), "main.py", output="out.guestprof")
    process.stdout.readline()
    for _ in range(300):
        time.sleep(0.1)
        if calls("out.guestprof"):
            break
    process.kill()
    assert finish(process).status == (1 if sys.platform == "win32" else -signal.SIGKILL)
    assert calls("out.guestprof") == {"step": 1}
    assert "capture_cut_short" in formats.load("out.guestprof").notices


BUSY = """
import time
def spin():
    end = time.process_time() + 0.2
    while time.process_time() < end: pass
def call(name): spin()
call("guest")
"""


@pytest.mark.parametrize(
    ("options", "path"),
    [
        ([], "<module>>call>spin"),
        (["--sample", "--dispatch=main:call=name"], "guest>call>spin"),
    ],
)
def test_samples_show_the_program_and_none_of_our_frames(options, path):
    write("main.py", BUSY)
    assert run(*options, "main.py", output="out.guestprof").status == 0
    snapshot = formats.load("out.guestprof")
    assert snapshot.sampled
    assert paths(snapshot.threads[0])[path].self_time > 100_000_000


def test_without_an_output_the_table_goes_to_standard_error():
    write("main.py", f"{STEP}print('mine')")
    result = finish(start(*COMMAND, "run", *traces("main:step"), "main.py"))
    assert result[:2] == (0, "mine\n")
    assert "__main__.step" in result.err and "Hot spots" in result.err


def test_the_programs_own_modules_may_have_the_names_of_ours():
    for name in "tracer", "formats", "ast":
        write(f"app/{name}.py", f"def {name}(): print('my {name}')")
    write(
        "app/main.py",
        "import ast, formats, tracer\nast.ast(), formats.formats(), tracer.tracer()",
    )
    targets = traces("tracer:tracer", "formats:formats", "ast:ast")
    result = run("-o", "out.guestprof", *targets, "app/main.py")
    assert result[:2] == (0, "my ast\nmy formats\nmy tracer\n")
    assert calls() == calls("out.guestprof") == {"ast": 1, "formats": 1, "tracer": 1}


@pytest.mark.parametrize(
    ("arguments", "message", "out"),
    [
        ("--trace main:stpe main.py", "main:stpe: no such function; did you mean 'step'?", ""),
        ("--trace vm:call main.py", "vm:call: no such function; did you mean 'Vm.call'?", "1\n"),
        ("--dispatch vm:Vm.call=nam main.py", "no parameter 'nam'; it has self, name", "1\n"),
        ("--trace vm:Vm main.py", "only functions, methods and properties can be traced", "1\n"),
        ("-m mian", "there is no module 'mian'; did you mean 'main'", ""),
        ("-m vm.x", "there is no module 'vm.x'", ""),
    ],
)
def test_a_name_that_matches_nothing_stops_the_run_and_keeps_the_old_output(
    arguments, message, out
):
    write("vm.py", "class Vm:\n    def call(self, name): pass")
    write("main.py", f"{STEP}print(1)\ntry: import vm\nexcept Exception: pass\nprint(2)")
    write("out.nps", "old")
    result = run(*arguments.split())
    assert (result.status, result.out, result.err.count("\n")) == (2, out, 1)
    assert message in result.err
    assert Path("out.nps").read_text() == "old"


def test_a_module_that_is_never_imported_is_an_error_at_the_end():
    write("machine.py", STEP)
    write("main.py", f"import machine\n{STEP}")
    result = run(*traces("machin:step", "main:step"), "main.py")
    warning, _, error = result.err.splitlines()
    assert warning == "guestprof: warning: there is no module 'machin' on sys.path so far"
    assert error.startswith(
        "guestprof: the program never imported 'machin'; did you mean 'machine'"
    )
    assert (result.status, calls()) == (2, {"step": 1})


def test_a_module_is_not_overwritten_by_its_own_profile():
    write("main.py", STEP)
    result = run("--format", "text", "-m", "main", output="main.py")
    assert (result.status, Path("main.py").read_text()) == (2, STEP)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "give a script or -m MODULE"),
        ("missing.py", "missing.py: No such file or directory"),
        ("--trace step main.py", "'step' is not MODULE:QUALNAME"),
        ("--dispatch vm:call main.py", "does not end in =KEY"),
        ("-o no/out.nps main.py", "no/out.nps: No such file or directory"),
        ("-o main.py --format text main.py", "main.py: it is an input too"),
        ("-o game.txt main.py game.txt", "game.txt: it is an input too"),
        ("-o - --format text main.py", "standard output is the program's"),
    ],
)
def test_bad_usage_is_refused_before_the_program_runs(arguments, message):
    write("main.py", "print('ran')")
    write("game.txt")
    assert message in refusal("run", *arguments.split())
