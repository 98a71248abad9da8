"""Headless browsers, kept off the network, for the HTML report's tests and benchmark."""

import os

import pytest
from selenium import webdriver

from tests.support import PROJECT, require, tool

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1280,1100",
]


def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = tool("chromium", "chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in _FLAGS:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # It does not start as root otherwise.
        options.add_argument("--no-sandbox")
    # Given the driver's path, Selenium downloads nothing.
    service = webdriver.ChromeService(tool("chromedriver", "chromium-driver"))
    return webdriver.Chrome(options, service)


def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = tool("firefox-esr", "firefox-esr")
    for flag in "--headless", "--width=1280", "--height=1100":
        options.add_argument(flag)
    options.set_preference("network.dns.disabled", True)
    driver = PROJECT / ".oracles/geckodriver/bin/geckodriver"
    require(driver.exists(), "geckodriver (run .ci/oracles)")
    return webdriver.Firefox(options, webdriver.FirefoxService(str(driver)))


ONLY_CHROMIUM = pytest.mark.parametrize("browser", [chromium], indirect=True)


def wait_for_report(browser):
    browser.execute_async_script("""
        const busy = () => document.querySelector("main[aria-busy]");
        const look = () => (busy() ? setTimeout(look) : arguments[0]());
        look();""")
