"""What each key of `Snapshot.notices` counts. The keys are stable; docs/limits.md lists them."""

from collections.abc import Mapping

MEANINGS = {
    # Recording
    "run_failed": "run did not end well, so its figures may be incomplete",
    "depth_folded": "calls past max_depth were folded into <deeper>",
    "nodes_folded": "calls on new paths past max_nodes were folded into <other>",
    "clock_stepped_back": "times the clock stepped back, which charged nothing",
    "clock_failed": "times the clock's read() failed, and its last value stood",
    "name_failed": "calls went to <unknown> because a key or name callback failed",
    "frames_left_open": "calls were closed because the call or thread around them ended",
    "calls_lost": "calls were not recorded for lack of memory or stack",
    "key_failed": "times a key path or function for frames, sites or `resumed` failed",
    "own_errors": "events were not recorded in full, as guestprof itself failed or ran out"
    " of memory or stack",
    "exits_ignored": "exits were ignored, as the open frame was a decorated call's, a zone's"
    " or a GuestStack's",
    "frames_seen_again": "calls were of a VM's frame objects that had run before; if they are"
    " coroutines, give `resumed` or `position`",
    "sites_folded": "hits and calls of sites past the cap went to their routine's empty site",
    "sites_outside": "hits of sites were skipped, as no call was open",
    "counts_too_large": "counts were skipped, as their counter would have passed 2**62",
    "inlined_folded": "tree was too deep or too large for all inlined functions, and the rest"
    " count as their callers",
    # Timeline and capture
    "timeline_dropped": "events were dropped from the timeline; the call tree has them",
    "markers_dropped": "markers were dropped, as the timeline was off or full",
    "video_frames_dropped": "of the oldest video frames were dropped",
    "capture_failed": "capture stopped because its file could not be written",
    "capture_busy": "capture was not written, as another profiler has its file",
    "capture_cut_short": "capture was cut short, and holds what was written until then",
    # Guest CPUs
    "unmatched_returns": "returns matched no call and were taken as jumps",
    "frames_unwound": "calls were closed without a return of their own",
    "unmatched_interrupt_ends": "interrupt returns came outside any interrupt",
    "interrupts_abandoned": "interrupts never returned",
    "unexplained_jumps": "jumps came from no instruction, as when an interrupt is not reported",
    "tasks_guessed": "returns from an interrupt fitted several tasks, and no stack told which",
    "calls_unfollowed": "run has flat figures, in which no routine has a caller",
    "exec_unfollowed": "processes called exec, and QEMU did not run the new program",
    "stack_unseen": "blocks set the stack pointer to a value that QEMU did not show, so a stack's"
    " peak may be low",
    "symbols_unmatched": "addresses ran, and the symbols name none of them; if the program was"
    " loaded elsewhere, as a PIE is, give Symbols.load an offset=, or --offset",
    "banks_unknown": "addresses ran with no bank, though the symbols have several; use map_bank",
    "device_accesses": "accesses went to devices that are not there; each read gave 0",
    "bad_events": "guest events had bad arguments and were skipped",
    # Samplers
    "samples_missed": "samples were due but not taken",
    "samples_dropped": "of the missed samples found the buffer full, and their time is lost",
    "samples_overwritten": "of the oldest samples were overwritten",
    "probe_failed": "samples are blank because the probe failed",
    "values_truncated": "samples had a value too wide to store, and kept its low bits",
    "samples_biased": "samples were taken only where Python switches threads, so they are biased"
    " towards function entries and loop ends",
    "samples_torn": "samples were read while their thread ran, as it does not take SIGURG, and"
    " may mix two stacks",
    "children_unrecorded": "child processes ran unrecorded; `run --subprocesses` records them",
    "children_cut_short": "child processes were killed or still running, and their last moments"
    " are missing",
    "stacks_cut": "sampled stacks were too deep, and end in <deeper>",
    "stacks_folded": "samples went to <other> because there were too many distinct stacks",
    "callers_dropped": "samples lost their raw caller because there were too many distinct ones",
    # Readers and views
    "callees_left_out": "call paths have time in callees that the file left out",
    "frames_pruned": "call paths under the threshold were folded into <other>",
    "helpers_folded": "call paths were folded into their callers",
    "recursion_folded": "recursive call paths were folded into their outermost call",
    "sites_left_out": "routines lost their sites, which would not be true of this view",
    "calls_and_samples_mixed": "sampled profiles were merged with traced ones, so counts add"
    " samples to calls",
    "callers_folded": "chains of callers were too long or too many, and end in <deeper>",
}


FAILURES = ("run_failed", "capture_cut_short", "children_cut_short")
"""With one of these, a profile lacks work that the guest should have done."""


def failure(notices: Mapping[str, int], examples: Mapping[str, str]) -> str | None:
    """Returns why a check must not pass the run that has these notices, or None."""
    key = next((key for key in FAILURES if notices.get(key)), None)
    if key == "run_failed":
        return f"the run did not end well: {examples.get(key, 'the cause is not known')}"
    if key == "capture_cut_short":
        return "the run was killed or is still going, so its capture is cut short"
    return key and describe(key, notices[key])


def describe(key: str, count: int, example: str | None = None) -> str:
    """One line for people. A key from a later release is shown as it is."""
    return f"{count:,} {MEANINGS.get(key, key)}" + (f" (first: {example})" if example else "")
