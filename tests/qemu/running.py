"""Runs `guestprof qemu` as a user does."""

import subprocess
import sys
from collections import Counter

import formats
from tests.support import tool


def command(folder, qemu, *words, options=()):
    program = tool(f"qemu-{qemu}", "qemu-system-misc" if "system" in qemu else "qemu-user")
    ours = sys.executable, "-m", "tracer", "qemu", "-o", folder / "run.guestprof", *options
    return list(map(str, (*ours, "--", program, *words)))


def profile(folder, qemu, *words, options=(), status=0, given=""):
    """Returns the snapshot, and the finished process."""
    line = command(folder, qemu, *words, options=options)
    done = subprocess.run(line, input=given, capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return formats.load(folder / "run.guestprof"), done


def calls(*threads):
    found = Counter()
    for frame in (frame for thread in threads for frame in thread.walk()):
        found[frame.location.method] += frame.calls
    return found


def fib_calls(n):
    return 1 if n < 2 else 1 + fib_calls(n - 1) + fib_calls(n - 2)
