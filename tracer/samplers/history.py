"""A CycleRing's samples, packed in 40 bytes each."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from operator import index
from typing import NamedTuple

VideoRange = tuple[int, int] | None
"""The first and the last of a range of video frames, or None for all that are kept."""


class Phase(IntEnum):
    """The part of the emulator that is running."""

    OTHER = 0
    INTERPRETER = 1
    NATIVE = 2
    STATIC = 3
    GPU = 4


class GuestState(NamedTuple):
    """Where the guest is, as a CycleRing's probe returns it. Addresses have 32 bits."""

    phase: int = 0
    """The part of the emulator that is running, as a Phase."""
    flags: int = 0
    """Bit 0 is set in an exception. Bits 1 to 7 are the emulator's own."""
    block: int = 0
    """The address of the guest's current basic block."""
    fn: int = 0
    """The address of the guest's current function."""
    ra: int = 0
    """That function's return address."""
    native: int = 0
    """The address that native code last reported."""
    disp: int = 0
    """The address that the emulator last dispatched to."""


class Sample(NamedTuple):
    seq: int
    cycle: int
    frame: int
    weight: int
    """The periods that this sample stands for."""
    phase: int
    flags: int
    block: int
    fn: int
    ra: int
    native: int
    disp: int


# cycle, frame, the weight's high 16 and low 32 bits, phase, flags, and five addresses
_RECORD = struct.Struct("<qIHIBB5I")
_MASKS = (0xFFFFFFFF, 0xFFFF, 0xFFFFFFFF, 0xFF, 0xFF, *[0xFFFFFFFF] * 5)


class History:
    """The newest `capacity` samples. One thread appends, and any may read."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.total = 0
        self.lost_frames: VideoRange = None
        """The range of video frames that overwritten samples were in."""
        self._records = bytearray()

    @property
    def oldest(self) -> int:
        return max(0, self.total - self.capacity)

    def append(self, cycle: int, frame: int, weight: int, state: GuestState) -> bool:
        """Returns whether each value fitted. Of one that did not, the low bits are kept."""
        values = [index(value) for value in (frame, *divmod(weight, 1 << 32), *state)]
        fitted = [value & mask for value, mask in zip(values, _MASKS, strict=True)]
        record = _RECORD.pack(cycle, *fitted)
        start = self.total % self.capacity * _RECORD.size
        if self.total >= self.capacity:
            lost = _RECORD.unpack_from(self._records, start)[1]
            first, last = self.lost_frames or (lost, lost)
            self.lost_frames = (min(first, lost), max(last, lost))
        elif start == len(self._records):
            self._grow()
        # No call comes between these two lines, so no other thread runs between them.
        self._records[start : start + _RECORD.size] = record
        self.total += 1
        return fitted == values

    def __getitem__(self, seq: int) -> Sample:
        sample = self._read(self._records, seq) if 0 <= seq < self.total else None
        if sample is None:
            raise IndexError(f"there is no sample {seq}: {self.total} have been taken")
        if seq < self.oldest:
            raise IndexError(f"sample {seq} has been overwritten; the oldest is {self.oldest}")
        return sample

    def within(self, frames: VideoRange) -> Iterator[Sample]:
        """The samples as they are now, oldest first."""
        total, records = self.total, self._records[:]
        samples = (self._read(records, seq) for seq in range(max(0, total - self.capacity), total))
        if frames is None:
            return samples
        return (sample for sample in samples if frames[0] <= sample.frame <= frames[1])

    def _read(self, records: bytearray, seq: int) -> Sample:
        start = seq % self.capacity * _RECORD.size
        cycle, frame, high, low, *state = _RECORD.unpack_from(records, start)
        return Sample(seq, cycle, frame, high << 32 | low, *state)

    def _grow(self) -> None:
        """Doubles the room. Growing in place would allocate more than `capacity` needs."""
        room = min(max(1024, 2 * self.total), self.capacity)
        self._records = self._records.ljust(room * _RECORD.size, b"\0")
