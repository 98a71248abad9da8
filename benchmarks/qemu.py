"""`guestprof qemu` from start-up to its output, against bare QEMU and Callgrind, in wall time."""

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
OURS = sys.executable, "-m", "tracer", "qemu"


def seconds(*command) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=ENVIRONMENT)
    return time.perf_counter() - start


def compare(name: str, *program) -> None:
    folder, bare = new_folder(), seconds("qemu-x86_64", *program)
    callgrind = seconds(
        "valgrind", "--tool=callgrind", f"--callgrind-out-file={folder}/c", *program
    )
    for what, options in ("table", ()), ("with a timeline", ("-o", folder / "run.guestprof")):
        ours = seconds(*OURS, *options, "--", "qemu-x86_64", *program)
        row(f"qemu, {name}, {what}: times bare QEMU", ours / bare, at_most=2)
        row(f"qemu, {name}, {what}: times Callgrind", ours / callgrind, at_most=0.333)


def main() -> None:
    seconds(*OURS, "--", "qemu-x86_64", "/bin/true")  # This writes the bytecode.
    compare("lines.c", build("x86-64", "lines.c", f"{BARE} -O1 -g -DROUNDS=8000"))
    (text := new_folder() / "text").write_text(
        " ".join(str(n * n % 99991) for n in range(2_000_000))
    )
    compare("gzip", "/bin/gzip", "-c", text)
    program = "qemu-x86_64", build("x86-64", BLOCKS, BARE)
    added = seconds(*OURS, "--", *program) - seconds(*program)
    row("qemu, seconds added by 100,000 blocks", added, at_most=5)


if __name__ == "__main__":
    main()
