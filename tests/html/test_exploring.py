"""Ranges of video frames, lanes, source, comparisons and the URL, in Chromium and Firefox."""

from array import array

import attrs
from selenium.common import WebDriverException
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

import formats
import tracer
from formats import FrameLocation, VideoFrames
from formats.html import lanes, parts
from tests.html.report import GAME, Report, hot_spots, over
from tests.profiles import CYCLES, chain, snapshot_of
from tests.support import shared
from tracer.cli import main


def assert_shows(report, snapshot, first, last=None):
    part = formats.video_range(snapshot, first, last)
    name = f"video frames {first} to {last}" if last else f"video frame {first}"
    assert set(report.texts(".badge")) == {f"{name} only"}
    assert report.texts("#totals b")[0] == f"{sum(part.video_frames.work):,} cycles"
    assert report.texts("#video-figures dd")[0] == f"{part.video_frames.max:,} cycles"
    assert sorted(report.hot_spots()) == sorted(hot_spots(part))


def test_a_click_a_drag_and_keys_select_video_frames(show, demo):
    report, frames = show(demo), demo.video_frames
    figures = frames.max, frames.p99, frames.mean, frames.min
    assert report.texts("#video-figures dd") == [f"{figure:,.0f} cycles" for figure in figures]
    over(report, "#video-chart", 30.5 / 120).click().perform()
    assert_shows(report, demo, 30)
    over(report, "#video-chart", 60.5 / 120).click_and_hold().perform()
    over(report, "#video-chart", 40.5 / 120).release().perform()
    assert_shows(report, demo, 40, 60)
    report["#chart-in"].click()
    over(report, "#video-chart", 1.5 / 21).click().perform()
    assert_shows(report, demo, 41)
    report["#video-chart"].send_keys(Keys.END, Keys.LEFT, Keys.SHIFT, Keys.LEFT, Keys.LEFT)
    assert_shows(report, demo, 116, 118)
    report["#worst-frame"].click()
    assert_shows(report, demo, frames.worst)
    report["#whole-run"].click()
    assert report.hot_spots() == hot_spots(demo)
    assert "left out" in show(demo, timeline=False)["#video-limits"].text


def test_a_long_run_is_grouped_but_its_worst_frame_stays_single(show, demo, monkeypatch):
    monkeypatch.setattr(parts, "MOST_CELLS", 600)
    monkeypatch.setattr(lanes, "MOST_SLICES", 3000)
    report = show(demo)
    assert "in groups of up to" in report["#video-limits"].text
    report["#video-chart"].send_keys(Keys.HOME)
    last = int(report.texts(".badge")[0].split()[-2])
    assert last > 0
    assert_shows(report, demo, 0, last)
    assert "too many calls" in report.text("#timeline-note")
    report["#worst-frame"].click()
    assert_shows(report, demo, demo.video_frames.worst)
    assert "NMI" in report.texts("#lanes .name")


def test_one_huge_frame_among_more_than_pixels_shows_and_flattens_nothing(show, browser):
    ends = array("q", (100 * n + (n > 25_000) * 10**6 for n in range(1, 50_001)))
    frames = VideoFrames(1000, array("q", [0]) + ends[:-1], ends, array("q", [0] * 50_000))
    report = show(attrs.evolve(GAME, video_frames=frames))
    script = """const canvas = document.querySelector("#video-chart canvas");
        const column = canvas.getContext("2d").getImageData(10, 0, 1, canvas.height).data;
        return column.filter((value, at) => at % 4 === 3 && value === 255).length / canvas.height"""
    assert 0.15 < browser.execute_script(script) < 0.3, "a usual bar is a quarter of the cut one"
    report["#worst-frame"].click()
    assert report.text("#video-note") == "Video frame 26,000: 1,000,100 cycles"
    assert "has no timeline" in report["#empty"].text


def test_lanes_and_markers_stand_at_their_times(show):
    profiler = tracer.Profiler(clock := tracer.CycleClock(1000), timeline=True)
    profiler.enter("loop")
    for _ in range(2):
        clock.advance(20)
        profiler.mark("<b>level")
        clock.advance(30)
        profiler.enter("draw")
        clock.advance(50)
        profiler.exit()
        profiler.vsync()
    report = show(profiler.snapshot())
    report["#video-chart"].send_keys(Keys.END)
    assert report.texts("#lanes .name") == ["Markers", "MainThread"]
    over(report, "#lanes canvas", 0.2).perform()
    assert report.texts("#tooltip p") == ["<b>level, 20 cycles in"]
    lane = "#lanes > :last-child canvas"
    over(report, lane, 0.48, 0.75).perform()
    assert not report["#tooltip"].is_displayed()
    over(report, lane, 0.6, 0.25).click().perform()
    assert report.texts("#tooltip p") == ["loop", "running draw", "60 cycles in"]
    assert report.selected == "loop"


