"""`guestprof emulate` on firmware that uses a Cortex-M's exceptions, timers and devices."""

import re
import subprocess
from unittest import mock

import pytest

import formats
from tests.adapters.bare_machine import calls
from tests.cli.driver import refusal
from tests.cli.test_emulate_elf import emulate
from tests.guests import build, cortex_m
from tests.support import figures, tool

pytestmark = pytest.mark.usefixtures("in_folder")


def program(body, handlers="", target="cortex-m3"):
    """`body` is that of `work`. `handlers` may define `fault`, `svcall` and `systick`."""
    source = f"""
    #include "board.h"
    volatile unsigned n;
    void fault(void) __attribute__((weak)), svcall(void) __attribute__((weak));
    void systick(void) __attribute__((weak));
    {handlers}
    KEEP void work(void) {{ {body} }}
    void reset(void) {{ work(); EXIT(); }}
    __attribute__((section(".vectors"), used)) void *const vectors[] = {{
        STACK_TOP, reset, [3] = fault, [11] = svcall, [15] = systick}};
    """
    return cortex_m(target, source)


def shown(result):
    return {name: int(value, 16) for name, value in map(str.split, result.out.splitlines())}


@pytest.mark.parametrize(("target", "board"), [("cortex-m3", "an385"), ("cortex-m4f", "an386")])
def test_a_guest_sees_the_same_exceptions_as_under_qemu(target, board, tmp_path):
    path = cortex_m(target, "exceptions.c")
    options = f"-M mps2-{board} -display none -icount 4 -chardev file,id=out,path=qemu.txt"
    options += " -semihosting-config enable=on,chardev=out"
    command = [tool("qemu-system-arm", "qemu-system-arm"), *options.split(), "-kernel", path]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=60)
    expected = (tmp_path / "qemu.txt").read_text()
    snapshot, _, result = emulate(path)
    assert result.out == expected and not snapshot.notices
    entered = {thread.name: thread.frames[0].calls for thread in snapshot.threads}
    for name, number in ("NMI", 2), ("HardFault", 3), ("UsageFault", 6), ("IRQ 1", 17):
        assert entered[name] == expected.count(f"enter {number:08x}") > 0


@pytest.mark.parametrize("period", [173, 1000])
@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m3", "cortex-m4f", "cortex-m33"])
def test_each_task_has_the_tree_of_a_run_with_no_interrupts(target, period):
    (alone, _, quiet), (snapshot, _, result) = (
        emulate(
            cortex_m(target, "tasks.c", f"-fno-optimize-sibling-calls -DROUNDS=12 -DPERIOD={each}")
        )
        for each in (0, period)
    )
    counts, threads = shown(result), {thread.name: thread for thread in snapshot.threads}
    assert threads.keys() == {"Main", "SVCall", "task_a", "task_b", "SysTick", "PendSV"}
    own = {name: counts[name] for name in ("fib", "mix", "scale", "systick", "pick")}
    assert calls(snapshot, own) == own and counts["pick"] > 20 and not snapshot.notices
    assert all(counts[name] == shown(quiet)[name] for name in ("result_a", "result_b"))

    def below(name, thread):
        rows = figures(thread).items()
        return {path.partition(name)[2]: row for path, row in rows if name in path}

    for task in "ab":
        work = below(f"work_{task}", threads[f"task_{task}"])
        assert work == below(f"work_{task}", alone.threads[0]) and len(work) > 2


def test_a_freertos_task_has_the_name_in_its_control_block():
    source = r"""
    #include "board.h"
    struct item { unsigned value; void *next, *previous, *owner, *list; };
    struct { void *top; struct item state, event; unsigned priority; void *stack; char name[8]; }
        tcb, *pxCurrentTCB;
    unsigned stack[64];
    KEEP void blink(void) { EXIT(); }
    void reset(void) {
        pxCurrentTCB = tcb.state.owner = tcb.event.owner = &tcb;
        tcb.name[0] = 'L', tcb.name[1] = 'E', tcb.name[2] = 'D';
        __asm__ volatile("msr psp, %0\n msr control, %1\n isb\n bx %2"
                         : : "r"(stack + 64), "r"(2), "r"(blink) : "memory");
    }
    __attribute__((section(".vectors"), used)) void *const vectors[] = {STACK_TOP, reset};
    """
    snapshot = emulate(cortex_m("cortex-m0", source))[0]
    trees = {thread.name: list(figures(thread)) for thread in snapshot.threads}
    assert trees["Main"] == ["reset"] and "<outside>>blink>host" in trees["LED"]


