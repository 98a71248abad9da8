"""A unicorn CPU's architecture, its code, and the registers that show its control flow."""

import ctypes
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import unicorn
from unicorn import arm64_const, arm_const, m68k_const, mips_const, riscv_const, x86_const
from unicorn.unicorn_py3.unicorn import uclib

from tracer.architectures import Architecture, Instruction, Read, find_architecture

_ARM = arm_const.UC_ARM_REG_PC, arm_const.UC_ARM_REG_SP, arm_const.UC_ARM_REG_LR
_RISCV = riscv_const.UC_RISCV_REG_PC, riscv_const.UC_RISCV_REG_SP, riscv_const.UC_RISCV_REG_RA
_MIPS = mips_const.UC_MIPS_REG_PC, mips_const.UC_MIPS_REG_SP, mips_const.UC_MIPS_REG_RA
_NUMBERS = {
    "x86": (x86_const.UC_X86_REG_EIP, x86_const.UC_X86_REG_ESP, None),
    "x86-64": (x86_const.UC_X86_REG_RIP, x86_const.UC_X86_REG_RSP, None),
    "arm": _ARM,
    "cortex-m": _ARM,
    "aarch64": (
        arm64_const.UC_ARM64_REG_PC,
        arm64_const.UC_ARM64_REG_SP,
        arm64_const.UC_ARM64_REG_LR,
    ),
    "riscv32": _RISCV,
    "riscv64": _RISCV,
    "mips": _MIPS,
    "mipsel": _MIPS,
    "68000": (m68k_const.UC_M68K_REG_PC, m68k_const.UC_M68K_REG_A7, None),
}
"""Of the PC, the stack pointer and the link register."""
_THUMB_FLAG = 1 << 5
_ARM_PROGRAM_MODES = 0x10, 0x1F
"""User and System."""
_RISCV_VECTORS = 4 * 63
_MIPS_JALX = 29
_CORTEX_M = range(arm_const.UC_CPU_ARM_CORTEX_M0, arm_const.UC_CPU_ARM_CORTEX_M33 + 1)


class Batch:
    """Registers of 32 bits that are read or written in one call, in their order."""

    def __init__(self, library: ctypes.CDLL, handle: Any, numbers: Sequence[int]) -> None:
        count = len(numbers)
        self.values: Any = (ctypes.c_uint32 * count)()
        first = ctypes.addressof(self.values)
        pointers = (ctypes.c_void_p * count)(*range(first, first + 4 * count, 4))
        arguments = handle, (ctypes.c_int * count)(*numbers), pointers, count
        self._read = partial(library.uc_reg_read_batch, *arguments)
        self._write = partial(library.uc_reg_write_batch, *arguments)

    def read(self) -> Any:
        self._read()
        return self.values

    def write(self, *values: int) -> None:
        """Without arguments, it writes `values` as they are."""
        if values:
            self.values[:] = values
        self._write()


