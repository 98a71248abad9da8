"""Programs under QEMU's user mode."""

import importlib
import os
import re
import signal
import subprocess
from collections import Counter
from functools import cache

import pytest

import formats
from tests.guests import BARE, build, new_folder
from tests.qemu.running import all_figures, calls, command, fib_calls, profile
from tests.support import FIXTURES, PROJECT, figures, library, paths, require, tool
from tracer.cli import main

EXITS = {
    "x86-64": ("x86_64", r"mov $60, %eax\n xor %edi, %edi\n syscall"),
    "x86": ("i386", r"mov $1, %eax\n xor %ebx, %ebx\n int $0x80"),
    "arm": ("arm", r"mov r7, #1\n mov r0, #0\n svc 0"),
    "thumb": ("arm", r"mov r7, #1\n mov r0, #0\n svc 0"),
    "aarch64": ("aarch64", r"mov x8, 93\n mov x0, 0\n svc 0"),
    "riscv32": ("riscv32", r"li a7, 93\n li a0, 0\n ecall"),
    "riscv64": ("riscv64", r"li a7, 93\n li a0, 0\n ecall"),
    "mips": ("mips", r"li $2, 4001\n li $4, 0\n syscall"),
    "68000": ("m68k", r"moveq #1, %d0\n moveq #0, %d1\n trap #0"),
}
LUA = "/usr/include/lua5.4"
QUERY = """with recursive c(x) as (select 1 union all select x + 1 from c where x < 20000)
    select count(distinct x * x % 9973) from c"""


def counted(target):
    source = f'#include "counted.c"\nvoid _start(void) {{ run(); __asm__("{EXITS[target][1]}"); }}'
    relax = "-mno-relax" * target.startswith("riscv") + "-G0" * (target == "mips")
    return build(
        target, source, f"{BARE} -Wl,-e,_start -O1 -fno-inline -DDEPTH=9 -I{FIXTURES} {relax}"
    )


def under(routine, thread):
    found = [(f">{path}".partition(f">{routine}"), row) for path, row in figures(thread).items()]
    return {routine + rest: row for (_, inside, rest), row in found if inside}


@cache
def linux():
    path = new_folder() / "linux"
    flags = "-O1", "-g", "-pthread", "-Wl,-z,now"
    subprocess.run([tool("g++", "g++"), *flags, FIXTURES / "linux.cc", "-o", path], check=True)
    return path


@pytest.mark.parametrize("target", EXITS)
def test_each_architecture_has_the_programs_own_counts_and_the_figures_of_emulate(target, tmp_path):
    library("unicorn")
    snapshot, _ = profile(tmp_path, EXITS[target][0], program := counted(target))
    found = calls(*snapshot.threads)
    assert [found[name] for name in ("fib", "dive", "leaf", "op_add")] == [fib_calls(9), 18, 4, 5]
    assert main(["emulate", str(program), "--call", "run", "-o", f"{tmp_path}/e.guestprof"]) == 0
    (emulated,) = formats.load(tmp_path / "e.guestprof").threads
    assert under("run", snapshot.threads[0]) == under("run", emulated)
    assert not snapshot.notices


def test_qemu_10_gives_the_figures_of_qemu_7(tmp_path):
    program = counted("aarch64")
    old = profile(tmp_path, "aarch64", program)[0]
    newer = PROJECT / ".oracles/qemu/bin/qemu-execve-aarch64"
    require(newer.exists(), "QEMU 10 (.ci/oracles fetches it)")
    assert main(["qemu", "-o", f"{tmp_path}/new.guestprof", "--", str(newer), str(program)]) == 0
    new = formats.load(tmp_path / "new.guestprof")
    assert all_figures(new.threads[0], "run") == all_figures(old.threads[0], "run")
    assert calls(*new.threads)["fib"] == fib_calls(9)


