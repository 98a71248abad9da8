"""Tells which of the places that may call guest functions gives the true tree.

A guest function holds its own syntax tree. So at the true place, each node is evaluated while its
own function is the innermost, and each call starts at its function's first node, once.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, combinations, islice, product
from typing import Any, NamedTuple

from tracer.detect.call_probe import ENTER, LEAVE, NODE, TAIL_CALL, CallProbes, Event
from tracer.detect.code_audit import CodeAudit
from tracer.detect.finding import Finding, Rejected, flag, names_evidence
from tracer.detect.guest_text import GuestText
from tracer.detect.node_audit import NodeAudit
from tracer.detect.paths import is_instance
from tracer.detect.plan import CallSite
from tracer.detect.routines import Routine, Routines
from tracer.detect.source import Source
from tracer.profiler import line_of
from tracer.runner import Target

_FEWEST_CALLS, _MOST_MIXES = 30, 24


class Fit(NamedTuple):
    """What the nodes showed of some call sites."""

    right: int
    strays: int
    misfits: int
    """This counts the nodes and the calls that were tolerated, such as arguments in the callee."""
    lines: set[int]
    call_lines: set[tuple[int, Callable[[], str]]]
    """These are the lines of the calls, each with what finds its callee's name."""


class CallJudge:
    def __init__(self, probes: CallProbes, text: GuestText) -> None:
        self._plan, self._text = probes.plan, text
        self._events = defaultdict[Target, list[Event]](list)
        for event in (events := probes.events[:]):
            self._events[event[2]].append(event)
        self._source = Source(self._plan.files)
        routines = Routines(probes.plan.function_types, text)
        self._routines: dict[int, Routine | None] = {}
        self._owned: dict[int, int] = {}
        """For each node's id, this is the event at which its function was first seen."""
        trees = set()
        for number, kind, _, function in events:
            if kind in (ENTER, TAIL_CALL) and id(function) not in self._routines:
                routine = self._routines[id(function)] = routines.of(function)
                if routine and routine.nodes not in trees:
                    trees.add(routine.nodes)
                    self._owned |= dict.fromkeys(routine.nodes.difference(self._owned), number)
        self._roots = frozenset[int]().union(*{r.roots for r in self._routines.values() if r})
        self._evaluators = list(filter(self._is_evaluator, self._plan.evaluators))
        self._nodes = sorted(event for each in self._evaluators for event in self._events[each])
        self._node_types = {type(node) for *_, node in self._nodes if id(node) in self._owned}

    @property
    def has_nodes(self) -> bool:
        return bool(self._nodes)

    def best(self, notes: list[str]) -> Finding | None:
        """Where no one place makes all calls, it tries the methods of one name together, and then
        places that each call their own kind of routine, such as functions and procedures."""
        sites = [site for site in self._plan.calls if self._called(site.target)]
        by_name = defaultdict(list)
        for site in (site for site in sites if not site.target.place):
            by_name[site.target.qualname.rpartition(".")[2], site.target.key].append(site)
        # Only entries count, as a log that ends between two returns would favour an outer place.
        entries = Counter(e[2] for s in sites for e in self._events[s.target] if e[1] != LEAVE)
        sites.sort(key=lambda s: (entries[s.target], bool(s.target.place), -s.share))
        groups = [[site] for site in sites] + [g for g in by_name.values() if len(g) > 1]
        for group in chain(groups, islice(self._mixes(sites), _MOST_MIXES)):
            try:
                if not self._nodes:
                    return self._without_nodes(group)
                return self._with_nodes(*self._tightest(group, sites))
            except Rejected as cause:
                notes.append(f"{group[0].target.key} at {group[0].target}: {cause}")
        return None

    def _mixes(self, sites: Sequence[CallSite]) -> Iterator[list[CallSite]]:
        """Yields sites that share no routine, and each of which is right about its own."""
        kinds = defaultdict[frozenset[frozenset[int]], list[CallSite]](list)
        for site in sites if self._nodes else ():
            if trees := frozenset(each.nodes for each in self._called(site.target) if each.nodes):
                kinds[trees].append(site)
        fitting: dict[frozenset[frozenset[int]], list[CallSite]] = {}
        for mix in chain(combinations(kinds, 2), combinations(kinds, 3)):
            if all(a.isdisjoint(b) for a, b in combinations(mix, 2)):
                for kind in set(mix) - fitting.keys():
                    own, fitting[kind] = frozenset[int]().union(*kind), []
                    nodes = [event for event in self._nodes if id(event[3]) in own]
                    for site in kinds[kind]:
                        with suppress(Rejected):
                            self._fit([site], nodes)
                            fitting[kind].append(site)
                # The last statements are the likeliest to come after the arguments.
                yield from map(list, product(*(fitting[kind][::-1][:3] for kind in mix)))

    def _tightest(
        self, group: list[CallSite], sites: Sequence[CallSite]
    ) -> tuple[list[CallSite], Fit]:
        """Moves each site to the statement of its function that leaves the fewest misfits."""
        fit = self._fit(group, self._nodes)
        for at, site in enumerate(group):
            for other in sites:
                is_rival = other.target._replace(place=site.target.place) == site.target
                if fit.misfits and is_rival and other not in group:
                    with suppress(Rejected):
                        moved = [*group[:at], other, *group[at + 1 :]]
                        if (theirs := self._fit(moved, self._nodes)).misfits < fit.misfits:
                            group, fit = moved, theirs
        return group, fit

    def _fit(self, sites: Sequence[CallSite], nodes: Sequence[Event]) -> Fit:
        events = sorted([*nodes, *(e for s in sites for e in self._events[s.target])])
        # Each has a routine, its first node, a line, and whether another's node came before that.
        stack: list[list[Any]] = [[None, None, None, False]]
        starts = defaultdict[frozenset[int], Counter[Any]](Counter)
        inside, strays, call_lines, lines = set(), Counter[int](), set(), {}
        right = restarts = wrong = early = 0
        for number, kind, probe, thing in events:
            routine, first, line, has_foreign = top = stack[-1]
            if kind != NODE:
                if kind == ENTER and has_foreign and not first and self._routines[id(thing)]:
                    raise Rejected("the calls in a call's arguments would be its callees")
                if kind != ENTER and len(stack) > 1 and stack.pop() and routine and routine.nodes:
                    starts[routine.nodes][first] += 1
                if kind != LEAVE:
                    stack.append([callee := self._routines[id(thing)], None, None, False])
                    if callee and callee.nodes and line:
                        call_lines.add((line, callee.find_name))
                continue
            if (node := id(thing)) not in lines:
                lines[node] = line_of(thing)
            top[2] = lines[node] or line
            if routine and not first and node not in routine.nodes:
                early += 1
                top[3] = bool(routine.nodes) and not routine.is_native
            if routine and node in routine.nodes:
                right += 1
                inside.add(node)
                restarts += first == (probe, node)
                top[1] = first or (probe, node)
            elif self._owned.get(node, number) < number:  # A resolver may visit it earlier.
                strays[node] += node not in self._roots
                if (wrong := wrong + (node not in self._roots)) > len(nodes) / 100:
                    break
            elif (
                node not in self._owned
                and routine
                and routine.nodes
                and type(thing) in self._node_types
            ):
                strays[0] += 1
        never_inside = (+strays).keys() - inside - {0}
        if not right or strays.total() > 0.01 * right or len(never_inside) > 0.02 * len(inside):
            raise Rejected("the guest's code runs outside the calls of its own function")
        if restarts:
            raise Rejected("it misses calls, such as tail calls")
        if any(max(each.values()) < 0.9 * each.total() for each in starts.values()):
            raise Rejected("it is reached more than once in a call")
        odd = sum(each.total() - max(each.values()) for each in starts.values())
        known = set(filter(None, lines.values()))
        return Fit(right, strays.total(), strays.total() + early + odd, known, call_lines)

    def _with_nodes(self, sites: Sequence[CallSite], seen: Fit) -> Finding:
        calls = [routine for site in sites for routine in self._called(site.target)]
        flags, nodes = _dispatch_flags(sites), seen.right + seen.strays
        makers = " and ".join(flags[1::2])
        evidence = [
            f"{makers} made {len(calls):,} calls, and each started at its function's first node",
            f"{seen.right:,} of {nodes:,} nodes ran in a call of their own function",
            names_evidence((each.name for each in calls if each.nodes), self._text),
        ]
        call_lines = {(line, name()) for line, name in seen.call_lines}
        if fit := self._text.file_of(seen.lines, call_lines):
            flags += (
                part for each in self._covering(True) for part in flag("--locate", _whole(each))
            )
            flags += "--file", fit[1]
            evidence.append(f"{fit[0]:.0%} of the calls' lines in {fit[1]} have the callee's name")
        else:  # This gives the time outside all functions to the top level.
            flags += (
                part for e in self._covering(False) for part in flag("--locate", _whole(e), "None")
            )
        given = self._covering(any(is_instance(node) for *_, node in self._nodes), 0.01)
        evaluators = dict.fromkeys(pair for each in given for pair in self._source.namesakes(each))
        places = [(self._source.place(site.target), site.target.key) for site in sites]
        audit = NodeAudit(list(evaluators), places, self._plan.function_types)
        return Finding(flags, evidence, self._evaluators, audit)

    def _without_nodes(self, sites: Sequence[CallSite]) -> Finding:
        """The guest was compiled to Python, or each call runs a loop of its own."""
        site, calls = sites[0], [r for site in sites for r in self._called(site.target)]
        is_named = all(type(e[3]) is str for e in self._events[site.target] if e[1] != LEAVE)
        runs_code = site.has_loop or is_named or any(routine.is_native for routine in calls)
        if site.target.place or site.rebinds or not runs_code:
            raise Rejected("nothing shows that it runs the function")
        depth = deepest = 0
        for _, kind, _, function in sorted(e for s in sites for e in self._events[s.target]):
            depth += -1 if kind == LEAVE else 1
            deepest = max(deepest, depth if self._routines.get(id(function)) else 0)
        if deepest < 2 or site.share < 0.5:
            raise Rejected("the guest runs outside its calls")
        counts = Counter(routine.name for routine in calls)
        # Files and modules that load each other nest too, but few times, and once each.
        if (
            len(calls) < _FEWEST_CALLS
            or len(counts) == len(calls)
            or (is_named and len(counts) < 2)
        ):
            raise Rejected("it has too few calls to tell functions from files or modules")
        kinds = {type(routine.value) for routine in calls if not routine.is_native}
        for other in self._plan.calls:
            theirs = Counter(r.name for r in self._called(other.target) if type(r.value) in kinds)
            if not other.target.place and any(
                n > 2 for name, n in theirs.items() if not counts[name]
            ):
                raise Rejected(f"it misses functions that {other.target} is given")
        flags = _dispatch_flags(sites)
        evidence = [
            f"{flags[1]} made {len(calls):,} calls, nested {deepest} deep",
            names_evidence(counts, self._text),
        ]
        targets = [each.target for each in sites]
        audit = CodeAudit(self._source, targets, {id(r.value): r.value for r in calls}.values())
        return Finding(flags, evidence, targets, audit)

    def _called(self, target: Target) -> list[Routine]:
        functions = (function for _, kind, _, function in self._events[target] if kind != LEAVE)
        return [routine for function in functions if (routine := self._routines[id(function)])]

    def _visited(self, target: Target) -> list[object]:
        """Returns the nodes that it was given once their functions existed."""
        events = self._events[target]
        return [node for at, *_, node in events if self._owned.get(id(node), at) < at]

    def _is_evaluator(self, target: Target) -> bool:
        owned = list(map(id, self._visited(target)))
        return len(set(owned) - self._roots) > 1 and len(owned) > 0.1 * len(self._events[target])

    def _covering(self, instances: bool, rest: float = 0.1) -> list[Target]:
        """Returns a few evaluators that between them are given nearly all nodes."""
        visits = {each: self._visited(each) for each in self._evaluators}
        nodes = {
            each: {id(node) for node in visited if is_instance(node) or not instances}
            for each, visited in visits.items()
        }
        left, chosen = set[int]().union(*nodes.values()), list[Target]()
        least = len(left) * rest
        while (
            len(nodes[best := max(nodes, key=lambda each: len(nodes[each] & left))] & left) > least
        ):
            chosen.append(best)
            left -= nodes[best]
        return chosen


def _whole(target: Target) -> Target:
    """A probe at a function's start stands for a decorator on it."""
    return target._replace(place=target.place or None)


def _dispatch_flags(sites: Sequence[CallSite]) -> list[str]:
    return [part for site in sites for part in flag("--dispatch", _whole(site.target))]
