"""The guest's memory: what its program loads, RAM around that, and absent devices elsewhere.

All is mapped before the run, as a hook for unmapped memory derails unicorn in a MIPS delay slot.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from tracer.emulators.bare_metal.program import Program

_PAGE = 1 << 12
_STACK = 1 << 20
_HEAP = 1 << 24
_DEVICES_END = 1 << 32
_CORTEX_M_RAM = [(0, 0x4000_0000), (0x6000_0000, 0xA000_0000)]
_PATIENCE = 100_000
"""How many reads of one device, with no other access between, are taken as a wait."""


class Memory:
    def __init__(
        self, uc: Any, program: Program, sp: Callable[[], int], end: Callable[[str], None]
    ) -> None:
        """`end` stops the run with a cause, which the place in the program follows."""
        self._uc, self._sp, self._end = uc, sp, end
        self._is_mips = program.architecture.startswith("mips")
        self.accesses = Counter[int]()
        """Of devices, by address."""
        self._polled, self._polls = 0, 0
        self.top = 0x3FF0_0000 if program.architecture == "cortex-m" else 0x7FF0_0000
        """Of a stack of our own. Above it is a page for a function to return to."""
        for segment in sorted(program.segments, reverse=True):
            if segment.address <= self.top < segment.address + segment.size + _STACK + _HEAP:
                self.top = (segment.address & -_PAGE) - _PAGE
        self.layout = self.top - _STACK - _HEAP, self.top - _STACK, self.top, self.top - _STACK
        """The heap and the stack of a program that asks the host for them."""
        ram = [(self.layout[0], self.top + _PAGE), *_ram_of(program)]
        done = 0
        for start, size in self._pages(ram):
            self._map_devices(done, start)
            uc.mem_map(start, size)
            done = start + size
        self._map_devices(done, _DEVICES_END)
        for segment in program.segments:
            for address in {segment.address, segment.load_address} if segment.data else ():
                uc.mem_write(self._physical(address), segment.data)

    def _physical(self, address: int) -> int:
        in_kernel_segment = self._is_mips and 0x8000_0000 <= address < 0xC000_0000
        return address & 0x1FFF_FFFF if in_kernel_segment else address

    def _pages(self, ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """The start and size of each run of pages that the ranges touch, in order."""
        runs: list[list[int]] = []
        for start, size in sorted((self._physical(max(a, 0)), b - max(a, 0)) for a, b in ranges):
            end = min(-(-(start + size) & -_PAGE), (1 << 64) - _PAGE)
            if runs and start & -_PAGE <= runs[-1][1]:
                runs[-1][1] = max(runs[-1][1], end)
            elif size > 0:
                runs.append([start & -_PAGE, end])
        return [(start, end - start) for start, end in runs]

    def _map_devices(self, start: int, end: int) -> None:
        if (size := min(end, _DEVICES_END) - start) > 0:
            self._uc.mmio_map(start, size, self._read_device, start, self._write_device, start)

    def _read_device(self, uc: Any, offset: int, size: int, start: int) -> int:
        address = start + offset
        self.accesses[address] += 1
        self._polled, self._polls = address, self._polls + 1 if address == self._polled else 1
        if self._polls == _PATIENCE:
            self._end(f"is stuck waiting for the device at {address:#x}")
        return 0

    def _write_device(self, uc: Any, offset: int, size: int, value: int, start: int) -> None:
        self.accesses[start + offset] += 1
        self._polls = 0
        if abs(start + offset - self._physical(sp := self._sp())) < _PAGE:
            self._end(f"has its stack at {sp:#x}, where it names no memory")


def _ram_of(program: Program) -> Iterator[tuple[int, int]]:
    """Room for a stack follows each segment, or precedes a symbol for one. A heap follows data."""
    if program.architecture == "cortex-m":
        yield from _CORTEX_M_RAM
    for segment in program.segments:
        more = _HEAP if segment.writable else _STACK
        yield segment.address, segment.address + segment.size + more
        yield segment.load_address, segment.load_address + len(segment.data)
    for name, address in program.symbols.items():
        if "stack" in name.lower() and "size" not in name.lower():
            yield address - min(address & 0x1FFF_FFFF or _STACK, _STACK), address + _PAGE
