"""The page shows what was asked for: searches, Back, links, and things that keep their places."""

from pathlib import Path

import attrs
import pytest
from selenium.webdriver import Keys

import formats
import tracer
from tests.cli.driver import guestprof
from tests.html.browser import ONLY_CHROMIUM
from tests.html.report import GAME, Report, over
from tests.profiles import CYCLES, chain, snapshot_of

pytestmark = pytest.mark.usefixtures("in_folder")

SEEN = """
const text = (selector) => [...document.querySelectorAll(selector)].map((e) => e.textContent);
return [
  ...["thread", "search"].map((id) => document.getElementById(id).value),
  document.documentElement.dataset.theme,
  ...text("#flame-note, #video-note, #details h2, #frame, [role=tab][aria-selected=true]"),
  ...text("[aria-sort], #spots-note"),
];
"""


@pytest.fixture
def compare(show):
    def compare(before, after, *options):
        formats.save(before, "a.guestprof"), formats.save(after, "b.guestprof")
        assert guestprof("diff", "a.guestprof", "b.guestprof", "-o", "d.html", *options).status == 0
        return show(Path("d.html").absolute())

    return compare


def test_each_back_undoes_one_action_and_a_link_shows_the_same(show, browser, demo):
    report = show(demo)
    actions = [
        lambda: report["#spots [aria-rowindex='4']"].click(),
        lambda: report["#spots"].send_keys(Keys.DOWN),
        lambda: report.press(Keys.DOWN),
        lambda: report["#spots .calls button"].click(),
        lambda: over(report, "#spots [aria-rowindex='2']").double_click().perform(),
        lambda: report["#worst-frame"].click(),
        lambda: report["#video-chart"].send_keys(Keys.RIGHT),
        lambda: report.press(Keys.RIGHT),
        lambda: report["#zoom-out"].click(),
        lambda: report["#slowest"].click(),
        lambda: report.pick(0),
        lambda: report["#search"].send_keys("music"),
        lambda: report.press(Keys.ESCAPE),
        lambda: report["#tree-tab"].click(),
        lambda: report.click("#whole-run"),
        lambda: report.point(0.9, 4).click().perform(),
    ]
    seen = []
    for action in actions:
        seen.append(browser.execute_script(SEEN))
        action()
        assert browser.execute_script(SEEN) != seen[-1]
    last, link = browser.execute_script(SEEN), browser.current_url
    for earlier in reversed(seen):
        report.back()
        assert browser.execute_script(SEEN) == earlier
    browser.get("about:blank"), browser.get(link), Report(browser)
    assert browser.execute_script(SEEN) == last


def test_a_key_that_is_held_is_one_step_back(show, browser):
    report = show(snapshot_of({"main": {f"f{n}": 900 - n for n in range(300)}}))
    script = """for (let n = 0; n < 250; n++) arguments[0].dispatchEvent(
        new KeyboardEvent("keydown", { key: "ArrowDown", repeat: n > 0 }))"""
    browser.execute_script(script, report["#spots"])
    report["#theme"].click()
    report.back()
    assert report.selected == "f250"
    report.back()
    assert report.selected == "f0"


def test_the_zoom_stays_when_the_video_frame_changes(show, clock):
    profiler = tracer.Profiler(clock, timeline=True)
    for routines in ("a", "b", "c"), ("c", "b"), ("a",):
        for routine in routines:
            with profiler.zone(routine):
                clock.advance({"a": 10, "b": 60, "c": 30}[routine])
        profiler.vsync()
    report = show(profiler.snapshot())
    report["#spots"].send_keys(Keys.DOWN, Keys.ENTER)
    notes = []
    for key in Keys.HOME, Keys.END, Keys.LEFT:
        report["#video-chart"].send_keys(key)
        notes.append((report.text("#flame-note"), report.selected))
    assert notes == [
        ("Zoomed in on c, 30.0%.", "b"),
        ("The call path that you zoomed in on did not run here.", "a"),
        ("Zoomed in on c, 33.3%.", "b"),
    ]


@ONLY_CHROMIUM
def test_a_click_on_the_timeline_selects_that_calls_path(show, clock):
    profiler = tracer.Profiler(clock, timeline=True)
    for caller, cost in ("draw", 70), ("update", 30):
        with profiler.zone(caller), profiler.zone("mul"):
            clock.advance(cost)
    report = show(profiler.snapshot())
    script = "arguments[0].ontoggle = () => arguments[1](); arguments[0].open = true"
    report.browser.execute_async_script(script, report["#timeline"])
    over(report, "#lanes canvas", 0.9, 0.75).click().perform()
    report.browser.refresh()
    assert Report(report.browser).texts("#details h3")[-1] == "Selected call path, under update"


