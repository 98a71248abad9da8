"""Adds labels to py65's assembler, which takes one instruction at a time."""

from py65.assembler import Assembler
from py65.devices.mpu65c02 import MPU
from py65.utils.addressing import AddressParser


def assemble(source: str, origin: int) -> tuple[bytes, dict[str, int]]:
    """The code and its labels. A line is `label:`, an instruction or both, and `;` a comment.

    Labels must lie above the zero page, and an instruction's size is found before their values.
    """
    lines = [line.partition(";")[0].rpartition(":") for line in source.splitlines()]
    names = [label.strip() for label, _, _ in lines if label]
    parser = AddressParser()
    assembler = Assembler(MPU(), parser)
    labels: dict[str, int] = {}
    code = bytearray()
    for final in (False, True):
        code.clear()
        for label, _, instruction in lines:
            pc = origin + len(code)
            if label:
                labels[label.strip()] = pc
            if instruction.strip():
                parser.labels = labels if final else dict.fromkeys(names, pc)
                code += bytes(assembler.assemble(instruction.strip(), pc))
    return bytes(code), labels
