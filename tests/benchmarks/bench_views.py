"""The overview, the page and `top` with 1 and with 1,000 sandboxes, in an ordinary folder laid out like cgroups."""

import asyncio
import io
import logging
import statistics
import time

import msgspec
from isal import igzip
from rich.console import Console

from sandbox_exporter.app import App
from sandbox_exporter.cli.serve import backend_of
from sandbox_exporter.cli.top_screen import Screen
from sandbox_exporter.cli.top_table import Choice
from sandbox_exporter.clock import Clock
from sandbox_exporter.config import Config
from sandbox_exporter.query.caller import EVERYONE
from sandbox_exporter.query.overview import Viewer
from sandbox_exporter.runtimes.scope import Scope
from sandbox_exporter.web.metrics import pieces
from tests.benchmarks.common import fleet_tree
from tests.support.browser import chromium
from tests.support.exporter import Exporter

REPEATS = 5
# The milliseconds that an action takes, layout included, as the median of 21.
TIMED_IN_PAGE = """async (action) => {
  const box = document.querySelector("#scroller"), sort = document.querySelector("button[value=name]");
  const [{ drawFleet }, text] = [await import("./static/fleet.js"), await (await fetch("v1/overview")).text()];
  const actions = {
    update: () => drawFleet(JSON.parse(text), null),
    sort: () => sort.click(),
    scroll: () => { box.scrollTop += 100; box.dispatchEvent(new Event("scroll")); },
  };
  const times = Array.from({ length: 21 }, () => {
    const began = performance.now();
    actions[action]();
    box.offsetHeight;
    return performance.now() - began;
  });
  return times.sort((a, b) => a - b)[10];
}"""


async def scrape(exposition):
    return list(pieces(await exposition.page(), openmetrics=False, gzip=True))


async def cpu_ms(work, *, pause=0.0):
    times = []
    for _ in range(REPEATS):
        await asyncio.sleep(pause)
        began = time.thread_time()
        await work()
        times.append(1000 * (time.thread_time() - began))
    return statistics.median(times)


async def server_and_top(tree):
    scope = Scope(cgroupfs=str(tree.root), discover=("*/*",))
    app = App(scope, Config(), state_dir=None, clock=Clock())
    async with app.running() as node:
        exposition = backend_of(app, node).exposition
        viewer, console = Viewer(node, EVERYONE), Console(file=io.StringIO(), force_terminal=True, width=120, height=50)

        async def answer(viewer):
            return igzip.compress(msgspec.json.encode(await viewer.overview()), 1)

        async def frame():
            console.print(screen.draw(120, 50))

        idle = await cpu_ms(lambda: answer(viewer), pause=1.013)
        screen = Screen(await viewer.overview(), Choice("memory", False, ""))
        return {
            "scrape of /metrics, CPU ms": await cpu_ms(lambda: scrape(exposition)),
            "overview, all idle, CPU ms": idle,
            "overview, all busy, CPU ms": await cpu_ms(lambda: answer(Viewer(node, EVERYONE))),  # so no row is kept
            "overview, gzipped KiB": len(await answer(viewer)) / 1024,
            "top, one frame, CPU ms": await cpu_ms(frame),
        }


def in_browser(tree):
    with Exporter("--path.cgroupfs", tree.root, "--discover", "*/*") as exporter, chromium() as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.goto(exporter.url)
        page.locator("tbody a").first.wait_for()
        return {f"page, {each}, ms": page.evaluate(TIMED_IN_PAGE, each) for each in ("update", "sort", "scroll")}


def measure(count):
    with fleet_tree(count) as (tree, _):
        return asyncio.run(server_and_top(tree)) | in_browser(tree)


def main():
    logging.disable()
    one, many = measure(1), measure(1000)
    print(f"{'':30}{'1':>8}{'1,000':>8}{'ratio':>8}")
    for name in one:
        print(f"{name:30}{one[name]:8.2f}{many[name]:8.2f}{many[name] / max(one[name], 0.1):8.1f}")
    for load in ("idle", "busy"):
        ratio = many[f"overview, all {load}, CPU ms"] / many["scrape of /metrics, CPU ms"]
        print(f"An overview of 1,000 {load} sandboxes costs {ratio:.2f} of a scrape.")


if __name__ == "__main__":
    main()