@ONLY_CHROMIUM
def test_a_search_looks_past_the_zoom_and_the_thread(show):
    threads = {"a": {"draw>mul": 50, "update>mul": 20, "update>hit": 10}, "b": {"beep>mul": 5}}
    report = show(snapshot_of(threads, **CYCLES))
    report.pick(0)
    report["#spots"].send_keys(Keys.ENTER)

    def seen():
        zoomed = report.text("#flame-note").startswith("Zoomed")
        return report["#thread"].get_property("value"), zoomed, report.selected

    for text, expected in [
        ("hit", ("0", False, "hit")),
        ("beep", ("all", False, "beep")),
        ("", ("0", True, "mul")),
        ("mul", ("0", True, "mul")),
    ]:
        report.search(text)
        assert seen() == expected
    assert report["#wider"].text == "Show 1 in other threads"
    report["#wider"].click()
    assert report["#found"].text == "Found in 3 call paths, with 88.2% of the work"
    report["#spots"].send_keys(Keys.ENTER)
    assert report["#wider"].text == "Show 2 outside the zoom"


@ONLY_CHROMIUM
@pytest.mark.parametrize("width", [400, 1366])
def test_a_search_brings_its_matches_into_view(show, demo, resize, width):
    resize(width, 640)
    deep = chain([f"f{level}" for level in range(60)] + ["needle"], **CYCLES)
    report = show(attrs.evolve(deep, video_frames=demo.video_frames))
    assert not report.in_view("#spots .name")
    report["#search"].send_keys("needle")
    assert report.in_view("#search") and report.in_view("#spots .name")
    flame = report["#flame"]
    assert flame.get_property("scrollTop") + flame.size["height"] == flame.get_property(
        "scrollHeight"
    )


@pytest.mark.parametrize("width", [400, 640, 1366])
@ONLY_CHROMIUM
def test_what_is_clicked_stays_under_the_pointer(show, browser, demo, resize, width):
    resize(width)
    report = show(demo)
    place = "const { x, y } = arguments[0].getBoundingClientRect(); return [x, y]"
    for selector, across, down, block in [
        ("#video-chart", 0.3, 0.5, "nearest"),
        ("#whole-run", 0.5, 0.5, "nearest"),
        ("#flame", 0.5, 0.4, "center"),
        ("#spots", 0.3, 0.5, "start"),
        ("#slowest", 0.5, 0.5, "center"),
        ("#tree-tab", 0.5, 0.5, "center"),
        ("#expand", 0.5, 0.5, "center"),
    ]:
        browser.execute_script(
            "arguments[0].scrollIntoView(arguments[1])", report[selector], {"block": block}
        )
        part = report["#details" if selector == "#slowest" else selector]
        before = browser.execute_script(place, part)
        over(report, selector, across, down).click().perform()
        assert browser.execute_script(place, part) == pytest.approx(before, abs=1), selector


@ONLY_CHROMIUM
def test_at_400_pixels_the_sorted_column_is_in_view_and_no_figure_is_cut(show, compare, resize):
    resize(400)
    small, large = (snapshot_of({"main": {"f>g": n, "f>h": 7}}, **CYCLES) for n in (10**9, 10**11))
    for opened in lambda: show(large), lambda: compare(small, large), lambda: compare(large, small):
        report = opened()
        for table in "spots", "tree":
            report.click(f"#{table}-tab")
            report.browser.execute_script("arguments[0].scrollIntoView()", report["#tables"])
            key = report[f"#{table} [aria-sort]"].get_dom_attribute("data-key")
            cell = f"#{table} [aria-selected=true] [data-key={key}]"
            assert report.in_view(f"{cell} .amount") and report.in_view(f"{cell} .share")
            assert report[f"{cell} .amount"].rect["x"] >= report[cell].rect["x"]
        for part in "html", "#details":
            assert report[part].get_property("scrollWidth") <= report[part].get_property(
                "clientWidth"
            )


