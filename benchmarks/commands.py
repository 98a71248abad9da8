"""Each command as it is typed, from start-up to the saved file, beside what one would run instead.

benchmarks/emulate.py has `emulate`.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path

from benchmarks.harness import best_times, row

VM = """\
import sys
class Node:
    def __init__(self, name, line, *callees):
        self.name, self.line, self.callees = name, line, callees
def evaluate(node):
    total = 0
    for n in range(20):
        total += n
    return total + sum(map(call, node.callees))
def call(node):
    return evaluate(node)
def play(rounds):
    leaves = [Node(f"leaf{n}", n + 1) for n in range(200)]
    main = Node("main", 1, *(Node(f"part{n}", n + 1, *leaves) for n in range(50)))
    for _ in range(rounds):
        call(main)
if __name__ == "__main__":
    if sys.argv[1:] == ["pool"]:
        from multiprocessing import Pool
        with Pool(2) as pool:
            pool.map(play, [10] * 20)
    else:
        play(int(sys.argv[1]))
"""
"""A tree walker with 10,000 call paths. 100 rounds make a million guest calls."""

DISPATCH = "--dispatch vm:call=node.name"
CPROFILE = "python -m cProfile -o out.pstats vm.py 100"
PSTATS = "python stats.py p.pstats"
STATS = """\
import pstats, sys
stats = pstats.Stats(*sys.argv[1:]).sort_stats("tottime")
stats.dump_stats("sum.pstats") if sys.argv[2:] else stats.print_stats(15)
"""

# Each has a command, what it is held against, and its target.
COMMANDS = [
    (f"run {DISPATCH} -o out.nps vm.py 100", CPROFILE, 1),
    (f"run {DISPATCH} -o out.guestprof vm.py 100", CPROFILE, 1),
    (f"run {DISPATCH} -o out.nps vm.py pool", "python vm.py pool", 1.5),
    ("run -o out.html vm.py 200", "python vm.py 200", 1.25),
    ("show p.guestprof", PSTATS, None),
    ("top p.guestprof", PSTATS, None),
    ("annotate p.guestprof", PSTATS, None),
    ("diff p.guestprof p.guestprof --fail-over 0", PSTATS, None),
    ("merge p.guestprof p.guestprof -o out.guestprof", f"{PSTATS} p.pstats", None),
    ("convert p.guestprof out.html", "gprof2dot -f pstats -o out.dot p.pstats", None),
    ("demo", "python -c pass", None),
]


def run(command: str) -> None:
    program, *arguments = command.split()
    # An install has its bytecode. A checkout has it only if Python may write it.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    path = Path(sys.executable).with_name(program)
    subprocess.run([path, *arguments], check=True, capture_output=True, env=env)


def compare(command: str, other: str, target: float | None, shown: str | None = None) -> None:
    jobs = {"ours": partial(run, f"guestprof {command}"), "other": partial(run, other)}
    best = best_times(jobs, rounds=3, clock=time.perf_counter)
    what = shown or f"`guestprof {command}` ({best['ours']:.2f} s), times `{other}`"
    row(what, best["ours"] / best["other"], at_most=target)


def main() -> None:
    Path("vm.py").write_text(VM)
    Path("stats.py").write_text(STATS)
    lines = "--locate vm:evaluate=node.line --file vm.py"
    run(f"guestprof run {DISPATCH} {lines} -o p.guestprof -o p.pstats vm.py 10")
    for command in COMMANDS:
        compare(*command)
    with subprocess.Popen([sys.executable, "vm.py", "1000000"]) as program:
        try:
            compare(
                f"attach {program.pid} --duration 2 -o out.folded",
                f"py-spy record -p {program.pid} -d 2 -f raw -o out.raw",
                1.25,
                "`guestprof attach PID --duration 2 -o out.folded`, times `py-spy record -d 2`",
            )
        finally:
            program.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main()
