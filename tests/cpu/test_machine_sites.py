"""Counts for each address and source line, against Callgrind and against unicorn's own hook."""

import subprocess
from collections import Counter

import pytest
import unicorn

import formats
import tracer
from tests.adapters.bare_machine import BareMachine
from tests.cli.driver import guestprof, printed
from tests.guests import BARE, build, counted
from tests.support import FIXTURES, tool

pytestmark = pytest.mark.usefixtures("in_folder")


def emulate(*arguments):
    result = guestprof("emulate", *arguments, "-o", "p.guestprof")
    assert result.status == 0, result.err
    return formats.load("p.guestprof")


def assert_sites_add_up(snapshot):
    own, total = Counter(), Counter()
    for row in formats.sites(snapshot):
        assert row.site.address is not None or not row.self_time
        own[row.location] += row.self_time
        total[row.location] += row.total_time
    for spot in formats.hot_spots(snapshot):
        if own[spot.location]:
            assert (own[spot.location], total[spot.location]) == (spot.self_time, spot.total_time)


def lines_by_callgrind(path):
    options = "-q --tool=callgrind --callgrind-out-file=out --compress-pos=no"
    subprocess.run([tool("valgrind", "valgrind"), *options.split(), path], check=True)
    lines, of_call = Counter(), False
    with open("out") as file:
        for line in file:
            if line[0].isdigit() and not of_call:
                number, count = map(int, line.split())
                lines[number] += count
            of_call = line.startswith("calls=")
    return lines


def test_every_line_equals_callgrinds_count():
    path = build("x86-64", "lines.c", f"-O1 -g {BARE} -DROUNDS=1")
    snapshot, ours = emulate(path), Counter()
    for row in formats.sites(snapshot):
        ours[row.site.line] += row.self_time
    theirs = lines_by_callgrind(path)
    # Callgrind leaves out the block that exits.
    (exit_line,) = (line for line in ours if ours[line] != theirs[line])
    assert "_start" in (FIXTURES / "lines.c").read_text().splitlines()[exit_line - 1]
    assert len(theirs) > 20 and theirs.keys() <= ours.keys()
    assert_sites_add_up(snapshot)
    assert "crc = step(crc);" in printed("annotate", "p.guestprof", "crc32", "--source", FIXTURES)


@pytest.mark.parametrize("symbols", [True, False])
@pytest.mark.parametrize("target", ["x86", "cortex-m0", "mips"])
def test_each_address_has_its_hits_also_in_a_run_that_is_cut_up(target, symbols):
    oracle, machine = (BareMachine(target, counted(target, "-O2")) for _ in range(2))
    executed, hits = Counter(), Counter()
    oracle.uc.hook_add(unicorn.UC_HOOK_CODE, lambda uc, address, *_: executed.update([address]))
    oracle.run()
    profiler, _ = machine.attach(symbols, sites=True)
    machine.run()
    profiler.clear()
    machine.run(41)
    for row in formats.sites(snapshot := profiler.snapshot()):
        assert row.hits == row.self_time
        hits[row.site.address] += row.hits
    assert +hits == executed
    assert_sites_add_up(snapshot)


def test_without_source_annotate_shows_a_disassembly():
    emulate(counted("cortex-m3", "-O1"))
    assert "push {r" in printed("annotate", "p.guestprof", "fib")
    assert "subs r0" in printed("top", "p.guestprof", "--by", "address")


def test_a_helpers_time_is_in_the_line_that_called_it_under_unicorn():
    source = "int f(int n) {\nint s = 1000000;\nwhile (--n)\ns += s / n;\nreturn s; }"
    path = build("cortex-m0", source, f"-O1 -g {BARE} -Wl,-e,f -lgcc")
    symbols = tracer.Symbols.load(path)
    line_at = symbols.line_at
    symbols.line_at = lambda *place: (
        ((found := line_at(*place)) and "guest.c" in found[0] and found) or None
    )
    machine, profiler = BareMachine("cortex-m0", path), tracer.Profiler(tracer.CycleClock(1))
    machine.uc.reg_write(unicorn.arm_const.UC_ARM_REG_R0, 20)
    tracer.adapters.unicorn.attach(machine.uc, profiler, symbols, sites=True)
    machine.run()
    top = formats.hot_lines(snapshot := profiler.snapshot())[0]
    assert (
        top.line == 4 and top.total_time > 0.9 * snapshot.threads[0].total_time > 10 * top.self_time
    )


def test_the_line_that_calls_the_6502s_helpers_is_on_top():
    debug = "-t sim6502 -O -g -Ln life.lbl -Wl --dbgfile,life.dbg"
    subprocess.run(["cp", FIXTURES / "life.c", "."], check=True)
    subprocess.run([tool("cl65", "cc65"), *debug.split(), "life.c"], check=True)
    snapshot = emulate("life", "--symbols", "life.lbl", "--symbols", "life.dbg")
    top, whole = formats.hot_lines(snapshot)[0], snapshot.threads[0].total_time
    assert (top.line, top.hits) == (17, 2 * 240 * 9) and not snapshot.notices
    assert round(100 * top.total_time / whole) == 86
    assert_sites_add_up(snapshot)
