"""The registers of the private peripheral bus: NVIC, SCB, SysTick, DWT and ITM."""

from collections.abc import Callable

from tracer.emulators.bare_metal.cortex_m import nvic as exceptions
from tracer.emulators.bare_metal.cortex_m.nvic import EXCEPTIONS, FIRST_IRQ, Nvic
from tracer.emulators.bare_metal.cortex_m.systick import SysTick
from tracer.emulators.bare_metal.program import Program

# These are offsets from 0xE0000000.
_ITM_PORTS_END, _ITM_TER, _ITM_TCR = 0x400, 0xE00, 0xE80
_DWT_CTRL, _DWT_CYCCNT = 0x1000, 0x1004
_ICTR, _SYST_CSR, _SYST_RVR, _SYST_CVR, _SYST_CALIB = 0xE004, 0xE010, 0xE014, 0xE018, 0xE01C
_ISER, _ICER, _ISPR, _ICPR, _IABR, _ITNS = range(0xE100, 0xE400, 0x80)
_IPR = 0xE400
_CPUID, _ICSR, VTOR, _AIRCR, SCR, CCR, _SHPR = range(0xED00, 0xED1C, 4)
_SHCSR, CFSR, HFSR, DFSR = range(0xED24, 0xED34, 4)
_MPU_TYPE, _DHCSR, _DEMCR, _STIR, _FPCCR = 0xED90, 0xEDF0, 0xEDFC, 0xEF00, 0xEF34
_READ_ONLY = _ICTR, _SYST_CALIB, _CPUID, _MPU_TYPE, _DHCSR
_WORD = 0xFFFF_FFFF
_TRCENA = 1 << 24
_ICSR_SETS = {31: exceptions.NMI, 28: exceptions.PENDSV, 26: exceptions.SYSTICK}
_ICSR_CLEARS = {27: exceptions.PENDSV, 25: exceptions.SYSTICK}
_SHCSR_ACTIVE = {0: 4, 1: 5, 3: 6, 7: 11, 8: 12, 10: 14, 11: 15}
_SHCSR_PENDING = {12: 6, 13: 4, 14: 5, 15: 11}
_SHCSR_ENABLED = {16: 4, 17: 5, 18: 6}
"""Each of these tables has the exception number for a bit of the register."""
_CPUIDS = {
    "m0": 0x410C_C601, "m3": 0x412F_C231, "m4": 0x410F_C241, "m7": 0x411F_C272,
    "m23": 0x411C_D200, "m33": 0x410F_D214,
}  # fmt: skip


class ResetRequest(Exception):
    """The guest has set SYSRESETREQ."""


