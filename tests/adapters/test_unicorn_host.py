"""What a host does to its guest under unicorn, and calls that are none."""

import struct

import pytest
import unicorn
from unicorn import UC_HOOK_BLOCK, UC_HOOK_CODE, UC_HOOK_INTR
from unicorn import arm_const as arm
from unicorn import m68k_const as m68k
from unicorn import riscv_const as riscv
from unicorn import x86_const as x86

import tracer
from tests.adapters.test_unicorn import RETURN_TO_THREAD, STACKED, unstack
from tests.support import trees

MACHINES = {
    "thumb": (unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, arm.UC_ARM_REG_SP),
    "m": (unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS, arm.UC_ARM_REG_SP),
    "x86": (unicorn.UC_ARCH_X86, unicorn.UC_MODE_32, x86.UC_X86_REG_ESP),
    "riscv": (unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32, riscv.UC_RISCV_REG_SP),
}
NOP = "c046"


def machine(kind, routines):
    """`routines` has the code of each name, in hex. They lie 0x100 apart from 0x1000."""
    arch, mode, sp = MACHINES[kind]
    uc, symbols = unicorn.Uc(arch, mode), {}
    uc.mem_map(0, 0x10000)
    uc.reg_write(sp, 0x8000)
    for address, (name, text) in zip(range(0x1000, 0x2000, 0x100), routines.items(), strict=False):
        uc.mem_write(address, code := bytes.fromhex(text))
        symbols[address] = name, len(code)
    return uc, symbols


def attach(uc, symbols, **options):
    profiler = tracer.Profiler(tracer.CycleClock(1000, unit="instructions"))
    return profiler, tracer.adapters.unicorn.attach(uc, profiler, symbols, **options)


def spent(profiler, thread="Main"):
    """(calls, self time) by path, where the run has given no notice."""
    assert not profiler.snapshot().notices
    rows = trees(profiler)[thread].items()
    return {p.removeprefix("<outside>>"): (c, own) for p, (c, _, own) in rows if p != "<outside>"}


def return_at_once(uc, *_):
    uc.reg_write(arm.UC_ARM_REG_PC, uc.reg_read(arm.UC_ARM_REG_LR))


@pytest.mark.parametrize("ours_first", [True, False])
@pytest.mark.parametrize(
    ("hook", "ran"), [(UC_HOOK_CODE, 0), (UC_HOOK_CODE, 3), (UC_HOOK_BLOCK, 0)]
)
def test_a_stubbed_routine_has_only_what_ran_of_it(hook, ran, ours_first):
    # movs r4, 50; 1: bl log; subs r4, 1; bne 1b
    uc, symbols = machine(
        "thumb", {"main": "3224 00f07df8 013c fbd1 c046", "log": NOP * 9 + "7047"}
    )
    if not ours_first:
        uc.hook_add(hook, return_at_once, begin=0x1100 + 2 * ran, end=0x1100 + 2 * ran)
    profiler, _ = attach(uc, symbols)
    if ours_first:
        uc.hook_add(hook, return_at_once, begin=0x1100 + 2 * ran, end=0x1100 + 2 * ran)
    uc.emu_start(0x1001, 0x100A)
    assert spent(profiler) == {"main": (1, 151), "main>log": (50, 50 * ran)}


def test_code_that_patches_its_own_block():
    # mov byte [0x110b], 7; nop; nop; nop; mov al, 1; ret
    uc, symbols = machine(
        "x86", {"main": "e8fb000000 90", "patch": "c6050b11000007 909090 b001 c3"}
    )
    profiler, _ = attach(uc, symbols)
    for _ in range(3):
        uc.emu_start(0x1000, 0x1005)
    assert uc.reg_read(x86.UC_X86_REG_AL) == 7
    assert spent(profiler) == {"main": (3, 3), "main>patch": (3, 18)}


def test_code_that_is_replaced_by_other_code_of_its_length():
    uc, symbols = machine("x86", {"main": "e8fb000000 90", "f": "90909090 90 c3"})
    profiler, _ = attach(uc, symbols)
    uc.emu_start(0x1000, 0x1005)
    uc.mem_write(0x1100, bytes.fromhex("b801000000 c3"))
    uc.ctl_remove_cache(0x1100, 0x1106)
    uc.emu_start(0x1000, 0x1005)
    assert spent(profiler)["main>f"] == (2, 6 + 2)


