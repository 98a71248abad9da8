"""Describes a guest's code to the recorder: where it leads, and whether that changes a frame."""

from itertools import accumulate, islice

from tracer.architectures import Architecture, Instruction, Read
from tracer.cpu.instructions import Describer
from tracer.cpu.routines import Routines
from tracer.engine import Decoded, Flow
from tracer.symbols import Routine

_BRANCHES = Flow.JUMP, Flow.CALL, Flow.RETURN
_FARTHEST_SKIP = 256
"""The most bytes that a jump to a plain label is searched for having skipped in its own routine."""
_LOOP_TEST = 8
"""The most instructions in a loop's test, before it branches back."""


class Decoder:
    def __init__(
        self,
        architecture: Architecture,
        read: Read,
        routines: Routines,
        has_symbols: bool,
        describer: Describer,
    ) -> None:
        self._architecture, self._read, self._routines = architecture, read, routines
        self._has_symbols, self._describe = has_symbols, describer.describe
        self._mask = (1 << architecture.address_bits) - 1
        self._call_stubs: set[int] = set()
        self._blocks: dict[tuple[int, int | None, int], tuple[bytes, Decoded]] = {}

    def decode(self, address: int, bank: int | None, size: int) -> Decoded:
        if not size:
            return self._decode(address, bank, 0)
        # An emulator may translate the same block many times.
        code = bytes(self._read(address & ~self._architecture.mode_bit, size))
        known = self._blocks.get((address, bank, size))
        if known is None or known[0] != code:
            known = self._blocks[address, bank, size] = code, self._decode(address, bank, size)
        return known[1]

    def _decode(self, address: int, bank: int | None, size: int) -> Decoded:
        architecture, routines = self._architecture, self._routines
        start = address & ~architecture.mode_bit
        found = list(islice(architecture.decode(self._read, address, size), None if size else 1))
        found = found or [Instruction(size or 1, "?")]  # The guest has run out of its memory.
        addresses = list(accumulate([each.size for each in found], initial=start))
        count = self._count_in_one_routine(found, addresses, bank)
        size = size if size and count == len(found) else addresses[count] - start
        found, sited = found[:count], addresses[:count]
        if architecture.delay_slots:
            self._join_delay_slot(found, sited)
        ending = max(count - 1 - architecture.delay_slots, 0)
        ending = ending if found[ending].flow else count - 1
        last, after = found[ending], start + size & self._mask
        flow, conditional = last.flow, last.conditional
        target = None if last.target is None else last.target & self._mask
        here = routines.at(addresses[ending], bank)
        if routines.is_plain(after, bank) or (
            target is not None and routines.is_plain(target, bank)
        ):
            self._note_paths(last, here, addresses[ending], after, target, bank)
            here = routines.at(addresses[ending], bank) if target is not None else here
        inside = here is not None and target is not None and self._stays(here, target, bank)
        falls_in = routines.begins_at(after, bank)
        if flow is Flow.CALL and target == after and not falls_in and not architecture.sp_bits:
            flow, target = Flow.NEXT, None  # Position-independent code reads its PC in this way.
        elif last.far_jump and inside and target and routines.is_sized_part(target, bank):
            flow, inside = Flow.JUMP, not self._is_call_stub(target)
        elif start in self._call_stubs:
            flow = Flow.CALL
        falls = flow is Flow.NEXT or (conditional and flow is not Flow.HALT)
        loops = flow is Flow.JUMP and (inside if here else conditional and not self._has_symbols)
        first_bytes = self._read(start, min(found[0].size, architecture.opcode_size))
        return Decoded(
            size,
            None if start in self._call_stubs else after,
            after if falls and not falls_in else None,
            target if loops else None,
            flow,
            target,
            conditional,
            last.stacked,
            ending,
            sum(byte << 8 * index for index, byte in enumerate(first_bytes)),
            self._describe(found, sited, bank),
        )

    def _count_in_one_routine(
        self, found: list[Instruction], addresses: list[int], bank: int | None
    ) -> int:
        """Returns how many instructions come before the code runs into another routine's entry."""
        routines = self._routines
        if not self._has_symbols or routines.look_at(addresses[0], bank) > addresses[-2]:
            return len(found)
        routines.reach(addresses[0], bank)
        for index in range(1, len(found)):
            if routines.is_undecided(address := addresses[index], bank):
                routines.lead_into(address, bank, routines.at(addresses[index - 1], bank))
                routines.reach(address, bank)
            elif routines.begins_at(address, bank) and found[index - 1].flow not in _BRANCHES:
                return index
        return len(found)

    def _stays(self, here: Routine, target: int, bank: int | None) -> bool:
        """Whether a jump keeps to its routine. One routine's size may cover another's entry."""
        if target != here.start and self._routines.begins_at(target, bank):
            return False
        return here.start <= target < here.end

    def _is_call_stub(self, address: int) -> bool:
        """Before ARMv5, Thumb calls through a register by `bl` to a `bx` in its own routine."""
        first = next(self._architecture.decode(self._read, address | 1, 0), None)
        if first and first.flow is Flow.JUMP and first.text.startswith("bx "):
            self._call_stubs.add(address)
        return address in self._call_stubs

    def _join_delay_slot(self, found: list[Instruction], addresses: list[int]) -> None:
        """A block may end between a jump and its delay slot. The two then change places."""
        cut_off, size = found[-1].flow in _BRANCHES, found[-1].size
        if cut_off or (len(found) == 1 and addresses[0] >= size):
            other = addresses[-1] + (size if cut_off else -size)
            neighbour = next(self._architecture.decode(self._read, other, size), None)
            if neighbour and (neighbour.flow in _BRANCHES) != cut_off:
                found[-1], addresses[-1] = neighbour, other

    def _note_paths(
        self,
        last: Instruction,
        here: Routine | None,
        address: int,
        after: int,
        target: int | None,
        bank: int | None,
    ) -> None:
        """Says which plain labels an instruction leads to within its routine."""
        routines = self._routines
        if last.conditional or last.flow in (Flow.NEXT, Flow.CALL, Flow.HALT):
            routines.lead_into(after, bank, here)
        if target is None or last.flow not in _BRANCHES or not routines.is_plain(target, bank):
            return
        is_near = not routines.lie_apart(min(address, target), max(address, target), bank)
        is_near &= last.flow is Flow.JUMP and target > (here.start if here else -1)
        if not (routines.is_undecided(target, bank) or last.conditional):
            owner = routines.at(target, bank)
            if owner and here and owner.start != here.start:
                routines.call(target, bank)
        elif is_near and (
            last.conditional
            or target < address
            or not routines.is_undecided(target, bank)
            or not routines.is_label(target, bank)
            or routines.is_led_into(target, bank, here)
            or self._skips_own_code(here, after, target, bank)
        ):
            routines.lead_into(target, bank, here)
        else:
            routines.lead_away(target, bank)

    def _skips_own_code(
        self, here: Routine | None, start: int, target: int, bank: int | None
    ) -> bool:
        """Whether a jump goes over an `else` that runs into `target`, or to a loop's test there."""
        if not 0 < target - start <= _FARTHEST_SKIP or self._architecture.mode_bit:
            return False
        address = target
        for _ in range(_LOOP_TEST):
            test = next(self._architecture.decode(self._read, address, 0), None)
            if test and test.conditional and start <= (test.target or 0) < target:
                return True
            if test is None or (test.flow not in (Flow.NEXT, Flow.CALL) and not test.conditional):
                break
            address += test.size
        address, is_live, branched = start, False, set[int | None]()
        for each in self._architecture.decode(self._read, start, target - start):
            is_live |= address in branched or self._routines.is_led_into(address, bank, here)
            if is_live and each.flow is Flow.JUMP and each.conditional:
                branched.add(each.target)
            is_live &= each.conditional or each.flow in (Flow.NEXT, Flow.CALL, Flow.HALT)
            address += each.size
        return address == target and (is_live or target in branched)
