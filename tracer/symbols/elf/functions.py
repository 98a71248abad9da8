"""The functions of a DWARF unit, and what was inlined into them."""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from elftools.dwarf.ranges import BaseAddressEntry

from tracer.symbols.elf.scanning import Entry, scan
from tracer.symbols.model import Function, InlinedCall

_ORIGINS = "DW_AT_abstract_origin", "DW_AT_specification"
_NAMES = "DW_AT_linkage_name", "DW_AT_MIPS_linkage_name", "DW_AT_name"
_MOST_ORIGINS = 16
_MOST_SCOPES = 16
_CPP = 0x04, 0x19, 0x1A, 0x21, 0x2A, 0x2B
"""The values of DW_AT_language for each standard of C++."""
_CLASSES = "DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type"


class Body(NamedTuple):
    """A stretch of a function's own code."""

    start: int
    end: int
    row: int


class UnitFunctions:
    """`paths` gives the source files of a unit, by their numbers."""

    def __init__(
        self,
        unit: Any,
        paths: Callable[[Any], dict[int, str]],
        is_kept: Callable[[int], bool],
        mangled_at: Callable[[int], list[str]],
    ) -> None:
        """`is_kept` says whether the code from 0 to an address is in the program. `mangled_at`
        gives the C++ symbols at an address."""
        self._unit, self._paths, self._is_kept = unit, paths, is_kept
        self._mangled_at = mangled_at
        self._inner: dict[int, list[Body]] = {}
        self._calls: dict[int, InlinedCall] = {}

    def function_at(self, address: int) -> Function | None:
        """Returns the function whose own code begins at `address`."""
        body = _holding(self._bodies, address)
        return self._function(self._die(body.row)) if body and body.start == address else None

    def calls_at(self, address: int) -> list[InlinedCall]:
        """Returns the inlined calls that lead to `address`, the outermost first."""
        body, calls = _holding(self._bodies, address), []
        while body := body and _holding(self._inlined_into(body.row), address):
            calls.append(self._call(body.row))
        return calls

    def functions(self) -> Iterator[tuple[Function, list[range]]]:
        """Yields each copy of a function, inlined or not, with the addresses of its code."""
        kept = {-1}
        for row, entry in enumerate(self._entries):
            ranges = [range(body.start, body.end) for body in self._ranges(row)]
            if ranges and entry.inlined_into in kept:
                kept.add(row)
                yield self._function(self._die(row)), ranges

    @cached_property
    def _entries(self) -> list[Entry]:
        return scan(self._unit)

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        """The rows of the calls that were inlined directly into each row. -1 has the functions."""
        children: dict[int, list[int]] = {}
        for row, entry in enumerate(self._entries):
            children.setdefault(entry.inlined_into, []).append(row)
        return children

    @cached_property
    def _bodies(self) -> list[Body]:
        return self._inlined_into(-1)

    def _inlined_into(self, row: int) -> list[Body]:
        if row not in self._inner:
            rows = self._children.get(row, ())
            self._inner[row] = sorted(body for each in rows for body in self._ranges(each))
        return self._inner[row]

    def _die(self, row: int) -> Any:
        return self._unit.get_DIE_from_refaddr(self._entries[row].offset)

    def _ranges(self, row: int) -> list[Body]:
        is_inlined = self._entries[row].inlined_into >= 0
        return [
            Body(start, end, row)
            for start, end in code_ranges(self._die(row))
            if start < end and (start or is_inlined or self._is_kept(end))
        ]

    def _call(self, row: int) -> InlinedCall:
        if row not in self._calls:
            die = self._die(row)
            line = die.attributes.get("DW_AT_call_line")
            file = self._file(die, "DW_AT_call_file")
            self._calls[row] = InlinedCall(self._function(die), file, (line and line.value) or None)
        return self._calls[row]

    def _function(self, die: Any) -> Function:
        found = _facts(die)
        name = os.fsdecode(next(filter(None, (_value(found, n) for n in _NAMES)), b"<unknown>"))
        if _is_local_cpp(found):
            symbols = self._symbols_of_origins.get(_origin(die), ())
            word = name.partition("<")[0]  # Functions with the same code may share an address.
            likeliest = max(symbols, key=lambda symbol: word in symbol, default=None)
            name = likeliest or _scoped(found["DW_AT_name"], name)
            if "DW_AT_decl_line" not in found and (closure := found["DW_AT_name"].get_parent()):
                found = _facts(closure)  # Only its class tells where a lambda is.
        file = "DW_AT_decl_file" in found and self._file(
            found["DW_AT_decl_file"], "DW_AT_decl_file"
        )
        return Function(name, file or None, _value(found, "DW_AT_decl_line") or None)

    @cached_property
    def _symbols_of_origins(self) -> dict[int, list[str]]:
        """The mangled names of the functions that have code of their own, or a clone."""
        names: dict[int, list[str]] = {}
        for start, _, row in self._bodies:
            if symbols := self._mangled_at(start):
                plain = (symbol.partition(".")[0] for symbol in symbols)
                names.setdefault(_origin(self._die(row)), []).extend(plain)
        return names

    def _file(self, die: Any, name: str) -> str | None:
        return (
            self._paths(die.cu).get(die.attributes[name].value) if name in die.attributes else None
        )