@pytest.mark.parametrize("returns", [True, False])
def test_a_hook_calls_back_into_the_guest(returns):
    routines = {"main": "00f07ef8 c046 c046", "sort": NOP * 2 + "7047", "compare": NOP * 3 + "7047"}
    uc, symbols = machine("thumb", routines)
    profiler, _ = attach(uc, symbols)

    def call_back(uc, *_):
        back = uc.reg_read(arm.UC_ARM_REG_LR)
        for _ in range(2):
            uc.reg_write(arm.UC_ARM_REG_LR, 0x3001)
            uc.emu_start(0x1201, 0x3000)
        uc.reg_write(arm.UC_ARM_REG_LR, back)
        uc.reg_write(arm.UC_ARM_REG_PC, back if returns else 0x1105)

    uc.hook_add(UC_HOOK_CODE, call_back, begin=0x1102, end=0x1102)
    uc.emu_start(0x1001, 0x1006)
    expected = {"main": (1, 2), "main>sort": (1, 2 - returns), "main>sort>compare": (2, 8)}
    assert spent(profiler) == expected


def test_restoring_a_context_in_a_routines_middle_again_and_again():
    uc, symbols = machine("thumb", {"main": "00f07ef8 c046 c046", "parse": NOP * 6 + "7047"})
    profiler, _ = attach(uc, symbols)
    uc.emu_start(0x1001, 0x1104)
    context = uc.context_save()
    for _ in range(20):
        uc.context_restore(context)
        uc.emu_start(0x1105, 0x1006)
    assert spent(profiler) == {"main": (1, 1 + 20), "main>parse": (1, 2 + 20 * 5)}


FAR_JUMPS = "10b5 3224 013c 05d0 00f001f8 c046 c046 fff7f8ff 10bd"
"""A loop of 50 rounds that goes on and back by bl."""


def test_bl_within_a_routine_is_a_jump():
    uc, symbols = machine("thumb", {"main": "00f07ef8 c046 c046", "interpret": FAR_JUMPS})
    profiler, _ = attach(uc, symbols)
    uc.emu_start(0x1001, 0x1006)
    assert spent(profiler) == {"main": (1, 2), "main>interpret": (1, 250)}


def test_without_symbols_far_jumps_leave_the_stack_bounded():
    uc, _ = machine("thumb", {"main": "00f07ef8 c046 c046", "interpret": FAR_JUMPS})
    profiler, _ = attach(uc, None)
    uc.emu_start(0x1001, 0x1006)
    assert len(trees(profiler)["Main"]) == 5 and "frames_unwound" in profiler.snapshot().notices


@pytest.mark.parametrize("named", [True, False])
def test_a_call_of_the_next_instruction_only_reads_the_pc(named):
    uc, symbols = machine("x86", {"main": "b90a000000 e800000000 5b e2f8 90"})
    profiler, _ = attach(uc, symbols if named else None)
    uc.emu_start(0x1000, 0x100D)
    assert spent(profiler) == {"main" if named else "0x1000": (1, 31)}


def test_a_fault_reaches_the_caller_and_the_instructions_before_it_count():
    uc, symbols = machine("x86", {"main": "90 b800000200 ffe0"})  # nop; mov eax, 0x20000; jmp eax
    profiler, _ = attach(uc, symbols)
    with pytest.raises(unicorn.UcError, match="UC_ERR_FETCH_UNMAPPED"):
        uc.emu_start(0x1000, 0x1FFF)
    assert spent(profiler) == {"main": (1, 3)}


def test_wfi_is_idle_for_as_long_as_the_host_says():
    uc, symbols = machine("m", {"main": "c046 30bf c046 c046"})
    profiler, cpu = attach(uc, symbols)
    uc.emu_start(0x1001, 0x1006)
    cpu.resume(cpu.now() + 500)
    uc.emu_start(0x1005, 0x1006)
    assert spent(profiler) == {"main": (1, 3)} and spent(profiler, "<idle>") == {"<idle>": (1, 500)}