@ONLY_CHROMIUM
def test_a_comparison_has_both_sides_of_callers_callees_and_lines(compare):
    def run(folder, source, costs):
        Path(folder).mkdir()
        (file := Path(folder, "game.lua").absolute()).write_text(source)
        profiler = tracer.Profiler(clock := tracer.CycleClock(1000))
        with profiler.zone("main"), profiler.zone("draw"):
            for line, cost in costs.items():
                profiler.at(formats.Site(file=str(file), line=line)), clock.advance(cost)
            for _ in costs:
                with profiler.zone("mul"):
                    clock.advance(1)
        return profiler.snapshot()

    runs = run("a", "x()\n<y>\n", {1: 5, 2: 20}), run("b", "w()\nx()\n<y>\n", {1: 3, 2: 5, 3: 10})
    report = compare(*runs)
    assert report.links("callers") == [("main", "1 → 1 call", "27 → 21")]
    assert report.links("callees") == [("mul", "2 → 3 calls", "2 → 3")]
    assert report.texts("#listing td") == [
        *("0", "3", "+3", "▲ new", "1", "w()"),
        *("20", "10", "\N{MINUS SIGN}10", "▼ 50.00%", "3", "<y>"),
    ]
    assert "w()" not in compare(*runs, "--no-source").text("#listing")


@ONLY_CHROMIUM
def test_an_empty_part_says_why(show, browser, clock):
    profiler = tracer.Profiler(clock, timeline=True)
    for thread in "game", "sound", "<idle>":
        profiler.switch_to(profiler.measure_thread(thread))
        with profiler.zone("f"):
            clock.advance(5)
        profiler.vsync()
    report = show(snapshot := profiler.snapshot())
    page, game = browser.current_url, [tree.name for tree in snapshot.threads].index("game")
    browser.get(f"{page}#frames=1&thread={game}")
    assert report["#empty"].text == "game did not run in video frame 1. Pick another thread."
    browser.get(f"{page}#frames=2")
    assert report["#empty"].text == "The guest was idle in video frame 2."
    assert show(formats.focus(GAME, "mul")).text("#spots-note").startswith("1 routine.")


@ONLY_CHROMIUM
def test_a_report_of_a_part_says_what_is_of_the_whole(show, browser, clock):
    profiler = tracer.Profiler(clock, timeline=True)
    for thread in "game", "sound":
        profiler.switch_to(profiler.measure_thread(thread))
        for routine in "f", "g":
            with profiler.zone(routine):
                clock.advance(5)
        profiler.vsync()
    formats.save(profiler.snapshot(), "run.guestprof")

    def converted(*view):
        assert guestprof("convert", "run.guestprof", "part.html", *view).status == 0
        return show(Path("part.html").absolute())

    assert converted().text("#video-title") == "Work per video frame"
    assert converted("--focus", "f").text("#video-title").endswith(", counting all routines")
    report = converted("--thread", "game")
    assert report.text("#video-title") == "Work per video frame, counting all threads"
    totals = report.pairs("#totals")
    assert totals["Ran for"].startswith("50.0%") and "Recorded" not in totals
    browser.get(f"{browser.current_url}#frames=1")
    assert report["#empty"].text == "game did not run in video frame 1."
    assert "Hz" not in report.text("#totals")


# Has the chart of video frames drawn again, and gives the heights of its bars and its texts.
DRAWN = """
const drawn = { fillRect: [], fillText: [] }, context = CanvasRenderingContext2D.prototype;
for (const name in drawn) {
  context[name] = function (...given) {
    if (this.canvas.closest("#video-chart")) drawn[name].push(given);
  };
}
addEventListener("popstate", () => setTimeout(arguments[0], 0, drawn));
location.hash = "theme=dark";
"""


@ONLY_CHROMIUM
@pytest.mark.parametrize(("spike", "ratio", "dashes"), [(3, 3, 1), (16, 4, 1), (1000, 4, 0)])
def test_a_bar_is_cut_at_four_times_the_median(show, browser, clock, spike, ratio, dashes):
    profiler = tracer.Profiler(clock)
    for ticks in [100] * 39 + [100 * spike]:
        with profiler.zone("f"):
            clock.advance(ticks)
        profiler.vsync()
    show(profiler.snapshot())
    drawn = browser.execute_async_script(DRAWN)
    bars = [-height for *_, height in drawn["fillRect"] if height < 0]
    assert max(bars) / min(bars) == pytest.approx(ratio)
    assert any(box[2:] == [4, 1] for box in drawn["fillRect"]) == dashes
    assert any("dashes" in text for text, *_ in drawn["fillText"]) == dashes
