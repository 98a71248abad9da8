"""Each figure in the page is the one that the command line prints, digit for digit."""

import re
import shutil
import subprocess
import sys
from array import array
from collections import Counter
from pathlib import Path

import attrs
import pytest
from selenium.webdriver.support.select import Select

import formats
import tracer
from formats.model import Span
from tests.cli.driver import guestprof, printed, record
from tests.guests import BARE, build
from tests.html.browser import ONLY_CHROMIUM
from tests.html.report import Report
from tests.profiles import CYCLES, snapshot_of
from tests.support import shared
from tests.test_pytest_plugin import SUITE

pytestmark = pytest.mark.usefixtures("in_folder")

ALL = "-n", 100_000
PARTS = ".name, .amount, .share, .calls"
JAVA, SMALL_JAVA = "v1.2-sampled.nps", "v1.1-sampled.nps"


@pytest.fixture(scope="module")
def profiles(demo, tmp_path_factory):
    """Gives the file of the demo, of firmware with inlined code and counters, or a real .nps."""
    folder = tmp_path_factory.mktemp("profiles")

    def profile(name):
        path = shared(f"nps-real/{name}") if name.endswith(".nps") else folder / f"{name}.guestprof"
        if name == "demo" and not path.exists():
            formats.save(demo, path)
        elif not path.exists():
            flags = f"{BARE} -Wl,-e,run -g -DSIZE=200 {name.removeprefix('firmware')}"
            image = build("cortex-m3", "inlined.c", flags)
            assert guestprof("emulate", image, "--count", "memory", "-o", path).status == 0
        return path

    return profile


@pytest.fixture
def converted(show):
    def converted(*arguments):
        printed("convert", arguments[0], "page.html", *arguments[1:])
        report = show(Path("page.html").absolute())
        if report["#measure"].is_displayed():
            Select(report["#measure"]).select_by_value("time")
        return report

    return converted


def plain(text):
    """Spells a figure as the command does. What tells namesakes apart depends on the view."""
    text = re.sub(r"(?<=\d) µs", " us", text).replace("\N{MINUS SIGN}", "-")
    return re.sub(r"( \[.*\])?( #\d+)?$", "", text.replace("▲ ", "+").replace("▼ ", "-"))


def sections(text):
    """Each table of a command's text, as its title and its rows of cells."""
    for section in text.rstrip("\n").split("\n\n")[1:]:
        title, *lines = section.split("\n")
        yield title, [tuple(map(plain, re.split("  +", line.strip()))) for line in lines[1:]]


def rows(report, table):
    return [tuple(map(plain, row[1:])) for row in report.table(table, PARTS)]


def assert_summary(report, text):
    head = text.partition("\n\n")[0]
    figures = dict(zip(report.texts("#totals dt"), report.texts("#totals b"), strict=True))
    remarks = dict(zip(figures, map(plain, report.texts("#totals small")), strict=True))
    work = next(iter(figures))
    assert head.startswith(f"{plain(figures[work])} in {figures['Threads']} thread")
    assert re.findall(r"\((.* Hz)\)", head) == [remarks[work]] * bool(remarks[work])
    load = [(remarks["Load"].removeprefix("idle "), figures["Load"])] if "Load" in figures else []
    assert re.findall(r"Idle (.*), load (.*)", head) == load
    if "Recorded" in figures:
        assert f"Recorded {figures['Recorded']}" in head
    if "Video frames" in figures:
        worst, p99, mean, least = (text.split()[0] for text in report.texts("#video-figures dd"))
        assert f"min {least}, mean {mean}, 99th percentile {p99}, worst {worst} " in head
        assert f"\n{figures['Video frames']} video frame" in head


def assert_hot_spots(report, text):
    expected = dict(sections(text))["Hot spots"]
    found = [(*figures, name) for name, *figures in rows(report, "spots")]
    assert Counter(found) == Counter(expected)
    assert [row[0] for row in found] == [row[0] for row in expected]