THREADX = "unsigned block[11] = {0x54485244, [10] = NAME}, *_tx_thread_current_ptr = block;"
RTX = "unsigned block[2] = {0x02F1, NAME}, *osRtxInfo[6] = {[5] = block};"


@pytest.mark.parametrize(
    ("kernel", "given", "expected"),
    [
        (THREADX, '"LED"', "LED"),
        (RTX, '"LED"', "LED"),
        (RTX, "0", "blink"),
        (RTX, "0x70000000", "blink"),
    ],
)
def test_a_threadx_or_rtx_task_is_not_named_by_the_kernels_own_entry(kernel, given, expected):
    source = rf"""
    #include "board.h"
    #define NAME (unsigned){given}
    {kernel}
    unsigned stack[64];
    KEEP void blink(void) {{ EXIT(); }}
    KEEP void osThreadEntry(void *argument, void (*task)(void)) {{ task(); }}
    void reset(void) {{
        __asm__ volatile("msr psp, %0\n msr control, %1\n isb\n mov r1, %2\n bx %3" : :
                         "r"(stack + 64), "r"(2), "r"(blink), "r"(osThreadEntry) : "r1", "memory");
    }}
    __attribute__((section(".vectors"), used)) void *const vectors[] = {{STACK_TOP, reset}};
    """
    snapshot = emulate(cortex_m("cortex-m3", source))[0]
    assert {thread.name for thread in snapshot.threads} == {"Main", expected}


@pytest.mark.parametrize("wait", ["wfi", "sev; wfe; wfe"])
def test_sleep_is_idle_until_the_next_tick(wait):
    body = f'SYST_RVR = 9999; SYST_CSR = 7; while (n < 20) ASM("{wait}");'
    snapshot = emulate(program(body, "void systick(void) { n++; }"))[0]
    times = {thread.name: thread.total_time for thread in snapshot.threads}
    assert 0 < sum(times.values()) - 200_000 < 50 and times["<idle>"] > 199_000


def test_the_cycle_counter_and_the_itm():
    body = """
    REG(0xE000EDFC) |= 1 << 24, REG(0xE0001000) |= 1;
    unsigned start = cycles();
    for (int i = 0; i < 1000; i++) ASM("nop");
    show("cycles", cycles() - start);
    while (!REG(0xE0000000));
    *(volatile char *)0xE0000000 = 'x', REG(0xE0000004) = 'n', REG(0xE0000000) = 0x0A373120;
    """
    result = emulate(program(body, "KEEP unsigned cycles(void) { return REG(0xE0001004); }"))[2]
    assert 3000 < shown(result)["cycles"] < 3010 and shown(result)["x"] == 0x17


STAYS = "void fault(void) { for (;;); }"


@pytest.mark.parametrize(
    ("body", "handlers", "told"),
    [
        ('ASM("udf 1");', STAYS, r"HardFault \(an escalated UsageFault\): .* instruction, in work"),
        ('ASM("udf 1");', "void fault(void) { REG(0xE000ED0C) = 0x05FA0004; }", "took a HardFault"),
        ('ASM("udf 1");', 'void fault(void) { ASM("udf 2"); }', "took a HardFault.* in work"),
        ("((void (*)(void))n)(); n++;", STAYS, "without the Thumb bit, in work"),
        ("((void (*)(void))0x40000001)(); n++;", "", r"MemManage\).* no code, in work"),
        ('ASM("bkpt 1");', STAYS, "HardFault: it failed with a breakpoint, in work"),
        ('ASM("svc 0");', "", "took SVCall, for which its vector table has no handler"),
        ('ASM("svc 0");', "void svcall(void) { for (;;); }", "stuck in its handler of SVCall"),
    ],
)
def test_a_fault_is_named_with_where_it_arose(body, handlers, told):
    snapshot, ending, _ = emulate(program(body, handlers), status=1)
    assert re.search(told, ending) and re.search(told, snapshot.notice_examples["run_failed"])


