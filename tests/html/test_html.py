"""The HTML report, in Chromium and Firefox: what it shows is what the snapshot holds."""

from collections import Counter

import pytest
from selenium.webdriver import Keys

import formats
from formats import FrameLocation
from formats.model import word
from formats.model.notices import describe
from tests.html.browser import ONLY_CHROMIUM
from tests.html.report import GAME, hot_spots, shown
from tests.profiles import AWKWARD_NAMES, CYCLES, chain, reference, snapshot_of, stacks


def test_hot_spots_are_the_snapshots_and_idle_time_is_not_work(show, demo):
    report = show(demo)
    times = {tree.name: tree.total_time for tree in demo.threads}
    idle = times.pop("<idle>")
    work = sum(times.values())
    totals = dict(zip(report.texts("#totals dt"), report.texts("#totals b"), strict=True))
    assert totals == {
        "Work": f"{work:,} cycles",
        "Load": f"{work / (work + idle):.1%}",
        "Recorded": "100.0%",
        "Threads": "2",
        "Video frames": "120",
    }
    _idle, hottest, *_ = formats.hot_spots(demo)
    shares = [f"{time / work:.1%}" for time in (hottest.self_time, hottest.total_time)]
    assert report.texts("#spots .share")[:2] == shares
    assert report.hot_spots() == hot_spots(demo)


def test_each_thread_can_be_picked_and_has_its_whole_tree(show, demo):
    report = show(demo)
    report["#tree-tab"].click()
    for number, tree in enumerate(demo.threads):
        report.pick(number)
        report["#expand"].click()
        root, *rows = report.table("tree")
        assert root == (1, tree.name, f"{tree.total_time:,}", "")
        assert Counter(rows) == Counter(
            (f.depth + 1, str(f.location), f"{f.self_time:,}", f"{f.total_time:,}", f"{f.calls:,}")
            for f in tree.walk()
        )
    report.pick(0)
    assert report.hot_spots() == hot_spots(formats.only_thread(demo, demo.threads[0].name))


@pytest.mark.parametrize("fields", [{}, {"unit": "us"}, {"sampled": True}], ids=str)
def test_wall_time_and_samples(show, fields):
    frames = {"a": (9, 999), "a>b": (6, 1_234_567), "a>b>a": (4, 3 * 10**9), "a>c": (2, 45_678)}
    snapshot = snapshot_of({"main": frames, "other": {"b": (1, 7), "d": (1, 0)}}, **fields)
    report = show(snapshot)
    assert report.hot_spots() == hot_spots(snapshot)
    assert report.texts("#spots button")[-1] == ("Samples" if snapshot.sampled else "Calls")


def test_a_frame_shows_its_place_cpu_time_and_extremes(show):
    at = FrameLocation("Vm", "wait", "()V", file="vm.py", line=7, address=2**63 + 1, bank=2)
    report = show(snapshot_of({"main": {(at,): (2, 1000, 400)}}, **CYCLES))
    assert report.text("#place") == "()V · vm.py:7 · bank 2 · 0x8000000000000001"
    assert report.pairs("#frame")["With sleep"] == "1,000 cycles"

    snapshot = reference("nested")
    report = show(snapshot)
    (frame,) = (f for f in snapshot.threads[0].walk() if str(f.location) == report.selected)
    figures = report.pairs("#frame")
    assert figures["Shortest call"] == shown(frame.min_time, snapshot)
    assert figures["Longest call"] == shown(frame.max_time, snapshot)


def test_callers_and_callees_count_recursion_once_and_lead_on(show, demo):
    report = show(demo)
    report["#search"].send_keys("search")
    calls, times = Counter(), Counter()
    for stack, frame in stacks(demo.threads[0]):
        edges = list(zip(map(str, stack), map(str, stack[1:]), strict=False))
        calls.update(dict.fromkeys(edges[-1:], frame.calls))
        times.update(dict.fromkeys(edges, frame.self_time))
    for kind, near, far in ("callers", 1, 0), ("callees", 0, 1):
        assert report.links(kind) == [
            (edge[far], f"{calls[edge]:,} calls", f"{time:,}")
            for edge, time in times.most_common()
            if edge[near] == "search"
        ]
    report["#callers button"].click()
    assert report.selected == "plan_enemy"


