"""The examples, against Debian's Lua and simavr, and the counts that their guests keep."""

import re
import subprocess

import formats
import tracer
from tests.cli.driver import printed
from tests.support import PROJECT, figures, require, tool

EXAMPLES = PROJECT / "examples"


def flags_of(*packages):
    command = [tool("pkg-config", "pkg-config"), "--cflags", "--libs", *packages]
    found = subprocess.run(command, capture_output=True, text=True)
    require(found.returncode == 0, f"the development package of {packages[0]}")
    return [flag.replace("-I", "-isystem") for flag in found.stdout.split()]


def calls(snapshot):
    return {spot.location.method: spot.calls for spot in formats.hot_spots(snapshot)}


def test_lua(build, tmp_path):
    host, script = (
        build(EXAMPLES / "lua/profile_lua.c", *flags_of("lua5.4")),
        EXAMPLES / "lua/game.lua",
    )
    ours = subprocess.check_output([host, path := tmp_path / "a.guestprof", script], text=True)
    plain = subprocess.check_output([tool("lua5.4", "lua5.4"), script], text=True)
    counts = {name: int(count) for name, count in map(str.split, plain.splitlines())}
    assert sorted(ours.splitlines()) == sorted(plain.splitlines()) and len(counts) == 5
    snapshot = formats.load(path)
    assert counts.items() <= calls(snapshot).items() and not snapshot.notices
    main, coroutines = (
        {re.sub("<chunk.*?>>", "", path): count for path, (count, *_) in figures(tree).items()}
        for tree in snapshot.threads
    )
    assert main["update>count_down"] == counts["count_down"]  # Tail calls do not nest.
    assert main["update>pcall" + ">load_level" * 4 + ">error"] == counts["update"]
    assert coroutines["move"] == counts["move"] and "update" not in coroutines
    source = script.read_text().splitlines()
    hits = {source[row.line - 1].strip(): row.hits for row in formats.hot_lines(snapshot)}
    assert all(hits[f"calls.{name} = calls.{name} + 1"] == count for name, count in counts.items())

    (broken := tmp_path / "broken.lua").write_text("local function f() error('boom') end f()")
    assert subprocess.run([host, path, broken], capture_output=True).returncode == 1
    assert "boom" in formats.load(path).notice_examples["run_failed"]


def test_simavr(build, tmp_path):
    host = build(EXAMPLES / "simavr/profile_avr.c", *flags_of("simavr", "libelf"))
    source, firmware, path = (
        EXAMPLES / "simavr/firmware.c",
        tmp_path / "a.elf",
        tmp_path / "a.guestprof",
    )
    compiler = tool("avr-gcc", "gcc-avr")
    subprocess.run(
        [compiler, "-mmcu=atmega328p", "-Os", "-gdwarf-4", source, "-o", firmware], check=True
    )
    command = [host, path, firmware, "atmega328p", "16000000"]
    output = subprocess.check_output(command, text=True, stderr=subprocess.STDOUT)
    counts = {
        name: int(count)
        for name, count in re.findall(r"(\w+)=(\d+)", re.sub(r"\x1b\[\d+m", "", output))
    }
    counts["__vector_14"] = counts.pop("ticks")
    snapshot = formats.load(path)
    assert counts.items() <= calls(snapshot).items() and min(counts.values()) > 100
    assert [tree.name for tree in snapshot.threads] == ["Main", "Vector 14", "<idle>"]
    assert f"{sum(tree.total_time for tree in snapshot.threads)} cycles" in output
    assert not snapshot.notices
    # By Atmel's manual: two loads and two stores of 2 cycles, an ADIW of 2, and a RET of 4.
    assert figures(snapshot.threads[1])["__vector_14>sample"][1] == 14 * counts["sample"]
    lines = formats.hot_lines(formats.rename(snapshot, tracer.Symbols.load(firmware)))
    hits = {
        source.read_text().splitlines()[row.line - 1].strip(): row.hits
        for row in lines
        if row.file.endswith("firmware.c")
    }
    assert hits["mixes++;"] == counts["mix"]
    assert "mixes++;" in printed(
        "annotate", path, "mix", "--symbols", firmware, "--source", source.parent
    )