TICKS = "SYST_RVR = 999; SYST_CSR = 7;"


@pytest.mark.parametrize(
    ("body", "flags"),
    [
        ("while (!(REG(0x40023800) & 1 << 17));", "0x40023800=0x20000"),
        ("while ((REG(0x40023808) & 12) != 12) REG(0x40003000) = 0xAAAA;", "0x40023808=0xc"),
        (
            "while (!(REG(0x40000010) & 2) || !(REG(0x40000020) & 64));",
            "0x40000010=0x2 --device 0x40000020=0x40",
        ),
        (TICKS + "while (!(*(volatile char *)0x40000011 & 8));", "0x40000011=0x8"),
        ("while (!(REG(0x40000010) & 4)) n++;", "0x40000010=0x4"),
    ],
)
def test_a_wait_names_the_device_value_that_ends_it(body, flags):
    path = program(body, "void systick(void) { n++; }")
    with mock.patch("tracer.emulators.bare_metal.waits._PATIENCE", 4096):
        ending = emulate(path, status=1)[1]
    assert ", in work (" in ending and ending.endswith(f"; try --device {flags}")
    assert emulate(path, "--device", *flags.split())[1].endswith("exited with status 0")


def test_a_wait_for_a_timer_is_stuck_only_if_that_stands():
    wait = "while (REG(0xE0001004) < 30000);"
    assert "stuck waiting in a loop" in emulate(program(wait), status=1)[1]
    assert emulate(program("REG(0xE0001000) = 1;" + wait))[1].endswith("status 0")


def test_a_wait_with_a_timeout_goes_on():
    body = "for (int i = 0; i < 5000 && !REG(0x40000010); i++);"
    assert emulate(program(body))[0].notices == {"device_accesses": 5000}


def test_devices_and_uarts_may_be_where_ram_would():
    body = """show("half", *(volatile unsigned short *)0x1FFF7A22);
    REG(0x10000000) = 0x100 + 'a', *(volatile char *)0x40004000 = ' ', REG(0x10000000) = '5';"""
    flags = "--device 0x1FFF7A20=0x04001234 --uart 0x10000000 --uart 0x40004000"
    snapshot, _, result = emulate(path := program(body), *flags.split())
    assert shown(result) == {"half": 0x400, "a": 5} and not snapshot.notices
    assert "a page of the program's" in refusal("emulate", path, "--uart", "0x20000000")
    assert "is not ADDRESS=VALUE" in refusal("emulate", path, "--device", "0x40000000")


def test_the_limit_is_exact_and_says_where_the_guest_was():
    path = program(TICKS + "for (;;);", "void systick(void) { n++; }")
    snapshot, ending, _ = emulate(path, "--instructions", 20_500)
    assert sum(spot.self_time for spot in formats.hot_spots(snapshot)) == 20_500
    assert calls(snapshot)["systick"] == 20 and "for its next interrupt, in work (" in ending


def test_the_vector_table_may_lie_above_an_itcm(tmp_path):
    source = """volatile int v;
    __attribute__((noinline, section(".itcm"))) void fast(void) { v++; }
    void start(void) { fast(); for (;;); }
    __attribute__((section(".first"), used)) void *const table[] = {(void *)0x20010000, start};"""
    (script := tmp_path / "itcm.ld").write_text("""SECTIONS {
        .text 0x8000000 : { KEEP(*(.first)) *(.text*) } .itcm 0 : AT(0x8001000) { *(.itcm) }
        .bss 0x20000000 : { *(.bss*) } }""")
    snapshot = emulate(build("cortex-m7", source, f"-O1 -nostdlib -T{script}"))[0]
    assert calls(snapshot, ["start", "fast"]) == {"start": 1, "fast": 1}