def test_the_selected_routine_shows_its_lines_unless_source_is_left_out(show, tmp_path):
    source = tmp_path / "game.lua"
    source.write_text("local <i>secret\nstep()\n" + "\n" * 9 + "never_ran()\n")
    profiler = tracer.Profiler(clock := tracer.CycleClock(1000))
    profiler.enter("main")
    for line, cycles in (1, 10), (2, 15), (2, 15):
        profiler.at(formats.Site(file=str(source), line=line))
        clock.advance(cycles)
    report = show(snapshot := profiler.snapshot())
    assert report.texts("#listing .hottest td") == ["2", "30", "30", "75.0%", "2", "step()"]
    assert "<i>secret" in report["#listing"].text
    assert "never_ran" not in (tmp_path / "report.html").read_text("utf-8")
    report = show(snapshot, source=False)
    assert report.texts("#listing .hottest td")[-1].endswith("game.lua:2")
    assert "secret" not in (tmp_path / "report.html").read_text("utf-8")


def test_a_comparison_says_in_signs_what_it_says_in_colour(show, tmp_path):
    before = {"loop": 100, "loop>draw": 500, "loop>old": 50, "loop>mul": 350}
    after = {"loop": 100, "loop>draw": 250, "loop>new": 150, "loop>mul": 700}
    paths = [str(tmp_path / name) for name in ("a.guestprof", "b.guestprof", "diff.html")]
    for frames, path in zip((before, after), paths, strict=False):
        formats.save(snapshot_of({"main": frames}, **CYCLES), path)
    assert main(["diff", *paths[:2], "-o", paths[2]]) == 0
    report = show(tmp_path / "diff.html")
    assert report.texts("#totals b") == ["▲ 20.00%", "1,000 cycles", "1,200 cycles"]
    assert report.hot_spots() == [
        ("mul", "350", "700", "+350"),
        ("draw", "500", "250", "\N{MINUS SIGN}250"),
        ("new", "0", "150", "+150"),
        ("old", "50", "0", "\N{MINUS SIGN}50"),
        ("loop", "100", "100", "0"),
    ]
    assert report.texts("#spots .share") == ["▲ 100.00%", "▼ 50.00%", "▲ new", "▼ 100.00%", "same"]
    grown, shrunk = report.flame_colour(0.5, 2), report.flame_colour(0.78, 2)
    assert grown[0] > grown[2] and shrunk[0] < shrunk[2]
    kinds = "grown", "shrunk", "same"
    colours = {
        report[f"#spots .{kind}"].value_of_css_property("background-color") for kind in kinds
    }
    assert len(colours) == 3
    Select(report["#measure"]).select_by_value("before")
    report.point(0.87, 2).perform()
    assert report.text("#tooltip b") == "old"


def test_a_java_snapshot_opens_on_cpu_time_and_counts_hits(show):
    snapshot = formats.load(shared("nps-real/v1.2-sampled.nps"))
    report = show(snapshot)
    assert report.texts("#spots button")[-1] == "Hits"
    by_cpu = report.texts("#spots .name")
    Select(report["#measure"]).select_by_value("time")
    assert report.texts("#spots .name")[0].startswith(str(formats.hot_spots(snapshot)[0].location))
    assert report.texts("#spots .name")[:5] != by_cpu[:5]
    assert not any(word in by_cpu[0] for word in ("sleep", "park", "wait"))


def test_back_and_reloading_show_what_the_controls_say(show, browser, demo):
    report = show(demo)
    nmi = [tree.name for tree in demo.threads].index("NMI")
    report.pick(nmi)
    report["#worst-frame"].click()
    report["#theme"].click()
    report["#flame"].send_keys(Keys.HOME, Keys.DOWN, Keys.ENTER)
    report["#search"].send_keys("nmi")

    def seen():
        values = [report[field].get_property("value") for field in ("#thread", "#search")]
        theme = report["html"].get_dom_attribute("data-theme")
        return values, theme, report.text("#flame-note"), report.texts("#spots .amount")

    before = seen()
    assert before[2].startswith("Zoomed in")
    browser.get("about:blank")
    for step in browser.back, browser.refresh:
        step()
        report = Report(browser)
        assert seen() == before
    for _ in range(4):
        report.back()
    assert report.hot_spots() == hot_spots(formats.only_thread(demo, "NMI"))


def test_a_search_keeps_the_zoom_and_the_rows(show):
    report = show(GAME)
    report["#tree-tab"].click()
    report["#tree"].send_keys(Keys.END, Keys.UP, Keys.LEFT, Keys.ENTER)
    rows = report.names("tree")
    report.press("/", "draw", Keys.ESCAPE)
    assert report.names("tree") == rows == ["main", "loop", "draw", "mul", "update"]
    assert report.text("#flame-note").startswith("Zoomed in on update")


