"""Source lines, against addr2line and the assemblers' own listings."""

import os
import re

import pytest
from elftools.elf.elffile import ELFFile

from tests.symbols.toolchains import copy_guest, run
from tracer import Symbols
from tracer.symbols import address_of


def text_section(path):
    with open(path, "rb") as stream:
        section = ELFFile(stream).get_section_by_name(".text")
    return range(section["sh_addr"], section["sh_addr"] + section["sh_size"])


def addr2line(folder, addresses, prefix=""):
    printed = run(folder, f"{prefix}addr2line -e a.out", "\n".join(map(hex, addresses)))
    rows = (re.match(r"(.*):([1-9]\d*)", row) for row in printed.splitlines())
    return [row and (os.path.normpath(row[1]), int(row[2])) for row in rows]


@pytest.fixture
def project(tmp_path):
    """Two units and a header, in folders."""
    (tmp_path / "src").mkdir()
    copy_guest("lines.c", tmp_path / "src")
    (tmp_path / "mix.h").write_text(
        "static inline int mix(int x) {\n return x * 7\n + (x >> 3);\n}\n"
    )
    (tmp_path / "src/b.c").write_text(
        '#include "../mix.h"\nint more(int x) {\n for (int i = 0; i < x; i++)\n  x = mix(x);\n'
        " return x;\n}\n"
    )
    return tmp_path


@pytest.mark.parametrize(
    "flags", ["-gdwarf-2 -O0", "-gdwarf-3 -O1", "-gdwarf-4 -O2 -gz", "-gdwarf-5 -O2"]
)
def test_dwarf_agrees_with_addr2line_at_every_address(project, flags):
    run(project, f"gcc {flags} -nostdlib -static -DROUNDS=1 src/lines.c src/b.c")
    text = text_section(project / "a.out")
    expected = addr2line(project, text)
    assert {line[0] for line in expected if line} == {
        str(project / name) for name in ("src/lines.c", "src/b.c", "mix.h")
    }
    symbols = Symbols.load(project / "a.out", offset=0x5000_0000)
    assert [symbols.line_at(address + 0x5000_0000) for address in text] == expected
    assert symbols.line_at(text.start) is symbols.line_at(text.stop + 0x5000_0000) is None
    run(project, "objcopy -R .debug_aranges a.out")
    assert list(map(Symbols.load(project / "a.out").line_at, text)) == expected


def test_firmware_with_its_library_agrees_with_addr2line(tmp_path):
    copy_guest("firmware.c", tmp_path)
    flags = "-mthumb -mcpu=cortex-m3 -g -Os -DCM -DROUNDS=1 --specs=nano.specs --specs=nosys.specs"
    run(tmp_path, f"arm-none-eabi-gcc {flags} firmware.c")
    text = text_section(tmp_path / "a.out")[::2]
    found = list(map(Symbols.load(tmp_path / "a.out").line_at, text))
    expected = addr2line(tmp_path, text, "arm-none-eabi-")
    for address, line, wanted in zip(text, found, expected, strict=True):
        # Asked in a row, addr2line can miss a unit that starts where an assembly file ends.
        assert line == wanted or [line] == addr2line(tmp_path, [address], "arm-none-eabi-")
    assert len({line for line in found if line and line[0].endswith("firmware.c")}) > 10


@pytest.mark.parametrize("start", [0, 0x10])
def test_discarded_code_lends_no_lines_to_the_code_near_zero(tmp_path, start):
    unused = "void unused(void) {\n" + "g += 3;\n" * 40 + "}\n"
    (tmp_path / "a.c").write_text(f"volatile int g;\nvoid _start(void) {{ g++; }}\n{unused}")
    (tmp_path / "b.c").write_text("extern volatile int g;\nvoid helper(void) { g--; }\n")
    gcc = "arm-none-eabi-gcc -O1 -nostdlib -ffunction-sections"
    run(tmp_path, f"{gcc} -c b.c")
    run(tmp_path, f"{gcc} -g a.c b.o -Wl,--gc-sections,-u,helper,-Ttext={start:#x}")
    symbols = Symbols.load(tmp_path / "a.out")
    for address in text_section(tmp_path / "a.out"):
        in_start = symbols.name_at(address) == "_start"
        assert symbols.line_at(address) == ((str(tmp_path / "a.c"), 2) if in_start else None)


def test_debug_information_in_a_file_of_its_own(project):
    run(project, "gcc -g -shared -fPIC -DROUNDS=1 src/lines.c src/b.c")
    run(project, "objcopy --only-keep-debug a.out a.debug")
    run(project, "objcopy --strip-all a.out stripped")
    symbols = Symbols.load(project / "stripped", project / "a.debug")
    assert symbols.line_at(address_of(symbols, "more")) == (str(project / "src/b.c"), 2)


