"""Programs under QEMU's user mode."""

import os
import re
import signal
import subprocess
from collections import Counter
from functools import cache

import pytest

import formats
from tests.guests import BARE, build, new_folder
from tests.qemu.running import calls, command, fib_calls, profile
from tests.support import FIXTURES, figures, library, paths, tool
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
    options = "--span", "main:work"
    snapshot, _ = profile(tmp_path, "x86_64", linux(), "threads", options=options)
    found = {thread.name: calls(thread)["fib"] for thread in snapshot.threads}
    assert found == {"Main": 0, **{f"Thread {2 + i}": fib_calls(20 + i) for i in range(3)}}
    assert calls(snapshot.threads[0])["pthread_create"] == 3


def test_a_child_process_has_a_tree(tmp_path):
    snapshot, _ = profile(tmp_path, "x86_64", linux(), "fork")
    found = {thread.name: calls(thread)["fib"] for thread in snapshot.threads}
    assert found == {"Main": fib_calls(10), "Process 2": fib_calls(15)}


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
        ("-- ls", "not named as a QEMU is"),
        ("-- ./qemu-mips program", "is not installed"),
        ("-- ./qemu-arm program", "built without plugins"),
    ],
)
def test_what_cannot_be_followed_is_refused_in_one_line(
    words, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "qemu-arm").write_text("#!/bin/sh\necho usage\n")
    (tmp_path / "qemu-arm").chmod(0o755)
    assert main(["qemu", *words.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
