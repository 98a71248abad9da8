"""The Game Boy's CPU, by how it differs from the Z80."""

from tracer.architectures import z80
from tracer.architectures.description import Instruction, Read, one_by_one

_SHIFTS = tuple("swap" if name == "sll" else name for name in z80.SHIFTS)
_FORMS = {
    0x08: "ld (W),sp", 0x10: "stop N", 0xD9: "reti",
    0x22: "ld (hl+),a", 0x2A: "ld a,(hl+)", 0x32: "ld (hl-),a", 0x3A: "ld a,(hl-)",
    0xE0: "ldh (N),a", 0xF0: "ldh a,(N)", 0xE2: "ldh (c),a", 0xF2: "ldh a,(c)",
    0xE8: "add sp,D", 0xF8: "ld hl,spD", 0xEA: "ld (W),a", 0xFA: "ld a,(W)",
    **dict.fromkeys(bytes.fromhex("d3 db dd e3 e4 eb ec ed f4 fc fd"), "???"),
}  # fmt: skip
_VECTORS = {0x40: "VBlank", 0x48: "STAT", 0x50: "Timer", 0x58: "Serial", 0x60: "Joypad"}


def _decode(read: Read, address: int) -> Instruction:
    (opcode,) = read(address, 1)
    if opcode != 0xCB:
        return z80.fill(_FORMS.get(opcode) or z80.form_of(opcode), read, address, 1)
    (second,) = read(address + 1, 1)
    return Instruction(2, z80.bit_form(second, z80.REGISTERS[second & 7], _SHIFTS))


SM83 = z80.Z80._replace(name="sm83", decode=one_by_one(_decode), interrupts=_VECTORS, start=0x100)
