"""Whole machines under QEMU's system mode. With -icount, their timers are the same in each run."""

import subprocess

import pytest

import formats
from tests.guests import BARE, build, cortex_m
from tests.qemu.running import calls, command, fib_calls, profile
from tests.support import FIXTURES, library, paths
from tracer.cli import main

QUIET = "-display", "none", "-monitor", "none", "-icount", "shift=0,sleep=off"
MPS2 = "-M", "mps2-an385", *QUIET, "-semihosting", "-kernel"
VIRT = "-M", "virt", *QUIET, "-serial", "stdio", "-bios", "none", "-kernel"


def riscv(target, source):
    layout = "-Wl,--section-start=.init=0x80000000,-Ttext=0x80000100 -mcmodel=medany -mno-relax"
    flags = f"{BARE} -O1 -march=rv{target[-2:]}imac_zicsr {layout}"
    return build(target, source, flags)


def printed(done):
    rows = (line.split() for line in done.stderr.splitlines())
    return {row[0]: int(row[1], 16) for row in rows if len(row) == 2}


def by_thread(snapshot):
    return {thread.name: calls(thread) for thread in snapshot.threads}


def test_each_task_and_each_interrupt_of_a_cortex_m_has_its_tree(tmp_path):
    firmware = cortex_m("cortex-m3", "tasks.c", "-DROUNDS=100 -DPERIOD=50 -O1")
    snapshot, done = profile(tmp_path, "system-arm", *MPS2, firmware)
    own, found = printed(done), by_thread(snapshot)
    assert set(found) == {"Main", "SVCall", "SysTick", "PendSV", "Task 1", "Task 2"}
    assert (found["Task 1"]["fib"], found["Task 1"]["mix"]) == (own["fib"], 0)
    assert (found["Task 2"]["fib"], found["Task 2"]["mix"]) == (0, own["mix"])
    assert found["SysTick"]["systick"] == own["systick"] > 100
    assert found["PendSV"]["pick"] == own["pick"]
    library("unicorn")
    assert main(["emulate", str(firmware), "-o", f"{tmp_path}/e.guestprof"]) == 0
    ours, theirs = (
        [peak.bytes for peak in formats.stack_peaks(each)]
        for each in (snapshot, formats.load(tmp_path / "e.guestprof"))
    )
    assert ours == theirs
    assert not snapshot.notices


def test_two_tasks_that_wait_at_one_address_are_told_apart(tmp_path):
    source = (FIXTURES / "cortex_m/tasks.c").read_text()
    source = source.replace("work_a(), finish(0)", "fib(12), finish(0)")
    source = source.replace("work_b(), finish(1)", "fib(13), finish(1)")
    source = source.replace("counts[FIB]++;", "ICSR = PENDSVSET; BARRIER();")
    firmware = cortex_m("cortex-m3", source, "-DROUNDS=1 -DPERIOD=1000000 -O1")
    found = by_thread(profile(tmp_path, "system-arm", *MPS2, firmware)[0])
    assert (found["Task 1"]["fib"], found["Task 2"]["fib"]) == (fib_calls(12), fib_calls(13))


def test_tasks_that_share_their_code_and_use_no_stack_are_told_apart(tmp_path):
    source = (FIXTURES / "cortex_m/tasks.c").read_text()
    loop = "static KEEP void churn(int n) { while (n--) mix(n); }\nKEEP void task_a"
    source = source.replace("KEEP void task_a", loop).replace(
        "work_a(), finish", "churn(900), finish"
    )
    source = source.replace("work_b(), finish", "churn(1100), finish")
    firmware = cortex_m("cortex-m3", source, "-DROUNDS=1 -DPERIOD=50 -O1")
    snapshot, _ = profile(tmp_path, "system-arm", *MPS2, firmware)
    found = by_thread(snapshot)
    assert (found["Task 1"]["mix"], found["Task 2"]["mix"], snapshot.notices) == (900, 1100, {})
    assert found["PendSV"]["pick"] > 20


@pytest.mark.parametrize("target", ["riscv32", "riscv64"])
def test_a_timer_interrupts_a_risc_v(target, tmp_path):
    firmware = riscv(target, "riscv_timer.c")
    snapshot, done = profile(tmp_path, f"system-{target}", *VIRT, firmware)
    found = by_thread(snapshot)
    assert found["on_timer"]["rearm"] == int(done.stdout, 16) > 50
    assert (found["Main"]["fib"], found["Main"]["rearm"]) == (fib_calls(20), 1)
    hits = {row.site.instruction: row.hits for row in snapshot.threads[0].sites}
    assert hits["wfi"] == hits["csrci mstatus, 8"] == 1
    assert max(path.count("fib") for path in paths(snapshot.threads[0])) == 20


