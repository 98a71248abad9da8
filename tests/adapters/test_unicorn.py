"""The unicorn adapter, on C programs that count their own calls."""

import itertools
import struct
import threading
from collections import Counter

import pytest
import unicorn
from unicorn import arm_const as arm

import formats
import tracer
from tests.adapters.bare_machine import EXIT, FIRMWARE, TARGETS, BareMachine, calls
from tests.guests import counted, firmware
from tests.support import figures, paths

NO_TAIL_CALLS = "-O2 -fno-inline -fno-optimize-sibling-calls"
SYSTICK, RETURN_TO_THREAD, EXCEPTION_EXIT = 15, 0xFFFF_FFF9, 8
STACKED = [getattr(arm, f"UC_ARM_REG_{name}") for name in "R0 R1 R2 R3 R12 LR PC XPSR".split()]  # noqa: SIM905


def count_instructions(machine):
    executed = Counter()
    machine.uc.hook_add(unicorn.UC_HOOK_CODE, lambda uc, address, *_: executed.update([address]))
    return executed


def total(snapshot):
    return sum(thread.total_time for thread in snapshot.threads)


@pytest.mark.parametrize("options", ["-O1", NO_TAIL_CALLS])
@pytest.mark.parametrize("target", TARGETS)
def test_call_counts_equal_the_programs_own(target, options):
    machine = BareMachine(target, counted(target, options))
    profiler, _ = machine.attach()
    machine.run()
    machine.run()
    snapshot = profiler.snapshot()
    assert calls(snapshot) == machine.counts() and not snapshot.notices
    assert paths(snapshot.threads[0])["<outside>>run>escape>leaf"].calls == 6


@pytest.mark.parametrize("target", ["x86-64", "armv4t", "thumb", "aarch64", "riscv32", "mipsel"])
def test_a_tail_call_to_another_function_counts_once(target):
    machine = BareMachine(target, counted(target, "-O2"))
    profiler, _ = machine.attach()
    machine.run()
    snapshot = profiler.snapshot()
    for name in ("leaf", "tail", "is_even", "is_odd"):
        assert calls(snapshot)[name] == machine.counts()[name]
    # For ARMv4T only is_even jumps, and then to the entry of its own caller.
    assert (paths(snapshot.threads[0])["<outside>>run>is_even"].calls > 1) == (target != "armv4t")


@pytest.mark.parametrize("slice_length", [0, 37])
@pytest.mark.parametrize("target", ["x86-64", "arm", "cortex-m0", "riscv64", "mips", "68000"])
def test_the_clock_is_instructions_however_the_run_is_cut_up(target, slice_length):
    oracle, machine = (BareMachine(target, counted(target, "-O1")) for _ in range(2))
    executed = count_instructions(oracle)
    oracle.run()
    profiler, _ = machine.attach()
    machine.run(slice_length)
    assert calls(profiler.snapshot()) == machine.counts()
    assert total(profiler.snapshot()) == executed.total()


@pytest.mark.parametrize("target", ["x86-64", "thumb"])
def test_attaching_late_without_symbols_and_detaching(target):
    machine = BareMachine(target, counted(target, "-O1"))
    machine.run()
    first, attributes = machine.counts(), set(vars(machine.uc))
    profiler, cpu = machine.attach(symbols=False)
    machine.run()
    second = {name: count - first[name] for name, count in machine.counts().items()}
    cpu.detach()
    machine.run()
    assert calls(formats.rename(profiler.snapshot(), tracer.Symbols.load(machine.path))) == second
    assert vars(machine.uc).keys() == attributes


@pytest.mark.parametrize("target", ["x86-64", "cortex-m3"])
def test_attaching_in_mid_run_names_the_running_routine(target):
    machine = BareMachine(target, counted(target, "-O1"))
    uc, symbols = machine.uc, tracer.Symbols.load(machine.path)
    machine.prepare()
    uc.emu_start(machine.entry, EXIT, count=1500)
    assert symbols.routine_at(uc.reg_read(machine.pc)).name == "fib"
    before = machine.counts()["fib"]
    profiler, _ = machine.attach()
    uc.emu_start(uc.reg_read(machine.pc) | machine.thumb, EXIT)
    snapshot = profiler.snapshot()
    assert paths(snapshot.threads[0])["<outside>"].self_time == 0 and not snapshot.notices
    assert calls(snapshot).keys() == {"fib", "run"} and calls(snapshot)["run"] == 0
    assert abs(calls(snapshot)["fib"] - (machine.counts()["fib"] - before)) <= 1


