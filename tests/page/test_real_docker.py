"""The Docker guide's commands under a real kernel and a real Docker, with the page open in a browser."""

import contextlib
import itertools
import json
import sys

import pytest
from playwright.sync_api import expect

from tests.page.docker_host import leave
from tests.support import docs, engines
from tests.support.guest import Guest
from tools import programs
from tools.waiting import eventually

URL = "http://127.0.0.1:44772"


class DockerHost:
    def __init__(self):
        for name in (*engines.DOCKER, "docker"):
            programs.locate(name)
        self._guest, self._numbers = (
            Guest(f"{sys.executable} -m tests.page.docker_host", timeout=1800),
            itertools.count(),
        )
        self.close = self._guest.close

    def ask(self, kind, text):
        file = self._guest.out / f"{next(self._numbers)}.question"
        leave(file, [kind, text])
        eventually(lambda: file.with_suffix(".answer").exists() or not self._guest.running, 900)
        assert self._guest.running, self._guest.output.decode() + self._guest.last_words()
        return json.loads(file.with_suffix(".answer").read_text())

    def shell(self, command):
        answer = self.ask("shell", command)
        assert answer["status"] == 0, answer["body"]
        return answer["body"]

    def relay(self, route):
        route.fulfill(**self.ask("get", route.request.url.removeprefix(URL)))


@pytest.fixture
def host():
    try:
        started = DockerHost()
    except programs.Unavailable as error:
        programs.give_up(str(error))
    with contextlib.closing(started):
        yield started


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_the_page_names_a_killed_container_its_cause_and_its_process(host, page):
    host.shell(docs.block("docker.md", "serve --discover"))
    eventually(lambda: host.ask("get", "/v1/overview")["status"] == 200, 240, interval=2)
    page.route(f"{URL}/**", host.relay)
    page.goto(URL)
    expect(page.get_by_text("No sandbox has ended yet")).to_be_visible()

    host.shell(docs.block("docker.md", "docker run"))
    printed = host.shell(docs.block("docker.md", "sandboxes wait"))
    print(printed)
    expect(page.locator("#ends li")).to_contain_text("OOMKilled · memory_limit · tail")
    page.locator("#ends").get_by_role("link", name="hog").click()
    expect(page.locator("#name")).to_have_text("hog")
    expect(page.locator("#story")).to_contain_text("It ended when the kernel killed tail (")
    expect(page.locator("#story")).to_contain_text("at the memory limit of 256 MiB; make tail use less memory")
    expect(page.locator("#charts")).to_contain_text("tail ✕")
    assert page.locator("#story").text_content() in printed.replace("`", "")
    page.unroute_all(behavior="ignoreErrors")
