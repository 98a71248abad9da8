"""Finds the entries of a DWARF unit that have code. pyelftools takes 50 times as long to pass by
all the others."""

from typing import Any, NamedTuple

_FIXED = {
    0: ("flag_present", "implicit_const"),
    1: ("data1", "ref1", "flag", "strx1", "addrx1"),
    2: ("data2", "ref2", "strx2", "addrx2"),
    3: ("strx3", "addrx3"),
    4: ("data4", "ref4", "ref_sup4", "strx4", "addrx4"),
    8: ("data8", "ref8", "ref_sig8", "ref_sup8"),
    16: ("data16",),
}
_SIZES = {form: size for size, forms in _FIXED.items() for form in forms}
_OFFSETS = "strp", "line_strp", "sec_offset", "ref_addr", "strp_sup", "GNU_ref_alt", "GNU_strp_alt"
_NUMBERS = "udata", "sdata", "ref_udata", "strx", "addrx", "loclistx", "rnglistx"
_BLOCKS = {"exprloc": 0, "block": 0, "block1": 1, "block2": 2, "block4": 4}
"""The size of each one's length, which is 0 for a number in LEB128."""
_VARYING = {*_NUMBERS, *_BLOCKS, "string", "GNU_addr_index", "GNU_str_index"}


class Entry(NamedTuple):
    offset: int
    inlined_into: int
    """The row of the entry whose code holds this one's, or -1 for a function's own code."""


class _Layout(NamedTuple):
    """How to pass an entry: each of `parts` is so many bytes, and then a form of varying size."""

    parts: list[tuple[int, str | None]]
    has_children: bool
    has_code: bool
    is_inlined: bool


def scan(unit: Any) -> list[Entry]:
    stream, first = unit.dwarfinfo.debug_info_sec.stream, unit.cu_die_offset
    stream.seek(first)
    data = stream.read(unit.cu_offset + unit.size - first)
    order: Any = "little" if unit.structs.little_endian else "big"
    layouts: dict[int, _Layout] = {}
    entries: list[Entry] = []
    around, at = [-1], 0
    while at < len(data) and around:
        start = at
        code, at = (data[at], at + 1) if data[at] < 0x80 else read_number(data, at)
        if not code:
            around.pop()
            continue
        layout = layouts.get(code) or layouts.setdefault(code, _layout(unit, code))
        for size, form in layout.parts:
            at += size
            if form is None:
                break
            if form == "string":
                at = data.index(0, at) + 1
            elif width := _BLOCKS.get(form):
                at += width + int.from_bytes(data[at : at + width], order)
            else:
                number, at = read_number(data, at)
                at += number if form in _BLOCKS else 0
        row = around[-1]
        if layout.has_code and (row >= 0 or not layout.is_inlined):
            entries.append(Entry(first + start, row if layout.is_inlined else -1))
            row = len(entries) - 1
        if layout.has_children:
            around.append(row)
    return entries


def read_number(data: bytes, at: int) -> tuple[int, int]:
    """Returns a number in unsigned LEB128, and where it ends."""
    if data[at] < 0x80:
        return data[at], at + 1
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            break
    return value, at


def _layout(unit: Any, code: int) -> _Layout:
    declaration, structs = unit.get_abbrev_table().get_abbrev(code), unit.structs
    sizes = _SIZES | dict.fromkeys(_OFFSETS, structs.dwarf_format // 8)
    sizes["addr"] = structs.address_size
    if structs.dwarf_version == 2:
        sizes["ref_addr"] = structs.address_size
    parts: list[tuple[int, str | None]] = []
    size, names = 0, set()
    for name, form in declaration.iter_attr_specs():
        names.add(name)
        if (form := form.removeprefix("DW_FORM_")) in _VARYING:
            parts.append((size, form))
            size = 0
        else:
            size += sizes[form]
    parts.append((size, None))
    is_inlined = declaration["tag"] == "DW_TAG_inlined_subroutine"
    is_function = is_inlined or declaration["tag"] == "DW_TAG_subprogram"
    has_code = is_function and not names.isdisjoint(("DW_AT_low_pc", "DW_AT_ranges"))
    return _Layout(parts, declaration.has_children(), has_code, is_inlined)