def assert_trees(report, text):
    """A tree's shares are of its thread, so each thread is picked in turn."""
    expected = [Counter(tree) for title, tree in sections(text) if title.startswith("Thread ")]
    options = report.browser.execute_script(
        "return [...arguments[0].options].map((o) => [o.value, o.text])", report["#thread"]
    )
    threads = [value for value, title in options if title.endswith(("%)", "(-)"))]
    assert len(threads) == len(expected)
    for thread, tree in zip(threads, expected, strict=True):
        report.pick(thread)
        report.click("#expand")
        found = rows(report, "tree")[1:] if tree else []
        unindented = Counter(
            (*row[:5], re.sub(r"^\[\d+\] ", "", row[5])) for row in tree.elements()
        )
        assert Counter((*row[3:5], *row[1:3], row[5], row[0]) for row in found) == unindented


def assert_equal(report, *arguments):
    text = printed("show", *arguments, *ALL, "--threshold", 0)
    assert_summary(report, text)
    assert_hot_spots(report, text)
    assert_trees(report, text)


@ONLY_CHROMIUM
@pytest.mark.parametrize(
    ("name", "view"),
    [
        (SMALL_JAVA, ""),
        (SMALL_JAVA, "--callers"),
        (SMALL_JAVA, "--fold-helpers *get* --fold-recursion"),
        (JAVA, ""),
        (JAVA, "--merge-threads --focus fjk.a"),
        ("v1.2-instrumented-one-clock.nps", ""),
        ("demo", ""),
        ("demo", "--callers"),
        ("demo", "--frames 5-9"),
        ("demo", "--thread NMI"),
        ("demo", "--merge-threads --fold-recursion"),
        ("demo", "--focus search --fold-helpers multiply"),
        ("firmware-O2", ""),
        ("firmware-O2", "--callers"),
        ("firmware-O2", "--fold-inlined --counter reads"),
    ],
)
def test_a_converted_profile_is_as_show_prints_it(converted, profiles, name, view):
    arguments = profiles(name), *view.split()
    assert_equal(converted(*arguments), *arguments)


@ONLY_CHROMIUM
@pytest.mark.parametrize("view", ["--threshold 10", "--threshold 10 --callers"])
def test_a_threshold_prunes_the_tree_and_not_the_hot_spots(converted, profiles, view):
    arguments = profiles("demo"), *view.split()
    report = converted(*arguments)
    assert_hot_spots(report, printed("show", *arguments, *ALL))
    report.click("#expand")
    threads = [tree for tree in record("show", *arguments)["threads"] if tree["name"] != "<idle>"]
    keys = "self_time", "total_time", "calls"
    assert Counter(row[1:] for row in report.table("tree") if row[0] > 2) == Counter(
        (frame["name"], *(f"{frame[key]:,}" for key in keys))
        for tree in threads
        for frame in tree["frames"]
    )
    report.search("random")
    assert (report.selected, report.texts("#frame")) == ("random", [])


@ONLY_CHROMIUM
def test_the_pages_own_controls_do_what_the_options_do(converted, profiles, browser):
    report = converted(java := profiles(JAVA))
    Select(report["#thread"]).select_by_index(
        [text.startswith("Render thread") for text in report.texts("#thread option")].index(True)
    )
    assert_hot_spots(report, text := printed("top", java, "--thread", "Render thread", *ALL))
    assert text.startswith(report.texts("#totals b")[-1])

    for name, address, view in [
        ("demo", "frames=7", "--frames 7"),
        ("demo", "frames=30-50", "--frames 30-50"),
        ("firmware-O2", "view=1", "--fold-inlined"),
        ("firmware-O2", "view=4", "--counter writes"),
    ]:
        printed("convert", profiles(name), "page.html")
        browser.get("about:blank")
        browser.get(f"{Path('page.html').absolute().as_uri()}#{address}")
        assert_equal(Report(browser), profiles(name), *view.split())