def test_mret_ends_an_interrupt_that_pushed_nothing():
    nop, mret = "13000000", "73002030"
    uc, symbols = machine("riscv", {"main": nop * 6, "trap": nop * 2 + mret})
    profiler, cpu = attach(uc, symbols, interrupts={7: "Timer"})
    uc.emu_start(0x1000, 0x1008)
    cpu.interrupt(7, 0x1100, sp=0x8000)
    uc.reg_write(riscv.UC_RISCV_REG_MEPC, 0x1008)
    uc.reg_write(riscv.UC_RISCV_REG_MSTATUS, 3 << 11)
    uc.emu_start(0x1100, 0x1014)
    assert spent(profiler) == {"main": (1, 5)} and spent(profiler, "Timer") == {"trap": (1, 3)}


def test_a_handler_that_returns_on_another_stack_has_changed_the_task():
    loop = "00f07ef8 fce7"  # 1: bl next_routine; b 1b
    swap = "6846 2946 8d46 0546 7047"  # Exchanges sp and r5.
    work = NOP * 3 + "7047"
    uc, symbols = machine("m", {"a": loop, "work_a": work, "b": loop, "work_b": work, "swap": swap})
    profiler, _ = attach(uc, symbols)
    uc.mem_write(0x9000, struct.pack("<8I", *[0] * 6, 0x1200, 1 << 24))
    uc.reg_write(arm.UC_ARM_REG_R5, 0x9000)
    uc.hook_add(UC_HOOK_INTR, unstack, lambda: None)
    uc.emu_start(0x1001, 0, count=20)
    for _ in range(5):
        sp = uc.reg_read(arm.UC_ARM_REG_SP) - 32
        uc.mem_write(sp, struct.pack("<8I", *map(uc.reg_read, STACKED)))
        uc.reg_write(arm.UC_ARM_REG_SP, sp)
        uc.reg_write(arm.UC_ARM_REG_IPSR, 14)
        uc.reg_write(arm.UC_ARM_REG_LR, RETURN_TO_THREAD)
        uc.emu_start(0x1401, 0, count=25)
    assert spent(profiler) == {"a": (1, 20), "a>work_a": (10, 40)}
    assert spent(profiler, "Task 1") == {"b": (1, 20), "b>work_b": (10, 40)}
    assert spent(profiler, "PendSV") == {"swap": (5, 25)}


def test_banks_tell_overlays_apart():
    uc, _ = machine("x86", {"main": "e8fb000000 90", "overlay": "90 c3"})
    symbols = {0x1000: ("main", 6), (1, 0x1100): ("map", 2), (2, 0x1100): ("tune", 2)}
    profiler, cpu = attach(uc, symbols)
    for bank in (1, 2, 2):
        cpu.map_bank(0x1100, 0x1200, bank)
        uc.emu_start(0x1000, 0x1005)
    assert spent(profiler) == {"main": (3, 3), "main>map": (1, 2), "main>tune": (2, 4)}


def test_detaching_from_a_hook():
    uc, symbols = machine("x86", {"main": "b964000000 90 e2fd 90"})
    profiler, cpu = attach(uc, symbols)

    def detach_halfway(uc, *_):
        if uc.reg_read(x86.UC_X86_REG_ECX) == 50:
            cpu.detach()

    uc.hook_add(UC_HOOK_CODE, detach_halfway, begin=0x1005, end=0x1005)
    uc.emu_start(0x1000, 0x1008)
    assert spent(profiler) == {"main": (1, 101)} and uc.reg_read(x86.UC_X86_REG_ECX) == 0


