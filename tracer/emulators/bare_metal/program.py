"""What an ELF file says of the machine that it is for, and of where it goes in memory."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from elftools.elf.constants import P_FLAGS

from formats import FormatError
from formats.model import error_context
from tracer.symbols.elf import reading_elf

_ARCHITECTURES = {
    ("EM_386", 32, True): "x86",
    ("EM_X86_64", 64, True): "x86-64",
    ("EM_ARM", 32, True): "arm",
    ("EM_AARCH64", 64, True): "aarch64",
    ("EM_RISCV", 32, True): "riscv32",
    ("EM_RISCV", 64, True): "riscv64",
    ("EM_MIPS", 32, True): "mipsel",
    ("EM_MIPS", 32, False): "mips",
    ("EM_68K", 32, False): "68000",
}
"""By the machine, the width, and whether it is little-endian."""
_MOST_MEMORY = 1 << 32
_MOST_THREAD_DATA = 1 << 28
_MIPS_EXTENSIONS = {0x0400_0000: "MIPS16", 0x0200_0000: "microMIPS"}
_MIPS_RELEASE_6 = 9
_CORES = {10: "m3", 11: "m0", 12: "m0", 13: "m4", 16: "m23"}
"""By Tag_CPU_arch. Any later one is taken as a Cortex-M33."""
_FPV5 = 7
_VECTOR_TABLE = re.compile(r"[._]*(g_pfn|isr_|int)?(vectors?|vec)(_?table|_start)?", re.I)
_RELATIVE = {
    "x86": 8,
    "x86-64": 8,
    "arm": 23,
    "aarch64": 1027,
    "riscv32": 3,
    "riscv64": 3,
    "68000": 22,
}
"""The type of the relocation that needs only the load address."""


class Segment(NamedTuple):
    address: int
    load_address: int
    """Where it is stored, for start-up code to copy it from."""
    size: int
    data: bytes
    writable: bool
    executable: bool

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def stored(self) -> tuple[int, int]:
        return self.load_address, self.load_address + len(self.data)


class ThreadData(NamedTuple):
    """The first values of a thread's own variables."""

    data: bytes = b""
    size: int = 0
    alignment: int = 1


class Program(NamedTuple):
    architecture: str
    word: int
    flags: int
    entry: int
    segments: list[Segment]
    symbols: dict[str, int]
    """With bit 0 set for Thumb code."""
    tls: ThreadData
    relocations: list[tuple[int, bytes]]
    """What a loader writes where. A position-independent program is loaded where it was linked."""
    core: str = ""
    """The kind of Cortex-M, such as "m4"."""
    vector_table: int | None = None

    @property
    def reset(self) -> tuple[int, int] | None:
        """The stack pointer and the address that a Cortex-M starts with, if it has their table."""
        return None if self.vector_table is None else self.vectors_at(self.vector_table)

    def vectors_at(self, address: int) -> tuple[int, int] | None:
        for segment in self.segments:
            for offset in address - segment.address, address - segment.load_address:
                table = segment.data[offset : offset + 8] if offset >= 0 else b""
                sp, reset = (int.from_bytes(word, "little") for word in (table[:4], table[4:]))
                if sp and not sp % 4 and reset & 1 and self.is_code(reset):
                    return sp, reset
        return None

    def is_code(self, address: int) -> bool:
        return any(s.executable and s.address <= address < s.end for s in self.segments)


def load_program(path: str) -> Program:
    with open(path, "rb") as file, error_context(path), reading_elf(file) as elf:
        return _program(elf)