def test_damaged_dwarf_warns_at_the_first_lookup_and_names_still_work(project):
    (project / "junk").write_bytes(b"\x20\0\0\0\x05\0\x08")
    run(project, "gcc -g -nostdlib -static -DROUNDS=1 src/lines.c src/b.c")
    run(project, "objcopy --update-section .debug_line=junk a.out")
    symbols = Symbols.load(project / "a.out")
    more = address_of(symbols, "more")
    with pytest.warns(RuntimeWarning, match="a.out: source lines are missing: damaged DWARF"):
        assert symbols.line_at(more) is None
    assert (symbols.line_at(more), symbols.name_at(more)) == (None, "more")


def test_cc65_gives_c_lines_and_none_to_its_helpers(tmp_path):
    copy_guest("life.c", tmp_path)
    run(tmp_path, "cl65 -t sim6502 -O -g -Ln a.lbl -Wl --dbgfile,a.dbg -o a life.c")
    symbols = Symbols.load(tmp_path / "a.lbl", tmp_path / "a.dbg")
    lines = {address: line for address in range(0x2000) if (line := symbols.line_at(address))}
    assert {file for file, _ in lines.values()} == {str(tmp_path / "life.c")}
    assert symbols.line_at(address_of(symbols, "udiv16")) is None
    source = (tmp_path / "life.c").read_text().splitlines()
    program = (tmp_path / "a").read_bytes()[12:]
    call = b"\x20" + address_of(symbols, "printf").to_bytes(2, "little")
    assert "printf(" in source[lines[0x200 + program.index(call)][1] - 1]
    assert 17 in {number for _, number in lines.values()}
    main = symbols.routine_at(address_of(symbols, "main"))
    assert all(address in lines for address in range(main.start, main.end))


def test_ca65_gives_a_macro_the_line_that_uses_it(tmp_path):
    (tmp_path / "a.s").write_text(".macro two\n nop\n nop\n.endmacro\nmain: lda #1\n two\n rts\n")
    run(tmp_path, "cl65 -t none -g --start-addr 0x1000 -Wl --dbgfile,a.dbg -o a a.s")
    symbols = Symbols.load(tmp_path / "a.dbg", offset=0x10)
    lines = [symbols.line_at(0x1010 + n) for n in range(-1, 6)]
    assert lines == [None, *((str(tmp_path / "a.s"), n) for n in (5, 5, 6, 6, 7)), None]


def test_sdcc_lines_agree_with_the_listing(tmp_path):
    (tmp_path / "a.c").write_text(
        "int g, h;\nstatic int sum(int a)\n{\n int i;\n for (i = 0; i < a; i++)\n  g += i;\n"
        " return g;\n}\nvoid main(void)\n{\n g = sum(3);\n g %= h;\n h = sum(g); }\n"
    )
    (tmp_path / "b.s").write_text(".area _CODE\nidle:: halt\n jp idle\n")
    run(tmp_path, "sdasz80 -loy b.rel b.s")
    run(tmp_path, "sdcc -mz80 --debug --no-std-crt0 -Wl-j a.c b.rel")
    symbols = Symbols.load(tmp_path / "a.noi")
    line, expected = None, {}
    for row in (tmp_path / "a.lst").read_text().splitlines():
        if comment := re.search(r";a\.c:(\d+):", row):
            line = (str(tmp_path / "a.c"), int(comment[1]))
        elif instruction := re.match(r"\s+([0-9A-F]{4,8}) .*\[ ?\d+\]", row):
            expected[0x200 + int(instruction[1], 16)] = line
    assert len(set(expected.values())) >= 6
    assert {address: symbols.line_at(address) for address in expected} == expected
    (tmp_path / "a.asm").unlink()
    labels_only = Symbols.load(tmp_path / "a.noi")
    assert {labels_only.line_at(address) for address in expected} == set(expected.values())
    idle = address_of(symbols, "idle")
    assert [symbols.line_at(idle + n)[1] for n in range(4)] == [2, 3, 3, 3]
    assert symbols.line_at(address_of(symbols, "__modsint")) is None


@pytest.mark.parametrize(
    "text",
    [
        "[labels]\n01:8000 Draw\n[source files]\n0001 1234abcd a b.s\n"
        "[addr-to-line mapping]\n01:8000 0001:0000000a\n01:8002 0001:0000000b\n",
        "[labels]\n01:8000 Draw\n[source files v2]\n0001:0001 1234abcd a b.s\n"
        "[addr-to-line mapping v2]\n00004000 01:0000 8000 0001:0001:0000000a\n"
        "00004002 01:0002 8002 0001:0001:0000000b\n",
        "|SLD.data.version|1\na b.s|9||0|1|32768|L|,Draw,\na b.s|10||0|1|32768|T|\n"
        "a b.s|11:2:5||0|1|32770|T|\n",
    ],
    ids=["wla-1", "wla-2", "sld"],
)
def test_assemblers_that_list_each_instruction(load, text):
    symbols = load(text)
    lines = [symbols.line_at(0x8000 + n, 1) for n in (0, 1, 2, 9)]
    assert lines == [("a b.s", 10), ("a b.s", 10), ("a b.s", 11), None]
    assert (symbols.line_at(0x8000), symbols.line_at(0x8000, 2)) == (("a b.s", 10), None)
