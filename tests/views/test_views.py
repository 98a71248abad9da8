"""Views: small cases with their right answers, and the laws that hold for any snapshot."""

import copy
from collections import Counter

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import formats
import tracer
from formats import FrameLocation
from formats.model import blocks
from formats.views import Comparison, unreversed
from tests.profiles import CYCLES, chain, flat, played, snapshot_of, snapshots, stacks
from tests.support import figures, paths

PROGRAM = snapshot_of(
    {
        "main": {
            "main": 1,
            "main>draw": (2, 10),
            "main>draw>copy": (4, 20),
            "main>draw>copy>peek": (8, 2),
            "main>copy": (3, 30),
        }
    }
)


def tree(snapshot):
    (only,) = snapshot.threads
    return figures(only)


def routine(name):
    return FrameLocation("", name)


def test_recursion_counts_once_in_hot_spots():
    assert formats.hot_spots(chain("fff", 10)) == [(routine("f"), 3, 30, 30)]


def test_a_sample_counts_once_for_a_recursive_routine():
    snapshot = snapshot_of({"t": {"f": (5, 2), "f>f": (3, 3)}}, sampled=True)
    assert formats.hot_spots(snapshot) == [(routine("f"), 5, 5, 5)]
    assert tree(formats.fold_recursion(snapshot)) == {"f": (5, 5, 5)}
    assert tree(formats.callers(snapshot)) == {"f": (5, 5, 2), "f>f": (3, 3, 3)}


@given(snapshots)
def test_hot_spots_agree_with_a_plain_count(snapshot):
    spots = formats.hot_spots(snapshot)
    assert {s.location: (s.self_time, s.total_time) for s in spots} == flat(snapshot.threads)
    assert [s.self_time for s in spots] == sorted((s.self_time for s in spots), reverse=True)


def test_callers_split_a_routines_time_by_who_called_it():
    reversed_tree = tree(formats.callers(PROGRAM))
    assert {path: row for path, row in reversed_tree.items() if path.startswith("copy")} == {
        "copy": (7, 50, 0),
        "copy>draw": (4, 20, 0),
        "copy>draw>main": (4, 20, 20),
        "copy>main": (3, 30, 30),
    }


def self_times(snapshot, order=lambda stack: stack):
    times = Counter()
    for thread in snapshot.threads:
        for stack, frame in stacks(thread):
            times[thread.name, order(stack)] += frame.self_time
    return +times


@given(snapshots)
def test_callers_hold_every_stack_backwards(snapshot):
    assert self_times(formats.callers(snapshot)) == self_times(snapshot, lambda s: s[::-1])


@pytest.mark.parametrize("limit", [{"max_depth": 3}, {"max_nodes": 40}])
def test_callers_past_a_limit_fold_and_are_counted(limit):
    result = formats.callers(chain("abcdefghij", 1), **limit)
    assert result.threads[0].total_time == 10
    assert tree(result)["j"] == (1, 1, 0)
    assert result.notices["callers_folded"] == sum(p.endswith("<deeper>") for p in tree(result)) > 0


def test_only_thread():
    snapshot = snapshot_of({"main": {"f": 1}, "irq": {"g": 2}})
    assert formats.only_thread(snapshot, "irq").threads == snapshot.threads[1:]
    with pytest.raises(ValueError, match="no thread matches 'mian'; did you mean 'main'"):
        formats.only_thread(snapshot, "mian")


def test_merged_threads_leave_idle_time_apart():
    snapshot = snapshot_of({"a": {"f": 1}, "<idle>": {"<idle>": 7}, "b": {"f": 2}})
    assert {t.name: figures(t) for t in formats.merge_threads(snapshot).threads} == {
        "All threads": {"f": (2, 3, 3)},
        "<idle>": {"<idle>": (1, 7, 7)},
    }


def test_prune():
    pruned = formats.prune(PROGRAM, 40)
    assert tree(pruned) == {
        "main": (1, 63, 1),
        "main>draw": (2, 32, 10),
        "main>draw><other>": (12, 22, 22),
        "main>copy": (3, 30, 30),
    }
    assert pruned.notices == {"frames_pruned": 2}


def test_focus():
    assert tree(formats.focus(PROGRAM, "copy")) == {
        "<elsewhere>": (0, 11, 11),
        "copy": (7, 52, 50),
        "copy>peek": (8, 2, 2),
    }


