"""Runs a DWARF line program. pyelftools reads its header, but takes ten times as long over this."""

from collections.abc import Iterator
from typing import Any

from tracer.symbols.elf.scanning import read_number

_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE = range(5)
_CONST_ADD_PC, _FIXED_ADVANCE_PC = 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2


def sequences(program: Any) -> Iterator[list[tuple[int, int, int]]]:
    """Yields the address, file and line of each row of a sequence. Its last row is its end."""
    program.stream.seek(program.program_start_offset)
    data = program.stream.read(program.program_end_offset - program.program_start_offset)
    order: Any = "little" if program.structs.little_endian else "big"
    first, unit = program["opcode_base"], program["minimum_instruction_length"]
    steps = [divmod(code - first, program["line_range"]) for code in range(256)]
    steps = [(pc * unit, lines + program["line_base"]) for pc, lines in steps]
    rows: list[tuple[int, int, int]] = []
    at, address, file, line = 0, 0, 1, 1
    while at < len(data):
        code = data[at]
        at += 1
        if code >= first:
            address, line = address + steps[code][0], line + steps[code][1]
            rows.append((address, file, line))
        elif code == _COPY:
            rows.append((address, file, line))
        elif code == _ADVANCE_LINE:
            number, end = read_number(data, at)
            line, at = line + number - (data[end - 1] >> 6 << 7 * (end - at)), end
        elif code == _ADVANCE_PC:
            number, at = read_number(data, at)
            address += number * unit
        elif code == _SET_FILE:
            file, at = read_number(data, at)
        elif code == _CONST_ADD_PC:
            address += steps[255][0]
        elif code == _FIXED_ADVANCE_PC:
            address, at = address + int.from_bytes(data[at : at + 2], order), at + 2
        elif code == _EXTENDED:
            size, at = read_number(data, at)
            if data[at] == _SET_ADDRESS:
                address = int.from_bytes(data[at + 1 : at + size], order)
            elif data[at] == _END_SEQUENCE:
                yield [*rows, (address, file, line)]
                rows, address, file, line = [], 0, 1, 1
            at += size
        else:
            for _ in range(program["standard_opcode_lengths"][code - 1]):
                at = read_number(data, at)[1]
