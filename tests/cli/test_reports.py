"""The figures of `show`, `top`, `merge` and `diff`, and the view options."""

from pathlib import Path

import pytest

import formats
import tracer
from formats import FrameLocation
from tests.cli.driver import guestprof, printed, record, refusal
from tests.profiles import AWKWARD_NAMES, CYCLES, chain, snapshot_of
from tests.support import figures

pytestmark = pytest.mark.usefixtures("in_folder")

GAME = {
    "cpu": {"main": 10, "main>fib": 20, "main>fib>fib": (2, 40), "main>fib>mul": 9, "main>mul": 21},
    "irq": {"mul": 100},
    "<idle>": {"<idle>": 800},
}


def saved(name, threads, **fields):
    formats.save(snapshot_of(threads, **fields or CYCLES), f"{name}.guestprof")
    return f"{name}.guestprof"


def self_times(thread):
    """By path, from a thread of `show --json`."""
    names = []
    for frame in thread["frames"]:
        above = "" if frame["parent"] is None else names[frame["parent"]] + ">"
        names.append(above + frame["name"])
    return {name: frame["self_time"] for name, frame in zip(names, thread["frames"], strict=True)}


def ranking(shown):
    return [(spot["name"], spot["self_time"]) for spot in shown["hot_spots"]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--thread irq", {"mul": 100}),
        ("--thread cpu --focus fib", {"<elsewhere>": 31, "fib": 20, "fib>fib": 40, "fib>mul": 9}),
        ("--thread cpu --fold-helpers m?l --fold-recursion", {"main": 31, "main>fib": 69}),
        (
            "--thread cpu --threshold 50",
            {"main": 10, "main>fib": 20, "main>fib><other>": 49, "main><other>": 21},
        ),
        ("--merge-threads --focus mul", {"<elsewhere>": 70, "mul": 130}),
        ("--fold-helpers fib --callers", {"main": 70, "mul": 0, "mul>main": 30}),
    ],
)
def test_show_and_convert_apply_the_same_views(options, expected):
    game = saved("game", GAME)
    assert self_times(record("show", game, *options.split())["threads"][0]) == expected
    printed("convert", game, "view.guestprof", *options.split())
    converted = figures(formats.load("view.guestprof").threads[0])
    assert {path: self_time for path, (_, _, self_time) in converted.items()} == expected


@pytest.mark.parametrize("arguments", ["top", "show", "show --callers --threshold 50"])
def test_hot_spots_leave_out_idle_time_and_ignore_how_the_tree_is_shown(arguments):
    command, *options = arguments.split()
    shown = record(command, saved("game", GAME), *options)
    assert ranking(shown) == [("mul", 130), ("fib", 60), ("main", 10)]
    assert (shown["total_time"], shown["idle_time"], shown["unit"]) == (200, 800, "cycles")
    assert "\n   130  65.0%    130  65.0%      3  mul\n" in printed(
        command, "game.guestprof", *options
    )


def test_top_lists_fewer_rows_or_the_callers():
    game = saved("game", GAME)
    assert ranking(record("top", game, "-n", 1)) == [("mul", 130)]
    assert ranking(record("top", game, "--threshold", "30%")) == [("mul", 130), ("fib", 60)]
    assert "(3 more routines)" in printed("top", game, "--threshold", 99)
    callers = record("top", game, "--callers")["hot_spots"][0]["callers"]
    assert [(c["name"], c["calls"], c["self_time"]) for c in callers] == [
        ("main", 1, 21),
        ("fib", 1, 9),
    ]
    assert printed("top", game, "--callers", "-n", 1).endswith(
        "   130  65.0%      3  mul\n"
        "    21  10.5%      1    from main\n"
        "     9   4.5%      1    from fib\n"
        "                      (2 more routines)\n"
    )


def test_video_frames_are_chosen_before_other_views_and_held_to_a_budget():
    profiler, now = tracer.Profiler(tracer.CycleClock(1000), timeline=True), 0
    for name, length in ("a", 10), ("b", 50), ("c", 30), ("d", 20):
        profiler.enter(name, now)
        profiler.exit(now := now + length)
        profiler.vsync(now)
    profiler.save("v.guestprof")
    assert ranking(record("top", "v.guestprof", "--merge-threads", "--frames=worst")) == [("b", 50)]
    assert ranking(record("top", "v.guestprof", "--frames=2-3")) == [("c", 30), ("d", 20)]
    assert ranking(record("top", "v.guestprof", "--frames=0")) == [("a", 10)]
    assert "the profile has 0 to 3" in refusal("top", "v.guestprof", "--frames=4")
    assert record("show", "v.guestprof", "--budget=20")["video_frames"]["overruns"] == [1, 2]
    assert (
        "Over the budget of 20 cycles: 2 of 4 video frames\n"
        "  work       %  frame\n    50  250.0%  1\n    30  150.0%  2\n"
    ) in printed("show", "v.guestprof", "--budget=20")