def test_helpers_give_their_callees_to_their_caller():
    folded = formats.fold_helpers(PROGRAM, "c*", "main")
    assert tree(folded) == {
        "main": (1, 63, 31),
        "main>draw": (2, 32, 30),
        "main>draw>peek": (8, 2, 2),
    }
    assert folded.notices == {"helpers_folded": 2}


@pytest.mark.parametrize("pattern", ["[irq]", "Cpu.[irq]", "Cpu.*"])
def test_a_pattern_is_a_name_or_has_wildcards(pattern):
    snapshot = snapshot_of({"t": {"i": 1, (FrameLocation("Cpu", "[irq]"),): 2}})
    assert list(tree(formats.focus(snapshot, pattern))) == ["<elsewhere>", "[irq]"]


def test_a_pattern_that_matches_nothing_suggests_a_name():
    with pytest.raises(ValueError, match="no routine matches 'drw'; did you mean 'draw'"):
        formats.fold_helpers(PROGRAM, "drw")


def test_direct_and_mutual_recursion_fold():
    assert tree(formats.fold_recursion(chain("ffgfgh", 1))) == {
        "f": (3, 6, 3),
        "f>g": (2, 3, 2),
        "f>g>h": (1, 1, 1),
    }


@given(snapshots)
def test_no_recursion_is_left_and_each_routine_keeps_its_own_figures(snapshot):
    folded = formats.fold_recursion(snapshot)
    for thread in folded.threads:
        assert all(len(set(stack)) == len(stack) for stack, _ in stacks(thread))
    assert {s[:3] for s in formats.hot_spots(folded)} == {
        s[:3] for s in formats.hot_spots(snapshot)
    }


VIEWS = [
    formats.callers,
    formats.merge_threads,
    formats.fold_recursion,
    lambda snapshot: formats.prune(snapshot, 20),
    lambda snapshot: formats.focus(snapshot, "a"),
    lambda snapshot: formats.fold_helpers(snapshot, "[ab]"),
]


def whole_time(snapshot):
    trees = snapshot.threads
    return sum(t.total_time for t in trees), sum(t.total_cpu_time for t in trees)


@pytest.mark.parametrize("view", VIEWS)
@settings(max_examples=40)
@given(snapshots)
def test_no_view_loses_time_or_changes_its_input(view, snapshot):
    snapshot = formats.merge([snapshot, chain("a")])
    before = copy.deepcopy(snapshot)
    assert whole_time(view(snapshot)) == whole_time(snapshot)
    assert snapshot == before


@pytest.mark.parametrize("view", [lambda deep: formats.callers(deep, max_depth=64), *VIEWS[1:]])
def test_views_finish_on_a_deep_tree(view):
    assert view(chain("a" * 5000, 1)).threads[0].total_time == 5000


def in_microseconds(snapshot):
    return attrs.evolve(snapshot, unit="us", ticks_per_second=10**6, notices={"calls_lost": 1})


runs = snapshots | snapshots.map(in_microseconds)


@settings(max_examples=40)
@given(runs, runs, runs)
def test_merge_is_associative(a, b, c):
    merge = formats.merge
    assert merge([merge([a, b]), c]) == merge([a, merge([b, c])]) == merge(iter([a, b, c]))


@settings(max_examples=40)
@given(st.lists(runs, min_size=1, max_size=4), st.data())
def test_merge_gives_the_same_figures_in_any_order(runs, data):
    one, other = formats.merge(runs), formats.merge(data.draw(st.permutations(runs)))
    assert {t.name: figures(t) for t in one.threads} == {t.name: figures(t) for t in other.threads}
    assert attrs.evolve(one, threads=()) == attrs.evolve(other, threads=())


def test_merge_rescales_and_keeps_the_extremes():
    run = played(["thread", 0, "main"], ["enter", 0, 0, "", "f"], ["exit", 0, 5])
    merged = formats.merge([run, in_microseconds(run)])
    f = paths(merged.threads[0])["f"]
    assert (merged.unit, merged.timeline, merged.notices) == ("ns", None, {"calls_lost": 1})
    assert (f.calls, f.total_time, f.min_time, f.max_time) == (2, 5005, 5, 5000)


@pytest.mark.parametrize("other", [{}, {"unit": "cycles", "ticks_per_second": 1}])
@pytest.mark.parametrize("combine", [formats.merge, lambda pair: formats.diff(*pair)])
def test_clocks_do_not_mix(combine, other):
    with pytest.raises(ValueError, match="cannot mix a profile in cycles at 20,000,000 Hz with"):
        combine([chain("f", **CYCLES), chain("f", **other)])


