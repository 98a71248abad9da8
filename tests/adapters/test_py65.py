"""The py65 adapter, on assembly and on a C program built with cc65."""

import copy
import io
import pickle
import signal

import pytest
from py65.devices import mpu6502

import formats
import tracer
from tests.guests import sim65_program
from tests.support import trees
from tracer.emulators.mos6502.assembler import assemble
from tracer.emulators.mos6502.demo import CYCLES_A_FRAME, FRAMES, profile_demo
from tracer.emulators.mos6502.machine import Machine, load_image

EXPECTED = {
    "_main": (1, 775_187),
    "_fib": (1973, 453_700),
    "_cmp": (172, 54_524),
    "_dive": (18, 2556),
    "_escape": (3, 3072),
    "_leaf": (4, 164),
    "_op_add": (5, 645),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return sim65_program(tmp_path_factory.mktemp("cc65"))


def spots(snapshot):
    return {s.location.method: (s.calls, s.total_time) for s in formats.hot_spots(snapshot)}


def self_cycles(snapshot):
    return sum(frame.self_time for thread in snapshot.threads for frame in thread.walk())


def attached(built, files):
    output = io.BytesIO()
    machine = load_image(built / "prog", lambda descriptor: output)
    profiler = tracer.Profiler(tracer.CycleClock(1_000_000))
    symbols = tracer.Symbols.load(*(built / name for name in files)) if files else None
    tracer.adapters.py65.attach(machine.mpu, profiler, symbols)
    return machine, profiler, output


@pytest.mark.parametrize("files", [["prog.lbl"], ["prog.lbl", "prog.dbg"]])
def test_a_c_program(built, files):
    machine, profiler, output = attached(built, files)
    machine.run(10**7)
    snapshot = profiler.snapshot()
    assert output.getvalue() == b"610 1 1332 983\n"
    assert {name: spots(snapshot)[name] for name in EXPECTED} == EXPECTED
    assert self_cycles(snapshot) == machine.mpu.processorCycles == 777_405
    assert not snapshot.notices


def test_a_c_program_without_symbols(built):
    machine, profiler, _ = attached(built, [])
    machine.run(10**7)
    later = formats.rename(profiler.snapshot(), tracer.Symbols.load(built / "prog.lbl"))
    assert [spots(later)[name] for name in ("_fib", "_dive")] == [(1973, 453_700), (18, 2556)]
    assert self_cycles(later) == 777_405


def test_interrupts_leave_a_routines_total_exact(built):
    machine, profiler, _ = attached(built, ["prog.lbl"])
    mpu = machine.mpu
    handler, _ = assemble("pha \n jsr count \n pla \n rti \n count: inc $f0 \n rts", 0xF000)
    mpu.memory[0xF000 : 0xF000 + len(handler)] = handler
    mpu.memory[mpu.IRQ : mpu.IRQ + 2] = 0x00, 0xF0
    requests = 0
    while not machine.run(1000 * (requests + 1)):
        requests += 1
        mpu.irq()
    snapshot = profiler.snapshot()
    assert {name: spots(snapshot)[name] for name in EXPECTED} == EXPECTED
    assert requests > 777 and spots(snapshot)["0xf000"] == (requests, 37 * requests)
    assert self_cycles(snapshot) == mpu.processorCycles


def program(source, clock=None):
    code, labels = assemble(source, 0x8000)
    mpu = Machine(code, 0x8000, 0x8000, cmos=True).mpu
    mpu.memory[mpu.NMI :] = [*labels.get("handler", 0).to_bytes(2, "little")] * 3
    profiler = tracer.Profiler(clock or tracer.CycleClock(1000))
    names = {address: name for name, address in labels.items()}
    return mpu, profiler, tracer.adapters.py65.attach(mpu, profiler, names, entry=0x8000)


def run(mpu, steps):
    for _ in range(steps):
        mpu.step()


def test_entry_and_return_go_to_the_interrupt():
    mpu, profiler, _ = program("main: brk \n nop \n sei \n nop \n nop \n handler: rti")
    run(mpu, 3)
    mpu.irq()
    mpu.nmi()
    run(mpu, 2)
    assert trees(profiler) == {
        "Main": {"main": (1, 4, 4)},
        "BRK": {"handler": (1, 13, 13)},
        "NMI": {"handler": (1, 13, 13)},
    }


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_waiting_65c02_is_idle(interrupted):
    mpu, profiler, _ = program("main: wai \n nop \n nop \n handler: rti")
    run(mpu, 1 + 50)
    if interrupted:
        mpu.irq()
    run(mpu, 5)
    mpu.waiting = False
    run(mpu, 2 + interrupted)
    totals = {thread.name: thread.total_time for thread in profiler.snapshot().threads}
    assert totals == {"Main": 3 + 4, "<idle>": 55} | ({"IRQ": 13} if interrupted else {})


def test_reset_keeps_the_cycles_before_it():
    mpu, profiler, _ = program("main: jsr f \n f: nop \n nop")
    for _ in range(2):
        run(mpu, 3)
        mpu.reset()
    assert trees(profiler) == {"Main": {"main": (1, 20, 12), "main>f": (2, 8, 8)}}
    assert not profiler.snapshot().notices


def test_on_the_wall_clock_frames_get_host_time():
    mpu, profiler, _ = program("main: jsr f \n jmp main \n f: rts", clock="wall")
    run(mpu, 30)
    calls, total, _ = trees(profiler)["Main"]["main>f"]
    assert calls == 10 and total > 0 and not profiler.snapshot().notices


def test_detach_leaves_the_emulator_as_it_was():
    mpu, bystander = mpu6502.MPU(), mpu6502.MPU()
    before = set(vars(mpu))
    mpu.memory[:3] = 0x20, 0x00, 0x00
    profiler = tracer.Profiler(tracer.CycleClock(1000))
    cpu = tracer.adapters.py65.attach(mpu, profiler)
    assert bystander.instruct is mpu6502.MPU.instruct is not mpu.instruct
    run(mpu, 2)
    cpu.detach()
    cpu.detach()
    run(mpu, 5)
    assert vars(mpu).keys() == before and self_cycles(profiler.snapshot()) == 12


@pytest.mark.parametrize("through", ["jsr", "jmp"])
def test_a_routine_that_the_host_traps_and_returns_from_gains_no_more_time(through):
    source = {"jsr": "jsr chrout", "jmp": "jsr vector"}[through]
    mpu, profiler, _ = program(f"main: {source} \n jmp main \n vector: jmp chrout \n chrout: brk")
    for _ in range(30):
        mpu.step()
        if mpu.pc == 0x8009:
            mpu.pc = mpu.stPopWord() + 1
    snapshot = profiler.snapshot()
    assert (
        spots(snapshot)["chrout"] == ({"jsr": 15, "jmp": 10}[through], 0) and not snapshot.notices
    )


def test_rti_as_a_jump_leaves_the_interrupt_going():
    dispatch = "dispatch: lda #$80 \n pha \n lda #$0f \n pha \n php \n rti"
    source = f"main: jmp main \n handler: jsr dispatch \n rti \n {dispatch} \n state: rts"
    mpu, profiler, _ = program(source)
    mpu.nmi()
    run(mpu, 10)
    totals = {thread.name: thread.total_time for thread in profiler.snapshot().threads}
    assert totals == {"Main": 3, "NMI": 7 + 6 + 19 + 6 + 6} and not profiler.snapshot().notices
    assert trees(profiler)["NMI"]["handler>dispatch>state"] == (1, 6, 6)


def test_a_snapshot_has_the_last_instruction_on_a_clock_with_its_own_read():
    cpus = []
    mpu, profiler, _ = program(
        "main: jsr f \n f: nop", tracer.CycleClock(9, lambda: sum(m.processorCycles for m in cpus))
    )
    cpus.append(mpu)
    run(mpu, 1)
    assert trees(profiler) == {"Main": {"main": (1, 6, 6), "main>f": (1, 0, 0)}}


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_copy_is_not_attached_and_never_drives_the_original(clone, profiler):
    mpu = mpu6502.MPU(pc=0x8000)
    mpu.memory[mpu.NMI + 1], attributes = 0x90, set(vars(mpu))
    tracer.adapters.py65.attach(mpu, profiler)
    saved = clone(mpu)
    saved.nmi()
    assert (mpu.pc, saved.pc) == (0x8000, 0x9000) and vars(saved).keys() == attributes
    saved.step()
    assert trees(profiler) == {"Main": {"<outside>": (1, 0, 0)}}


def test_an_exception_from_a_signal_handler_reaches_the_program(profiler):
    def alarm(*_):
        raise TimeoutError

    def bank_of(address):
        signal.raise_signal(signal.SIGUSR1)

    mpu, before = mpu6502.MPU(), signal.signal(signal.SIGUSR1, alarm)
    tracer.adapters.py65.attach(mpu, profiler, bank_of=bank_of)
    try:
        with pytest.raises(TimeoutError):
            mpu.step()
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_the_demo():
    snapshot = profile_demo()
    assert 0 <= self_cycles(snapshot) - FRAMES * CYCLES_A_FRAME < 7 and not snapshot.notices
    deep = FRAMES // 8
    assert spots(snapshot)["search"][0] == 31 * (FRAMES - deep) + 127 * deep
    assert sum(snapshot.video_frames.work) == self_cycles(snapshot) - spots(snapshot)["<idle>"][1]
    assert snapshot.video_frames.worst % 8 == 7
