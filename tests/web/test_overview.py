import gzip
import json
import time

import msgspec
import pytest

from sandbox_exporter import __version__
from sandbox_exporter.model.overview import Detail, Overview
from sandbox_exporter.query.record_views import LATEST_ENDS
from tests.support.tree import MIB, cpu_stat, memory, memory_events
from tests.support.troubles import LIMITED, mixed_fleet
from tools.waiting import eventually


def overview_where(exporter, condition):
    def ask():
        overview = msgspec.convert(exporter.get("/v1/overview"), Overview)
        return condition(overview) and overview

    return eventually(ask)


def detail_where(exporter, uid, condition):
    def ask():
        detail = msgspec.convert(exporter.get(f"/v1/overview/{uid}"), Detail)
        return condition(detail) and detail

    return eventually(ask)


def test_what_hurts_most_comes_first_and_the_host_is_no_sandboxs_limit(tree, serve):
    exporter = serve()
    mixed_fleet(tree, exporter)
    view = overview_where(exporter, lambda view: view.ends and all(row.cpu_cores == 0 for row in view.sandboxes))

    assert (view.version, view.mode, view.main, view.troubled) == (__version__, "node", None, 2)
    assert view.host.cpu_count >= 1
    slow, full, calm, roomy = view.sandboxes
    assert (slow.id, slow.severity, slow.findings) == ("slow", "critical", ("cpu_throttled", "cpu_fanout"))
    assert (full.id, full.severity, full.findings, full.memory_pct) == ("full", "warning", ("memory_ceiling",), 95.7)
    assert (calm.id, calm.severity, calm.cpu_limit_cores, calm.cpu_pct) == ("calm", None, 0.5, 0)
    assert (roomy.id, roomy.memory_bytes) == ("roomy", 900 * MIB)
    assert {roomy.cpu_limit_cores, roomy.cpu_pct, roomy.memory_limit_bytes, roomy.memory_pct} == {None}
    (killed,) = view.ends
    assert (killed.id, killed.reason, killed.memory_pct, killed.oom_kills) == ("killed", "OOMKilled", 100, 1)
    assert [(each.finding.id, each.id, each.count) for each in view.concerns] == [
        ("oom_sandbox_killed", "killed", 1),
        ("cpu_throttled", "slow", 1),
        ("cpu_fanout", "slow", 1),
        ("memory_ceiling", "full", 1),
    ]


def test_a_resting_row_follows_its_sandbox_and_an_unknown_is_left_out(tree, serve):
    tree.add("jobs/one", LIMITED)
    tree.add("jobs/blind", dict.fromkeys(("memory.current", "memory.stat", "memory.events")))
    exporter = serve()
    one, blind = overview_where(exporter, lambda view: view.sandboxes[0].cpu_cores == 0).sandboxes
    assert (blind.id, blind.memory_bytes, blind.oom_kills) == ("blind", None, None)
    assert "memory.current" in detail_where(exporter, blind.uid, bool).problem

    tree.write("jobs/one", memory(500 * MIB))
    changed = overview_where(exporter, lambda view: view.sandboxes[0].memory_bytes != one.memory_bytes)
    assert changed.sandboxes[0].findings == ("memory_ceiling",)


def test_an_oom_kill_is_not_pushed_out_by_later_ends_or_a_restart(tree, serve, tmp_path):
    tree.add("jobs/killed", LIMITED)
    first = serve(state_dir=tmp_path / "state")
    eventually(lambda: first.get("/v1/sandboxes/killed/history"))
    tree.oom("jobs/killed")
    uid = first.ended("killed")["uid"]
    for number in range(LATEST_ENDS + 5):
        tree.add(f"jobs/brief-{number}")
        tree.end(f"jobs/brief-{number}")
    eventually(lambda: len(first.records("phase=terminated")) == LATEST_ENDS + 6)
    first.stop()

    second = serve(state_dir=tmp_path / "state")
    view = overview_where(second, bool)
    assert [row.reason for row in view.ends] == ["Exited"] * LATEST_ENDS + ["OOMKilled"]
    assert [(each.uid, each.count, each.capped) for each in view.concerns] == [(uid, 1, False)]
    detail = detail_where(second, uid, bool)
    assert (detail.watched, detail.row.memory_bytes) == (False, 100 * MIB)
    assert detail.history[0].mem_unreclaimable_mib == 100


def test_a_run_keeps_its_history_and_kills_when_its_id_is_used_again(tree, serve):
    exporter = serve()
    tree.add("jobs/job", LIMITED)
    uid = exporter.running("job")["uid"]
    assert detail_where(exporter, uid, lambda detail: detail.history).kills_ms == []
    tree.write("jobs/job", {"memory.events": memory_events(kills=1), "cpu.stat": cpu_stat(3, throttled=1)})
    live = detail_where(exporter, uid, lambda detail: sum(point.oom_kills for point in detail.history) >= 3)
    assert (live.watched, live.snapshot.oom_kills, len(live.kills_ms)) == (True, 1, 1)

    tree.end("jobs/job", {"memory.events": memory_events(kills=2, group_kills=1)})
    exporter.ended("job")
    tree.remove("jobs/job")
    tree.add("jobs/job")
    assert exporter.running("job")["uid"] != uid
    ended = detail_where(exporter, uid, lambda detail: not detail.watched)
    assert (ended.record.reason, ended.row.throttled_pct) == ("OOMKilled", 25)
    assert ended.kills_ms == pytest.approx([live.kills_ms[0], ended.row.ended_ms], abs=100)


def test_one_watched_sandbox_is_the_main_one_even_after_its_end(tree, serve):
    tree.add("only", LIMITED)
    exporter = serve("--cgroup", "only")
    view = overview_where(exporter, bool)
    assert (view.mode, view.main, view.host.cpu_count) == ("sidecar", exporter.running("only")["uid"], None)
    tree.oom("only")
    assert overview_where(exporter, lambda view: not view.sandboxes).main == view.main


def test_all_clients_share_one_answer_a_tick(serve):
    exporter, began = serve(), time.monotonic()
    answers = {exporter.request("/v1/overview").body for _ in range(100)}
    assert len(answers) <= time.monotonic() - began + 3

    packed = exporter.request("/v1/overview", headers={"Accept-Encoding": "gzip"})
    assert packed.headers["Content-Encoding"] == "gzip"
    assert json.loads(gzip.decompress(packed.body))["sandboxes"] == []


def test_the_pages_files_are_public_and_its_data_is_not(serve):
    exporter = serve(env={"SANDBOX_EXPORTER_TOKEN": "secret"})
    anonymous = {
        "/": 200,
        "/static/main.js": 200,
        "/static/none.js": 404,
        "/v1/overview": 401,
        "/v1/overview/0123": 401,
    }
    assert {path: exporter.request(path, headers={}).status for path in anonymous} == anonymous
    assert [exporter.request(f"/v1/overview/{uid}").status for uid in ("0123", "%ff%00", "x" * 500)] == [404] * 3
    policy = exporter.request("/", headers={}).headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
