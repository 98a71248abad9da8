"""`guestprof emulate` on a Game Boy ROM."""

import json
import re
import zlib
from base64 import b64decode
from pathlib import Path

import pytest

import formats
from tests.adapters.bare_machine import calls
from tests.adapters.test_pyboy import COUNTED, STARTED, game_boy, own_counts, state_of, total
from tests.cli.driver import guestprof, printed, refusal
from tests.guests import game_boy_rom

pytestmark = pytest.mark.usefixtures("in_folder")


def emulate(rom, frames, *arguments):
    result = guestprof("emulate", rom, "--video-frames", frames, *arguments, "-o", "p.guestprof")
    assert result.status == 0 and result.err.startswith(f"After {frames} video frames"), result.err
    return formats.load("p.guestprof")


def test_it_finds_the_symbols_and_runs_as_pyboy_does():
    snapshot, alone = emulate(game_boy_rom(), 120), game_boy(frames=120)
    assert total(snapshot) == alone._cycles() and not snapshot.notices
    assert calls(snapshot, COUNTED)["_bank2"] == own_counts(alone)["_bank2"]
    assert "map[i] = i ^ frame;" in printed("annotate", "p.guestprof", "_load_level")


def test_from_a_save_state_the_level_load_is_the_worst_frame():
    Path("game.state").write_bytes(state_of(game_boy(frames=STARTED)))
    snapshot = emulate(game_boy_rom(), 50, "--state", "game.state")
    assert calls(formats.video_range(snapshot, snapshot.video_frames.worst))["_load_level"] == 1


def test_buttons_are_held_for_their_frames():
    rom = bytearray(game_boy_rom().read_bytes())
    rom[0x40] = 0xD9  # reti
    # At each VBlank, it calls $214 if Start is down.
    rom[0x200:0x216] = bytes.fromhex("3e01 e0ff fb 76 3e10 e000 f000 cb5f cc1402 18f2 00 c9 00")
    Path("pad.gb").write_bytes(rom)
    Path("play.txt").write_text("\ufeff# Twice.\r\n90 START\r\n\r\n100\ta+start\t5\r\n110 b\r\n")
    assert calls(emulate("pad.gb", 120, "--buttons", "play.txt"))["0x214"] == 6


def test_bad_input_is_refused():
    rom = game_boy_rom()
    Path("bad.txt").write_text("1 a\n2 jump\n")
    Path("bad.gb").write_bytes(b"short")
    assert "bad.txt: line 2: there is no button 'jump'" in refusal(
        "emulate", rom, "--buttons", "bad.txt"
    )
    assert "bad.txt: PyBoy cannot load it" in refusal("emulate", rom, "--state", "bad.txt")
    assert "bad.gb: PyBoy cannot run it" in refusal("emulate", "bad.gb")
    assert "--call does not apply" in refusal("emulate", rom, "--call", "main")


def test_a_report_alone_gets_the_trees_of_its_video_frames():
    assert guestprof("emulate", game_boy_rom(), "--video-frames", 90, "-o", "p.html").status == 0
    packed = re.search(r'"series":"([^"]+)"', Path("p.html").read_text("utf-8"))[1]
    assert json.loads(zlib.decompress(b64decode(packed)))["video"]["parts"]["sizes"] == [1] * 90


def cartridge(code, color=False):
    """Writes game.gb, which runs `code` at $0150."""
    rom = bytearray(0x8000)
    rom[0x100:0x104], rom[0x143] = bytes.fromhex("00 c35001"), 0xC0 * color
    data = bytes.fromhex(code)
    rom[0x150 : 0x150 + len(data)] = data
    rom[0x14D] = -sum(byte + 1 for byte in rom[0x134:0x14D]) & 255
    Path("game.gb").write_bytes(rom)


@pytest.mark.parametrize("hz", [4_194_304, 8_388_608])
def test_a_video_frame_lasts_as_long_at_double_speed(hz):
    # di; ld a, $30; ldh (P1), a; ld a, 1; ldh (KEY1), a; stop; 1: nop; jr 1b
    cartridge("f3 3e30 e000 3e01 e04d 1000 00 18fd", color=True)
    guestprof("emulate", "game.gb", "--video-frames", 300, "--hz", hz, "-o", "p.guestprof")
    snapshot = formats.load("p.guestprof")
    seconds = sum(thread.total_time for thread in snapshot.threads) / hz
    assert seconds == pytest.approx(300 * 70_224 / 4_194_304, rel=0.01)
    (nop,) = (row for row in formats.sites(snapshot) if row.site.address == 0x15B)
    assert nop.self_time == nop.hits * 4 * hz // 8_388_608


@pytest.mark.parametrize(
    "poorer", ["ASxxxx Assembler V02.00\n  0 _main    000000 GR\n", "; by makebin\n00:0150 _main\n"]
)
def test_the_fullest_symbol_file_is_taken(poorer):
    cartridge("cd5501 18fb c9")  # 1: call draw; jr 1b; draw: ret
    Path("game.sym").write_text(poorer)
    Path("game.noi").write_text("DEF _main 0x150\nDEF _draw 0x155\n")
    guestprof("emulate", "game.gb", "--video-frames", 70, "-o", "p.guestprof")
    assert "_draw" in {
        str(spot.location) for spot in formats.hot_spots(formats.load("p.guestprof"))
    }
    assert "game.sym" in refusal("emulate", "game.gb", "-o", "game.sym", "--format", "text")


@pytest.mark.parametrize(
    ("code", "told"),
    [("dd", "illegal opcode $DD at $0151"), ("ff", "endless RST $38 at $0038")],
)
def test_a_crash_ends_the_run(code, told):
    cartridge("f3" + code)
    rom = bytearray(Path("game.gb").read_bytes())
    rom[0x38] = 0xFF
    Path("game.gb").write_bytes(rom)
    result = guestprof("emulate", "game.gb", "-o", "p.guestprof")
    assert result.status == 1 and told in formats.load("p.guestprof").notice_examples["run_failed"]
