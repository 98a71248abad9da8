"""What differs on Windows, and needs no outside tool. It holds on other systems too."""

import ctypes
import os
import sys
import time
import zlib

import pytest

import formats
import tracer
from tests.support import tree


def test_short_zones_have_their_time_on_the_monotonic_scale():
    profiler, spent = tracer.Profiler(timeline=True), {}
    for name, seconds in (("long", 0.006), ("short", 0.003)):
        start = time.perf_counter()
        with profiler.zone(name):
            end = time.perf_counter() + seconds
            while time.perf_counter() < end:
                pass
        spent[name] = seconds, time.perf_counter() - start
    for name, (_, total, _) in tree(profiler).items():
        assert spent[name][0] * 0.99 <= total / 1e9 <= spent[name][1] * 1.01
    before = time.monotonic_ns()
    profiler.mark("now")
    assert before - 2e7 < profiler.snapshot().timeline.markers[0].time < time.monotonic_ns() + 2e7


def test_the_unicorn_hook_counts_each_instruction():
    import unicorn

    uc = unicorn.Uc(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64)
    uc.mem_map(0x1000, 0x2000)
    # main: mov ecx, 1000; again: call leaf; dec ecx; jnz again; nop        leaf: nop; ret
    uc.mem_write(0x1000, bytes.fromhex("b9e8030000 e805000000 ffc9 75f7 90  90 c3"))
    uc.reg_write(unicorn.x86_const.UC_X86_REG_RSP, 0x2800)
    profiler = tracer.Profiler(tracer.CycleClock(None, unit="instructions"))
    cpu = tracer.adapters.unicorn.attach(uc, profiler, {0x1000: ("main", 15), 0x100F: ("leaf", 2)})
    uc.emu_start(0x1000, 0x100E)
    cpu.detach()
    spots = {spot.location.method: spot[1:3] for spot in formats.hot_spots(profiler.snapshot())}
    assert (spots["main"], spots["leaf"]) == ((1, 3001), (1000, 2000))


@pytest.mark.skipif(sys.platform != "win32", reason="it is about DLLs")
def test_a_dlls_function_is_named():
    data = os.urandom(1 << 20)
    with tracer.NativeSampler() as sampler:
        while sampler.overview().taken < 200:
            zlib.compress(data)
    assert (
        sampler.report().host > 0.9 and "zlib" in sampler.report().functions[0].location.class_name
    )
    from tracer.samplers.windows import host_location

    address = ctypes.cast(ctypes.pythonapi.PyObject_Repr, ctypes.c_void_p).value
    assert str(host_location(address + 4)) == f"python3{sys.version_info[1]}.dll.PyObject_Repr"