def test_every_line_equals_callgrinds_and_spans_and_coverage_are_written(tmp_path):
    program = build("x86-64", "lines.c", f"{BARE} -O1 -g -DROUNDS=10")
    options = "--span", "sort:crc32", "-o", tmp_path / "run.lcov"
    snapshot, _ = profile(tmp_path, "x86_64", program, options=options)
    flags = "--tool=callgrind", "--compress-pos=no", f"--callgrind-out-file={tmp_path}/out"
    subprocess.run([tool("valgrind", "valgrind"), "-q", *flags, program], check=True)
    theirs, ours = Counter(), Counter()
    own_costs = re.sub(r"calls=.*\n.*\n", "", (tmp_path / "out").read_text())
    for line, cost in re.findall(r"^(\d+) (\d+)$", own_costs, re.M):
        theirs[int(line)] += int(cost)
    for row in snapshot.threads[0].sites:
        ours[row.site.line] += 0 if row.callee else row.hits
    exits = max(ours)  # Callgrind leaves out the block that never ends.
    assert len(ours) > 20
    assert {**+ours, exits: 0} == {**theirs, exits: 0}
    assert paths(snapshot.threads[0])["<outside>>_start>run>crc32>step"].inlined
    assert [span.count for span in snapshot.spans] == [10]
    assert "FNDA:10,crc32" in (tmp_path / "run.lcov").read_text()


@pytest.mark.parametrize("seed", [2, 5, 6, 11, 12, 27, 32, 58, 183, 347, 390, 466])
def test_a_generated_program_has_the_tree_the_sites_and_the_peak_of_emulate(seed, tmp_path):
    library("unicorn")
    assert importlib.import_module("tests.qemu.generated").check(seed, tmp_path) == []


def test_shortcuts_change_no_figure_and_no_event_of_a_real_program(tmp_path):
    """With counts of memory, every block goes through the tracker."""
    script = "local function f(n) return n < 2 and n or f(n - 1) + f(n - 2) end"
    script += " for i = 1, 50 do pcall(error, ('%d'):format(f(9))) end"
    source = """#include <lauxlib.h>
        #include <lualib.h>
        long time(long *unused) { return 0; } /* Lua seeds its hashes with this. */
        int main(int count, char **words)
        {
            lua_State *lua = luaL_newstate();
            return luaL_openlibs(lua), luaL_dostring(lua, words[1]);
        }"""
    (tmp_path / "host.c").write_text(source)
    require(os.path.isdir(LUA), "Lua's headers (Debian package liblua5.4-dev)")
    flags = f"gcc -g -O1 -I{LUA} host.c -l:liblua5.4.a -lm -o host"
    subprocess.run(flags.split(), cwd=tmp_path, check=True)
    quick, slow = (
        profile(tmp_path, "x86_64", "-seed", "1", tmp_path / "host", script, options=options)[0]
        for options in ((), ("--count", "memory"))
    )
    assert calls(*quick.threads)["luaD_throw"] == 50
    assert all_figures(quick.threads[0], "main") == all_figures(slow.threads[0], "main")
    assert quick.threads[0].extras.line_times == slow.threads[0].extras.line_times
    assert list(quick.timeline.slices()) == list(slow.timeline.slices())


def test_the_hottest_functions_of_a_real_program_are_callgrinds(tmp_path):
    program = tool("sqlite3", "sqlite3"), ":memory:", QUERY
    snapshot = formats.fold_inlined(profile(tmp_path, "x86_64", *program)[0])
    flags = "--tool=callgrind", "--skip-plt=no", f"--callgrind-out-file={tmp_path}/out"
    subprocess.run([tool("valgrind", "valgrind"), "-q", *flags, *program], check=True)
    listing = subprocess.check_output(["callgrind_annotate", tmp_path / "out"], text=True)
    ours, theirs = Counter(), Counter()
    for row in formats.hot_spots(snapshot):
        ours[row.location.method] += row.self_time
    for cost, name in re.findall(r"(?m)^ *([\d,]+) .*\?:(sqlite\w+)", listing):
        theirs[name] += int(cost.replace(",", ""))
    assert len(hottest := dict(theirs.most_common(10))) == 10
    assert {name: ours[name] for name in hottest} == pytest.approx(hottest, rel=0.01)


