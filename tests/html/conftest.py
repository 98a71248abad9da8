import pytest

import formats
from tests.html.browser import chromium, firefox
from tests.html.report import Report
from tracer.emulators.mos6502.demo import profile_demo


@pytest.fixture(scope="module", params=[chromium, firefox])
def browser(request):
    with request.param() as browser:
        browser.set_script_timeout(30)
        yield browser


@pytest.fixture(scope="module")
def demo():
    return profile_demo()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a snapshot's report, or a page. Anything on Chromium's console fails the test."""

    def show(page, **options):
        if isinstance(page, formats.Snapshot):
            formats.save(page, page := tmp_path / "report.html", **options)
        browser.get("about:blank")
        browser.get(page.as_uri())
        return Report(browser)

    yield show
    if browser.name == "chrome":
        assert browser.get_log("browser") == []
