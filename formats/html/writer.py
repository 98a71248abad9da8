"""Puts page.html, the styles, the scripts and a profile's figures into one file."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import BinaryIO

from formats.html.content import Options, as_json, comparison_content, content_with_views
from formats.model import Snapshot
from formats.views import Comparison, unreversed

_STYLES = ("theme", "page", "charts", "tables", "narrow")
_SCRIPTS = (
    *("page", "figures", "model/tree", "model/paths", "model/routines", "model/search"),
    *("model/video", "grid", "tables", "measures", "details", "boxes", "flame", "video", "lanes"),
    *("source", "summary", "controls", "steady", "address", "finder", "main"),
)
"""They are joined into one module, in which each uses only those before it."""


def write(
    snapshot: Snapshot,
    stream: BinaryIO,
    *,
    timeline: bool = True,
    source: bool = True,
    source_folders: str | Sequence[str] = (),
    callers: bool = False,
    threshold: float = 0.0,
) -> None:
    """`callers` reverses the flame graph and the call tree, and `threshold` prunes them."""
    if snapshot.is_reversed:
        snapshot, callers = unreversed(snapshot), True
    options = Options(timeline, _folders(source, source_folders), callers, threshold)
    _write(content_with_views(snapshot, options), stream)


def write_comparison(
    found: Comparison,
    names: Sequence[str],
    stream: BinaryIO,
    *,
    source: bool = True,
    source_folders: str | Sequence[str] = (),
) -> None:
    """`names` are those of the runs before and after."""
    _write(comparison_content(found, names, _folders(source, source_folders)), stream)


def _folders(source: bool, folders: str | Sequence[str]) -> Sequence[str] | None:
    return None if not source else [folders] if isinstance(folders, str) else folders


def _write(figures: dict[str, object], stream: BinaryIO) -> None:
    style = "\n".join(_source(f"styles/{name}.css") for name in _STYLES)
    script = "\n".join(_source(f"scripts/{name}.js") for name in _SCRIPTS)
    profile = as_json(figures)
    page = Template(_source("page.html")).substitute(
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        profile=profile.replace("<", r"\u003c"),  # So that no name can open or close a tag.
    )
    stream.write(page.encode())


def _source(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _hash(source: str) -> str:
    """How a Content-Security-Policy names the one inline style or script that it allows."""
    return "sha256-" + b64encode(sha256(source.encode()).digest()).decode()
