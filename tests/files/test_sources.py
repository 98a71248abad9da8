"""A profile or a symbol file from someone else shows only files that the user pointed at."""

import os
from pathlib import Path

import attrs
import pytest

import formats
import tracer
from formats.model import Source, digest
from tests.cli.driver import guestprof
from tests.support import posix_only

TEXT = "THE_TEXT\n"


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    for name in "private", "inbox", "work/.ssh", ".venv/site-packages":
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "a.c").write_text(TEXT)
    (tmp_path / "work/.env").write_text(TEXT)
    monkeypatch.chdir(tmp_path / "work")


def recorded(*files):
    profiler = tracer.Profiler(tracer.CycleClock(1000))
    for file in files:
        profiler.enter(tracer.FrameLocation("", "main", file=file), 0)
        profiler.at(1, 0), profiler.exit(10)
    return profiler.snapshot()


def sent(file):
    return attrs.evolve(recorded(file), sources={})


def shown(snapshot, *flags, profile="p.guestprof"):
    formats.save(snapshot, profile)
    listing = guestprof("annotate", profile, *flags)
    assert guestprof("convert", profile, "p.html", *flags).status == listing.status == 0
    assert ("THE_TEXT" in listing.out) == ("THE_TEXT" in Path("p.html").read_text("utf-8"))
    return "THE_TEXT" in listing.out


@pytest.mark.parametrize("file", ["../private/a.c", ".ssh/a.c", ".env", "../inbox/a.c"])
def test_a_sent_profile_reaches_no_other_folder_and_no_hidden_file(file):
    for snapshot in sent(file), sent(os.path.abspath(file)):
        assert not shown(snapshot) and "THE_TEXT" not in snapshot._repr_html_()


@posix_only
def test_links_are_resolved():
    os.symlink("../private/a.c", "link.c")
    assert not shown(sent("link.c"))


def test_the_folders_that_the_user_pointed_at_are_reached():
    assert shown(sent("/elsewhere/a.c"), "--source", "../private")
    assert shown(sent("/elsewhere/a.c"), profile="../inbox/p.guestprof")
    Path("b.c").write_text(TEXT)
    assert "THE_TEXT" in sent(os.path.abspath("b.c"))._repr_html_()


@pytest.mark.parametrize("folder", ["private", ".venv/site-packages"])
def test_a_profile_of_ones_own_finds_its_sources(folder):
    assert shown(recorded(os.path.abspath(f"../{folder}/a.c")))


def test_a_profile_gets_one_guess_at_a_checksum():
    guesses = {"x": "00000000", "y": digest(TEXT.encode())}
    sources = {
        name: Source(f"../private{'/.' * n}/a.c", guess)
        for n, (name, guess) in enumerate(guesses.items())
    }
    assert not shown(attrs.evolve(recorded(*guesses), sources=sources))


@pytest.mark.parametrize(("folder", "reached"), [("private", False), ("inbox", True)])
def test_a_symbol_file_reaches_only_its_own_folder(folder, reached):
    Path("../inbox/g.sym").write_text(
        "[labels]\n00:8000 main\n[source files]\n"
        f"0001 00000000 ../{folder}/a.c\n[addr-to-line mapping]\n00:8000 0001:00000001\n"
    )
    file, _ = tracer.Symbols.load("../inbox/g.sym").line_at(0x8000, 0)
    snapshot = recorded(file)
    assert bool(snapshot.sources) == shown(snapshot) == reached


def test_a_name_cannot_forge_a_row_of_a_text_file():
    profiler = tracer.Profiler(tracer.CycleClock(1000))
    thread = profiler.measure_thread("t\r")
    thread.enter("a\x1b[2J\nb", 0), thread.exit(1)
    profiler.save("p.txt")
    lines = Path("p.txt").read_text().splitlines()
    assert lines[1:] == [r"  Thread t\r:", r"    ::a\x1b[2J\nb: [n=1, t=1, s=1]"]
