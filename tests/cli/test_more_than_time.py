"""Counters, single calls, stacks, spans and coverage, as the commands give them."""

import json
import re
import shutil
import subprocess
from collections import Counter

import pytest

import formats
import tracer
from tests.cli.driver import COMMAND, finish, guestprof, printed, record, refusal, start
from tests.guests import BARE, build, cortex_m, game_boy_rom, sim65_program
from tests.oracles import viewers
from tests.support import FIXTURES, tool

pytestmark = pytest.mark.usefixtures("in_folder")

VM = """
class Frame:
    def __init__(self, name): self.name, self.line = name, 0
def allocate(): return []
def step(frames, op):
    frames[-1].line += 1
    if op == "call": frames.append(Frame("callee"))
    elif op == "return": frames.pop()
    elif op == "new": allocate()
frames = [Frame("main")]
for op in ["new", "call", "new", "new", "return", "nop"] * 30: step(frames, op)
"""


def inlined(target="cortex-m3", options="-O2"):
    return build(target, "inlined.c", f"{BARE} -Wl,-e,run -g -DSIZE=200 {options}")


def emulated(*arguments):
    assert (result := guestprof("emulate", *arguments)).status == 0, result.err


def selves(*arguments):
    return {row["name"]: row["self_time"] for row in record("top", *arguments)["hot_spots"]}


def test_run_counts_steps_and_calls_beside_the_wall_clock(tmp_path):
    (tmp_path / "vm.py").write_text(VM)
    flags = "--stack __main__:step=frames --routine name --count lists=__main__:allocate"
    assert finish(start(*COMMAND, "run", *flags.split(), "-o", "a.guestprof", "vm.py")).status == 0
    assert record("top", "a.guestprof")["unit"] == "ns"
    assert selves("a.guestprof", "--counter", "steps") == {"main": 90, "callee": 90}
    assert selves("a.guestprof", "--counter", "lists") == {"main": 30, "callee": 60}
    assert "Counted 90 lists, 180 steps" in printed("show", "a.guestprof")
    assert refusal("show", "a.guestprof", "--counter", "gas").endswith("has 'lists', 'steps'")
    printed("merge", "a.guestprof", "a.guestprof", "-o", "b.guestprof")
    compared = "diff", "a.guestprof", "b.guestprof", "--counter", "lists", "--fail-over"
    assert [guestprof(*compared, percent).status for percent in (99, 100)] == [1, 0]
    (peak,) = record("top", "a.guestprof", "--by", "stack")["stacks"]
    assert (peak["bytes"], peak["frames"], peak["path"]) == (None, 2, ["main", "callee"])


def test_the_slowest_calls_have_their_video_frames(clock):
    profiler = tracer.Profiler(clock, timeline=True)
    for frame in range(200):
        with profiler.zone("draw"):
            clock.advance({17: 90, 60: 80, 99: 70}.get(frame, 10))
        profiler.vsync()
    profiler.save("a.guestprof")
    (row,) = record("top", "a.guestprof", "--by", "call")["hot_spots"]
    assert [row[key] for key in ("min_time", "mean_time", "p99_time", "max_time")] == [
        10,
        11.05,
        70,
        90,
    ]
    assert [(call["time"], call["video_frame"]) for call in row["slowest"]] == [
        (90, 17),
        (80, 60),
        (70, 99),
    ]
    assert re.search(r"90 +170 +17 +draw", printed("top", "a.guestprof", "--by", "call"))


def test_builds_that_inline_differently_have_the_same_rows():
    for name, options in ("a", "-O2"), ("b", "-O2 -fno-inline"):
        emulated(inlined(options=options), "-o", f"{name}.guestprof")
    assert selves("a.guestprof").keys() == selves("b.guestprof").keys() > {"mix", "both"}
    assert "mix" not in selves("a.guestprof", "--fold-inlined")
    assert re.search(r"inlined +rotate", printed("show", "a.guestprof"))
    frames = record("show", "a.guestprof")["threads"][0]["frames"]
    assert {(f["name"], f["calls"]) for f in frames if f["inlined"]} == {
        ("mix", 0),
        ("rotate", 0),
        ("both", 0),
    }


