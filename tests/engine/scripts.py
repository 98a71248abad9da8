"""Plays scripts on a profiler. A script is a list of (step in time, (verb, arguments))."""

import attrs

import formats
import tracer

SYMBOLS = {0x100: ("f", 16), 0x200: ("g", 16), 0x300: ("h", 16)}
THREAD_HOOKS = ("enter", "exit", "sleep", "wake", "at", "tail_call", "reenter", "unwind")


def play_hooks(script, clock="guest", **options):
    """Returns each snapshot that the script takes and a last one, and the steps that raised."""
    elapsed = now = 0
    wall, bits = clock == "wall", 5 if clock == "wrapping" else None
    profiler = tracer.Profiler(
        "wall" if wall else tracer.CycleClock(50, lambda: now, bits), **options
    )
    threads = [profiler, profiler.measure_thread("one"), profiler.measure_thread("two")]
    generators, snapshots, refused = [], [], []

    @profiler.dispatch("name")
    def decorated(name, verb):
        getattr(profiler, verb)(*["inner"] * (verb == "enter"), now)

    located = profiler.locate("name")(decorated.__wrapped__)

    @profiler.trace
    def generator():
        profiler.at(2)
        yield
        with profiler.zone("zone"):
            yield
            yield

    for number, (step, (verb, *arguments)) in enumerate(script):
        elapsed += step
        now = elapsed % (1 << bits) if bits else elapsed
        try:
            match verb, arguments:
                case _, [thread, *rest] if verb in THREAD_HOOKS:
                    getattr(threads[thread], verb)(*rest, now)
                case "switch_to", [thread]:
                    profiler.switch_to(threads[thread] if thread else None, now)
                case "decorated" | "located" | "generator" | "resume" | "vsync", _ if wall:
                    pass  # These would read the real clock.
                case "decorated", _:
                    decorated(*arguments)
                case "located", _:
                    located(*arguments)
                case "generator", _:
                    generators.append(generator())
                case "resume", [which]:
                    next(generators[which % len(generators)] if generators else iter(()), None)
                case "mark", _:
                    profiler.mark("marker", now)
                case "snapshot", _:
                    snapshots.append(profiler.snapshot(now))
                case _:
                    getattr(profiler, verb)(now)
        except tracer.TraceError:
            refused.append(number)
    snapshots.append(profiler.snapshot(now))
    if capture := options.get("capture"):
        profiler.stop(now)
        profiler.close()
        snapshots.append(formats.load(capture))
        assert snapshots[-1].threads == snapshots[-2].threads
    return [attrs.evolve(each, started_ms=0) for each in snapshots], refused


def play_guest(script, symbols, sp_bits, banked):
    """Returns the snapshot, and the time at its end."""
    now = 0
    profiler = tracer.Profiler(tracer.CycleClock(50), timeline=True)
    bank_of = (lambda _: now // 16 % 2) if banked else None
    cpu = tracer.GuestCpu(
        profiler, symbols=SYMBOLS if symbols else None, sp_bits=sp_bits, bank_of=bank_of
    )
    for step, (verb, *arguments) in script:
        now += step
        if verb == "vsync":
            profiler.vsync(now)
        else:
            getattr(cpu, verb)(*arguments[:2], now, *arguments[2:])
    return attrs.evolve(profiler.snapshot(now), started_ms=0), now


def outline(snapshot):
    """What fixtures/agreed.jsonl.gz stores of a snapshot, as JSON has it."""
    timeline, video = snapshot.timeline, snapshot.video_frames
    return {
        "frames": [
            [tree.name, f.location.method, f.depth, f.calls, f.self_time, f.self_cpu_time]
            for tree in snapshot.threads
            for f in tree.walk()
        ],
        "sites": [
            [row.location.method, row.site.line, row.callee and row.callee.method, *row[3:]]
            for tree in snapshot.threads
            for row in tree.sites
        ],
        "slices": timeline and [list(piece) for piece in timeline.slices()],
        "markers": timeline and [list(marker) for marker in timeline.markers],
        "video": video and [list(video.starts), list(video.ends), list(video.idle)],
        "notices": dict(snapshot.notices),
    }
