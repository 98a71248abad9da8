"""`guestprof emulate` on bare-metal ELF files."""

import re
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

import formats
from tests.adapters.bare_machine import FIRMWARE, TARGETS, BareMachine, calls
from tests.cli.driver import COMMAND, finish, guestprof, refusal, start
from tests.guests import BARE, build, counted, firmware
from tests.support import posix_only, tool

pytestmark = pytest.mark.usefixtures("in_folder")

X86 = "x86", "x86-64"
HELLO = r"""
#include <stdio.h>
int main(void) {
    char line[20];
    if (fgets(line, sizeof line, stdin)) printf("got %s", line);
    fputs("done\n", stderr);
    return 7;
}
"""
THREAD_LOCAL = """
__thread volatile int first = 2, zero;
__thread volatile long long wide __attribute__((aligned(64))) = 4;
void __stack_chk_fail(void) { for (;;); }
int main(void) { return first + zero + wide + ((long)&wide & 63); }
"""
DEVICES = """
#define STATUS (*(volatile unsigned *)0x40001004)
void send(void) { STATUS = 1; while (!(STATUS & 2)); }
void sleep(void) { for (;;) __asm__ volatile("wfi"); }
void crash(void) { __asm__ volatile("udf 0"); }
void spin(void) { for (volatile int i = 0;; i++); }
float scale(int n) { return n * 1.5f; }
int scaled(int n) { return scale(n); }
void reset(void) { volatile int *sp; __asm__("mov %0, sp" : "=r"(sp)); *sp = 0; STATUS = (int)sp; for (;;); }
__attribute__((section(".vectors"))) void *const vectors[] = {(void *)0x20001000, reset};
"""  # noqa: E501


def emulate(path, *arguments, status=0, **options):
    """The profile, and how the run ended."""
    result = guestprof("emulate", path, *arguments, "-o", "p.guestprof", **options)
    assert result.status == status, result.err
    return formats.load("p.guestprof"), result.err.splitlines()[-2], result


@pytest.mark.parametrize("target", TARGETS)
def test_every_architecture_runs_from_its_entry_or_a_function(target):
    oracle = BareMachine(target, counted(target, "-O1"))
    oracle.run()
    snapshot, ending, _ = emulate(oracle.path)
    assert calls(snapshot) == oracle.counts() and snapshot.unit == "instructions"
    assert ending.endswith("instructions, the program returned 1366") and not snapshot.notices
    snapshot, ending, _ = emulate(oracle.path, "--call", "fib", "--arg", "7")
    assert calls(snapshot) == {"fib": 41} and ending.endswith("fib returned 13")


def test_mips_code_in_the_kernel_segment():
    snapshot, _, _ = emulate(counted("mips", "-O1 -Wl,-Ttext=0x80010000"))
    assert calls(snapshot)["fib"] == 109 and not snapshot.notices


def test_until_and_the_limit():
    path = counted("riscv32", "-O1")
    snapshot, ending, _ = emulate(path, "--until", "tail")
    assert "the program reached tail (0x" in ending and "fib" not in calls(snapshot)
    for limit in (1, 100, 1234):
        snapshot, ending, _ = emulate(path, "--instructions", limit)
        assert snapshot.threads[0].total_time == limit and "--instructions sets" in ending


def test_firmware_goes_on_after_wfi_and_its_device_accesses_are_counted():
    snapshot, ending, _ = emulate(firmware("cortex-m3", "-O2", rounds=4))
    assert calls(snapshot, FIRMWARE)["fib"] == 4 * 67
    assert snapshot.notices == {"device_accesses": 4 * len("round 0 12345678\n")}
    assert "devices (most to 0x40000000), the program waits for ever, in done (" in ending


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("cortex-m3", "--specs=rdimon.specs"),
        ("arm", "--specs=rdimon.specs"),
        ("thumb", "--specs=rdimon.specs"),
        ("riscv32", "--specs=picolibc.specs --oslib=semihost --crt0=semihost"),
    ],
)
def test_semihosting_has_the_console_and_the_exit(target, options):
    _, ending, result = emulate(build(target, HELLO, f"-O1 {options}"), stdin=b"this\n")
    assert result.out + result.err.partition("After")[0] == "got this\ndone\n"
    assert ending.endswith("the program exited with status 7")


