"""`detect` gives no profile that lacks a call, however late the guest first makes that kind.

Each VM has a second way to call, which its guest takes only where no trial looks. Without that
call, the same VM must get its true counts.
"""

import json
from pathlib import Path

import pytest

import formats
from tests.cli.driver import COMMAND, finish, start
from tests.vm import shapes

IS_LATE = "import os\nLATE = os.path.getsize('runs') > 2\n"
"""This is true in the third run alone, which is the profiled one."""
COUNT_RUN = "with open('runs', 'a') as runs: runs.write('.')\n"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def detect(source, guest=""):
    Path("guest").write_text(guest)
    Path("vm.py").write_text(COUNT_RUN + IS_LATE + source)
    return finish(start(*COMMAND, "detect", "-o", "p.guestprof", "vm.py"))


def assert_refused(result, cause):
    assert result.status == 2 and cause in result.err, result.err
    assert not Path("p.guestprof").exists()


def assert_true_counts(result):
    assert result.status == 0, result.err
    spots = formats.hot_spots(formats.load("p.guestprof"))
    calls = {str(s.location): s.calls for s in spots if str(s.location) != "<top level>"}
    assert calls == json.loads(result.out)


def changed(source, *pairs):
    for old, new in pairs:
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    return source


WALKER = r"""
import ast, collections, json
CALLS = collections.Counter()
class Function:
    def __init__(self, node): self.name, self.body = node.name, node.body
class Native:
    def __init__(self, name, run): self.name, self.run = name, run
class Procedure:
    def __init__(self, node): self.name, self.body = node.name, node.body
def block(nodes):
    for node in nodes: evaluate(node)
def call(function):
    CALLS[function.name] += 1
    function.run() if isinstance(function, Native) else block(function.body)
def evaluate(node):
    match node:
        case ast.FunctionDef(): GLOBALS[node.name] = Function(node)
        case ast.AsyncFunctionDef(): GLOBALS[node.name] = Procedure(node)
        case ast.Call(): call(GLOBALS[node.func.id])
        case ast.Expr() | ast.Assign(): evaluate(node.value)
        case ast.BinOp(): evaluate(node.left), evaluate(node.right)
        case ast.For():
            for _ in range(node.iter.value): block(node.body)
        case ast.If():
            if LATE: block(node.body)
        case ast.Await(): block(GLOBALS[node.value.id].body)
        case ast.Yield(): block(TABLE[node.value.id])
        case ast.UnaryOp(): block(node.callee.body)
        case ast.Import(): block(ast.parse("x = 1 + 2\nfor i in 3: leaf()").body)
        case ast.AugAssign(): evaluate(ast.BinOp(node.target, node.op, node.value))
GLOBALS = {"each": Native("each", lambda: block(GLOBALS["leaf"].body))}
TABLE = {"hoisted": ast.parse("x = 1 + 2").body}
program = ast.parse(open("guest").read())
for node in ast.walk(program):
    if isinstance(node, ast.UnaryOp):
        node.callee, node.name = Procedure(ast.parse("def bound(): x = 1").body[0]), "bound"
block(program.body)
if LATE and "at_exit" in GLOBALS: block(GLOBALS["at_exit"].body)
print(json.dumps(CALLS))
"""
WALKER_GUEST = """\
def leaf(): x = 1 + 2 + 3
def heavy():
    for i in 30: leaf()
async def tiny(): x = 1
for i in 20: heavy()
"""


@pytest.mark.parametrize(
    "ending",
    [
        pytest.param("if late: await tiny", id="a new kind of routine"),
        pytest.param("if late: await leaf", id="a known routine from a new place"),
        pytest.param("if late: each()", id="a callback from a native function"),
        pytest.param("if late: yield hoisted", id="a body whose definition never ran"),
        pytest.param("if late: -bound", id="a callee that the call's node holds"),
        pytest.param("async def at_exit(): x = 1", id="a call by the host"),
    ],
)
def test_a_tree_walker_that_calls_from_a_new_place_is_refused(ending):
    assert_refused(detect(WALKER, WALKER_GUEST + ending), "outside any recorded call")


def test_imports_and_nodes_that_are_made_at_run_time_are_no_calls():
    ending = "if late:\n import library\n for i in 5: x += leaf()"
    assert_true_counts(detect(WALKER, WALKER_GUEST + ending))


NODE_CLASSES = """
import collections, json
CALLS, GLOBALS = collections.Counter(), {}
class Block:
    def __init__(self, *nodes): self.nodes = nodes
    def run(self):
        for node in self.nodes: node.run()
class Repeat:
    def __init__(self, times, node): self.times, self.node = times, node
    def run(self):
        for _ in range(self.times): self.node.run()
class Work:
    def run(self): sum(range(9))
class Function:
    def __init__(self, name, body): self.name, self.body = name, body
    def call(self):
        CALLS[self.name] += 1
        self.body.run()
class Call:
    def __init__(self, name): self.name = name
    def run(self): GLOBALS[self.name].call()
class Perform:
    def __init__(self, name): self.name = name
    def run(self): GLOBALS[self.name].body.run()
GLOBALS["leaf"] = Function("leaf", Block(Work(), Repeat(2, Block(Work())), Work()))
GLOBALS["heavy"] = Function("heavy", Block(Work(), Repeat(30, Block(Call("leaf")))))
Block(Repeat(20, Call("heavy")), Repeat(LATE, Perform("leaf"))).run()
print(json.dumps(CALLS))
"""


