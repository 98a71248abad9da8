"""Gives a guest its own time when it reads a counter of cycles. unicorn would give it the host's.

Each instruction that may use a counter gets a hook before it, which works out the result, and one
after it, which puts that in place of unicorn's. So the instruction itself runs, and is counted.
"""

import re
from collections.abc import Callable
from typing import Any

import unicorn
from unicorn import arm64_const as arm64
from unicorn import riscv_const as riscv
from unicorn import x86_const as x86

from tracer.adapters.unicorn import Registers
from tracer.emulators.bare_metal.program import Program

_LOW = 0xFFFF_FFFF
_RISCV_CSR = rb"[\x73\xf3].(?:[\x00-\x2f][\xb0\xb8\xc0\xc8]|[\x00-\x0f]\x32)"
"""A SYSTEM instruction on mcycle, minstret, cycle, time or instret, on the high half of one, or on
mcountinhibit."""
_MCOUNTINHIBIT = 0x320
_AARCH64_MRS = rb"(?:[\x00-\x5f]\xe0|[\x00-\x1f]\x9d)\x3b\xd5"
"""An MRS of CNTFRQ_EL0, CNTPCT_EL0, CNTVCT_EL0 or PMCCNTR_EL0."""
_CNTFRQ = 0xD53B_E000
_RDTSC = rb"\x0f\x31|\x0f\x01\xf9"
"""RDTSC or RDTSCP."""

_Results = dict[int, int]
"""Values by their registers."""


class Counters:
    def __init__(
        self, uc: Any, registers: Registers, program: Program, clock: Callable[[], int], hz: float
    ) -> None:
        self._uc, self._registers, self._clock, self._hz = uc, registers, clock, round(hz)
        self._mask = (1 << 8 * program.word) - 1
        self._offsets = [0, 0, 0]
        """How far a RISC-V's cycle, time and instret have been set ahead of the clock."""
        self._next: int | None = None
        """The address after the instruction that is under way."""
        self._results: _Results = {}
        self._code: dict[int, bytes] = {}
        self.uses = 0
        kinds = {
            "riscv32": (_RISCV_CSR, 2, self._riscv),
            "riscv64": (_RISCV_CSR, 2, self._riscv),
            "aarch64": (_AARCH64_MRS, 4, self._aarch64),
            "x86": (_RDTSC, 1, self._x86),
            "x86-64": (_RDTSC, 1, self._x86),
        }
        if program.architecture not in kinds:
            return
        pattern, alignment, self._work_out = kinds[program.architecture]
        self._code = found = {
            address: match[1]
            for segment in program.segments
            if segment.executable
            for match in re.finditer(rb"(?=(%b))" % pattern, segment.data, re.DOTALL)
            if not (address := segment.address + match.start()) % alignment
        }
        for address in {*found, *(start + len(code) for start, code in found.items())}:
            uc.hook_add(unicorn.UC_HOOK_CODE, self._on_instruction, begin=address, end=address)

    def finish_trapped(self, address: int) -> bool:
        """Goes on after a counter's instruction that unicorn lacks. Returns whether it was one."""
        if address not in self._code or self._next != address + len(self._code[address]):
            return False
        self._registers.write(self._registers.pc, self._next)
        return True

    def _on_instruction(self, uc: Any, address: int, size: int, _: None) -> None:
        if address == self._next:
            for register, value in self._results.items():
                uc.reg_write(register, value & self._mask)
        self._next, code = None, self._code.get(address)
        if code and self._registers.code(address, len(code)) == code:
            results = self._work_out(int.from_bytes(code, "little"), self._clock())
            if results is not None:
                self._next, self._results = address + len(code), results
                self.uses += 1

    def _riscv(self, code: int, now: int) -> _Results | None:
        csr, source, kind, target = code >> 20, code >> 15 & 31, code >> 12 & 7, code >> 7 & 31
        counter, shift, operation = csr & 3, 32 if csr & 0x80 else 0, kind & 3
        writes, is_read_only = operation == 1 or source, csr >= 0xC00
        is_missing = (shift and self._mask > _LOW) or (counter == 1 and not is_read_only)
        if not operation or is_missing or (writes and is_read_only):
            return None
        if csr == _MCOUNTINHIBIT:  # It may be wired to 0, so the counters always run.
            return {riscv.UC_RISCV_REG_X0 + target: 0} if target else {}
        whole = now + self._offsets[counter]
        old = whole >> shift & self._mask
        if writes:
            given = source if kind & 4 else self._registers.read(riscv.UC_RISCV_REG_X0 + source)
            new = (given, old | given, old & ~given)[operation - 1]
            self._offsets[counter] += new - old << shift
        return {riscv.UC_RISCV_REG_X0 + target: old} if target else {}

    def _aarch64(self, code: int, now: int) -> _Results:
        number = code & 31
        if number == 31:
            return {}
        named = {29: arm64.UC_ARM64_REG_X29, 30: arm64.UC_ARM64_REG_X30}
        register = named.get(number, arm64.UC_ARM64_REG_X0 + number)
        return {register: self._hz if code & ~31 == _CNTFRQ else now}

    def _x86(self, code: int, now: int) -> _Results:
        if self._mask > _LOW:
            return {x86.UC_X86_REG_RAX: now & _LOW, x86.UC_X86_REG_RDX: now >> 32}
        return {x86.UC_X86_REG_EAX: now, x86.UC_X86_REG_EDX: now >> 32}
