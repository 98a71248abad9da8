"""The snapshot: its model, its views, and the files it is read from and written to."""

from formats._callers import callers
from formats._combine import Change, diff, merge
from formats._excerpt import video_range
from formats._files import load, save
from formats._flat import HotSpot, hot_spots
from formats._limits import FormatError, Limits
from formats._location import FrameLocation
from formats._snapshot import Snapshot
from formats._timeline import Timeline
from formats._tree import ProfiledFrame, ThreadTree
from formats._video import VideoFrames
from formats._views import (
    focus,
    fold_helpers,
    fold_recursion,
    merge_threads,
    only_thread,
    prune,
    rename,
)

__all__ = [
    "Change",
    "FormatError",
    "FrameLocation",
    "HotSpot",
    "Limits",
    "ProfiledFrame",
    "Snapshot",
    "ThreadTree",
    "Timeline",
    "VideoFrames",
    "callers",
    "diff",
    "focus",
    "fold_helpers",
    "fold_recursion",
    "hot_spots",
    "load",
    "merge",
    "merge_threads",
    "only_thread",
    "prune",
    "rename",
    "save",
    "video_range",
]
