"""The same events through the C library and through Profiler give equal snapshots."""

import ctypes
import re
import subprocess
import threading

import attrs
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import formats
import tracer
from tests.engine.scripts import SYMBOLS, outline
from tests.engine.test_laws import ADDRESSES, NAMES, SPS, THREADS, event, scripts
from tests.support import figures

NO_ADDRESS = (1 << 64) - 1
TYPES = {
    "void": None,
    "int": ctypes.c_int,
    "const char *": ctypes.c_char_p,
    **{
        f"{kind}_t": getattr(ctypes, f"c_{kind}") for kind in ("int32", "int64", "uint32", "uint64")
    },
}


class Options(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("timeline", ctypes.c_bool),
        ("unit", ctypes.c_char_p),
        ("ticks_per_second", ctypes.c_double),
        *((name, ctypes.c_uint32) for name in ("clock_bits", "sp_bits", "max_depth", "max_nodes")),
    )


@pytest.fixture(scope="module")
def shared_library(library, compiled):
    """As another language uses it, with the types that the header declares."""
    subprocess.run(["gcc", "-shared", compiled, "-o", library / "guestprof.so"], check=True)
    loaded = ctypes.CDLL(library / "guestprof.so")
    for result, name, parameters in re.findall(
        r"^GP_API (.*?) ?(gp_\w+)\((.*)\);", (library / "guestprof.h").read_text(), re.M
    ):
        kinds = [re.sub(r" ?\w+$", "", each) for each in parameters.split(", ") if each != "void"]
        function = getattr(loaded, name)
        function.restype, *function.argtypes = (
            TYPES.get(k, ctypes.c_void_p) for k in (result, *kinds)
        )
    return loaded


class Host:
    def __init__(self, loaded, path, **options):
        options = Options(ctypes.sizeof(Options), unit=b"cycles", ticks_per_second=50, **options)
        self._loaded, self._gp = loaded, loaded.gp_open(bytes(path), ctypes.byref(options))

    def __call__(self, verb, *arguments):
        encoded = (each.encode() if isinstance(each, str) else each for each in arguments)
        return getattr(self._loaded, f"gp_{verb}")(self._gp, *encoded)


def assert_equal(host, path, profiler, now):
    assert host("close", now) == 0
    profiler.stop(now)
    ours, theirs = formats.load(path), profiler.snapshot(now)
    assert (ours.duration, ours.notice_examples) == (theirs.duration, theirs.notice_examples)
    assert outline(ours) == outline(theirs)  # The timelines' blocks end in different places.
    assert attrs.evolve(ours, started_ms=0, timeline=None) == attrs.evolve(
        theirs, started_ms=0, timeline=None
    )


VM_EVENTS = st.one_of(
    *[event("enter", NAMES), event("exit")] * 3,
    *(event(verb, NAMES) for verb in ("tail_call", "reenter", "mark")),
    *[event("at", st.integers(1, 3))] * 2,
    event("unwind", st.integers(0, 3)),
    event("switch_to", THREADS),
    event("count", NAMES, st.integers(0, 9)),
    *map(event, ("sleep", "wake", "vsync", "exit_all", "stop", "start", "start")),
)
CPU_EVENTS = st.one_of(
    *[event("call", ADDRESSES, SPS), event("ret", ADDRESSES, SPS), event("jump", ADDRESSES, SPS)]
    * 2,
    event("call_from", ADDRESSES, SPS, ADDRESSES, ADDRESSES),
    event("interrupt", st.integers(0, 1), ADDRESSES, st.none() | SPS),
    event("switch_task", NAMES),
    event("map_bank", st.integers(0, 1)),
    event("reset", st.integers(0, 50)),
    *map(event, ("end_interrupt", "halt", "resume", "vsync")),
)
many = settings(
    max_examples=max(200, settings().max_examples), suppress_health_check=list(HealthCheck)
)


