"""Reading a long timeline: one video frame of it, and all of it after a crash."""

import tempfile
from pathlib import Path

import formats
import tracer
from benchmarks.harness import best_times, row

FRAMES, CALLS_A_FRAME = 1000, 2000


def record(path):
    clock = tracer.CycleClock(10**6)
    with tracer.Profiler(clock, capture=path) as profiler:
        for _ in range(FRAMES):
            for _ in range(CALLS_A_FRAME):
                with profiler.zone("routine"):
                    clock.advance(5)
            profiler.vsync()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sealed, cut = Path(folder, "sealed.guestprof"), Path(folder, "cut.guestprof")
        record(sealed)
        cut.write_bytes(sealed.read_bytes()[:-1])
        assert formats.load(cut).notices == {"capture_cut_short": 1}
        snapshot = formats.load(sealed)
        jobs = {
            "load it": lambda: formats.load(sealed),
            "load it cut short": lambda: formats.load(cut),
            "pick one video frame": lambda: formats.video_range(snapshot, FRAMES // 2),
        }
        for what, seconds in best_times(jobs, rounds=3).items():
            row(f"a capture of {FRAMES * CALLS_A_FRAME:,} calls: seconds to {what}", seconds)
