"""`guestprof emulate` on bare-metal ELF files."""

import sys
from pathlib import Path
from unittest import mock

import pytest

import formats
from tests.adapters.bare_machine import FIRMWARE, BareMachine, calls
from tests.cli.driver import guestprof, refusal
from tests.engines import native_only
from tests.guests import BARE, COMPILERS, build, counted, firmware

pytestmark = pytest.mark.usefixtures("in_folder")

HELLO = r"""
#include <stdio.h>
int main(void) {
    char line[20];
    if (fgets(line, sizeof line, stdin)) printf("got %s", line);
    fputs("done\n", stderr);
    return 7;
}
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


def emulate(path, *arguments, **options):
    """The profile, and how the run ended."""
    result = guestprof("emulate", path, *arguments, "-o", "p.guestprof", **options)
    assert result.status == 0, result.err
    return formats.load("p.guestprof"), result.err.splitlines()[-2], result


@pytest.mark.parametrize("target", COMPILERS)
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


@native_only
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
    with mock.patch("tracer.emulators.bare_metal.memory._PATIENCE", 500):
        assert told in emulate(path, *arguments)[1]


def test_what_cannot_be_run_is_refused():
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
        assert "pip install '.[unicorn]'" in refusal("emulate", counted("x86-64", "-O1"))
