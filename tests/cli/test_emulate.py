"""`guestprof emulate`, with cc65's own sim65 as the oracle for its programs."""

import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import formats
from tests.cli.driver import COMMAND, finish, guestprof, refusal, start
from tests.support import FIXTURES, figures, tool

pytestmark = pytest.mark.usefixtures("in_folder")

ECHO = r"""
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
    char line[40];
    int i;
    for (i = 0; i < argc; ++i) printf("%d=%s\n", i, argv[i]);
    printf("%d %d\n", argv[argc] == NULL, write(9, "x", 1));
    fflush(stdout);
    while (fgets(line, sizeof line, stdin)) printf("<%s", line);
    fputs("done\n", stderr);
    return 40 + argc;
}
"""


def build(source, target="sim6502", name="prog.c"):
    Path(name).write_text(source)
    debug = ["-g", "-Ln", "prog.lbl", "-Wl", "--dbgfile,prog.dbg"]
    subprocess.run(
        [tool("cl65", "cc65"), "-t", target, "-O", *debug, "-o", "prog", name], check=True
    )


def sim65(*arguments, stdin=""):
    command = [tool("sim65", "cc65"), *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)


def cycles(result):
    return int(result.err.split()[1].replace(",", ""))


def test_a_c_program_has_the_known_calls_and_cycles():
    build((FIXTURES / "prog.c").read_text())
    symbols = ["--symbols", "prog.lbl", "--symbols", "prog.dbg"]
    outputs = ["-o", "p.guestprof", "-o", "p.nps"]
    result = guestprof("emulate", "prog", *symbols, *outputs, "--hz", "2e6")
    assert result[:2] == (0, "610 1 1332 983\n") == (0, sim65("prog").stdout)
    assert result.err.startswith("After 777,405 cycles, the program exited with status 0\nWrote p.")
    snapshot = formats.load("p.guestprof")
    spots = {spot.location.method: spot for spot in formats.hot_spots(snapshot)}
    assert sum(spot.self_time for spot in spots.values()) == 777_405
    known = {
        "_main": (1, 775_187),
        "_fib": (1973, 453_700),
        "_cmp": (172, 54_524),
        "_dive": (18, 2556),
    }
    assert {name: (spots[name].calls, spots[name].total_time) for name in known} == known
    assert snapshot.timeline and snapshot.ticks_per_second == 2_000_000
    assert "capture_cut_short" not in snapshot.notices


@pytest.mark.parametrize("target", ["sim6502", "sim65c02"])
def test_arguments_streams_and_status_are_those_of_sim65(target):
    build(ECHO, target)
    text = "one\n" + "long " * 20 + "\nno end"
    real = sim65("prog", "a b", "-x", stdin=text)
    options = ["--arg", "a b", "--arg=-x", "-o", "p.nps"]
    result = guestprof("emulate", "prog", *options, stdin=text.encode())
    assert (real.returncode, real.stderr) == (43, "done\n")
    assert result[:2] == (0, real.stdout)
    assert result.err.startswith("done\nAfter ") and "exited with status 43\n" in result.err


def test_a_guest_cannot_open_files_and_goes_on():
    build("""
        #include <fcntl.h>
        #include <stdio.h>
        int main(void) {
            int kept = 7, old = open("prog.c", O_RDONLY), new = open("new", O_CREAT | O_WRONLY, 3);
            printf("%d %d %d %d", old, new, fopen("new", "w") == NULL, kept);
            return 0;
        }""")
    assert guestprof("emulate", "prog", "-o", "p.nps").out == "-1 -1 1 7"
    assert not Path("new").exists()


@pytest.mark.parametrize("instruction", ["dec $3000", "bra *+2", "stz $3000"])
def test_an_instruction_takes_as_long_as_on_sim65(instruction):
    """py65 by itself gives too few cycles to the first two."""
    ours, theirs = [], []
    for count in 0, 10:
        source = f".export _main\n_main:\n.repeat {count}\n{instruction}\n.endrepeat\nrts\n"
        build(source, "sim65c02", "prog.s")
        ours.append(cycles(guestprof("emulate", "prog")))
        theirs.append(int(sim65("-c", "prog").stdout.split()[0]))
    assert ours[1] - ours[0] == theirs[1] - theirs[0] > 0


