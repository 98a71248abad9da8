"""Random programs, built in random ways, and the call tree that a plain code hook gives for each.

The oracle decodes no branch. It knows a call by the return address that the CPU has stored.
`python -m tests.adapters.generated FIRST COUNT` compares that many programs.
"""

import random
import subprocess
import sys
import tempfile
from bisect import bisect_right
from collections import Counter
from itertools import pairwise
from pathlib import Path

import unicorn
from elftools.elf.elffile import ELFFile

import formats
from tests.adapters.bare_machine import EXIT, BareMachine
from tests.cli.driver import guestprof
from tests.guests import COMPILERS
from tests.support import FIXTURES, require, tool

MOST_INSTRUCTIONS = 60_000
CSMITH_HEADERS = Path("/usr/include/csmith")
TARGETS = {
    "x86-64": ("x86_64-linux-gnu", ["-mindirect-branch=thunk", "-mfunction-return=thunk"]),
    "x86": ("i686-linux-gnu", ["-fpic", "-mindirect-branch=thunk"]),
    "arm": ("armv7a-none-eabi", ["-mlong-calls"]),
    "armv4t": (None, ["-mthumb", "-mlong-calls"]),
    "thumb": ("thumbv7a-none-eabi", ["-mlong-calls"]),
    "cortex-m0": ("thumbv6m-none-eabi", ["-mlong-calls"]),
    "cortex-m3": ("thumbv7m-none-eabi", ["-mlong-calls", "-mslow-flash-data"]),
    "aarch64": ("aarch64-linux-gnu", ["-mbranch-protection=pac-ret"]),
    "riscv32": ("riscv32-unknown-elf", ["-msave-restore", "-mno-relax"]),
    "riscv64": ("riscv64-unknown-elf", ["-msave-restore", "-mno-relax"]),
    "mips": (None, ["-mabicalls -fpic"]),
    "68000": (None, ["-m68040"]),
}
"""For each: clang's name for it, and options of GCC's that change how it calls and returns."""
ARM = "arm", "thumb", "cortex"
OPTIONS = ["-fno-inline", "-ffunction-sections", "-fno-omit-frame-pointer", "-funroll-loops"]


