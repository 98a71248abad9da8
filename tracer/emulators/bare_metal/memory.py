"""The guest's memory: what its program loads, RAM around that, and devices elsewhere.

All is mapped before the run, as a hook for unmapped memory derails unicorn in a MIPS delay slot.
"""

import re
import zlib
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from typing import Any

from unicorn import (
    UC_CTL_IO_WRITE,
    UC_CTL_TLB_FLUSH,
    UC_PROT_ALL,
    UC_PROT_READ,
    UC_PROT_WRITE,
    UC_TLB_VIRTUAL,
)

from tracer.adapters.unicorn import add_tlb_hook
from tracer.emulators.bare_metal.program import Program

PAGE = 1 << 12
_STACK = 1 << 20
_HEAP = 1 << 24
_DEVICES_END = 1 << 32
_CORTEX_M_RAM = [(0, 0x4000_0000), (0x6000_0000, 0xA000_0000)]
_DATA_RIGHTS = UC_PROT_READ | UC_PROT_WRITE
_SETS_PAGE_TABLE = {
    "riscv": re.compile(rb"[\x73\xf3].[\x00-\x0f]\x18", re.DOTALL),  # An access to satp.
    "x86": re.compile(rb"\x0f\x22[\xd8-\xdf]"),  # A move to CR3.
    "aarch64": re.compile(rb"[\x00-\x3f]\x20[\x18\x1c\x1e]\xd5"),  # A write to a TTBR.
}
"""unicorn's virtual TLB is of no use to the other CPUs: it breaks Thumb's IT blocks, for one."""


