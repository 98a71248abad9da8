"""What each writer puts in its files besides routines."""

import re

import pytest

from formats import FormatError
from tests.support import shared, tool
from tests.symbols.toolchains import copy_guest, run
from tracer import Symbols
from tracer.symbols import address_of, is_banked


def outline(symbols, start, end, bank=None):
    """Each routine's name by its start."""
    routines = filter(None, (symbols.routine_at(address, bank) for address in range(start, end)))
    return {routine.start: routine.name for routine in routines}


def sample(name):
    return Symbols.load(shared(f"faults/symbols/{name}"))


@pytest.mark.parametrize(
    ("file", "routines"),
    [
        ("rgbds-one-token.sym", {0x150: "Main", 0x160: "Draw"}),
        ("gbdk-area-markers.sym", {0x300: "_run_game", 0x340: "_move_ship", 0x480: "_poll_keys"}),
        ("acme-constants.vs", {0x810: "main", 0x816: "draw"}),
        ("armips-first-line.sym", {0x8000100: "start_level", 0x8000140: "spawn_actor"}),
        ("dasm-symbol-list.sym", {0x81: "lives", 0xF000: "power_on", 0xF080: "draw_field"}),
        ("ld-map-ram-function.map", {0x8000000: "boot", 0x20000000: "erase_page"}),
        ("node-newline.map", {0xA331C84AE36: "JS:~two", 0x7F73DF7C5B80: "JS:*two"}),
        ("sym-name-comma-size.sym", {0x8900000: "load_stage", 0x8900100: "mix_audio"}),
    ],
)
def test_a_file_has_these_routines_and_no_other_name(file, routines):
    symbols = sample(file)
    assert len(symbols) == len(routines)
    for start, name in routines.items():
        assert symbols.name_at(start) == name
        assert symbols.routine_at(start + 4)[:2] == (name, start)


def test_rows_that_cannot_be_used_are_counted(load):
    assert sample("rgbds-one-token.sym").skipped == 1
    assert sample("node-newline.map").skipped == 2
    assert sample("armips-first-line.sym").skipped == 0
    assert load("My symbols\n00:0150 Main\n").skipped == 1


def test_rgblink_constants_neither_name_nor_split():
    symbols = sample("rgbds-constants.sym")
    assert outline(symbols, 0, 0x310, 0) == {0x150: "Boot", 0x200: "FadeOut", 0x300: "Idle"}
    assert outline(symbols, 0x4000, 0x4210, 1) == {0x4000: "LoadRoom", 0x4200: "DrawRoom"}
    assert [symbols.name_at(address) for address in (0x40, 0x210, 0x4080)] == [None] * 3


def test_only_cc65_makes_up_names_like_its_own(load):
    names = ["Main", "L0200", "M1ACE", "LFACE", "__INIT__", "S1000"]
    assert list(outline(sample("rgbds-plain-names.sym"), 0, 0x200).values()) == names
    assert load("al C:0810 .LFACE\n").name_at(0x810) == "LFACE"
    assert load("al 000800 ._main\nal 000810 .LFACE\n").name_at(0x810) is None


def test_sizes_of_32_bit_consoles(load):
    assert sample("sym-name-comma-size.sym").routine_at(0x8900100).end == 0x89001A8
    symbols = sample("gba-scope-size-sym.sym")
    assert symbols.routine_at(0x8000210) == ("game_loop", 0x8000200, 0x8000280)
    assert symbols.routine_at(0x8000290) == ("read_buttons", 0x8000280, 0x80002A4)
    symbols = load("00000000 0\n08000100 f<a,b>,0001\n08000108 @@loop\n08000110 g,00000004\n\x1a")
    assert symbols.routine_at(0x8000108) == ("f<a,b>", 0x8000100, 0x8000110)
    assert symbols.skipped == 0