def _facts(die: Any) -> dict[str, Any]:
    """Returns the entry that has each attribute: this one, or one that it refers to."""
    found: dict[str, Any] = {}
    for _ in range(_MOST_ORIGINS):
        found = dict.fromkeys(die.attributes, die) | found
        if not (origin := next((name for name in _ORIGINS if name in die.attributes), None)):
            break
        die = die.get_DIE_from_attribute(origin)
    return found


def _value(facts: dict[str, Any], name: str) -> Any:
    return facts[name].attributes[name].value if name in facts else None


def _origin(die: Any) -> int:
    """Returns the offset of the entry that all copies of a function refer to."""
    for _ in range(_MOST_ORIGINS):
        if "DW_AT_abstract_origin" not in die.attributes:
            break
        die = die.get_DIE_from_attribute("DW_AT_abstract_origin")
    return int(die.offset)


def _is_local_cpp(facts: dict[str, Any]) -> bool:
    """GCC gives no mangled name to a C++ function that other units cannot see, such as a lambda."""
    if "DW_AT_name" not in facts or not facts.keys().isdisjoint((*_NAMES[:2], "DW_AT_external")):
        return False
    language = facts["DW_AT_name"].cu.get_top_DIE().attributes.get("DW_AT_language")
    return bool(language and language.value in _CPP)


def _scoped(die: Any, name: str) -> str:
    """Puts the namespaces, classes and functions around an entry before its name."""
    for _ in range(_MOST_SCOPES):
        if (die := die.get_parent()) is None:
            break
        if die.tag in (*_CLASSES, "DW_TAG_namespace", "DW_TAG_subprogram"):
            facts = _facts(die)
            if "DW_AT_name" in facts:
                die, scope = facts["DW_AT_name"], os.fsdecode(_value(facts, "DW_AT_name"))
            elif die.tag == "DW_TAG_namespace":
                scope = "(anonymous namespace)"
            else:
                scope = "{lambda}" if name.startswith("operator()") else "{unnamed type}"
            name = f"{scope}::{name}"
    return name


def code_ranges(die: Any) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each stretch of an entry's code."""
    attributes, unit = die.attributes, die.cu
    if listed := attributes.get("DW_AT_ranges"):
        low = unit.get_top_DIE().attributes.get("DW_AT_low_pc")
        base = low.value if low else 0
        for each in unit.dwarfinfo.range_lists().get_range_list_at_offset(listed.value, unit):
            if isinstance(each, BaseAddressEntry):
                base = each.base_address
            else:
                origin = 0 if each.is_absolute else base
                yield origin + each.begin_offset, origin + each.end_offset
    elif (low := attributes.get("DW_AT_low_pc")) and (high := attributes.get("DW_AT_high_pc")):
        is_address = high.form.startswith("DW_FORM_addr")
        yield low.value, high.value if is_address else low.value + high.value


def _holding(bodies: list[Body], address: int) -> Body | None:
    index = bisect_right(bodies, address, key=lambda body: body.start) - 1
    return bodies[index] if index >= 0 and address < bodies[index].end else None
