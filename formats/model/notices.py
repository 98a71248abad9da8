"""What each key of `Snapshot.notices` counts. The keys are stable; docs/limits.md lists them."""

import re
from collections.abc import Mapping

MEANINGS = {
    # Recording
    "run_failed": "run[s] did not end well, so [its|their] figures may be incomplete",
    "depth_folded": "call[s] past max_depth [was|were] folded into <deeper>",
    "nodes_folded": "[call on a new path|calls on new paths] past max_nodes [was|were] folded into"
    " <other>",
    "clock_stepped_back": "time[s] the clock stepped back, which charged nothing",
    "clock_failed": "time[s] the clock's read() failed, and its last value stood",
    "name_failed": "call[s] went to <unknown> because a key or name callback failed",
    "frames_left_open": "call[s] [was|were] closed because the call or thread around [it|them]"
    " ended",
    "calls_lost": "call[s] [was|were] not recorded for lack of memory or stack",
    "key_failed": "time[s] a key path or function for frames, sites or `resumed` failed",
    "own_errors": "event[s] [was|were] not recorded in full, as guestprof itself failed or ran out"
    " of memory or stack",
    "exits_ignored": "exit[s] [was|were] ignored, as the open frame was a decorated call's, a"
    " zone's or a GuestStack's",
    "frames_seen_again": "call[s] [was|were] of a VM's frame objects that had run before; if they"
    " are coroutines, give `resumed` or `position`",
    "sites_folded": "[hit or call|hits and calls] of sites past the cap went to [its|their]"
    " routine's empty site",
    "sites_outside": "[hit of a site was|hits of sites were] skipped, as no call was open",
    "counts_too_large": "count[s] [was|were] skipped, as [its|their] counter would have passed"
    " 2**62",
    "inlined_folded": "tree[s] [was|were] too deep or too large for all inlined functions, and the"
    " rest count as their callers",
    # Timeline and capture
    "timeline_dropped": "event[s] [was|were] dropped from the timeline; the call tree has"
    " [it|them]",
    "markers_dropped": "marker[s] [was|were] dropped, as the timeline was off or full",
    "video_frames_dropped": "of the oldest video frames [was|were] dropped",
    "capture_failed": "capture[s] stopped because [its|their] file[s] could not be written",
    "capture_busy": "capture[s] [was|were] not written, as another profiler has [its|their]"
    " file[s]",
    "capture_cut_short": "capture[s] [was|were] cut short, and [holds|hold] what was written until"
    " then",
    # Guest CPUs
    "unmatched_returns": "return[s] matched no call and [was|were] taken as [a jump|jumps]",
    "frames_unwound": "call[s] [was|were] closed without a return of [its|their] own",
    "unmatched_interrupt_ends": "interrupt return[s] came outside any interrupt",
    "interrupts_abandoned": "interrupt[s] never returned",
    "unexplained_jumps": "jump[s] came from no instruction, as when an interrupt is not reported",
    "tasks_guessed": "return[s] from an interrupt fitted several tasks, and no stack told which",
    "calls_unfollowed": "run[s] [has|have] flat figures, in which no routine has a caller",
    "exec_unfollowed": "process[es] called exec, and QEMU did not run the new program",
    "stack_unseen": "block[s] set the stack pointer to a value that QEMU did not show, so a stack's"
    " peak may be low",
    "symbols_unmatched": "address[es] ran, and the symbols [do not name it|name none of them]; if"
    " the program was loaded elsewhere, as a PIE is, give Symbols.load an offset=, or --offset",
    "banks_unknown": "address[es] ran with no bank, though the symbols have several; use map_bank",
    "device_accesses": "[access went to a device that is|accesses went to devices that are] not"
    " there; each read gave 0",
    "bad_events": "guest event[s] had bad arguments and [was|were] skipped",
    # Samplers
    "samples_missed": "sample[s] [was|were] due but not taken",
    "samples_dropped": "of the missed samples found the buffer full, and [its|their] time is lost",
    "samples_overwritten": "of the oldest samples [was|were] overwritten",
    "probe_failed": "sample[s] [is|are] blank because the probe failed",
    "values_truncated": "sample[s] had a value too wide to store, and kept its low bits",
    "samples_biased": "sample[s] [was|were] taken only where Python switches threads, so [it"
    " is|they are] biased towards function entries and loop ends",
    "samples_torn": "sample[s] [was|were] read while [its|their] thread ran, as it does not take"
    " SIGURG, and may mix two stacks",
    "children_unrecorded": "child process[es] ran unrecorded; `run --subprocesses` records"
    " [it|them]",
    "children_cut_short": "child process[es] [was|were] killed or still running, and [its|their]"
    " last moments are missing",
    "stacks_cut": "sampled stack[s] [was|were] too deep, and [ends|end] in <deeper>",
    "stacks_folded": "sample[s] went to <other> because there were too many distinct stacks",
    "callers_dropped": "sample[s] lost [its|their] raw caller because there were too many distinct"
    " ones",
    # Readers and views
    "callees_left_out": "call path[s] [has|have] time in callees that the file left out",
    "frames_pruned": "call path[s] under the threshold [was|were] folded into <other>",
    "helpers_folded": "call path[s] [was|were] folded into [its|their] caller[s]",
    "recursion_folded": "recursive call path[s] [was|were] folded into [its|their] outermost call",
    "sites_left_out": "routine[s] [has|have] no figures for lines or instructions, as this view"
    " cannot keep them",
    "threads_left_out": "thread[s] [is|are] left out of this view",
    "calls_and_samples_mixed": "sampled profile[s] [was|were] merged with traced ones, so counts"
    " add samples to calls",
    "callers_folded": "chain[s] of callers [was too long or one too many, and ends|were too long or"
    " too many, and end] in <deeper>",
}
"""Each follows its count. In brackets is `[for one|for many]`, or only the ending for many."""

_CHOICE = re.compile(r"\[(?:([^]|]*)\|)?([^]|]*)\]")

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
    meaning = _CHOICE.sub(r"\1" if count == 1 else r"\2", MEANINGS[key]) if key in MEANINGS else key
    return f"{count:,} {meaning}" + (f" (first: {example})" if example else "")
