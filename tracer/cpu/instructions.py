"""What the recorder is told of each instruction: its site, inlined code, stack and spans."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

from formats import FrameLocation, Site
from tracer.architectures import Architecture, Instruction
from tracer.engine import GuestInstruction, SpWrite
from tracer.profiler import Recorder
from tracer.symbols import InlinedCall, Symbols, address_of

_MOST_PUSHED = 1 << 30
_MOST_INLINED = 100


class Describer:
    def __init__(
        self,
        recorder: Recorder,
        symbols: Symbols | None,
        architecture: Architecture,
        sites: bool,
        spans: Iterable[str],
    ) -> None:
        self._recorder, self._symbols, self._sites = recorder, symbols, sites
        self._effect, self._code_mask = architecture.stack_effect, ~architecture.mode_bit
        self.counts_blocks = False
        """Whether a tick is an instruction of a block, so that inlined code can be given time."""
        self._chain = cache(self._new_chain)
        self._line_number = cache(lambda file, line: recorder.site_number(Site(line, file=file)))
        self._begins: dict[int, int] = {}
        self._ends: dict[int, int] = {}
        for text in spans:
            addresses = self._span(text)
            bit = 1 << recorder.add_span(recorder.number(text))
            for marks, address in zip((self._begins, self._ends), addresses, strict=True):
                marks[address] = marks.get(address, 0) | bit

    def describe(
        self, offset: int, address: int, bank: int | None, instruction: Instruction
    ) -> GuestInstruction:
        symbols, recorder = self._symbols, self._recorder
        calls = (
            symbols.inlined_at(address)[:_MOST_INLINED] if symbols and self.counts_blocks else ()
        )
        chain, links = self._chain(tuple(calls), bank)
        site = line_site = 0
        if self._sites:
            file, line = (symbols.line_at(address, bank) if symbols else None) or (None, None)
            own = Site(line, file=file, address=address, bank=bank, instruction=instruction.text)
            site = recorder.site_number(own, links)
            if line is not None and self.counts_blocks:
                line_site = self._line_number(file, line)
        marks = self._begins.get(address, 0), self._ends.get(address, 0)
        return GuestInstruction(offset, site, chain, line_site, *self._stack(instruction), *marks)

    def inner_lows(self, address: int, block: Sequence[Instruction]) -> list[int]:
        """Returns the addresses in a block at which the stack pointer must be read.

        Those are its lowest points between two instructions that write it.
        """
        effects = list(map(self._stack, block))
        writers = [index for index, (_, writer) in enumerate(effects) if writer]
        found = []
        for first, last in pairwise(writers):
            if effects[first][1] is not SpWrite.LOADED:
                between = range(first + 1, last + 1)
                low = max(between, key=lambda end: sum(n for n, _ in effects[first:end]))
                found.append(address + sum(each.size for each in block[:low]))
        return found

    def _new_chain(
        self, calls: tuple[InlinedCall, ...], bank: int | None
    ) -> tuple[int, list[tuple[int, int]]]:
        """Returns its number, and the numbers of each call's line and function."""
        if not calls:
            return 0, []
        (outer, links), call = self._chain(calls[:-1], bank), calls[-1]
        name = self._recorder.inlined_number(_location(call, bank))
        link = self._line_number(call.file, call.line), name
        return self._recorder.add_chain(outer, name) or outer, [*links, link]

    def _stack(self, instruction: Instruction) -> tuple[int, SpWrite]:
        effect = self._effect(instruction.text) if self._effect else 0
        if isinstance(effect, SpWrite):
            return 0, effect
        return (effect, SpWrite.FIXED) if abs(effect) < _MOST_PUSHED else (0, SpWrite.COMPUTED)

    def _span(self, text: str) -> list[int]:
        """A name may have colons of its own, as in C++."""
        colons = [
            index
            for index, letter in enumerate(text)
            if letter == ":" and ":" not in (text[index - 1 : index], text[index + 1 : index + 2])
        ]
        if len(colons) != 1:
            raise ValueError(f"the span {text!r} is not FROM:TO, such as draw:draw_end")
        return [
            self._address(text, end.strip()) for end in (text[: colons[0]], text[colons[0] + 1 :])
        ]

    def _address(self, span: str, end: str) -> int:
        address = address_of(self._symbols, end) if self._symbols else None
        try:
            address = int(end.replace("$", "0x", 1), 0) if address is None else address
        except ValueError:
            raise ValueError(f"the span {span!r}: {end!r} is no symbol and no address") from None
        return address & self._code_mask


def _location(call: InlinedCall, bank: int | None) -> FrameLocation:
    """A function that also has code of its own has the location of that."""
    function = call.function
    if function.address is not None:
        return FrameLocation("", function.name, address=function.address, bank=bank)
    return FrameLocation("", function.name, file=function.file, line=function.line)
