"""A snapshot in, and a new snapshot or rows of figures out."""

from formats.views.by_site import (
    HotInstruction,
    HotLine,
    HotSite,
    Line,
    figures_by_line,
    has_sites,
    hits_counted_as,
    hot_instructions,
    hot_lines,
    sites,
    weighed_lines,
)
from formats.views.combine import Change, Sum, aligned, diff, merge
from formats.views.comparison import Comparison, NoSuchPart
from formats.views.counters import by_counter, counted_tree
from formats.views.filters import (
    ELSEWHERE,
    focus,
    fold_helpers,
    fold_recursion,
    matching,
    merge_threads,
    only_thread,
    prune,
    rename,
)
from formats.views.flat import HotSpot, counted_as, hot_spots, own_calls
from formats.views.graph import NOBODY, Caller, Edge, call_graph, direct_callers
from formats.views.inlined import fold_inlined
from formats.views.line_changes import NO_LINE, ChangedLines, changed_lines
from formats.views.listing import Listing, listings, site_label
from formats.views.reshape import no_deeper, past_depth, relabelled
from formats.views.reverse import callers, unreversed
from formats.views.single_calls import Call, CallSpread, call_spreads
from formats.views.stack_peaks import StackPeak, stack_peaks
from formats.views.video_ranges import video_range

__all__ = [
    "ELSEWHERE",
    "NOBODY",
    "NO_LINE",
    "Call",
    "CallSpread",
    "Caller",
    "Change",
    "ChangedLines",
    "Comparison",
    "Edge",
    "HotInstruction",
    "HotLine",
    "HotSite",
    "HotSpot",
    "Line",
    "Listing",
    "NoSuchPart",
    "StackPeak",
    "Sum",
    "aligned",
    "by_counter",
    "call_graph",
    "call_spreads",
    "callers",
    "changed_lines",
    "counted_as",
    "counted_tree",
    "diff",
    "direct_callers",
    "figures_by_line",
    "focus",
    "fold_helpers",
    "fold_inlined",
    "fold_recursion",
    "has_sites",
    "hits_counted_as",
    "hot_instructions",
    "hot_lines",
    "hot_spots",
    "listings",
    "matching",
    "merge",
    "merge_threads",
    "no_deeper",
    "only_thread",
    "own_calls",
    "past_depth",
    "prune",
    "relabelled",
    "rename",
    "site_label",
    "sites",
    "stack_peaks",
    "unreversed",
    "video_range",
    "weighed_lines",
]