def test_sign_extended_addresses_are_found_in_both_forms():
    symbols = sample("mips-sign-extended.nm")
    for start in (0x80001000, 0xFFFFFFFF80001000):
        assert symbols.name_at(start) == "draw"
        assert symbols.routine_at(start + 4) == ("draw", start, start + 0x58)
    assert symbols.name_at(0x80001088) == "Default_Handler"
    assert address_of(symbols, "draw") == 0x80001000


def test_sdcc_debug_labels():
    symbols = sample("sdcc-debug.sym")
    assert outline(symbols, 0, 0x300) == {
        0x200: "__clock",
        0x204: "_exit",
        0x20A: "helper",
        0x210: "_draw",
        0x21E: "_main",
        0x223: "gsinit",
    }
    lines = [symbols.line_at(address) for address in (0x209, 0x20A, 0x210, 0x21D, 0x21E, 0x223)]
    assert lines == [None, ("sd.c", 2), ("sd.c", 3), ("sd.c", 3), ("sd.c", 4), None]


@pytest.fixture(scope="module")
def gameboy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gameboy")
    for name in ("build.sh", "crt0.s", "game.c", "b1.c", "b2.c"):
        copy_guest(f"gameboy/{name}", folder)
    with (folder / "crt0.s").open("a") as source:
        source.write("\nROOM_BYTES == 0x0270\nb_bank1 == 1\n")
    tool("sdcc", "sdcc")
    run(folder, "sh build.sh")
    rows = map(str.split, (folder / "game.noi").read_text().splitlines())
    return folder, {row[1]: int(row[2], 16) for row in rows if row[0] == "DEF"}


@pytest.mark.parametrize("suffixes", ["sym", "noi", "map", "cdb", "cdb noi sym map"])
def test_each_file_of_an_sdcc_link(gameboy, suffixes):
    folder, at = gameboy
    symbols = Symbols.load(*(folder / f"game.{suffix}" for suffix in suffixes.split()))
    assert symbols.skipped == 0
    found = outline(symbols, at["_vbl"], at["___sdcc_call_hl"])
    found.pop(at["_ai"], None)  # A table, which only the linker's own name marks.
    assert " ".join(found.values()) == (
        "_vbl _tim _fib move _ai0 _ai1 _load_level _update _wait_vbl _main"
    )
    assert at["_fib"] < at["ROOM_BYTES"] < at["Fgame$move$0$0"]
    assert symbols.name_at(at["ROOM_BYTES"]) == "_fib"
    assert symbols.name_at(1) is None
    assert is_banked(symbols)
    assert [symbols.name_at(0x4000, bank) for bank in (1, 2, None)] == ["_bank1", "_bank2", None]
    assert symbols.name_at(at["_main"], 0) == "_main"
    if suffixes != "cdb":  # It has only what was compiled with --debug.
        assert symbols.name_at(at["___sdcc_call_hl"]) == "___sdcc_call_hl"
        assert [symbols.name_at(a) for a in (8, at["__moduint"])] == ["rst8", "__moduint"]
        assert symbols.routine_at(0x401E, 2) == ("_bank2", 0x4000, 0x4000 + at["l__CODE_2"])
    assert symbols.line_at(0x4010, 2) == (str(folder / "b2.c"), 2)
    assert symbols.line_at(0x4010) is None
    fib = {symbols.line_at(address) for address in range(at["_fib"], at["Fgame$move$0$0"])}
    assert fib == {(str(folder / "game.c"), 10)}
    # Line 16 shares its label with the end of the function.
    switch = (folder / "game.gb").read_bytes().index(b"\xcd\x00\x40", at["_update"])
    assert symbols.line_at(switch) == (str(folder / "game.c"), 16)
    assert symbols.line_at(at["__moduint"]) is symbols.line_at(at["start"]) is None


