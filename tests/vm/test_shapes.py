"""`run` reaches each shape of VM, and `detect` finds its flags. The VMs count their own calls."""

import json
import re
import shlex
from pathlib import Path

import pytest

import formats
import tracer
from tests.cli.driver import COMMAND, finish, guestprof, printed, record, start
from tests.support import PROJECT
from tests.vm import shapes

EXAMPLE = [PROJECT / "examples" / name for name in ("vm.py", "game.lox")]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("guest").write_text(shapes.GUEST)


def command(line, source):
    Path("vm.py").write_text(source)
    name, *flags = shlex.split(line)
    return finish(start(*COMMAND, name, "-o", "p.guestprof", *flags, "vm.py"))


def calls():
    spots = formats.hot_spots(formats.load("p.guestprof"))
    return {str(s.location): s.calls for s in spots if str(s.location) != "<top level>"}


def callers():
    (tree,) = formats.load("p.guestprof").threads
    return {(str(f.location), str(child.location)) for f in tree.walk() for child in f.children}


def line_with(text, source):
    return next(n for n, line in enumerate(source.splitlines(), 1) if text in line)


TAIL_CALL = line_with("callee.body", shapes.LISP)
SHAPES = {
    "LISP": f"--dispatch vm:evaluate@{TAIL_CALL}=callee",
    "RETURN_ADDRESSES": "--stack vm:run@loop=returns --entry pc",
    "SAVED_CALLERS": "--stack vm:run@loop=saved --entry function",
    "PREALLOCATED": "--stack 'vm:Vm.step=self.__frames[:self.count]' --routine func",
    "COMPILED": "--dispatch vm:Macro.__call__=self",
    "GLOBALS": "--stack vm:step=returns --entry pc",
    "FLAT": "--stack vm:Vm.run@loop=self.frames --routine 'func.lower()'",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_run_counts_the_calls_that_the_vm_counts(shape):
    status, out, err = command(f"run {SHAPES[shape]} --clock steps", getattr(shapes, shape))
    assert status == 0, err
    assert calls() == json.loads(out)


@pytest.mark.parametrize("shape", SHAPES)
def test_detect_counts_them_with_no_flags(shape):
    source = getattr(shapes, shape).replace("    frames = []", "    def __init__(s): s.frames = []")
    status, out, err = command("detect", source)
    assert status == 0, err
    assert calls() == json.loads(out)  # The program's output is there once.
    assert "--entry pc" in SHAPES[shape] or ("heavy", "leaf") in callers()


def test_a_tail_call_takes_its_callers_place_and_arguments_run_in_the_caller():
    command(f"run {SHAPES['LISP']}", shapes.LISP)
    assert callers() == {
        *(("main", callee) for callee in ("heavy", "fib", "leaf")),
        *(("heavy", "leaf"), ("fib", "fib")),
    }


def test_symbols_name_entries_and_each_step_goes_to_its_routine():
    Path("vm.sym").write_text(
        "00000004 T main\n0000000c T heavy\n00000086 T light\n0000008b T leaf\n"
    )
    command(
        f"run {SHAPES['RETURN_ADDRESSES']} --symbols vm.sym --clock steps", shapes.RETURN_ADDRESSES
    )
    steps = {spot["name"]: spot["self_time"] for spot in record("top", "p.guestprof")["hot_spots"]}
    assert steps == {"leaf": 610, "heavy": 244, "main": 8, "light": 5, "<top level>": 3}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--stack vm:Vm.run=self.frames --routine func", "ran once.*'vm:Vm.run@loop=self.frames'"),
        ("--stack vm:Vm.call=self.frames --routine func", "every step was a call"),
        ("--stack vm:Vm.step=self.spare --routine func", "the stack never moved"),
        ("--dispatch vm:Vm.call=func --clock steps", "only pushes a frame"),
        ("--dispatch vm:Vm.run=frame.func", "'frame' is a local"),
        ("--stack vm:Vm.run@loop=slef.frames --routine func", "no variable 'slef'"),
        ("--stack vm:Vm.call@loop=self.frames --routine func", "it has no loop"),
        ("--dispatch vm:Vm.run@1=op", "no statement of it starts at line 1"),
        ("--stack vm:Vm.run@loop=self.farmes --routine func", "failed at every call.*farmes"),
    ],
)
def test_flags_that_cannot_give_the_tree_fail_with_the_cause(flags, cause):
    status, _, err = command(f"run {flags}", shapes.FLAT)
    assert status == 2 and re.search(cause, err), err


