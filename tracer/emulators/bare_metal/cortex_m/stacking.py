"""Moves the CPU's registers into a handler and back, through an exception frame on its stack.

unicorn writes CONTROL, MSP and the masks as the MSR instruction would. So they are out of reach in
unprivileged Thread mode, and SPSEL is out of reach in Handler mode. Hence the order of the writes.
"""

from unicorn import arm_const as arm

from tracer.adapters.unicorn import Registers

RETURNS_TO_THREAD, _ON_PROCESS_STACK, _BASIC_FRAME = 8, 4, 16
"""Bits of EXC_RETURN."""
SPSEL = 2
_NPRIV, _FP_CONTEXT = 1, 4 | 8
"""Bits of CONTROL. Armv8-M needs SFPA beside FPCA, and the others ignore it."""
_FLAGS, _THUMB, _PADDED = 0xF80F_0000, 1 << 24, 1 << 9
"""Bits of xPSR."""
_BASIC_SIZE, _FP_SIZE = 0x20, 0x48
LARGEST_FRAME = _BASIC_SIZE + _FP_SIZE + 4


def _numbers(names: str) -> list[int]:
    return [getattr(arm, f"UC_ARM_REG_{name}") for name in names.split()]


class Stacking:
    """The floating-point registers are stacked at once, which a guest cannot tell from lazily."""

    def __init__(self, registers: Registers) -> None:
        self._registers = registers
        self._frame = registers.batch(_numbers("R0 R1 R2 R3 R12 LR PC XPSR_NZCVQG"))
        self._state = registers.batch(_numbers("R0 R1 R2 R3 R12 LR PC XPSR SP CONTROL"))
        self._floats = registers.batch(_numbers(" ".join(f"S{n}" for n in range(16)) + " FPSCR"))
        self._masks = registers.batch(_numbers("PRIMASK BASEPRI FAULTMASK CONTROL IPSR"))
        self._to_main_stack = registers.batch(_numbers("SP IPSR CONTROL IPSR CONTROL IPSR CONTROL"))
        # A write to APSR_NZCV makes unicorn take note of the new mode and privilege.
        self._to_handler = registers.batch(_numbers("XPSR LR APSR_NZCV"))
        self._to_mode = registers.batch(_numbers("CONTROL APSR_NZCV"))

    def masks(self) -> list[int]:
        """Returns PRIMASK, BASEPRI and FAULTMASK."""
        values = self._masks.read()
        if values[3] & _NPRIV and not values[4]:
            self._registers.write(arm.UC_ARM_REG_IPSR, 1)
            values = self._masks.read()
            self._registers.write(arm.UC_ARM_REG_IPSR, 0)
        masks: list[int] = values[:3]
        return masks

    def push(self) -> tuple[int, int]:
        """Stacks the running code. Returns its frame's address, and the EXC_RETURN for it."""
        state = self._state.read()
        xpsr, sp, control = state[7:]
        floats = control & 4
        frame = sp - _BASIC_SIZE - (_FP_SIZE if floats else 0) & 0xFFFF_FFF8
        state[7] = xpsr | (_PADDED if sp & 4 else 0)
        self._registers.store(frame, state, _BASIC_SIZE)
        if floats:
            self._registers.store(frame + _BASIC_SIZE, self._floats.read(), _FP_SIZE - 4)
        self._to_main_stack.write(frame, 1, control & SPSEL, 0, 0, 1, control & _NPRIV)
        code = 0xFFFF_FFE1 | (0 if floats else _BASIC_FRAME)
        if not xpsr & 0x1FF:
            code |= RETURNS_TO_THREAD | (_ON_PROCESS_STACK if control & SPSEL else 0)
        return frame, code

    def drop_floats(self) -> None:
        """A handler that follows another at once begins with no floating-point context."""
        if (control := self._registers.read(arm.UC_ARM_REG_CONTROL)) & _FP_CONTEXT:
            self._registers.write(arm.UC_ARM_REG_CONTROL, control & ~_FP_CONTEXT)

    def run_handler(self, number: int, handler: int, exc_return: int) -> None:
        self._to_handler.write(_THUMB | number, exc_return, 0)
        self._registers.write(arm.UC_ARM_REG_PC, handler)  # A block hook's batch cannot set it.

    def pop(self, exc_return: int) -> tuple[int, int]:
        """Goes back to the code that was stacked. Returns its frame's address, and its PC."""
        registers, on_process_stack = self._registers, exc_return & _ON_PROCESS_STACK
        pointer = arm.UC_ARM_REG_PSP if on_process_stack else arm.UC_ARM_REG_SP
        frame, values = registers.read(pointer), self._frame.values
        registers.load(frame, values, _BASIC_SIZE)
        pc, xpsr = values[6] & ~1, values[7]
        size = _BASIC_SIZE + (4 if xpsr & _PADDED else 0)
        control = registers.read(arm.UC_ARM_REG_CONTROL) & _NPRIV
        if control:
            registers.write(arm.UC_ARM_REG_CONTROL, 0)
        if not exc_return & _BASIC_FRAME:
            registers.load(frame + _BASIC_SIZE, self._floats.values, _FP_SIZE - 4)
            self._floats.write()
            size, control = size + _FP_SIZE, control | _FP_CONTEXT
        registers.write(pointer, frame + size)
        values[6] = pc | 1
        self._frame.write()
        self._to_mode.write(control | (SPSEL if on_process_stack else 0), xpsr & _FLAGS)
        return frame, pc
