"""What a profile is: locations, call trees, the timeline, video frames and the snapshot."""

from formats.model import blocks
from formats.model.blocks import byte_place
from formats.model.builder import ROOT, Figures, Nodes, TreeBuilder, build_trees, with_extras
from formats.model.columns import count_of, scatter, subtree_sums
from formats.model.decoding import read_lines, text_decoder
from formats.model.escaping import encodable, printable, word
from formats.model.extras import Extras, Span
from formats.model.limits import FormatError, Limits, error_context
from formats.model.location import DEEPER, IDLE, OTHER, UNKNOWN, FrameLocation
from formats.model.names import (
    detail,
    distinct_names,
    repeated,
    source_place,
    without_repeats,
)
from formats.model.notices import FAILURES, describe, failure
from formats.model.numbering import Numbering, numbered
from formats.model.site import (
    InlinedSite,
    Site,
    SiteKey,
    SiteRow,
    inlined_rows,
    site_fields,
    summed,
)
from formats.model.snapshot import (
    Snapshot,
    axis_rate,
    described_notices,
    epoch_ms,
    recorded_share,
    total_time,
    working,
)
from formats.model.sources import (
    Source,
    SourceFinder,
    Sources,
    SourceText,
    SymbolFile,
    confine,
    digest,
    is_local,
    is_within,
    read_source,
)
from formats.model.timeline import DEFAULT_EVENTS, Marker, Slice, Timeline
from formats.model.tree import NO_TIME, Column, ProfiledFrame, ThreadTree, as_column
from formats.model.units import FIXED_RATES, NANOSECONDS, SPELLED_OUT, amount, ratio, rescaled
from formats.model.video import DroppedWork, VideoFrame, VideoFrames

__all__ = [
    "DEEPER",
    "DEFAULT_EVENTS",
    "FAILURES",
    "FIXED_RATES",
    "IDLE",
    "NANOSECONDS",
    "NO_TIME",
    "OTHER",
    "ROOT",
    "SPELLED_OUT",
    "UNKNOWN",
    "Column",
    "DroppedWork",
    "Extras",
    "Figures",
    "FormatError",
    "FrameLocation",
    "InlinedSite",
    "Limits",
    "Marker",
    "Nodes",
    "Numbering",
    "ProfiledFrame",
    "Site",
    "SiteKey",
    "SiteRow",
    "Slice",
    "Snapshot",
    "Source",
    "SourceFinder",
    "SourceText",
    "Sources",
    "Span",
    "SymbolFile",
    "ThreadTree",
    "Timeline",
    "TreeBuilder",
    "VideoFrame",
    "VideoFrames",
    "amount",
    "as_column",
    "axis_rate",
    "blocks",
    "build_trees",
    "byte_place",
    "confine",
    "count_of",
    "describe",
    "described_notices",
    "detail",
    "digest",
    "distinct_names",
    "encodable",
    "epoch_ms",
    "error_context",
    "failure",
    "inlined_rows",
    "is_local",
    "is_within",
    "numbered",
    "printable",
    "ratio",
    "read_lines",
    "read_source",
    "recorded_share",
    "repeated",
    "rescaled",
    "scatter",
    "site_fields",
    "source_place",
    "subtree_sums",
    "summed",
    "text_decoder",
    "total_time",
    "with_extras",
    "without_repeats",
    "word",
    "working",
]