@pytest.mark.parametrize("ours_first", [True, False])
@pytest.mark.parametrize("hook", [UC_HOOK_BLOCK, UC_HOOK_CODE])
def test_a_hook_may_stop_the_run_anywhere(hook, ours_first):
    # movs r0, 0; 1: adds r0, 1; nop; nop; cmp r0, 200; bne 1b
    uc, symbols = machine("m", {"main": "0020 0130 00bf 00bf c828 fad1 00bf"})
    seen = []

    def timer(uc, address, *_):
        seen.append(address)
        if len(seen) % 7 == 0:
            uc.emu_stop()

    def run():
        seen.clear()
        uc.emu_start(0x1001, 0x100C)
        while (pc := uc.reg_read(arm.UC_ARM_REG_PC)) != 0x100C:
            uc.emu_start(pc | 1, 0x100C)
        return list(seen)

    handle = None if ours_first else uc.hook_add(hook, timer)
    profiler, cpu = attach(uc, symbols)
    handle = handle or uc.hook_add(hook, timer)
    attached = run()
    assert spent(profiler) == {"main": (1, 1001)}
    cpu.detach()
    assert run() == attached
    attach(uc, symbols)
    uc.hook_del(handle)
    assert run() == []


@pytest.mark.parametrize("only_there", [True, False])
@pytest.mark.parametrize("after", ["0131 0131", "0131 00bf 0131", "0131 0190 0131"])
def test_a_pc_that_is_set_inside_an_it_block(after, only_there):
    """unicorn goes on for a while. The guest's own count in r1 shows how far."""
    # movs r4, 20; 1: bl f; subs r4, 1; bne 1b.  f: adds r1, 1; it al; add r1, 1; ...; bx lr
    routines = {"main": "1424 00f07df8 013c fbd1 c046", "f": f"0131 e8bf 0131 {after} 7047"}
    uc, symbols = machine("thumb", routines)
    profiler, _ = attach(uc, symbols)

    def skip(uc, address, *_):
        if address == 0x1104:
            return_at_once(uc)

    uc.hook_add(UC_HOOK_CODE, skip, **({"begin": 0x1104, "end": 0x1104} if only_there else {}))
    uc.emu_start(0x1001, 0x100A)
    counted = uc.reg_read(arm.UC_ARM_REG_R1)
    ran_to_the_end = counted == 20 * 4
    others = 1 + (len(after.split()) - 2) + ran_to_the_end
    assert spent(profiler) == {"main": (1, 61), "main>f": (20, counted + 20 * others)}


def test_riscv_wfi_is_idle():
    uc, symbols = machine("riscv", {"main": "13000000 73005010 13000000 13000000"})
    profiler, cpu = attach(uc, symbols)
    uc.emu_start(0x1000, 0x100C)
    cpu.resume(cpu.now() + 500)
    uc.emu_start(0x1008, 0x100C)
    assert spent(profiler) == {"main": (1, 3)} and spent(profiler, "<idle>") == {"<idle>": (1, 500)}


@pytest.mark.parametrize("start", [0x1000, 0x1101])
def test_mips16_is_refused(start):
    uc = unicorn.Uc(unicorn.UC_ARCH_MIPS, unicorn.UC_MODE_MIPS32)
    uc.mem_map(0x1000, 0x1000)
    uc.mem_write(0x1000, struct.pack("<2I", 29 << 26 | 0x1100 >> 2, 0))  # jalx 0x1100; nop
    attach(uc, None)
    with pytest.raises(ValueError, match="MIPS16"):
        uc.emu_start(start, 0x1200)


@pytest.mark.parametrize(
    ("model", "code"),
    [
        (None, "a779 00002000"),  # mov3q
        (None, "71fc 0005"),  # mvz.w #5
        (m68k.UC_CPU_M68K_M68030, "f23c4800 3fff0000 c0000000 00000000"),  # fmove.x #1.5
    ],
)
def test_68000_instructions_that_capstone_measures_wrongly(model, code):
    uc, ran = unicorn.Uc(unicorn.UC_ARCH_M68K, unicorn.UC_MODE_BIG_ENDIAN), []
    if model is not None:
        uc.ctl_set_cpu_model(model)
    uc.mem_map(0x1000, 0x2000)
    uc.mem_write(0x1000, data := bytes.fromhex(code + "7001 7202 6002 4e71 4e71"))
    uc.hook_add(UC_HOOK_CODE, lambda uc, address, *_: ran.append(address))
    profiler, _ = attach(uc, {0x1000: "main"})
    uc.emu_start(0x1000, 0x1000 + len(data))
    assert spent(profiler) == {"main": (1, len(ran))}
