"""StackSampler against py-spy on real VMs, what it costs them, and what the live view costs."""

import io
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from statistics import median
from unittest import mock

import formats
import tracer
from benchmarks.harness import row
from formats.capture import CaptureTail
from tests.support import PROJECT

VMS = PROJECT.parent / "shared" / "vms"
SECONDS = 5


def decoder():
    cases = "".join(f"    if op == {op}: return {op}\n" for op in range(300))
    loop = "def loop():\n    for _ in range(30_000): decode(299); empty()"
    exec(f"def decode(op):\n{cases}def empty(): pass\n{loop}", names := {})
    return names["loop"]


def x_python():
    from xpython.vm import PyVM

    source = "def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(13)"
    code = compile(source, "<guest>", "exec")

    def run():
        with redirect_stdout(io.StringIO()):
            PyVM().run_code(code)

    return run


def pywasm():
    from pywasm.core import Runtime

    with tempfile.TemporaryDirectory() as folder:
        flags = "--target=wasm32 -O1 -fno-inline -nostdlib -Wl,--no-entry -Wl,--export=run"
        subprocess.run(["clang", *flags.split(), "-o", f"{folder}/m", VMS / "sort.c"], check=True)
        runtime = Runtime()
        module = runtime.instance_from_file(f"{folder}/m")
    return lambda: runtime.invocate(module, "run", [50])


PROGRAMS = {program.__name__: program for program in (decoder, x_python, pywasm)}


def shares(snapshot):
    """Of self time, in points."""
    times = Counter()
    for spot in formats.hot_spots(snapshot):
        times[os.path.basename(spot.location.file or ""), spot.location.method] += spot.self_time
    return Counter({name: 100 * time / times.total() for name, time in times.items()})


def by_py_spy(work):
    """From py-spy's own file, so that none of our code is in the reference."""
    with tempfile.TemporaryDirectory() as folder:
        # At higher rates its pauses leave the program only short bursts, with cold caches.
        options = f"record -f raw -r 250 -d {3 * SECONDS} -p {os.getpid()} -o {folder}/out"
        command = [Path(sys.executable).with_name("py-spy"), *options.split()]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as spy:
            while spy.poll() is None:
                work()
        counts = Counter()
        for line in Path(folder, "out").read_text().splitlines():
            stack, _, count = line.rpartition(" ")
            function, _, place = stack.rpartition(";")[2].partition(" (")
            file = os.path.basename(place.rpartition(":")[0])
            counts[file, function.rpartition(".")[2]] += int(count)
    return Counter({name: 100 * count / counts.total() for name, count in counts.items()})


def by_sampler(work):
    with tracer.StackSampler() as sampler:
        end = time.monotonic() + SECONDS
        while time.monotonic() < end:
            work()
    return shares(sampler.snapshot())


def without_ticker():
    """Forces the way of sampling that Windows and macOS use."""
    return mock.patch("tracer.samplers.signals.Ticker", side_effect=OSError, create=True)


def accuracy(name):
    reference = by_py_spy(work := PROGRAMS[name]())
    with without_ticker():
        portable = by_sampler(work)
    [(top, share)] = reference.most_common(1)
    row(f"{name}: % in {top[1]}, by py-spy", share)
    for way, found, target in ("at the tick", by_sampler(work), 3), ("portable", portable, 10):
        row(f"{name}: the same, {way}", found[top])
        worst = max(abs(found[each] - reference[each]) for each in found | reference)
        row(f"{name}: most points off py-spy, {way}", worst, at_most=target)


def cost(name, way="at the tick", target=1.05):
    """Short stretches take turns. A sampled one includes adding its samples to the tree."""
    work, sampler = PROGRAMS[name](), tracer.StackSampler()
    start = time.perf_counter()
    work()
    repeats = max(round(0.4 / (time.perf_counter() - start)), 1)

    def timed(finish):
        clocks = time.perf_counter, time.process_time
        starts = [clock() for clock in clocks]
        for _ in range(repeats):
            work()
        finish()
        return [clock() - start for clock, start in zip(clocks, starts, strict=True)]

    def add_up():
        with sampler._lock:
            sampler.overview(), sampler._figures._fold()

    ratios = []
    for _ in range(21):
        plain = timed(lambda: None)
        with sampler:
            work(), add_up()
            ratios.append([a / b for a, b in zip(timed(add_up), plain, strict=True)])
    wall, cpu = map(median, zip(*ratios, strict=True))
    row(f"{name} at 1,000 Hz, {way}: times unsampled", wall, at_most=target)
    row(f"{name} at 1,000 Hz, {way}: times the CPU time of all threads", cpu)


GAME = """\
import time
def op(n): return n + 1
def frame():
    for n in range(100_000): op(n)
time.sleep(0.6)
wall, cpu = time.perf_counter(), time.process_time()
for _ in range(100): frame()
print(time.perf_counter() - wall, time.process_time() - cpu)
"""


def live(folder):
    def timed(*flags):
        command = [sys.executable, "-m", "tracer", "run", *flags, "-o", f"{folder}/a.guestprof"]
        command += ["--trace", "game:op", "--trace", "game:frame", f"{folder}/game.py"]
        return map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())

    Path(folder, "game.py").write_text(GAME)
    pairs = [[a / b for a, b in zip(timed("--live"), timed(), strict=True)] for _ in range(7)]
    wall, cpu = map(median, zip(*pairs, strict=True))
    row("run --live: times the capture alone", wall, at_most=1.05)
    row("run --live: times its CPU time", cpu)


def refresh(folder):
    """Flushes come far more often than usual. An hour has 36,000."""
    path = Path(folder, "b.guestprof")
    quick = mock.patch.multiple("tracer.profiler.streaming", PERIOD=1e-4, LONG_PERIOD=1e-4)
    with quick, tracer.Profiler(capture=path) as p:
        tail, costs = CaptureTail(path.open("rb", 0), formats.Limits()), []
        for _ in range(36_000):
            goal = tail.whole.calls.total() + 20
            for number in range(20):
                p.enter(str(number)), p.exit()
            p.vsync()
            while tail.whole.calls.total() < goal:
                time.sleep(1e-4)
                start = time.thread_time()
                tail.read(), tail.open_stacks()
            costs.append(time.thread_time() - start)
    row(
        "a refresh after 36,000 flushes: times one of the first",
        median(costs[-999:]) / median(costs[:999]),
        at_most=1.2,
    )


if __name__ == "__main__":
    for name in PROGRAMS:
        accuracy(name)
        cost(name)
        with without_ticker():
            cost(name, "portable", None)
    with tempfile.TemporaryDirectory() as folder:
        live(folder)
        refresh(folder)
