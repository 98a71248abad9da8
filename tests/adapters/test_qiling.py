"""The Qiling adapter, on a Linux program that prints its own calls."""

import subprocess

import pytest

import formats
import tracer
from tests.adapters.bare_machine import FIRMWARE, calls
from tests.guests import build, firmware, new_folder
from tests.support import library, paths, tool


@pytest.mark.parametrize(
    "options",
    [
        "-Os -static",
        "-O2 -static",
        "-O2 -pie -fPIE",
    ],
)
def test_call_counts_equal_the_programs_own(options):
    ql = library("qiling").Qiling([str(firmware("x86-64", options))], "/", console=False)
    ql.os.stdout = output = library("qiling.extensions.pipe").SimpleOutStream(1)
    profiler = tracer.Profiler(tracer.CycleClock(10**9, unit="instructions"))
    with tracer.adapters.qiling.attach(ql, profiler):
        ql.run()
    snapshot = profiler.snapshot()
    counts = zip(FIRMWARE, map(int, output.read().split()), strict=True)
    assert calls(snapshot, FIRMWARE) == {name: count for name, count in counts if count}
    assert not snapshot.notices
    through = "qsort@plt>" if "pie" in options else ">qsort>"
    assert any(through in path and path.endswith(">cmp") for path in paths(snapshot.threads[0]))
    assert any("qsort_r" in spot.location.method for spot in formats.hot_spots(snapshot))


def test_each_guest_thread_has_its_own_tree():
    source = """#include <pthread.h>
    #define KEEP __attribute__((noipa))
    KEEP void leaf(void) { __asm__ volatile("nop"); }
    KEEP void *work(void *calls) { for (long i = 0; i < (long)calls; i++) leaf(); return 0; }
    int main(void) {
        pthread_t a, b;
        pthread_create(&a, 0, work, (void *)30000), pthread_create(&b, 0, work, (void *)50000);
        return pthread_join(a, 0), pthread_join(b, 0);
    }"""
    path = build("x86-64", source, "-O1 -static -pthread")
    ql = library("qiling").Qiling([str(path)], "/", multithread=True, console=False)
    for call in 435, "clone3", 334, "rseq":  # glibc does without these, which Qiling lacks.
        ql.os.set_syscall(call, lambda *_: -38)
    profiler = tracer.Profiler(tracer.CycleClock(10**9, unit="instructions"))
    with tracer.adapters.qiling.attach(ql, profiler):
        ql.run()
    snapshot = profiler.snapshot()
    leaves = [
        (thread.name.split()[0], path.split(">")[-2], frame.calls, frame.total_time)
        for thread in snapshot.threads
        for path, frame in paths(thread).items()
        if "leaf" in path
    ]
    assert sorted(leaves) == [("Thread", "work", n, 2 * n) for n in (30000, 50000)]
    assert not snapshot.notices


def test_an_exception_unwinds_to_its_handler_in_a_recursion():
    source = """
    #define KEEP extern "C" __attribute__((noipa))
    KEEP void after() {}
    struct Guard { ~Guard() { after(); } };
    KEEP int descend(int n) {
        if (!n) throw 1;
        if (n == 2) { Guard guard; return descend(1) + 1; }
        if (n != 3) return descend(n - 1) + 1;
        try { return descend(2) + 1; } catch (int) { return after(), after(), 0; }
    }
    int main() { return descend(4) - 1; }"""
    tool("g++", "g++")
    (folder := new_folder()).joinpath("a.cpp").write_text(source)
    subprocess.run(["g++", "-O1", "-static", "a.cpp", "-o", "a"], cwd=folder, check=True)
    ql = library("qiling").Qiling([str(folder / "a")], "/", console=False)
    profiler = tracer.Profiler(tracer.CycleClock(10**9, unit="instructions"))
    with tracer.adapters.qiling.attach(ql, profiler):
        ql.run()
    frames = paths(profiler.snapshot().threads[0]).items()
    found = {path.partition(">main>")[2]: frame.calls for path, frame in frames if "after" in path}
    assert found == {"descend>" * 2 + "after": 2, "descend>" * 3 + "after": 1}
    assert not profiler.snapshot().notices