def test_symbols_rename_frames_before_patterns_are_matched():
    raw = saved("raw", {"cpu": {(FrameLocation("", "0x229", address=0x229),): 5}})
    Path("game.lbl").write_text("al 000229 ._fib\n")
    assert ranking(record("top", raw, "--symbols=game.lbl", "--focus=_fib")) == [("_fib", 5)]
    result = guestprof("top", saved("game", GAME), "--symbols=game.lbl")
    assert "no routine has an address that the symbols name" in result.err


def test_a_deep_tree_is_flat_in_json():
    formats.save(chain(map(str, range(5000))), "deep.guestprof")
    last = record("show", "deep.guestprof")["threads"][0]["frames"][-1]
    assert (last["name"], last["depth"], last["parent"]) == ("4999", 5000, 4998)
    assert len(record("top", "deep.guestprof", "--callers")["hot_spots"]) == 5000
    assert "[5000] 4999" in printed("show", "deep.guestprof", "--threshold=0")


def test_awkward_names_stay_text():
    odd = saved("odd", {"\x1b[2J": {("top", name): 7 for name in AWKWARD_NAMES}}, unit="\x1b[1m")
    plain = saved("plain", {"main": {"top": 1}}, unit="\x1b[1m")
    for arguments in ["show", odd], ["top", odd, "--callers"], ["diff", plain, odd]:
        out = printed(*arguments, "-n", 99)
        assert "\\x1b[31m" in out and all(line.isprintable() for line in out.split("\n"))
    assert {name for name, _ in ranking(record("top", odd))} == {"top", *AWKWARD_NAMES}


def test_an_empty_profile_is_shown():
    empty = saved("empty", {})
    assert record("show", empty)["threads"] == record("diff", empty, empty)["changes"] == []
    assert printed("show", empty).startswith("0 cycles") and printed("top", empty)
    assert "No routine's self time changed" in printed("diff", empty, empty)


def test_merge_adds_runs_and_names_the_one_that_does_not_fit():
    game, other = saved("game", GAME), saved("other", {"irq": {"mul": 1, "new": 2}})
    printed("merge", game, "-", game, "-o", "sum.guestprof", stdin=Path(other).read_bytes())
    expected = [("mul", 261), ("fib", 120), ("main", 20), ("new", 2)]
    assert ranking(record("top", "sum.guestprof")) == expected
    wall = saved("wall", GAME, unit="ns")
    assert refusal("merge", game, wall, "-o", "x.nps").startswith("wall.guestprof: cannot mix")
    assert refusal("diff", game, wall).startswith("game.guestprof and wall.guestprof: cannot mix")


def run_of(name, work=900, tiny=1, spin=89, irq=10, idle=500):
    cpu = {"main>work": work, "main>tiny": tiny, "main>spin": spin}
    return saved(name, {"cpu": cpu, "irq": {"tick": irq}, "<idle>": {"<idle>": idle}})


@pytest.mark.parametrize(
    ("after", "options", "status"),
    [
        ({"work": 2000}, "", 0),
        ({"work": 924, "idle": 476}, "--fail-over 2.3", 1),
        ({"work": 923}, "--fail-over 2.3", 0),
        ({"tiny": 2}, "--fail-over 0", 1),
        ({"tiny": 10}, "--fail-over 2", 0),
        ({"work": 100}, "--fail-over 0", 0),
        ({"idle": 5000}, "--fail-over 0", 0),
        ({"work": 980, "spin": 9}, "--fail-over 2", 0),
        ({"work": 980, "spin": 9}, "--fail-over 2 --focus work", 1),
        ({"spin": 900}, "--fail-over 2 --focus work", 0),
        ({"irq": 11}, "--fail-over 2 --thread irq", 1),
    ],
)
def test_fail_over_holds_the_total_work_to_a_limit(after, options, status):
    arguments = ["diff", run_of("before"), run_of("after", **after), *options.split()]
    result, as_json = guestprof(*arguments), guestprof(*arguments, "--json")
    assert result.status == as_json.status == status
    assert (
        ("slower, over the limit of" in result.err) == ('"failed": true' in as_json.out) == status
    )


def test_diff_ranks_the_changes():
    sides = run_of("before"), run_of("after", work=800, tiny=4, spin=289)
    shown = record("diff", *sides)
    assert (shown["before"], shown["after"]) == (1000, 1103)
    changes = [(change["name"], change["before"], change["after"]) for change in shown["changes"]]
    assert changes == [("spin", 89, 289), ("work", 900, 800), ("tiny", 1, 4)]
    assert printed("diff", *sides, "-n", 1) == (
        "Total 1,000 cycles before, 1,103 cycles after: +103 (+10.30%)\n\n"
        "Changes in self time\n"
        "  before  after  change         %  routine\n"
        "      89    289    +200  +224.72%  spin\n"
        "     901    804     -97   -10.77%  (2 more routines)\n"
    )


