"""Control flow that linkers, page boundaries and patched code bring about."""

import struct

import pytest
import unicorn
from py65.devices.mpu6502 import MPU
from unicorn import arm_const as arm
from unicorn import mips_const as mips
from unicorn import riscv_const as riscv

import formats
import tracer
from tests.adapters.test_unicorn_host import attach, machine, spent
from tests.support import tree


@pytest.mark.parametrize(
    ("kind", "routines", "end", "expected"),
    [
        (  # push {r0, r1}; ldr r0, =hot; str r0, [sp, 4]; pop {r0, pc}, as lld writes it
            "m",
            {
                "main": "00f07ef8 c046 c046",
                "thunk": "03b4 0148 0190 01bd 01120000",
                "hot": "c046 7047",
            },
            0x1006,
            {"main": (1, 2), "main>thunk": (1, 4), "main>thunk>hot": (1, 2)},
        ),
        (  # la t0, hot; jr t0
            "riscv",
            {"main": "ef000010 13000000", "stub": "97020000 93820210 67800200", "hot": "67800000"},
            0x1004,
            {"main": (1, 1), "main>stub": (1, 3), "main>stub>hot": (1, 1)},
        ),
    ],
)
def test_a_return_that_lands_on_an_entry_enters_it(kind, routines, end, expected):
    uc, symbols = machine(kind, routines)
    profiler, _ = attach(uc, symbols)
    uc.emu_start(0x1000 | (kind == "m"), end)
    assert spent(profiler) == expected


def run_6502(code, symbols, steps, patch=lambda memory, step: None):
    mpu, profiler = MPU(pc=0x8000), tracer.Profiler(tracer.CycleClock(1000))
    for address, text in code.items():
        data = bytes.fromhex(text)
        mpu.memory[address : address + len(data)] = data
    with tracer.adapters.py65.attach(mpu, profiler, symbols, entry=0x8000, sites=True):
        for step in range(steps):
            patch(mpu.memory, step)
            mpu.step()
    return profiler


def test_a_6502_jump_table_that_replaces_its_return_address():
    # jsr state; nop.  state: jsr dispatch.  dispatch: pla; pla; push hot - 1; rts.  hot: nop; rts
    code = {0x8000: "201080 ea", 0x8010: "202080", 0x8020: "6868 a98048 a93f48 60", 0x8040: "ea60"}
    symbols = {0x8000: "main", 0x8010: "state", 0x8020: "dispatch", 0x8040: "hot"}
    found = tree(run_6502(code, symbols, 12))
    assert found["main>state>hot"] == (1, 8, 8) and found["main"][2] == 6 + 2


def test_a_patched_call_is_listed_in_each_of_its_forms():
    def patch(memory, step):
        memory[0x8002] = 0x90 if step < 3 else 0xA0

    code = {0x8000: "200090 4c0080", 0x9000: "60", 0xA000: "60"}
    profiler = run_6502(code, {0x8000: "main", 0x9000: "a", 0xA000: "b"}, 33, patch)
    rows = [row for row in formats.sites(profiler.snapshot()) if row.site.address == 0x8000]
    found = {row.site.instruction: (row.hits, row.self_time) for row in rows}
    assert found == {"jsr $9000": (1, 6), "jsr $a000": (10, 60)}


def profile_at(start, kind, sizes, code, slice_length):
    """`code` returns to its caller. The sizes are of its routines, which are named by number."""
    if kind == "mips":
        uc = unicorn.Uc(unicorn.UC_ARCH_MIPS, unicorn.UC_MODE_MIPS32)
        sp, link, pc = mips.UC_MIPS_REG_SP, mips.UC_MIPS_REG_RA, mips.UC_MIPS_REG_PC
    else:
        uc = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        sp, link, pc = arm.UC_ARM_REG_SP, arm.UC_ARM_REG_LR, arm.UC_ARM_REG_PC
    thumb = kind == "thumb"
    uc.mem_map(0x1000, 0x8000)
    uc.mem_write(start, code)
    uc.reg_write(sp, 0x8000)
    uc.reg_write(link, 0x7000 | thumb)
    symbols = {start + sum(sizes[:n]): (f"f{n}", size) for n, size in enumerate(sizes)}
    profiler, _ = attach(uc, symbols, sites=True)
    uc.emu_start(start | thumb, 0x7000, count=slice_length)
    while uc.reg_read(pc) != 0x7000:
        uc.emu_start(uc.reg_read(pc) | thumb, 0x7000, count=slice_length)
    rows = (row for row in formats.sites(profiler.snapshot()) if row.site.address)
    return spent(profiler), {row.site.address - start: row[2:] for row in rows}


# f0: move s0, ra; bal f1; nop; move ra, s0; jr ra; nop.  f1: nop; nop.  f2: nop; jr ra; nop
MIPS = struct.pack(
    "<11I", 0x03E08025, 0x04110004, 0, 0x0200F825, 0x03E00008, *[0] * 4, 0x03E00008, 0
)
# f0: push {lr}; bl f1; pop {pc}.  f1: cmp sp, sp; itt ne; nopne; bxne lr; nop.  f2: nop; bx lr
THUMB = bytes.fromhex("00b5 00f001f8 00bd ed45 1cbf c046 7047 c046 c046 7047")


