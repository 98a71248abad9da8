"""Runs `guestprof qemu` as a user does."""

import re
import subprocess
import sys
from collections import Counter
from operator import add

import formats
from tests.support import paths, tool

_FILE = re.compile(r"[\w.]+\+(?=0x)")
"""Only `qemu` names an address by its file too."""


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


def all_figures(thread, under):
    """Returns those of each call path below a routine, of each site, and the stack's peak."""
    found = {"peak": max(thread.extras.stack_bytes.values(), default=None)}
    for path, frame in paths(thread).items():
        if rest := f">{path}".partition(f">{under}>")[2]:
            found[_FILE.sub("", rest)] = (
                frame.calls,
                frame.self_time,
                frame.min_time,
                frame.max_time,
            )
    for row in thread.sites:
        names = (_FILE.sub("", each.method) for each in (row.location, row.callee) if each)
        key = *names, row.site.address, row.site.line
        found[key] = tuple(map(add, found.get(key, (0, 0, 0)), row[3:]))
    return found