def test_semihosting_on_aarch64():
    source = r"""
    static void host(long operation, const void *argument) {
        register long x0 __asm__("x0") = operation;
        register const void *x1 __asm__("x1") = argument;
        __asm__ volatile("hlt 0xf000" : "+r"(x0) : "r"(x1) : "memory");
    }
    void _start(void) { host(4, "hello\n"); host(0x18, (long[]){0x20026, 3}); }
    """
    _, ending, result = emulate(build("aarch64", source, f"-O1 {BARE}"))
    assert result.out == "hello\n" and ending.endswith("exited with status 3")


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (
            [],
            "1 accesses to absent devices (most to 0x40001004), the program waits for ever, in re",
        ),
        (["--call", "send"], "is stuck waiting for the device at 0x40001004, in send ("),
        (["--call", "sleep"], "waits for an interrupt, in sleep ("),
        (["--call", "crash"], "failed with invalid instruction, in crash ("),
        (["--call", "scaled", "--arg", "6"], "scaled returned 9"),
    ],
)
def test_how_a_run_ends(arguments, told):
    link = "-Wl,-e,spin,--section-start=.vectors=0x8000000,-Ttext=0x8000100"
    path = build("cortex-m3", DEVICES, f"-O1 -g {BARE} {link} -mfloat-abi=hard -mfpu=fpv4-sp-d16")
    is_broken = "stuck" in told or "failed" in told
    snapshot, ending, _ = emulate(path, *arguments, status=is_broken)
    assert told in ending and ("run_failed" in snapshot.notices) == is_broken


@pytest.mark.parametrize(
    ("target", "options", "source"),
    [
        ("cortex-m7", "", "volatile double d = 1.5; int main(void) { return d * 4; }"),
        ("68000", "-m68020", "volatile int x = 17; int main(void) { return x % 11; }"),
        (
            "aarch64",
            "-march=armv8.2-a",
            "int n = 5; int main() { return __sync_add_and_fetch(&n, 1); }",
        ),
        (
            "aarch64",
            "-O0 -march=armv8.3-a -mbranch-protection=standard",
            "int six(void) { return 6; } int main(void) { return six(); }",
        ),
        ("arm", "-march=armv8-a", "int n = 6; int main() { return __atomic_load_n(&n, 2); }"),
        *[
            (target, "", 'int main(void) { __asm__("sev; wfe; yield"); return 6; }')
            for target in ("cortex-m3", "arm", "thumb", "aarch64")
        ],
        *[
            (target, options, THREAD_LOCAL)
            for target, options in [
                ("x86", "-fstack-protector-all"),
                ("x86-64", "-fstack-protector-all"),
                ("arm", "-mtp=cp15"),
                ("aarch64", ""),
                ("riscv32", ""),
                ("mips", ""),
            ]
        ],
    ],
)
def test_ordinary_builds_run(target, options, source):
    snapshot, ending, _ = emulate(build(target, source, f"-O2 {BARE} -Wl,-e,main {options}"))
    assert ending.endswith("the program returned 6") and not snapshot.notices


@pytest.mark.parametrize("target", ["x86-64", "cortex-m3", "riscv32", "mips"])
def test_code_may_be_copied_to_ram_and_run_there(target):
    source = """
    __attribute__((noipa, aligned(4))) int triple(int x) { return 3 * x; }
    volatile int copy[8];
    int main(void) {
        for (int i = 0; i < 8; i++) copy[i] = ((volatile int *)((long)triple & ~1))[i];
        return ((int (*)(int))((long)copy | (long)triple & 1))(2) + triple(0);
    }"""
    snapshot, ending, _ = emulate(build(target, source, f"-O2 {BARE} -Wl,-e,main"))
    _, copied, original = sorted(formats.hot_spots(snapshot), key=lambda spot: -spot.total_time)
    assert ending.endswith("returned 6") and copied.self_time == original.self_time


@pytest.mark.parametrize("target", ["x86-64", "x86", "aarch64"])
def test_a_position_independent_program_has_its_own_names(target):
    options = "-O1 -nostdlib -fPIE -static-pie -Wl,-e,run -DDEPTH=9"
    snapshot, ending, _ = emulate(build(target, "counted.c", options))
    assert ending.endswith("returned 1366") and calls(snapshot)["op_mul"] == 5


@pytest.mark.parametrize(("target", "address"), [("arm", 0x8000_0000), ("cortex-m3", 0x6000_0000)])
def test_the_heap_may_lie_high(target, address):
    source = "#include <stdlib.h>\nvoid *volatile p; int main() { return !(p = malloc(1 << 20)); }"
    path = build(target, source, f"--specs=rdimon.specs -Wl,-Ttext-segment={address:#x}")
    assert emulate(path)[1].endswith("exited with status 0")