def test_a_step_counts_once_however_many_flags_name_it():
    totals = []
    for more in "", "--stack vm:Vm.step=vm.frames", "--locate 'vm:Vm.step=vm.frames[-1].ip'":
        flags = f"--stack vm:Vm.step=self.frames --routine func {more} --clock steps"
        assert command(f"run {flags}", shapes.FLAT).status == 0
        totals.append(record("top", "p.guestprof")["total_time"])
    assert totals == [867] * 3


def test_detect_refuses_a_program_that_has_no_guest_calls():
    status, out, err = command("detect", shapes.PARSER)
    assert (status, out) == (2, "") and "What was seen" in err
    assert not Path("p.guestprof").exists()


def test_detect_finds_lines_and_prints_a_command_that_gives_the_same():
    status, out, err = finish(start(*COMMAND, "detect", "-o", "p.guestprof", *EXAMPLE))
    assert status == 0, err
    expected = {
        "position": 20 * 66 * 2,
        "collisions": 240,
        "draw": 240,
        "update": 20,
        "<script>": 1,
    }
    assert calls() == expected
    rows = formats.hot_lines(formats.load("p.guestprof"))
    assert {row.line for row in rows if str(row.location) == "draw"} == {17, 18, 19}
    Path("p.guestprof").unlink()
    posix = err.splitlines()[-1]
    assert finish(start(*COMMAND, *shlex.split(posix)[1:]))[:2] == (0, out)
    assert calls() == expected


def test_detect_gives_each_run_the_piped_input_and_stops_a_program_that_waits():
    source = shapes.LISP.replace("open('guest').read()", "input()")
    Path("vm.py").write_text(f"{source}\nimport sys; sys.stdout.flush(); input()")
    with start(*COMMAND, "detect", "--seconds", "5", "-o", "p.guestprof", "vm.py") as process:
        process.stdin.write(shapes.GUEST.replace("\n", " ") + "\n")
        process.stdin.flush()
        assert process.wait(120) == 0
        assert calls() == json.loads(process.stdout.read())
        assert "was stopped" in process.stderr.read()


def test_the_table_of_a_recursive_guest_is_short():
    Path("vm.py").write_text("def call(name, n): n and call(name, n - 1)\ncall('loop', 500)")
    err = finish(start(*COMMAND, "run", "--dispatch", "vm:call=name", "--clock=steps", "vm.py")).err
    assert len(err.splitlines()) < 20 and "501  loop" in err


def test_positions_that_are_not_lines_are_not_set_beside_the_source():
    Path("g.bas").write_text("2 REM start\n20 X = X + 1\n30 GOTO 20\n")
    source = "def run():\n  for label in 2, 20, 30:\n    pass\nrun()"
    assert command("run --locate vm:run@loop=label --file g.bas", source).status == 0
    listing = printed("annotate", "p.guestprof")
    assert "REM" not in listing and "not its lines" in listing


def test_closures_are_named_by_binding_or_place_and_namesakes_stay_apart():
    source = """
class Node:
    def __init__(self, line=None): self.line = line
class Closure:
    def __init__(self, body, name=None): self.body, self.name, self.scope = body, name, scope
def call(closure): pass
scope, first, second = {}, Node(), Node()
scope["bound"], scope["boxed"] = Closure(Node()), Node()
scope["boxed"].value = Closure(Node())
call(scope["boxed"].value)
for n in range(3):
    call(scope["bound"]), call(Closure(Node(7))), call(Closure(first, "init"))
call(Closure(second, "init"))
"""
    command("run --dispatch vm:call=closure", source)
    assert calls() == {"boxed": 1, "bound": 3, "<anonymous line 7>": 3, "init": 3, "init #2": 1}


def test_a_name_and_a_line_are_found_in_a_token_and_a_position():
    source = """
from types import SimpleNamespace as Node
def call(method): pass
call(Node(declaration=Node(name=Node(kind=3, spelling="move"), pos=Node(row=7, col=1))))
"""
    command("run --dispatch vm:call=method", source)
    (spot,) = formats.hot_spots(formats.load("p.guestprof"))
    assert (spot.location.method, spot.location.line) == ("move", 7)


def test_a_function_that_was_loaded_before_is_recorded_under_all_its_names():
    source = "import random, math\nrandom.gauss(0, 1); math.sqrt(2)"  # random has its own `_sqrt`.
    assert command("run --trace math:sqrt", source).status == 0
    assert calls() == {"math.sqrt": 2}