def _program(elf: Any) -> Program:
    architecture = _ARCHITECTURES.get((elf["e_machine"], elf.elfclass, elf.little_endian))
    if architecture is None:
        order = "little" if elf.little_endian else "big"
        kind = f"{elf.elfclass}-bit {order}-endian {elf.get_machine_arch()}"
        raise FormatError(f"it is for {kind}; emulate runs {', '.join(_ARCHITECTURES.values())}")
    if architecture.startswith("mips"):
        _refuse_mips_variants(elf["e_flags"])
    relocations = _relocations(elf, architecture)
    loaded = [each for each in elf.iter_segments("PT_LOAD") if each["p_memsz"]]
    ends = [max(each["p_vaddr"], each["p_paddr"]) + each["p_memsz"] for each in loaded]
    if not loaded or sum(each["p_memsz"] for each in loaded) > _MOST_MEMORY:
        raise FormatError("it must load something, and at most 4 GB")
    if max(ends) > 1 << elf.elfclass:
        raise FormatError("it loads past the end of memory")
    segments = [_segment(each) for each in loaded]
    if not all(any(s.address <= at <= s.end - len(to) for s in segments) for at, to in relocations):
        raise FormatError("it has a relocation outside what it loads")
    table = elf.get_section_by_name(".symtab")
    symbols = {each.name: each["st_value"] for each in (table.iter_symbols() if table else ())}
    tls = ThreadData()
    for each in elf.iter_segments("PT_TLS"):
        if max(each["p_memsz"], each["p_align"]) > _MOST_THREAD_DATA:
            raise FormatError("its thread-local variables take more than 256 MB")
        tls = ThreadData(each.data()[: each["p_memsz"]], each["p_memsz"], each["p_align"] or 1)
    word, flags, entry = elf.elfclass // 8, elf["e_flags"], elf["e_entry"]
    program = Program(architecture, word, flags, entry, segments, symbols, tls, relocations)
    if core := _core_of(elf):
        table_at = _vector_table(elf, program)
        return program._replace(architecture="cortex-m", core=core, vector_table=table_at)
    return program


def _refuse_mips_variants(flags: int) -> None:
    names = [name for bit, name in _MIPS_EXTENSIONS.items() if flags & bit]
    if names or flags >> 28 >= _MIPS_RELEASE_6:
        name = names[0] if names else "MIPS Release 6"
        raise FormatError(f"it has {name} code, which cannot be followed; build it for -mips32r2")


def _relocations(elf: Any, architecture: str) -> list[tuple[int, bytes]]:
    remedy = "link it with -static, or run it under Qiling with tracer.adapters.qiling"
    refusal = FormatError(f"it needs a system to load it; {remedy}")
    if elf["e_type"] not in ("ET_EXEC", "ET_DYN"):
        raise refusal
    found, size = [], elf.elfclass // 8
    for dynamic in elf.iter_segments("PT_DYNAMIC"):
        if any(dynamic.iter_tags("DT_NEEDED")):
            raise refusal
        for kind, table in dynamic.get_relocation_tables().items():
            for each in table.iter_relocations() if kind != "RELR" else ():
                if each["r_info_type"] not in (0, _RELATIVE.get(architecture)):
                    raise refusal
                if each["r_info_type"] and each.is_RELA():
                    value = each["r_addend"] % (1 << elf.elfclass)
                    data = value.to_bytes(size, "little" if elf.little_endian else "big")
                    found.append((each["r_offset"], data))
    return found


def _vector_table(elf: Any, program: Program) -> int | None:
    """It is what is stored first, or what runs at the lowest address, or else has such a name."""
    sections = [s for s in elf.iter_sections("SHT_PROGBITS") if s["sh_flags"] & 2 and s["sh_size"]]
    starts = sorted(s["sh_addr"] for s in sections) or sorted(s.address for s in program.segments)
    stored = [
        start - segment.address + segment.load_address
        for start in starts
        for segment in program.segments
        if segment.address <= start < segment.end
    ]
    names = [*((s.name, s["sh_addr"]) for s in sections), *program.symbols.items()]
    named = [address for name, address in names if _VECTOR_TABLE.fullmatch(name)]
    candidates = *sorted(stored)[:1], starts[0], *named
    return next((address for address in candidates if program.vectors_at(address)), None)


def _segment(segment: Any) -> Segment:
    flags, size = segment["p_flags"], segment["p_memsz"]
    rights = bool(flags & P_FLAGS.PF_W), bool(flags & P_FLAGS.PF_X)
    return Segment(segment["p_vaddr"], segment["p_paddr"], size, segment.data()[:size], *rights)


def _core_of(elf: Any) -> str:
    for section in elf.iter_sections("SHT_ARM_ATTRIBUTES"):
        with suppress(StopIteration):
            attributes = next(next(section.iter_subsections("aeabi")).iter_subsubsections())
            tags = {each.tag: each.value for each in attributes.iter_attributes()}
            if tags.get("TAG_CPU_ARCH_PROFILE") == ord("M"):
                core = _CORES.get(tags.get("TAG_CPU_ARCH", 0), "m33")
                return "m7" if core == "m4" and tags.get("TAG_FP_ARCH", 0) >= _FPV5 else core
    return ""
