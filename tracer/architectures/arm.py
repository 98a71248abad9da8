"""Little-endian 32-bit ARM, with Thumb and Cortex-M. Bit 0 of an address selects Thumb."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from tracer.architectures.description import Architecture, Instruction, Read
from tracer.architectures.disassembly import Line, disassemble
from tracer.engine import Flow

_SVC = 11
_PAGE = 0x1000
_MOV_LR_PC = 0x01A0E00F
_CONDITION = "(eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?(?:\\.w)?"
_FLOWS = [
    (re.compile(pattern), flow)
    for pattern, flow in (
        (f"b{_CONDITION} .*|cbn?z .*|tb[bh].*", Flow.JUMP),
        (f"blx?{_CONDITION} .*", Flow.CALL),
        (r"(subs|movs)\S* pc, lr.*|ldm.*pc} \^|(rfe|eret).*", Flow.RESUME),
        (r"bx\S* lr|mov\S* pc, lr|pop.*pc}|ldm\S* sp.*pc}|ldr\S* pc, \[sp.*", Flow.RETURN),
        (r"bx.*|ldm.*pc}|(?!st|cm|tst|teq)\S+ pc,.*", Flow.JUMP),
        ("wfi.*", Flow.HALT),
        ("svc.*", Flow.TRAP),
    )
]


def _decode(modes: tuple[str, ...], read: Read, address: int, size: int) -> Iterator[Instruction]:
    thumb, address = address & 1, address & ~1
    code = bytes(read(address, size or 4))
    names = ("ARM", "THUMB", *modes) if thumb else ("ARM", "ARM")
    for line in disassemble(names, code, address, _thumb_size if thumb else lambda _: 4):
        text = line.text
        flow = next((flow for pattern, flow in _FLOWS if pattern.fullmatch(text)), Flow.NEXT)
        direct = line.number if line.mnemonic.startswith(("b", "cb")) else None
        if flow is Flow.JUMP and direct is None and not thumb and _sets_lr(read, line):
            flow = Flow.CALL  # An indirect one, from before ARMv5 had blx.
        conditional = _may_have_condition(read, line) if thumb and flow else line.code[-1] < 0xE0
        target = _SVC if flow is Flow.TRAP else direct and direct & 0xFFFF_FFFF
        far_jump = bool(thumb) and line.mnemonic == "bl"
        yield Instruction(len(line.code), text, flow, target, conditional, far_jump=far_jump)


def _thumb_size(code: bytes) -> int:
    return 4 if code[1:2] >= b"\xe8" else 2


def _may_have_condition(read: Read, line: Line) -> bool:
    """Of Thumb code. An IT gives one to as many as four instructions, which do not show it."""
    before = _code_before(read, line, 14)
    halves = zip(before[::2], before[1::2], strict=False)
    branch = re.fullmatch(f"b{_CONDITION}|(cbn?z)", line.mnemonic)
    return bool(branch and branch.lastindex) or any(b == 0xBF and a & 15 for a, b in halves)


def _sets_lr(read: Read, line: Line) -> bool:
    return int.from_bytes(_code_before(read, line, 4), "little") & 0x0FFF_FFFF == _MOV_LR_PC


def _code_before(read: Read, line: Line, most: int) -> Sequence[int]:
    """It keeps to the page, as the one before may be a device's."""
    count = min(line.address % _PAGE, most)
    return read(line.address - count, count)


ARM = Architecture("arm", partial(_decode, ()), 32, mode_bit=1, interrupts={_SVC: "SVCall"})
CORTEX_M = ARM._replace(
    name="cortex-m",
    decode=partial(_decode, ("MCLASS",)),
    interrupts={
        2: "NMI", 3: "HardFault", 4: "MemManage", 5: "BusFault", 6: "UsageFault", _SVC: "SVCall",
        12: "DebugMonitor", 14: "PendSV", 15: "SysTick",
    },
)  # fmt: skip
