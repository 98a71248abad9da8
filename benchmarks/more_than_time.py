"""The cost of a count, of inlined frames and stack peaks, and of a firmware with much DWARF."""

import resource
import shutil
import subprocess
from pathlib import Path

import tracer
from benchmarks.emulate import children_time, emulate
from benchmarks.harness import best_times, row
from tests.guests import BARE, build, new_folder

FIXTURES = Path(__file__).parent.parent / "fixtures"
LOOP = """
#include "inlined.c"
void start(void) { for (int i = 0; i < 100000; i++) run(); }
"""
UNITS, UNITS_THAT_RUN = 400, 100
"""The firmware has this many copies of one unit, and runs a function in some."""


def count() -> None:
    profiler = tracer.Profiler()
    profiler.enter("main")

    def counts():
        for _ in range(100_000):
            profiler.count("gas", 21)

    def calls():
        for _ in range(100_000):
            profiler.enter("draw")
            profiler.exit()

    best = best_times({"count": counts, "call": calls}, 30)
    row("`count` / `enter` and `exit`", best["count"] / best["call"], at_most=1)


def without_dwarf(path: Path) -> Path:
    copy = Path(shutil.copy(path, new_folder()))
    subprocess.run(["arm-none-eabi-strip", "-g", copy], check=True)
    return copy


def with_and_without(path: Path) -> dict[str, float]:
    plain = without_dwarf(path)
    jobs = {"with": lambda: emulate(path), "without": lambda: emulate(plain)}
    return best_times(jobs, rounds=3, clock=children_time)


def inlined() -> None:
    options = f"-O2 -g {BARE} -I{FIXTURES} -DSIZE=200 -Wl,-e,start"
    times = with_and_without(build("cortex-m3", LOOP, options))
    row(
        "emulate, with lines and inlined frames / no DWARF",
        times["with"] / times["without"],
        at_most=1.1,
    )


def large_firmware() -> Path:
    folder, gcc = new_folder(), ["arm-none-eabi-gcc", "-mthumb", "-mcpu=cortex-m3", "-O2", "-g"]
    unit = "static volatile int sink;\nstatic inline int mix(int x) { return x * 31 + sink; }\n"
    for n in range(60):
        fields = " ".join(f"int field{each};" for each in range(8))
        steps = " ".join(f"if (x & {1 << each}) x = mix(x) + p->field{each};" for each in range(8))
        unit += f"struct s{n} {{ {fields} }};\n"
        unit += f"int f{n}(struct s{n} *p, int x) {{ {steps} return x; }}\n"
    (folder / "unit.c").write_text(unit)
    subprocess.run([*gcc, "-c", "unit.c"], cwd=folder, check=True)
    for n in range(UNITS):
        copy = ["arm-none-eabi-objcopy", f"--prefix-symbols=u{n}_", "unit.o", f"u{n}.o"]
        subprocess.run(copy, cwd=folder, check=True)
    calls = (f"int u{n}_f0(); u{n}_f0(data, 255);" for n in range(UNITS_THAT_RUN))
    (folder / "main.c").write_text(f"int data[8]; void run(void) {{ {' '.join(calls)} }}")
    objects = [f"u{n}.o" for n in range(UNITS)]
    subprocess.run([*gcc, "-nostdlib", "-Wl,-e,run", "main.c", *objects], cwd=folder, check=True)
    return folder / "a.out"


def much_dwarf() -> None:
    path = large_firmware()
    row("DWARF, MB", (path.stat().st_size - without_dwarf(path).stat().st_size) / 1e6)
    times = with_and_without(path)
    row("seconds that it adds to emulate", times["with"] - times["without"], at_most=3)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
    row("MB of the whole command", peak, at_most=300)


if __name__ == "__main__":
    count()
    much_dwarf()
    inlined()
