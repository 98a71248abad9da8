"""`guestprof qemu` from start-up to its output, against bare QEMU and Callgrind, in wall time."""

import os
import subprocess
import sys
import time

from benchmarks.emulate import ENVIRONMENT
from benchmarks.harness import row
from tests.guests import BARE, build, new_folder

BLOCKS = r"""
void _start(void)
{
    __asm__(".rept 100000\n inc %eax\n jnz 1f\n 1:\n .endr");
    __asm__("mov $60, %eax\n xor %edi, %edi\n syscall");
}
"""
QUERY = """create table t(a, b);
with recursive c(x) as (select 1 union all select x + 1 from c where x < 400000)
insert into t select x, x * x % 9973 from c;
create index i on t(b); select count(*), sum(a) from t group by b % 7"""
OURS = sys.executable, "-m", "tracer", "qemu"


def seconds(*command) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=ENVIRONMENT)
    return time.perf_counter() - start


def best(*command) -> float:
    return min(seconds(*command) for _ in range(3))


def compare(name: str, *program) -> None:
    folder, bare = new_folder(), best("qemu-x86_64", *program)
    callgrind = seconds(
        "valgrind", "--tool=callgrind", f"--callgrind-out-file={folder}/c", *program
    )
    row(f"qemu, {name}: seconds of bare QEMU", bare)
    for suffix in "callgrind", "guestprof":  # The second has a timeline too.
        ours = best(*OURS, "-o", folder / f"run.{suffix}", "--", "qemu-x86_64", *program)
        row(f"qemu, {name}, to .{suffix}: times bare QEMU", ours / bare, at_most=2)
        row(f"qemu, {name}, to .{suffix}: times Callgrind", ours / callgrind, at_most=0.333)


def lines(rounds: int):
    return build("x86-64", "lines.c", f"{BARE} -O1 -g -DROUNDS={rounds}")


def peak_megabytes(program) -> float:
    output = "-o", new_folder() / "run.callgrind"
    command = *OURS, *output, "--", "qemu-x86_64", program
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL, env=ENVIRONMENT)
    return os.wait4(process.pid, 0)[2].ru_maxrss / 1000


def main() -> None:
    seconds(*OURS, "--", "qemu-x86_64", "/bin/true")  # This writes the bytecode.
    compare("lines.c", lines(20_000))
    (text := new_folder() / "text").write_text(
        " ".join(str(n * n % 99991) for n in range(2_000_000))
    )
    compare("gzip", "/bin/gzip", "-c", text)
    compare("sqlite3", "/usr/bin/sqlite3", ":memory:", QUERY)
    program = "qemu-x86_64", build("x86-64", BLOCKS, BARE)
    for what, options in ("the table", ()), (".guestprof", ("-o", text.with_suffix(".guestprof"))):
        added = best(*OURS, *options, "--", *program) - best(*program)
        row(f"qemu, seconds added by 100,000 blocks, to {what}", added, at_most=5)
    short, long = peak_megabytes(lines(4000)), peak_megabytes(lines(40_000))
    row("qemu, MB for a billion instructions", short)
    row("qemu, MB for ten billion, times that", long / short, at_most=1.05)


if __name__ == "__main__":
    main()
