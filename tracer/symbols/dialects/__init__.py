"""A reader for each kind of text file that holds symbols."""

from tracer.symbols.dialects.detect import Reader, reader_for
from tracer.symbols.dialects.gnu import is_made_up
from tracer.symbols.dialects.perf import read as read_perf

__all__ = ["Reader", "is_made_up", "read_perf", "reader_for"]
