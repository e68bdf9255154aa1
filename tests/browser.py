"""Headless Chromium on a local file."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

DESKTOP, PHONE = 1200, 360
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    """Without the browser the test skips or, in CI, fails."""
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not path:
        advice = "chromium is missing: put it on PATH, or run `make browser` on Debian"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=_QUIET) as browser,
    ):
        yield browser


@contextmanager
def opened(browser, path, width=DESKTOP, height=800, **options):
    """Yield the page, which must raise no error, ask for nothing else, and fit the width."""
    address, trouble = path.resolve().as_uri(), []
    with browser.new_page(viewport={"width": width, "height": height}, offline=True, **options) as page:
        page.on("pageerror", trouble.append)
        page.on("console", trouble.append)
        page.on("request", lambda request: request.url == address or trouble.append(request.url))
        page.goto(address)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not trouble
