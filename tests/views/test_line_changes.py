"""The lines of two runs are matched, although edits and new builds move them."""

import io

import tracer
from formats import FrameLocation, Site, focus, merge
from formats.html import write_comparison
from formats.views import Comparison, changed_lines


def run(costs, routine="f"):
    profiler = tracer.Profiler(clock := tracer.CycleClock(1000))
    with profiler.zone(routine):
        for site, cost in costs.items():
            profiler.at(site), clock.advance(cost)
    return profiler.snapshot()


def run_source(file, text, costs):
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    return run({Site(file=str(file), line=line): cost for line, cost in costs.items()})


def test_an_edited_line_is_one_that_went_and_one_that_came(tmp_path):
    before = run_source(tmp_path / "a/x.c", "a\nb\nc\n", {1: 1, 2: 2, 3: 3})
    after = run_source(tmp_path / "b/x.c", "\na\nB\nc\n", {2: 1, 3: 9, 4: 4})
    (found,) = changed_lines(before, after)
    assert found.lines == [("2", "b", 2, 0), ("3", "B", 0, 9), ("4", "c", 3, 4)]
    assert not found.is_guess


def test_without_the_old_source_lines_keep_their_place_in_the_routine(tmp_path):
    before = run_source(tmp_path / "x.c", "a\nb\n", {1: 1, 2: 2})
    after = run_source(tmp_path / "x.c", "\n\na\nb\n", {3: 1, 4: 5})
    (found,) = changed_lines(before, after)
    assert (found.lines, found.is_guess) == ([("4", "b", 2, 5)], True)


def test_instructions_are_matched_by_their_distance_from_the_routines_start():
    def built(start, costs):
        sites = [Site(address=start + 2 * n, instruction=f"b {start}") for n in range(2)]
        return run(dict(zip(sites, costs, strict=True)), FrameLocation("", "f", address=start))

    (found,) = changed_lines(built(16, [1, 2]), built(32, [1, 7]))
    assert found.lines == [("0x0022", "b 32", 2, 7)]


def test_a_routine_in_one_run_only_has_its_lines():
    found = changed_lines(run({Site(line=1): 4}, "old"), run({Site(line=1): 6}, "new"))
    assert {str(one.location): one.lines for one in found} == {
        "old": [("", "line 1", 4, 0)],
        "new": [("", "line 1", 0, 6)],
    }


def test_a_routine_that_is_known_by_its_address_has_the_files_of_its_sites():
    def built(folder, cost):
        costs = {Site(3, file=f"{folder}/main.c", address=16): cost, Site(address=18): 1}
        return run(costs, FrameLocation("", "main", address=16))

    (found,) = changed_lines(*(runs := (built("old", 1), built("new", 2))))
    assert (found.location.file, found.files) == (None, ["new/main.c"])
    write_comparison(Comparison.of(*runs), ["old", "new"], page := io.BytesIO())
    assert b'"notes":["new/main.c"]' in page.getvalue()


def test_time_outside_a_focus_is_no_changed_line():
    def focused(cost):
        both = merge([run({Site(line=1): cost}), run({Site(line=2): cost}, "g")])
        return focus(both, "f")

    assert [str(one.location) for one in changed_lines(focused(1), focused(2))] == ["f"]
