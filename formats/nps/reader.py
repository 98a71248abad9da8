"""Reads the CPU snapshots of VisualVM, NetBeans and SquirrelJME, with their figures as they are."""

import io
import re
import struct
import zlib
from array import array
from typing import Any, BinaryIO

import attrs

from formats.model import (
    FAILURES,
    NO_TIME,
    Column,
    FormatError,
    FrameLocation,
    Limits,
    Snapshot,
    ThreadTree,
    describe,
    error_context,
)
from formats.nps import layout

_OTHER_KINDS = {2: "code fragment", 4: "memory", 8: "memory", 16: "memory", 32: "JDBC"}
_SAMPLED = re.compile(rb"^profiler\.settings\.cpu\.profiling\.type *[=:] *2\s*$", re.MULTILINE)


def read(stream: BinaryIO, limits: Limits) -> Snapshot:
    file = _Fields(stream, limits, "file")
    minor, packed_length, length = _header(file)
    inflated = _Inflated(file, packed_length)
    payload = _Fields(io.BufferedReader(inflated), limits, "unpacked data")
    version, started_ms, taken_ms, _ = payload.unpack(layout.PAYLOAD_HEAD, "the snapshot's head")
    if version != 1:
        raise payload.error(f"version {version} of the CPU snapshot is not known")
    methods = _methods(payload)
    threads = _threads(payload, limits, len(methods))
    payload.end()
    if length not in (0, payload.position):
        raise FormatError(f"it unpacks to {payload.position:,} bytes, but claims {length:,}")
    settings = file.take(file.count("the settings' length"), "the settings")
    comment = file.utf("the comment") if minor >= 2 else ""
    file.end()

    squirreljme = length == 0
    if comment.startswith(layout.PRODUCER) and not squirreljme:
        methods = [
            attrs.evolve(method, class_name="") if method.class_name == layout.NO_CLASS else method
            for method in methods
        ]
    trees = tuple(thread.tree(methods) for thread in threads)
    cut = sum(map(_callees_left_out, trees)) if squirreljme else 0
    failures = _failures(comment)
    return Snapshot(
        threads=trees,
        ticks_per_second=10**9 if squirreljme else 10**6,
        unit="ns" if squirreljme else "us",
        started_ms=started_ms,
        taken_ms=started_ms if squirreljme else taken_ms,
        sampled=bool(_SAMPLED.search(settings)),
        notices=({"callees_left_out": cut} if cut else {})
        | {key: int(match[1].replace(",", "")) for key, match in failures.items()},
        notice_examples={key: match[2] for key, match in failures.items() if match[2]},
    )


def _failures(comment: str) -> dict[str, re.Match[str]]:
    """Finds the notices that a check must see. The comment is the only place for them."""
    patterns = {}
    for key in FAILURES:
        # Either wording may follow any count, as some files have only one for all counts.
        wordings = "|".join(re.escape(describe(key, count)[1:]) for count in (1, 2))
        patterns[key] = rf"^(\d[\d,]{{0,20}})(?:{wordings})(?: \(first: (.*)\)$)?"
    return {key: m for key, each in patterns.items() if (m := re.search(each, comment, re.M))}


class _Fields:
    """Takes fields from a stream, and knows the place for an error's message."""

    def __init__(self, stream: BinaryIO, limits: Limits, name: str) -> None:
        self._stream, self._limits, self._name = stream, limits, name
        self.position = 0

    def error(self, cause: str) -> FormatError:
        return FormatError(f"byte {self.position:,} of the {self._name}: {cause}")

    def take(self, size: int, what: str) -> bytes:
        self._limits.check("size", self.position + size)
        data = self._stream.read(size)
        self.position += len(data)
        if len(data) < size:
            raise self.error(f"cut short in {what}")
        return data

    def unpack(self, fields: struct.Struct, what: str) -> tuple[Any, ...]:
        return fields.unpack(self.take(fields.size, what))

    def count(self, what: str) -> int:
        number = int.from_bytes(self.take(4, what), signed=True)
        if number < 0:
            raise self.error(f"{what} is negative")
        return number

    def utf(self, what: str) -> str:
        try:
            return layout.decode(self.take(int.from_bytes(self.take(2, what)), what))
        except UnicodeDecodeError:
            raise self.error(f"{what} is not UTF-8") from None

    def end(self) -> None:
        if self._stream.read(1):
            raise self.error("it goes on past its end")


class _Inflated(io.RawIOBase):
    """Unpacks only as much as is asked for, so a bomb is found out before it goes off."""

    def __init__(self, file: _Fields, length: int) -> None:
        self._file, self._left = file, length
        self._zlib = zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data and not self._zlib.eof:
            packed = self._zlib.unconsumed_tail
            if not packed:
                packed = self._file.take(min(self._left, 1 << 16), "the packed data")
                self._left -= len(packed)
            try:
                data = self._zlib.decompress(packed, min(len(buffer), 1 << 20))
            except zlib.error as error:
                raise self._file.error(f"the packed data is damaged ({error})") from None
            if not (packed or data or self._zlib.eof):
                raise self._file.error("the packed data is longer than it claims")
        if self._zlib.eof and (self._left or self._zlib.unused_data):
            raise self._file.error("the packed data is shorter than it claims")
        buffer[: len(data)] = data
        return len(data)


