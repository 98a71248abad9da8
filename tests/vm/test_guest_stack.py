"""GuestStack makes the open frames match the guest's."""

import collections
import enum
import gc
import threading
import weakref

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

import formats
import tracer
from tests.support import figures, tree, trees
from tracer import GuestStack, Site


class Frame:
    def __init__(self, func, back=None, line=1):
        self.func, self.back, self.line, self.started = func, back, line, False


def lines(profiler):
    return {(s.location.method, s.site.line): s[2:] for s in formats.sites(profiler.snapshot())}


@pytest.mark.parametrize("sequence", [list, tuple, collections.deque])
def test_calls_returns_exceptions_and_tail_calls(profiler, sequence):
    stack, main, f = GuestStack(profiler, "func"), Frame("main"), Frame("f")
    stack.sync(sequence([main, f, Frame("g")]), 0)
    stack.sync(sequence([main, f, Frame("g")]), 1)  # Another object is another call,
    stack.sync(sequence([main, f]), 3)
    f.func = "h"  # and so is another key.
    stack.sync(sequence([main, f, Frame("g")]), 6)
    stack.sync(sequence([main]), 10)
    stack.sync((), 15)
    assert tree(profiler, 99) == {
        "main": (1, 15, 5),
        "main>f": (1, 6, 3),
        "main>f>g": (2, 3, 3),
        "main>h": (1, 4, 0),
        "main>h>g": (1, 4, 4),
    }


class Interpreter:
    """It has x-python's shape: linked frames, and a host call each time that one is resumed."""

    frame = None

    def eval_frame(self, frame):
        frame.back, self.frame = self.frame, frame
        for line, callee in frame.steps:
            frame.line = line
            self.step()
            frame.started = True
            if callee == "yield":
                break
            self.eval_frame(callee)
        self.frame = frame.back

    def step(self): ...


def program(name, *steps):
    frame = Frame(name, line=0)
    frame.steps = enumerate(steps, 1)
    return frame


@pytest.mark.parametrize("evidence", [{"resumed": "started"}, {"position": "line"}, {}])
def test_a_generator_is_one_call_under_whoever_resumes_it(clock, profiler, evidence):
    vm = Interpreter()
    stack = GuestStack(profiler, "func", parent="back", **evidence)
    vm.step = stack.follow(lambda: vm.frame)(lambda: clock.advance(1))
    producer = program("producer", *["yield"] * 3)
    vm.eval_frame(program("main", program("a", producer, producer), program("b", producer)))
    found, again = tree(profiler), 0 if evidence else 1
    assert found["main>a>producer"] == (1 + again, 2, 2) and found["main>b>producer"] == (
        again,
        1,
        1,
    )
    assert profiler.snapshot().notices == ({} if evidence else {"frames_seen_again": 2})


def test_a_frame_that_is_used_again_from_its_start_is_a_new_call(profiler):
    stack, pooled = GuestStack(profiler, "func", position="line"), Frame("f")
    for _ in range(3):
        for pooled.line in (1, 2):
            stack.sync([pooled])
        stack.sync([])
    assert tree(profiler) == {"f": (3, 0, 0)}


def test_dispatch_counts_no_call_where_resumed(clock, profiler):
    run = profiler.dispatch("frame.func", resumed="frame.started")(lambda frame: clock.advance(1))
    run(frame := Frame("g"))
    frame.started = True
    run(frame)
    assert tree(profiler) == {"g": (1, 2, 2)}


def test_a_step_that_raises_is_synced_too(clock, profiler):
    frames = [Frame("main"), Frame("f")]

    @GuestStack(profiler, "func").follow("frames")
    def throw(frames):
        clock.advance(1), frames.pop()
        raise KeyError

    with pytest.raises(KeyError):
        throw(frames)
    clock.advance(5)
    assert tree(profiler) == {"main": (1, 6, 5), "main>f": (1, 1, 1)}


@pytest.mark.parametrize(
    "close", [lambda p: p.exit_all(), lambda p: p.unwind(1), lambda p: p.exit()]
)
def test_frames_that_something_else_closed_are_found_again(clock, profiler, close):
    stack, frames = GuestStack(profiler, "func"), [Frame("main"), Frame("f")]
    stack.sync(frames), close(profiler), stack.sync(frames), clock.advance(3)
    assert tree(profiler) == {"main": (1, 3, 0), "main>f": (1, 3, 3)}


def test_frames_entered_while_stopped_are_recorded_from_the_start(clock, profiler):
    stack, frames = GuestStack(profiler, "func"), [Frame("main")]
    profiler.stop(), stack.sync(frames), profiler.start(), stack.sync(frames), clock.advance(3)
    assert tree(profiler) == {"main": (0, 3, 3)}


def test_each_thread_has_its_own_frames(profiler):
    stack, ours = GuestStack(profiler, "func"), [Frame("main")]
    stack.sync(ours)
    other = threading.Thread(target=lambda: (stack.sync([Frame("f")]), stack.sync(())), name="t")
    other.start(), other.join()
    assert profiler.switch_to(task := profiler.measure_thread("task")) is None
    stack.sync([Frame("g")])
    assert profiler.switch_to(None) is task
    stack.sync(ours)
    once = (1, 0, 0)
    assert trees(profiler) == {"MainThread": {"main": once}, "t": {"f": once}, "task": {"g": once}}


