import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A tab in which any script error or breach of the security policy fails the test."""
    faults = []
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("console", lambda message: "Failed to load resource" in message.text or faults.append(message.text))
        yield tab
    assert faults == []
