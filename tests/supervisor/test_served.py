"""Runs as `serve` shows them."""

import sys
from itertools import islice

import pytest
from kloudlite import Kloudlite

from tests.supervisor import runs
from tests.supervisor.runs import until
from tests.support.exporter import COMMAND, events
from tools.waiting import eventually

TOKENS = {"SANDBOX_EXPORTER_ADMIN_TOKEN": "admin-token", "SANDBOX_EXPORTER_TOKEN": "read-token"}
CPU = "sandbox_fleet_cpu_usage_seconds_total"
BURN = [sys.executable, "-c", "import time\nwhile time.process_time() < 1: pass"]


@pytest.fixture
def exporter(serve, runner):
    return serve(state_dir=runner.state, env=TOKENS)


def test_a_short_run_is_counted_and_announced_once(runner, exporter):
    with exporter.open("/v1/events") as stream:
        for _ in range(2):
            runner.run(["true"], "--workload", "short")
        seen = [(each["event"], each["data"]["id"], each["data"]["phase"]) for each in islice(events(stream), 4)]
    ids = [record.id for record in runs.stored(runner.state)]
    assert seen == [
        (kind, each, phase) for each in ids for kind, phase in (("started", "running"), ("ended", "terminated"))
    ]
    scrape = exporter.scrape()
    assert scrape.value("sandbox_fleet_started_total", workload="short") == 2
    assert scrape.value("sandbox_fleet_ended_total", workload="short", reason="Exited") == 2
    assert scrape.value("sandbox_fleet_running", workload="short") == 0
    assert scrape.value(CPU, workload="short") == pytest.approx(
        sum(r["usage"]["cpu_seconds"] for r in exporter.records()), abs=1e-5
    )


def test_a_run_from_before_the_exporter_is_live_and_an_ended_one_is_no_news(runner, serve):
    runner.run(["true"])
    runner.start([sys.executable, "-c", "held = b'x' * (50 << 20)\nwhile True: pass"], "--timeout", "100s")
    sandbox_id = runs.running(runner.state).id
    exporter = serve(state_dir=runner.state)

    def shows_its_use():
        snapshot = exporter.get(f"/v1/sandboxes/{sandbox_id}/metrics")
        return snapshot["mem_used_mib"] > 50 and snapshot["cpu_used_cores"] > 0

    eventually(shows_its_use)
    scrape = exporter.scrape()
    assert scrape.value("sandbox_memory_usage_bytes", sandbox=sandbox_id) > 50 << 20
    assert (scrape.total("sandbox_fleet_running"), scrape.total("sandbox_fleet_ended_total")) == (1, 0)
    eventually(lambda: len(exporter.get(f"/v1/sandboxes/{sandbox_id}/history")) > 1)


def test_a_killed_supervisor_is_noticed(runner, exporter):
    process = runner.start("exec sleep 600")
    sandbox_id = runs.running(runner.state).id
    exporter.running(sandbox_id)
    with exporter.open("/v1/events", headers={"Authorization": "Bearer read-token", "Last-Event-ID": "x"}) as stream:
        process.kill()
        _, ended = islice(events(stream), 2)
    assert (ended["event"], ended["data"]["reason"]) == ("ended", "Lost")
    assert exporter.scrape().value("sandbox_fleet_ended_total", reason="Lost") == 1
    assert exporter.request(f"/v1/sandboxes/{sandbox_id}/metrics").status == 410


def test_a_record_deleted_from_the_state_folder_is_no_longer_served(runner, exporter):
    runner.run(["true"])
    sandbox_id = exporter.ended(runner.last().id)["id"]
    runner.sandboxes("delete", sandbox_id)
    eventually(lambda: exporter.record(sandbox_id) is None)


def test_a_run_in_a_run_is_counted_once(runner, exporter):
    inner = [*COMMAND, *runner.arguments(BURN, "--workload", "inner")]
    assert runner.run(inner, "--workload", "outer").returncode == 0
    outer, inner = runs.stored(runner.state)
    exporter.ended(outer.id)
    scrape = exporter.scrape()
    assert scrape.value(CPU, workload="inner") == pytest.approx(inner.usage.cpu_seconds, abs=1e-5)
    assert scrape.total(CPU) == pytest.approx(outer.usage.cpu_seconds, abs=1e-5)


def test_kloudlites_sdk_reads_logs_and_terminates(runner, exporter):
    client = Kloudlite(base_url=exporter.url, token="admin-token")
    runner.start(f"echo one; {until('never')}")
    sandbox = client.sandboxes.get(sandbox=runs.running(runner.state).id).wait_running()
    eventually(lambda: sandbox.logs() == "one\n")
    assert sandbox.terminate().wait(timeout_s=60) is None
    assert (sandbox.terminate().reason, sandbox.logs()) == ("Terminated", "one\n")

    runner.start("echo one; sleep 1; echo two; exit 3")
    sandbox = client.sandboxes.get(sandbox=eventually(lambda: runs.stored(runner.state)[1:])[0].id)
    assert (sandbox.logs(follow=True), sandbox.wait()) == ("one\ntwo\n", 3)


def test_the_admin_routes(runner, exporter, tree):
    runner.start(f"echo '<script>'; {until('go')}; echo more; {until('never')}")
    path = f"/v1/sandboxes/{runs.running(runner.state).id}"
    reader = {"Authorization": "Bearer read-token"}
    assert exporter.request(f"{path}/logs", headers=reader).status == 403
    assert exporter.request(f"{path}/terminate", method="POST", headers=reader).status == 403
    assert exporter.request(f"{path}/logs?follow=perhaps").status == 400
    with exporter.open(f"{path}/logs?follow=true") as stream:
        assert stream.readline() == b"<script>\n"
        (runner.folder / "go").touch()
        assert stream.readline() == b"more\n"
        assert exporter.request(f"{path}/terminate", method="POST").status == 202
        stream.read()
    for headers in (stream.headers, exporter.request(f"{path}/logs").headers):
        assert (headers.get_content_type(), headers["X-Content-Type-Options"]) == ("text/plain", "nosniff")
    assert exporter.request(f"{path}/terminate", method="POST").status == 200

    tree.add("jobs/other")
    exporter.running("other")
    assert exporter.request("/v1/sandboxes/other/terminate", method="POST").status == 409
    assert exporter.request("/v1/sandboxes/none/logs").status == 404