def build(seed, folder):
    """Returns the target, the ELF file, and how it was built."""
    choose = random.Random(seed)
    target = list(TARGETS)[seed % len(TARGETS)]
    (triple, special), (gcc, machine) = TARGETS[target], COMPILERS[target]
    machine = {"68000": "-m68020", "mips": "-mno-abicalls"}.get(target, machine)

    def run(command):
        done = subprocess.run(command.split(), cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        return done.stdout.strip()

    require(CSMITH_HEADERS.is_dir(), "Csmith's headers (Debian package libcsmith-dev)")
    shape = f"--max-funcs {choose.randint(2, 6)} --max-block-depth 3 --max-array-len-per-dim 4"
    shape += " --no-packed-struct"
    run(f"{tool('csmith', 'csmith')} --seed {seed} --nomain {shape} -o generated.c")
    options = [choose.choice(["-O0", "-O1", "-O2", "-O3", "-Os"]), *choose.sample(OPTIONS, 2)]
    compiler = f"{tool(*gcc)} {machine} -fno-pic"
    if triple and choose.random() < 0.4:
        compiler = f"{tool('clang', 'clang')} --target={triple} {machine} -fno-pic"
        options += choose.choice([[], ["-Oz"], ["-mretpoline"] * target.startswith("x86")])
        options += ["-mno-relax"] * target.startswith("riscv")
    else:
        options += [each for each in special if choose.random() < 0.35]
    includes = f"-I. -I{FIXTURES / 'generated'} -I{CSMITH_HEADERS} -DSEED={seed}"
    compiler = f"{compiler} {' '.join(options)} -g -w -ffreestanding -fno-stack-protector"
    run(f"{compiler} {includes} -c {FIXTURES / 'generated/driver.c'} -o a.o")
    start = choose.choice([0x1_0000, 0x800_0000]) + 16 * choose.randrange(256)
    far = start + (0x240_0000 if target.startswith(ARM) else 0x4_0000)
    library = run(
        f"{gcc[0]} {machine} {'-mthumb' * ('-mthumb' in options)} -print-libgcc-file-name"
    )
    linker = f"{run(f'{gcc[0]} -print-prog-name=ld')}"
    linker += {"x86": " -m elf_i386", "riscv32": " -m elf32lriscv"}.get(target, "")
    if triple and "riscv" not in target and choose.random() < 0.5:
        linker = tool("ld.lld", "lld")
    places = f"-Ttext={start:#x} --section-start=.far={far & -4096:#x}"
    run(f"{linker} -static -e run {places} a.o {library} -o a.elf")
    return target, folder / "a.elf", f"{compiler}; {linker} {places}"


def trace(target, path):
    """Returns (address, size, return address, stack pointer) as each instruction begins."""
    machine, steps = BareMachine(target, path), []
    uc, link = machine.uc, machine.link
    word, order = machine.word, machine.order
    skippable = []

    def step(uc, address, size, _):
        while skippable and skippable[0][0] <= address:  # The hook misses those that IT skips.
            if (skipped := skippable.pop(0))[0] < address:
                steps.append((*skipped, *steps[-1][2:]))
        sp = uc.reg_read(machine.sp)
        back = uc.reg_read(link) if link else int.from_bytes(uc.mem_read(sp, word), order)
        if target.startswith("riscv"):
            back = back, uc.reg_read(unicorn.riscv_const.UC_RISCV_REG_T0)
        steps.append((address, size, back, sp))
        code = uc.mem_read(address, 2) if size == 2 and target.startswith(ARM) else b"00"
        if code[1] == 0xBF and (mask := code[0] & 15):
            for _ in range(5 - (mask & -mask).bit_length()):
                address += size
                size = 4 if uc.mem_read(address, 2)[1] >= 0xE8 else 2
                skippable.append((address, size))

    uc.hook_add(unicorn.UC_HOOK_CODE, step)
    machine.prepare()
    uc.emu_start(machine.entry, EXIT, count=MOST_INSTRUCTIONS + 10)
    return steps[:MOST_INSTRUCTIONS]


def functions(path):
    """Returns the size of each function by its address. One with no size reaches to the next."""
    with open(path, "rb") as file:
        elf = ELFFile(file)
        mask, sizes = ~(elf["e_machine"] == "EM_ARM"), {}
        for symbol in elf.get_section_by_name(".symtab").iter_symbols():
            info, section = symbol["st_info"], symbol["st_shndx"]
            is_code = isinstance(section, int) and elf.get_section(section)["sh_flags"] & 4
            is_label = info["type"] == "STT_NOTYPE" and info["bind"] != "STB_LOCAL"
            if is_code and (info["type"] == "STT_FUNC" or is_label):
                start = symbol["st_value"] & mask
                sizes[start] = max(symbol["st_size"], sizes.get(start, 0))
    kept, reach = {}, 0
    for start in sorted(sizes):
        if sizes[start] or start >= reach:
            kept[start], reach = sizes[start], max(reach, start + sizes[start])
    return kept


def expected_tree(target, path, steps):
    """Returns [calls, instructions] by each path of addresses, after the manual's rules."""
    sizes = functions(path)
    starts = sorted(sizes)

    def function_at(address):
        for start in reversed(starts[: bisect_right(starts, address)][-4:]):
            if not sizes[start] or address < start + sizes[start]:
                return start
        return None

    # A frame has its routine, where its chain of tail calls returns to, and the stack pointer then.
    stack, tree = [(steps[0][0], None, 1 << 64)], {(steps[0][0],): [1, 1]}
    pushed = {"x86-64": 8, "x86": 4, "68000": 4}.get(target, 0)
    for (last, size, _, last_sp), (pc, _, back, sp) in pairwise(steps):
        here, before, entered = function_at(pc), function_at(last), None
        links = back if isinstance(back, tuple) else (back & ~target.startswith(ARM),)
        sizes_of_call = (2, 4, 6, 8) if target == "68000" else (size,)  # Its hook tells no size.
        after = next((link for link in links if link - last in sizes_of_call), None)
        is_call = after is not None and (not pushed or sp == last_sp - pushed)
        if pc == after and pc not in sizes:
            is_call = False  # The code has only read its PC, or has gone on after a call.
        elif not pushed and here == before and pc != here:
            is_call = False  # The link is stale, or Thumb has jumped far by bl.
        elif (
            target == "armv4t"
            and pc in sizes
            and back & ~1 != stack[-1][1]
            and function_at(back) == before
        ):
            is_call, after = True, back & ~1  # It has called by bl to a bx.
        returning = [n for n, frame in enumerate(stack) if frame[1:] == (pc, sp)]
        if is_call:
            entered = pc, after, sp + pushed
        elif returning:
            del stack[returning[0] :]
        elif pc in sizes and (pc != stack[-1][0] or here != before):
            while stack[-1][2] < sp + pushed:
                stack.pop()
            entered = pc, *stack[-1][1:]
            del stack[stack.index(entered) if entered in stack else len(stack) :]
        elif here != before:  # A longjmp, or code that routines share.
            live = [
                n
                for n, frame in enumerate(stack)
                if frame[2] > sp or (frame[1:] == stack[-1][1:] and frame[2] == sp)
            ]
            holders = [n for n in live if function_at(stack[n][0]) == here]
            del stack[holders[-1] + 1 if holders else len(stack) :]
        if entered:
            stack.append(entered)
        figures = tree.setdefault(tuple(frame[0] for frame in stack), [0, 0])
        figures[0] += bool(entered)
        figures[1] += 1
    return tree


def differences(target, path, steps):
    """Returns a line for each way in which `emulate` disagrees with the code hook."""
    output = path.with_suffix(".guestprof")
    result = guestprof("emulate", path, "-o", output)
    snapshot, tree, stack = formats.fold_inlined(formats.load(output)), {}, []
    for frame in snapshot.threads[0].walk():
        stack[frame.depth - 1 :] = [frame.location.address]
        if frame.total_time:
            tree[tuple(stack)] = [frame.calls, frame.self_time]
    hits = Counter()
    for row in formats.sites(snapshot):
        hits[row.site.address] += row.hits
    found = [result.err] * bool(result.status or snapshot.notices)
    if +hits != Counter(step[0] for step in steps):
        found.append("the instructions' hits differ")
    expected = expected_tree(target, path, steps)
    for key in sorted(expected.keys() | tree.keys()):
        if expected.get(key) != tree.get(key):
            route = ">".join(f"{address:x}" for address in key)
            found.append(f"{route}: expected {expected.get(key)}, got {tree.get(key)}")
    return found + [str(dict(snapshot.notices))] * bool(snapshot.notices)


def check(seed, folder):
    """Returns the differences, or None for a program that runs too long."""
    target, path, recipe = build(seed, folder)
    steps = trace(target, path)
    if len(steps) == MOST_INSTRUCTIONS:
        return None
    found = differences(target, path, steps)
    return found and [recipe, *found]


def check_many(check):
    """Compares the programs that the command line asks for, and exits."""
    first, count = map(int, sys.argv[1:])
    verdicts = Counter()
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as name:
            found = check(seed, Path(name))
        verdicts["left out" if found is None else "different" if found else "equal"] += 1
        if found:
            print(f"seed {seed}:", *found[:6], sep="\n  ", flush=True)
    print(dict(verdicts))
    sys.exit(bool(verdicts["different"]))


if __name__ == "__main__":
    check_many(check)
