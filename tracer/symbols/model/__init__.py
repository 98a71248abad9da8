"""What the readers of symbol files take, and what they give."""

from tracer.symbols.model.lines import (
    LONGEST_INSTRUCTION,
    Function,
    InlinedCall,
    Line,
    Lines,
    Span,
    Spans,
    instruction_spans,
)
from tracer.symbols.model.paths import SourcePaths
from tracer.symbols.model.symbol import Kind, Symbol, boundary, overlapping, scoped
from tracer.symbols.model.text import COMMENT, TextFile

__all__ = [
    "COMMENT",
    "LONGEST_INSTRUCTION",
    "Function",
    "InlinedCall",
    "Kind",
    "Line",
    "Lines",
    "SourcePaths",
    "Span",
    "Spans",
    "Symbol",
    "TextFile",
    "boundary",
    "instruction_spans",
    "overlapping",
    "scoped",
]
