"""Text loads the same however it was saved."""

import gzip
import io
from itertools import accumulate
from random import Random

import pytest

import formats
import tracer
from formats import FormatError, Limits
from formats.model import read_lines

STACKS = "main;dessin\u00e9 30\nmain;update 12\n"


def totals(data):
    spots = formats.hot_spots(formats.load(io.BytesIO(data)))
    return {spot.location.method: spot.total_time for spot in spots}


@pytest.mark.parametrize(
    "data",
    [
        STACKS.replace("\n", "\r\n").encode("utf-16"),
        f"\ufeff{STACKS}".encode("utf-16-be"),
        gzip.compress(STACKS.encode("utf-16"), mtime=0),
        STACKS.replace("\n", "\r").encode(),
        b"".join(line.encode("utf-8-sig") for line in STACKS.splitlines(True)),
        f"#build 2024\n{STACKS}".encode(),
    ],
    ids=["utf-16", "big-endian", "gzip", "cr", "joined", "comment"],
)
def test_folded_stacks(data):
    assert totals(data) == {"main": 42, "dessin\u00e9": 30, "update": 12}


def test_names_that_differ_in_a_legacy_byte_stay_apart():
    assert sorted(totals(b"caf\xe9 1\ncaf\xe8 2\n").values()) == [1, 2]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_symbol_file(tmp_path, encoding):
    text = "; C:\\Ren\u00e9\\game.asm\r\n00:0150 draw\r\n00:0200 update\r\n"
    (tmp_path / "a.sym").write_bytes(text.encode(encoding))
    symbols = tracer.Symbols.load(tmp_path / "a.sym")
    assert [symbols.name_at(address, 0) for address in (0x150, 0x200)] == ["draw", "update"]


def test_a_line_end_and_a_character_may_straddle_two_blocks():
    lines = ["\u20ac" * (n % 7) for n in range(100_000)] + ["end"]
    assert list(read_lines(io.BytesIO("\r\n".join(lines).encode()), Limits())) == lines


def test_an_endless_line_is_refused_before_it_is_read():
    stream = io.BytesIO(b"a 1\n" + b"x" * (1 << 22))
    with pytest.raises(FormatError, match="line 2: over the line limit"):
        list(read_lines(stream, Limits(line=1000)))
    assert stream.tell() < 1 << 20


def test_a_gzip_past_the_limit_is_refused_before_a_line_is_parsed():
    data = gzip.compress(b"a 1\nbad line\n" + b"\n" * (1 << 21))
    with pytest.raises(FormatError, match="over the size limit"):
        formats.load(io.BytesIO(data), limits=Limits(size=1 << 20))


def test_the_deepest_stack_of_long_names_loads_by_default():
    profiler = tracer.Profiler(tracer.CycleClock(1000))
    for _ in range(1025):
        profiler.enter("x" * 17_000, 0)
    formats.save(profiler.snapshot(7), stream := io.BytesIO(), "folded")
    assert formats.load(io.BytesIO(stream.getvalue())).threads[0].total_time == 7


def test_a_gzipped_capture_keeps_its_long_timeline(tmp_path):
    profiler, random = tracer.Profiler(tracer.CycleClock(1000), timeline=True), Random(0)
    for now in accumulate(random.randrange(2, 1 << 30) for _ in range(100_000)):
        profiler.enter("f", now), profiler.exit(now + 1)
    formats.save(snapshot := profiler.snapshot(now + 1), tmp_path / "a.gz", "capture")
    assert formats.load(tmp_path / "a.gz").timeline == snapshot.timeline
