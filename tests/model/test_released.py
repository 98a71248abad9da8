"""What each release stored opens whole."""

import inspect
import pickle
import typing

import pytest

import formats
import tracer
from tests.support import FIXTURES, pickled_names

STORED = FIXTURES / "released"

RELEASED = b"(cformats._flat\nHotSpot\ncformats._combine\nChange\ncformats._limits\nLimits\nl."
RELEASED_CLOCK = (
    b"\x80\x02ctracer._clock\nCycleClock\nq\x00)\x81q\x01}q\x02(X\x02\x00\x00\x00hzq\x03M\xe8\x03"
    b"X\x04\x00\x00\x00unitq\x04X\x01\x00\x00\x00Tq\x05X\x05\x00\x00\x00_readq\x06N"
    b"X\x05\x00\x00\x00_maskq\x07K\xffX\x06\x00\x00\x00_valueq\x08K\xfaub."
)
"""`CycleClock(1000, bits=8, unit="T")` at 250, from the first release's Python engine."""


def test_a_released_pickle_equals_its_capture():
    snapshot = pickle.loads((STORED / "641a196.pickle").read_bytes())
    assert snapshot == formats.load(STORED / "641a196.guestprof")
    assert snapshot.timeline.markers[0].name and formats.merge([snapshot]).threads
    assert pickle.loads(RELEASED) == [formats.HotSpot, formats.Change, formats.Limits]


def test_released_symbols_answer_as_they_did_and_samples_load():
    """The file has each answer that the release gave, at the addresses where it changed."""
    stored = pickle.loads((STORED / "641a196-tracer.pickle").read_bytes())
    for symbols, count, answers in stored["symbols"]:
        assert type(symbols) is tracer.Symbols and len(symbols) == count
        for address, bank, *answer in answers:
            assert [symbols.name_at(address, bank), symbols.routine_at(address, bank)] == answer
    assert stored["state"] == tracer.GuestState(fn=1, phase=tracer.Phase.GPU)
    ranked, _, overview, thread = stored["rows"]
    assert (ranked.share, overview.missed, thread.name) == (1, 0, "MainThread")


def test_the_pickle_of_the_second_release_equals_its_capture():
    stored = pickle.loads((STORED / "014fc46.pickle").read_bytes())
    snapshot = formats.load(STORED / "014fc46.guestprof")
    assert stored["snapshot"] == snapshot and snapshot.video_frames.work == (300, 290, 290)
    rows = formats.hot_spots(snapshot), formats.hot_lines(snapshot), formats.sites(snapshot)
    assert stored["rows"][:3] == list(rows) and all(rows)
    assert stored["rows"][4] == snapshot.threads[0].frames
    typed, loaded = stored["symbols"]
    assert typed.routine_at(0x104) == stored["routine"] and typed.name_at(0x4000, 1) == "g"
    assert (loaded.name_at(0x210), loaded.line_at(0x210)) == ("_draw", ("sd.c", 3))
    assert (stored["clock"].unit, stored["state"].fn) == ("T", 1)
    assert stored["sampler"][1][0].name == "MainThread"


def test_a_snapshot_is_pickled_as_its_capture():
    snapshot = formats.load(STORED / "014fc46.guestprof")
    data = pickle.dumps(snapshot, protocol=3)
    assert pickled_names(data) == {"formats.legacy snapshot_from_capture"}
    assert pickle.loads(data) == snapshot and pickle.loads(data).duration == snapshot.duration
    things = [formats.hot_spots(snapshot), snapshot.threads[0].frames, snapshot.timeline]
    assert pickle.loads(pickle.dumps(things)) == things


def test_tools_find_the_source_and_the_types_of_public_classes():
    for name in formats.__all__:
        assert name in inspect.getsource(thing := getattr(formats, name))
        assert all(typing.get_type_hints(thing).values())
    assert "class CycleClock" in inspect.getsource(tracer.CycleClock)


@pytest.mark.parametrize("protocol", [0, 3])
def test_a_clock_keeps_its_time_and_width(protocol):
    clock = pickle.loads(RELEASED_CLOCK)
    for expected in (10, 0):  # The counter wraps from 250 to 4, and the copy starts there.
        with tracer.Profiler(clock=clock) as profiler:
            profiler.enter("f")
            profiler.exit(now=4)
        assert [spot.self_time for spot in formats.hot_spots(profiler.snapshot())] == [expected]
        data = pickle.dumps(clock, protocol)
        clock = pickle.loads(data)
    assert (clock.hz, clock.unit) == (1000, "T")
