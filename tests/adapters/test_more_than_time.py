"""Inlined frames, stack peaks, spans and memory counters, against unicorn's hooks and addr2line."""

import io
import pickle
import shutil
import subprocess

import pytest

import formats
import tracer
from tests.adapters.bare_machine import BareMachine
from tests.adapters.generated import TARGETS
from tests.adapters.hooked import differences
from tests.guests import BARE, COMPILERS, build, new_folder
from tests.support import FIXTURES, tool


def with_gcc(target, options, size=200):
    return build(target, "inlined.c", f"{BARE} -Wl,-e,run -g -DSIZE={size} {options}")


def with_clang(target, options, size=200):
    folder = new_folder()
    flags = f"--target={TARGETS[target][0]} {COMPILERS[target][1]} -g -DSIZE={size} {options}"
    flags += " -c -fno-pic -o guest.o" + " -mno-relax" * ("riscv" in target)
    compiler = [tool("clang", "clang"), FIXTURES / "inlined.c", *flags.split()]
    subprocess.run(compiler, cwd=folder, check=True)
    linker = [tool("ld.lld", "lld"), "-static", "-e", "run", "guest.o", "-o", "guest.elf"]
    subprocess.run(linker, cwd=folder, check=True)
    return folder / "guest.elf"


def profile(target, path, **options):
    machine = BareMachine(target, path)
    profiler, cpu = machine.attach(entry=machine.entry, **options)
    with cpu:
        machine.run()
    return profiler.snapshot()


def fully(target, path):
    return lambda spans: profile(target, path, sites=True, count_memory=True, spans=spans)


@pytest.mark.parametrize("size", [200, 9000])
@pytest.mark.parametrize("options", ["-O2", "-O2 -flto", "-O0", "-Os -gdwarf-4"])
@pytest.mark.parametrize("compiler", [with_gcc, with_clang])
@pytest.mark.parametrize("target", ["cortex-m3", "riscv32", "x86-64"])
def test_all_equals_what_hooks_see(target, compiler, options, size):
    path = compiler(target, options, size)
    assert differences(target, path, fully(target, path)) == {}


@pytest.mark.parametrize("size", [200, 9000])
@pytest.mark.parametrize("target", ["cortex-m0", "arm", "aarch64", "riscv64", "x86", "68000"])
def test_so_it_does_on_other_cpus(target, size):
    path = with_gcc(target, "-O2", size)
    assert differences(target, path, fully(target, path)) == {}


@pytest.mark.parametrize("sites", [False, True])
def test_folding_gives_the_tree_of_a_program_without_dwarf(sites, tmp_path):
    path = with_gcc("x86-64", "-O2")
    subprocess.run(["strip", "-g", shutil.copy(path, tmp_path)], check=True)
    whole, plain = (profile("x86-64", at, sites=sites) for at in (path, tmp_path / path.name))
    ((folded,), (tree,)) = formats.fold_inlined(whole).threads, plain.threads

    def rows(tree):
        figures = zip(tree.locations, *tree.columns, strict=True)
        return sorted(figures, key=str), sorted(
            (r.site.address, str(r.location), *r[3:5]) for r in tree.sites
        )

    assert any(frame.inlined for frame in whole.threads[0].walk())
    assert rows(folded) == rows(tree)


def test_one_row_holds_all_copies_and_a_call_line_has_their_time():
    snapshot = profile("x86-64", with_gcc("x86-64", "-O2"), sites=True)
    spots = {spot.location.method: spot for spot in formats.hot_spots(snapshot)}
    assert len(spots) == len(formats.hot_spots(snapshot))
    assert (spots["both"].calls, spots["both"].inlined) == (7, False)
    assert (spots["mix"].calls, spots["mix"].inlined, spots["mix"].mean_time) == (0, True, None)
    source = (FIXTURES / "inlined.c").read_text().splitlines()
    (line,) = (r for r in formats.hot_lines(snapshot) if "rotate(x) ^" in source[r.line - 1])
    assert line.total_time - line.self_time == spots["rotate"].total_time


def test_it_all_outlives_a_capture_a_pickle_and_a_merge(tmp_path):
    machine = BareMachine("riscv32", path := with_gcc("riscv32", "-O2"))
    clock = tracer.CycleClock(10**6, unit="instructions")
    with tracer.Profiler(clock, capture=tmp_path / "a.guestprof") as profiler:
        options = {"sites": True, "count_memory": True, "spans": ["relay:leaf"]}
        with tracer.adapters.unicorn.attach(
            machine.uc, profiler, tracer.Symbols.load(path), **options
        ):
            machine.run()
    snapshot = profiler.snapshot()
    formats.save(snapshot, stream := io.BytesIO(), "capture")
    assert (
        formats.load(io.BytesIO(stream.getvalue()))
        == snapshot
        == pickle.loads(pickle.dumps(snapshot))
    )
    streamed = formats.load(tmp_path / "a.guestprof")
    assert (streamed.threads, streamed.spans) == (snapshot.threads, snapshot.spans)
    twice = formats.merge([snapshot, streamed])
    (one,), (two,) = snapshot.threads, twice.threads
    assert (two.extras.inlined, two.extras.stack_bytes) == (
        one.extras.inlined,
        one.extras.stack_bytes,
    )
    assert two.extras.line_times == one.extras.line_times + one.extras.line_times
    assert (
        formats.by_counter(twice, "reads").threads[0].total_time
        == 2 * one.extras.counters["reads"].total()
    )
    assert twice.spans[0].count == 2 * snapshot.spans[0].count > 0
    folded = formats.fold_inlined(snapshot)
    assert sorted(folded.timeline.trees()[0].self_times) == sorted(folded.threads[0].self_times)