@pytest.mark.parametrize(
    ("kind", "sizes", "code", "expected", "slice_length"),
    [
        ("mips", [24, 8, 12], MIPS, [6, 2, 3], 0),
        *(("thumb", [8, 10, 4], THUMB, [3, 5, 2], length) for length in (0, 1, 3)),
    ],
    ids=["mips", "thumb", "thumb by 1", "thumb by 3"],
)
def test_code_has_one_profile_wherever_a_page_ends(kind, sizes, code, expected, slice_length):
    whole = profile_at(0x2000, kind, sizes, code, 0)
    assert whole[0] == {
        p: (1, n) for p, n in zip(["f0", "f0>f1", "f0>f1>f2"], expected, strict=True)
    }
    for start in range(0x3000 - len(code), 0x3000, 4 if kind == "mips" else 2):
        assert profile_at(start, kind, sizes, code, slice_length) == whole


@pytest.mark.parametrize("svc_stack", [0x7000, 0x9000])
def test_a_handler_that_is_not_reported_may_have_any_stack(svc_stack):
    def enter_svc(uc, *_):
        status, pc = uc.reg_read(arm.UC_ARM_REG_CPSR), uc.reg_read(arm.UC_ARM_REG_PC)
        uc.reg_write(arm.UC_ARM_REG_CPSR, status & ~31 | 0x13)
        uc.reg_write(arm.UC_ARM_REG_SPSR, status)
        uc.reg_write(arm.UC_ARM_REG_LR, pc)
        uc.reg_write(arm.UC_ARM_REG_PC, 0x1200)

    routines = {
        "main": "3e0000eb 3d0000eb 00f020e3",  # bl f; bl f; nop
        "f": "000000ef 0210a0e3 1eff2fe1",  # svc 0; mov r1, 2; bx lr
        "handler": "04e02de5 3d0000eb 04e09de4 0ef0b0e1",  # push; bl leaf; pop; movs pc, lr
        "leaf": "1eff2fe1",
    }
    uc, symbols = machine("thumb", routines)
    uc.reg_write(arm.UC_ARM_REG_SP, svc_stack)
    uc.reg_write(arm.UC_ARM_REG_CPSR, 0x1F)
    uc.reg_write(arm.UC_ARM_REG_SP, 0x8000)
    uc.hook_add(unicorn.UC_HOOK_INTR, enter_svc)
    profiler, _ = attach(uc, symbols)
    uc.emu_start(0x1000, 0x1008)
    handler = {"main>f>handler": (2, 8), "main>f>handler>leaf": (2, 2)}
    assert spent(profiler) == {"main": (1, 2), "main>f": (2, 6), **handler}


def test_aarch64_svc_is_an_interrupt(profiler):
    nop, svc, eret = "1f2003d5", "010000d4", "e0039fd6"
    memory = bytes.fromhex(svc + nop + nop + nop + eret)
    symbols = {0: ("main", 12), 12: ("handler", 8)}
    cpu = tracer.GuestCpu(
        profiler, symbols=symbols, architecture="aarch64", read=memory.__getitem__
    )
    for now, pc in enumerate([0, 12, 16, 4, 8]):
        cpu.step(pc, 0x9000 if pc >= 12 else 0x8000, now)
    assert spent(profiler, "SVCall") == {"handler": (1, 3)} and spent(profiler) == {"main": (1, 1)}


def test_a_return_to_its_own_block_counts_when_the_calls_were_not_seen():
    uc, symbols = machine("thumb", {"unwind": "c046 00bd"})  # nop; pop {pc}
    uc.mem_write(0x8000, struct.pack("<4I", 0x1001, 0x1001, 0x1001, 0x3001))
    profiler, _ = attach(uc, symbols)
    uc.emu_start(0x1001, 0x3000)
    assert profiler.snapshot().threads[0].total_time == 8


def test_a_riscv_handler_may_change_to_a_higher_stack():
    swap, nop = "73110134", "13000000"  # csrrw sp, mscratch, sp
    routines = {
        "main": f"ef000010 {nop}",  # jal f
        "f": f"{nop} {nop} 67800000",
        "trap": f"{swap} ef02c00f {swap} 73002030",  # jal t0, leaf; mret
        "leaf": "67800200",
    }
    uc, symbols = machine("riscv", routines)
    profiler, _ = attach(uc, symbols)
    uc.emu_start(0x1000, 0x1104)
    uc.reg_write(riscv.UC_RISCV_REG_MTVEC, 0x1200)
    uc.reg_write(riscv.UC_RISCV_REG_MSCRATCH, 0xF000)
    uc.reg_write(riscv.UC_RISCV_REG_MEPC, 0x1104)
    uc.reg_write(riscv.UC_RISCV_REG_MSTATUS, 3 << 11)
    uc.emu_start(0x1200, 0x1004)
    handler = {"main>f>trap": (1, 4), "main>f>trap>leaf": (1, 1)}
    assert spent(profiler) == {"main": (1, 1), "main>f": (1, 3), **handler}
