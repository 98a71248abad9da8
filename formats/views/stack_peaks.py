"""How deep each thread's stack got."""

from typing import NamedTuple

from formats.model import DEEPER, OTHER, FrameLocation, Snapshot, ThreadTree


class StackPeak(NamedTuple):
    """The deepest that one thread's stack has been."""

    thread: str
    bytes: int | None
    """It is None unless the guest has a stack pointer."""
    frames: int | None
    """The most calls that were open at once. It is None if the deepest were folded."""
    path: list[FrameLocation]
    """The frames at the peak of `bytes`, or else of `frames`, outermost first."""


def stack_peaks(snapshot: Snapshot) -> list[StackPeak]:
    """Returns the deepest stack of each thread that has run, the largest first."""
    peaks = (_peak(tree) for tree in snapshot.threads if tree.depths and not tree.idle)
    return sorted(peaks, key=lambda peak: (-(peak.bytes or 0), -len(peak.path)))


def _peak(tree: ThreadTree) -> StackPeak:
    depths = [0] * (len(tree.depths) + 1)  # The spare last slot is the parent of the top level.
    for row, parent in enumerate(tree.parents):
        depths[row] = depths[parent] + (row not in tree.extras.inlined)
    frames = max(depths)
    row, size = next(iter(tree.extras.stack_bytes.items()), (depths.index(frames), None))
    path = []
    while row >= 0:
        path.append(tree.locations[row])
        row = tree.parents[row]
    is_folded = not {DEEPER, OTHER}.isdisjoint(tree.locations)
    return StackPeak(tree.name, size, None if is_folded else frames, path[::-1])
