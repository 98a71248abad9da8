"""Tells whether a list that was watched at each step is the guest's call stack.

A call stack is told from an operand, block or parser stack by the program counter: a push makes it
jump, and the matching pop brings it back to just after the place of the push.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from tracer.detect.finding import Finding, Rejected, flag, names_evidence
from tracer.detect.guest_text import GuestText
from tracer.detect.paths import SCALARS
from tracer.detect.plan import StackPath, StepSite
from tracer.detect.source import Source
from tracer.detect.stack_audit import StackAudit
from tracer.profiler import own_name

FRAME = "frame"
_LEAST_FITTING = 0.7
_LONGEST_CALL = 100
"""A call returns at most this far after its own place, in bytes, instructions or line numbers."""


class Row(NamedTuple):
    """The state before one step. Paths that start with `frame` are on the stack's top."""

    depth: int
    top: object
    on_top: dict[str, Any]
    in_scope: dict[str, Any]


class Path(NamedTuple):
    text: str
    is_on_top: bool

    def at(self, row: Row) -> Any:
        return (row.on_top if self.is_on_top else row.in_scope).get(self.text)

    @property
    def holder(self) -> str:
        """This is the path without its last step. A plain variable has none."""
        return self.text[: max(self.text.rfind("."), self.text.rfind("["), 0)]

    def __str__(self) -> str:
        return self.text.removeprefix(FRAME).removeprefix(".") if self.is_on_top else self.text


class StackFinding(NamedTuple):
    flags: list[str]
    evidence: list[str]
    audit: Callable[[], StackAudit]
    """Making it reads all the VM's source, so only the best finding does."""
    site: StepSite
    steps: int
    calls: int
    quality: tuple[bool, ...]