def test_diff_ranks_what_changed():
    before = snapshot_of({"t": {"same": 5, "gone": 3, "slower": 1}})
    after = snapshot_of({"t": {"same": 5, "new": 2, "slower": 9}})
    assert formats.diff(before, after) == [
        (routine("slower"), 1, 9),
        (routine("gone"), 3, 0),
        (routine("new"), 0, 2),
    ]


def test_diff_follows_a_routine_that_moved_but_not_namesakes():
    def at(name, address):
        return (FrameLocation("", name, address=address),)

    before = snapshot_of({"t": {at("f", 1): 5, at("init", 2): 1, at("init", 3): 2}})
    after = snapshot_of({"t": {at("f", 9): 8, at("init", 2): 1, at("init", 3): 3}})
    assert formats.diff(before, after) == [(*at("f", 9), 5, 8), (*at("init", 3), 2, 3)]


class Symbols:
    def name_at(self, address, bank=None):
        return {(0x10, None): "reset", (0x10, 1): "banked"}.get((address, bank))


def test_rename_uses_address_and_bank_and_joins_what_becomes_equal():
    places = [("$10", 0x10, None), ("old", 0x10, None), ("$10", 0x10, 1), ("$20", 0x20, None)]
    frames = {(FrameLocation("", n, address=a, bank=b),): 1 for n, a, b in places}
    renamed = formats.rename(snapshot_of({"t": frames | {"label": 1}}), Symbols())
    assert {path: row[0] for path, row in tree(renamed).items()} == {
        "reset": 2,
        "banked": 1,
        "$20": 1,
        "label": 1,
    }
    assert paths(renamed.threads[0])["banked"].location.address == 0x10


def game():
    """Three video frames. The second call of `draw` spans the last two."""
    return played(
        ["thread", 0, "main"],
        ["thread", 1, "irq"],
        ["enter", 0, 0, "", "main"],
        ["enter", 0, 10, "", "draw"],
        ["exit", 0, 40],
        ["mark", 50, "early"],
        ["vsync", 100],
        ["enter", 0, 150, "", "draw"],
        ["vsync", 200],
        ["enter", 1, 300, "", "nmi"],
        ["exit", 1, 320],
        ["mark", 400, "late"],
        ["exit", 0, 1000],
        ["vsync", 1100],
        ["exit", 0, 1100],
    )


def test_rename_keeps_the_timeline_true():
    def with_addresses(holder):
        locations = [
            attrs.evolve(at, address=0x10) if at.method == "draw" else at for at in holder.locations
        ]
        return attrs.evolve(holder, locations=tuple(locations))

    run = game()
    threads = tuple(map(with_addresses, run.threads))
    run = attrs.evolve(run, threads=threads, timeline=with_addresses(run.timeline))
    renamed = formats.rename(run, Symbols())
    assert figures(renamed.threads[0])["main>reset"] == (2, 880, 880)
    assert list(map(figures, renamed.timeline.trees())) == list(map(figures, renamed.threads))


def test_a_view_that_moves_frames_drops_the_timeline_but_not_the_video_frames():
    focused = formats.focus(game(), "draw")
    assert (focused.timeline, focused.video_frames) == (None, game().video_frames)


def test_the_worst_video_frame():
    worst = formats.video_range(game(), game().video_frames.worst)
    assert list(map(figures, worst.threads)) == [
        {"main": (0, 900, 100), "main>draw": (0, 800, 800)},
        {"nmi": (1, 20, 20)},
    ]
    assert (worst.video_frames.first, worst.video_frames.work) == (2, (900,))
    assert worst.timeline.markers == (("late", 400),)
    assert min(piece.start for piece in worst.timeline.slices()) == 200


def test_video_ranges_are_inclusive_and_add_up():
    run = game()
    parts = [formats.video_range(run, 0, 1), formats.video_range(run, 2)]
    assert figures(parts[0].threads[0]) == {"main": (1, 200, 120), "main>draw": (2, 80, 80)}
    assert list(map(figures, formats.merge(parts).threads)) == list(map(figures, run.threads))
    assert formats.video_range(parts[0], 1) == formats.video_range(run, 1)


def test_a_video_range_that_cannot_be_shown_says_why():
    run = game()
    for first, last in (3, None), (-1, 1), (2, 1):
        with pytest.raises(ValueError, match="the profile has 0 to 2"):
            formats.video_range(run, first, last)
    with pytest.raises(ValueError, match="no timeline"):
        formats.video_range(attrs.evolve(run, timeline=None), 0)
    with pytest.raises(ValueError, match="no video frames"):
        formats.video_range(PROGRAM, 0)