def test_long_lists_of_callers_say_how_many_more_there_are(show):
    report = show(snapshot_of({"main": {(f"f{n}", "leaf"): 100 - n for n in range(70)}}))
    assert report.text("#callers > :last-child") == "20 more"
    report["#callers > :last-child"].click()
    assert report.texts("#callers .name") == [f"f{n}" for n in range(70)]


def test_a_long_class_name_gives_way_to_the_method(show):
    at = FrameLocation("org.example." * 30 + "Vm", "step")
    report = show(snapshot_of({"main": {(at,): 1}}))
    assert report.names("spots") == [str(at)]
    cell, method = report["#spots [role=gridcell]"].rect, report["#spots .name > :last-child"]
    assert method.text == "step"
    assert 20 < method.rect["width"] <= cell["x"] + cell["width"] - method.rect["x"]


def test_tables_sort_by_any_column_either_way(show):
    report = show(GAME)
    assert report.names("spots") == ["draw", "mul", "loop", "update"]
    for column, names in [
        ("calls", ["mul", "update", "draw", "loop"]),
        ("calls", ["loop", "draw", "update", "mul"]),
        ("routine", ["draw", "loop", "mul", "update"]),
    ]:
        report[f"#spots .{column} button"].click()
        assert report.names("spots") == names
    assert report.text("#spots [aria-sort=ascending]") == "Routine"

    assert report.names("tree") == ["main", "loop", "draw", "mul", "update", "mul"]
    report["#tree .calls button"].click()
    assert report.names("tree") == ["main", "loop", "update", "mul", "draw", "mul"]


def test_search_filters_the_tables_and_lights_up_the_flame_graph(show):
    report = show(GAME)
    report.press("/", "UPD")
    assert report.text("#matches") == "Found in 1 call path, with 20.0% of the work"
    assert report.names("spots") == ["update"]
    assert report.names("tree") == ["main", "loop", "update", "mul"]
    assert report.text("#tree-note").startswith("3 of 5 call paths")
    root, draw, update = (report.flame_colour(*at) for at in [(0.5, 0), (0.5, 2), (0.85, 2)])
    assert root == draw != update

    report.press("/", Keys.END, "(")
    assert (report.text("#matches"), report.names("spots")) == ("No routine matches", [])
    report.press(Keys.ESCAPE)
    assert len(report.names("tree")) == 6


def test_the_flame_graph_has_true_widths_and_zooms_on_a_click(show):
    report = show(GAME)

    def under(across, level):
        report.point(across, level).perform()
        return report.text("#tooltip b") if report["#tooltip"].is_displayed() else None

    assert [under(x, 2) for x in (0.69, 0.71, 0.89, 0.91)] == ["draw", "update", "update", None]
    assert (report.flame_colour(0.89, 2)[3], report.flame_colour(0.91, 2)[3]) == (255, 0)
    report.point(0.8, 2).click().perform()
    assert report.text("#flame-note") == "Zoomed in on update, 20.0%."
    assert [under(x, 3) for x in (0.76, 0.74)] == [None, "mul"]
    assert report.pairs("#tooltip")["Calls"] == "7"
    report["#zoom-out"].click()
    assert under(0.5, 2) == "draw"


def test_frames_too_narrow_to_draw_are_counted_and_can_be_reached(show):
    report = show(snapshot_of({"main": {"big": 10**6, "big>tiny>tinier": 1, "none": 0}}))
    assert report.text("#flame-note").endswith("Too narrow to draw: 3 call paths.")
    report["#flame"].send_keys(Keys.DOWN)
    assert report.text("#flame-note") == "Zoomed in on tiny, 0.0%."


def test_the_keyboard_reaches_every_control_with_visible_focus(show, browser, demo):
    report = show(demo)
    stops = []
    for _ in range(20):
        report.press(Keys.TAB)
        focused = browser.switch_to.active_element
        assert focused.value_of_css_property("outline-style") == "solid"
        assert focused.accessible_name
        stops.append(focused.get_dom_attribute("id") or focused.text.split()[0])
    assert " ".join(stops) == (
        "thread search theme show-keys worst-frame whole-run chart-in chart-out video-chart"
        " Timeline zoom-out flame spots-tab spots Routine Self Total Calls update swap"
    )
    report.press("?")
    assert report["#keys"].is_displayed()