class System:
    """A register that has no behaviour here keeps what is written to it."""

    def __init__(self, program: Program, output: Callable[[bytes], None]) -> None:
        self.nvic = Nvic()
        self.systick = SysTick(self.nvic)
        self._output = output
        self._priority_bits = 0xC0 if program.core in ("m0", "m23") else 0xFF
        self._cycles_at = 0
        """When DWT_CYCCNT had the value that is stored for it."""
        self.stored = {
            _ITM_TER: _WORD,  # A debugger that listens to the ITM has switched it on.
            _ITM_TCR: 1,
            _DEMCR: _TRCENA,
            _ICTR: 7,
            _SYST_CALIB: 0xC000_0000,
            _CPUID: _CPUIDS[program.core],
            VTOR: program.vector_table or 0,
            SCR: 0,
            CCR: 0x200,
            _FPCCR: 0xC000_0000,
        }

    def read(self, offset: int, now: int) -> int:
        """Returns the word at an aligned offset."""
        nvic, systick = self.nvic, self.systick
        if offset < _ITM_PORTS_END:
            return 1  # The port is ready.
        if offset == _DWT_CYCCNT:
            return self._cycles(now)
        if offset == _SYST_CSR:
            return systick.read_control()
        if offset in (_SYST_RVR, _SYST_CVR):
            return systick.reload if offset == _SYST_RVR else systick.value(now)
        if _ISER <= offset < _ITNS:
            bits = nvic.enabled if offset < _ISPR else nvic.pending
            return (bits if offset < _IABR else self._active()) >> _first_irq(offset) & _WORD
        if first := _first_priority(offset):
            return int.from_bytes(nvic.priorities[first : first + 4], "little")
        if offset == _ICSR:
            running = nvic.active[-1] if nvic.active else 0
            state = running | (len(nvic.active) < 2) << 11 | nvic.first_pending() << 12
            return state | (nvic.pending >> FIRST_IRQ > 0) << 22 | _pack(_ICSR_SETS, nvic.pending)
        if offset == _AIRCR:
            return 0xFA05_0000 | nvic.prigroup << 8
        if offset == _SHCSR:
            state = _pack(_SHCSR_ACTIVE, self._active()) | _pack(_SHCSR_PENDING, nvic.pending)
            return state | _pack(_SHCSR_ENABLED, nvic.enabled)
        return self.stored.get(offset, 0)

    def write(self, offset: int, value: int, mask: int, now: int) -> None:
        """Writes those bytes of the word at an aligned offset that `mask` has."""
        nvic, systick, stored = self.nvic, self.systick, self.stored
        if offset == _ICSR:
            nvic.pending = nvic.pending & ~_unpack(_ICSR_CLEARS, value) | _unpack(_ICSR_SETS, value)
        elif offset < _ITM_PORTS_END:
            if offset == 0 and stored[_ITM_TER] & stored[_ITM_TCR] & 1:
                self._output(value.to_bytes(4, "little")[: mask.bit_length() // 8])
        elif offset == _SYST_CSR:
            systick.write_control(value, now)
        elif offset == _SYST_RVR:
            systick.write_reload(value, now)
        elif offset == _SYST_CVR:
            systick.clear(now)
        elif _ISER <= offset < _ITNS:
            bits = value << _first_irq(offset) & (1 << EXCEPTIONS) - 1
            if offset < _ISPR:
                nvic.enabled = nvic.enabled | bits if offset < _ICER else nvic.enabled & ~bits
            elif offset < _IABR:
                nvic.pending = nvic.pending | bits if offset < _ICPR else nvic.pending & ~bits
        elif first := _first_priority(offset):
            for byte in range(4):
                if mask >> 8 * byte & 1:
                    nvic.priorities[first + byte] = value >> 8 * byte & self._priority_bits
        elif offset == _STIR:
            nvic.pending |= 1 << FIRST_IRQ + (value & 0x1FF) & (1 << EXCEPTIONS) - 1
        elif offset == _AIRCR:
            if value >> 16 == 0x05FA:
                nvic.prigroup = value >> 8 & 7
                if value & 4:
                    raise ResetRequest
        elif offset == _SHCSR:
            nvic.enabled &= ~_unpack(_SHCSR_ENABLED, mask)
            nvic.enabled |= _unpack(_SHCSR_ENABLED, value)
            nvic.pending &= ~_unpack(_SHCSR_PENDING, mask)
            nvic.pending |= _unpack(_SHCSR_PENDING, value)
        elif offset in (CFSR, HFSR, DFSR):
            stored[offset] = stored.get(offset, 0) & ~value
        elif offset not in _READ_ONLY:
            stored[_DWT_CYCCNT], self._cycles_at = self._cycles(now), now
            mask &= ~0x7F if offset == VTOR else _WORD
            stored[offset] = stored.get(offset, 0) & ~mask | value & mask

    def is_running_timer(self, offset: int) -> bool:
        """Whether a register changes with time alone."""
        if offset == _DWT_CYCCNT:
            return self._counts_cycles()
        return offset in (_SYST_CSR, _SYST_CVR, _ICSR) and self.systick.is_running

    def _counts_cycles(self) -> bool:
        return bool(self.stored.get(_DWT_CTRL, 0) & 1 and self.stored[_DEMCR] & _TRCENA)

    def _active(self) -> int:
        return sum(1 << number for number in self.nvic.active)

    def _cycles(self, now: int) -> int:
        counts = self._counts_cycles()
        return self.stored.get(_DWT_CYCCNT, 0) + (now - self._cycles_at if counts else 0) & _WORD


def _first_irq(offset: int) -> int:
    """Returns the exception of bit 0, in a register with a bit for each interrupt."""
    return FIRST_IRQ + 8 * (offset & 0x7F)


def _first_priority(offset: int) -> int:
    """Returns the exception of byte 0 in a register of priorities, and 0 for another register."""
    if _SHPR <= offset < _SHCSR:
        return exceptions.MEM_MANAGE + offset - _SHPR
    return FIRST_IRQ + offset - _IPR if 0 <= offset - _IPR < EXCEPTIONS - FIRST_IRQ else 0


def _pack(table: dict[int, int], numbers: int) -> int:
    return sum(1 << bit for bit, number in table.items() if numbers >> number & 1)


def _unpack(table: dict[int, int], register: int) -> int:
    return sum([1 << number for bit, number in table.items() if register >> bit & 1])