def test_ld65_banks_follow_from_places_in_the_rom(tmp_path):
    symbols = sample("ld65-banks-without-bank.dbg")
    assert [symbols.name_at(0x8000, bank) for bank in (0, 1)] == ["draw_map", "play_tune"]
    assert [symbols.line_at(0x8001, bank) for bank in (0, 1)] == [("a.s", 4), ("a.s", 10)]
    areas = [("H", 0, 16), *((f"B{n}", 0x8000, 0x4000) for n in range(4)), ("F", 0xC000, 0x4000)]
    (tmp_path / "a.cfg").write_text(
        "MEMORY {\n"
        + "".join(f"{name}: start={start}, size={size}, fill=yes;\n" for name, start, size in areas)
        + "}\nSEGMENTS {\nH: load=H; B0: load=B0; B1: load=B1; B3: load=B3; CODE: load=F;\n"
        "B2: load=B2; TOP: load=B3, start=$BFFE;\n}\n"
    )
    (tmp_path / "a.s").write_text(
        "".join(f'.segment "{name}"\nin_{name}: rts\n' for name in "H B0 B1 B3 TOP CODE".split())  # noqa: SIM905
    )
    (tmp_path / "b.s").write_text('.segment "B2"\n')
    run(tmp_path, "cl65 -t none -g -C a.cfg -Ln a.lbl -Wl --dbgfile,a.dbg a.s b.s")
    symbols = Symbols.load(tmp_path / "a.lbl", tmp_path / "a.dbg")
    assert [symbols.name_at(0x8000, bank) for bank in range(4)] == ["in_B0", "in_B1", None, "in_B3"]
    assert [symbols.name_at(0xBFFE, bank) for bank in (0, 3)] == [None, "in_TOP"]
    assert symbols.name_at(0xC000, 1) == "in_CODE"


@pytest.mark.parametrize("files", ["a.map", "a.lbl a.dbg"])
def test_ld65_constants(tmp_path, files):
    (tmp_path / "a.s").write_text(
        ".export main, a_name_that_is_wider_than_its_column, LIVES, CHROUT\n"
        "main: nop\n nop\n rts\na_name_that_is_wider_than_its_column: rts\n"
        "LIVES = $1001\nCHROUT = $FFD2\n"
    )
    (tmp_path / "b.s").write_text(
        ".forceimport main, a_name_that_is_wider_than_its_column, LIVES, CHROUT\n"
    )
    outputs = "-m a.map -Ln a.lbl -Wl --dbgfile,a.dbg"
    run(tmp_path, f"cl65 -t none --start-addr 0x1000 -g {outputs} a.s b.s")
    symbols = Symbols.load(*(tmp_path / name for name in files.split()))
    assert outline(symbols, 0, 0x1004) == {
        0x1000: "main",
        0x1003: "a_name_that_is_wider_than_its_column",
    }
    assert [symbols.name_at(address) for address in (0x1001, 0xFFD2)] == [None, "CHROUT"]


ACME = """
SCORE = $0816
INSIDE = $0812
CHROUT = $ffd2
*=$0810
main  lda SCORE
      jsr CHROUT
draw  ldx #0
.loop dex
@next bne .loop
      rts
"""
TASS = """
SCORE = $0816
INSIDE = 2066
TITLE = "hi"
count := $0813
*=$0810
main  lda SCORE
      jsr draw
draw  .proc
      ldx #0
loop  dex
_next bne loop
      rts
      .pend
"""
DASM = """
      processor 6502
SCORE = $0816
TITLE equ "hi"
      org $0810
main  subroutine
      lda SCORE
      jsr draw
draw  subroutine
      ldx #0
.loop dex
1$    bne .loop
      rts
"""