def test_keys_move_through_the_flame_graph_and_the_tables(show):
    report = show(GAME)
    report["#flame"].send_keys(Keys.RIGHT, Keys.DOWN)
    assert report.text("#flame-selection").startswith("mul, Total 150 cycles (15.0%)")
    report.press(Keys.UP, Keys.ENTER)
    assert report.text("#flame-note").startswith("Zoomed in on update")
    report.press(Keys.ESCAPE)
    assert report.text("#flame-note").startswith("Click a box")

    report["#spots"].send_keys(Keys.HOME, Keys.DOWN)
    assert report.selected == "mul"
    report["#spots-tab"].send_keys(Keys.RIGHT)
    report.press(Keys.TAB, Keys.LEFT, Keys.LEFT)
    row = report["#" + report["#tree"].get_dom_attribute("aria-activedescendant")]
    assert (row.text.split()[0], row.get_dom_attribute("aria-expanded")) == ("draw", "false")
    assert report.names("tree") == ["main", "loop", "draw", "update", "mul"]
    report.press(Keys.RIGHT, Keys.RIGHT)
    assert report.pairs("#frame")["Calls"] == "5"


def test_names_stay_text(show):
    markup = [
        "<!--",
        "<!--<script>",
        "<img src=x onerror=alert(1)>",
        "&lt;",
        "$script",
        "__proto__",
    ]
    names = AWKWARD_NAMES + markup
    notices = {"depth_folded": 1234, "</script><b>": 1}
    threads = {name: {(name,): 100 - number} for number, name in enumerate(names)}
    report = show(snapshot_of(threads, unit="<i>", notices=notices))
    words = [word(name) for name in names]
    assert report.names("spots") == words
    assert [text.rpartition(" (")[0] for text in report.texts("#thread option")[1:]] == words
    assert report.texts("#notices li") == [describe(*notice) for notice in notices.items()]
    assert report["#notices li"].is_displayed()
    assert report.texts("#totals b")[0].endswith(" <i>")
    assert report.texts("img, i") == []


@ONLY_CHROMIUM
def test_the_page_may_request_nothing_and_run_no_other_script(show, browser, tmp_path):
    show(GAME)
    (tmp_path / "other.js").write_text("window.ran = true")
    browser.execute_async_script("""
        const script = Object.assign(document.createElement("script"), { src: "other.js" });
        script.onload = script.onerror = () => arguments[0]();
        document.body.append(script);""")
    assert browser.execute_script("return window.ran") is None
    (refusal,) = browser.get_log("browser")
    assert "Content Security Policy" in refusal["message"]


@pytest.mark.parametrize("threads", [{}, {"main": {}}, {"a": {}, "b": {}}], ids=len)
def test_an_empty_profile_says_so(show, threads):
    report = show(snapshot_of(threads))
    assert report["#empty"].text == "No calls were recorded."
    assert "NaN" not in report["body"].text


def test_a_guest_that_only_idled_shows_that(show):
    assert show(snapshot_of({"<idle>": {"<idle>": 5}})).names("spots") == ["<idle>"]


def test_a_tree_far_deeper_than_the_scripts_stack(show):
    snapshot = chain(["ping", "pong"] * 10_000 + ["leaf"], **CYCLES)
    report = show(snapshot)
    assert report.hot_spots() == hot_spots(snapshot)
    report["#tree-tab"].click()
    report["#expand"].click()
    report["#tree"].send_keys(Keys.END, Keys.ENTER)
    assert report.text("#tree [aria-selected=true] .routine") == "[20001]leaf"
    assert report.text("#flame-note") == "Zoomed in on leaf, 0.0%."
    assert len(report.texts("#tree [role=row]")) < 50


def test_counts_that_javascript_rounds_are_marked(show):
    frames = {"huge": (2**62, 2**62 + 1), "exact": (2**53 - 1, 2**53 - 1)}
    assert show(snapshot_of({"main": frames}, **CYCLES)).hot_spots() == [
        ("huge", *["≈4.611686e+18"] * 3),
        ("exact", *["9,007,199,254,740,991"] * 3),
    ]


@ONLY_CHROMIUM
def test_the_theme_follows_the_system_and_the_toggle(show, browser):
    def colours():
        return report["body"].value_of_css_property("background-color"), report.flame_colour(0.5, 1)

    seen = []
    for scheme in "dark", "light":
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        report = show(GAME)
        seen.append(colours())
    dark, light = seen
    assert (dark[0], light[0]) == ("rgba(19, 20, 23, 1)", "rgba(244, 243, 240, 1)")
    assert dark[1] != light[1]
    report["#theme"].click()
    assert colours() == dark
