"""Where the tests' files are, and what happens when an outside one is missing."""

import os
import shutil
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parent.parent
FIXTURES = PROJECT / "fixtures"


def require(present, what):
    """Skips the test without `what`. In CI, fails it."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


def shared(name):
    path = PROJECT.parent / "shared" / name
    require(path.exists(), f"../shared/{name}")
    return path


def tool(name, package):
    path = shutil.which(name)
    require(path, f"{name} (Debian package {package})")
    return path


def paths(thread):
    """Each frame of a ThreadTree by its path, such as "main>draw"."""
    stack, frames = [], {}
    for frame in thread.walk():
        stack[frame.depth - 1 :] = [frame.location.method]
        frames[">".join(stack)] = frame
    return frames


def figures(thread):
    """(calls, total time, self time) by path."""
    return {path: (f.calls, f.total_time, f.self_time) for path, f in paths(thread).items()}