@pytest.mark.parametrize(
    ("source", "command"),
    [
        (ACME, "acme -o a --vicelabels labels a.s"),
        (ACME.replace("INSIDE = $0812", ""), "acme -o a --symbollist labels a.s"),
        (TASS, "64tass -o a -l labels a.s"),
        (TASS, "64tass -o a --vice-labels -l labels a.s"),
        (TASS, "64tass -o a --dump-labels -l labels a.s"),
        (DASM, "dasm a.s -oa -slabels"),
    ],
    ids=["acme-vice", "acme", "64tass", "64tass-vice", "64tass-dump", "dasm"],
)
def test_6502_assemblers(tmp_path, source, command):
    (tmp_path / "a.s").write_text(source)
    run(tmp_path, command)
    symbols = Symbols.load(tmp_path / "labels")
    assert outline(symbols, 0, 0x7000) == {0x810: "main", 0x816: "draw"}
    assert (symbols.name_at(0x812), symbols.skipped) == (None, 0)
    assert symbols.name_at(0xFFD2) == ("CHROUT" if "acme" in command else None)


def test_a_namespace_holds_routines_and_a_label_holds_local_ones(load):
    for text in (
        ".namespace gfx {\n.label draw=$8016 {\n.label loop=$8018\n}\n}\n.label main=$8020\n",
        "NEG: EQU 0xFFFFFFFF\ngfx.draw: EQU 0x00008016\ngfx.draw.loop: EQU 0x00008018\n"
        "main: equ 00008020h\n",
        "|SLD.data.version|1\n||K|KEYWORDS|WPMEM\na.s|1||0|2|32790|L|gfx,,,+module\n"
        "a.s|2:1:5||0|2|32790|F|gfx.draw\na.s|2||0|2|32790|L|gfx,draw,,+used\n"
        "a.s|3||0|2|32792|L|gfx,draw,loop,+local\na.s|5||0|2|32800|L|,main,\n",
    ):
        symbols = load(text)
        assert outline(symbols, 0x8000, 0x8030) == {0x8016: "gfx.draw", 0x8020: "main"}
        assert (symbols.name_at(0x8018), len(symbols), symbols.skipped) == ("gfx.draw.loop", 3, 0)


def test_wla_section_markers_and_child_labels(load):
    symbols = load(
        "[information]\nversion 2\n[labels]\n01:8000 SECTIONSTART_gfx\n01:8000 _SPRITES\n"
        "01:8000 Draw\n01:8004 Draw@loop\n01:8010 SECTIONEND_gfx\n[definitions]\n00008008 LIVES\n"
    )
    assert symbols.routine_at(0x8008, 1) == ("Draw", 0x8000, 0x8010)
    assert (symbols.name_at(0x8010), len(symbols)) == (None, 2)


LINKED = """
const int table[4] = {1, 2, 3, 4};
static __attribute__((noinline)) int helper(int x) { return x * table[x & 3]; }
__attribute__((section(".data.ram"))) int erase_page(int x) { return x + 1; }
int a_function_with_a_very_long_name(int x) { return helper(x) + 1; }
void _start(void) { for (;;); }
"""


@pytest.mark.parametrize(
    ("prefix", "linker"),
    [("", "ld"), ("", "ld.gold"), ("", "ld.lld"), ("arm-none-eabi-", "ld.lld")],
)
def test_linker_maps_agree_with_objdump(tmp_path, prefix, linker):
    (tmp_path / "a.c").write_text(LINKED)
    run(tmp_path, f"{prefix}gcc {'-mthumb' if prefix else ''} -O1 -g -ffunction-sections -c a.c")
    run(tmp_path, f"{linker} a.o -Map map")
    table = map(str.split, run(tmp_path, f"{prefix}objdump -t a.out").splitlines())
    functions = {int(row[0], 16): (row[-1], int(row[-2], 16)) for row in table if "F" in row}
    symbols = Symbols.load(tmp_path / "map")
    assert (len(symbols), symbols.skipped) == (4, 0)
    for start, (name, size) in functions.items():
        assert symbols.routine_at(start) == (name, start, start + size)


