"""Our own decoders, against those of emulators and assemblers."""

import re
from pathlib import Path

import pytest

from tests.support import library
from tracer.architectures import find_architecture
from tracer.engine import Flow

AT = 0x4000


def decode(name, code):
    def read(address, count):
        return code[address - AT :][:count]

    return next(find_architecture(name).decode(read, AT, 0))


@pytest.mark.parametrize("prefix", ["", "cb", "ed", "dd", "fd", "ddcb12"])
def test_z80_text_and_sizes_equal_skoolkits(prefix):
    disassemble, compared = library("skoolkit.traceutils").disassemble, 0
    for opcode in range(256):
        code = bytes.fromhex(prefix) + bytes([opcode, 0x12, 0x34, 0x56])
        text, size = disassemble([*bytes(AT), *code], AT)
        ours = decode("z80", code)
        assert ours.size == size, code.hex()
        if not text.startswith("DEFB"):
            assert ours.text.replace("+18", "+$12") == text.lower(), code.hex()
            compared += 1
    assert compared > 50


def test_sm83_names_and_sizes_equal_pyboys(recwarn):
    source = Path(library("pyboy.core").__file__).with_name("opcodes.py")
    text = source.read_text("utf-8")
    lengths = re.findall(r"\d", text.partition('OPCODE_LENGTHS = array.array("B", [')[2])[:256]
    named = re.findall(r"^def \w+\(cpu.*\): # (\w+) (\w+)", text, re.M)
    assert len(named) == 501
    for number, name in named:
        opcode = int(number, 16)
        if opcode != 0xCB:
            ours = decode("sm83", bytes([0xCB] * (opcode >> 8) + [opcode & 255, 0x12, 0x34]))
            assert ours.size == (2 if opcode >> 8 else int(lengths[opcode])), number
            assert ours.text.split()[0].replace("ldh", "ld") == name.lower().replace("ldh", "ld")


@pytest.mark.parametrize(("name", "module"), [("6502", "mpu6502"), ("65c02", "mpu65c02")])
def test_6502_text_and_sizes_equal_py65s(name, module):
    mpu = library(f"py65.devices.{module}").MPU()
    theirs = library("py65.disassembler").Disassembler(mpu)
    for opcode, (mnemonic, _) in enumerate(mpu.disassemble):
        mpu.memory[AT : AT + 3] = code = opcode, 0xF0, 0x34
        if mnemonic not in ("???", "BRK"):
            size, text = theirs.instruction_at(AT)
            assert decode(name, code)[:2] == (size, text.lower())


@pytest.mark.parametrize(
    ("name", "code", "flow", "target", "conditional"),
    [
        ("65c02", "8f10fd", Flow.JUMP, AT, True),
        ("z80", "c0", Flow.RETURN, None, True),
        ("z80", "ff", Flow.CALL, 0x38, False),
        ("z80", "dde9", Flow.JUMP, None, False),
        ("z80", "edb0", Flow.JUMP, AT, True),
        ("sm83", "d9", Flow.RESUME, None, False),
        ("68000", "6100fffe", Flow.CALL, AT, False),
        ("68000", "51c8fffe", Flow.JUMP, AT, True),
        ("68000", "4e43", Flow.TRAP, 35, False),
        ("riscv32", "0120", Flow.CALL, AT, False),
        ("riscv64", "0525", Flow.NEXT, None, False),
        ("arm", "04f05ee2", Flow.RESUME, None, False),
        ("x86-64", "f2c3", Flow.RETURN, None, False),
        ("x86-64", "3effe0", Flow.JUMP, None, False),
    ],
)
def test_flows_that_compiled_programs_seldom_show(name, code, flow, target, conditional):
    assert decode(name, bytes.fromhex(code))[2:5] == (flow, target, conditional)