class Memory:
    def __init__(self, uc: Any, program: Program, devices: Collection[int]) -> None:
        """`devices` are addresses that must be no RAM."""
        self._uc, self._program = uc, program
        self._is_mips = program.architecture.startswith("mips")
        is_cortex_m = program.architecture == "cortex-m"
        self.top = 0x3FF0_0000 if is_cortex_m else 0x7FF0_0000
        """The top of a stack of our own. Above it is a page for a function to return to."""
        self._data = [each for each in program.segments if each.writable]
        heap = -(-max(each.end for each in self._data or program.segments) & -16)
        above = -(-(heap + _HEAP + _STACK) & -PAGE)
        if self.top < above < (1 << 8 * program.word) - _STACK:
            self.top = above  # newlib's heap starts after the data, and must stay below the stack.
        for segment in sorted(program.segments, reverse=True):
            if segment.address <= self.top < segment.end + _STACK:
                self.top = (segment.address & -PAGE) - _STACK
        bottom = self.top - _STACK
        heap_end = bottom if is_cortex_m and heap < bottom < 0x4000_0000 else heap + _HEAP
        self.layout = heap, min(heap_end, (1 << 8 * program.word) - 16), self.top, bottom
        """The heap's start and end, and the stack's top and bottom, for a program that asks."""
        self.thread_data = self.top + PAGE
        """Where there is room for the block of thread-local variables."""
        own = bottom, self.thread_data + program.tls.size + program.tls.alignment + 2 * PAGE
        self._ram = self._pages([own, (heap, heap + _HEAP), *_ram_of(program)])
        for address in devices:
            self._leave_out(address)
        code = self._pages(
            [(each.address, each.end) for each in program.segments if each.executable]
        )
        code = self._ram if self._is_mips else code  # There, unicorn cannot go on after a refusal.
        self._ram = list(_cut(self._ram, sorted(edge for pair in code for edge in pair)))
        self._only_data = [run for run in self._ram if not any(a <= run[0] < b for a, b in code)]
        for start, end in self._ram:
            rights = _DATA_RIGHTS if (start, end) in self._only_data else UC_PROT_ALL
            uc.mem_map(start, end - start, rights)
        self._tlb_hooks: list[int] = []
        if _needs_no_mmu(program):
            uc.ctl_set_tlb_mode(UC_TLB_VIRTUAL)
            self._tlb_hooks = [add_tlb_hook(uc, *run, _DATA_RIGHTS) for run in self._only_data]
            add_tlb_hook(uc, 0, 1 << 64, UC_PROT_ALL)
        for segment in program.segments:
            for address in {segment.address, segment.load_address} if segment.data else ():
                self.write(address, segment.data)
        for address, data in program.relocations:
            self.write(address, data)

    def map_devices(self, read: Callable[..., int], write: Callable[..., None]) -> None:
        """Gives all else to unicorn's callbacks, whose last argument is their range's start."""
        edges = [0, *(edge for pair in self._ram for edge in pair)]
        edges.append(max(_DEVICES_END, edges[-1]))
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            if (size := min(end, _DEVICES_END) - start) > 0:
                self._uc.mmio_map(start, size, read, start, write, start)

    def allow_code(self) -> bool:
        """Lets the guest run code in all of its RAM, and returns whether it could not before.

        This waits until it is needed, as unicorn is much slower to write where code may be.
        """
        runs, self._only_data = self._only_data, []
        for start, end in runs:
            self._uc.mem_protect(start, end - start, UC_PROT_ALL)
        while self._tlb_hooks:
            self._uc.hook_del(self._tlb_hooks.pop())
        self._uc.ctl(UC_CTL_TLB_FLUSH, UC_CTL_IO_WRITE)
        return bool(runs)

    def write(self, address: int, data: bytes) -> None:
        self._uc.mem_write(self.physical(address), data)

    def checksum(self, sp: int) -> int:
        """Returns one for the variables, the heap and the stack."""
        near = [(sp - _STACK, sp + _STACK), *((s.address, s.end + _HEAP) for s in self._data)]
        total = 0
        for first, last in self._pages(near):
            for start, end in self._ram:
                if (size := min(last, end) - max(first, start)) > 0:
                    total = zlib.crc32(self._uc.mem_read(max(first, start), size), total)
        return total

    def physical(self, address: int) -> int:
        in_kernel_segment = self._is_mips and 0x8000_0000 <= address < 0xC000_0000
        return address & 0x1FFF_FFFF if in_kernel_segment else address

    def _pages(self, ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """Returns the start and end of each run of pages that the ranges touch, in order."""
        runs: list[tuple[int, int]] = []
        for start, size in sorted((self.physical(max(a, 0)), b - max(a, 0)) for a, b in ranges):
            end = min(-(-(start + size) & -PAGE), (1 << 64) - PAGE)
            if runs and start & -PAGE <= runs[-1][1]:
                runs[-1] = runs[-1][0], max(runs[-1][1], end)
            elif size > 0:
                runs.append((start & -PAGE, end))
        return runs

    def _leave_out(self, device: int) -> None:
        page = self.physical(device) & -PAGE
        used = [(self.layout[3], self.thread_data + PAGE)]
        for segment in self._program.segments:
            used += [(segment.address, segment.end), segment.stored]
        if page >= _DEVICES_END or any(start <= page < end for start, end in self._pages(used)):
            cause = "is past 4 GB" if page >= _DEVICES_END else "is in a page of the program's"
            raise ValueError(f"no device can be at {device:#x}, which {cause}")
        parts = [((a, min(b, page)), (max(a, page + PAGE), b)) for a, b in self._ram]
        self._ram = [(start, end) for pair in parts for start, end in pair if start < end]


def _needs_no_mmu(program: Program) -> bool:
    """Whether unicorn's virtual TLB can stand in for the CPU's, which makes writes much faster."""
    code = [segment.data for segment in program.segments if segment.executable]
    return any(
        program.architecture.startswith(family) and not any(map(pattern.search, code))
        for family, pattern in _SETS_PAGE_TABLE.items()
    )


def _cut(runs: list[tuple[int, int]], edges: list[int]) -> Iterator[tuple[int, int]]:
    for start, end in runs:
        yield from pairwise([start, *(edge for edge in edges if start < edge < end), end])


def _ram_of(program: Program) -> Iterator[tuple[int, int]]:
    """Room for a stack follows each segment, or precedes a symbol for one. A heap follows data."""
    if program.architecture == "cortex-m":
        yield from _CORTEX_M_RAM
    for segment in program.segments:
        yield segment.address, segment.end + (_HEAP if segment.writable else _STACK)
        yield segment.stored
    for name, address in program.symbols.items():
        if "stack" in name.lower() and "size" not in name.lower():
            yield address - min(address & 0x1FFF_FFFF or _STACK, _STACK), address + PAGE