def test_the_symbol_file_of_a_gba_decompilation(tmp_path):
    (tmp_path / "a.c").write_text(LINKED + "__attribute__((weak)) void idle(void) {}\n")
    run(tmp_path, "arm-none-eabi-gcc -mthumb -O1 -nostdlib -Wl,-Ttext=0x8000000 a.c")
    table = run(tmp_path, "arm-none-eabi-objdump -t a.out").splitlines()
    rows = sorted(row for row in table if row.startswith("08"))
    cut = [row if row[9] == " " else f"{row[:10]} {row.partition(chr(9))[2]}" for row in rows]
    (tmp_path / "a.sym").write_text("\n".join(cut))
    symbols, elf = Symbols.load(tmp_path / "a.sym"), Symbols.load(tmp_path / "a.out")
    for name in ("helper", "_start", "idle"):
        start = address_of(elf, name)
        assert symbols.routine_at(start) == elf.routine_at(start)
    assert symbols.skipped == 0


def test_a_map_may_begin_with_any_number_of_discarded_sections(load):
    discarded = " .text.a_long_name\n                0x00000000       0x10 a.o\n" * 600
    text = "Linker script and memory map\n .text.draw 0x00000810 0x8 a.o\n"
    symbols = load(discarded + text)
    assert (len(symbols), symbols.name_at(0x810)) == (1, "draw")


WLA_LABELS = {
    0x150: "Main", 0x151: "_loop", 0x154: "_loop@child", 0x160: "snd.Play", 0x161: "snd._again",
    0x163: "snd.Stop", 0xC000: "hero", 0xC001: "hero.y", 0xC002: "RAM_USAGE_SLOT_2_BANK_0_END",
}  # fmt: skip


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("[labels]", "00:{:04x} {}"),
        ("; this file was created with wlalink by ville helin.", "00:{:04x} {}"),
        ("; this file was created with wlalink by ville helin.", "{:08x} {}"),
        ("", "{1}: equ {0:04x}H"),
        ("", "{:08x} {}"),
        ("; VICE labels generated by WLALINK", "al {:04x} .{}"),
        ("# Mesen labels generated by WLALINK", "${:04x}#{}#"),
        ("; CSpect/SjASMPlus-style labels generated by WLALINK", "{1} = ${0:04x}"),
    ],
)
def test_each_form_of_wla_has_namespaces_and_local_labels(load, heading, row):
    symbols = load("\n".join([heading, *(row.format(*each) for each in WLA_LABELS.items())]))
    assert outline(symbols, 0, 0x170) == {0x150: "Main", 0x160: "snd.Play", 0x163: "snd.Stop"}
    assert symbols.routine_at(0xC002).name == "hero" and not symbols.skipped


def test_wla_line_0_is_no_line(load):
    rows = "00000150 00:0150 0150 0001:0001:00000007\n00000151 00:0151 0151 0001:0001:00000000"
    files = "[source files v2]\n0001:0001 73df32a4 a.s"
    symbols = load(f"[labels]\n00:0150 Main\n{files}\n[addr-to-line mapping v2]\n{rows}")
    assert [symbols.line_at(address) for address in (0x150, 0x151)] == [("a.s", 7), None]


def test_z88dk_marks_its_constants_labels_and_data(load):
    symbols = load("""
        BUFFER_AT      = $8006 ; const, local, , game_c, , game.c:3
        ROM_CLS        = $0DAF ; const, public, , fill_asm, , fill.asm:1
        i_4            = $8010 ; addr, local, , game_c, code_compiler, game.c:12
        l_update_00102 = $8014 ; addr, local, , game_c, code_compiler, game.c:13
        _helper        = $8020 ; addr, local, , game_c, code_compiler, game.c::helper::0::1:15
        again          = $8042 ; addr, local, , fill_asm, code_user, fill.asm:5
        _update        = $8000 ; addr, public, , game_c, code_compiler, game.c:10
        _fill          = $8040 ; addr, public, , fill_asm, code_user, fill.asm:4
        _score         = $8050 ; addr, public, , game_c, bss_compiler, game.c:2
        _far           = $3C000 ; addr, public, , far_c, BANK_3, far.c:2
        __code_user_size = $8008 ; const, public, def, , ,""")
    assert outline(symbols, 0, 0x9000) == {0x8000: "_update", 0x8020: "_helper", 0x8040: "_fill"}
    assert symbols.routine_at(0x8042).end == 0x8050 and symbols.name_at(0xDAF) == "ROM_CLS"
    assert [symbols.name_at(0xC000, bank) for bank in (3, 4)] == ["_far", None]
    with pytest.raises(FormatError, match="before linking"):
        load("main = $0000 ; addr, public, , , , test.asm:2\n")


