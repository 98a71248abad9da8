"""Tells whether the functions that `run` was given have made a useful profile."""

from formats import Snapshot
from formats.model import UNKNOWN, recorded_share
from tracer.engine.keys import DISPATCH, FOLLOW, LOCATE
from tracer.runner.children import Settings

_LITTLE = 0.25
_NO_ROUTINE = {UNKNOWN.method, "<top level>"}


def error_in(recorded: Snapshot, settings: Settings) -> str | None:
    """Returns why the profile says nothing of the guest, or None."""
    names = ", ".join(dict.fromkeys(map(str, settings.targets)))
    trees, examples = recorded.threads, recorded.notice_examples
    has_routines = any(at.method not in _NO_ROUTINE for tree in trees for at in tree.locations)
    has_lines = any(row.site.line is not None for tree in trees for row in tree.sites)
    wants_lines = settings.stack.position or any(t.kind == LOCATE for t in settings.targets)
    for notice in "name_failed", "key_failed":
        if notice in recorded.notices and (
            not (has_routines or has_lines)
            or (notice == "key_failed" and wants_lines and not has_lines)
        ):
            return (
                f"{names}: the key failed at every call: {examples.get(notice, 'no cause known')}"
            )
    if not any(tree.depths for tree in trees):
        return f"{names}: never called, so nothing was recorded; a subclass may override it"
    return None


def warning_about(snapshot: Snapshot, settings: Settings) -> str | None:
    """Returns why the profile's times may mislead, or None."""
    kinds, recorded = {target.kind for target in settings.targets}, recorded_share(snapshot)
    if DISPATCH not in kinds or FOLLOW in kinds or snapshot.sampled or recorded is None:
        return None
    # A handful of calls in a short run is small beside Python's own start, in any VM.
    calls = sum(sum(tree.calls) for tree in snapshot.threads)
    if recorded >= _LITTLE or (calls < 20 and (snapshot.duration or 0) <= 0.5e9):
        return None
    return (
        f"the recorded calls cover only {recorded:.1%} of the run. If the rest was not start-up,"
        " the VM may run its guest in a flat loop, where the call function only pushes a frame."
        " Then the counts are right but the times are not: use --stack on the function that runs"
        " one instruction."
    )