@ONLY_CHROMIUM
def test_a_range_across_a_pause(converted, clock, browser):
    profiler = tracer.Profiler(clock, timeline=True)
    for frame in range(4):
        with profiler.zone("draw"):
            clock.advance(10 + frame)
        if frame == 2:
            profiler.stop(), clock.advance(500), profiler.start()
        profiler.vsync()
    profiler.save("paused.guestprof")
    report = converted("paused.guestprof")
    last = record("top", "paused.guestprof")["video_frames"]["count"] - 1
    browser.get(f"{browser.current_url}#frames=0-{last}")
    assert_equal(report, "paused.guestprof", "--frames", f"0-{last}")


@ONLY_CHROMIUM
@pytest.mark.parametrize(
    "view",
    [
        "--thread Main",
        "--fold-recursion",
        "--merge-threads --focus search",
        "--fold-helpers swap --merge-threads",
    ],
)
def test_a_video_frame_of_a_view(converted, profiles, browser, view):
    report = converted(path := profiles("demo"), *view.split())
    browser.get(f"{browser.current_url}#frames=2-3")
    assert_equal(report, path, "--frames", "2-3", *view.split())


@ONLY_CHROMIUM
def test_video_frames_of_inlined_code(converted, profiles, browser):
    snapshot = formats.load(profiles("firmware-O2"))
    edges = array("q", (snapshot.duration * step // 4 for step in range(5)))
    frames = formats.VideoFrames(0, edges[:-1], edges[1:], array("q", [0] * 4))
    formats.save(attrs.evolve(snapshot, video_frames=frames), "frames.guestprof")
    report = converted("frames.guestprof")
    browser.get(f"{browser.current_url}#frames=0-3")
    assert_equal(report, "frames.guestprof", "--frames", "0-3")


@ONLY_CHROMIUM
def test_spans(converted, demo):
    formats.save(attrs.evolve(demo, spans=(Span("a:b", 2, 3001, 1000, 2001),)), "a.guestprof")
    ((least, mean, most, times, name),) = dict(sections(printed("show", "a.guestprof")))["Spans"]
    assert converted("a.guestprof").pairs("#spans") == {
        f"{name}, {times} times": f"{least} to {most} cycles, mean {mean}"
    }


def test_halves_are_rounded_alike(converted):
    times = {"a": 1125, "b": 1005, "c": 2_675_000, "d": 6875, "e": 250_000, "f": 1_065_995}
    formats.save(snapshot_of({"main": times}), "halves.guestprof")
    assert_equal(converted("halves.guestprof"), "halves.guestprof")


@ONLY_CHROMIUM
@pytest.mark.parametrize("name", ["demo", "firmware-O2"])
def test_lines_single_calls_and_stacks(converted, profiles, name):
    report = converted(path := profiles(name))
    calls = {row["name"]: row for row in record("top", path, "--by", "call")["hot_spots"]}
    routines = record("annotate", path)["routines"]
    assert routines
    for routine in routines:
        report.browser.get(f"{Path('page.html').absolute().as_uri()}#routine={routine['name']}")
        assert report.selected == routine["name"]
        hits, selves, totals, labels, texts = (
            report.texts(f"#listing td:nth-child({column})") for column in (1, 2, 3, 5, 6)
        )
        figures = ([int(cell.replace(",", "") or 0) for cell in c] for c in (hits, selves, totals))
        lines = zip(labels, texts, *figures, strict=True)
        assert list(lines) == [tuple(line.values()) for line in routine["lines"]]
        for text in report.texts("#one-call"):
            times = [f"{calls[routine['name']][f'{key}_time']:,}" for key in ("min", "max", "p99")]
            found = re.findall(r"\b\d[\d,]*\b(?!%)", text)
            assert (found * 3 if text.startswith("Each") else found) == times
    assert report.texts("#stacks dd") == [
        f"{peak['bytes']:,} bytes, {peak['frames']} frames"
        for peak in record("top", path, "--by", "stack")["stacks"]
    ]


@ONLY_CHROMIUM
@pytest.mark.parametrize(
    ("names", "view"),
    [
        ((SMALL_JAVA, JAVA), ""),
        (("firmware-O0", "firmware-O2"), ""),
        (("firmware-O0", "firmware-O2"), "--counter reads --fold-inlined"),
        (("early", "late"), ""),
        (("early", "late"), "--focus update"),
        (("early", "late"), "--thread NMI"),
    ],
)
def test_a_comparison_is_as_diff_prints_it(show, profiles, demo, names, view):
    parts = {"early": (0, 9), "late": (50, 69)}
    for name in parts.keys() & set(names):
        formats.save(formats.video_range(demo, *parts[name]), f"{name}.guestprof")
    paths = [f"{name}.guestprof" if name in parts else profiles(name) for name in names]
    status, text, _ = guestprof("diff", *paths, *view.split(), *ALL, "-o", "page.html")
    assert status == 0
    report = show(Path("page.html").absolute())
    growth, before, after = map(plain, report.texts("#totals b"))
    change = plain(report.texts("#totals small")[0])
    assert text.startswith(f"Total {before} before, {after} after: {change} ({growth})\n")
    assert rows(report, "tree")[0][3:] == (change, growth)
    found = [
        (*figures, growth.replace("+new", "new"), name)
        for name, *figures, growth in rows(report, "spots")
        if growth != "same"
    ]
    assert Counter(found) == Counter(dict(sections(text))["Changes in self time"])


@ONLY_CHROMIUM
def test_a_routine_that_took_anothers_place_is_compared_as_by_diff(show):
    first, second = (formats.FrameLocation("", "f", file="a.c", address=at) for at in (16, 32))
    other = formats.FrameLocation("", "f", file="a.c", address=48)
    for name, frames in (
        ("a", {(first,): 5, (second,): 7}),
        ("b", {(second,): 1}),
        ("c", {(other,): 1}),
    ):
        formats.save(snapshot_of({"main": frames}, **CYCLES), f"{name}.guestprof")
    for after in "b", "c":
        text = guestprof("diff", "a.guestprof", f"{after}.guestprof", "-o", "page.html").out
        found = [row[1:3] for row in show(Path("page.html").absolute()).hot_spots()]
        assert found == [row[:2] for row in dict(sections(text))["Changes in self time"]]


@ONLY_CHROMIUM
def test_the_pytest_plugins_report_has_the_figures_of_its_message(show, monkeypatch):
    Path("test_game.py").write_text(SUITE)
    monkeypatch.setenv("COST", "37")
    command = [sys.executable, "-m", "pytest", "-q", "-k", "test_total"]
    message = subprocess.run(command, capture_output=True, text=True).stdout
    report = show(Path(re.search(r"Report: (.*)", message)[1]))
    found = {name: figures for name, *figures in rows(report, "spots")}
    assert f"update took {found['update'][2]} cycles" in message
    for name in "update", "collide":
        assert re.search(" +".join([*found[name], name]), message)


@ONLY_CHROMIUM
def test_a_moved_profile_finds_its_source_as_annotate_does(converted, clock):
    Path("first").mkdir()
    (source := Path("first/game.lua").absolute()).write_text("step()\n")
    profiler = tracer.Profiler(clock)
    profiler.enter("main"), profiler.at(formats.Site(file=str(source), line=1)), clock.advance(5)
    profiler.save("first/run.guestprof")
    shutil.move("first", "second")

    def text(*arguments):
        (line,) = record("annotate", *arguments)["routines"][0]["lines"]
        assert converted(*arguments).texts("#listing td:last-child") == [line["text"]]
        return line["text"]

    assert text("second/run.guestprof") == "step()"
    shutil.move("second/run.guestprof", ".")
    assert text("run.guestprof") == f"{source}:1"
    assert text("run.guestprof", "--source", "second") == "step()"
