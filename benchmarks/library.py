"""The C library: an enter and exit beside one clock_gettime and beside uftrace, and its memory."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import row


def main(folder: Path) -> None:
    subprocess.run(
        [sys.executable, "-m", "tracer", "c-library", folder], check=True, capture_output=True
    )

    def build(name: str, *flags: str) -> Path:
        sources = Path(__file__).with_suffix(".c"), folder / "guestprof.c"
        subprocess.run(
            ["cc", "-O2", f"-I{folder}", *flags, *sources, "-o", folder / name], check=True
        )
        return folder / name

    def run(
        *command: object, job: str = "tree", rounds: int = 30, file: object = folder / "a"
    ) -> list[float]:
        words = list(map(str, (*command, job, rounds, file)))
        return list(map(float, subprocess.check_output(words, cwd=folder).split()))

    host, bare = build("host"), run(build("bare", "-DGP_DISABLE"))[0]
    clock = run(host, job="clock")[0]
    row("clock_gettime, ns", clock)
    row("`gp_enter` and `gp_exit`, ns", added := run(host)[0] - bare)
    row("`gp_enter` and `gp_exit` / clock_gettime", added / clock, at_most=0.6)
    row("the same with a timeline / clock_gettime", (run(host, job="timeline")[0] - bare) / clock)
    row("timeline, bytes a call on disk", (folder / "a").stat().st_size / (30 << 20))
    if shutil.which("uftrace"):
        traced = run(
            "uftrace", "record", "--no-libcall", build("traced", "-DGP_DISABLE", "-pg"), rounds=5
        )
        row("uftrace, a call / clock_gettime", (traced[0] - bare) / clock)
    for job in "tree", "timeline":
        few, many = (run(host, job=job, rounds=n, file="/dev/null")[1] for n in (10, 1000))
        row(f"{job}: peak memory, a billion calls / ten million", many / few, at_most=1.1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