def test_sites_are_asked_for_once_and_keep_offset_and_opcode(clock, profiler):
    Op, asked, frames = enum.IntEnum("Op", "LOAD ADD"), [], [["f", 0]]
    stack = GuestStack(profiler, "[0]", position="[1]", site=lambda *pair: asked.append(pair) or 7)
    step = stack.follow("frames", "op.name")(lambda frames, op: clock.advance(op))
    for frames[0][1], op in [(0, Op.LOAD), (2, Op.ADD), (0, Op.LOAD)]:
        step(frames, op)
    snapshot = profiler.snapshot()
    assert {row.site: row[2:] for row in formats.sites(snapshot)} == {
        Site(7, address=0, instruction="LOAD"): (2, 2, 2),
        Site(7, address=2, instruction="ADD"): (1, 2, 2),
    }
    assert asked == [("f", 0), ("f", 2)] and formats.hot_lines(snapshot)[0][2:] == (7, 2, 4, 4)


def test_a_hit_goes_to_the_guests_frame_under_a_zone(clock, profiler):
    stack, frames = GuestStack(profiler, "func", position="line"), [Frame("main")]
    stack.sync(frames)
    with profiler.zone("tick"):
        frames[0].line = 2
        stack.sync(frames), clock.advance(4)
    assert lines(profiler)["main", 2] == (1, 0, 4)


def test_an_anonymous_routine_says_where_it_is(profiler):
    anonymous = attrs.make_class("Code", ["name", "filename", "line"])("", "src/a.js", 12)
    GuestStack(profiler, "func").sync([Frame(anonymous), Frame(""), Frame(tree.__code__)])
    profiler.dispatch("name")(lambda name: None)(None)
    assert list(tree(profiler))[-1] == "<anonymous a.js:12>><anonymous>>tree><anonymous>"


def test_bad_paths_are_counted_and_the_guest_goes_on(profiler):
    stack = GuestStack(profiler, "fnuc", position="lien")
    step = stack.follow("vm[0]")(lambda vm: "done")
    assert (step([[Frame("f")]]), step([]), step([5])) == ("done",) * 3
    examples = profiler.snapshot().notice_examples
    assert "fnuc" in examples["name_failed"] and "lien" in examples["key_failed"]
    assert tree(profiler) == {"<unknown>": (1, 0, 0)}
    with pytest.raises(TypeError, match="whose call is no step"):
        stack.follow("vm")(lambda vm: (yield))


def test_it_keeps_no_frame_alive_once_that_is_closed():
    profiler = tracer.Profiler()
    stack = GuestStack(profiler, "func", position="line")
    stack.sync([frame := Frame("f")]), stack.sync([])
    gone, frame = [weakref.ref(frame), weakref.ref(profiler)], None
    assert gone[0]() is None
    stack.sync([Frame(stack)])
    del stack, profiler
    gc.collect()
    assert gone[1]() is None


MOVES = st.one_of(
    *[st.tuples(st.just("push"), st.sampled_from("abc"))] * 2,
    st.tuples(st.sampled_from(["pop", "line", "resume"]), st.integers(0, 3)),
    st.tuples(st.just("rekey"), st.sampled_from("ab")),
    st.tuples(st.sampled_from(["exit_all", "stop", "start", "clear", "exit"]), st.none()),
)


def play(script, linked, **options):
    profiler = tracer.Profiler(clock := tracer.CycleClock(1), timeline=True)
    stack = tracer.GuestStack(profiler, "func", parent="back" if linked else None, **options)
    frames, closed, expected = [], [], collections.Counter()
    for verb, value in script:
        if verb == "push" or (verb == "resume" and closed):
            frames.append(Frame(value) if verb == "push" else closed.pop(value % len(closed)))
            frames[-1].back = frames[-2] if frames[1:] else None
        elif verb == "pop":
            closed += [frames.pop() for _ in frames[:value]]
        elif verb in ("line", "rekey") and frames:
            setattr(frames[-1], "line" if verb == "line" else "func", value)
        elif value is None and (verb != "exit" or profiler.depth):
            getattr(profiler, verb)()
        stack.sync((frames[-1] if frames else None) if linked else frames)
        clock.advance(1)
        expected[">".join(frame.func for frame in frames)] += 1
    return attrs.evolve(profiler.snapshot(), started_ms=0), expected


def test_steps_with_no_guest_frame_belong_to_the_top_level(profiler, clock):
    stack = []

    @GuestStack(profiler, "[0]").follow(lambda op: stack, "op")
    def step(op):
        clock.advance(10)
        stack.append(("sub",)) if op == "gosub" else stack.pop() if op == "return" else None

    for op in ["nop"] * 5 + ["gosub", "nop", "return", "nop"]:
        clock.advance(1)  # The VM's loop, between steps.
        step(op)
    clock.advance(1000)  # The host, after the guest has ended.
    assert tree(profiler) == {"<top level>": (1, 98, 76), "<top level>>sub": (1, 22, 22)}
    hits = {
        row.site.instruction: row.hits
        for row in formats.sites(profiler.snapshot())
        if row.hits and row.location.method != "sub"
    }
    assert hits == {"nop": 6, "gosub": 1}


@given(st.lists(MOVES, max_size=40), st.booleans(), st.sampled_from([{}, {"position": "line"}]))
def test_each_tick_goes_to_the_guests_stack(script, linked, options):
    snapshot, expected = play(script, linked, **options)
    if not {"stop", "clear"} & {verb for verb, _ in script}:
        found = [figures(thread) for thread in snapshot.threads] or [{}]
        ours = collections.Counter()
        for path, (_, _, own) in found[0].items():
            ours[path.removeprefix("<top level>").removeprefix(">")] += own
        assert ours.pop("", 0) <= expected.pop("", 0) and +ours == expected
