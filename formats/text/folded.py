"""Folded stacks: a line such as `main;draw;blit 120` for each stack and its self time."""

import re
from typing import BinaryIO

from formats.model import (
    ROOT,
    UNKNOWN,
    FormatError,
    FrameLocation,
    Limits,
    Nodes,
    Snapshot,
    as_column,
    build_trees,
    distinct_names,
    numbered,
    subtree_sums,
    without_repeats,
    word,
)
from formats.text.lines import feed_lines

_COUNT = re.compile(r"([0-9]{1,19})(?:\.0*)?")
_ENDS_IN_A_COUNT = re.compile(r"\s[0-9]+(?:\.[0-9]*)?$")
_HASH_STACK = re.compile(r"#<|#[^\s;]+;")
"""Ruby's `#<Class>.f` and JavaScript's `#f;g` begin stacks, and not comments."""
_LONGEST_NAME = 16_000
"""So a stack of the default depth stays within the default limit on a line."""
_LIKE_A_COUNT = re.compile(r" (?=[0-9]+(?:\.[0-9]*)?$)")


def write(snapshot: Snapshot, stream: BinaryIO) -> None:
    """Where there are several threads, each stack starts with its thread's name."""
    trees = snapshot.threads
    locations, numbers = numbered(tree.locations for tree in trees)
    names = [name.encode() for name in distinct_names(locations, _clean)]
    roots = without_repeats(_clean(tree.name) for tree in trees)
    for tree, routines, root in zip(trees, numbers, roots, strict=True):
        stack = [root.encode()] if len(trees) > 1 else []
        outside = len(stack) - 1
        for depth, routine, self_time in zip(tree.depths, routines, tree.self_times, strict=True):
            stack[outside + depth :] = [names[routine]]
            if self_time:
                stream.write(b"%b %d\n" % (b";".join(stack), self_time))


def _clean(name: str) -> str:
    """There is no escaping, so whatever would be read as something else is replaced."""
    name = _LIKE_A_COUNT.sub("_", word(name).replace(";", ":")[:_LONGEST_NAME])
    return f"_{name}" if re.match(r'#|\[\s*"|NPSS|nBpRoFiLeR', name) else name


def read(stream: BinaryIO, limits: Limits) -> Snapshot:
    """The format has no threads or units, so the result is one thread, and counts are samples."""
    nodes = Nodes[str]()
    root, total = nodes.append(ROOT, "main"), 0

    lines = with_two_counts = 0

    def take(line: str) -> None:
        nonlocal total, lines, with_two_counts
        *words, last = line.rsplit(None, 1)
        stack, count = "".join(words), _COUNT.fullmatch(last)
        if line[0] == "#" and not (count and _HASH_STACK.match(stack)):
            return
        if count is None:
            raise FormatError(f"a stack ends in a space and a whole count, not in {last[-40:]!r}")
        if (total := total + int(count[1])) >= 2**63:
            raise FormatError("the counts add up to more than 2**63")
        lines += 1
        with_two_counts += _ENDS_IN_A_COUNT.search(stack[-32:]) is not None
        limits.check("nodes", stack.count(";"))
        node = root
        for name in stack.split(";"):
            node = nodes.child(node, name.strip() or UNKNOWN.method)
        limits.check("nodes", len(nodes) - 1)
        nodes.self_times[node] += int(count[1])

    feed_lines(stream, limits, take)
    if lines and with_two_counts == lines:
        raise FormatError(
            "every line ends in two counts, as in a differential file from difffolded.pl;"
            " give its two inputs to `guestprof diff` instead"
        )
    nodes.index.clear()
    location_of = {name: FrameLocation("", name) for name in set(nodes.locations)}
    figures = nodes.figures()._replace(
        calls=subtree_sums(as_column(nodes.parents), as_column(nodes.self_times))
    )
    trees = build_trees(nodes.parents, [location_of[name] for name in nodes.locations], figures)
    return Snapshot(threads=trees, ticks_per_second=None, unit="samples", sampled=True)