def test_a_peak_that_qemu_does_not_show_is_noticed(tmp_path):
    source = """__attribute__((noipa))
        void leaf(int n) { *(volatile char *)__builtin_alloca(n) = 1; }
        void _start(void) { leaf(5000); __asm__("%s"); }"""
    program = build("x86-64", source % EXITS["x86-64"][1], f"{BARE} -O1")
    assert profile(tmp_path, "x86_64", program)[0].notice_examples == {"stack_unseen": "leaf"}


def test_memory_counts_equal_those_of_emulate(tmp_path):
    library("unicorn")
    program, flag = counted("riscv32"), ("--count", "memory")
    snapshot, _ = profile(tmp_path, "riscv32", program, options=flag)
    main(["emulate", str(program), "--call", "run", *flag, "-o", f"{tmp_path}/e.guestprof"])
    for name in "reads", "writes":
        ours, theirs = (
            under("run", formats.by_counter(each, name).threads[0])
            for each in (snapshot, formats.load(tmp_path / "e.guestprof"))
        )
        assert ours == theirs
        assert ours["run"][1] > 100


@pytest.mark.parametrize("how", ["longjmp", "throw", "signal"])
def test_a_jump_out_of_a_recursion_lands_at_its_own_level(how, tmp_path):
    snapshot, _ = profile(tmp_path, "x86_64", linux(), how)
    found = under("main", snapshot.threads[0])
    assert {p: row[0] for p, row in found.items() if p.endswith("leaf")} == {
        "main>dive>dive>leaf": 3
    }


def test_each_thread_has_a_tree_and_libraries_have_names(tmp_path):
    options = "--span", "work:fib", "--span", "work:main"
    snapshot, _ = profile(tmp_path, "x86_64", linux(), "threads", options=options)
    found = {thread.name: calls(thread)["fib"] for thread in snapshot.threads}
    assert found == {"Main": 0, **{f"Thread {2 + i}": fib_calls(20 + i) for i in range(3)}}
    assert calls(snapshot.threads[0])["pthread_create"] == 3
    first, never = snapshot.spans
    assert (first.count, first.min, never.count) == (3, first.max, 0)


@pytest.mark.parametrize("target", ["x86-64", "aarch64"])
def test_each_coroutine_is_a_task(target, tmp_path):
    snapshot, _ = profile(tmp_path, EXITS[target][0], build(target, "coroutines.c", "-O1 -static"))
    found = [under("work", thread) for thread in snapshot.threads]
    assert [(each["work>fib"][0], each["work>yield"][0]) for each in found[1:]] == [(10, 10)] * 2
    fibs = [calls(thread)["fib"] for thread in snapshot.threads]
    assert fibs == [20 * fib_calls(3), 10 * fib_calls(5), 10 * fib_calls(6)]
    assert found[0] == {}
    assert max(peak.bytes for peak in formats.stack_peaks(snapshot)) < 16384
    assert not snapshot.notices


def test_a_program_with_the_note_of_go_is_flat(tmp_path):
    note = r".pushsection .note.go.buildid, \"a\", @note\n .long 4, 0, 4, 0x6F47\n .popsection"
    source = f'#include "coroutines.c"\n__asm__("{note}");'
    program = build("x86-64", source, f"-O1 -static -I{FIXTURES}")
    (thread,) = profile(tmp_path, "x86_64", program)[0].threads
    assert paths(thread)["<outside>>yield"].calls == 20
    assert paths(thread)["<outside>>fib"].calls == 100 + 150 + 250


def test_an_exec_is_noticed_unless_it_fails(tmp_path):
    for program, status, noticed in ("/bin/true", 0, 1), ("/no/such", 127, 0):
        snapshot, _ = profile(tmp_path, "x86_64", "/usr/bin/env", program, status=status)
        assert snapshot.notices.get("exec_unfollowed", 0) == noticed


