"""The HTML report in a real browser."""

import pytest

from sandbox_exporter.analysis.fit import Node
from sandbox_exporter.report import page
from tests.report.made_up import gathered, record, report_on
from tests.support.browser import chromium

# Every piece of text, with its size on the screen and whether all of it is inside its section.
TEXTS = """() => [...document.querySelectorAll("svg text, .legend li, th, td, pre")]
    .filter(node => node.checkVisibility() && node.textContent).map(node => {
        const box = node.getBoundingClientRect(), room = node.closest("section").getBoundingClientRect()
        const size = parseFloat(getComputedStyle(node).fontSize) * (node.getScreenCTM?.().a ?? 1)
        return [node.textContent, size, box.left >= room.left && box.right <= room.right]
    })"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.mark.parametrize("width", [320, 360, 1280])
def test_no_text_is_tiny_or_cut_off(browser, width):
    rows = [record("a", 5000, workload="all-killed", task=f"django__django-{n % 10}") for n in range(40)]
    rows += [record("b", 20 * n, limit_mib=None, size={"cpu_request": 2}) for n in range(1, 400)]
    report = report_on(rows, Node(64, 1 << 38), by="task", baseline=gathered(rows, uids="earlier"))
    with browser.new_context(viewport={"width": width, "height": 800}) as context:
        tab = context.new_page()
        tab.set_content(page.render(report))
        texts = tab.evaluate(TEXTS)
        assert tab.evaluate("document.documentElement.scrollWidth") == width
    assert {"1 GiB current", "2 GiB to try", "100%"} <= {text for text, *_ in texts}
    assert [text for text, size, is_inside in texts if size < 12 or not is_inside] == []
