"""With a profiler, a guest routine has only the host frames that ran beneath it."""

import io
from types import SimpleNamespace

import pytest

import formats
import tracer
from formats.text import dump
from tests.support import paths
from tracer import StackSampler

pytestmark = pytest.mark.usefixtures("source")


def op_add():
    return sum(range(60_000))


def op_draw():
    return sum(range(120_000))


def run_until_sampled(profiler, program, samples=150):
    with StackSampler(profiler=profiler) as sampler:
        while sampler.overview().taken < samples:
            program()
    return sampler.snapshot("MainThread")


def heavy_paths(snapshot):
    [tree] = snapshot.threads
    frames = {path: frame for path, frame in paths(tree).items() if path != "<guestprof>"}
    own = {path: f.calls - sum(child.calls for child in f.children) for path, f in frames.items()}
    return {path for path, samples in own.items() if samples > sum(own.values()) / 10}


def dispatching_vm():
    profiler = tracer.Profiler()

    @profiler.dispatch("name")
    def call(name):
        return (op_add(), op_call()) if name == "main" else op_draw()

    def op_call():
        call("sprite")

    return run_until_sampled(profiler, lambda: call("main"))


@pytest.mark.flaky(reruns=2)
def test_beneath_a_dispatch_function():
    assert heavy_paths(dispatching_vm()) == {"main>call>op_add", "main>sprite>call>op_draw"}


@pytest.mark.flaky(reruns=2)
def test_beneath_a_followed_step():
    profiler = tracer.Profiler()
    main, sprite = SimpleNamespace(name="main"), SimpleNamespace(name="sprite")

    @tracer.GuestStack(profiler, "name").follow("frames")
    def step(frames, handler):
        handler()

    snapshot = run_until_sampled(
        profiler, lambda: (step([main], op_add), step([main, sprite], op_draw))
    )
    assert heavy_paths(snapshot) == {"main>step>op_add", "main>sprite>step>op_draw"}


@pytest.mark.flaky(reruns=2)
def test_beneath_hooks_on_a_guest_thread():
    profiler = tracer.Profiler()
    profiler.switch_to(profiler.measure_thread("cpu"))

    def frame():
        with profiler.zone("level"):
            op_add(), op_draw()

    found = heavy_paths(run_until_sampled(profiler, frame))
    assert found == {"level>frame>op_add", "level>frame>op_draw"}


@pytest.mark.flaky(reruns=2)
def test_a_traced_function_stands_once():
    profiler = tracer.Profiler()

    @profiler.trace
    def render():
        op_draw()

    assert heavy_paths(run_until_sampled(profiler, render)) == {"render>op_draw"}


@pytest.mark.flaky(reruns=2)
def test_the_table_ranks_host_functions_under_each_routine_also_from_a_file(tmp_path):
    formats.save(dispatching_vm(), tmp_path / "run.guestprof")
    dump(formats.load(tmp_path / "run.guestprof"), text := io.StringIO(), "table")
    table = text.getvalue().partition("Guest routines")[2].partition("\n\n")[0]
    names = [line.split()[-1].rpartition(".")[2] for line in table.splitlines()[2:]]
    assert names[names.index("sprite") + 1] == "op_draw"
    assert names[names.index("main") + 1] == "op_add"


@pytest.mark.flaky(reruns=2)
def test_the_time_before_a_guest_call_is_the_callers():
    profiler = tracer.Profiler()
    cases = "".join(f"    if depth == {op + 2}: return\n" for op in range(300))
    source = f"def call(name, depth):\n    if depth: return\n{cases}    call('empty', 1)"
    exec(source, names := {"__name__": "vm"})
    call = names["call"] = profiler.dispatch("name")(names["call"])
    snapshot = run_until_sampled(profiler, lambda: [call("decode", 0) for _ in range(1000)], 300)
    frames = paths(snapshot.threads[0])
    # It counts samples, as a busy machine adds long waits for the CPU to a few of them.
    empty = frames["decode>empty"].calls if "decode>empty" in frames else 0
    assert empty < 0.2 * frames["decode"].calls
