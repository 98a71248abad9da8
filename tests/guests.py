"""Builds the guest programs in fixtures/, each once in a process."""

import atexit
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from tests.support import FIXTURES, tool

_X86 = "x86_64-linux-gnu-gcc", "gcc"
_ARM = "arm-none-eabi-gcc", "gcc-arm-none-eabi"
_RISCV = "riscv64-unknown-elf-gcc", "gcc-riscv64-unknown-elf"
_MIPS = "mips-linux-gnu-gcc", "gcc-mips-linux-gnu"
COMPILERS = {
    "x86-64": (_X86, ""),
    "x86": (_X86, "-m32"),
    "arm": (_ARM, "-marm -march=armv7-a"),
    "armv4t": (_ARM, "-marm -march=armv4t"),
    "thumb": (_ARM, "-mthumb -march=armv7-a"),
    "cortex-m0": (_ARM, "-mthumb -mcpu=cortex-m0"),
    "cortex-m3": (_ARM, "-mthumb -mcpu=cortex-m3"),
    "cortex-m4f": (_ARM, "-mthumb -mcpu=cortex-m4 -mfloat-abi=hard"),
    "cortex-m7": (_ARM, "-mthumb -mcpu=cortex-m7 -mfloat-abi=hard"),
    "cortex-m33": (_ARM, "-mthumb -mcpu=cortex-m33 -mfloat-abi=hard"),
    "aarch64": (("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"), ""),
    "riscv32": (_RISCV, "-march=rv32imac -mabi=ilp32"),
    "riscv64": (_RISCV, "-march=rv64imac -mabi=lp64"),
    "mips": (_MIPS, "-EB -mno-abicalls"),
    "mipsel": (_MIPS, "-EL -fpic"),
    "68000": (("m68k-linux-gnu-gcc", "gcc-m68k-linux-gnu"), "-m68000"),
}
BARE = "-nostdlib -static -fno-pic -no-pie"


def new_folder():
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    return folder


@cache
def build(target, source, options):
    """An ELF file. `source` is the name of a fixture, or C itself."""
    compiler, flags = COMPILERS[target]
    folder = new_folder()
    path = FIXTURES / source if source.endswith(".c") else folder / "guest.c"
    if path.parent == folder:
        path.write_text(source)
    command = [tool(*compiler), path, *flags.split(), *options.split(), "-o", folder / "guest.elf"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / "guest.elf"


def counted(target, options, depth=9):
    return build(target, "counted.c", f"{BARE} -Wl,-e,run -DDEPTH={depth} {options}")


def firmware(target, options, rounds=1):
    library = {
        "cortex-m0": "-DCM --specs=nosys.specs -nostartfiles -Wl,-e,Reset_Handler",
        "riscv32": "--specs=picolibc.specs -nostartfiles -Wl,-e,entry",
        "x86-64": "-DLINUX",
    }[target.replace("m3", "m0")]
    return build(target, "firmware.c", f"{library} -g -DROUNDS={rounds} {options}")


def cortex_m(target, source, options=""):
    """A program with a vector table. `source` is a file in fixtures/cortex_m, or C itself."""
    folder = FIXTURES / "cortex_m"
    source = f"cortex_m/{source}" if source.endswith(".c") else source
    flags = f"-O2 -g -nostdlib -I{folder} -T{folder / 'link.ld'} {options} -lgcc"
    return build(target, source, flags)


def _sdcc(fixture, commands):
    tool("sdcc", "sdcc")
    folder = Path(shutil.copytree(FIXTURES / fixture, new_folder() / fixture))
    for command in commands:
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@cache
def z80_program():
    """The folder of prog.bin and prog.noi."""
    link = "--no-std-crt0 --code-loc 0x100 --data-loc 0x8000 -Wl-j crt.rel prog.rel -o prog.ihx"
    steps = "sdasz80 -o crt.rel crt.s", "sdcc -mz80 -c prog.c", f"sdcc -mz80 {link}"
    return _sdcc("z80", [*steps, "makebin -s 65536 prog.ihx prog.bin"])


@cache
def game_boy_rom():
    """game.sym and game.cdb are beside it."""
    sdcc = "sdcc -msm83 --debug"
    places = "--code-loc 0x200 --data-loc 0xC500 -Wl-b_CODE_1=0x14000 -Wl-b_CODE_2=0x24000"
    steps = (
        "sdasgb -plosgff crt0.rel crt0.s",
        f"{sdcc} -c game.c",
        f"{sdcc} -bo1 -c b1.c",
        f"{sdcc} -bo2 -c b2.c",
        f"{sdcc} --no-std-crt0 {places} -Wl-j crt0.rel game.rel b1.rel b2.rel -o game.ihx",
        "makebin -Z -yt 0x19 -yo 4 -yS game.ihx game.gb",
    )
    return _sdcc("gameboy", steps) / "game.gb"


def sim65_program(folder):
    """Builds fixtures/prog.c for the 6502 in `folder`, with its label and debug files."""
    shutil.copy(FIXTURES / "prog.c", folder)
    options = ["-t", "sim6502", "-O", "-g", "-Ln", "prog.lbl", "-Wl", "--dbgfile,prog.dbg"]
    subprocess.run([tool("cl65", "cc65"), *options, "-o", "prog", "prog.c"], cwd=folder, check=True)
    return folder
