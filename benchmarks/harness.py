"""What every benchmark shares: interleaved timing, and rows that hold a figure against a target."""

import gc
import sys
import time
from collections.abc import Callable, Mapping


def best_times(jobs: Mapping[str, Callable[[], object]], rounds: int = 15) -> dict[str, float]:
    """The shortest of `rounds` runs of each job, in seconds. Jobs take turns, with GC off."""
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(rounds):
        gc.collect()
        gc.disable()
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            best[name] = min(best[name], time.perf_counter() - start)
        gc.enable()
    return best


def row(what: str, figure: float, *, at_most: float | None = None, at_least: float | None = None):
    """Prints one row of a Markdown table."""
    target = ""
    if at_most is not None:
        target = f"at most {at_most:g}" + ("" if figure <= at_most else ": MISSED")
    if at_least is not None:
        target = f"at least {at_least:g}" + ("" if figure >= at_least else ": MISSED")
    shown = f"{figure:,.0f}" if abs(figure) >= 100 else f"{figure:.3g}"
    print(f"| {what} | {shown} | {target} |")
    sys.stdout.flush()