def test_the_viewers_find_inlined_functions_and_counters(tmp_path):
    names = "a.guestprof", "a.pb.gz", "a.callgrind", "a.json", "a.speedscope.json"
    emulated(inlined(), "--count", "memory", *(word for name in names for word in ("-o", name)))
    times, writes = selves("a.guestprof"), +Counter(selves("a.guestprof", "--counter", "writes"))

    def flat(found):
        return {
            name.removesuffix(" (inline)").removesuffix(" (partial-inline)"): own
            for name, (own, _) in found.items()
            if own
        }

    assert "rotate (inline)" in viewers.pprof("a.pb.gz")
    assert flat(viewers.pprof("a.pb.gz")) == times
    assert flat(viewers.pprof("a.pb.gz", "-sample_index=writes")) == writes
    assert flat(viewers.pprof("a.pb.gz", "-noinlines")) == selves("a.guestprof", "--fold-inlined")
    assert +Counter(viewers.callgrind_annotate("a.callgrind", "--show=writes")) == writes
    assert flat(viewers.speedscope(tmp_path / "a.speedscope.json")["Main"]) == times
    with viewers.firefox(tmp_path / "a.json") as ask:
        rows = ask("thread functions --thread t-0")["functions"]
    assert {row["name"]: round(row["selfSamples"] * 1000) for row in rows} == times
    with open("a.json") as file:
        assert max(json.load(file)["shared"]["frameTable"]["inlineDepth"]) == 2


def test_counting_memory_leaves_the_guest_as_it_is():
    """unicorn's own hook on a store inside an IT block makes it skip instructions."""
    code = r"cmp %1, #3\n ite lt\n strlt %1, [%2]\n strge %1, [%2]\n b 1f\n 1: adds %0, %1, #1"
    source = f"""int word; int run(void) {{ int sum = 0, more;
        for (int i = 0; i < 20; i++, sum += more)
            __asm__ volatile("{code}" : "=&r"(more) : "r"(i), "r"(&word) : "cc", "memory");
        return sum; }}"""
    result = guestprof(
        "emulate", build("cortex-m3", source, f"-O2 {BARE} -Wl,-e,run"), "--count", "memory"
    )
    assert "returned 210" in result.err and " 20 writes" in result.out
    assert "MIPS" in refusal("emulate", inlined("mips"), "--count", "memory")


def test_each_task_and_each_interrupt_has_its_own_peak():
    emulated(cortex_m("cortex-m3", "tasks.c", "-DROUNDS=200 -DPERIOD=1000"), "-o", "a.guestprof")
    peaks = record("top", "a.guestprof", "--by", "stack")["stacks"]
    assert len(peaks) >= 5 and all(0 <= peak["bytes"] < 1024 for peak in peaks)
    assert [peak["bytes"] for peak in peaks] == sorted((p["bytes"] for p in peaks), reverse=True)


def test_a_6502_has_spans_and_a_stack(tmp_path):
    # 1: jsr 2f; jmp 1b; 2: pha; ldx #8; 3: dex; bne 3b; pla; rts
    (tmp_path / "a.bin").write_bytes(bytes.fromhex("200606 4c0006 48 a208 ca d0fd 68 60"))
    emulated(
        "a.bin", "--load", "0x600", "--cycles", 6100, "--span", "$607:0x60c", "-o", "a.guestprof"
    )
    (span,) = record("show", "a.guestprof")["spans"]
    assert span == {"name": "$607:0x60c", "count": 97, "min": 41, "mean": 41, "max": 41}
    assert record("top", "a.guestprof", "--by", "stack")["stacks"][0]["bytes"] == 3
    assert "is no symbol and no address" in refusal(
        "emulate", "a.bin", "--load", "0x600", "--span", "a:b"
    )
    assert "is not FROM:TO" in refusal("emulate", "a.bin", "--load", "0x600", "--span", "0x600")


def coverage(path):
    """Returns the functions' counts and the lines' counts, once genhtml has read the file."""
    subprocess.run([tool("genhtml", "lcov"), "-q", "-o", "html", path], check=True)
    with open(path) as file:
        text = file.read()
    functions = {name: int(count) for count, name in re.findall(r"^FNDA:(\d+),(.*)", text, re.M)}
    return functions, {int(a): int(b) for a, b in re.findall(r"^DA:(\d+),(\d+)", text, re.M)}


def test_coverage_equals_gcovs(tmp_path):
    (tmp_path / "main.c").write_text(
        f'#include "{FIXTURES / "inlined.c"}"\nint main() {{ run(); }}'
    )
    for command in "gcc -DSIZE=200 --coverage main.c -o main", "./main":
        subprocess.run(command.split(), check=True)
    report = json.loads(subprocess.check_output(["gcov", "--json-format", "--stdout", "main.c"]))
    (theirs,) = (each for each in report["files"] if each["file"].endswith("inlined.c"))
    emulated(inlined("x86-64", "-O0"), "-o", "a.lcov", "-o", "a.guestprof")
    functions, lines = coverage("a.lcov")
    assert (
        functions.items() >= {f["name"]: f["execution_count"] for f in theirs["functions"]}.items()
    )
    assert functions["never"] == 0
    for line in theirs["lines"]:
        assert bool(lines.get(line["line_number"], line["count"])) == bool(line["count"]), line
    printed("merge", "a.guestprof", "a.guestprof", "-o", "b.lcov")
    assert coverage("b.lcov")[0] == {name: 2 * count for name, count in functions.items()}


