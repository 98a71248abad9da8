"""What an ELF file says of the machine that it is for, and of where it goes in memory."""

from contextlib import suppress
from typing import Any, NamedTuple

from elftools.elf.constants import P_FLAGS

from formats import FormatError
from formats.model import blaming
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


class Segment(NamedTuple):
    address: int
    load_address: int
    """Where it is stored, for start-up code to copy it from."""
    size: int
    data: bytes
    writable: bool
    executable: bool


class Program(NamedTuple):
    architecture: str
    flags: int
    entry: int
    segments: list[Segment]
    symbols: dict[str, int]
    """With bit 0 set for Thumb code."""
    first_section: int
    """The address of the lowest one that is loaded."""

    def vectors(self) -> tuple[int, int] | None:
        """The stack pointer and the address that a Cortex-M starts with, if it has their table."""
        for segment in self.segments if self.architecture == "cortex-m" else ():
            offset = self.first_section - segment.address
            table = segment.data[offset : offset + 8] if offset >= 0 else b""
            sp, reset = (int.from_bytes(word, "little") for word in (table[:4], table[4:]))
            if sp and not sp % 4 and reset & 1 and self.is_code(reset):
                return sp, reset
        return None

    def is_code(self, address: int) -> bool:
        return any(s.executable and 0 <= address - s.address < s.size for s in self.segments)


def load_program(path: str) -> Program:
    with open(path, "rb") as file, blaming(path), reading_elf(file) as elf:
        return _program(elf)


def _program(elf: Any) -> Program:
    architecture = _ARCHITECTURES.get((elf["e_machine"], elf.elfclass, elf.little_endian))
    if architecture is None:
        order = "little" if elf.little_endian else "big"
        kind = f"{elf.elfclass}-bit {order}-endian {elf.get_machine_arch()}"
        raise FormatError(f"it is for {kind}; emulate runs {', '.join(_ARCHITECTURES.values())}")
    if elf["e_type"] != "ET_EXEC" or any(elf.iter_segments("PT_INTERP")):
        remedy = "link it with -static -no-pie, or run it under Qiling with tracer.adapters.qiling"
        raise FormatError(f"it needs a system to load it; {remedy}")
    loaded = [each for each in elf.iter_segments("PT_LOAD") if each["p_memsz"]]
    ends = [max(each["p_vaddr"], each["p_paddr"]) + each["p_memsz"] for each in loaded]
    if not loaded or sum(each["p_memsz"] for each in loaded) > _MOST_MEMORY:
        raise FormatError("it must load something, and at most 4 GB")
    if max(ends) > 1 << elf.elfclass:
        raise FormatError("it loads past the end of memory")
    segments = [_segment(each) for each in loaded]
    table = elf.get_section_by_name(".symtab")
    symbols = {each.name: each["st_value"] for each in (table.iter_symbols() if table else ())}
    stored = [s for s in elf.iter_sections("SHT_PROGBITS") if s["sh_flags"] & 2 and s["sh_size"]]
    first = min((s["sh_addr"] for s in stored), default=min(s.address for s in segments))
    architecture = "cortex-m" if _is_for_microcontroller(elf) else architecture
    return Program(architecture, elf["e_flags"], elf["e_entry"], segments, symbols, first)


def _segment(segment: Any) -> Segment:
    flags, size = segment["p_flags"], segment["p_memsz"]
    rights = bool(flags & P_FLAGS.PF_W), bool(flags & P_FLAGS.PF_X)
    return Segment(segment["p_vaddr"], segment["p_paddr"], size, segment.data()[:size], *rights)


def _is_for_microcontroller(elf: Any) -> bool:
    for section in elf.iter_sections("SHT_ARM_ATTRIBUTES"):
        with suppress(StopIteration):
            attributes = next(next(section.iter_subsections("aeabi")).iter_subsubsections())
            return next(attributes.iter_attributes("TAG_CPU_ARCH_PROFILE")).value == ord("M")  # type: ignore[no-any-return]
    return False