@many
@given(
    scripts(VM_EVENTS, least_step=-2),
    st.booleans(),
    st.sampled_from([0, 5]),
    st.sampled_from([{}, {"max_depth": 2}, {"max_nodes": 3}]),
)
def test_a_virtual_machine(shared_library, tmp_path, monkeypatch, script, timeline, bits, caps):
    monkeypatch.setattr(threading.current_thread(), "name", "Main")
    host = Host(shared_library, path := tmp_path / "a", timeline=timeline, clock_bits=bits, **caps)
    profiler = tracer.Profiler(tracer.CycleClock(50, bits=bits or None), timeline=timeline, **caps)
    threads = [(0, None), *((host("thread", n), profiler.measure_thread(n)) for n in "xy")]
    elapsed = now = 0
    for step, (verb, *arguments) in [(0, ("enter", "main")), *script]:
        elapsed += step
        now, ours = elapsed % 32 if bits else elapsed, arguments
        if verb == "exit" and not profiler.depth:
            continue
        if verb == "count":
            host(verb, host("counter", arguments[0]), arguments[1]), profiler.count(*arguments)
            continue
        if verb == "switch_to":
            ours, arguments = ([each] for each in threads[arguments[0]])
        elif verb == "at":
            ours = [host("site", None, *arguments, None)]
        elif verb in ("enter", "tail_call", "reenter"):
            ours = [host("name", *arguments)]
        host(verb, *ours, now), getattr(profiler, verb)(*arguments, now)
        assert host("depth") == profiler.depth
    assert_equal(host, path, profiler, now)


@many
@given(scripts(CPU_EVENTS, least_step=0), st.booleans(), st.sampled_from([0, 8]))
def test_machine_code(shared_library, tmp_path, script, named, sp_bits):
    host = Host(shared_library, path := tmp_path / "a", timeline=True, sp_bits=sp_bits)
    profiler, now = tracer.Profiler(tracer.CycleClock(50), timeline=True), 0
    symbols = {start: symbol for start, symbol in SYMBOLS.items() if named}
    cpu = tracer.GuestCpu(
        profiler, symbols=symbols, interrupts={1: "NMI"}, sp_bits=sp_bits or None, now=0
    )
    for start, (name, size) in symbols.items():
        host("routine", start, start + size, -1, name)
    host("name_interrupt", 1, "NMI"), host("resume", 0)
    for step, (verb, *arguments) in [(0, ("call", 0x100, 0x20)), *script]:
        now += step
        before, after = arguments[:2], arguments[2:]
        if verb == "map_bank":
            host(verb, 0x900, 0x1000, *arguments), cpu.map_bank(0x900, 0x1000, *arguments)
        elif verb == "reset":
            host(verb, now, *arguments), cpu.reset(now, *arguments)
            (now,) = arguments
        else:
            host(verb, *before, now, *(NO_ADDRESS if each is None else each for each in after))
            getattr(profiler if verb == "vsync" else cpu, verb.removesuffix("_from"))(
                *before, now, *after
            )
    assert_equal(host, path, profiler, now)


def test_a_return_that_lands_on_a_routines_entry_enters_it(shared_library, tmp_path):
    host = Host(shared_library, path := tmp_path / "a")
    for start, (name, size) in SYMBOLS.items():
        host("routine", start, start + size, -1, name)
    host("call", 0x100, 0xFF, 0), host("call", 0x300, 0xFD, 10)
    host("ret", 0x200, 0xFD, 30), host("ret", 0x50, 0xFF, 70)
    assert host("close", 70) == 0
    trees = figures(formats.load(path).threads[0])
    assert {name: row[0] for name, row in trees.items()} == {
        f"<outside>{path}": 1 for path in ("", ">f", ">f>h", ">f>g")
    }


def test_the_run_begins_with_the_cpu_even_if_a_site_comes_first(shared_library, tmp_path):
    host = Host(shared_library, path := tmp_path / "a", timeline=True)
    host("at", host("site_at", 0x50), 7), host("call", 0x100, 0xFF, 10)
    assert host("close", 70) == 0
    snapshot = formats.load(path)
    assert snapshot.duration == sum(thread.total_time for thread in snapshot.threads) == 70
