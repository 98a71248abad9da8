"""Names the stubs through which a program calls its libraries, as objdump does: puts@plt.

Linkers lay the stubs out in many ways, but each jumps through a slot that a relocation names.
"""

import re
from collections.abc import Callable, Iterator
from struct import iter_unpack
from typing import Any

from tracer.architectures import signed
from tracer.symbols.model import Kind, Symbol

_Stubs = Iterator[tuple[int, int]]
"""Each stub's address, and that of its slot."""

_TABLES = (".plt", ".plt.sec", ".plt.got", ".iplt")
_X86_JUMP = re.compile(rb"(?:\xf3\x0f\x1e[\xfa\xfb])?\xf2?\xff([\x25\xa3])(....)", re.DOTALL)
_M68K_JUMP = re.compile(rb"\x4e\xfb\x01\x71(....)", re.DOTALL)


def stubs(elf: Any, sections: list[Any], symbols: list[Symbol]) -> list[Symbol]:
    decode = _DECODERS.get(elf["e_machine"])
    if decode is None:
        return []
    tables = [s for s in sections if s.name in _TABLES and s["sh_type"] == "SHT_PROGBITS"]
    found = []
    for table in tables:
        starts = list(decode(elf, table.data(), table["sh_addr"]))
        ends = [*(start for start, _ in starts[1:]), table["sh_addr"] + table["sh_size"]]
        found += [(*stub, end) for stub, end in zip(starts, ends, strict=False)]
    names = _slot_names(sections, {slot for _, slot, _ in found}, symbols) if found else {}
    return [
        Symbol(start, f"{names[slot]}@plt", Kind.FALLBACK, end - start)
        for start, slot, end in found
        if names.get(slot)
    ]


def _slot_names(sections: list[Any], slots: set[int], symbols: list[Symbol]) -> dict[int, str]:
    names, functions = {}, {}
    for section in sections:
        if section["sh_type"] not in ("SHT_REL", "SHT_RELA"):
            continue
        elf = section.elffile
        word = "Q" if elf.elfclass == 64 else "I"
        layout = f"{'<' if elf.little_endian else '>'}{word * (3 if section.is_RELA() else 2)}"
        for slot, info, *addend in iter_unpack(layout, section.data()):
            if slot not in slots:
                continue
            if index := info >> (32 if elf.elfclass == 64 else 8):
                names[slot] = sections[section["sh_link"]].get_symbol(index).name
            elif addend:  # An indirect function, by the address of its resolver.
                functions[slot] = addend[0]
    wanted = set(functions.values())
    resolvers = sorted((s for s in symbols if s.address in wanted and s.name), key=_plainness)
    best = {symbol.address: symbol.name for symbol in resolvers}
    return names | {slot: best.get(address, "") for slot, address in functions.items()}


def _plainness(symbol: Symbol) -> tuple[bool, int]:
    return not symbol.name.startswith("_"), -len(symbol.name)


def _x86(elf: Any, code: bytes, base: int) -> _Stubs:
    got = elf.get_section_by_name(".got.plt") or elf.get_section_by_name(".got")
    at = 0
    while at < len(code):
        if jump := _X86_JUMP.match(code, at):
            offset = int.from_bytes(jump[2], "little", signed=True)
            if elf["e_machine"] == "EM_X86_64":
                yield base + at, base + jump.end() + offset
            else:  # Absolute, or from ebx.
                yield base + at, offset + (got["sh_addr"] if jump[1] == b"\xa3" else 0) & 0xFFFFFFFF
        at = (jump.end() + 7) & ~7 if jump else at + 8


def _m68k(elf: Any, code: bytes, base: int) -> _Stubs:
    for jump in _M68K_JUMP.finditer(code):
        start = base + jump.start()
        yield start, start + 2 + int.from_bytes(jump[1], "big", signed=True)


def _words(code: bytes, order: str = "<") -> list[int]:
    """With zeros after them, so that a decoder may look ahead, and back from the first."""
    return [word for (word,) in iter_unpack(f"{order}I", code[: len(code) & ~3])] + [0] * 4


def _aarch64(elf: Any, code: bytes, base: int) -> _Stubs:
    words = _words(code)
    for n, word in enumerate(words):
        if word & 0x9F00001F == 0x90000010 and words[n + 1] & 0xFFC003FF == 0xF9400211:
            at = base + 4 * n  # adrp x16; ldr x17, [x16, #offset], perhaps after bti c.
            page = (at >> 12) + signed((word >> 5 << 2) | (word >> 29 & 3), 21)
            start = at - 4 if words[n - 1] == 0xD503245F else at
            yield start, (page << 12) + (words[n + 1] >> 10 & 0xFFF) * 8


def _arm(elf: Any, code: bytes, base: int) -> _Stubs:
    words = _words(code)
    for n, word in enumerate(words):
        if word >> 12 == 0xE28FC:  # add ip, pc; add ip, ip, once or twice; ldr pc, [ip, #offset]!
            slot, last = base + 4 * n + 8, n
            while last == n or words[last] >> 12 == 0xE28CC:
                value, rotation = words[last] & 0xFF, words[last] >> 7 & 30
                slot += value >> rotation | value << (32 - rotation)
                last += 1
            from_thumb = words[n - 1] & 0xFFFF == 0x4778  # bx pc
            yield base + 4 * (n - from_thumb), slot + (words[last] & 0xFFF) & 0xFFFFFFFF


def _riscv(elf: Any, code: bytes, base: int) -> _Stubs:
    words = _words(code)
    for n, word in enumerate(words):
        if word & 0xFFF == 0xE17:  # auipc t3; a load from t3.
            at = base + 4 * n
            yield at, at + signed(word & ~0xFFF, 32) + signed(words[n + 1] >> 20, 12)


def _mips(elf: Any, code: bytes, base: int) -> _Stubs:
    words = _words(code, "<" if elf.little_endian else ">")
    for n, word in enumerate(words):
        if word >> 16 == 0x3C0F:  # lui t7; a load from t7.
            yield base + 4 * n, ((word & 0xFFFF) << 16) + signed(words[n + 1], 16)


_DECODERS: dict[str, Callable[[Any, bytes, int], _Stubs]] = {
    "EM_386": _x86,
    "EM_X86_64": _x86,
    "EM_68K": _m68k,
    "EM_AARCH64": _aarch64,
    "EM_ARM": _arm,
    "EM_MIPS": _mips,
    "EM_RISCV": _riscv,
}
