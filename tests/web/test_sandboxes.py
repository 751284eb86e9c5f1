import os
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.support.exporter import events
from tools.waiting import eventually

ADMIN = {"SANDBOX_EXPORTER_ADMIN_TOKEN": "admin"}


def test_the_list_is_newest_first_paged_and_filtered(tree, serve):
    tree.add("jobs")
    exporter = serve()
    for number in range(205):
        tree.add(f"jobs/s{number}")
    exporter.running("s204")
    tree.oom("jobs/s7")
    exporter.ended("s7")
    assert [each["id"] for each in exporter.get("/v1/sandboxes")] == [f"s{number}" for number in range(204, 154, -1)]
    assert len(exporter.get("/v1/sandboxes?limit=9999")) == 200
    assert len({each["id"] for each in exporter.records()}) == 205
    assert [each["id"] for each in exporter.records("reason=oomkilled&workload=jobs&team=default")] == ["s7"]
    assert len(exporter.records("phase=running")) == 204
    assert exporter.records("workload=none") == exporter.records("team=%ff'--") == []
    for query in ("limit=0", "limit=-1", "limit=x", "cursor=abc", f"cursor={'9' * 19}", "phase=dead", "reason=OOM"):
        answer = exporter.request(f"/v1/sandboxes?{query}")
        assert (answer.status, query.partition("=")[0] in answer.json()["error"]) == (400, True)


def test_an_ended_sandboxs_snapshot_is_410_with_the_record(tree, serve):
    tree.add("jobs/a")
    exporter = serve()
    with exporter.open("/v1/sandboxes/a/metrics/watch") as response:
        stream = events(response)
        assert next(stream)["data"]["mem_used_mib"] == 100
        tree.oom("jobs/a")
        list(stream)  # it ends with the sandbox
    for path in ("metrics", "metrics/watch"):
        answer = exporter.request(f"/v1/sandboxes/a/{path}")
        assert (answer.status, answer.json()["reason"]) == (410, "OOMKilled")
    assert exporter.request("/v1/sandboxes/b/metrics").status == 404


def test_wait(tree, serve):
    tree.add("jobs/a")
    exporter = serve()

    def wait(body):
        return exporter.request("/v1/sandboxes/a/wait", method="POST", body=body)

    assert wait({"timeout_ms": 0}).json()["phase"] == wait({"timeout_ms": 50}).json()["phase"] == "running"
    assert [wait(body).status for body in ({"timeout_ms": -1}, {"timeout_ms": "x"}, b"{", b"\xff", b"[" * 4000)] == [
        400
    ] * 5
    assert wait(b" " * 100_000).status == 413
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(wait, {"timeout_ms": 10**9})
        eventually(lambda: exporter.scrape().value("sandbox_exporter_streams") == 1)
        tree.end("jobs/a")
    assert waiting.result().json()["reason"] == wait(b"").json()["reason"] == "Exited"


def test_only_an_ended_record_is_deleted(tree, serve):
    tree.add("jobs/a")
    exporter = serve(env=ADMIN)
    assert exporter.request("/v1/sandboxes/a", method="DELETE").status == 409
    tree.end("jobs/a")
    exporter.ended("a")
    assert exporter.request("/v1/sandboxes/a", method="DELETE").status == 204
    assert (exporter.record("a"), exporter.records()) == (None, [])


@pytest.mark.parametrize("raw", [b'<b>{x}% "q" \\ ?#', b"\xff\xfe\x1b[2J\r", "caf\u00e9 \u2028".encode()])
def test_any_name_can_be_scraped_and_asked_for(tree, serve, raw):
    tree.add(f"jobs/{os.fsdecode(raw)}")
    exporter, name = serve(), raw.decode(errors="backslashreplace")
    assert exporter.scrape().value("sandbox_pids", sandbox=name) == 3
    assert exporter.record(name)["id"] == name
    assert exporter.get(f"/v1/sandboxes/{quote(name, safe='')}/metrics")["pids"] == 3


def test_an_unknown_or_repeated_parameter_is_refused(tree, serve):
    tree.add("jobs/a")
    exporter = serve()
    for path in ("/v1/sandboxes?colour=red", "/v1/sandboxes?team=a&team=b", "/v1/sandboxes/a?x", "/v1/events?team=a"):
        answer = exporter.request(path)
        assert (answer.status, "the parameter" in answer.json()["error"]) == (400, True)
