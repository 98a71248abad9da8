"""The manual's examples run, its links lead somewhere, and it lists what it says it lists."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import formats
import tracer
from formats.model.notices import MEANINGS, describe
from tests.support import PROJECT, library, posix_only, require, run_script, tool
from tracer.version import VERSION

README = PROJECT / "README.md"
MANUAL = sorted((PROJECT / "docs").glob("*.md"))
PAGES = [README, *MANUAL]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language, among=PAGES):
    pages = [page for page in among if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def guestprof(*arguments, cwd):
    command = [sys.executable, "-m", "tracer", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """A folder with the files that the manual's first command writes."""
    folder = tmp_path_factory.mktemp("demo")
    guestprof("demo", "-o", "demo.guestprof", cwd=folder)
    return folder


@pytest.fixture
def as_a_user(demo, tmp_path):
    """Options for a process that starts in a folder with the demo's files."""
    shutil.copytree(demo, tmp_path, dirs_exist_ok=True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {"cwd": tmp_path, "env": os.environ | {"PATH": path}}


@pages_with("python")
def test_the_python_examples_run(page, as_a_user):
    run_script("\n".join(blocks(page, "python")), **as_a_user)


def run_shell(script, **options):
    command = ["bash", "-euo", "pipefail", "-c", script]
    options |= {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 300}
    done = subprocess.run(command, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@posix_only
@pages_with("sh", among=MANUAL)
def test_the_shell_examples_run(page, as_a_user):
    run_shell("\n".join(blocks(page, "sh")), **as_a_user)


def has_lua_headers():
    found = subprocess.run([tool("pkg-config", "pkg-config"), "--exists", "lua5.4"])
    require(found.returncode == 0, "lua.h (Debian package liblua5.4-dev)")


def has_arm_compiler():
    tool("arm-none-eabi-gcc", "gcc-arm-none-eabi")


def has_qemu():
    require(sys.platform == "linux", "Linux")
    tool("qemu-system-arm", "qemu-system-arm")


# For each of the README's guests: a word of its commands, what it needs, and one of its routines.
GUESTS = {
    "a Python VM": ("detect", [], "collisions"),
    "a C emulator": ("c-library", [has_lua_headers], "fib"),
    "firmware": ("emulate build/firmware", [has_arm_compiler, lambda: library("unicorn")], "fib"),
    "QEMU": ("qemu", [has_arm_compiler, has_qemu], "fib"),
    "a ROM": ("game.gb", [lambda: tool("sdcc", "sdcc"), lambda: library("pyboy")], "move"),
}


@posix_only
@pytest.mark.parametrize("guest", GUESTS)
def test_the_readmes_commands_profile_each_kind_of_guest(guest, as_a_user, tmp_path):
    word, needs, routine = GUESTS[guest]
    for need in needs:
        need()
    shutil.copy(PROJECT / "Makefile", tmp_path)
    for folder in ("examples", "fixtures/cortex_m", "fixtures/gameboy"):
        shutil.copytree(PROJECT / folder, tmp_path / folder)
    assert len(blocks(README, "sh")) == len(GUESTS)
    (commands,) = (block for block in blocks(README, "sh") if word in block)
    (reading,) = (block for block in blocks(README, "console") if "run.guestprof" in block)
    run_shell(commands, **as_a_user)
    printed = run_shell(reading, **as_a_user)
    assert re.search(rf"^{routine} in .*: self", printed, re.M), "annotate found no source"
    assert not formats.load(tmp_path / "run.guestprof").notices.get("run_failed")
    assert routine in (tmp_path / "run.html").read_text("utf-8")


@pytest.mark.parametrize("page", ["README.md", "docs/cli.md", "docs/lines.md"])
def test_the_tables_that_are_quoted_from_the_demo_are_its_own(page, demo):
    printed = "".join(guestprof(name, "demo.guestprof", cwd=demo) for name in ("show", "annotate"))
    rows = {" ".join(line.split()) for line in printed.splitlines()}
    quoted = {" ".join(line.split()) for line in blocks(PROJECT / page, "text")[0].splitlines()}
    assert quoted <= rows


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, PROJECT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), f"it links to {target}"
        assert not anchor or anchor in anchors(path), f"it links to {target}#{anchor}"


def test_the_readme_has_every_page():
    assert [p.name for p in MANUAL if f"(docs/{p.name})" not in README.read_text("utf-8")] == []


def test_the_pages_that_the_source_names_exist():
    folders = (PROJECT / "formats", PROJECT / "tracer")
    files = (path for folder in folders for path in folder.rglob("*.[chp]*"))
    sources = (path.read_text("utf-8") for path in files if path.suffix in (".c", ".h", ".py"))
    named = {name for source in sources for name in re.findall(r"docs/[\w-]+\.md", source)}
    assert named and [name for name in named if not (PROJECT / name).exists()] == []


def test_every_notice_is_documented():
    table = (PROJECT / "docs/limits.md").read_text("utf-8").partition("## Notices")[2]
    assert re.findall(r"^\| `(\w+)`", table, re.M) == list(MEANINGS)
    meanings = re.findall(r"^\| `\w+` \| N (.*) \|$", table.replace("`<", "<"), re.M)
    assert [m.replace(">`", ">") for m in meanings] == [describe(key, 2)[2:] for key in MEANINGS]


def test_the_api_reference_is_that_of_the_source():
    library("griffe")
    page = (PROJECT / "docs/api.md").read_text("utf-8")
    reference = runpy.run_path(str(PROJECT / "docs/make_reference.py"))["reference"]
    assert page == reference(), "docs/api.md is out of date: run `make reference`"


def test_the_api_reference_has_every_public_name():
    page = (PROJECT / "docs/api.md").read_text("utf-8")
    names = [f"{package.__name__}.{n}" for package in (tracer, formats) for n in package.__all__]
    assert [name for name in names if not re.search(rf"^### {name}\b", page, re.M)] == []
    header = (PROJECT / "tracer/lib/guestprof.h").read_text("utf-8")
    functions = re.findall(r"^GP_API .*?(gp_\w+)\(", header, re.M)
    assert functions == re.findall(r"^- `.*?(gp_\w+)\(.*`\\$", page, re.M)


def test_the_changelog_begins_with_this_version():
    changelog = (PROJECT / "CHANGELOG.md").read_text("utf-8")
    assert re.findall(r"^## (\S+)", changelog, re.M)[0] == VERSION
