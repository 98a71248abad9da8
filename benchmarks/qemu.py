"""`guestprof qemu` from start-up to its output, against bare QEMU and Callgrind, in wall time."""

import subprocess
import sys
import time
from functools import partial

from benchmarks.emulate import ENVIRONMENT
from benchmarks.harness import best_times, row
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
PEAK = """import os, subprocess, sys
print(os.wait4(subprocess.Popen(sys.argv[1:], stderr=subprocess.DEVNULL).pid, 0)[2].ru_maxrss)"""
OURS = sys.executable, "-m", "tracer", "qemu"


def run(*command) -> None:
    subprocess.run(command, check=True, capture_output=True, env=ENVIRONMENT)


def seconds(commands: dict[str, tuple], rounds: int = 3) -> dict[str, float]:
    jobs = {name: partial(run, *command) for name, command in commands.items()}
    return best_times(jobs, rounds, time.perf_counter)


def compare(name: str, *program) -> None:
    folder, bare = new_folder(), ("qemu-x86_64", *program)
    suffixes = "callgrind", "guestprof"  # The second has a timeline too.
    ours = {each: (*OURS, "-o", folder / f"run.{each}", "--", *bare) for each in suffixes}
    peer = "valgrind", "--tool=callgrind", f"--callgrind-out-file={folder}/c", *program
    took = seconds({"bare": bare, **ours}) | seconds({"peer": peer}, 1)
    row(f"qemu, {name}: seconds of bare QEMU", took["bare"])
    for each in suffixes:
        row(f"qemu, {name}, to .{each}: times bare QEMU", took[each] / took["bare"], at_most=2)
        row(f"qemu, {name}, to .{each}: times Callgrind", took[each] / took["peer"], at_most=0.333)


def lines(rounds: int):
    return build("x86-64", "lines.c", f"{BARE} -O1 -g -DROUNDS={rounds}")


def peak_megabytes(program) -> float:
    output = "-o", new_folder() / "run.callgrind"
    command = *OURS, *output, "--", "qemu-x86_64", program
    # A child's peak begins as its parent's size, so a small Python stands in between.
    return (
        int(subprocess.check_output([sys.executable, "-c", PEAK, *command], env=ENVIRONMENT)) / 1000
    )


def main() -> None:
    run(*OURS, "--", "qemu-x86_64", "/bin/true")  # This writes the bytecode.
    compare("lines.c", lines(20_000))
    (text := new_folder() / "text").write_text(
        " ".join(str(n * n % 99991) for n in range(2_000_000))
    )
    compare("gzip", "/bin/gzip", "-c", text)
    compare("sqlite3", "/usr/bin/sqlite3", ":memory:", QUERY)
    program = "qemu-x86_64", build("x86-64", BLOCKS, BARE)
    for what, options in ("the table", ()), (".guestprof", ("-o", text.with_suffix(".guestprof"))):
        took = seconds({"bare": program, "ours": (*OURS, *options, "--", *program)})
        added = took["ours"] - took["bare"]
        row(f"qemu, seconds added by 100,000 blocks, to {what}", added, at_most=5)
    short, long = peak_megabytes(lines(4000)), peak_megabytes(lines(40_000))
    row("qemu, MB for a billion instructions", short)
    row("qemu, MB for ten billion, times that", long / short, at_most=1.05)


if __name__ == "__main__":
    main()
