"""Reading folded stacks."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import formats
from formats import FormatError, Limits
from tests.profiles import AWKWARD_NAMES, snapshot_of
from tests.support import figures

CLEAN = "main;draw 5\nmain 2\nmain;é x 1\nmain;draw 3\n"


def load(content, format=None, **limits):
    data = content.encode() if isinstance(content, str) else content
    return formats.load(io.BytesIO(data), format, limits=Limits(**limits))


def test_repeated_stacks_add_up_and_counts_are_samples():
    snapshot = load(CLEAN)
    assert (snapshot.unit, snapshot.ticks_per_second, snapshot.sampled) == ("samples", None, True)
    assert figures(snapshot.threads[0]) == {
        "main": (11, 11, 2),
        "main>draw": (8, 8, 8),
        "main>é x": (1, 1, 1),
    }


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n\n  "),
        CLEAN.replace("\n", ".0\n"),
        CLEAN.replace(" 5", "\t5").replace(";", "; "),
        CLEAN.rstrip(),
        f"# run 7\n#\n#made by hand\n{CLEAN}# end",
    ],
)
def test_an_untidy_file_reads_like_a_clean_one(content):
    assert load(content) == load(CLEAN)


def test_odd_frames_are_kept():
    assert list(figures(load("#<Class:A>.f 1\n 2\n", "folded").threads[0])) == [
        "#<Class:A>.f",
        "<unknown>",
    ]


@pytest.mark.parametrize(
    ("content", "limits", "message"),
    [
        ("a 1\nb\n", {}, "line 2: a stack ends in a space and a whole count, not in 'b'"),
        ("a 1.5", {}, "line 1: .* not in '1.5'"),
        ("a 1\na -1", {}, "line 2: .* not in '-1'"),
        ("a " + "9" * 5000, {}, "line 1: .* whole count"),
        (f"a {2**62}\nb {2**62}", {}, "line 2: the counts add up"),
        (b"a 1\n\0 1", {}, "line 2: this is not text"),
        ("a 1\n".encode("utf-16")[:-1], {}, "utf-16-le: truncated data"),
        ("a;b 1\nc 1", {"nodes": 2}, "line 2: over the nodes limit of 2"),
        ("a 1\n" + "b" * 99 + " 1", {"line": 50}, "line 2: over the line limit of 50"),
    ],
)
def test_a_bad_line_is_named(content, limits, message):
    with pytest.raises(FormatError, match=message):
        load(content, "folded", **limits)


@settings(max_examples=50)
@given(st.lists(st.text() | st.sampled_from([*AWKWARD_NAMES, "NPSS"]), min_size=1, unique=True))
def test_any_names_come_back_as_so_many_frames(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "names"
    formats.save(snapshot_of({"t": {(n,): i for i, n in enumerate(names, 1)}}), path, "folded")
    (tree,) = formats.load(path).threads
    assert list(tree.self_times) == list(range(1, len(names) + 1))