@pytest.mark.parametrize("options", ["-O2", "-Os", "-Os -msave-restore"])
def test_riscv_firmware(options):
    machine = BareMachine("riscv32", firmware("riscv32", options))
    profiler, _ = machine.attach()
    machine.run()
    snapshot = profiler.snapshot()
    assert calls(snapshot, FIRMWARE) == machine.counts() and not snapshot.notices


def by_saved_context(machine, cpu, report):
    uc, handler = machine.uc, machine.at["SysTick_Handler"]
    context = uc.context_save()
    if report:
        cpu.interrupt(SYSTICK, handler)
    uc.reg_write(arm.UC_ARM_REG_SP, uc.reg_read(arm.UC_ARM_REG_SP) - 32)
    uc.reg_write(arm.UC_ARM_REG_XPSR, 1 << 24)
    uc.reg_write(arm.UC_ARM_REG_LR, EXIT | 1)
    uc.emu_start(handler, EXIT)
    if report:
        cpu.end_interrupt()
    uc.context_restore(context)


def by_stacking(machine, cpu, report):
    uc, handler = machine.uc, machine.at["SysTick_Handler"]
    if uc.reg_read(arm.UC_ARM_REG_IPSR):
        return
    sp = uc.reg_read(arm.UC_ARM_REG_SP) - 32
    if report:
        cpu.interrupt(SYSTICK, handler)
    uc.mem_write(sp, struct.pack("<8I", *map(uc.reg_read, STACKED)))
    uc.reg_write(arm.UC_ARM_REG_SP, sp)
    uc.reg_write(arm.UC_ARM_REG_XPSR, 1 << 24 | SYSTICK)
    uc.reg_write(arm.UC_ARM_REG_LR, RETURN_TO_THREAD)
    uc.reg_write(arm.UC_ARM_REG_PC, handler)


def unstack(uc, number, on_return):
    assert number == EXCEPTION_EXIT
    on_return()
    sp = uc.reg_read(arm.UC_ARM_REG_SP)
    for register, value in zip(STACKED, struct.unpack("<8I", uc.mem_read(sp, 32)), strict=True):
        uc.reg_write(register, value | (register == arm.UC_ARM_REG_PC))
    uc.reg_write(arm.UC_ARM_REG_SP, sp + 32)


@pytest.mark.parametrize("raise_systick", [by_saved_context, by_stacking])
@pytest.mark.parametrize(
    ("target", "options", "report"),
    [
        ("cortex-m3", "-O2", True),
        ("cortex-m3", "-Os", False),
        ("cortex-m0", "-Os", True),
    ],
)
def test_cortex_m_firmware_with_systick(target, options, raise_systick, report):
    quiet, machine = (BareMachine(target, firmware(target, options)) for _ in range(2))
    (alone, _), (profiler, cpu) = quiet.attach(), machine.attach()
    on_return = cpu.end_interrupt if report else lambda: None
    machine.uc.hook_add(unicorn.UC_HOOK_INTR, unstack, on_return)
    quiet.run()
    machine.run(97, lambda: raise_systick(machine, cpu, report))
    snapshot, counts = profiler.snapshot(), machine.counts()
    assert calls(snapshot, FIRMWARE) == counts and counts["SysTick_Handler"] > 500
    assert not snapshot.notices
    threads = {thread.name: thread for thread in snapshot.threads}
    assert threads["<idle>"].frames[0].calls == 1
    if report or raise_systick is by_stacking:
        with_ticks, without = figures(threads["Main"]), figures(alone.snapshot().threads[0])
        work = [path for path in without if "one_round>" in path and "printf" not in path]
        assert len(work) > 20 and all(with_ticks[path] == without[path] for path in work)
        assert threads["SysTick"].frames[0].calls == counts["SysTick_Handler"]


