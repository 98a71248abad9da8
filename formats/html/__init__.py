"""The HTML report: one page that holds its own style, script and figures."""

from formats.html.viewed import Viewed
from formats.html.writer import write, write_comparison

__all__ = ["Viewed", "write", "write_comparison"]
