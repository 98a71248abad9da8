import pytest

import formats
from tests.html.browser import chromium, firefox
from tests.html.report import Report
from tracer.emulators.mos6502.demo import profile_demo


@pytest.fixture(scope="package", params=[chromium, firefox])
def browser(request):
    with request.param() as browser:
        browser.set_script_timeout(30)
        yield browser


@pytest.fixture(scope="package")
def demo():
    return profile_demo()


@pytest.fixture
def resize(browser):
    """Sets the size of the page. Chromium's window cannot be as narrow as a phone."""
    size = browser.get_window_size()

    def resize(width, height=700):
        if browser.name == "chrome":
            screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
            browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        else:
            browser.set_window_size(width, height)

    yield resize
    if browser.name == "chrome":
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    else:
        browser.set_window_size(**size)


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