def test_a_video_range_is_refused_only_if_its_own_events_were_dropped():
    run = game()
    main = run.timeline.locations.index(routine("main"), 1)
    block = blocks.pack(50, 200, [1100], [main << blocks.FLAG_BITS])
    run = attrs.evolve(run, timeline=attrs.evolve(run.timeline, blocks=(block,)))
    assert formats.video_range(run, 2).threads[0].total_time == 900
    with pytest.raises(ValueError, match="video frames 1 to 2: the timeline dropped events"):
        formats.video_range(run, 1, 2)


@given(snapshots, st.integers(1, 7))
def test_callers_is_every_stack_read_backwards(snapshot, max_depth):
    reversed_trees = formats.callers(snapshot, max_depth=max_depth).threads
    for tree, result in zip(snapshot.threads, reversed_trees, strict=True):
        expected = Counter()
        for stack, frame in stacks(tree):
            upward = (
                *stack[::-1][:max_depth],
                *[FrameLocation("", "<deeper>")] * (len(stack) > max_depth),
            )
            for length in range(1, len(upward) + 1):
                expected[upward[:length]] += frame.self_time
        assert {
            stack: frame.total_time for stack, frame in stacks(result) if frame.total_time
        } == +expected


def test_a_range_across_a_stop_has_the_work_of_its_video_frames(clock):
    profiler = tracer.Profiler(clock, timeline=True)
    profiler.enter("main"), clock.advance(10), profiler.vsync()
    clock.advance(3), profiler.stop(), clock.advance(100), profiler.start()
    clock.advance(20), profiler.vsync()
    part = formats.video_range(profiler.snapshot(), 0, 1)
    assert part.threads[0].total_time == sum(part.video_frames.work) == part.duration == 30


def test_a_reversed_tree_can_be_turned_back():
    def calls_and_times(snapshot):
        found = (pair for tree in snapshot.threads for pair in stacks(tree))
        return {stack: (frame.calls, frame.self_time, frame.total_time) for stack, frame in found}

    snapshot = snapshot_of({"t": {"a": (2, 5), "a>b": (7, 3), "a>b>a": (9, 1), "b": (4, 0)}})
    assert calls_and_times(unreversed(formats.callers(snapshot))) == calls_and_times(snapshot)


def test_more_of_a_counter_is_not_called_slower():
    runs = [snapshot_of({"t": {"f": n}}, unit="gas", ticks_per_second=None) for n in (100, 110)]
    assert Comparison.of(*runs).regression(5) == "10.00% higher in gas, over the limit of 5%"


def timed(program):
    """Each letter enters a routine and takes one cycle more than the last, and a dot returns."""
    profiler = tracer.Profiler(clock := tracer.CycleClock(1000))
    for cost, step in enumerate(program, 1):
        profiler.exit() if step == "." else (profiler.enter(step), clock.advance(cost))
    return profiler.snapshot()


def one_call(snapshot):
    spots = formats.hot_spots(snapshot)
    return {str(s.location): (s.min_time, s.mean_time, s.max_time) for s in spots}


def test_folding_recursion_keeps_the_single_calls_of_routines_that_take_no_part(tmp_path):
    # Although g is never called from itself, folding takes the inner f from under it.
    folded = formats.fold_recursion(timed("mfh.gfh....."))
    formats.save(folded, path := tmp_path / "folded.guestprof")
    unknown = None, None, None
    expected = {"m": (24, 24, 24), "f": unknown, "g": unknown, "h": (3, 5, 7)}
    assert one_call(folded) == one_call(formats.load(path)) == expected


@given(st.text("abcd..", max_size=30))
def test_a_single_calls_figures_are_true_or_absent_after_folding_recursion(steps):
    program, depth = "", 0
    for step in steps:
        if depth or step != ".":
            program, depth = program + step, depth + (-1 if step == "." else 1)
    snapshot = timed(program + "." * depth)
    true = one_call(snapshot)
    for name, found in one_call(formats.fold_recursion(snapshot)).items():
        assert found in (true[name], (None, None, None))


def test_pruned_calls_inside_one_another_have_no_mean():
    assert one_call(formats.prune(timed("ab..c.d.e."), 20))["<other>"] == (None, None, None)


def test_a_merge_with_a_folded_run_has_no_single_call_of_what_recursed():
    runs = [formats.fold_recursion(timed("ff..")), timed("f.")]
    for ordered in (runs, runs[::-1]):
        assert one_call(formats.merge(ordered)) == {"f": (None, None, None)}
