"""The time that each way of recording adds to a call, beside cProfile, yappi and viztracer."""

import cProfile
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yappi

import tracer
from benchmarks.harness import best_times, row

CALLS = 57_313
"""As many as fib(22) makes."""
ROUNDS = 60


def fib(decorate=lambda function: function):
    @decorate
    def fib(n):
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    return lambda: fib(22)


def loop(decorate=lambda function: function, callees=1):
    class Machine:
        @decorate
        def invoke(self, routine):
            return routine

    machine, routines = Machine(), [n % callees + 1000 for n in range(CALLS)]

    def run():
        for routine in routines:
            machine.invoke(routine)

    return run


def fib_with_hooks(profiler):
    def fib(n):
        profiler.enter("fib")
        result = n if n < 2 else fib(n - 1) + fib(n - 2)
        profiler.exit()
        return result

    return lambda: fib(22)


def loop_with_hooks(profiler):
    class Machine:
        def invoke(self, routine):
            profiler.enter("invoke")
            profiler.exit()
            return routine

    return loop(lambda _: Machine.invoke)


def between(start, stop, job):
    def run():
        start()
        job()
        stop()

    return run


def under_cprofile(job):
    peer = cProfile.Profile()
    return between(peer.enable, peer.disable, job)


def added(best):
    return {name: (seconds - best["plain"]) / CALLS * 1e9 for name, seconds in best.items()}


def viztracer_share(workload):
    """In a process of its own, since just making a VizTracer slows all code on Python 3.11."""
    command = [sys.executable, "-m", "benchmarks.hooks", workload.__name__]
    return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def print_viztracer_share(workload):
    from viztracer import VizTracer

    best = best_times({"plain": workload(), "cProfile": under_cprofile(workload())}, ROUNDS)
    peer = VizTracer(verbose=0)
    best |= best_times({"viztracer": between(peer.start, peer.stop, workload())}, ROUNDS)
    print(added(best)["viztracer"] / added(best)["cProfile"])


def per_call(workload, with_hooks):
    stopped = tracer.Profiler()
    stopped.stop()
    yappi.set_clock_type("wall")
    jobs = {
        "plain": workload(),
        "cProfile": under_cprofile(workload()),
        "yappi": between(yappi.start, yappi.stop, workload()),
        "trace": workload(tracer.Profiler().trace),
        "hooks": with_hooks(tracer.Profiler()),
        "dispatch": workload(tracer.Profiler().dispatch("n" if workload is fib else "routine")),
        "stopped": workload(stopped.trace),
    }
    if workload is loop:
        jobs["many"] = loop(tracer.Profiler().dispatch("routine"), callees=10_000)
    ns = added(best_times(jobs, ROUNDS))
    name, peer, viztracer = workload.__name__, ns["cProfile"], viztracer_share(workload)
    row(f"{name}: cProfile, ns added a call", peer)
    row(f"{name}: yappi / cProfile", ns["yappi"] / peer)
    row(f"{name}: viztracer / cProfile", viztracer)
    row(f"{name}: `trace` / cProfile", ns["trace"] / peer, at_most=min(0.30, viztracer))
    row(f"{name}: `enter` and `exit` / cProfile", ns["hooks"] / peer, at_most=min(0.30, viztracer))
    row(f"{name}: `dispatch` / cProfile", ns["dispatch"] / peer, at_most=0.40)
    row(f"{name}: `trace` while stopped / cProfile", ns["stopped"] / peer, at_most=0.15)
    if "many" in ns:
        row(f"{name}: `dispatch`, 10,000 callees / one", ns["many"] / ns["dispatch"], at_most=1.5)


def capture():
    """Runs long enough that the writer's thread does its share of the work meanwhile."""
    repeats = 100

    def repeated(job):
        return lambda: [job() for _ in range(repeats)]

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.guestprof")
        with tracer.Profiler(capture=path) as streaming:
            jobs = {"plain": fib(), "tree": fib(tracer.Profiler().trace)}
            jobs["capture"] = fib(streaming.trace)
            ns = added(best_times({name: repeated(job) for name, job in jobs.items()}, rounds=7))
        row("capture / tree only, added a call", ns["capture"] / ns["tree"], at_most=2)
        row("capture, bytes a call on disk", path.stat().st_size / (7 * repeats * CALLS), at_most=6)


def inflation():
    """A parent's self time, as each profiler reports it, over what the parent takes untraced."""

    def child():
        pass

    def parent(child):
        for _ in range(CALLS):
            child()

    def ours():
        profiler = tracer.Profiler()
        profiler.trace(parent)(profiler.trace(child))
        return profiler.snapshot().threads[0].frames[0].self_time / 1e9

    def with_cprofile():
        peer = cProfile.Profile()
        peer.runcall(parent, child)
        return next(entry.inlinetime for entry in peer.getstats() if entry.code is parent.__code__)

    def with_yappi():
        yappi.clear_stats()
        between(yappi.start, yappi.stop, lambda: parent(child))()
        return next(entry.tsub for entry in yappi.get_func_stats() if entry.name == "parent")

    def untraced():
        start = time.perf_counter()
        parent(child)
        return time.perf_counter() - start

    ways = {"plain": untraced, "guestprof": ours, "cProfile": with_cprofile, "yappi": with_yappi}
    rounds = [{name: way() for name, way in ways.items()} for _ in range(ROUNDS)]
    ns = added({name: min(each[name] for each in rounds) for name in ways})
    for name in list(ways)[1:]:
        row(f"{name}: ns added to a parent's self time by each child call", ns[name])


if __name__ == "__main__":
    if sys.argv[1:]:
        print_viztracer_share({"fib": fib, "loop": loop}[sys.argv[1]])
    else:
        per_call(fib, fib_with_hooks)
        per_call(loop, loop_with_hooks)
        capture()
        inflation()