class StackJudge:
    def __init__(self, rows: list[Row], paths: list[Path], text: GuestText) -> None:
        self._rows, self._paths, self._text = rows, paths, text
        self._pushes: list[tuple[Row, Row]] = []
        self._returns: list[tuple[Row, Row, Row]] = []
        """These are the rows before a push, after it, and after its pop."""
        self._level: list[tuple[Row, Row]] = []
        self._callers: list[int] = []
        """For each push, this is the number of the push that was open then."""
        open_pushes: list[int] = []
        for before, after in pairwise(rows):
            if after.depth == before.depth:
                self._level.append((before, after))
            elif after.depth > before.depth:
                self._callers.append(open_pushes[-1] if open_pushes else -1)
                open_pushes.append(len(self._pushes))
                self._pushes.append((before, after))
            while open_pushes and self._pushes[open_pushes[-1]][1].depth > after.depth:
                push = self._pushes[open_pushes.pop()]
                if after.depth == before.depth - 1 == push[0].depth:
                    self._returns.append((*push, after))
        self._some_level = self._level[:: len(self._level) // 2000 + 1]

    def finding(self, site: StepSite, stack: StackPath, source: Source) -> StackFinding:
        calls, steps = len(self._pushes), len(self._rows)
        moved = sum(differ(call.top, back.top) for call, _, back in self._returns)
        if moved >= 0.1 * len(self._returns):
            raise Rejected("it does not come back to where it was")
        leaps = sum(after.depth > before.depth + 1 for before, after in self._pushes)
        if 2 * calls > steps or leaps > 0.05 * calls:
            raise Rejected("it grows too fast for a call stack")
        scores = [(self._counter_score(path), path) for path in self._paths]
        score, counter = max(
            scores,
            key=lambda pair: pair[0],
            default=((0.0, 0, False), Path("", False)),
        )
        if not score[0]:
            raise Rejected("no program counter jumps at its pushes and comes back at its pops")
        if counter.is_on_top and not stack.parent and stack.frames.endswith("]"):
            self._check_slice(counter)
        routine = self._routine(counter)
        name: Callable[[Row], str] = (lambda row: _name(routine.at(row))) if routine else str
        target = site.target._replace(place=site.target.place or None)
        shares_frames = routine and routine.is_on_top and stack.frames.startswith("self.")
        targets = [target, *(site.twins if shares_frames else ())]
        flags = [part for each in targets for part in flag("--stack", each, stack.frames)]
        flags += ["--parent", stack.parent] if stack.parent else []
        evidence = [
            f"{target} ran {steps:,} steps, in which {stack.frames} grew {calls:,} times",
            f"{counter} jumped at each call, and {score[0]:.0%} of the returns came back to it",
        ]
        if routine is None:
            self._check_addresses(counter, score[0])
            evidence.append("routines are named by where they start; run takes --symbols for names")
            flags += "--entry", str(counter)
        else:
            evidence.append(names_evidence((name(row) for _, row in self._pushes), self._text))
            flags += "--routine" if routine.is_on_top else "--entry", str(routine)
        lines = self._lines(counter, name) if routine else None
        if not (self._is_written(counter) or (lines and lines[2] == counter)):
            raise Rejected(f"{counter} is no program counter, nor a line of the guest")
        if lines:
            share, file, line = lines
            key = self._tolerant(line)
            flags += ["--position", key] if line.is_on_top else flag("--locate", target, key)
            flags += "--file", file
            evidence.append(f"{share:.0%} of the calls' lines in {file} have the callee's name")
        if counter.is_on_top and (start := self._start(counter, name)) is not None:
            flags += "--resumed", f"{counter} > {start}"
        is_current = "." in stack.frames  # A local that holds the top frame may lag by a step.
        quality = bool(routine), is_current, bool(lines), counter.is_on_top, not target.place
        counters = [path.text for (fitting, *_), path in scores if fitting]
        frame_type = type(self._pushes[-1][1].top).__name__
        audit = partial(StackAudit, source, targets, stack.frames, counters, frame_type)
        return StackFinding(flags, evidence, audit, site, steps, calls, quality)

    def _tolerant(self, line: Path) -> str:
        """Returns a key that gives None for an instruction that has no line."""
        rows = (row for row in self._rows[1:] if row.depth)
        if "[" in line.text or all(line.text in (row.on_top | row.in_scope) for row in rows):
            return str(line)
        key, *fields = line.text.split(".")
        for field in fields:
            key = f'getattr({key}, "{field}", None)'
        return key

    def _counter_score(self, path: Path) -> tuple[float, int, bool]:
        """Returns the share of returns that fit it, and how many values it has."""
        moves = [(path.at(before), path.at(after)) for before, after in self._some_level]
        if not all(type(a) is type(b) is int or a is None or b is None for a, b in moves):
            return 0, 0, False
        strides = [b - a for a, b in moves if a is not None and b is not None and a != b]
        forward = sum(0 < stride <= _LONGEST_CALL for stride in strides)
        if not strides or forward < 0.6 * len(strides) or 4 * len(strides) < len(moves):
            return 0, 0, False
        trips = [tuple(map(path.at, rows)) for rows in self._returns]
        trips = [trip for trip in trips if all(type(value) is int for value in trip)]
        fitting = sum(
            0 < back - call <= _LONGEST_CALL and not call < entry <= back
            for call, entry, back in trips
        )
        if fitting < _LEAST_FITTING * len(trips) or not trips:
            return 0, 0, False
        may_be_line = "line" in path.text.removeprefix(path.holder).lower()
        if not ((may_be_line or self._is_written(path)) and self._falls_through(path)):
            return 0, 0, False
        values = len({value for move in moves for value in move})
        return round(fitting / len(trips), 2), values, path.is_on_top

    def _is_written(self, path: Path) -> bool:
        """A program counter changes in its holder. A node's column changes only with the node.

        So does its line, which serves only if the calls' lines have their callees' names.
        """
        if not path.holder:
            return True
        holder = Path(path.holder, path.is_on_top)
        moves = [(a, b) for a, b in self._some_level if path.at(a) != path.at(b)]
        return 2 * sum(holder.at(a) is holder.at(b) for a, b in moves) > len(moves)

    def _falls_through(self, path: Path) -> bool:
        """Most instructions are followed by the nearest one that runs in their call. A column is
        not, as the other lines have their nodes in between."""
        moves = defaultdict[int, set[tuple[int, int]]](set)
        calls = [0]
        for number, (before, after) in enumerate(pairwise(self._rows), 1):
            if after.depth > before.depth:
                calls.append(number)
            elif after.depth < before.depth:
                del calls[max(1, len(calls) + after.depth - before.depth) :]
            elif type(a := path.at(before)) is type(b := path.at(after)) is int and a < b:
                moves[calls[-1]].add((a, b))
        forward, skipping = set[tuple[int, int]](), set[tuple[int, int]]()
        for pairs in moves.values():
            forward |= pairs
            skipping |= pairs.difference(pairwise(sorted({n for pair in pairs for n in pair})))
        return len(skipping) <= len(forward) / 3

    def _check_slice(self, counter: Path) -> None:
        if any(counter.at(row) is None for row in self._rows if row.depth):
            raise Rejected("it has slots that are not in use")

    def _routine(self, counter: Path) -> Path | None:
        """Returns the path that best tells the running routine by its name."""
        ranked = []
        for path in self._paths:
            values = [path.at(after) for _, after in self._pushes]
            distinct = {id(value): value for value in values}.values()
            if not all(isinstance(v, str) or not isinstance(v, SCALARS) for v in distinct):
                continue
            names = {_name(value) for value in distinct}
            with suppress(Rejected):
                names_evidence(names, self._text)
                if self._holds_while_running(path, counter):
                    is_object = not isinstance(values[0], str)
                    rank = len(names), path.is_on_top, is_object, -len(distinct), -len(path.text)
                    ranked.append((rank, path))
        return max(ranked)[1] if ranked else None

    def _holds_while_running(self, path: Path, counter: Path) -> bool:
        unrestored = sum(differ(path.at(call), path.at(back)) for call, _, back in self._returns)
        if unrestored > 0.05 * len(self._returns):
            return False
        # Only a routine that is on the frame is seen to change in a tail call.
        level = self._some_level if path.is_on_top else self._level
        changes = sum(differ(path.at(a), path.at(b)) for a, b in level)
        if changes > (len(level) / 4 if path.is_on_top else 0):
            return False
        if path.is_on_top and counter.is_on_top:
            return True
        names = [_name(path.at(after)) for _, after in self._pushes]
        entries = {
            (name, counter.at(row)) for name, (_, row) in zip(names, self._pushes, strict=True)
        }
        if len(entries) > 1.2 * len(set(names)):
            return False
        if not path.is_on_top:
            return any(differ(path.at(before), path.at(after)) for before, after in self._pushes)
        # A frame may hold the caller's saved state. Then all pushes by one call have one name.
        callees = defaultdict(set)
        for caller, name in zip(self._callers, names, strict=True):
            callees[caller].add(name)
        return any(len(each) > 1 for each in callees.values())

    def _check_addresses(self, counter: Path, fitting: float) -> None:
        """An entry names a routine only if all routines are in one address space."""
        if counter.is_on_top:
            raise Rejected("its frames do not tell their routines")
        trips = (tuple(map(counter.at, rows)) for rows in self._returns)
        falls_through = any(None not in trip and trip[0] < trip[1] <= trip[2] for trip in trips)
        changes = any(type(a.top) is int and a.top != b.top for a, b in self._level)
        if fitting < 0.98 or falls_through or changes:
            raise Rejected("some of its items are not return addresses")
        least = min(row.depth for row in self._rows)
        outer = {counter.at(row) for row in self._rows if row.depth == least}
        inner = {counter.at(row) for row in self._rows if row.depth > least}
        entries = {counter.at(row) for _, row in self._pushes}
        if len(outer & inner) > 0.2 * len(outer) or (len(entries) == 1 and entries <= {0, 1}):
            raise Rejected(f"its frames do not tell their routines, and neither does {counter}")

    def _start(self, counter: Path, name: Callable[[Row], str]) -> int | None:
        """Returns the offset at which all routines start, if each has its own code.

        A frame that appears at a later offset is then a coroutine's, which has run before.
        """
        starts = defaultdict(set)
        for _, row in self._pushes:
            starts[name(row)].add(counter.at(row))
        common = set.intersection(*starts.values()) & {0, -1}
        return max(common) if common and len(starts) > 1 else None

    def _lines(self, counter: Path, name: Callable[[Row], str]) -> tuple[float, str, Path] | None:
        rows = [row for row in self._rows if row.depth]
        has_advanced = min(counter.at(row) or 0 for _, row in self._pushes) > 0
        found = []
        for path in (path for path in self._paths if "line" in path.text.lower()):
            shifts: list[int | None] = [None]
            if path.is_on_top == counter.is_on_top:
                shifts += (1, 0) if has_advanced and counter.is_on_top else (0, 1)
            for shift in shifts:

                def line(row: Row, path: Path = path, shift: int | None = shift) -> Any:
                    return path.at(row) if shift is None else path.at(row)[counter.at(row) - shift]

                with suppress(TypeError, LookupError):
                    lines = {line(row) for row in rows} - {0, None}
                    calls = {(line(a), name(b)) for a, b in self._pushes if a.depth}
                    calls = {call for call in calls if call[0]}
                    if all(type(n) is int for n in lines) and (
                        fit := self._text.file_of(lines, calls)
                    ):
                        index = "" if shift is None else f"[{counter}{' - 1' * shift}]"
                        found.append((*fit, Path(path.text + index, path.is_on_top)))
        return max(found, key=lambda each: (each[0], each[2].is_on_top), default=None)


def best(findings: list[StackFinding]) -> Finding | None:
    """Prefers a step that misses no call and no instruction. Any loop may call a step function."""
    if not findings:
        return None
    named = [each for each in findings if each.quality[0]] or findings
    calls = max(each.calls for each in named)
    whole = [each for each in named if each.calls >= 0.98 * calls]
    share = max(each.site.share for each in whole)
    main = max(whole, key=lambda each: (each.site.share > 0.9 * share, each.steps))
    steps = [each for each in whole if 0.9 < each.steps / main.steps < 1.5]
    chosen = max(steps, key=lambda each: (each.quality, each.site.share))
    runners = [each.site.target for each in whole]
    return Finding(chosen.flags, chosen.evidence, runners, chosen.audit())


def _name(routine: object) -> str:
    return routine if isinstance(routine, str) else own_name(routine) or ""


def differ(a: object, b: object) -> bool:
    return a is not b and not (isinstance(a, str | int) and type(a) is type(b) and a == b)