def test_a_call_by_a_class_of_node_that_no_trial_saw_is_refused():
    assert_refused(detect(NODE_CLASSES), "outside any recorded call")


FLAT = (
    shapes.ROUTINES
    + """
CODE["main"][-1:] = ["late", "nop", "ret"]
class Frame:
    def __init__(self, func): self.func, self.ip = func, 0
class Vm:
    def __init__(self): self.frames, self.handlers = [], []
    def call(self, func):
        CALLS[func] += 1
        self.frames.append(Frame(func))
    def callback(self, func):
        self.call(func)
        while len(self.frames) > 1:
            frame = self.frames[-1]
            frame.ip += 1
            if CODE[func][frame.ip] == "ret":
                self.frames.pop()
    def run(self):
        while self.frames:
            frame = (self.handlers or self.frames)[-1]
            op = CODE[frame.func][frame.ip]
            frame.ip += 1
            if op == "ret":
                (self.handlers or self.frames).pop()
            elif op in CODE:
                self.call(op)
            elif op == "late" and LATE:
                WAY
def start(func):
    vm = Vm()
    vm.call(func)
    vm.run()
start("main")
print(json.dumps(CALLS))
"""
)


@pytest.mark.parametrize(
    ("way", "cause"),
    [
        ("self.callback('leaf')", "also ran in the loop at vm:Vm.callback"),
        ("self.handlers.append(Frame('leaf'))", "left no frame on self.frames"),
        ("start('leaf')", "ran inside itself"),
    ],
)
def test_a_flat_loop_that_runs_a_routine_elsewhere_is_refused(way, cause):
    assert_refused(detect(FLAT.replace("WAY", way)), cause)


def test_a_late_call_that_leaves_its_frame_on_the_stack_is_counted():
    assert_true_counts(detect(FLAT.replace("WAY", "self.call('light')")))


SECOND_STACK = changed(
    shapes.RETURN_ADDRESSES,
    ("def run():", "memory[2] = 'late'\nmemory += ['nop', 'nop', 'back']\nothers = []\ndef run():"),
    (
        "        elif op in starts:",
        """\
        elif op == "late" and LATE:
            others.append(pc)
            JUMP
        elif op == "back":
            pc = others.pop()
        elif op in starts:""",
    ),
)


def test_a_call_that_keeps_its_return_address_on_a_second_stack_is_refused():
    result = detect(SECOND_STACK.replace("JUMP", "pc = len(memory) - 3"))
    assert_refused(result, "left no frame on returns")


def test_a_loop_or_a_handler_that_keeps_an_address_is_no_call():
    assert_true_counts(detect(SECOND_STACK.replace("JUMP", "pass")))


BLOCK = """
class Block:
    def __init__(self, name): self.name, self.render = name, macros["leaf"].body
    def show(self): self.render()
def inline(macro): macro.body()
macros["main"]()
if LATE: WAY
"""


@pytest.mark.parametrize("way", ["inline(macros['leaf'])", "Block('footer').show()"])
def test_compiled_code_that_runs_past_the_recorded_call_is_refused(way):
    source = changed(shapes.COMPILED, ('macros["main"]()\n', BLOCK.replace("WAY", way)))
    assert_refused(detect(source), "outside any recorded call")


def test_the_top_level_of_a_compiled_file_is_no_missed_call():
    page = """
class Page:
    def __init__(self, name): self.name, self.render = name, eval("lambda: macros['main']()")
def show(page): page.render()
show(Page("index")), show(Page("about"))
"""
    assert_true_counts(detect(changed(shapes.COMPILED, ('macros["main"]()\n', page))))


LOOP_FOR_EACH_CALL = (
    shapes.ROUTINES
    + """
CODE["main"][-1:] = ["late", "ret"]
class Function:
    def __init__(self, name): self.name, self.code = name, CODE[name]
functions = {name: Function(name) for name in CODE}
def run(function):
    CALLS[function.name] += 1
    code, ip = function.code, 0
    while (op := code[ip]) != "ret":
        ip += 1
        if op in functions:
            run(functions[op])
        elif op == "late" and LATE:
            WAY
run(functions["main"])
print(json.dumps(CALLS))
"""
)


def test_a_loop_that_goes_on_in_another_routines_code_is_refused():
    source = LOOP_FOR_EACH_CALL.replace("WAY", "code, ip = functions['light'].code, 0")
    assert_refused(detect(source), "ran the code of light outside any recorded call")


def test_a_loop_for_each_call_gets_its_late_calls_counted():
    assert_true_counts(detect(LOOP_FOR_EACH_CALL.replace("WAY", "run(functions['light'])")))
