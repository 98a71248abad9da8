"""The wording of notices."""

import re

import pytest

import formats
from formats.model.notices import FAILURES, MEANINGS, describe
from tests.profiles import snapshot_of


@pytest.mark.parametrize("key", MEANINGS)
def test_a_notice_agrees_with_its_count(key):
    one, many = describe(key, 1), describe(key, 2)
    assert not re.search(r"[][|]", one + many)
    assert one[1:] != many[1:]
    assert not re.match(r"1 \w+[^s]s ", one)
    assert not re.search(r"\b(their|(?<!there )were)\b", one.replace("as their callers", ""))


def test_whole_notices():
    assert describe("clock_stepped_back", 1).startswith("1 time the clock")
    assert describe("capture_cut_short", 2).startswith("2 captures were cut short, and hold what")
    assert describe("sites_left_out", 1) == (
        "1 routine has no figures for lines or instructions, as this view cannot keep them"
    )
    assert describe("later[s]", 1, "f[0]") == "1 later[s] (first: f[0])"


@pytest.mark.parametrize("count", [1, 2])
def test_an_nps_file_keeps_failures_in_either_wording(tmp_path, count):
    notices = dict.fromkeys(FAILURES, count)
    formats.save(snapshot_of({"main": {"f": 1000}}, notices=notices), tmp_path / "a.nps")
    assert formats.load(tmp_path / "a.nps").notices == notices
