"""`guestprof emulate` as users type it, from start-up to the saved file, against the bare emulator.

Each peer is a process too, which runs the same guest with no hook.
"""

import os
import re
import resource
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import best_times, row
from tests.guests import BARE, build, cortex_m, game_boy_rom, new_folder

UNICORN = """
import sys, unicorn as u
from elftools.elf.elffile import ELFFile
arch, mode, sp = {
    "arm": (u.UC_ARCH_ARM, u.UC_MODE_THUMB | u.UC_MODE_MCLASS, u.arm_const.UC_ARM_REG_SP),
    "riscv": (u.UC_ARCH_RISCV, u.UC_MODE_RISCV32, u.riscv_const.UC_RISCV_REG_SP),
    "x86": (u.UC_ARCH_X86, u.UC_MODE_64, u.x86_const.UC_X86_REG_RSP),
}[sys.argv[1]]
uc, elf = u.Uc(arch, mode), ELFFile(open(sys.argv[2], "rb"))
at = {each.name: each["st_value"] for each in elf.get_section_by_name(".symtab").iter_symbols()}
uc.mem_map(0, 1 << 30)
for segment in elf.iter_segments("PT_LOAD"):
    uc.mem_write(segment["p_vaddr"], segment.data())
uc.reg_write(sp, 0x3FF00000)
if sys.argv[1] == "riscv":
    uc.reg_write(u.riscv_const.UC_RISCV_REG_GP, at["__global_pointer$"])
uc.emu_start(elf["e_entry"], at["report"] & ~1)
"""
PY65 = """
import sys
from py65.devices.mpu6502 import MPU
mpu = MPU(pc=0x600)
mpu.memory[0x600:0x700] = open(sys.argv[1], "rb").read().ljust(256, bytes(1))
def run(mpu, step, cycles):
    while mpu.processorCycles < cycles:
        step()
run(mpu, mpu.step, int(sys.argv[2]))
"""
PYBOY = """
import sys
from pyboy import PyBoy
pyboy = PyBoy(sys.argv[1], window="null", log_level="CRITICAL", sound_volume=0)
pyboy.set_emulation_speed(0)
for _ in range(int(sys.argv[2])):
    pyboy.tick(1, False, False)
"""
LINES = """
#include "lines.c"
KEEP void report(void) { for (;;); }
void start(void) { run(); report(); }
"""
# An installed package has its bytecode, whatever this shell says.
ENVIRONMENT = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(new_folder())}
# 1: jsr 2f; jmp 1b; 2: ldx #8; 3: lda $10,x; adc #3; sta $10,x; dex; bne 3b; rts
LOOP_6502 = "200606 4c0006 a208 b510 6903 9510 ca d0f7 60"


def children_time() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def python(*arguments) -> str:
    command = [sys.executable, *map(str, arguments)]
    options = {"check": True, "capture_output": True, "text": True, "env": ENVIRONMENT}
    return subprocess.run(command, **options).stderr


def emulate(*arguments) -> str:
    return python("-m", "tracer", "emulate", *arguments, "-o", new_folder() / "run.guestprof")


def instructions(path: Path) -> int:
    return int(re.search(r"After ([\d,]+)", emulate(path))[1].replace(",", ""))


def compare(what: str, arguments, peer, at_most: float | None, more_work: float = 1) -> None:
    jobs = {"ours": lambda: emulate(*arguments), "peer": lambda: python("-c", *peer)}
    times = best_times(jobs, rounds=3, clock=children_time)
    row(f"emulate, {what}", times["ours"] / times["peer"] / more_work, at_most=at_most)
    row("the same in seconds", times["ours"])


def main() -> None:
    fixtures = Path(__file__).parent.parent / "fixtures"
    for target, kind in ("cortex-m3", "arm"), ("riscv32", "riscv"), ("x86-64", "x86"):
        path = build(target, LINES, f"-O1 -g {BARE} -I{fixtures} -DROUNDS=2500 -Wl,-e,start")
        compare(f"lines.c on {target}, against unicorn", [path], [UNICORN, kind, path], 2)
    quiet = cortex_m("cortex-m3", "tasks.c", "-DROUNDS=80000 -DPERIOD=0")
    for megahertz in 16, 64:
        path = cortex_m("cortex-m3", "tasks.c", f"-DROUNDS=80000 -DPERIOD={megahertz * 1000}")
        what = f"two tasks switched at 1 kHz of {megahertz} MHz, against unicorn with no interrupts"
        compare(
            what, [path], [UNICORN, "arm", quiet], 2.5, instructions(path) / instructions(quiet)
        )
    (image := new_folder() / "loop.bin").write_bytes(bytes.fromhex(LOOP_6502))
    arguments = [image, "--load", "0x600", "--cycles", 10_000_000]
    compare("a 6502 loop, against py65", arguments, [PY65, image, 10_000_000], 2)
    arguments = [game_boy_rom(), "--video-frames", 10_000]
    compare("a Game Boy game, against PyBoy", arguments, [PYBOY, game_boy_rom(), 10_000], 3)


if __name__ == "__main__":
    main()
