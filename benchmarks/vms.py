"""What following a VM's own stack, and its lines and opcodes, adds to a step."""

import enum
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import tracer
from benchmarks.harness import best_times, fresh, row, workload
from benchmarks.hooks import ROUNDS, under_cprofile
from benchmarks.workloads import CALLS

Op = enum.IntEnum("Op", "LOAD ADD STORE JUMP")


class Frame:
    def __init__(self, func):
        self.func, self.ip = func, 0


def flat_loop(decorate=lambda step: step, depth=1):
    class Vm:
        @decorate
        def step(self, op): ...

    vm, ops = Vm(), list(enumerate(list(Op) * 25))
    vm.frames = [Frame(f"f{number}") for number in range(depth)]

    def run():
        frame = vm.frames[-1]
        for _ in range(CALLS // len(ops)):
            for frame.ip, op in ops:
                vm.step(op)

    return run


def lines(profiler=None):
    numbers = list(range(100))

    def without():
        for _ in range(CALLS // len(numbers)):
            for _line in numbers:
                pass

    def with_at():
        for _ in range(CALLS // len(numbers)):
            for line in numbers:
                profiler.at(line)

    if profiler:
        profiler.enter("main")
    return with_at if profiler else without


def per_step():
    own = partial(workload, of="benchmarks.vms")
    jobs = {"plain": own("flat_loop"), "cProfile": under_cprofile(own("flat_loop"))}
    jobs |= {"no at": own("lines"), "at": own("lines", tracer.Profiler())}
    for depth in (1, 1000):
        stack = tracer.GuestStack(tracer.Profiler(), "func")
        jobs[f"at depth {depth:,}"] = own("flat_loop", stack.follow("self.frames"), depth)
        stack = tracer.GuestStack(
            tracer.Profiler(), "func", position="ip", site=lambda _, ip: ip // 4
        )
        follow = stack.follow("self.frames", instruction="op.name")
        jobs[f"with a line and an opcode, at depth {depth:,}"] = own("flat_loop", follow, depth)
    best = best_times(jobs, ROUNDS)
    peer = best["cProfile"] - best["plain"]
    row("cProfile, ns added a call", peer / CALLS * 1e9)
    for name in (name for name in jobs if "depth" in name):
        added = best[name] - best["plain"]
        row(
            f"a followed step {name} / cProfile",
            added / peer,
            at_most=1.0 if "line" in name else 0.6,
        )
    row("`at` / cProfile", (best["at"] - best["no at"]) / peer, at_most=0.2)


def micro_javascript():
    source = (Path(__file__).parent.parent / "fixtures/vms/orders.js").read_text()

    def site(func, ip):
        return ip // 8  # The VM keeps few lines, and this is asked only once for each offset.

    def job(traced):
        microjs = fresh("microjs")
        if traced:
            stack = tracer.GuestStack(tracer.Profiler(), "func", position="ip", site=site)
            follow = stack.follow("self.call_stack", instruction="op.name")
            microjs.vm.VM._execute_opcode = follow(microjs.vm.VM._execute_opcode)
        return lambda: microjs.Context().eval(source)

    jobs = {"plain": job(False), "traced": job(True), "cProfile": under_cprofile(job(False))}
    best = best_times(jobs, rounds=12)
    row("micro-javascript under cProfile / untraced", best["cProfile"] / best["plain"])
    row(
        "micro-javascript with lines and opcodes / untraced",
        best["traced"] / best["plain"],
        at_most=1.10,
    )


LOOP = """
import sys, time
class Frame: func = "main"
def run(frames):
    for _ in range({steps}):
        pass
best = float("inf")
for _ in range({rounds}):
    start = time.process_time()
    run([Frame()])
    best = min(best, time.process_time() - start)
print(best)
"""
FRESH = """
import sys, time
from fresh.cli import main
best = float("inf")
for _ in range({rounds}):
    start = time.process_time()
    try:
        main()
    except SystemExit as end:
        assert not end.code
    best = min(best, time.process_time() - start)
print(best)
"""
FRESH_GUEST = """
fn fib(n: int) -> int {
    if (n < 2) { return n; }
    return fib(n - 1) + fib(n - 2);
}
fn count() -> int { let i = 0; while (i < 3000) { i = i + 1; } return i; }
println(fib(16) + count());
"""


def own_time(folder, script, *command, arguments=()):
    """Runs a script that prints its own best time last."""
    Path(folder, "vm.py").write_text(script.format(steps=CALLS, rounds=ROUNDS))
    line = [sys.executable, *command, "vm.py", *arguments]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=True)
    return float(done.stdout.split()[-1])


def hooked_loops(folder):
    run = "-m", "tracer", "run", "-o", "run.nps"
    own = partial(workload, "flat_loop", of="benchmarks.vms")
    best = best_times({"plain": own(), "cProfile": under_cprofile(own())}, ROUNDS)
    hooked = own_time(folder, LOOP, *run, "--stack=vm:run@loop=frames", "--routine=func")
    added = hooked - own_time(folder, LOOP)
    row("a hooked loop's step / cProfile", added / (best["cProfile"] - best["plain"]), at_most=1.0)

    Path(folder, "g.fresh").write_text(FRESH_GUEST)
    flags = "--stack=fresh.vm.vm:VM.run@loop=self.frames", "--routine=closure.function"
    lines = "--position=closure.function.chunk.lines[ip]"
    time_of = partial(own_time, folder, FRESH, arguments=["run", "g.fresh"])
    row("fresh-lang with lines / bare", time_of(*run, *flags, lines) / time_of(), at_most=1.5)


def detection():
    example = [str(Path(__file__).parent.parent / "examples" / n) for n in ("vm.py", "game.lox")]
    times = []
    for command in [], ["-m", "tracer", "detect"]:
        start = time.monotonic()
        quiet = {"stdin": subprocess.DEVNULL, "capture_output": True}
        subprocess.run([sys.executable, *command, *example], check=True, **quiet)
        times.append(time.monotonic() - start)
    row("`detect` on the example, seconds beyond its own", times[1] - times[0], at_most=15)


if __name__ == "__main__":
    per_step()
    with tempfile.TemporaryDirectory() as scratch:
        hooked_loops(scratch)
    detection()
    micro_javascript()
