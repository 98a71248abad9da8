"""The guest's code, as far as QEMU has translated it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from tracer.architectures import Architecture, Instruction
from tracer.engine import Flow
from tracer.qemu.shared import Shared, Translated

_PAGE = 0x1000
_LONGEST_X86 = 15
_WFI = (0x10500073).to_bytes(4, "little")


class Code:
    def __init__(self, shared: Shared, architecture: Architecture) -> None:
        self._shared, self._architecture = shared, architecture
        self._pages: defaultdict[int, bytearray] = defaultdict(lambda: bytearray(_PAGE))

    def read(self, address: int, count: int) -> Sequence[int]:
        """What has not been translated reads as zeros."""
        page, start = divmod(address, _PAGE)
        found = self._pages[page][start : start + count]
        rest = count - len(found)
        return found + bytes(self.read(address + len(found), rest)) if rest else found

    def add(self, block: Translated) -> tuple[int, int]:
        """Returns the block's address, with the bit for Thumb, and the size of what runs."""
        address, size, name = block.address, block.size, self._architecture.name
        self._write(address, code := self._shared.stored(block.code, size))
        if self._architecture.delay_slots and not (address + size) % _PAGE and block.path:
            # A jump's delay slot may be on the next page, which QEMU has yet to translate.
            with suppress(OSError), open(self._shared.text(block.path), "rb") as file:
                self._write(address + size, os.pread(file.fileno(), 4, block.file_offset + size))
        if name.startswith("x86") and self._is_cut_short(block):
            size -= block.last_size
        if name.startswith("riscv") and _WFI in code:  # QEMU translates on, but never runs on.
            instructions = self._architecture.decode(self.read, address, size)
            size = sum(each.size for each in _up_to_halt(instructions))
        if self._architecture.delay_slots and (address | size) & 3:
            raise ValueError(f"MIPS16 and microMIPS cannot be followed, as at {address:#x}")
        is_thumb = name == "cortex-m" or (name == "arm" and self._is_thumb(block, code))
        if is_thumb and block.last_size > (4 if code[1 - block.last_size] >= 0xE8 else 2):
            size -= 2  # QEMU 7.2 has read ahead, into an instruction that runs over a page's end.
        return address | is_thumb, size

    def _write(self, address: int, code: bytes) -> None:
        while code:
            page, start = divmod(address, _PAGE)
            part, code = code[: _PAGE - start], code[_PAGE - start :]
            self._pages[page][start : start + len(part)] = part
            address += len(part)

    def _is_cut_short(self, block: Translated) -> bool:
        """QEMU 7.2 lists the start of an instruction that it leaves to the next page's block."""
        end = block.address + block.size
        if block.count == 1 or -end % _PAGE >= _LONGEST_X86 or not block.last_size:
            return False
        last = next(self._architecture.decode(self.read, end - block.last_size, block.last_size))
        return last.text.startswith(".byte")

    def _is_thumb(self, block: Translated, code: bytes) -> bool:
        """A plugin is not told, but few blocks can be read in both ways."""
        if block.size != 4 * block.count or block.address & 2:
            return True
        if not block.text and min(code[1::4]) < 0xE8:
            return False
        theirs = self._shared.text(block.text).split() if block.text else []
        arm, thumb = (
            next(self._architecture.decode(self.read, block.address | mode, 4)).text.split()
            for mode in (0, 1)
        )
        if theirs and (arm[0] == theirs[0]) != (thumb[0] == theirs[0]):
            return thumb[0] == theirs[0]
        return thumb == theirs or (arm != theirs and code[3] >> 4 != 0xE)


def _up_to_halt(instructions: Iterable[Instruction]) -> Iterator[Instruction]:
    for each in instructions:
        yield each
        if each.flow is Flow.HALT:
            return