def test_a_double_click_zooms_once_and_scrolling_hides_the_tooltip(show, browser):
    report = show(chain([f"f{level}" for level in range(1, 60)]))
    scroll = "arguments[0].scrollTop = arguments[1]; requestAnimationFrame(arguments[2])"
    browser.execute_async_script(scroll, report["#flame"], 0)
    level = int(report["#flame"].size["height"]) // 22 - 1
    report.point(0.5, level).double_click().perform()
    assert report.selected == f"f{level}"
    report.point(0.4, 2).perform()
    assert report["#tooltip"].is_displayed()
    browser.execute_async_script(scroll, report["#flame"], 400)
    assert not report["#tooltip"].is_displayed()


def test_names_keep_their_room_and_amounts_stay_reachable(show, resize):
    resize(390)
    report = show(chain(["search"] * 40 + ["x" * 2700], **CYCLES))
    report["#search"].send_keys("xx")
    report["#tree-tab"].click()
    assert report["#tree [aria-selected=true] .name"].size["width"] > 100
    assert report["#tree [aria-selected=true] .amount"].value_of_css_property("display") != "none"
    assert report["#details .figures"].rect["y"] - report["#details"].rect["y"] < 120
    assert report["html"].get_property("scrollWidth") <= report["html"].get_property("clientWidth")


def test_a_name_drops_what_it_shares(show):
    classes = "a.b.Codec$1", "a.b.Codec$2", "a.c.Map", "a.d.Map"
    places = [FrameLocation(name, "apply") for name in classes] + [
        FrameLocation("", "ns::Box<a::b>::get(c::d)"),
        FrameLocation("", "ns::Box<a::c>::get(c::d)"),
    ]
    report = show(snapshot_of({"main": {(at,): 9 - n for n, at in enumerate(places)}}))
    assert report.texts("#spots .name > :last-child") == [
        *("Codec$1.apply", "Codec$2.apply", "c.Map.apply", "d.Map.apply"),
        *("Box<a::b>::get(c::d)", "Box<a::c>::get(c::d)"),
    ]


def test_time_elsewhere_is_no_hot_spot(show):
    assert show(formats.focus(GAME, "update")).names("spots") == ["mul", "update"]


def test_it_works_in_a_notebooks_frame(show, browser, demo, tmp_path):
    (tmp_path / "cell.html").write_text(f'<meta charset="utf-8">{demo._repr_html_()}', "utf-8")
    show(tmp_path / "cell.html")
    browser.switch_to.frame(0)
    (report := Report(browser))["#video-chart"].send_keys(Keys.HOME, Keys.RIGHT)
    assert report.texts("#totals b")[0] == f"{demo.video_frames.work[1]:,} cycles"


def test_a_focused_comparison_has_the_commands_totals(show, tmp_path):
    paths = [str(tmp_path / name) for name in ("a.guestprof", "b.guestprof", "diff.html")]
    for frames, path in zip(
        ({"a": 100, "a>fib": 400}, {"a": 900, "a>fib": 100}), paths, strict=False
    ):
        formats.save(snapshot_of({"main": frames}, **CYCLES), path)
    assert main(["diff", *paths[:2], "--focus", "fib", "-o", paths[2]]) == 0
    assert show(tmp_path / "diff.html").texts("#totals b") == [
        "▼ 75.00%",
        "400 cycles",
        "100 cycles",
    ]


def test_a_reversed_page_says_so_and_has_the_true_hot_spots(show):
    report = show(formats.callers(GAME))
    assert report.text("#tree-tab") == "Reversed call tree"
    assert report.hot_spots() == hot_spots(GAME)
    assert report.selected == "draw"
    assert report.links("callers") == [("loop", "2 calls", "700")]
    assert report.links("callees") == [("mul", "5 calls", "200")]


def test_a_picked_thread_has_its_time_and_its_hottest_routine(show):
    report = show(snapshot_of({"a": {"f": 500}, "b": {"f": 100, "f>g": 400}}, **CYCLES))
    assert report.selected == "f"
    report.pick(1)
    assert (report.selected, report.texts("#totals dt")[-1]) == ("g", "In b")
    assert report.texts("#totals b")[-1] == "500 cycles"


def test_a_counter_a_slow_call_and_a_link_to_a_routine(show, clock):
    profiler = tracer.Profiler(clock, timeline=True)
    for frame in range(9):
        with profiler.zone("draw"):
            clock.advance(90 if frame == 6 else 10)
        with profiler.zone("pay"):
            profiler.count("gas", 21), clock.advance(1)
        profiler.vsync()
    report = show(snapshot := profiler.snapshot())
    assert report.text("#one-call") == "10 to 90 cycles; 99% took at most 90"
    report["#slowest"].click()
    assert (report.text("#summary .badge"), report.selected) == ("video frame 6 only", "draw")
    browser, address = report.browser, report.browser.current_url.partition("#")[0]
    browser.get("about:blank"), browser.get(f"{address}#routine=pay")
    assert Report(browser).selected == "pay"
    Select(report["#view"]).select_by_visible_text("gas")
    WebDriverWait(browser, 20, ignored_exceptions=[WebDriverException]).until(
        lambda _: report.texts("#totals b")[:1] == ["189 gas"]
    )
    assert Report(browser).hot_spots() == hot_spots(formats.by_counter(snapshot, "gas"))
