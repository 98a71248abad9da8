"""Keeps pickles loading in every later release. fixtures/released has some from each.

A snapshot is pickled as its capture, so that no class in it is named. Earlier releases pickled each
object's fields, which have since been added to, and the first named modules that are gone.
"""

import copyreg
import io
import sys
from typing import Any

from formats import model, views
from formats.model import SiteRow, Snapshot, Source, ThreadTree

for _layer, _modules in (
    (model, ("_limits", "_location", "_snapshot", "_timeline", "_tree", "_video")),
    (views, ("_combine", "_flat")),
):
    sys.modules.update({f"formats.{name}": _layer for name in _modules})


def _reduce(snapshot: Snapshot) -> tuple[Any, ...]:
    from formats.capture import write  # Each format is imported on its first use.

    write(snapshot, stream := io.BytesIO())
    return snapshot_from_capture, (stream.getvalue(),)


def snapshot_from_capture(data: bytes) -> Snapshot:
    """Pickles name this function, so it must keep its place."""
    from formats.capture import from_own_bytes

    return from_own_bytes(data)


def _set_snapshot(self: Snapshot, state: dict[str, Any]) -> None:
    sources = {file: Source(*source) for file, source in state.pop("sources", {}).items()}
    Snapshot.__init__(self, **state, sources=sources)


def _set_tree(self: ThreadTree, state: dict[str, Any]) -> None:
    sites = tuple(SiteRow(*row) for row in state.pop("sites", ()))
    ThreadTree.__init__(self, **state, sites=sites)


def _set_timeline(self: model.Timeline, state: dict[str, Any]) -> None:
    model.Timeline.__init__(self, **state)


def _set_video_frames(self: model.VideoFrames, state: dict[str, Any]) -> None:
    model.VideoFrames.__init__(self, **state)


copyreg.pickle(Snapshot, _reduce)
Snapshot.__setstate__ = _set_snapshot  # type: ignore[attr-defined]
ThreadTree.__setstate__ = _set_tree  # type: ignore[attr-defined]
model.Timeline.__setstate__ = _set_timeline  # type: ignore[attr-defined]
model.VideoFrames.__setstate__ = _set_video_frames  # type: ignore[attr-defined]