def test_the_symbols_of_another_build_are_refused(capsys):
    program, other = (
        build("x86-64", f"int main() {{ return {n}; }}", "-Wl,--build-id") for n in "01"
    )
    for symbols, cause in (other, "build id"), (counted("aarch64"), "CPU"):
        assert main(["qemu", "--symbols", str(symbols), "--", "qemu-x86_64", str(program)]) == 2
        assert capsys.readouterr().err.endswith(f"it has another {cause}\n")


def test_a_child_process_has_a_tree(tmp_path):
    snapshot, _ = profile(tmp_path, "x86_64", linux(), "fork")
    found = {thread.name: calls(thread)["fib"] for thread in snapshot.threads}
    assert found == {"Main": fib_calls(10), "Process 2": fib_calls(15)}
    parent, child = (under("main", thread) for thread in snapshot.threads)
    assert (parent["main"][0], child["main"][0], child["main>fib"][0]) == (1, 0, 1)


def test_signals_that_come_at_any_block_leave_the_counts_true(tmp_path):
    snapshot, done = profile(tmp_path, "x86_64", linux(), "alarm")
    alarms, rounds = map(int, done.stdout.split())
    found = calls(*snapshot.threads)
    assert (found["on_alarm"], found["leaf"]) == (alarms, alarms)
    assert found["fib"] == rounds * fib_calls(10)
    assert max(path.count("fib") for path in paths(snapshot.threads[0])) == 10


def test_libraries_that_take_turns_at_one_address_keep_their_names(tmp_path):
    source = "int n; void %s(void) { n++; } void entry(void) { %s(); }"
    files = [build("x86-64", source % (name, name), "-shared -fpic") for name in ("one", "two")]
    snapshot, _ = profile(tmp_path, "x86_64", linux(), "dlopen", *files, files[1])
    found = calls(*snapshot.threads)
    assert (found["one"], found["two"]) == (1, 2)


def test_the_streams_and_the_status_pass_through(tmp_path):
    script = "read word; echo $word; echo bad >&2; exit 7"
    _, done = profile(tmp_path, "x86_64", "/bin/sh", "-c", script, status=7, given="good\n")
    assert (done.stdout, done.stderr.splitlines()[0]) == ("good\n", "bad")


def waiting(folder):
    """Returns guestprof's process and QEMU's id, once the guest waits for its input."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(
        command(folder, "x86_64", linux(), "wait"),
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    )
    return process, int(process.stdout.readline())


@pytest.mark.parametrize(("ending", "status"), [("kill", 137), ("ctrl-c", -2), ("terminate", 143)])
def test_a_run_that_is_ended_keeps_its_profile(ending, status, tmp_path):
    process, qemu = waiting(tmp_path)
    with process:
        if ending == "kill":
            os.kill(qemu, signal.SIGKILL)
        elif ending == "ctrl-c":
            os.killpg(process.pid, signal.SIGINT)
        else:
            process.terminate()
        assert process.wait(60) == status
    snapshot = formats.load(tmp_path / "run.guestprof")
    assert calls(*snapshot.threads)["fib"] == fib_calls(20)
    assert "run_failed" in snapshot.notices


def test_qemu_runs_on_when_guestprof_is_killed(tmp_path):
    process, _ = waiting(tmp_path)
    process.kill()
    assert process.communicate(b"\n", timeout=60)[0] == b"done\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "give QEMU's command"),
        ("-- qemu-sparc program", "sparc code cannot be followed"),
        ("-- ./qemu-system-x86_64", "does not show the CPU's mode"),
        ("-- ls", "not named as a QEMU is"),
        ("-- ./qemu-mips program", "is not installed"),
        ("-- ./qemu-arm program", "built without plugins"),
    ],
)
def test_what_cannot_be_followed_is_refused_in_one_line(
    words, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for name in "qemu-arm", "qemu-system-x86_64":
        (tmp_path / name).write_text("#!/bin/sh\necho usage\n")
        (tmp_path / name).chmod(0o755)
    assert main(["qemu", *words.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
