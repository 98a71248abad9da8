"""The manual's examples run, its links lead somewhere, and it lists what it says it lists."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import formats
import tracer
from formats.model.notices import MEANINGS
from tests.support import PROJECT, run_script
from tracer.emulators.mos6502.demo import profile_demo

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def demo():
    return profile_demo()


@pytest.fixture
def as_a_user(demo, tmp_path):
    """Options for a process that starts in a folder with the demo's files."""
    for name in ("demo.nps", "demo.guestprof"):
        formats.save(demo, tmp_path / name)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {"cwd": tmp_path, "env": os.environ | {"PATH": path}}


@pages_with("python")
def test_the_python_examples_run(page, as_a_user):
    if "NativeSampler(" in "".join(blocks(page, "python")) and not tracer.NativeSampler.supported():
        pytest.skip("this page's examples need NativeSampler")
    run_script("\n".join(blocks(page, "python")), **as_a_user)


@pages_with("sh")
def test_the_shell_examples_run(page, as_a_user):
    command = ["bash", "-euo", "pipefail", "-c", "\n".join(blocks(page, "sh"))]
    done = subprocess.run(command, capture_output=True, text=True, **as_a_user)
    assert done.returncode == 0, done.stderr


def test_links_lead_to_files_and_headings_and_the_readme_has_every_page():
    for page in PAGES:
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
                assert anchor in [
                    re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
                ]
    assert all(f"(docs/{page.name})" in PAGES[0].read_text("utf-8") for page in PAGES[1:])


def test_every_notice_is_documented():
    listed = re.findall(r"^\| `(\w+)`", (PROJECT / "docs/notices.md").read_text("utf-8"), re.M)
    assert listed == list(MEANINGS)


def test_every_public_name_is_documented():
    text = (PROJECT / "docs/api.md").read_text("utf-8")
    assert [n for n in (*tracer.__all__, *formats.__all__) if not re.search(rf"`{n}\b", text)] == []
