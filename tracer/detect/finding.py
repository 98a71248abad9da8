"""What a trial reports."""

from collections.abc import Iterable
from typing import NamedTuple

from tracer.detect.audit import Audit
from tracer.detect.guest_text import GuestText
from tracer.runner import Target


class Finding(NamedTuple):
    """Flags that passed the check, and why."""

    flags: list[str]
    evidence: list[str]
    runners: list[Target]
    """The guest runs inside these."""
    audit: Audit


class Verdict(NamedTuple):
    finding: Finding | None
    notes: list[str]
    """They say what was seen, and why each candidate failed."""


class Rejected(Exception):
    """Says why a candidate cannot give the guest's tree."""


def flag(name: str, target: Target, key: str | None = None) -> list[str]:
    return [name, f"{target}={key or target.key}"]


def names_evidence(names: Iterable[str], text: GuestText) -> str:
    """Raises Rejected unless most of the names are the guest's."""
    distinct = list(dict.fromkeys(names))
    named = [name for name in distinct if not name.startswith("<") and name]
    known = [name for name in named if text.has(name)]
    if not known or 2 * len(known) < len(named):
        raise Rejected("its names are not words of the guest")
    shown = ", ".join(known[:5]) + (", ..." if known[5:] else "")
    return f"{len(known)} of {len(distinct)} routines' names are words of the guest: {shown}"
