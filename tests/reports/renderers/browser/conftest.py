"""Open an exported report in the Chromium on PATH."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic"]
DESKTOP = {"width": 1440, "height": 900}
PHONE = {"width": 390, "height": 844}


@pytest.fixture(scope="package")
def browser():
    path = next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None)
    if path is None:
        message = f"The browser tests need one of {', '.join(CHROMIUM_NAMES)} on PATH."
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip)(message)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


def run_command(*arguments):
    """Run a command that needs an event loop. Playwright's occupies this thread."""
    subprocess.run([sys.executable, "-m", "tui_eval", *arguments], check=True)


@pytest.fixture
def open_report(user, browser):
    """Return a function that exports the latest run and opens it.

    A script error, a policy violation or a request fails the test.
    """
    problems = []

    def record_request(route):
        if route.request.url.startswith("file:") and route.request.is_navigation_request():
            route.continue_()
        else:
            problems.append(route.request.url)
            route.abort()

    def open_page(fragment="", *, flags=(), viewport=DESKTOP, **options):
        user("export", "-o", "report.html", *flags)
        context = stack.enter_context(browser.new_context(viewport=viewport, **options))
        context.route("**/*", record_request)
        context.on("weberror", lambda error: problems.append(error.error))
        context.on("console", lambda message: problems.append(message.text))
        page = context.new_page()
        page.goto(Path("report.html").resolve().as_uri() + fragment)
        return page

    with ExitStack() as stack:
        yield open_page
    assert not problems


def list_texts(page, selector):
    return page.locator(selector).locator("visible=true").all_inner_texts()


def list_cases(page):
    return list_texts(page, "#case-list small")


def list_models(page):
    """Return the models whose replies are in view."""
    return [text.split()[0] for text in list_texts(page, "#open-case h3")]


def get_open_case(page):
    return page.inner_text("#open-case .case-id")


def click_link(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()