@pytest.mark.parametrize("option", ["", "--dump-labels"])
def test_64tass_with_a_decimal_origin(tmp_path, option):
    (tmp_path / "a.s").write_text(TASS.replace("*=$0810", "*=2064"))
    run(tmp_path, f"64tass -o a {option} -l labels a.s")
    assert outline(Symbols.load(tmp_path / "labels"), 0, 0x7000) == {0x810: "main", 0x816: "draw"}


@pytest.mark.parametrize(
    ("linker", "heading"), [("ld", "Linker script and"), ("ld.gold", "Memory")]
)
def test_a_gnu_map_in_another_language(tmp_path, load, linker, heading):
    handler = 'void Default(void) {}\nvoid ALARM(void) __attribute__((weak, alias("Default")));\n'
    (tmp_path / "a.c").write_text(LINKED + handler)
    run(tmp_path, "gcc -O1 -ffunction-sections -c a.c")
    run(
        tmp_path,
        f"{linker} a.o --gc-sections -u Default -u a_function_with_a_very_long_name -Map m",
    )
    translated = load((tmp_path / "m").read_text().replace(heading, "链结器命令稿"))
    elf = Symbols.load(tmp_path / "a.out")
    assert len(translated) == len(Symbols.load(tmp_path / "m")) == 4
    for name in "helper", "_start", "Default":
        start = address_of(elf, name)
        assert translated.routine_at(start) == elf.routine_at(start)


@pytest.mark.parametrize("suffix", ["sym", "noi", "map"])
def test_sdcc_files_with_tabs_for_spaces(gameboy, load, suffix):
    folder, at = gameboy
    original = folder / f"game.{suffix}"
    tabbed = load(re.sub(" +", "\t", original.read_text()))
    end = at["__moduint"] + 1
    assert outline(tabbed, 0, end) == outline(Symbols.load(original), 0, end) and not tabbed.skipped


@pytest.mark.parametrize("option", ["-Wl,--compress-debug-sections=zstd", "-gdwarf64"])
def test_zstd_and_64_bit_dwarf_have_the_lines_of_plain_dwarf(tmp_path, option):
    (tmp_path / "a.c").write_text(LINKED)
    for name, options in ("plain", ""), ("other", option):
        run(tmp_path, f"gcc -g3 -nostdlib -static -no-pie {options} a.c -o {name}")
    plain, other = Symbols.load(tmp_path / "plain"), Symbols.load(tmp_path / "other")
    addresses = range(start := address_of(plain, "helper"), start + 60)
    lines = list(map(plain.line_at, addresses))
    assert list(map(other.line_at, addresses)) == lines and len(set(lines)) > 1


NES_SOURCE = """
.segment "H"
.byte "NES", $1A, {count}, 0, {mapper} << 4, 0
.res 8
.segment "B0"
nop
draw: rts
.segment "B1"
tune: rts
.segment "TOP"
reset: nop
nmi: rti
"""


