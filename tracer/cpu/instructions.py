"""What the recorder is told of each instruction: its site, inlined code, stack and spans."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import pairwise

from formats import FrameLocation, Site
from tracer.architectures import Architecture, Instruction, copies_a_load
from tracer.engine import GuestInstruction, SpWrite
from tracer.profiler import Recorder
from tracer.symbols import InlinedCall, Symbols, address_of, with_lines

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
        self._stack = lru_cache(1 << 12)(self._stack_effect)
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
        self, block: Sequence[Instruction], addresses: Sequence[int], bank: int | None
    ) -> tuple[GuestInstruction, ...]:
        """The instructions are of one routine. Each counts for the site of its address."""
        symbols = self._symbols and with_lines(self._symbols, addresses[0], bank)
        site_of, begins, ends = self._recorder.instruction_site, self._begins, self._ends
        found, offset = list[GuestInstruction](), 0
        for (size, text, *_), address in zip(block, addresses, strict=True):
            if symbols:
                site, chain, line = self._in_source(symbols, address, bank, text)
            else:
                site, chain, line = site_of(address, bank, text) if self._sites else 0, 0, 0
            pushes, writer = self._stack(text)
            if writer is SpWrite.COPIED and copies_a_load(block[: len(found) + 1]):
                writer = SpWrite.LOADED
            marks = begins.get(address, 0), ends.get(address, 0)
            found.append((offset, site, chain, line, pushes, writer, *marks))
            offset += size
        return tuple(found)

    def _in_source(
        self, symbols: Symbols, address: int, bank: int | None, text: str
    ) -> tuple[int, int, int]:
        """Returns the numbers of an instruction's site, its chain and its line."""
        calls = symbols.inlined_at(address)[:_MOST_INLINED] if self.counts_blocks else ()
        chain, links = self._chain(tuple(calls), bank)
        if not self._sites:
            return 0, chain, 0
        line = symbols.line_at(address, bank)
        site = self._recorder.instruction_site(address, bank, text, line, links)
        return site, chain, self._line_number(*line) if line and self.counts_blocks else 0

    def inner_lows(self, address: int, block: Sequence[Instruction]) -> list[int]:
        """Returns the addresses in a block at which the stack pointer must be read.

        Those are its lowest points between two instructions that write it.
        """
        effects = [self._stack(each.text) for each in block]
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

    def _stack_effect(self, text: str) -> tuple[int, SpWrite]:
        effect = self._effect(text) if self._effect else 0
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