def test_diff_compares_microseconds_with_nanoseconds():
    before = saved("us", {"main": {"f": 2}}, unit="us", ticks_per_second=10**6)
    shown = record("diff", before, saved("ns", {"main": {"f": 2010}}, unit="ns"), "--fail-over=1")
    assert (shown["unit"], shown["before"], shown["after"]) == ("ns", 2000, 2010)


def test_a_run_that_broke_does_not_pass_as_faster():
    before = run_of("before")
    assert "it holds no time" in refusal("diff", before, saved("none", {}), "--fail-over=5")
    cut = saved("cut", {"cpu": {"main": 1}}, **CYCLES, notices={"capture_cut_short": 1})
    assert "cut.guestprof: 1 capture was cut short" in guestprof("diff", before, cut).err


def test_diff_passes_when_the_focus_was_optimised_away(in_folder):
    formats.save(snapshot_of({"t": {"main": 10, "main>slow": 90}}), "a.guestprof")
    formats.save(snapshot_of({"t": {"main": 20}}), "b.guestprof")
    formats.save(snapshot_of({}), "broken.guestprof")
    gone = guestprof("diff", "a.guestprof", "b.guestprof", "--focus", "slow", "--fail-over", 0)
    assert gone.status == 0 and "-100.00%" in gone.out and "no routine matches" in gone.err
    assert (
        guestprof("diff", "b.guestprof", "a.guestprof", "--focus", "slow", "--fail-over", 0).status
        == 1
    )
    assert "did you mean" in refusal("diff", "a.guestprof", "b.guestprof", "--focus", "slwo")
    assert "holds no time" in refusal(
        "diff", "a.guestprof", "broken.guestprof", "--focus", "slow", "--fail-over", 0
    )


def test_diff_prints_markdown_in_which_names_stay_text(in_folder):
    from markdown_it import MarkdownIt

    name = "a|b `c` <img> [d](e) @you"
    for file, time in (("a.guestprof", 10), ("b.guestprof", 15)):
        formats.save(snapshot_of({"t": {(name,): time}}), file)
    page = (
        MarkdownIt()
        .enable("table")
        .render(printed("diff", "a.guestprof", "b.guestprof", "--markdown"))
    )
    assert "<code>a|b `c` &lt;img&gt; [d](e) @you</code>" in page and ">+50.00%</td>" in page


@pytest.fixture
def two_frames(clock):
    """Thread `game` takes 95 ticks in each video frame, and `irq` takes 5 in the first."""
    profiler = tracer.Profiler(clock, timeline=True)
    game, irq = map(profiler.measure_thread, ("game", "irq"))
    for frame in [(game, "update", 90), (game, "draw", 5), (irq, "ack", 5)], [(game, "update", 95)]:
        for thread, routine, ticks in frame:
            profiler.switch_to(thread)
            with profiler.zone(routine):
                clock.advance(ticks)
        profiler.vsync()
    formats.save(profiler.snapshot(), "two.guestprof")
    return "two.guestprof"


@pytest.mark.parametrize("command", ["top", "show"])
@pytest.mark.parametrize(
    ("view", "scope"),
    [
        ("", ""),
        ("--thread irq", ", counting all threads"),
        ("--focus draw", ", counting all routines"),
        ("--thread game --focus draw", ", counting all threads and routines"),
    ],
)
def test_a_part_says_that_video_frames_are_of_the_whole(two_frames, command, view, scope):
    printed("convert", two_frames, "part.guestprof", *view.split())
    for source in [two_frames, *view.split()], ["part.guestprof"]:
        text = printed(command, *source, "--budget", 50)
        assert f"\n2 video frames{scope}: min 95," in text
        assert f": 2 of 2 video frames{scope}\n" in text


def test_one_thread_is_not_a_run_that_was_recorded_in_part(two_frames):
    assert "\nRecorded 100.0% of the run's" in printed("top", two_frames, "--focus", "draw")
    text = printed("top", two_frames, "--thread", "irq")
    assert "\nRan for 2.6% of the run's" in text and "Recorded" not in text
    assert record("top", two_frames, "--thread", "irq")["duration"] == 195


def test_a_thread_that_did_not_run_is_said_not_to_have(two_frames):
    view = two_frames, "--frames", 1, "--thread", "irq"
    for options in [], ["--callers"], ["--by", "call"], ["--by", "stack"]:
        head, body, _notices = printed("top", *view, *options).split("\n\n")
        assert body == "Thread irq did not run in video frame 1."
        assert "Hz" not in head
    assert "\nThread irq did not run\n" in printed("show", *view)
    assert refusal("annotate", *view).endswith("thread 'irq' did not run")


@pytest.mark.parametrize("command", ["annotate", "top --by line", "top --by address"])
def test_the_advice_on_sites_covers_the_c_library(two_frames, command):
    assert "gp_at" in refusal(*command.split(), two_frames)