@pytest.mark.parametrize("raise_systick", [by_saved_context, by_stacking])
def test_systick_from_inside_a_hook_and_without_symbols(raise_systick):
    machine, blocks = BareMachine("cortex-m0", firmware("cortex-m0", "-Os")), itertools.count(1)

    def now_and_then(uc, address, *_):
        if next(blocks) % 211 == 0:
            raise_systick(machine, None, report=False)
            if raise_systick is by_saved_context:
                uc.reg_write(arm.UC_ARM_REG_PC, address | 1)

    machine.uc.hook_add(unicorn.UC_HOOK_BLOCK, now_and_then)
    machine.uc.hook_add(unicorn.UC_HOOK_INTR, unstack, lambda: None)
    profiler, _ = machine.attach(symbols=False)
    machine.run()
    named = formats.rename(profiler.snapshot(), tracer.Symbols.load(machine.path))
    assert calls(named, FIRMWARE) == machine.counts() and machine.counts()["SysTick_Handler"] > 50


def test_a_snapshot_from_a_hook_is_up_to_date():
    machine = BareMachine("x86-64", counted("x86-64", "-O1", depth=4))
    profiler, _ = machine.attach()
    totals = []
    machine.uc.hook_add(unicorn.UC_HOOK_CODE, lambda *_: totals.append(total(profiler.snapshot())))
    machine.run()
    assert totals == list(range(len(totals))) and total(profiler.snapshot()) == len(totals)
    assert calls(profiler.snapshot()) == machine.counts()


def test_a_snapshot_from_another_thread_is_up_to_date():
    machine = BareMachine("x86-64", counted("x86-64", "-O1"))
    profiler, _ = machine.attach()
    seen = []

    def look(*_):
        reader = threading.Thread(target=lambda: seen.append(calls(profiler.snapshot())["fib"]))
        reader.start()
        reader.join()

    machine.uc.hook_add(unicorn.UC_HOOK_CODE, look, begin=machine.at["fib"], end=machine.at["fib"])
    machine.run()
    assert seen == list(range(1, machine.counts()["fib"] + 1))


def test_snapshots_race_with_a_run():
    depth = 24
    machine = BareMachine("x86-64", counted("x86-64", "-O1", depth))
    profiler, _ = machine.attach()
    runner, totals = threading.Thread(target=machine.run), []
    runner.start()
    while runner.is_alive():
        totals.append(total(profiler.snapshot()))
    assert totals == sorted(totals) and not profiler.snapshot().notices
    assert calls(profiler.snapshot()) == machine.counts()


def test_on_the_wall_clock_frames_get_host_time():
    machine, profiler = BareMachine("arm", counted("arm", "-O1")), tracer.Profiler()
    tracer.adapters.unicorn.attach(machine.uc, profiler, tracer.Symbols.load(machine.path))
    machine.run()
    snapshot = profiler.snapshot()
    assert calls(snapshot) == machine.counts() and snapshot.unit == "ns"
    assert paths(snapshot.threads[0])["<outside>>run>fib"].total_time > 0


def test_symbols_that_match_nothing_give_a_notice_until_one_does(profiler):
    machine = BareMachine("x86-64", counted("x86-64", "-O1"))
    tracer.adapters.unicorn.attach(machine.uc, profiler, {0x1000: ("stub", 1)})
    machine.run()
    assert profiler.snapshot().notices["symbols_unmatched"] > 20
    assert profiler.snapshot().unit == "cycles"
    machine.uc.mem_write(0x1000, b"\x90")
    machine.uc.emu_start(0x1000, 0x1001)
    assert "symbols_unmatched" not in profiler.snapshot().notices


def test_another_architecture_is_refused(profiler):
    uc = unicorn.Uc(unicorn.UC_ARCH_PPC, unicorn.UC_MODE_PPC32 | unicorn.UC_MODE_BIG_ENDIAN)
    with pytest.raises(ValueError, match="x86-64"):
        tracer.adapters.unicorn.attach(uc, profiler)