@pytest.mark.parametrize("frame", [["task", 1], {0: "task", 1: 1}])
def test_a_coroutine_is_one_call_whatever_its_frame_is(frame):
    profiler = tracer.Profiler()
    stack = tracer.GuestStack(profiler, "[0]", position="[1]")
    for _ in range(3):
        stack.sync([frame])
        frame[1] += 1
        stack.sync([])
    assert formats.hot_spots(profiler.snapshot())[0].calls == 1


def test_a_return_stack_that_holds_loop_counters_is_refused():
    keep = 'elif op == "keep": returns.append(7)\n        elif op == "drop": returns.pop()\n'
    source = shapes.RETURN_ADDRESSES.replace(
        "elif op in starts", f"{keep}        elif op in starts"
    )
    source = source.replace('"light": ["nop",', '"light": ["keep", "nop", "drop",')
    status, _, err = command("detect", source)
    assert status == 2 and "not return addresses" in err
    status, _, err = command(f"run {SHAPES['RETURN_ADDRESSES']}", source)
    assert status == 2 and "holds data too" in err


def test_detect_refuses_a_guest_that_is_only_the_prelude_of_the_run():
    rest = "def work(n): return abs(n)\nfor n in range(8_000_000): work(n)\n"
    status, _, err = command("detect", shapes.RETURN_ADDRESSES + rest)
    assert status == 2 and not Path("p.guestprof").exists(), err


def test_annotate_tells_why_a_key_gave_no_lines():
    flags = "--stack vm:Vm.step=self.frames --routine func --position lineno"
    command(f"run {flags}", shapes.FLAT)
    assert "no attribute 'lineno'" in "".join(guestprof("annotate", "p.guestprof")[1:])


def test_no_default_name_holds_a_memory_address():
    class Function:
        name, lineno = "draw", 3

    profiler = tracer.Profiler()
    call = profiler.dispatch("routine")(lambda routine: None)
    call(Function()), call(object())
    names = {str(spot.location) for spot in formats.hot_spots(profiler.snapshot())}
    assert names == {"draw", "<anonymous>"}


def test_detect_does_not_take_a_file_that_is_run_form_by_form_for_a_function():
    source = """
FORMS = {"guest": [[n] for n in range(40)]}
def run(name, at):
    sum(abs(n) for n in range(200))
    return at < len(FORMS[name]) and run(name, at + 1)
run("guest", 0)
"""
    status, _, err = command("detect", source)
    assert status == 2 and "too few calls" in err


HEAVY = "def heavy():\n for i in 900: x = 1 + 2 + 3\n return 1\ndef same(n): return n + 0\n"


def test_detect_leaves_a_call_in_the_arguments_to_the_caller():
    Path("guest").write_text(HEAVY + "x = same(heavy())\n" * 2)
    status, _, err = command("detect", shapes.TREE_WALKER)
    assert status == 0, err
    assert calls() == {"heavy": 2, "same": 2}
    assert {caller for caller, _ in callers()} == {"<top level>"}


def test_detect_finds_both_the_functions_and_the_procedures():
    show = "def show(n):\n for i in 200: x = same(n + 1)\n"
    Path("guest").write_text(HEAVY + show + "show(heavy())\n" * 3)
    status, _, err = command("detect", shapes.TREE_WALKER)
    assert status == 0, err
    assert calls() == {"heavy": 3, "show": 3, "same": 600}
    assert callers() == {("<top level>", "heavy"), ("<top level>", "show"), ("show", "same")}


def test_detect_follows_a_vm_that_reads_its_code_from_a_stream():
    status, out, err = command("detect", shapes.STREAM)
    assert status == 0, err
    assert calls() == json.loads(out)


def test_detect_refuses_calls_that_leave_out_a_later_kind_of_routine():
    late = "def late():\n for i in 3000: x = same(1)\n"
    Path("guest").write_text(HEAVY + late + "for i in 9000: x = same(1)\nlate()\n")
    status, _, err = command("detect", shapes.TREE_WALKER)
    assert status == 2 and "outside any recorded call" in err, err


def test_the_help_of_detect_names_no_file_that_an_install_lacks():
    status, out, _ = finish(start(*COMMAND, "detect", "--help"))
    assert status == 0 and "guestprof detect vm.py" in out and "examples/" not in out
