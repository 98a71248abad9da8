import ctypes
import gc
import os
import signal
import subprocess
import threading
import time

import pytest

from tests.support import paths, posix_only, tool
from tests.workloads import CALL, SPIN, MachineCode, split_time
from tracer import NativeSampler
from tracer.samplers.hits import Blocks, Hits

supported = pytest.mark.skipif(not NativeSampler.supported(), reason="needs the C engine")

HELPERS = """
#define SPIN(n) for (unsigned long left = n; left; left--) asm volatile("")
namespace gpu { void blit(unsigned long n) { SPIN(n); } }
static __attribute__((noinline)) void hidden(unsigned long n) { SPIN(n); }
extern "C" void nested(unsigned long n) { hidden(n); asm volatile(""); }
"""


@pytest.fixture(scope="module")
def helpers(tmp_path_factory):
    library = tmp_path_factory.mktemp("helpers") / "libcore.so"
    command = [tool("g++", "g++"), "-O1", "-shared", "-fPIC", "-xc++", "-", "-o", library]
    subprocess.run(command, input=HELPERS, text=True, check=True)
    return ctypes.CDLL(library)


def run(sampler, code, *arguments, samples=100):
    goal, deadline = sampler.overview().taken + samples, time.monotonic() + 30
    while sampler.overview().taken < goal:
        assert time.monotonic() < deadline
        code(20_000_000, *arguments)


def add(sampler, code, name):
    sampler.add_block(code.start, code.size, name)
    return code


def shares(sampler):
    return {block.name: block.share for block in sampler.report().blocks}


@supported
@pytest.mark.flaky(reruns=2)
def test_machine_code_is_split_as_it_spent_its_time():
    seconds = 1 if os.name == "posix" else 4  # Wine gives under 1,000 samples a second.
    with NativeSampler(period_us=250, clock="wall") as sampler:
        heavy, light = (add(sampler, MachineCode(SPIN), name) for name in ("heavy", "light"))
        truth = split_time(heavy, light, count=8_000_000, seconds=seconds)
    report, share, overview = sampler.report(), shares(sampler), sampler.overview()
    assert share["heavy"] / report.jit == pytest.approx(truth, abs=0.03)
    assert report.jit + report.helper + report.host + report.unknown == pytest.approx(1)
    assert report.jit > 0.8
    offsets = dict(report.blocks[0].offsets)
    assert max(offsets) < len(SPIN)
    assert sum(offsets.values()) == pytest.approx(share["heavy"], abs=0.01)
    assert sum(count for *_, count in sampler.samples()) == overview.taken
    assert overview.due == pytest.approx(overview.duration * 4000, rel=0.05)
    [thread] = sampler.snapshot().threads
    assert thread.name == "MainThread"
    assert paths(thread)["heavy"].total_time / thread.total_time == pytest.approx(share["heavy"])


@supported
def test_a_block_keeps_its_samples_when_its_address_is_reused():
    code = MachineCode(SPIN)
    counts = {}
    with NativeSampler() as sampler:
        for name in ("first", "<unknown>", "second", "third"):
            if name == "<unknown>":
                sampler.remove_block(code.start)
            else:
                add(sampler, code, name)
            code(100_000_000)
            counts[name] = sum(n for pc, _, n in sampler.samples() if 0 <= pc - code.start < 99)
            counts[name] -= sum(counts.values()) - counts[name]
    frames = sampler.snapshot().threads[0].frames
    found = {str(frame.location): frame.calls for frame in frames}
    assert min(counts.values()) > 0
    # libffi's trampolines are in no library either.
    assert {name: found[name] for name in counts} == pytest.approx(counts, abs=1)


@supported
@pytest.mark.parametrize(
    ("symbol", "name"),
    [("_ZN3gpu4blitEm", "gpu::blit(unsigned long)"), ("nested", "hidden(unsigned long)")],
)
@posix_only
@pytest.mark.flaky(reruns=2)
def test_a_helper_is_charged_to_its_block_and_alone_to_the_host(helpers, symbol, name):
    sampler = NativeSampler(period_us=500, clock="wall")
    block = add(sampler, MachineCode(CALL), "block")
    with sampler:
        run(sampler, block, helpers[symbol])
    report = sampler.report()
    assert report.helper > 0.7 and report.blocks[0].helper_share == report.helper
    assert str(report.functions[0].location) == f"libcore.so.{name}"
    assert f"block>{name}" in paths(sampler.snapshot().threads[0])
    assert block.start < sampler.samples()[0][1] < block.start + block.size

    sampler.clear()
    with sampler:
        run(sampler, helpers[symbol])
    report = sampler.report()
    assert report.host > 0.95 and report.functions[0].location.method == name


@supported
@pytest.mark.flaky(reruns=2)
def test_a_perf_map_names_earlier_samples(tmp_path):
    code = MachineCode(SPIN)
    with NativeSampler(period_us=500, clock="wall") as sampler:
        run(sampler, code)
    unknown = sampler.report().unknown
    (tmp_path / "perf.map").write_text(f"{code.start:x} {code.size:x} block 0x8000 (bank 2)\n")
    sampler.load_perf_map(tmp_path / "perf.map")
    assert unknown > 0.7
    assert shares(sampler) == {"block 0x8000 (bank 2)": pytest.approx(unknown, abs=0.05)}


