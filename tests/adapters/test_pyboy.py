"""The PyBoy adapter, on a game that counts its own calls, beside a PyBoy that is left alone."""

import io
import struct
import warnings
from unittest import mock

import pytest

import tracer
from tests.adapters.bare_machine import calls
from tests.guests import game_boy_rom
from tests.support import library, trees

COUNTED = "_vbl _tim _update move _fib _load_level _ai0 _ai1 _bank1 _bank2".split()  # noqa: SIM905
HZ, STARTED = 4_194_304, 80
"""By that video frame the game is in its main loop."""


def game_boy(rom=None, frames=0, **options):
    with warnings.catch_warnings(action="ignore"):
        make = library("pyboy").PyBoy
    image = io.BytesIO(rom or game_boy_rom().read_bytes())
    pyboy = make(image, window="null", log_level="ERROR", **options)
    pyboy.set_emulation_speed(0)
    pyboy.tick(frames, False)
    return pyboy


def attach(pyboy, symbols=None, **options):
    profiler = tracer.Profiler(tracer.CycleClock(HZ))
    rom = game_boy_rom()
    symbols = symbols or tracer.Symbols.load(rom.with_suffix(".sym"), rom.with_suffix(".cdb"))
    return profiler, tracer.adapters.pyboy.attach(pyboy, profiler, symbols, **options)


def own_counts(pyboy):
    counts = struct.unpack("<10H", bytes(pyboy.memory[0xC400:0xC414]))
    return dict(zip(COUNTED, counts, strict=True))


def state_of(pyboy):
    pyboy.save_state(file := io.BytesIO())
    return file.getvalue()


def total(snapshot):
    return sum(thread.total_time for thread in snapshot.threads)


def until_halted(pyboy):
    """So that no routine has been called and has yet to count itself."""
    while pyboy.memory[pyboy.register_file.PC] != 0x76:
        pyboy.tick(1, False)


@pytest.mark.parametrize("cgb", [False, True])
def test_calls_and_cycles_are_exact_and_the_guest_runs_as_without_us(cgb):
    alone, pyboy = game_boy(cgb=cgb), game_boy(cgb=cgb)
    profiler, cpu = attach(pyboy)
    for each in (alone, pyboy):
        each.tick(220)
        each.button("start")
        until_halted(each)
    snapshot = profiler.snapshot()
    assert state_of(pyboy) == state_of(alone) and total(snapshot) == alone._cycles()
    assert calls(snapshot, COUNTED) == own_counts(pyboy) and not snapshot.notices
    assert len(snapshot.video_frames.work) == pyboy.frame_count
    vblank = trees(profiler)["VBlank"]
    assert vblank["0x40>isr_vbl>0xff80"][0] == vblank["0x40"][0] == own_counts(pyboy)["_vbl"]
    cpu.detach()
    pyboy.tick(5)
    assert total(profiler.snapshot()) == total(snapshot)


def test_an_entry_without_a_label_is_not_named_after_the_routine_before_it():
    pyboy = game_boy()
    profiler, _ = attach(pyboy)
    pyboy.tick(STARTED, False)
    assert "<outside>>0x100>start>_main" in trees(profiler)["Main"]


def test_the_level_load_is_the_worst_frame():
    pyboy, loads = game_boy(frames=STARTED), []
    profiler, cpu = attach(pyboy)
    with cpu:
        for _ in range(60):
            pyboy.tick(1, False)
            loads.append(own_counts(pyboy)["_load_level"])
    snapshot = profiler.snapshot()
    assert snapshot.video_frames.worst == loads.index(1) and not snapshot.notices
    assert trees(profiler)["Main"]["<outside>"][2] == 0


def test_hooks_and_save_states_keep_working():
    pyboy, seen = game_boy(frames=STARTED), []
    until_halted(pyboy)
    saved, before, start = state_of(pyboy), own_counts(pyboy), pyboy._cycles()
    profiler, cpu = attach(pyboy)
    update = tracer.symbols.address_of(cpu._symbols, "_update")
    pyboy.hook_register(0, update, lambda _: seen.append(calls(profiler.snapshot())["_update"]), 0)
    with cpu:
        pyboy.tick(10, False)
        once = {name: count - before[name] for name, count in own_counts(pyboy).items()}
        cycles = pyboy._cycles() - start
        pyboy.load_state(io.BytesIO(saved))
        pyboy.tick(10, False)
    snapshot = profiler.snapshot()
    assert seen == list(range(1, 2 * once["_update"] + 1)) and not snapshot.notices
    assert calls(snapshot, COUNTED) == {name: 2 * count for name, count in once.items() if count}
    assert total(snapshot) == 2 * cycles


def test_all_five_interrupts_and_a_halt_with_interrupts_off():
    rom = bytearray(game_boy_rom().read_bytes())
    rom[0x40:0x68] = bytes.fromhex("00d9 000000000000") * 5  # nop; reti
    # di; all requested and enabled; halt; nop; ei; nop; di; none enabled; halt
    rom[0x200:0x211] = bytes.fromhex("f3 3e1f e0ff e00f 76 00 fb 00 f3 af e0ff 76 00")
    alone, pyboy = game_boy(bytes(rom)), game_boy(bytes(rom))
    profiler, cpu = attach(pyboy, {0x200: "start"})
    with cpu:
        alone.tick(STARTED, False)
        pyboy.tick(STARTED, False)
    totals = {thread.name: thread.total_time for thread in profiler.snapshot().threads}
    handlers = dict.fromkeys(["VBlank", "STAT", "Timer", "Serial", "Joypad"], 20 + 4 + 16)
    assert totals.items() > handlers.items() and totals["Main"] < 200
    assert state_of(pyboy) == state_of(alone) and not profiler.snapshot().notices


def test_what_cannot_be_followed_is_refused(profiler):
    pyboy = game_boy()
    with attach(pyboy)[1], pytest.raises(tracer.TraceError, match="attached already"):
        attach(pyboy)
    with pytest.raises(TypeError, match="no compiled PyBoy"):
        attach(mock.Mock(_cycles=lambda: 0))
    with mock.patch.object(tracer.adapters.pyboy, "version", lambda _: "2.6.0"):  # noqa: SIM117
        with pytest.raises(ValueError, match=r"this is 2\.6\.0: pip install pyboy==2\.8\.1"):
            attach(pyboy)
