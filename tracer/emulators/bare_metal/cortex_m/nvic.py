"""Which exceptions are enabled, pending and active, and which of them comes first."""

NMI, HARD_FAULT, MEM_MANAGE, BUS_FAULT, USAGE_FAULT = range(2, 7)
SVCALL, DEBUG_MONITOR, PENDSV, SYSTICK, FIRST_IRQ = 11, 12, 14, 15, 16
EXCEPTIONS = 256
THREAD_PRIORITY = 256
"""The priority of code outside all handlers. A lower number is more urgent."""


class Nvic:
    """`enabled` and `pending` have a bit for each exception number."""

    def __init__(self) -> None:
        self.enabled = sum(1 << each for each in (NMI, HARD_FAULT, SVCALL, PENDSV, SYSTICK))
        self.pending = 0
        self.active: list[int] = []
        """The handlers that have begun and not returned, the running one last."""
        self.priorities = [0] * EXCEPTIONS
        self.priorities[NMI], self.priorities[HARD_FAULT] = -2, -1
        self.prigroup = 0

    def first_pending(self) -> int:
        """Returns the most urgent exception that is pending and enabled, or 0."""
        first, rest, priorities = 0, self.pending & self.enabled, self.priorities
        while rest:
            number = rest.bit_length() - 1
            rest ^= 1 << number
            if not first or priorities[number] <= priorities[first]:
                first = number
        return first

    def group(self, priority: int) -> int:
        """Returns the part of a priority that decides preemption."""
        return priority if priority < 0 else priority & -2 << self.prigroup

    def preempts_handlers(self, number: int) -> bool:
        """Whether it is more urgent than all active exceptions, whatever the masks say."""
        priorities = self.priorities
        own = self.group(priorities[number])
        return not self.active or all(own < self.group(priorities[each]) for each in self.active)

    def passes(self, number: int, primask: int, basepri: int, faultmask: int) -> bool:
        """Whether the mask registers let it through."""
        masked_from = self.group(basepri) if basepri else THREAD_PRIORITY
        masked_from = -1 if faultmask else 0 if primask else masked_from
        return self.group(self.priorities[number]) < masked_from
