"""Runs an ELF file under unicorn, as a user's own harness would."""

import unicorn as u
from elftools.elf.elffile import ELFFile
from unicorn import arm64_const, arm_const, m68k_const, mips_const, riscv_const, x86_const

import formats
import tracer

STACK, EXIT = 0x2070_0000, 0x207F_0000
COUNTED = "fib is_even is_odd op_add op_mul dive leaf tail escape run".split()  # noqa: SIM905
FIRMWARE = "cmp SysTick_Handler deep crc fib sw one_round filter".split()  # noqa: SIM905

_ARM = u.UC_ARCH_ARM, u.UC_MODE_ARM, arm_const, "UC_ARM_REG_", "PC SP LR"
_CORTEX_M = u.UC_ARCH_ARM, u.UC_MODE_THUMB | u.UC_MODE_MCLASS, *_ARM[2:]
_RISCV = riscv_const, "UC_RISCV_REG_", "PC SP RA GP"
_MIPS = mips_const, "UC_MIPS_REG_", "PC SP RA T9"
TARGETS = {
    "x86-64": (u.UC_ARCH_X86, u.UC_MODE_64, x86_const, "UC_X86_REG_", "RIP RSP"),
    "x86": (u.UC_ARCH_X86, u.UC_MODE_32, x86_const, "UC_X86_REG_", "EIP ESP"),
    **dict.fromkeys(["arm", "armv4t", "thumb"], _ARM),
    **dict.fromkeys(["cortex-m0", "cortex-m3"], _CORTEX_M),
    "aarch64": (u.UC_ARCH_ARM64, u.UC_MODE_ARM, arm64_const, "UC_ARM64_REG_", "PC SP LR"),
    "riscv32": (u.UC_ARCH_RISCV, u.UC_MODE_RISCV32, *_RISCV),
    "riscv64": (u.UC_ARCH_RISCV, u.UC_MODE_RISCV64, *_RISCV),
    "mips": (u.UC_ARCH_MIPS, u.UC_MODE_MIPS32 | u.UC_MODE_BIG_ENDIAN, *_MIPS),
    "mipsel": (u.UC_ARCH_MIPS, u.UC_MODE_MIPS32, *_MIPS),
    "68000": (u.UC_ARCH_M68K, u.UC_MODE_BIG_ENDIAN, m68k_const, "UC_M68K_REG_", "PC A7"),
}


class BareMachine:
    def __init__(self, target, path):
        arch, mode, constants, prefix, names = TARGETS[target]
        self.path, self.target, self.uc = path, target, u.Uc(arch, mode)
        if target == "68000":
            self.uc.ctl_set_cpu_model(m68k_const.UC_CPU_M68K_M68020)
        self.pc, self.sp, *self._more = (getattr(constants, prefix + n) for n in names.split())
        self.link = self._more[0] if self._more else None
        self.uc.mem_map(0, 0x4001_0000)
        self.uc.mem_map(0x8000_0000, 0x10_0000)
        with open(path, "rb") as file:
            elf = ELFFile(file)
            for segment in elf.iter_segments("PT_LOAD"):
                self.uc.mem_write(segment["p_vaddr"], segment.data())
            self.entry, self.word = elf["e_entry"], elf.elfclass // 8
            self.order = "little" if elf.little_endian else "big"
            symbols = elf.get_section_by_name(".symtab").iter_symbols()
            self.at = {symbol.name: symbol["st_value"] for symbol in symbols}
        self.thumb = self.entry & 1 if arch == u.UC_ARCH_ARM else 0

    def prepare(self):
        """For a call of the entry."""
        uc, extra = self.uc, self.at.get("__global_pointer$", self.entry)
        uc.reg_write(self.sp, STACK - self.word * (not self._more))
        uc.mem_write(STACK - self.word, EXIT.to_bytes(self.word, self.order))
        for register, value in zip(self._more, (EXIT | self.thumb, extra), strict=False):
            uc.reg_write(register, value)

    def run(self, slice_length=0, between=lambda: None):
        """Calls the entry, until it returns or reaches `done`.

        It stops after `slice_length` instructions and at each WFI, calls `between`, and goes on.
        """
        uc, end = self.uc, self.at.get("done", EXIT) & ~1
        self.prepare()
        uc.emu_start(self.entry, end, count=slice_length)
        while uc.reg_read(self.pc) != end:
            between()
            uc.emu_start(uc.reg_read(self.pc) | self.thumb, end, count=slice_length)

    def counts(self):
        """The calls that the program has counted for itself."""
        names, start = (COUNTED, "counts") if "counts" in self.at else (FIRMWARE, "n")
        words = (self.uc.mem_read(self.at[start] + 4 * place, 4) for place in range(len(names)))
        counts = {n: int.from_bytes(w, self.order) for n, w in zip(names, words, strict=True)}
        return {name: count for name, count in counts.items() if count}

    def attach(self, symbols=True, **options):
        profiler = tracer.Profiler(tracer.CycleClock(10**8, unit="instructions"))
        known = tracer.Symbols.load(self.path) if symbols else None
        return profiler, tracer.adapters.unicorn.attach(self.uc, profiler, known, **options)


def calls(snapshot, names=None):
    """By the routine's name."""
    found = {}
    for spot in formats.hot_spots(snapshot):
        name = spot.location.method
        if name in names if names else name != "<outside>":
            found[name] = found.get(name, 0) + spot.calls
    return found
