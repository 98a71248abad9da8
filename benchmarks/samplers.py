"""What the samplers cost, and how many of their samples they take."""

from statistics import median

from benchmarks.harness import best_times, row
from formats import hot_spots
from tests.workloads import SPIN, MachineCode, heavy, light, looping_6502, split_time
from tracer import CycleRing, GuestState, NativeSampler, StackSampler


def slowdown(plain, sampled, pairs=41):
    """The median of paired runs. The best sampled run would be the one with the fewest samples."""
    times = [best_times({"plain": plain, "sampled": sampled}, rounds=1) for _ in range(pairs)]
    return median(pair["sampled"] / pair["plain"] for pair in times)


def slowdown_under(sampler, work):
    def sampled():
        with sampler:
            work()

    return slowdown(work, sampled)


def cycle_ring():
    mpu = looping_6502()
    ring = CycleRing(lambda: GuestState(fn=mpu.pc), period=4096)

    def plain():
        for _ in range(20_000):
            mpu.step()

    def sampled():
        ring.rearm()
        for _ in range(20_000):
            mpu.step()
            ring.advance(mpu.processorCycles)

    cost = slowdown(plain, sampled, pairs=201)
    row("CycleRing at every py65 instruction, times untraced", cost, at_most=1.10)


def stack_sampler():
    with StackSampler(rate=1000) as sampler:
        truth = split_time(heavy, light, count=100_000, seconds=3)
    overview = sampler.overview()
    taken = 100 * overview.taken / overview.due
    row("StackSampler at 1,000 Hz, % of samples taken from a busy thread", taken, at_least=90)
    spent = {spot.location.method: spot.self_time for spot in hot_spots(sampler.snapshot())}
    error = 100 * abs(spent["heavy"] / (spent["heavy"] + spent["light"]) - truth)
    row("StackSampler, points off a 75/25 split", error, at_most=3)
    with StackSampler(rate=10_000) as sampler:
        split_time(heavy, light, count=100_000, seconds=1)
    row("StackSampler asked for 10,000 Hz, samples a second", sampler.overview().rate)


def native_sampler():
    first, second = MachineCode(SPIN), MachineCode(SPIN)
    sampler = NativeSampler(period_us=1000, clock="wall")
    sampler.add_block(first.start, first.size, "heavy")
    sampler.add_block(second.start, second.size, "light")
    with sampler:
        truth = split_time(first, second, count=5_000_000, seconds=3)
    report = sampler.report()
    error = 100 * abs(report.blocks[0].share / report.jit - truth)
    row("NativeSampler, points off a 75/25 split", error, at_most=3)
    cost = slowdown_under(sampler, lambda: first(200_000_000))
    row("NativeSampler at 1 ms, times unsampled", cost, at_most=1.05)
    for period_us, clock in ((1000, "wall"), (50, "wall"), (50, "cpu")):
        with NativeSampler(period_us, clock) as sampler:
            split_time(first, second, count=5_000_000, seconds=1)
        what = f"NativeSampler at {period_us:,} us on the {clock} clock, samples a second"
        row(what, sampler.overview().rate)


if __name__ == "__main__":
    cycle_ring()
    stack_sampler()
    if NativeSampler.supported():
        native_sampler()
