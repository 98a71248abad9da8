"""The guest's code, from QEMU's translations and the files that they are of."""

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
        self._pages: dict[tuple[str, int, int], bytearray] = {}
        self._mapping = "", 0
        """The file of the latest block, and how far above its place there the block lies."""

    def read(self, address: int, count: int) -> Sequence[int]:
        """What is in no file, and has not been translated, reads as zeros."""
        page, start = divmod(address, _PAGE)
        found = self._page(page)[start : start + count]
        rest = count - len(found)
        return found + bytes(self.read(address + len(found), rest)) if rest else found

    def add(self, block: Translated, path: str) -> tuple[int, int]:
        """Returns the block's address, with the bit for Thumb, and the size of what runs."""
        address, size, name = block.address, block.size, self._architecture.name
        self._mapping = path, address - block.file_offset if path else 0
        self._write(address, code := self._shared.stored(block.code, size))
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

    def _page(self, number: int) -> bytearray:
        """A decoder looks at code that has yet to run, such as a delay slot on the next page."""
        if (page := self._pages.get(key := (*self._mapping, number))) is None:
            page = self._pages[key] = bytearray(_PAGE)
            with suppress(OSError, OverflowError, ValueError), open(key[0], "rb") as file:
                file.seek(number * _PAGE - key[1])
                file.readinto(page)
        return page

    def _write(self, address: int, code: bytes) -> None:
        while code:
            page, start = divmod(address, _PAGE)
            part, code = code[: _PAGE - start], code[_PAGE - start :]
            self._page(page)[start : start + len(part)] = part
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
        if block.size != 4 * block.count or block.last_size != 4 or block.address & 2:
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
