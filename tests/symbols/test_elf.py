"""Demangled names and PLT stubs, against binutils."""

import re

import pytest

from tests.symbols.toolchains import run
from tracer import Symbols


def test_cpp_names_are_those_of_nm(tmp_path):
    (tmp_path / "a.cpp").write_text(
        "namespace gfx { struct Ship { Ship(); int move(int, const char*) const; };\n"
        "Ship::Ship() {} int Ship::move(int x, const char*) const { return x; }\n"
        "template <class T> T twice(T x) { return x + x; } template long twice(long); }\n"
        'extern "C" void _Run() {} extern "C" void _Z80() {}\n'
    )
    run(tmp_path, "g++ -nostdlib -static a.cpp")
    (tmp_path / "nm").write_text(run(tmp_path, "nm a.out"))
    rows = re.findall(r"(\w+) [TW] (.*)", run(tmp_path, "nm -C a.out"))
    assert len({name for _, name in rows}) == 5
    for symbols in map(Symbols.load, (tmp_path / "a.out", tmp_path / "nm")):
        for address, name in rows:
            assert symbols.name_at(int(address, 16)) == name
            assert symbols.routine_at(int(address, 16) + 1).name == name


@pytest.mark.parametrize(
    ("mangled", "name"),
    [
        ("_ZN4game4ship4draw17h1234567890abcdefE", "game::ship::draw"),
        (
            "_ZN46_$LT$game..Ship$u20$as$u20$core..ops..Drop$GT$4drop17h1234567890abcdefE",
            "<game::Ship as core::ops::Drop>::drop",
        ),
        ("_RNvNtCs1234_4game4ship4draw", "game::ship::draw"),
        ("_ZN4game", "_ZN4game"),
    ],
)
def test_rust_names_lose_their_hash(load, mangled, name):
    assert load(f"00001000 T {mangled}\n").name_at(0x1000) == name
    assert Symbols({0x1000: mangled}).name_at(0x1000) == mangled


X86 = "call {}@plt"


@pytest.mark.parametrize(
    ("prefix", "call", "assembler", "linker"),
    [
        ("", X86, "as", "ld"),
        ("", X86, "as", "ld -z ibtplt"),
        ("", X86, "as", "ld.lld"),
        ("", X86 + "; mov taken@GOTPCREL(%rip), %rax", "as", "ld"),
        ("", X86, "as --32", "ld -m elf_i386"),
        ("arm-none-eabi-", "bl {}", "as", "ld"),
        ("arm-none-eabi-", "bl {}", "as -mthumb -march=armv4t", "ld --long-plt"),
        ("aarch64-linux-gnu-", "bl {}", "as", "ld"),
        ("aarch64-linux-gnu-", "bl {}", "as", "ld -z force-bti -z pac-plt"),
        ("riscv64-linux-gnu-", X86, "as", "ld"),
        ("riscv64-linux-gnu-", X86, "as -march=rv32i", "ld -m elf32lriscv"),
        ("m68k-linux-gnu-", "bsr.l {}@PLTPC", "as", "ld"),
    ],
)
def test_plt_stubs_are_named_as_by_objdump(tmp_path, prefix, call, assembler, linker):
    calls = "\n".join(map(call.format, ("puts", "_Z4blitPc", "taken")))
    (tmp_path / "a.s").write_text(f".globl f\nf:\n{calls}\n")
    run(tmp_path, f"{prefix}{assembler} a.s -o a.o")
    run(tmp_path, f"{prefix}{linker} -shared a.o")
    stubs = re.findall(r"(\w+) <(.*@plt)>:", run(tmp_path, f"{prefix}objdump -dC a.out"))
    stubs = {name: int(address, 16) for address, name in stubs}
    assert {"puts@plt", "blit(char*)@plt", "taken@plt"} <= stubs.keys()
    symbols = Symbols.load(tmp_path / "a.out")
    for name in ("puts@plt", "blit(char*)@plt", "taken@plt"):
        assert symbols.routine_at(stubs[name] + 4)[:2] == (name, stubs[name])


def test_a_static_programs_stub_has_the_name_of_its_indirect_function(tmp_path):
    (tmp_path / "a.c").write_text(
        "static void fast(void) {} static void *pick(void) { return fast; }\n"
        'void copy(void) __attribute__((ifunc("pick"))); void _start(void) { copy(); }\n'
    )
    run(tmp_path, "gcc -nostdlib -static a.c")
    (target,) = re.findall(r"call +(\w+)", run(tmp_path, "objdump -d a.out"))
    assert Symbols.load(tmp_path / "a.out").name_at(int(target, 16)) == "copy@plt"


@pytest.mark.parametrize(
    ("flag", "call", "section"),
    [("-call_nonpic", "jal puts", ".plt"), ("-KPIC", "lw $25, %call16(puts)($28)", ".MIPS.stubs")],
)
def test_mips_has_two_kinds_of_stub(tmp_path, flag, call, section):
    (tmp_path / "lib.s").write_text(".globl puts\n.type puts, @function\nputs: jr $31\n")
    (tmp_path / "a.s").write_text(f".globl __start\n__start: {call}\n")
    run(tmp_path, "mips-linux-gnu-as -KPIC lib.s -o lib.o")
    run(tmp_path, "mips-linux-gnu-ld -shared lib.o -o lib.so")
    run(tmp_path, f"mips-linux-gnu-as {flag} a.s -o a.o")
    run(tmp_path, "mips-linux-gnu-ld a.o lib.so")
    listing = run(tmp_path, f"mips-linux-gnu-objdump -d -j {section} a.out")
    start = int(re.findall(r"(\w+) <.*>:", listing)[-1], 16)
    assert Symbols.load(tmp_path / "a.out").routine_at(start + 4)[:2] == ("puts@plt", start)