def test_quitting_from_the_monitor_keeps_the_profile(tmp_path):
    line = command(
        tmp_path, "system-arm", *MPS2[:4], "-monitor", "stdio", "-semihosting", "-kernel"
    )
    source = """#include "board.h"
        void reset(void) { show("ready", 1); for (;;) ASM("wfi"); }
        __attribute__((section(".vectors"), used)) void *const vectors[] = {STACK_TOP, reset};"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*line, cortex_m("cortex-m3", source)], **pipes) as process:
        assert any(b"ready" in each for each in process.stderr)
        process.stdin.write(b"quit\n")
        process.stdin.flush()
        assert process.wait(60) == 0
    assert calls(*formats.load(tmp_path / "run.guestprof").threads)["host"] == 2


def test_each_cpu_has_its_tree_and_takes_its_own_interrupts(tmp_path):
    words = "-smp", "2", *VIRT, riscv("riscv64", "riscv_harts.c")
    snapshot, done = profile(tmp_path, "system-riscv64", *words)
    found = by_thread(snapshot)
    assert (found["Main"]["fib"], found["CPU 1"]["fib"]) == (fib_calls(20), fib_calls(21))
    assert found["on_timer"]["rearm"] == int(done.stdout, 16) > 50
    depths = {each.name: max(p.count("fib") for p in paths(each)) for each in snapshot.threads}
    assert (depths["Main"], depths["CPU 1"], snapshot.notices) == (20, 21, {})


def test_under_an_mmu_the_figures_are_flat_and_none_is_lost(tmp_path):
    source = (FIXTURES / "riscv_timer.c").read_text().replace("REG(0x2004004) = 0, rearm();", "")
    source = source.replace("csrsi mstatus, 8", "nop").replace("wfi", "nop")
    off, on = r'__asm__("li t1, 0\n csrw satp, t1" ::: "t1");', '__asm__("csrw satp, tp");'
    with_mmu = source.replace("fib(20);", f"{off} fib(9); {on} fib(20);")
    flat, tree = (
        profile(tmp_path, "system-riscv32", *VIRT, riscv("riscv32", text))[0]
        for text in (with_mmu, with_mmu.replace("satp", "mscratch"))
    )
    found = by_thread(flat)
    assert (found["Main"]["fib"], found["Main, flat"]["fib"]) == (fib_calls(9), fib_calls(20))
    assert set(paths(flat.threads[1])) == {"<outside>", "<outside>>run", "<outside>>fib"}
    assert flat.notice_examples == {"calls_unfollowed": "the guest set up an MMU"}
    ours, theirs = ({r.location: r.self_time for r in formats.hot_spots(s)} for s in (flat, tree))
    assert ours == theirs


def test_a_handler_that_leaves_by_a_plain_return_gives_no_false_tree(tmp_path):
    source = (FIXTURES / "riscv_timer.c").read_text().replace('"wfi', '"nop')
    leave = r'__asm__("csrr ra, mepc\n csrci mstatus, 8\n ret");'
    source = source.replace("interrupt, aligned", "naked, aligned").replace(
        "ticks++, rearm();", leave
    )
    source = source.replace("fib(20);", '__asm__ volatile("wfi" ::: "ra"); fib(20);')
    snapshot, _ = profile(tmp_path, "system-riscv32", *VIRT, riscv("riscv32", source))
    found = by_thread(snapshot)
    assert {name: each["fib"] for name, each in found.items() if each["fib"]} == {
        "Main, flat": fib_calls(20)
    }
    assert "plain return" in snapshot.notice_examples["calls_unfollowed"]


def test_a_machine_whose_interrupts_are_not_followed_is_flat(tmp_path):
    source = r"""__attribute__((noipa))
        int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        void run(void) { fib(15); __asm__("movz x0, 0x8400, lsl 16\n movk x0, 8\n hvc 0"); }
        __asm__(".global go\n go: mov x0, 0x41000000\n mov sp, x0\n b run");"""
    kernel = build("aarch64", source, f"{BARE} -O1 -Wl,-e,go,-Ttext=0x40200000,-N")
    words = "-M", "virt", "-cpu", "cortex-a53", "-nic", "none", *QUIET, "-kernel", kernel
    snapshot, _ = profile(tmp_path, "system-aarch64", *words)
    assert paths(snapshot.threads[0])["<outside>>fib"].calls == fib_calls(15)
    assert max(snapshot.threads[0].depths) == 2
