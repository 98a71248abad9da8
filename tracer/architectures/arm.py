"""Little-endian 32-bit ARM, with Thumb and Cortex-M. Bit 0 of an address selects Thumb."""

import re
from collections.abc import Iterator
from functools import partial

from tracer.architectures import stack_effects
from tracer.architectures.description import Architecture, Instruction, Read
from tracer.architectures.disassembly import Line, disassemble
from tracer.engine import Flow

_SVC = 11
_PAGE = 0x1000
_IT_REACH = 14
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
    if line.address % _PAGE < _IT_REACH:
        return True  # The page before may be a device's, and to assume a condition does no harm.
    before = read(line.address - _IT_REACH, _IT_REACH)
    halves = zip(before[::2], before[1::2], strict=False)
    branch = re.fullmatch(f"b{_CONDITION}|(cbn?z)", line.mnemonic)
    return bool(branch and branch.lastindex) or any(b == 0xBF and a & 15 for a, b in halves)


def it_block_end(read: Read, address: int) -> int | None:
    """Returns where the IT block ends that the Thumb instruction at `address` is in, if any."""
    for start in range(address - 2, max(address - _IT_REACH, 0) - 2, -2):
        code = bytes(read(start, 2 + 4 * 4))
        if code[1:2] == b"\xbf" and (mask := code[0] & 15):
            starts = [2]
            for _ in range(5 - (mask & -mask).bit_length()):
                starts.append(starts[-1] + _thumb_size(code[starts[-1] :]))
            if address - start in starts[:-1] and not _is_second_half(read, start):
                return start + starts[-1]
    return None


def _is_second_half(read: Read, address: int) -> bool:
    """Whether an odd number of halfwords that could begin a long instruction come just before."""
    count = 0
    while address > 2 * count and _thumb_size(bytes(read(address - 2 * count - 2, 2))) == 4:
        count += 1
    return bool(count & 1)


def _sets_lr(read: Read, line: Line) -> bool:
    before = read(line.address - 4, 4) if line.address >= 4 else b""
    return int.from_bytes(before, "little") & 0x0FFF_FFFF == _MOV_LR_PC


ARM = Architecture(
    "arm",
    partial(_decode, ()),
    32,
    mode_bit=1,
    interrupts={_SVC: "SVCall"},
    stack_effect=stack_effects.arm,
)
CORTEX_M = ARM._replace(
    name="cortex-m",
    decode=partial(_decode, ("MCLASS",)),
    interrupts={
        2: "NMI", 3: "HardFault", 4: "MemManage", 5: "BusFault", 6: "UsageFault", _SVC: "SVCall",
        12: "DebugMonitor", 14: "PendSV", 15: "SysTick",
    },
)  # fmt: skip
