"""The exporter's memory does not grow with its clients, or with the size of an answer."""

import asyncio
import re
from pathlib import Path

import pytest

from sandbox_exporter.fleet.fleet import Change
from sandbox_exporter.memory_budget import MemoryBudget
from sandbox_exporter.model import Record
from sandbox_exporter.query.caller import EVERYONE
from sandbox_exporter.query.event_log import KEPT_EVENTS, EventLog
from sandbox_exporter.sources.files import Descriptors
from sandbox_exporter.sources.locate import open_tree
from tests.support.tree import MIB
from tools.waiting import eventually


def peak_bytes(exporter):
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{exporter.process.pid}/status").read_text())[1])


async def take(port, request, until):
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=16 * MIB)
    writer.write(f"{request}\r\nHost: localhost\r\n\r\n".encode())
    try:
        return await reader.readuntil(until)
    finally:
        writer.close()


async def test_a_crowd_that_resumes_or_scrapes_at_once_is_served_whole_in_little_memory(tree, serve):
    for number in range(1000):
        tree.add(f"jobs/{number:0250}")
    exporter = serve()
    eventually(lambda: exporter.record(f"{999:0250}"))
    before = peak_bytes(exporter)

    async def resume():
        events = await take(exporter.port, "GET /v1/events HTTP/1.0\r\nLast-Event-ID: x", b"-1000\nevent")
        return events.count(b"event: started")

    async def scrape():
        return (await take(exporter.port, "GET /metrics HTTP/1.0", b"_dropped_total 0")).count(b"\nsandbox_pids{")

    assert await asyncio.gather(*(resume() for _ in range(300))) == [999] * 300  # 330 MiB in all
    assert await asyncio.gather(*(scrape() for _ in range(8))) == [1000] * 8  # 10 MiB each
    assert peak_bytes(exporter) - before < 16 * MIB


async def test_a_burst_longer_than_the_log_reaches_a_reader_and_a_deleted_record_does_not():
    log = EventLog(lambda records: asyncio.sleep(0, records))
    reader, taken = log.read(None, EVERYONE), b""
    await anext(reader)
    for number in range(KEPT_EVENTS + 10):
        log.on_change(Change("ended", None, Record(id="a", uid=str(number), phase="terminated")))
    await log.drained()
    log.forget("7")
    while b'"uid":"%d"' % (KEPT_EVENTS + 9) not in taken[-1000:]:
        taken += await anext(reader)
    await reader.aclose()
    assert (taken.count(b"event: ended"), b'"uid":"7"' in taken) == (KEPT_EVENTS + 9, False)


def test_headers_cannot_pile_up(serve):
    exporter = serve()
    assert exporter.request("/ping", headers={f"X-{n}": "x" * 7000 for n in range(4)}).status == 413
    assert (
        "too large" in exporter.request("/v1/sandboxes/a/wait", method="POST", body=bytes(5000)).json()["error"].lower()
    )
    assert exporter.request("/v1/sandboxes/a/wait", method="POST", body=bytes(MIB)).status == 413
    assert exporter.request("/ping", headers={f"X-{n}": "x" * 7000 for n in range(3)}).status == 200


@pytest.mark.parametrize(("sandboxes", "all_held"), [(1000, True), (5000, False)])
def test_under_the_charts_limit_files_are_held_only_while_memory_lasts(sandboxes, all_held):
    assert (MemoryBudget(512 * MIB).held_descriptors(sandboxes) >= 17 * sandboxes) == all_held


def test_files_that_are_held_beyond_a_lowered_budget_are_closed(tree):
    tree.add("box")
    budget = Descriptors(100)
    source = open_tree(str(tree.root), "/proc", needed_by="", budget=budget).open(f"{tree.root}/box")
    first = source.read(0)
    assert budget.spare <= 100 - 17
    budget.allow(0)
    assert (source.read(1).memory_usage, budget.spare) == (first.memory_usage, 0)
