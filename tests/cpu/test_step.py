"""GuestCpu.step, under emulators that have no adapter."""

import struct
from functools import partial

import pytest
import unicorn
from elftools.elf.elffile import ELFFile

import formats
import tracer
from tests.adapters.bare_machine import BareMachine, calls
from tests.guests import BARE, build, counted, z80_program
from tests.support import library, trees
from tracer.emulators.mos6502 import Machine, assemble

ROUTINES = "isr_work fib many deep leaf tail sw one".split()  # noqa: SIM905
INTERRUPT_EVERY, ROUNDS = 69_888, 5


def own_counts(memory, order, prefix=""):
    counts = struct.unpack(order + "8H", bytes(memory))
    return {prefix + name: count for name, count in zip(ROUTINES, counts, strict=True) if count}


def under_skoolkit(follow, image, rounds=ROUNDS):
    simulator = library("skoolkit.simulator").Simulator(list(image), {"PC": 0x100})
    r, due = simulator.registers, INTERRUPT_EVERY
    cpu = follow(read=simulator.memory.__getitem__)
    cpu.step(r[24], r[12], r[25])
    while r[25] < rounds * INTERRUPT_EVERY:
        simulator.run(pc := r[24])
        cpu.step(r[24], r[12], now := r[25])
        if now >= due and r[26] and simulator.accept_interrupt(r, simulator.memory, pc):
            due += INTERRUPT_EVERY
            cpu.interrupt(0x38, r[24], now)
            cpu.step(r[24], r[12], r[25])
    return simulator.memory, r[25]


def under_z80(follow, image):
    machine = library("z80").Z80Machine()
    machine.set_memory_block(0, image)
    machine.pc, now, due = 0x100, 0, INTERRUPT_EVERY
    cpu = follow(read=machine.memory.__getitem__)
    cpu.step(machine.pc, machine.sp, now)
    while now < ROUNDS * INTERRUPT_EVERY:
        before, machine.ticks_to_stop = machine.frame_tick, 1
        if now >= due and machine.on_handle_active_int():
            due += INTERRUPT_EVERY
            cpu.interrupt(0x38, machine.pc, now)
        else:
            machine.run()
        cpu.step(machine.pc, machine.sp, now := now + (machine.frame_tick - before) % 100_000)
    return bytes(machine.memory), now


@pytest.mark.parametrize("run", [under_skoolkit, under_z80])
def test_a_z80_program_has_its_own_counts(profiler, run):
    image = (z80_program() / "prog.bin").read_bytes()[:0x8000].ljust(0x10000, b"\0")
    symbols = tracer.Symbols.load(z80_program() / "prog.noi")
    memory, cycles = run(partial(tracer.GuestCpu, profiler, "", symbols, architecture="z80"), image)
    snapshot, counts = profiler.snapshot(), own_counts(memory[0xF000:0xF010], "<", "_")
    assert calls(snapshot, counts) == counts and len(counts) == 8 and not snapshot.notices
    totals = {thread.name: thread.total_time for thread in snapshot.threads}
    assert sum(totals.values()) == cycles and totals["<idle>"] > cycles / 2
    assert trees(profiler)["0x38"]["0x38>isr>_isr_work"][0] == counts["_isr_work"]


def test_a_68000_program_has_its_own_counts(profiler):
    library_ = library("machine68k")
    link = "-ffreestanding -Wl,-e,main,-Ttext=0x1000,-N,--build-id=none"
    path = build("68000", "z80/prog.c", f"-O2 {BARE} {link}")
    machine = library_.Machine(library_.CPUType.M68000, 64)
    m68k, memory = machine.cpu, machine.mem
    with path.open("rb") as file:
        elf = ELFFile(file)
        for segment in elf.iter_segments("PT_LOAD"):
            memory.w_block(segment["p_vaddr"], segment.data())
        memory.w_block(0, struct.pack(">2I", 0xE000, elf["e_entry"]))
    m68k.pulse_reset()
    symbols = tracer.Symbols.load(path)
    cpu = tracer.GuestCpu(profiler, symbols=symbols, architecture="68000", read=memory.r8)
    cpu.step(m68k.r_pc(), m68k.r_sp(), now := 0)
    while memory.r16(0xF00E) < ROUNDS:
        now += m68k.execute(1).cycles
        cpu.step(m68k.r_pc(), m68k.r_sp(), now)
    snapshot, counts = profiler.snapshot(), own_counts(memory.r_block(0xF000, 16), ">")
    machine.cleanup()
    assert calls(snapshot, counts) == counts and len(counts) == 7 and not snapshot.notices
    assert snapshot.threads[0].total_time == now


@pytest.mark.parametrize(
    ("target", "name"),
    [("riscv32", "riscv32"), ("armv4t", "arm"), ("cortex-m0", "arm"), ("68000", "68000")],
)
def test_steps_give_the_tree_that_blocks_do(profiler, target, name):
    stepped, attached = (BareMachine(target, counted(target, "-O2")) for _ in range(2))
    uc, symbols, steps = stepped.uc, tracer.Symbols.load(stepped.path), []
    read = lambda address: uc.mem_read(address, 1)[0]  # noqa: E731
    cpu = tracer.GuestCpu(profiler, symbols=symbols, architecture=name, read=read)

    def step(uc, pc, *_):
        cpu.step(pc | stepped.thumb, uc.reg_read(stepped.sp), len(steps))
        steps.append(pc)

    uc.hook_add(unicorn.UC_HOOK_CODE, step)
    stepped.run()
    by_blocks, _ = attached.attach()
    attached.run()
    assert trees(profiler, len(steps)) == trees(by_blocks) and not profiler.snapshot().notices


