"""The same page on a hub, from records alone."""

import msgspec
from playwright.sync_api import expect

from tests.hub.hubs import Hub
from tests.page.records import STORY, ended, killed


def test_a_hubs_page_finds_a_record_of_any_node_and_tells_its_story(page):
    running = ended("busy", node="node-2", phase="running", reason=None, exit_code=None, ended_at=None)
    later = [ended(f"later-{number}", node="node-2") for number in range(60)]
    records = [ended("job", ago=9000, node="node-3"), killed("job", ago=7200, node="node-1"), running, *later]
    with Hub() as hub:
        assert hub.send(msgspec.json.encode(records)).status < 300
        page.goto(hub.url)
        expect(page.locator("#host")).to_have_text("Sandboxes on all nodes")
        expect(page.locator("tbody tr", has_text="busy")).to_contain_text("node-2")
        page.locator("#filter").fill("job")
        expect(page.locator("#ends li")).to_contain_text(["node-1", "node-3"])
        page.locator("#ends a").first.click()
        expect(page.locator("#story")).to_have_text(STORY.replace("`", ""))
        expect(page.locator("#others li")).to_contain_text(["Exited 0"])