@pytest.mark.parametrize(
    ("mapper", "starts", "size", "banks"),
    [
        (0, [0x8000, 0xA000, 0xC000, 0xE000], 0x2000, [None, None, None]),
        (2, [0x8000, 0x8000, 0x8000, 0xC000], 0x4000, [0, 1, None]),
        (4, [0x8000, 0xA000, *[0x8000] * 4, 0xC000, 0xE000], 0x2000, [0, 1, None]),
        (7, [0x8000] * 4, 0x8000, [0, 1, 3]),
    ],
)
def test_mesen_offsets_become_the_addresses_that_ld65_gave(tmp_path, mapper, starts, size, banks):
    areas = "".join(f"M{n}: start={at}, size={size}, fill=yes;\n" for n, at in enumerate(starts))
    segments = f"H: load=H; B0: load=M0; B1: load=M1; TOP: load=M{len(starts) - 1};"
    config = f"MEMORY {{ H: start=0, size=16;\n{areas}}}\nSEGMENTS {{ {segments} }}"
    (tmp_path / "a.cfg").write_text(config)
    (tmp_path / "a.s").write_text(NES_SOURCE.format(count=size * len(starts) >> 14, mapper=mapper))
    run(tmp_path, "cl65 -t none -g -C a.cfg -Ln a.lbl -o a.nes a.s")
    linked, program = Symbols.load(tmp_path / "a.lbl"), (tmp_path / "a.nes").read_bytes()[16:]
    rows = f"P:{program.index(0x60):04X}:draw:a comment: with colons\nP:0002::only a comment\n"
    rows += f"NesPrgRom:{program.rindex(0x60):04X}:tune\nP:{program.index(0x40):X}:nmi\n"
    (tmp_path / "a.mlb").write_text(rows + "R:0300-03FF:buffer\nS:0010:saved\nG:2000:PPUCTRL\n")
    symbols = Symbols.load(tmp_path / "a.mlb")
    for name, bank in zip(["draw", "tune", "nmi"], banks, strict=True):
        assert symbols.name_at(address_of(linked, name), bank) == name
    assert symbols.name_at(0x6010) == "saved" and not symbols.skipped


def test_fceux_has_a_file_for_each_bank(tmp_path):
    files = {
        "0": "$8001#@loop#\n$8000#draw#Two\n\\lines\n$8004##A comment\n$8008/10#table#\n",
        "1F": "$8000#tune#\n$8003#-#\n",
        "ram": "$0020#LIMIT#\n$0300#in_ram#\n",
    }
    for bank, text in files.items():
        (tmp_path / f"game.nes.{bank}.nl").write_text(text)
    symbols = Symbols.load(*tmp_path.iterdir())
    assert symbols.routine_at(0x8004, 0) == ("draw", 0x8000, 0x8008) and not symbols.skipped
    assert symbols.routine_at(0x8004, 31).name == "tune" and symbols.name_at(0x300, 0) == "in_ram"


def test_a_file_of_another_kind_is_refused_by_name(gameboy, tmp_path, load):
    folder, _ = gameboy
    run(tmp_path, f"sdcc -msm83 -c {folder / 'b1.c'}")
    (tmp_path / "a.c").write_text(LINKED)
    run(tmp_path, "gcc -nostdlib a.c")
    for text, name in [
        ((tmp_path / "b1.sym").read_text(), "SDCC's assembler"),
        ((folder / "game.ihx").read_text(), "hexadecimal records"),
        (run(tmp_path, "objdump -d a.out"), "a disassembly"),
        ("_main 266 0 CODE 0\n%locals\nmain.c\n10 270 0 CODE 0\n11 271 0 CODE 0\n", "XC8"),
        ("  Address   Publics by Value\n 0001:00000000  _main  00401000 f\n", "Microsoft's"),
        ("SPC:0200:start\n", "labels for SPC"),
        ("10 270 0 CODE 0\n11 271 0 CODE 0\n", "any other known kind"),
        ("0 _paint 000000 GR\n1 _score 000000 GR\n", "any other known kind"),
    ]:
        with pytest.raises(FormatError, match=name):
            load(text)
