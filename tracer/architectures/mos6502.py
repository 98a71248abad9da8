"""The 6502 family, by the opcode tables of py65."""

from typing import Any

from tracer.architectures.description import (
    Architecture,
    Instruction,
    Read,
    one_by_one,
    signed,
)
from tracer.engine import Flow

BRK = 0x00
"""The interrupt code of BRK, which shares its vector with IRQ."""

_OPERANDS = {
    "imp": (0, ""), "acc": (0, "a"), "imm": (1, "#{}"), "rel": (1, "{}"),
    "zpg": (1, "{}"), "zpx": (1, "{},x"), "zpy": (1, "{},y"), "zpi": (1, "({})"),
    "inx": (1, "({},x)"), "iny": (1, "({}),y"),
    "abs": (2, "{}"), "abx": (2, "{},x"), "aby": (2, "{},y"), "ind": (2, "({})"),
    "iax": (2, "({},x)"),
}  # fmt: skip
"""The size and the form of each addressing mode's operand."""
_FLOWS = {
    "jsr": Flow.CALL, "jmp": Flow.JUMP, "rts": Flow.RETURN, "rti": Flow.RESUME, "wai": Flow.HALT,
}  # fmt: skip


def describe_py65(mpu: Any, bit_branches: bool = False) -> Architecture:
    """For a py65 CPU or its class. `bit_branches` adds BBR and BBS, which py65 lacks."""
    table, width = list(mpu.disassemble), mpu.BYTE_WIDTH
    mask = (1 << 2 * width) - 1

    def decode(read: Read, address: int) -> Instruction:
        (opcode,) = read(address, 1)
        if bit_branches and opcode & 15 == 15:
            zero_page, distance = read(address + 1, 2)
            target, name = address + 3 + signed(distance, 8) & mask, ["bbr", "bbs"][opcode >> 7]
            text = f"{name}{opcode >> 4 & 7} ${zero_page:02x},${target:04x}"
            return Instruction(3, text, Flow.JUMP, target, conditional=True)
        name, mode = table[opcode] if opcode < len(table) else ("???", "imp")
        name, (size, form) = name.lower(), _OPERANDS.get(mode, (0, ""))
        if name == "brk":
            return Instruction(2, name, Flow.TRAP, BRK, stacked=3)
        value = sum(byte << width * index for index, byte in enumerate(read(address + 1, size)))
        if mode == "rel":
            target = address + 2 + signed(value, width) & mask
            return Instruction(2, f"{name} ${target:04x}", Flow.JUMP, target, name != "bra")
        text = f"{name} {form.format(f'${value:0{2 * size}x}')}".rstrip()
        direct = value if mode == "abs" and name in _FLOWS else None
        return Instruction(1 + size, text, _FLOWS.get(name, Flow.NEXT), direct)

    names = {mpu.NMI: "NMI", mpu.IRQ: "IRQ", BRK: "BRK"}
    return Architecture("6502", one_by_one(decode), 2 * width, 2, width, 1, interrupts=names)


def nmos() -> Architecture:
    from py65.devices.mpu6502 import MPU

    return describe_py65(MPU)


def cmos() -> Architecture:
    from py65.devices.mpu65c02 import MPU

    return describe_py65(MPU, bit_branches=True)._replace(name="65c02")
