"""The snapshot: its model, its views, and the files it is read from and written to."""

from formats._files import load, save
from formats._flat import HotSpot, hot_spots
from formats._limits import FormatError, Limits
from formats._location import FrameLocation
from formats._snapshot import Snapshot
from formats._timeline import Timeline
from formats._tree import ProfiledFrame, ThreadTree
from formats._video import VideoFrames

__all__ = [
    "FormatError",
    "FrameLocation",
    "HotSpot",
    "Limits",
    "ProfiledFrame",
    "Snapshot",
    "ThreadTree",
    "Timeline",
    "VideoFrames",
    "hot_spots",
    "load",
    "save",
]
