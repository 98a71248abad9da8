"""The system timer. It counts the machine's clock, and is worked out only when it is needed."""

from tracer.emulators.bare_metal.cortex_m.nvic import SYSTICK, Nvic

NEVER = 1 << 62
_ENABLE, _TICKINT, _CLKSOURCE, _COUNTFLAG = 1, 2, 4, 1 << 16


class SysTick:
    def __init__(self, nvic: Nvic) -> None:
        self._nvic = nvic
        self._control = 0
        self.reload = 0
        self._value, self._value_at = 0, 0
        """The count when it was last set or reached zero, and the time of that."""
        self._zero_at = NEVER

    @property
    def due(self) -> int:
        """When it next asks for its exception."""
        return self._zero_at if self._control & _TICKINT else NEVER

    @property
    def is_running(self) -> bool:
        return self._zero_at != NEVER

    def advance(self, now: int) -> None:
        if now >= self._zero_at:
            self._control |= _COUNTFLAG
            if self._control & _TICKINT:
                self._nvic.pending |= 1 << SYSTICK
            self._count_from(0, now - (now - self._zero_at) % (self.reload + 1))

    def value(self, now: int) -> int:
        stands = self._zero_at == NEVER or now == self._value_at
        return self._value if stands else self._zero_at - now

    def read_control(self) -> int:
        """There is no reference clock, so CLKSOURCE always selects the processor's."""
        control, self._control = self._control, self._control & ~_COUNTFLAG
        return control | _CLKSOURCE

    def write_control(self, control: int, now: int) -> None:
        value, changed = self.value(now), control ^ self._control
        self._control = self._control & _COUNTFLAG | control & (_ENABLE | _TICKINT)
        if changed & _ENABLE:
            self._count_from(value, now)

    def write_reload(self, reload: int, now: int) -> None:
        self.reload = reload & 0xFF_FFFF
        if self._zero_at == NEVER:
            self._count_from(self._value, now)

    def clear(self, now: int) -> None:
        self._control &= ~_COUNTFLAG
        self._count_from(0, now)

    def _count_from(self, value: int, now: int) -> None:
        """From zero, it takes one tick to load the reload value."""
        self._value, self._value_at = value, now
        runs = self._control & _ENABLE and (value or self.reload)
        self._zero_at = now + (value or self.reload + 1) if runs else NEVER
