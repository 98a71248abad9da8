"""The formats that people read and type: tables, the event script and folded stacks."""

from formats.text import events, folded, printing
from formats.text.call_report import CallReport
from formats.text.changes import ChangeTable
from formats.text.layout import Row, more, print_lines, wants_colour
from formats.text.lines import feed_lines
from formats.text.live import LiveReport
from formats.text.printing import dump
from formats.text.report import Report
from formats.text.site_report import SiteReport

__all__ = [
    "CallReport",
    "ChangeTable",
    "LiveReport",
    "Report",
    "Row",
    "SiteReport",
    "dump",
    "events",
    "feed_lines",
    "folded",
    "more",
    "print_lines",
    "printing",
    "wants_colour",
]