@pytest.mark.parametrize("target", ["arm", "thumb"])
def test_semihosting_by_hlt_has_arguments_and_a_clock(target):
    source = r"""
    #include <stdio.h>
    #include <time.h>
    int main(int argc, char **argv) {
        clock_t start = clock();
        for (int i = 0; i < 100000; i++) __asm__ volatile("nop");
        printf("%ld|%s|%s|%s|", (long)(clock() - start), argv[1], argv[2], argv[3]);
        return 0;
    }
    """
    path = build(target, source, "-O2 --specs=rdimon-v2m.specs")
    result = emulate(path, "--arg", "a b", "--arg", "", "--arg", 'say "x"', "--hz", 500_000)[2]
    assert result.out == '60|a b||say "x"|'  # The loop has 3 instructions, and a tick is 10 ms.


@pytest.mark.parametrize(
    ("target", "body", "status", "told"),
    [
        ("mips", "for (;;);", 0, "waits for ever, in main"),
        ("68000", "for (;;);", 0, "waits for ever, in main"),
        ("riscv32", 'for (;;) __asm__("nop; nop");', 0, "waits for ever, in main"),
        ("riscv32", "while (!flag);", 1, "stuck waiting in a loop that nothing can end, in main"),
        ("riscv32", 'while (!flag) __asm__("wfi");', 1, "for an interrupt that cannot come"),
        ("riscv32", 'for (;; flag++) __asm__("wfi");', 1, "for an interrupt that cannot come"),
        ("riscv32", "Error_Handler();", 1, "waits for ever, in Error_Handler"),
        ("riscv32", '__asm__("ecall");', 1, "raised an ecall, which nothing here handles, in main"),
        ("arm", '__asm__("svc 1");', 1, "raised an SVC"),
        ("68000", '__asm__("moveq #0,%d0; divu.w %d0,%d1");', 1, "raised a division by zero"),
        ("x86-64", "flag = 1000 / flag;", 1, "raised a divide error"),
        ("x86-64", "for (;;) flag++;", 0, "still running, in main"),
    ],
)
def test_an_end_is_told_from_a_wait_in_vain(target, body, status, told):
    source = f"""volatile int flag; __attribute__((noipa)) void Error_Handler() {{ for (;;); }}
    void main(void) {{ {body} }}"""
    path = build(target, source, f"-O2 {BARE} -Wl,-e,main -lgcc")
    assert told in emulate(path, "--instructions", 20_000_000, status=status)[1]


def test_a_program_that_gives_up_fails_the_gate():
    source = "#include <stdlib.h>\nint main(int n, char **v) { return n > 2 ? abort(), 0 : n - 1; }"
    path = build("cortex-m3", source, "--specs=rdimon.specs")
    emulate(path)
    Path("p.guestprof").rename("good.guestprof")
    for arguments, status, told in (["--arg=x"], 0, "status 1"), (["--arg=x"] * 2, 1, "abort"):
        assert told in emulate(path, *arguments, status=status)[0].notice_examples["run_failed"]
        assert guestprof("diff", "good.guestprof", "p.guestprof", "--fail-over", 1000).status == 1


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_saves_a_guest_that_is_busy_with_devices(name):
    source = """void main(void) {
        volatile int *device = (int *)0x40000000;
        device[1] = '\\n';
        for (int i = 0;; i++) *device = i;
    }"""
    path = build("cortex-m3", source, f"-O2 {BARE} -Wl,-e,main")
    process = start(*COMMAND, "emulate", path, "--uart", "0x40000004", "-o", "p.guestprof")
    assert process.stdout.readline() == "\n"
    process.send_signal(number := getattr(signal, name))
    assert finish(process).status == -number
    snapshot = formats.load("p.guestprof")
    assert snapshot.threads[0].total_time and "run_failed" in snapshot.notices


def test_what_cannot_be_run_is_refused():
    mips16 = build("mips", "int run(void) { return 1; }", f"{BARE} -mips16 -msoft-float -Wl,-e,run")
    assert "MIPS16" in refusal("emulate", mips16)
    path = counted("x86-64", "-O1")
    assert refusal("emulate", path, "--call", "nobody") == "the program has no code named 'nobody'"
    assert "not a whole number" in refusal("emulate", path, "--call", "fib", "--arg", "x")
    assert "--load does not apply" in refusal("emulate", path, "--load", "0")
    assert "under Qiling" in refusal("emulate", firmware("x86-64", "-O2 -pie -fPIE"))
    Path("cut.elf").write_bytes(path.read_bytes()[:100])
    assert refusal("emulate", "cut.elf").startswith("cut.elf: damaged ELF file")


