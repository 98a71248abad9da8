"""The formats of other viewers. Each is a module with `write(snapshot, stream, **options)`."""

from formats.exports import callgrind, firefox, json_stream, perfetto, pprof, pstats, speedscope

__all__ = [
    "callgrind",
    "firefox",
    "json_stream",
    "perfetto",
    "pprof",
    "pstats",
    "speedscope",
]