class Registers:
    def __init__(self, uc: Any) -> None:
        name = _architecture_of(uc)
        if name is None:
            raise ValueError(
                "the unicorn adapter follows x86 and x86-64, little-endian ARM and AArch64,"
                " RISC-V, 32-bit MIPS and the 68000"
            )
        self.architecture = _decoding_once(name)
        self.pc, self.sp, self.link = _NUMBERS[name]
        self.stack_names = {self.sp, arm_const.UC_ARM_REG_CPSR} if name == "arm" else {self.sp}
        """The registers that a write to may change the stack pointer."""
        self.pc_names = {self.pc}
        if name.startswith("x86"):
            self.pc_names = {x86_const.UC_X86_REG_IP, _NUMBERS["x86"][0], _NUMBERS["x86-64"][0]}
        self.wide = self.architecture.address_bits == 64
        # Uc.reg_read costs five times as much as the C function under it.
        self._value = ctypes.c_uint64() if self.wide else ctypes.c_uint32()
        library = ctypes.PyDLL(uclib._name)
        self._read_memory, function = partial(library.uc_vmem_read, uc._uch), library.uc_reg_read
        self._load, self._pointer = partial(function, uc._uch), ctypes.byref(self._value)
        self._store = partial(library.uc_reg_write, uc._uch)
        self._library, self._handle = library, uc._uch
        self._fixed_mode = None if name == "arm" else self.architecture.mode_bit

    def for_c(self) -> tuple[int, int, int, int, int, bool]:
        """Returns the functions that read and write, the numbers of the stack pointer, the PC and
        the register with Thumb's IT state, and whether they have 64 bits."""
        functions = self._library.uc_reg_read, self._library.uc_reg_write
        read, write = (ctypes.cast(each, ctypes.c_void_p).value or 0 for each in functions)
        status = arm_const.UC_ARM_REG_CPSR if self.architecture.mode_bit else 0
        return read, write, self.sp, self.pc, status, self.wide

    def read(self, number: int) -> int:
        self._load(number, self._pointer)
        return self._value.value

    def write(self, number: int, value: int) -> None:
        """An adapter that wraps Uc.reg_write does not see this."""
        self._value.value = value
        self._store(number, self._pointer)

    def batch(self, numbers: Sequence[int]) -> Batch:
        return Batch(self._library, self._handle, numbers)

    def load(self, address: int, buffer: Any, size: int) -> None:
        """Copies the guest's memory into a ctypes array."""
        wide = ctypes.c_uint64
        self._library.uc_mem_read(self._handle, wide(address), buffer, wide(size))

    def word_at(self, address: int) -> int:
        """Returns 0 where there is no memory."""
        self._value.value = 0
        self.load(address, self._pointer, ctypes.sizeof(self._value))
        return self._value.value

    def store(self, address: int, buffer: Any, size: int) -> None:
        wide = ctypes.c_uint64
        self._library.uc_mem_write(self._handle, wide(address), buffer, wide(size))

    def code(self, address: int, count: int) -> bytes:
        """As the CPU would fetch it, through its MMU, which Uc.mem_read passes by. Or nothing."""
        found = ctypes.create_string_buffer(count)
        start, size = ctypes.c_uint64(address), ctypes.c_size_t(count)
        return b"" if self._read_memory(start, unicorn.UC_PROT_EXEC, found, size) else found.raw

    def mode(self) -> int:
        """The bit to set in an address for the instruction set in use."""
        if self._fixed_mode is None:
            return int(bool(self.read(arm_const.UC_ARM_REG_CPSR) & _THUMB_FLAG))
        return self._fixed_mode

    def return_address(self) -> int | None:
        return None if self.link is None else self.read(self.link) & ~self.architecture.mode_bit

    def privilege(self) -> int:
        """Returns the processor mode of an ARM that has them, and otherwise 0."""
        return self.read(arm_const.UC_ARM_REG_CPSR) & 31 if self._fixed_mode is None else 0

    def has_trapped(self, pc: int, old_privilege: int) -> bool:
        """Whether the CPU is at a trap's vector, or has changed to a mode for exceptions."""
        if self.architecture.name.startswith("riscv"):
            vector = self.read(riscv_const.UC_RISCV_REG_MTVEC)
            return bool(vector) and 0 <= pc - (vector & ~3) <= (vector & 1) * _RISCV_VECTORS
        return self.privilege() not in (old_privilege, *_ARM_PROGRAM_MODES)

    def refuse_other_encodings(self, address: int, size: int) -> None:
        """Raises ValueError for a block of MIPS16 or microMIPS code, or one that calls such."""
        if self.architecture.delay_slots:
            call = self.code(address + size - 8, 4) if size >= 8 else b""
            first = call[-1:] if self.architecture.name == "mipsel" else call[:1]
            if (address | size) & 3 or (first and first[0] >> 2 == _MIPS_JALX):
                raise ValueError(f"MIPS16 and microMIPS cannot be followed, as at {address:#x}")

    def exception(self) -> int:
        """The number of the exception that a Cortex-M is handling, or 0."""
        return self.read(arm_const.UC_ARM_REG_IPSR) if self.architecture.name == "cortex-m" else 0


@cache
def _decoding_once(name: str) -> Architecture:
    """Several parts look at each new block, one after another."""
    architecture = find_architecture(name)
    latest: tuple[object, list[Instruction]] = None, []

    def decode(read: Read, address: int, size: int) -> Iterator[Instruction]:
        nonlocal latest
        if not size:
            return architecture.decode(read, address, size)
        key, found = latest
        if key != (new := (address, bytes(read(address & ~architecture.mode_bit, size)))):
            latest = new, (found := list(architecture.decode(read, address, size)))
        return iter(found)

    return architecture._replace(decode=decode)


def _architecture_of(uc: Any) -> str | None:
    mode = uc.ctl_get_mode()
    big = mode & unicorn.UC_MODE_BIG_ENDIAN
    match uc.ctl_get_arch():
        case unicorn.UC_ARCH_X86:
            return {unicorn.UC_MODE_32: "x86", unicorn.UC_MODE_64: "x86-64"}.get(mode)
        case unicorn.UC_ARCH_ARM if not big:
            cortex_m = mode & unicorn.UC_MODE_MCLASS or uc.ctl_get_cpu_model() in _CORTEX_M
            return "cortex-m" if cortex_m else "arm"
        case unicorn.UC_ARCH_ARM64 if not big:
            return "aarch64"
        case unicorn.UC_ARCH_RISCV:
            return "riscv64" if mode & unicorn.UC_MODE_RISCV64 else "riscv32"
        case unicorn.UC_ARCH_MIPS if mode & ~big == unicorn.UC_MODE_MIPS32:
            return "mips" if big else "mipsel"
        case unicorn.UC_ARCH_M68K:
            return "68000"
    return None