def _header(file: _Fields) -> tuple[int, int, int]:
    """The minor version, and the payload's packed and unpacked length."""
    signature = file.take(len(layout.SIGNATURE), "the signature")
    if signature.startswith(b"NPSS"):
        raise FormatError(
            "it is a stream of samples (.npss), which cannot be read;"
            " open it in VisualVM and export a range of it as .nps"
        )
    if signature != layout.SIGNATURE:
        raise FormatError("it does not start as an NPS file does")
    major, minor, kind, packed_length, length = file.unpack(layout.HEADER, "the header")
    if major != 1 or minor not in (1, 2):
        raise FormatError(f"it is NPS {major}.{minor}, and only 1.1 and 1.2 can be read")
    if kind != layout.CPU_SNAPSHOT:
        name = _OTHER_KINDS.get(kind, f"type {kind}")
        raise FormatError(f"it is a {name} snapshot, and only CPU snapshots can be read")
    if packed_length < 0:
        raise file.error("the packed length is negative")
    return minor, packed_length, length


def _methods(payload: _Fields) -> list[FrameLocation]:
    count = payload.count("the number of methods")
    if count > layout.MOST_METHODS + 1:
        raise payload.error(f"{count:,} methods are more than the format can number")
    parts = "a class name", "a method name", "a signature"
    return [FrameLocation(*map(payload.utf, parts)) for _ in range(count)]


@attrs.frozen
class _Thread:
    name: str
    depths: Column
    columns: list[Column]
    """The fields of the nodes, less the root."""

    def tree(self, methods: list[FrameLocation]) -> ThreadTree:
        ids, calls, totals, selves, *cpu_times, _ = self.columns
        unknown = array("q", [NO_TIME]) * len(ids)
        locations = tuple(map(methods.__getitem__, ids))
        times = totals, selves, *(cpu_times or (totals, selves)), unknown, unknown
        return ThreadTree(self.name, locations, self.depths, calls, *times)


def _threads(payload: _Fields, limits: Limits, methods: int) -> list[_Thread]:
    count = payload.count("the number of threads")
    limits.check("threads", count)
    threads, nodes = [], 0
    for _ in range(count):
        payload.take(4, "a thread's id")
        name = payload.utf("a thread's name")
        two_clocks = payload.take(1, "a thread's head") != b"\0"
        fields = layout.NODE_FIELDS if two_clocks else layout.ONE_CLOCK_NODE_FIELDS
        size, length = sum(fields), payload.count("the length of a call tree")
        limits.check("nodes", nodes + (length - size) // (size + layout.offset_size(length)))
        table = payload.take(length, "a call tree")
        if payload.unpack(layout.THREAD_TAIL, "a thread's totals")[0] != size:
            raise FormatError(f"thread {name!r}: its node size does not suit its clocks")
        with error_context(f"thread {name!r}"):
            depths, records = _walk(table, size)
        columns = layout.unpack_records(records, fields)
        if (highest := max(columns[0], default=-1)) >= methods:
            raise FormatError(f"thread {name!r}: method {highest} is not among the {methods}")
        threads.append(_Thread(name, depths, columns))
        nodes += len(depths)
    return threads


def _walk(table: bytes, size: int) -> tuple[Column, bytearray]:
    """The depth and the fixed-size record of every node below the root."""
    width = layout.offset_size(len(table))
    depths, records = array("q"), bytearray()
    links: list[int] = []  # For each open node, where its next child offset is,
    links_ends: list[int] = []  # and where its child offsets end.
    node = 0
    while True:
        link = node + size
        if link > len(table):
            raise FormatError(f"the node at offset {node:,} is past the end of its call tree")
        depths.append(len(links))
        records += table[node:link]
        free = link + width * (table[link - 2] << 8 | table[link - 1])
        if free > len(table):
            raise FormatError(f"the node at offset {node:,} has more children than fit")
        if free > link:
            links.append(link)
            links_ends.append(free)
        while links and links[-1] == links_ends[-1]:
            del links[-1], links_ends[-1]
        if not links:
            if free != len(table):
                raise FormatError(f"no offset leads to the nodes from {free:,} on")
            return depths[1:], records[size:]
        link = links[-1]
        links[-1] = link + width
        node = int.from_bytes(table[link : link + width])
        # In preorder each node starts where the last ended, so none is met twice or passed over.
        if node != free:
            raise FormatError(f"the child offset at {link:,} is {node:,}, where {free:,} is due")


def _callees_left_out(tree: ThreadTree) -> int:
    """SquirrelJME writes 63 levels, and the time below them only into their callers' totals."""
    rows = zip(tree.depths, tree.total_times, tree.self_times, strict=True)
    return sum(depth == 63 and total > self_time for depth, total, self_time in rows)
