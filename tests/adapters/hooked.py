"""What unicorn's own hooks and addr2line say of a program, beside what its profile says."""

import subprocess
from collections import Counter, defaultdict
from itertools import pairwise

import unicorn

import formats
from tests.adapters.bare_machine import EXIT, BareMachine
from tests.adapters.generated import functions, trace
from tests.support import tool


def inlined_chains(path, addresses):
    """Returns the functions at each address by addr2line, the outermost first."""
    command = [tool("llvm-addr2line", "llvm"), "-a", "-f", "-i", "-e", path]
    text = "\n".join(map(hex, addresses))
    lines = iter(subprocess.check_output(command, input=text, text=True).splitlines())
    chains = {}
    for line in lines:
        if line.startswith("0x"):
            chain = chains[int(line, 16)] = []
        else:
            chain.insert(0, line)
            next(lines)
    return chains


def accesses(target, path):
    """Returns the reads and the writes at each address."""
    machine = BareMachine(target, path)
    found, here = {"reads": Counter(), "writes": Counter()}, [0]

    def on_access(uc, kind, *_):
        found["writes" if kind == unicorn.UC_MEM_WRITE else "reads"][here[0]] += 1

    machine.uc.hook_add(unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, on_access)
    machine.uc.hook_add(unicorn.UC_HOOK_CODE, lambda uc, address, *_: here.__setitem__(0, address))
    machine.prepare()
    machine.uc.emu_start(machine.entry, EXIT)
    return found


def span_lengths(steps, first, last):
    lengths, begun = [], None
    for time, (address, *_) in enumerate(steps):
        if address == last and begun is not None:
            lengths.append(time - begun)
            begun = None
        if address == first and begun is None:
            begun = time
    return lengths


def differences(target, path, profile):
    """`profile(spans)` runs the program, with sites and with memory counted."""
    steps = trace(target, path)
    runs = Counter(address for address, *_ in steps)
    chains, starts = inlined_chains(path, runs), functions(path)
    hot = [address for address, _ in runs.most_common()]
    pairs = [(hot[0], hot[len(hot) // 2]), (hot[len(hot) // 3],) * 2, (hot[-1], hot[0])]
    snapshot = profile([f"{a:#x}:{b:#x}" for a, b in dict.fromkeys(pairs)])
    (tree,) = snapshot.threads
    times, calls, lines = Counter(), Counter(), Counter()
    expected_times, expected_calls = Counter(), Counter()
    for address, count in runs.items():
        expected_times[tuple(chains[address][1:])] += count
    for (before, size, *_), (address, *_) in pairwise(steps):
        if address in starts and address != before + size and chains[before][1:]:
            same = chains[before][0] == chains[address][0]  # It may be a loop to the first address.
            expected_calls[tuple(chains[before][1:]), address] += not same
    paths = {-1: ()}
    for row, (frame, parent) in enumerate(zip(tree.walk(), tree.parents, strict=True)):
        paths[row] = (*paths[parent], frame.location.method) if frame.inlined else ()
        times[paths[row]] += frame.self_time
        if paths[parent] and (paths[parent], frame.location.address) in +expected_calls:
            calls[paths[parent], frame.location.address] += frame.calls
    for (row, site), time in tree.extras.line_times.items():
        lines[tree.locations[row], site.line] += time
    expected_lines = Counter()
    for row in formats.hot_lines(snapshot):
        expected_lines[row.location, row.line] += row.self_time
    spans = [span_lengths(steps, *pair) for pair in dict.fromkeys(pairs)]
    counted = defaultdict(Counter)
    for name, rows in formats.fold_inlined(snapshot).threads[0].counter_sites.items():
        for row in (row for row in rows if row.callee is None):
            counted[name][row.site.address] += row.time
    lowest = min(steps, key=lambda step: step[3])
    (peak,) = formats.stack_peaks(snapshot)
    compared = {
        "times": (+times, expected_times),
        "calls": (+calls, +expected_calls),
        "lines": (lines, +expected_lines),
        "stack": (peak.bytes, steps[0][3] - lowest[3]),
        "spans": (
            [span[1:] for span in snapshot.spans],
            [(len(s), sum(s), min(s, default=None), max(s, default=None)) for s in spans],
        ),
        "memory": (counted, {n: c for n, c in accesses(target, path).items() if c}),
        "sites": ([row for row in formats.sites(snapshot) if row.self_time < 0], []),
    }
    return {name: pair for name, pair in compared.items() if pair[0] != pair[1]}
