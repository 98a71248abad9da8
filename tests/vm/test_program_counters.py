"""What `detect` takes for a program counter, in a VM that keeps a list of its open calls."""

from pathlib import Path

import pytest

import formats
from tests.cli.driver import COMMAND, finish, start

VM = """
import re
class Position:
    def __init__(self, line, col): self.line, self.col = line, col
class Node:
    def __init__(self, op, pos): self.op, self.pos = op, pos
class Frame:
    def __init__(self, name): self.name = name
CODE = {}
for line, text in enumerate(open("guest"), 1):
    if text.startswith("to "):
        body = CODE[text.split()[1]] = []
    else:
        body += (Node(m[0], Position(LINE, m.start() + 1)) for m in re.finditer(r"\\w+", text))
class Walker:
    def __init__(self): self.calls = []
    def run(self):
        pending = list(reversed(CODE["main"] * 9))
        while pending:
            expr = pending.pop()
            COPY
            self.visit(expr, pending)
    def visit(self, expr, pending):
        if expr.op in CODE:
            self.calls.append(Frame(expr.op))
            pending += reversed(CODE[expr.op])
        elif expr.op == "end":
            self.calls.pop()
        elif expr.op == "work":
            sum(range(9))
Walker().run()
"""
BODIES = {
    "main": "work work heavy work leaf work",
    "heavy": "work work leaf work work work",
    "leaf": "work work work work work",
}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def detect(gaps, line="0", copy="pass"):
    """Each routine has its body once for each gap, with that gap between the words."""
    parts = []
    for name, body in BODIES.items():
        parts += [f"to {name}", *(body.replace(" ", gap) for gap in gaps)]
        parts += ["end"] * (name != "main")
    Path("guest").write_text("\n".join(parts))
    Path("vm.py").write_text(VM.replace("LINE", line).replace("COPY", copy))
    return finish(start(*COMMAND, "detect", "-o", "p.guestprof", "vm.py"))


@pytest.mark.parametrize("copy", ["pass", "self.col = expr.pos.col"])
def test_a_column_is_none(copy):
    status, _, err = detect([" ", "  ", "   ", "    "], copy=copy)
    assert status == 2 and "no program counter" in err, err


def test_a_nodes_line_is_one_if_the_guests_text_bears_it_out():
    status, _, err = detect(["\n"] * 2, line="line")
    assert status == 0 and "pos.line jumped at each call" in err, err
    calls = {str(s.location): s.calls for s in formats.hot_spots(formats.load("p.guestprof"))}
    assert (calls["heavy"], calls["leaf"]) == (18, 54)


def test_a_number_that_is_only_called_a_line_is_none():
    status, _, err = detect(["\n"] * 2, line="line + 1000")
    assert status == 2 and "nor a line of the guest" in err, err
