"""What an instruction does to the stack pointer, by its disassembly.

Whatever writes it in a way that is not listed counts as computed, and then the register is read.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias

from tracer.architectures.description import Instruction, signed
from tracer.engine import SpWrite

Effect: TypeAlias = int | SpWrite
"""The bytes that an instruction pushes, which are negative if it pops, or else how it writes."""

_NUMBER = r"(-?(?:0x[0-9a-f]+|\d+))"
_Rule: TypeAlias = tuple[str, Effect | Callable[..., Effect]]


def _by_rules(mention: str, *rules: _Rule) -> Callable[[str], Effect]:
    """The first rule that matches holds. A function is given the groups of its pattern."""

    mentions = cache(lambda: re.compile(mention))
    patterns = cache(lambda: [(re.compile(pattern), result) for pattern, result in rules])

    def effect(text: str) -> Effect:
        for pattern, result in patterns() if mentions().search(text) else ():
            if match := pattern.fullmatch(text):
                return result(*match.groups()) if callable(result) else result
        return 0

    return effect


def copies_a_load(block: Sequence[Instruction]) -> bool:
    """Whether the last instruction copies a register that its block has just loaded from memory."""
    *before, copy = (each.text for each in block)
    register = re.escape(copy.rpartition(" ")[2])
    mentions = (text for text in reversed(before) if re.search(rf" {register}(,|$)", text))
    load = rf"(ld[rp]\S*|(c\.)?l[wd]\S*|mov) (\w+, )?{register}, .*[(\[].*"
    return bool(re.fullmatch(load, next(mentions, "")))


def _pushes(number: str) -> int:
    return int(number, 0)


def _pops(number: str) -> int:
    return -int(number, 0)


def _moves(before: str | None, after: str) -> int:
    """An access may add to its base register before it, or after it."""
    return _pops(before or after)


def _list_size(registers: str) -> int:
    return sum(8 if name[0] == "d" else 4 for name in registers.split(", "))


arm = _by_rules(
    r"sp\b|push|pop|msr|cps",
    (r"v?push(?:\.w)? \{(.*)\}", _list_size),
    (r"v?pop(?:\.w)? \{(.*)\}", lambda registers: -_list_size(registers)),
    (rf"subw?(?:\.w)? sp, (?:sp, )?#{_NUMBER}", _pushes),
    (rf"addw?(?:\.w)? sp, (?:sp, )?#{_NUMBER}", _pops),
    (rf"(?:ldr|str)d?(?:\.w)? (?!sp).*\[sp(?:, #{_NUMBER}\]!|\], #{_NUMBER})", _moves),
    (r"ldr\S* sp, .*|msr\S* (?:[mp]sp|control|cpsr).*|cps .*", SpWrite.LOADED),
    (r"mov\S* sp, .*|(?:add|sub)\S* sp, (?!sp)\w+, .*", SpWrite.COPIED),
    (r"v?(?:push|pop).*|.*sp!.*|.*\[sp.*\][!,].*|(?!st|cm|ldm|v)\S+ sp,.*", SpWrite.COMPUTED),
)

aarch64 = _by_rules(
    r"sp\b|spsel",
    (rf"sub sp, sp, #{_NUMBER}(, lsl #12)?", lambda n, high: _pushes(n) << (12 if high else 0)),
    (rf"add sp, sp, #{_NUMBER}(, lsl #12)?", lambda n, high: _pops(n) << (12 if high else 0)),
    (rf".*\[sp(?:, #{_NUMBER}\]!|\], #{_NUMBER})", _moves),
    (r"msr spsel.*", SpWrite.LOADED),
    (r"\S+ sp, (?!sp).*", SpWrite.COPIED),
    (r".*\[sp\],.*|(?!cm)\S+ sp,.*", SpWrite.COMPUTED),
)

riscv = _by_rules(
    r" sp,",
    (rf"(?:c\.addi(?:16sp)? sp|addi sp, sp), {_NUMBER}", _pops),
    (r"(?:c\.)?(?:s[bhwd]|swsp|sdsp|b(?:eq|ne|lt|ge|gt|le)\w*) sp,.*", 0),
    (r"(?:c\.)?(?:l[wd]|l[wd]sp|lui|auipc|csr\w+) sp,.*", SpWrite.LOADED),
    (r"(?:c\.)?mv sp,.*|addi? sp, (?!sp).*", SpWrite.COPIED),
    (r"\S+ sp,.*", SpWrite.COMPUTED),
)

mips = _by_rules(
    r" \$sp,",
    (rf"addiu? \$sp, \$sp, {_NUMBER}", _pops),
    (r"(?:s[bhw]|b\w+|mtc0) \$sp,.*", 0),
    (r"(?:lw|lui|mfc0) \$sp,.*", SpWrite.LOADED),
    (r"\S+ \$sp, (?!\$sp).*", SpWrite.COPIED),
    (r"\S+ \$sp,.*", SpWrite.COMPUTED),
)


def x86(word: int) -> Callable[[str], Effect]:
    whole = r"(?:[er]\w+|-?\d\w*|[dq]word .*)"
    return _by_rules(
        r"[er]sp\b|push|pop|call|ret|leave|enter",
        (r"pop [er]sp|mov [er]sp, .*\[.*|mov [er]sp, \d\w*|xchg .*[er]sp.*", SpWrite.LOADED),
        (rf"push {whole}|(?:\w+ )?call .*", word),
        (rf"pop {whole}|(?:\w+ )?ret", -word),
        (rf"sub [er]sp, {_NUMBER}", lambda n: _short(_pushes(n))),
        (rf"add [er]sp, {_NUMBER}", lambda n: _short(_pops(n))),
        (r"(?:mov|lea) [er]sp, (?!\[[er]sp).*", SpWrite.COPIED),
        (r"(?:push|pop(?!cnt)|leave|enter|i?ret).*|(?!cmp|test)\S+ [er]sp,.*", SpWrite.COMPUTED),
    )


def _short(change: int) -> Effect:
    """capstone shows some negative numbers as large ones."""
    return change if abs(change) < 1 << 30 else SpWrite.COMPUTED


def _m68000_number(sign: str, digits: str) -> int:
    return -int(digits, 16) if sign else signed(int(digits, 16), 16)


def _m68000_list_size(registers: str) -> int:
    spans = re.findall(r"[ad](\d)(?:-[ad](\d))?", registers)
    return 4 * sum(int(last or first) - int(first) + 1 for first, last in spans)


_WORD = r"(-?)\$([0-9a-f]{1,4})"

m68000 = _by_rules(
    r"a7|link|unlk|pea|[jb]sr|rt[sdre]",
    (r"[jb]sr.*|pea.*|move\.l (?!.*a7\)\+).*, -\(a7\)|clr\.l -\(a7\)", 4),
    (r"rts|movea?\.l \(a7\)\+, (?!.*a7).*", -4),
    (rf"link\.w a[0-6], #{_WORD}", lambda *number: 4 - _m68000_number(*number)),
    (r"sub[qa]\.[wl] #()\$([0-7]?[0-9a-f]{1,3}), a7", _m68000_number),
    (r"add[qa]\.[wl] #()\$([0-7]?[0-9a-f]{1,3}), a7", lambda *n: -_m68000_number(*n)),
    (rf"lea\.l {_WORD}\(a7\), a7", lambda *number: -_m68000_number(*number)),
    (r"movem\.l ([-/ad0-7]+), -\(a7\)", _m68000_list_size),
    (r"movem\.l \(a7\)\+, (?!.*a7)([-/ad0-7]+)", lambda registers: -_m68000_list_size(registers)),
    (r"movea\S* [^ad].*, a7|lea\S* (?!.*\(a\d\)).*, a7", SpWrite.LOADED),
    (r"movea\S* .*, a7", SpWrite.COPIED),
    (r"(?:link|unlk|rt).*|.*-\(a7\).*|.*\(a7\)\+.*|(?!cmp).*, a7", SpWrite.COMPUTED),
)
