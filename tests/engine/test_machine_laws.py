"""For any code and any path through it, time is conserved."""

from ctypes import CFUNCTYPE, POINTER, c_int, c_uint32, c_uint64, c_void_p, cast

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracer
from tests.engine.test_laws import assert_consistent, event, scripts
from tracer import architectures

SYMBOLS = {0: ("f", 4), 4: ("g", 4), (1, 8): ("h", 4), (2, 8): ("i", 3)}
ADDRESSES = st.integers(0, 13)
SPS = st.integers(-3, 3).map(lambda step: 0x80 + 2 * step) | st.just(0x400)
FLOWS = st.sampled_from([0, 0, 0, 1, 1, 2, 2, 2, 3, 3, 4, 5, 6])
CODE = st.lists(st.tuples(FLOWS, st.none() | ADDRESSES, st.booleans()), min_size=20, max_size=20)
HOST_EVENTS = st.one_of(
    event("interrupt", st.integers(0, 1), ADDRESSES),
    event("map_bank", st.just(8), st.sampled_from([10, 12]), st.sampled_from([None, 1, 2])),
    event("switch_task", st.sampled_from(["Main", "other"])),
    event("write", ADDRESSES, ADDRESSES),
    st.sampled_from(["end_interrupt", "halt", "reset", "stop", "start", "clear"]).map(
        lambda v: (v,)
    ),
)
MOVES = [event("go", ADDRESSES, SPS), *[event("follow", ADDRESSES, SPS)] * 4]
BLOCK_EVENTS = event("_stop", ADDRESSES, SPS), event("_land", ADDRESSES, SPS)


def block_hook(cpu):
    """Stands in for unicorn: it calls the binding's own hooks, and has a stack pointer to read."""
    sp = 0

    @CFUNCTYPE(c_int, c_void_p, c_int, POINTER(c_uint32))
    def read_register(emulator, number, value):
        value[0] = sp
        return 0

    def on_block(address, size, translated):
        cpu._enter(address, size, sp, translated, 0)

    cpu._settle_by(lambda: read_register)
    registers = cast(read_register, c_void_p).value, 0, 0, 0, 0, False
    native = cpu._block_hook(registers, False, on_block, pytest.fail)

    def enter(address, size, translated, new_sp):
        nonlocal sp
        sp = new_sp
        if translated:
            CFUNCTYPE(None, *[c_void_p] * 4)(native[1])(0, 0, 0, native[-1])
        hook = CFUNCTYPE(None, c_void_p, c_uint64, c_uint32, c_void_p)(native[0])
        return hook(0, address, size, native[-1])

    return enter


def play(code, script, symbols, stack, by_blocks):
    """Each address holds one of `code`. Most steps of the script go where that leads."""
    memory = list(range(20))

    def decode(read, address, size):
        for place in range(address, address + max(size, 1)):
            flow, target, conditional = code[read(place, 1)[0]]
            flow = tracer.engine.Flow(flow if place == address + max(size, 1) - 1 else 0)
            target = {1: target, 2: target, 6: 3}.get(flow)
            yield architectures.Instruction(1, flow.name, flow, target, conditional)

    sources = {address: ("toy.c", address) for address in range(9)}
    if symbols:
        symbols = tracer.Symbols(symbols)
        symbols.line_at = lambda address, bank: sources.get(address)

    class Cpu(tracer.GuestCpu):
        def _read_code(self, address, count):
            return memory[address : address + count]

    def time():
        return cpu._count_executed() if by_blocks and cpu else now

    now, pc, sp, calls, cpu = 0, 0, 0x80, [], None
    profiler = tracer.Profiler(tracer.CycleClock(50, time), timeline=True)
    architecture = architectures.Architecture("toy", decode, 16, *stack, opcode_size=1)
    read = None if by_blocks else memory.__getitem__
    cpu = Cpu(profiler, symbols=symbols, architecture=architecture, read=read, sites=True)
    enter = by_blocks and block_hook(cpu)
    for step, (verb, *arguments) in script:
        now += step
        if verb in ("go", "follow"):
            flow, target, _ = code[memory[pc]]
            address, sp_before = arguments[0], sp
            if verb == "go":
                sp = arguments[1]
            elif flow == 3 and calls:
                address, sp = calls.pop()
            elif flow < 3:
                address = pc + 1 if flow == 0 else address if target is None else target
                calls += [(pc + 1, sp_before)] * (flow == 2)
                sp -= 2 * (flow == 2) * (2 - bool(stack[0]))
            address %= 14
            size = 1 + by_blocks * ((address + (step == 1)) % 3)
            pc = address + size - 1
            enter(address, size, step == 0, sp % 2**16) if enter else cpu.step(address, sp, now)
        elif verb == "write":
            memory[arguments[0]] = arguments[1]
        else:
            getattr(profiler if verb in ("stop", "start", "clear") else cpu, verb)(*arguments)
    return attrs.evolve(profiler.snapshot(), started_ms=0, taken_ms=0), time()


def assert_conserved(code, script, *options):
    snapshot, now = play(code, script, *options)
    assert not {"bad_events", "own_errors"} & snapshot.notices.keys()
    assert_consistent(snapshot, now)
    if not any(verb in ("stop", "clear") for _, (verb, *_) in script):
        assert sum(thread.total_time for thread in snapshot.threads) == now


MACHINES = st.sampled_from([None, SYMBOLS]), st.sampled_from([(0, None), (2, None), (2, 16)])
"""The symbols, and the bytes that a call pushes with the width of the stack pointer."""


@settings(max_examples=max(100, settings().max_examples))
@given(CODE, scripts(st.one_of(*MOVES, HOST_EVENTS), 0), *MACHINES)
def test_on_steps(code, script, symbols, stack):
    assert_conserved(code, script, symbols, stack, False)


@settings(max_examples=max(100, settings().max_examples))
@given(CODE, scripts(st.one_of(*MOVES, *BLOCK_EVENTS, HOST_EVENTS), 0), *MACHINES)
def test_on_blocks(code, script, symbols, stack):
    assert_conserved(code, script, symbols, stack, True)