@supported
@pytest.mark.flaky(reruns=2)
def test_unicorn_spends_its_time_in_its_library_and_its_generated_code():
    unicorn = pytest.importorskip("unicorn")
    machine = unicorn.Uc(unicorn.UC_ARCH_X86, unicorn.UC_MODE_32)
    machine.mem_map(0x1000, 0x2000)
    # mov ecx, 100000; again: fsin; inc dword [0x2000]; dec ecx; jnz again
    code = bytes.fromhex("b9a0860100 d9fe ff0500200000 49 75f5")
    machine.mem_write(0x1000, code)
    gc.collect()  # Or a collection of all the tests' objects may take most of the samples.
    with NativeSampler(period_us=200, clock="wall") as sampler:
        run(sampler, lambda _: machine.emu_start(0x1000, 0x1000 + len(code)), samples=2000)
    report = sampler.report()
    assert int.from_bytes(machine.mem_read(0x2000, 4), "little") % 100_000 == 0
    library = sum(row.share for row in report.functions if "unicorn" in row.location.class_name)
    assert library > 0.2 and report.unknown > 0 and library + report.unknown > 0.6


@supported
@posix_only
@pytest.mark.flaky(reruns=2)
def test_the_default_clock_leaves_a_sleep_alone_and_weighs_a_late_tick():
    with NativeSampler(period_us=100) as sampler:
        start = time.thread_time()
        assert ctypes.CDLL(None).usleep(200_000) == 0
        run(sampler, MachineCode(SPIN))
        spent = time.thread_time() - start
    assert sampler.snapshot().threads[0].total_time / 1e9 == pytest.approx(spent, rel=0.15)


@supported
@posix_only
def test_the_ring_is_drained_as_it_runs_and_counts_what_it_drops():
    code = MachineCode(SPIN)
    with NativeSampler(period_us=50, clock="wall") as sampler:
        while not sampler._hits.samples:  # Any public query would drain the ring itself.
            code(1_000_000)
        for seconds in (8, 16, 64):
            with sampler._lock:  # It keeps the worker away, as C code that holds the GIL would.
                sampler.clear()
                time.sleep(seconds)
                overview = sampler.overview()
            if dropped := sampler._hits.dropped_periods:
                break
        assert overview.taken == 1 << 17
        assert overview.missed >= dropped > 0
        run(sampler, code)
    assert sampler.snapshot().notices["samples_dropped"] >= dropped


def test_endless_callers_are_folded_and_counted(monkeypatch):
    monkeypatch.setattr("tracer.samplers.hits.MAX_HITS", 2)
    hits, blocks = Hits(), Blocks()
    for caller in range(1, 6):
        hits.add(blocks.hit(7, caller), 1, 1)
    assert {hit.caller: count for hit, count in hits.samples.items()} == {1: 1, 2: 1, 0: 3}
    assert hits.callers_dropped == 3


@supported
@posix_only
def test_the_programs_own_handler_is_called_and_put_back():
    calls = []
    earlier = signal.signal(signal.SIGURG, lambda *_: calls.append(1))
    try:
        with NativeSampler(clock="cpu") as sampler:
            run(sampler, MachineCode(SPIN), samples=5)
            assert calls == []
            signal.raise_signal(signal.SIGURG)
        os.kill(os.getpid(), signal.SIGURG)
        time.sleep(0.01)
        assert calls == [1, 1]
    finally:
        signal.signal(signal.SIGURG, earlier)


@supported
def test_the_sampled_thread_may_end():
    sampler = NativeSampler(period_us=200, clock="wall")
    code = add(sampler, MachineCode(SPIN), "block")
    thread = threading.Thread(target=lambda: (sampler.start(), run(sampler, code)), name="JIT")
    thread.start()
    thread.join()
    MachineCode(SPIN)(200_000_000)
    sampler.stop()
    assert sampler.snapshot().threads[0].name == "JIT"
    assert sampler.report().unknown < 0.05 < shares(sampler)["block"]
    assert sampler.overview().missed > 0


@supported
def test_one_runs_at_a_time_and_a_stopped_one_takes_no_samples():
    with NativeSampler(period_us=200, clock="wall") as first:
        second = NativeSampler()
        with pytest.raises(RuntimeError, match="another NativeSampler"):
            second.start()
        second.stop()
        run(first, MachineCode(SPIN))
        assert (second.running, second.samples()) == (False, [])


def test_misuse_is_a_clear_error():
    sampler = NativeSampler()
    sampler.add_block(0x1000, 16, "block")
    for error, message, action in [
        (ValueError, "period_us must be from 50", lambda: NativeSampler(49)),
        (ValueError, "clock must be 'wall' or 'cpu'", lambda: NativeSampler(clock="real")),
        (ValueError, "size must be from 1", lambda: sampler.add_block(0x1000, 0, "a")),
        (TypeError, "name must be a string", lambda: sampler.add_block(0x1000, 1, 7)),
        (KeyError, "no block starts at 0x1001", lambda: sampler.remove_block(0x1001)),
    ]:
        with pytest.raises(error, match=message):
            action()
