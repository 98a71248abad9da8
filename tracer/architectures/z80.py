"""The Zilog Z80.

An opcode's bits are xxyyyzzz. In the forms here N is a byte that follows, W a word, R a relative
address, and D the displacement of an index register.
"""

import re

from tracer.architectures.description import (
    Architecture,
    Instruction,
    Read,
    one_by_one,
    signed,
)
from tracer.engine import Flow

REGISTERS = "b", "c", "d", "e", "h", "l", "(hl)", "a"
SHIFTS = "rlc", "rrc", "rl", "rr", "sla", "sra", "sll", "srl"
_PAIRS = "bc", "de", "hl", "sp"
_CONDITIONS = "nz", "z", "nc", "c", "po", "pe", "p", "m"
_ARITHMETIC = "add a,", "adc a,", "sub ", "sbc a,", "and ", "xor ", "or ", "cp "
_IRREGULAR = {
    (0, 0): "nop|ex af,af'|djnz R|jr R|jr nz,R|jr z,R|jr nc,R|jr c,R",
    (0, 2): "ld (bc),a|ld a,(bc)|ld (de),a|ld a,(de)|ld (W),hl|ld hl,(W)|ld (W),a|ld a,(W)",
    (0, 7): "rlca|rrca|rla|rra|daa|cpl|scf|ccf",
    (3, 1): "pop bc|ret|pop de|exx|pop hl|jp (hl)|pop af|ld sp,hl",
    (3, 3): "jp W||out (N),a|in a,(N)|ex (sp),hl|ex de,hl|di|ei",
    (3, 5): "push bc|call W|push de||push hl||push af|",
}
"""By x and z, the forms for each y."""
_FLOWS = {
    "call": Flow.CALL, "rst": Flow.CALL, "jp": Flow.JUMP, "jr": Flow.JUMP, "djnz": Flow.JUMP,
    "ret": Flow.RETURN, "reti": Flow.RESUME, "retn": Flow.RESUME, "halt": Flow.HALT,
}  # fmt: skip
_BLOCK = "ldi cpi ini outi ldd cpd ind outd ldir cpir inir otir lddr cpdr indr otdr".split()  # noqa: SIM905


def form_of(opcode: int) -> str:
    """Of an opcode without a prefix."""
    x, y, z = opcode >> 6, opcode >> 3 & 7, opcode & 7
    if irregular := _IRREGULAR.get((x, z)):
        return irregular.split("|")[y]
    register, pair, condition = REGISTERS[y], _PAIRS[y >> 1], _CONDITIONS[y]
    if x == 1:
        return "halt" if y == z == 6 else f"ld {register},{REGISTERS[z]}"
    if x == 2:
        return _ARITHMETIC[y] + REGISTERS[z]
    return {
        (0, 1): f"add hl,{pair}" if y & 1 else f"ld {pair},W",
        (0, 3): f"dec {pair}" if y & 1 else f"inc {pair}",
        (0, 4): f"inc {register}",
        (0, 5): f"dec {register}",
        (0, 6): f"ld {register},N",
        (3, 0): f"ret {condition}",
        (3, 2): f"jp {condition},W",
        (3, 4): f"call {condition},W",
        (3, 6): f"{_ARITHMETIC[y]}N",
        (3, 7): f"rst ${8 * y:02x}",
    }[x, z]


def bit_form(opcode: int, operand: str, shifts: tuple[str, ...] = SHIFTS) -> str:
    """Of the opcode after the prefix CB."""
    x, y = opcode >> 6, opcode >> 3 & 7
    return f"{('bit', 'res', 'set')[x - 1]} {y},{operand}" if x else f"{shifts[y]} {operand}"


def fill(form: str, read: Read, address: int, size: int) -> Instruction:
    """Reads the operands, which start `size` bytes into the instruction."""
    name, text = form.partition(" ")[0], form
    value = int(form[-2:], 16) if name == "rst" else None
    for letter in filter(str.isupper, form):
        width = 2 if letter == "W" else 1
        value = int.from_bytes(read(address + size, width), "little")
        size += width
        if letter == "R":
            value, width = address + size + signed(value, 8) & 0xFFFF, 2
        shown = f"{signed(value, 8):+d}" if letter == "D" else f"${value:0{2 * width}x}"
        text = text.replace(letter, shown)
    if name not in _FLOWS:
        return Instruction(size, text)
    conditional = "," in form or form.startswith(("ret ", "djnz"))
    return Instruction(size, text, _FLOWS[name], value, conditional)


def _extended_form(opcode: int) -> str:
    """Of the opcode after the prefix ED."""
    x, y, z = opcode >> 6, opcode >> 3 & 7, opcode & 7
    if x == 2 and y >= 4 and z < 4:
        return _BLOCK[4 * (y - 4) + z]
    pair = _PAIRS[y >> 1]
    forms = (
        f"in {'f' if y == 6 else REGISTERS[y]},(c)",
        f"out (c),{'0' if y == 6 else REGISTERS[y]}",
        f"adc hl,{pair}" if y & 1 else f"sbc hl,{pair}",
        f"ld {pair},(W)" if y & 1 else f"ld (W),{pair}",
        "neg",
        "reti" if y == 1 else "retn",
        f"im {'0012'[y & 3]}",
        ("ld i,a", "ld r,a", "ld a,i", "ld a,r", "rrd", "rld", "nop", "nop")[y],
    )
    return forms[z] if x == 1 else "nop"


def _indexed(index: str, read: Read, address: int) -> Instruction:
    (opcode,) = read(address + 1, 1)
    if opcode == 0xCB:
        (last,) = read(address + 3, 1)
        copy = "" if last & 7 == 6 or last >> 6 == 1 else f",{REGISTERS[last & 7]}"
        form = bit_form(last, f"({index}D){copy}")
        return fill(form, read, address, 2)._replace(size=4)
    form = form_of(opcode)
    if "(hl)" in form and form != "jp (hl)":
        return fill(form.replace("(hl)", f"({index}D)"), read, address, 2)
    changed = re.sub(r"\b[hl]\b", index + r"\g<0>", re.sub(r"\bhl\b", index, form))
    if changed == form or form == "ex de,hl":
        return Instruction(1, "nop")  # The prefix has no effect.
    return fill(changed, read, address, 2)


def _decode(read: Read, address: int) -> Instruction:
    (opcode,) = read(address, 1)
    if opcode in (0xDD, 0xFD):
        return _indexed("ix" if opcode == 0xDD else "iy", read, address)
    if opcode not in (0xCB, 0xED):
        return fill(form_of(opcode), read, address, 1)
    (second,) = read(address + 1, 1)
    form = bit_form(second, REGISTERS[second & 7]) if opcode == 0xCB else _extended_form(second)
    if form in _BLOCK[8:]:  # Each round is run as an instruction.
        return Instruction(2, form, Flow.JUMP, address, conditional=True)
    return fill(form, read, address, 2)


Z80 = Architecture("z80", one_by_one(_decode), 16, pushed=2, sp_bits=16, opcode_size=1)