def test_a_missing_extra_is_named():
    with mock.patch.dict(sys.modules):
        for name in [name for name in sys.modules if "bare_metal" in name]:
            del sys.modules[name]
        sys.modules["unicorn"] = None
        assert "pip install 'guestprof[unicorn]'" in refusal("emulate", counted("x86-64", "-O1"))


def test_callgrinds_viewer_lists_a_routine_once_with_its_caller():
    path = build("cortex-m3", "lines.c", f"-O1 -g {BARE} -DROUNDS=1 -Wl,-e,run")
    guestprof("emulate", path, "-o", "p.callgrind")
    options = ["--auto=no", "--threshold=100", "--tree=caller", "p.callgrind"]
    text = subprocess.check_output([tool("callgrind_annotate", "valgrind"), *options], text=True)
    (entry,) = (part for part in text.split("\n\n") if re.search(r"\* .*:crc32$", part, re.M))
    assert re.search(r"< .*lines\.c:run \(1x\)", entry)


def test_code_in_ram_may_be_rewritten_between_calls():
    source = """
    volatile unsigned char code[16], ballast[1 << 22];
    int main(void) {
        int sum = 0;
        for (int n = 1; n <= 3; n++) {
            for (int i = 0; i < sizeof ballast; i += 4096) ballast[i]++;
            code[15]++, code[0] = 0xB8, code[1] = n, code[5] = 0xC3;  /* mov eax, n; ret */
            sum += ((int (*)(void))code)();
        }
        return sum;
    }"""
    assert emulate(build("x86-64", source, f"-O1 {BARE} -Wl,-e,main"))[1].endswith("returned 6")


@pytest.mark.parametrize(
    ("target", "read"),
    [
        *(("riscv32", f"csrr %0, {name}") for name in ("mcycle", "minstret", "cycle", "time")),
        ("riscv64", "rdinstret %0"),
        *(("aarch64", f"mrs %0, {name}_el0") for name in ("cntvct", "cntpct", "pmccntr")),
        *((target, f"{name}; mov %%eax, %k0") for target in X86 for name in ("rdtsc", "rdtscp")),
    ],
)
def test_a_counter_of_cycles_gives_the_guests_own_time(target, read):
    clobbers = '"eax", "ecx", "edx"' if target in X86 else '"memory"'
    prefix = r".option arch, +zicsr\n" if "riscv" in target else ""
    source = f"""
    __attribute__((noipa)) unsigned long now(void) {{
        unsigned long ticks;
        __asm__ volatile("{prefix}{read}" : "=r"(ticks) : : {clobbers});
        return ticks;
    }}
    long run(void) {{ for (unsigned long start = now(); now() - start < 5000;); return now(); }}
    """
    snapshot, ending, _ = emulate(build(target, source, f"{BARE} -O1 -Wl,-e,run"))
    total = snapshot.threads[0].total_time
    assert 5000 < int(ending.split()[-1]) < total < 5060 and not snapshot.notices


def test_a_risc_v_sets_its_counter_and_waits_for_the_high_half():
    source = r"""
    __asm__(".option arch, +zicsr\n .globl run\n run: li a0, -5000\n csrw mcycle, a0\n"
            "csrwi mcountinhibit, 0\n 1: csrr a0, mcycleh\n beqz a0, 1b\n ret");
    """
    snapshot, ending, _ = emulate(build("riscv32", source, f"{BARE} -Wl,-e,run"))
    assert ending.endswith("returned 1") and 5000 <= snapshot.threads[0].total_time < 5010


def test_a_risc_v_that_waits_for_its_timer_is_told_that_none_can_come():
    source = r"""
    __asm__(".option arch, +zicsr\n .globl run\n run: li a0, 0x80\n csrw mie, a0\n"
            "csrsi mstatus, 8\n 1: bnez a0, 1b\n ret");
    """
    ending = emulate(build("riscv32", source, f"{BARE} -Wl,-e,run"), status=1)[1]
    assert "is stuck waiting for an interrupt that cannot come" in ending


@pytest.mark.parametrize("target", ["riscv32", "aarch64", "cortex-m3"])
def test_a_device_has_its_hint_when_the_function_returns_right_after_the_wait(target):
    source = "void run(void) { while (!(*(volatile unsigned *)0x40000000 & 4)); }"
    ending = emulate(build(target, source, f"{BARE} -O2 -Wl,-e,run"), status=1)[1]
    assert ending.endswith("try --device 0x40000000=0x4")