def test_coverage_refuses_another_build():
    emulated(shutil.copy(inlined(), "a.elf"), "-o", "a.guestprof", "-o", "a.nps")
    shutil.copy(inlined(options="-O0"), "a.elf")
    assert "has changed since the run" in refusal("convert", "a.guestprof", "a.lcov")
    assert "give --symbols" in refusal("convert", "a.nps", "a.lcov")
    printed("convert", "a.guestprof", "a.lcov", "--symbols", inlined())
    assert (
        coverage("a.lcov")[0]["leaf"]
        == formats.hot_spots(formats.focus(formats.load("a.nps"), "leaf"))[-1].calls
    )


def test_coverage_refuses_runs_of_different_programs():
    for name, options in ("a", "-O2"), ("copy", "-O2"), ("b", "-O0"), ("bare", "-O0 -g0"):
        emulated(shutil.copy(inlined(options=options), f"{name}.elf"), "-o", f"{name}.guestprof")
    for other in "b.guestprof", "bare.guestprof":
        assert "a .lcov file for each" in refusal("merge", "a.guestprof", other, "-o", "all.lcov")
    printed("merge", "a.guestprof", "copy.guestprof", "-o", "all.lcov")
    assert coverage("all.lcov")[0]["run"] == 2


LOCAL_CPP = """#define INLINED __attribute__((always_inline))
volatile int v;
namespace { struct A { INLINED void go() { v = 1; } }; }
namespace n { static inline INLINED void both(int x) { v = x; } }
void (*volatile pointer)(int) = n::both;
extern "C" void run() {
    [&]() INLINED { v = 2; }();
    [&]() INLINED { v = 3; v = 4; }();
    A().go(); n::both(5); pointer(6); v = 7;
}
"""


@pytest.mark.parametrize("options", ["-O2", "-O2 -flto"])
def test_gccs_lambdas_and_local_functions_have_a_row_each_and_coverage(options):
    with open("a.cpp", "w") as file:
        file.write(LOCAL_CPP)
    flags = f"{BARE} -Wl,-e,run -g {options} a.cpp -o a.elf"
    subprocess.run([tool("g++", "g++"), *flags.split()], check=True)
    emulated("a.elf", "-o", "a.guestprof", "-o", "a.lcov")
    rows = record("top", "a.guestprof")["hot_spots"]
    assert sorted((row["name"], row["line"], row["self_time"]) for row in rows if row["line"]) == [
        ("(anonymous namespace)::A::go", 3, 1),
        ("run::{lambda}::operator()", 7, 1),
        ("run::{lambda}::operator()", 8, 2),
    ]
    assert [(r["name"], r["self_time"]) for r in rows if "both" in r["name"]] == [
        ("n::both(int)", 3)
    ]
    functions = coverage("a.lcov")[0]
    assert (functions["run::{lambda}::operator():8"], functions["n::both(int)"]) == (1, 2)


def test_coverage_from_the_debug_files_of_cc65_and_sdcc(tmp_path):
    sim65_program(tmp_path)
    emulated(
        "prog", "--symbols", "prog.lbl", "--symbols", "prog.dbg", "-o", "a.lcov", "-o", "a.nps"
    )
    emulated(game_boy_rom(), "--video-frames", 100, "-o", "b.lcov", "-o", "b.nps")
    for name in "ab":
        functions, lines = coverage(f"{name}.lcov")
        calls = {
            str(row.location): row.calls for row in formats.hot_spots(formats.load(f"{name}.nps"))
        }
        assert len(+Counter(functions)) > 3 and any(lines.values())
        assert {n: bool(count) for n, count in functions.items()} == {
            n: n in calls for n in functions
        }


def test_annotate_takes_a_routine_after_an_option_and_emulate_names_a_missing_file():
    emulated(inlined(), "--count", "memory", "-o", "a.guestprof")
    listing = printed(
        "annotate", "a.guestprof", "--counter", "writes", "--source", FIXTURES, "rotate"
    )
    assert re.search(r"105 .* table\[x & 15\] = x;", listing)
    assert "No such file" in refusal("emulate", "nope.elf", "--instructions", 5)