def on_py65(profiler, source, **options):
    code, labels = assemble(source, 0x8000)
    mpu = Machine(code, 0x8000, 0x8000, cmos=True).mpu
    names = {address: name for name, address in labels.items() if not name.startswith("_")}
    read = mpu.memory.__getitem__
    cpu = tracer.GuestCpu(profiler, symbols=names, architecture="65c02", read=read, **options)
    cpu.step(mpu.pc, mpu.sp, 0)

    def run(steps):
        for _ in range(steps):
            mpu.step()
            cpu.step(mpu.pc, mpu.sp, mpu.processorCycles)

    return mpu, run


def test_code_that_is_overwritten_is_decoded_anew(profiler):
    mpu, run = on_py65(profiler, "main: lda $1234 \n jmp main \n f: rts", entry=0x8000)
    run(2)
    mpu.memory[0x8000:0x8003] = 0x20, 0x06, 0x80  # jsr f
    run(3)
    mpu.memory[0x8000:0x8003] = 0x4C, 0x06, 0x80  # jmp f
    run(1)
    assert trees(profiler) == {"Main": {"main": (1, 25, 19), "main>f": (2, 6, 6)}}
    assert not profiler.snapshot().notices


def test_brk_is_an_interrupt_and_one_that_is_not_reported_is_a_notice(profiler):
    mpu, run = on_py65(profiler, "main: brk \n nop \n nop \n nop \n isr: nop \n rti", entry=0x8000)
    mpu.memory[mpu.NMI :] = [0x04, 0x80] * 3
    run(3)
    assert trees(profiler) == {"Main": {"main": (1, 0, 0)}, "BRK": {"isr": (1, 15, 15)}}
    mpu.nmi()
    run(3)
    assert profiler.snapshot().notices == {"unexplained_jumps": 1}


@pytest.mark.parametrize("pc_while_halted", [0, 1])
def test_a_halt_that_ends_without_an_interrupt(profiler, pc_while_halted):
    read = bytes.fromhex("76 00 00 00").__getitem__
    cpu = tracer.GuestCpu(profiler, architecture="sm83", read=read)
    steps = [0, *[pc_while_halted] * 6, *[1] * (not pc_while_halted), 2, 3]
    for count, pc in enumerate(steps):
        cpu.step(pc, 0xFFFE, 4 * count)
    totals = {thread.name: thread.total_time for thread in profiler.snapshot().threads}
    assert totals == {"Main": 12, "<idle>": 4 * (len(steps) - 4)}


BANKED = {0: ("main", 8), (1, 0x4000): "map", (2, 0x4000): "tune"}


def call_into_a_bank(cpu):
    for pc, sp in (0, 0xF0), (0x4000, 0xEE), (3, 0xF0):
        cpu.step(pc, sp)


def read_banked(address):
    return {0: 0xCD, 2: 0x40, 3: 0xC3, 0x4000: 0xC9}.get(address, 0)  # call $4000; jp 0; ret


def test_map_bank_tells_banks_apart(profiler):
    cpu = tracer.GuestCpu(profiler, symbols=BANKED, architecture="z80", read=read_banked)
    for start, bank in (0x4000, 1), (0x2000, 2), (0x4000, 1):
        cpu.map_bank(start, 0x8000, bank)
        call_into_a_bank(cpu)
    cpu.map_bank(0x8000, 0x4000, 1)
    spots = formats.hot_spots(profiler.snapshot())
    banked = {(s.location.method, s.location.bank): s.calls for s in spots if s.location.bank}
    assert banked == {("map", 1): 2, ("tune", 2): 1}
    assert profiler.snapshot().notices == {"bad_events": 1}


def test_banked_symbols_with_no_bank_are_a_notice(profiler):
    call_into_a_bank(
        tracer.GuestCpu(profiler, symbols=BANKED, architecture="z80", read=read_banked)
    )
    assert profiler.snapshot().notices == {"banks_unknown": 1}


def test_a_failing_read_and_bad_arguments_are_counted(profiler):
    cpu = tracer.GuestCpu(profiler, architecture="z80", read=b"\0\0".__getitem__)
    for pc, sp in (0, 0), (5, 0), ("pc", 0), (1, None), (1, 0):
        cpu.step(pc, sp)
    assert profiler.snapshot().notices == {"bad_events": 3}


def test_what_step_needs_is_named(profiler):
    with pytest.raises(ValueError, match="one of 6502, 65c02, z80"):
        tracer.GuestCpu(profiler, architecture="6809")
    with pytest.raises(ValueError, match="need an architecture="):
        tracer.GuestCpu(profiler, sites=True)
    with pytest.raises(tracer.TraceError, match="architecture= and read="):
        tracer.GuestCpu(profiler, architecture="z80").step(0, 0)
