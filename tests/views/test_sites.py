"""Sites obey their laws, and survive whatever leaves them true."""

import pickle
import re
import subprocess
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import formats
from formats import FrameLocation, Site
from formats.text import SiteReport
from formats.views import weighed_lines
from tests.capture.test_capture import wait_for
from tests.oracles import viewers
from tests.support import tool, tree
from tracer import CycleClock, Profiler

EVENTS = st.lists(
    st.tuples(
        st.integers(0, 9),
        st.one_of(
            st.tuples(st.sampled_from(["enter", "enter", "tail_call"]), st.sampled_from("abc")),
            st.tuples(st.just("at"), st.integers(1, 3)),
            st.tuples(st.just("at"), st.integers(1, 3)),
            st.tuples(st.just("unwind"), st.integers(0, 4)),
        ),
    ),
    max_size=50,
)


def played(events):
    """A snapshot, and each site's hits, self and total time as counted tick by tick."""
    profiler, stack = Profiler(clock := CycleClock(1)), []
    hits, selves, totals = Counter(), Counter(), Counter()
    for ticks, (verb, value) in events:
        if verb != "at" or stack:
            getattr(profiler, verb)(value)
        if verb == "at" and stack:
            stack[-1] = stack[-1][0], value
            hits[stack[-1]] += 1
        elif verb == "unwind":
            del stack[value:]
        elif verb != "at":
            stack[len(stack) - (verb == "tail_call") :] = [(value, None)]
        clock.advance(ticks)
        selves.update(dict.fromkeys(stack[-1:], ticks))
        totals.update(dict.fromkeys(dict(stack).items(), ticks))  # The innermost of each routine.
    return profiler.snapshot(), {
        key: (hits[key], selves[key], totals[key]) for key in totals + hits
    }


def rows(snapshot):
    return {(row.location.method, row.site.line): row[2:] for row in formats.sites(snapshot)}


def assert_lawful(snapshot):
    found = formats.sites(snapshot)
    assert all(0 <= row.self_time <= row.total_time for row in found)
    for spot in formats.hot_spots(snapshot):
        own = [row for row in found if row.location == spot.location]
        assert (sum(r.self_time for r in own), sum(r.total_time for r in own)) == spot[2:]


@given(EVENTS)
def test_each_tick_goes_to_the_innermost_activations_site(events):
    snapshot, expected = played(events)
    assert rows(snapshot) == expected and not snapshot.notices
    assert_lawful(snapshot)
    doubled = {key: tuple(2 * each for each in figures) for key, figures in expected.items()}
    assert rows(formats.merge([snapshot, snapshot])) == doubled
    assert rows(formats.merge_threads(snapshot)) == expected
    assert pickle.loads(pickle.dumps(snapshot)) == snapshot


@given(EVENTS, st.sampled_from("abc"))
def test_a_view_keeps_only_the_sites_that_are_true_of_it(events, name):
    snapshot, before = played([(1, ("enter", name)), *events])
    views = {
        "focus": formats.focus(snapshot, name),
        "prune": formats.prune(snapshot, 10),
        "recursion": formats.fold_recursion(snapshot),
        "helpers": formats.fold_helpers(snapshot, name),
    }
    for kind, view in views.items():
        assert_lawful(view)
        kept = {key: figures for key, figures in rows(view).items() if key[1]}
        for key, (hits, self_time, total) in kept.items():
            assert (hits, total) == before[key][::2]
            assert self_time == before[key][1] or kind == "helpers"
        shown = {spot.location.method for spot in formats.hot_spots(view)}
        lost = {key[0] for key in before if key[1] and key not in kept} & shown
        assert view.notices.get("sites_left_out", 0) >= len(lost)


@pytest.fixture
def life():
    """Line 17 calls a helper that has no lines, and that calls back into code that has."""
    profiler = Profiler(CycleClock(1))
    main, compare = (FrameLocation("", name, file="life.c", line=1) for name in ("main", "compare"))
    for now, hook, *value in [
        (0, "enter", main), (0, "at", 16), (30, "at", 17), (35, "enter", "qsort"),
        (75, "enter", compare), (75, "at", 5), (95, "exit"), (95, "exit"),
        (95, "at", Site(2, file="inline.h")), (100, "enter", "udiv"), (103, "exit"), (103, "exit"),
    ]:  # fmt: skip
        getattr(profiler, hook)(*value, now)
    return profiler.snapshot()


def test_a_line_ranks_with_its_helpers(life):
    assert [line[1:] for line in formats.hot_lines(life)] == [
        ("life.c", 17, 1, 5, 65),
        ("life.c", 16, 1, 30, 30),
        ("life.c", 5, 1, 20, 20),
        ("inline.h", 2, 1, 5, 8),
    ]
    assert rows(formats.fold_helpers(life, "udiv"))["main", 2] == (1, 8, 8)