def test_ctrl_c_saves_what_ran():
    build('#include <stdio.h>\nint n; int main(void) { puts("up"); for (;;) ++n; }')
    process = start(*COMMAND, "emulate", "prog", "--symbols", "prog.lbl", "-o", "p.nps")
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert result.status == -signal.SIGINT
    ending, receipt = result.err.splitlines()
    assert ending.endswith("the run was cut short") and receipt.startswith("Wrote p.nps")
    assert "_main" in {spot.location.method for spot in formats.hot_spots(formats.load("p.nps"))}


CALL_AND_HANG = bytes.fromhex("20 06 06  4c 03 06  ea 60")  # At $600: jsr $606, jmp *, nop, rts


def test_raw_code_is_profiled_and_the_table_printed():
    Path("raw.bin").write_bytes(CALL_AND_HANG)
    result = guestprof("emulate", "raw.bin", "--load", "$600")
    assert result.err == "After 17 cycles, the program waits for ever at $0603\n"
    assert result.out.startswith("17 cycles in 1 thread")
    guestprof("emulate", "raw.bin", "--load", "1536", "-o", "raw.guestprof")
    assert figures(formats.load("raw.guestprof").threads[0])["0x600>0x606"] == (1, 8, 8)


def test_a_timeline_is_kept_for_an_output_that_shows_one():
    Path("raw.bin").write_bytes(bytes.fromhex("20 09 06  20 09 06  4c 06 06  60"))
    for option, boxes in ("timeline=true", 2), ("timeline=false", 1):
        guestprof("emulate", "raw.bin", "--load=0x600", "-o", "t.trace.json", "--option", option)
        assert Path("t.trace.json").read_text().count('"0x609"') == boxes


@pytest.mark.parametrize(
    ("code", "options", "ending"),
    [
        (
            "ea 4c 00 06",
            "--load=0x600 --cycles=150000",
            "150,000 cycles, the program was still running",
        ),
        ("ea 02", "--load=0x600", "2 cycles, the program reached the illegal opcode $02 at $0601"),
        (
            "02 ea",
            "--load=0x600 --start=0x601",
            "2 cycles, the program reached a BRK with no handler",
        ),
        ("da cb", "--load=0x600", "0 cycles, the program reached the illegal opcode $DA"),
        ("da cb", "--load=0x600 --cpu=65C02", "7 cycles, the program waits for ever at $0602"),
        (
            "02 ea 02 0000 f8ff 0000",
            "",
            "2 cycles, the program reached the illegal opcode $02 at $FFF9",
        ),
        (
            "ad 00",
            "--load=0xfffe --start=0xfffe",
            "0 cycles, the program ran off the end of memory",
        ),
    ],
)
def test_it_says_how_the_run_ended(code, options, ending):
    Path("raw.bin").write_bytes(bytes.fromhex(code))
    result = guestprof("emulate", "raw.bin", *options.split())
    assert result.status == ("program reached" in ending or "ran off" in ending)
    assert result.err.startswith(f"After {ending}")


SIM65 = b"sim65\2\0\0\0\2\0\2\xea"


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (b"", "", "it holds no code"),
        (b"plain text", "", "give --load"),
        (bytes(70_000), "--load=0", "does not fit"),
        (bytes(2), "--load=0xffff", "does not fit"),
        (bytes(2), "--load=0 --arg=x", "only a sim65 image takes arguments"),
        (SIM65[:8], "", "header is cut short"),
        (SIM65.replace(b"65\2", b"65\3"), "", "version 3"),
        (SIM65, "--load=0", "its own load address"),
        (SIM65, "--arg=" + "x" * 65_100, "do not fit"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_bad_image_is_refused(image, options, cause):
    Path("bad").write_bytes(image)
    message = refusal("emulate", "bad", *options.split())
    assert message.startswith("bad: ") and cause in message


def test_neither_the_image_nor_the_symbols_are_overwritten():
    Path("raw.nps").write_bytes(CALL_AND_HANG)
    shutil.copy("raw.nps", "labels.txt")
    for output in "raw.nps", "labels.txt":
        message = refusal("emulate", "raw.nps", "--symbols=labels.txt", "-o", output)
        assert message.startswith(f"{output}: it is an input too")


@pytest.mark.parametrize(("code", "status"), [("ad0220 10fb", 1), ("e610 a900 f0fa", 0)])
def test_a_loop_that_tests_and_changes_nothing_is_stuck(code, status):
    """These are `lda $2002; bpl`, and `inc $10; lda #0; beq`."""
    Path("wait.bin").write_bytes(bytes.fromhex(code))
    result = guestprof("emulate", "wait.bin", "--load", "0x600", "--cycles", 150_000)
    assert result.status == status and ("is stuck" in result.err) == status
    assert status or result.err.startswith("After 150,000 cycles")
