"""Headless Chromium, driven by Playwright."""

import contextlib

from playwright.sync_api import sync_playwright

from tools.programs import program


@contextlib.contextmanager
def chromium():
    path = program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        yield browser
