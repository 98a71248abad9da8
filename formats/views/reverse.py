"""The reversed call tree."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from operator import add

import attrs

from formats.model import (
    DEEPER,
    ROOT,
    FrameLocation,
    Nodes,
    Snapshot,
    ThreadTree,
    build_trees,
    numbered,
)
from formats.views.filters import with_threads
from formats.views.flat import own_calls


def callers(snapshot: Snapshot, *, max_depth: int = 1024, max_nodes: int = 2_000_000) -> Snapshot:
    """Returns the reversed trees: each routine at the top level, and under it those that called it.

    A frame's total time and calls are the top routine's self time and calls by way of that frame.
    The result can have as many frames as the square of the original's, so callers past `max_depth`
    or `max_nodes` fold into `<deeper>`.
    """
    if max_depth < 1:
        raise ValueError(f"max_depth is at least 1, not {max_depth}")
    frames = sum(len(tree.depths) for tree in snapshot.threads) or 1
    results = [
        _reversed(tree, snapshot.sampled, max_depth, max_nodes * len(tree.depths) // frames)
        for tree in snapshot.threads
    ]
    folded = sum(folded for _, folded in results)
    snapshot = attrs.evolve(snapshot, counters=(), is_reversed=True)
    return with_threads(snapshot, (tree for tree, _ in results), callers_folded=folded)


def unreversed(snapshot: Snapshot) -> Snapshot:
    """The trees that `callers` reversed. They lack their sites and their marks of inlining."""
    # A reversed frame includes the calls of the frames under it, as a sampled one does.
    trees = callers(attrs.evolve(snapshot, sampled=True)).threads
    if not snapshot.sampled:
        trees = tuple(attrs.evolve(t, calls=array("q", own_calls(t, True))) for t in trees)
    return attrs.evolve(snapshot, threads=trees, is_reversed=False)


class _Chains:
    """Every chain of callers that occurs in a tree, in time and room that grow only as the tree
    does.

    It is the suffix automaton of the tree's paths. A state stands for the chains that lead up from
    one set of rows: those that are longer than its link's, up to its own length.
    """

    def __init__(self, tree: ThreadTree, routines: Sequence[int]) -> None:
        self.links, self.lengths, self.rows = [-1], [0], [-1]
        self._moves: list[dict[int, int]] = [{}]
        self.states = [0] * (len(routines) + 1)
        """Each row's whole stack."""
        for row in sorted(range(len(routines)), key=tree.depths.__getitem__):
            self.states[row] = self._extend(self.states[tree.parents[row]], routines[row], row)
        del self._moves

    def _new(self, link: int, length: int, row: int, moves: dict[int, int]) -> int:
        self.links.append(link)
        self.lengths.append(length)
        self.rows.append(row)
        self._moves.append(moves)
        return len(self.links) - 1

    def _extend(self, state: int, routine: int, row: int) -> int:
        links, lengths, moves = self.links, self.lengths, self._moves
        known = routine in moves[state]  # A file may hold two siblings of one location.
        new = -1 if known else self._new(0, lengths[state] + 1, row, {})
        while state >= 0 and routine not in moves[state]:
            moves[state][routine] = new
            state = links[state]
        if state < 0:
            return new
        shorter = longer = moves[state][routine]
        if lengths[longer] > lengths[state] + 1:
            shorter = self._new(links[longer], lengths[state] + 1, row, moves[longer].copy())
            links[longer] = shorter
            while state >= 0 and moves[state].get(routine) == longer:
                moves[state][routine] = shorter
                state = links[state]
        if known:
            return shorter
        links[new] = shorter
        return new

    def first_rows(self, tree: ThreadTree) -> list[int]:
        """For each state, a row of the first caller that its chains have and its link's lack."""
        by_row, firsts = defaultdict(list), self.rows.copy()
        for state, row in enumerate(self.rows):
            by_row[row].append(state)
        path = [0] * (max(tree.depths, default=0) + 1)
        for row, depth in enumerate(tree.depths):
            path[depth] = row
            for state in by_row.get(row, ()):
                firsts[state] = path[depth - self.lengths[self.links[state]]]
        return firsts


def _reversed(
    tree: ThreadTree, sampled: bool, max_depth: int, max_nodes: int
) -> tuple[ThreadTree, int]:
    """Grows a level at a time, so that the limits take the farthest callers of every routine."""
    locations, ([deeper], routines) = numbered([[DEEPER], tree.locations])
    chains, parents = _Chains(tree, routines), tree.parents
    count, firsts = len(chains.links), chains.first_rows(tree)
    # For each state: its rows, their calls, self time and sleep, and the first of them.
    own: dict[int, list[int]] = {}
    columns = own_calls(tree, sampled), tree.self_times, tree.self_cpu_times
    for row, (calls, time, cpu_time) in enumerate(zip(*columns, strict=True)):
        if calls or time:
            _add(own, chains.states[row], [1, calls, time, time - cpu_time, row])
    sums = {state: figures.copy() for state, figures in own.items()}
    below = defaultdict(list)
    for state in sorted(range(1, count), key=chains.lengths.__getitem__, reverse=True):
        if state in sums:
            _add(sums, chains.links[state], sums[state].copy())
            below[chains.links[state]].append(state)

    nodes = Nodes[int]()
    root = nodes.append(ROOT, len(locations))
    locations.append(FrameLocation("", tree.name))

    def onward(state: int, node: int) -> list[tuple[int, int, int]]:
        states = sorted(below.get(state, ()), key=lambda each: sums[each][4])
        return [(each, firsts[each], node) for each in states]

    # Each walker takes one state's figures up its stack: the state, the next caller and the node.
    walkers = onward(0, root)
    for depth in range(1, max_depth + 1):
        if not walkers or (depth > 1 and len(nodes) + len(walkers) > max_nodes):
            break
        unfinished = []
        for state, caller, node in walkers:
            node = nodes.child(node, routines[caller])
            nodes.calls[node] += sums[state][1]
            if depth < chains.lengths[state]:
                unfinished.append((state, parents[caller], node))
                continue
            if state in own:
                nodes.add(node, 0, *own[state][2:4])
            unfinished += onward(state, node)
        walkers = unfinished
    for state, _, node in walkers:
        nodes.add(nodes.child(node, deeper), *sums[state][1:4])
    (result,) = build_trees(nodes.parents, locations, nodes.figures(), nodes.locations)
    return result, sum(sums[state][0] for state, _, _ in walkers)


def _add(sums: dict[int, list[int]], state: int, more: list[int]) -> None:
    if (before := sums.setdefault(state, more)) is not more:
        before[:] = *map(add, before[:4], more), min(before[4], more[4])