def test_callgrind_has_the_lines(life, tmp_path):
    formats.save(life, tmp_path / "a.callgrind")
    (tmp_path / "life.c").write_text("".join(f"line{n};\n" for n in range(1, 20)))
    (tmp_path / "inline.h").write_text("first;\nsecond;\n")
    command = [tool("callgrind_annotate", "valgrind"), "--threshold=100", "a.callgrind"]
    text = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    found = re.findall(r"^ *(\d+) \(.*?\) +(line\d+|second|=> \S+)", text, re.M)
    assert dict(map(reversed, found)) == {
        "line5": "20",
        "line16": "30",
        "line17": "5",
        "second": "5",
        "=> ???:qsort": "60",
        "=> ???:udiv": "3",
    }


def test_pprof_has_the_lines(life, tmp_path):
    formats.save(formats.merge([life, formats.focus(life, "compare")]), tmp_path / "a.pb.gz")
    found = viewers.pprof(tmp_path / "a.pb.gz", "-lines")
    assert {name.split()[-1]: each for name, each in found.items() if each[0] and ":" in name} == {
        "life.c:17": (5, 65),
        "life.c:16": (30, 30),
        "life.c:5": (40, 40),
        "inline.h:2": (5, 8),
    }


def test_diff_still_compares_routines():
    before, after = (played([(1, ("enter", "f")), (5, ("at", line))])[0] for line in (1, 2))
    assert formats.diff(before, after) == []


def test_sites_are_capped_and_counted(clock):
    profiler = Profiler(clock, max_nodes=12)
    profiler.at(1), profiler.enter("f")
    for line in range(1, 31):
        profiler.at(line), clock.advance(1)
    snapshot = profiler.snapshot()
    assert snapshot.notices == {"sites_folded": 20, "sites_outside": 1}
    assert rows(snapshot)["f", None] == (0, 20, 20)


def test_a_capture_has_them_before_it_is_sealed(clock, tmp_path):
    with Profiler(clock, capture=(path := tmp_path / "a.guestprof")) as profiler:
        profiler.enter("f"), profiler.at(1), profiler.enter("g"), profiler.at(2)
        for ticks in (3, 4):
            clock.advance(ticks)
            wait_for(lambda: rows(formats.load(path)) == rows(profiler.snapshot()))
    assert rows(formats.load(path)) == {("f", 1): (1, 0, 7), ("g", 2): (1, 7, 7)}


def test_locate_goes_back_to_the_earlier_site(clock, profiler):
    @profiler.locate("node[0]")
    def evaluate(node):
        clock.advance(1)
        for child in node[1:]:
            evaluate(child)
        clock.advance(10)

    evaluate((1, (2, (None,)), (1,)))
    assert rows(profiler.snapshot()) == {
        ("<top level>", 1): (2, 22, 22),
        ("<top level>", 2): (1, 22, 22),
    }


def test_hooks_for_exceptions_tail_calls_and_coroutines(profiler):
    profiler.enter("main", 0), profiler.enter("even", 1), profiler.tail_call("odd", 3)
    profiler.enter("fail", 6), profiler.unwind(1, 10), profiler.reenter("odd", 10)
    assert profiler.depth == 2
    assert tree(profiler, 15) == {
        "main": (1, 15, 1),
        "main>even": (1, 2, 2),
        "main>odd": (1, 12, 8),
        "main>odd>fail": (1, 4, 4),
    }
    with pytest.raises(ValueError, match="depth cannot be -1"):
        profiler.unwind(-1)


def test_an_exit_never_closes_a_decorated_calls_frame_silently(profiler):
    profiler.enter("main")
    profiler.dispatch("op")(lambda op: (profiler.exit(), profiler.exit()))("RET")
    profiler.exit()
    snapshot = profiler.snapshot()
    assert snapshot.notices == {"exits_ignored": 2} and snapshot.notice_examples == {
        "exits_ignored": "RET"
    }


@pytest.mark.parametrize("lineless", [0, 3])
def test_time_outside_a_focus_is_not_said_to_be_at_no_line(lineless):
    profiler = Profiler(clock := CycleClock(1000))
    with profiler.zone("main"):
        profiler.at(1), clock.advance(50)
        with profiler.zone("work"):
            clock.advance(lineless), profiler.at(2), clock.advance(7)
    part = formats.focus(profiler.snapshot(), "work")
    table = "\n".join(SiteReport(part).lines(weighed_lines(part), 10))
    assert re.findall(r"(\d+) +\S+% +\(at no line\)", table) == (["3"] if lineless else [])
