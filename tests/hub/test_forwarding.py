"""An exporter and a hub together."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

from sandbox_exporter.forwarding import forward_once
from tests.hub.hubs import JSON, crash, running
from tests.support.exporter import cli, events
from tests.support.tree import MIB, cpu_stat, memory
from tools.servers import Listener
from tools.waiting import eventually, free_port

JOBS = ("--discover", "jobs/*")


def write(server, path, body, method="POST"):
    return server.request(f"/v1/sandboxes/{path}", method=method, body=body, headers=JSON)


def test_a_sandboxs_life_through_the_hub(tree, serve, hubs, database_url):
    tree.add("jobs")
    hub = hubs(database=database_url)
    node = serve(*JOBS, "--hub.url", hub.url, "--node-name", "node-1")
    with hub.open("/v1/events") as response, ThreadPoolExecutor() as pool:
        waiting = pool.submit(write, hub, "a/wait", {"appear": True})
        tree.add("jobs/a", {"memory.max": 512 * MIB})
        uid = hub.running("a")["uid"]
        assert hub.get("/v1/sandboxes/a/metrics")["mem_total_mib"] == 512
        with hub.open("/v1/sandboxes/a/metrics/watch") as watched:
            assert next(events(watched))["data"]["mem_used_mib"] == 100
        assert hub.get(f"/v1/overview/{uid}")["watched"]
        assert [row["node"] for row in hub.get("/v1/overview")["sandboxes"]] == ["node-1"]
        assert write(hub, "a/steps", {"name": "build"}).json()["index"] == 1
        tree.write("jobs/a", {"cpu.stat": cpu_stat(5), **memory(200 * MIB)})
        assert write(hub, "a/steps/1/end", {}).json()["usage"]["cpu_seconds"] == 3
        write(hub, "a/steps", {"name": "test"})
        write(node, "a", {"task": "from the node"}, "PATCH")
        write(hub, "a", {"outcome": "from the hub"}, "PATCH")
        eventually(lambda: hub.get("/v1/sandboxes/a/history"))
        tree.oom("jobs/a")
        assert waiting.result().json()["reason"] == "OOMKilled"
        stream = events(response)
        seen = [*islice((each for each in stream if each["event"] != "finding"), 3)]
    assert [each["event"] for each in seen] == ["started", "oom_kill", "ended"]
    with hub.open("/v1/events", headers={"Last-Event-ID": seen[1]["id"]}) as response:
        assert next(events(response))["id"] == seen[2]["id"]

    last = node.record("a")
    node.stop()
    assert hub.record("a") == last | {"outcome": "from the hub", "revision": last["revision"] + 1}
    eventually(lambda: hub.get(f"/v1/overview/{uid}")["history"] == hub.get("/v1/sandboxes/a/history") != [])
    assert write(hub, "a/steps/2/end", {}).json()["usage"]["oom_kills"] == 1
    assert hub.request("/v1/sandboxes/a/metrics").status == 410
    assert hub.scrape().value("sandbox_hub_records_total", result="refused") == 0


def test_a_hub_that_is_away_or_replaced_costs_only_delay(tree, serve, hubs):
    address = f"127.0.0.1:{free_port()}"
    for name in "ab":
        tree.add(f"jobs/{name}")
    node = serve(*JOBS, "--hub.url", address)
    eventually(lambda: node.scrape().value("sandbox_exporter_hub_backlog_records") == 2)
    first = hubs("--hub.node-timeout", "4s", address=address)
    eventually(lambda: node.scrape().value("sandbox_exporter_hub_backlog_records") == 0)
    assert (len(first.records()), node.log().count("cannot forward")) == (2, 1)
    crash(first)
    second = hubs(address=address)
    tree.end("jobs/a")
    node.ended("a")
    node.stop()
    assert sorted((each["id"], each["phase"]) for each in second.records()) == [("a", "terminated"), ("b", "running")]


def test_a_node_that_falls_silent_and_returns(tree, serve, hubs, tmp_path):
    tree.add("jobs/a")
    hub = hubs("--hub.node-timeout", "1s")
    node = serve(*JOBS, "--hub.url", hub.url, state_dir=tmp_path / "state")
    uid = hub.running("a")["uid"]
    crash(node)
    assert hub.ended("a")["cause"] == "node_lost"
    serve(*JOBS, "--hub.url", hub.url, state_dir=tmp_path / "state")
    assert hub.running("a")["uid"] == uid


def test_forward_once_gives_up_on_a_hub_that_never_answers_and_sends_later(hubs, tmp_path):
    cli("run", "--no-cgroup", "--state-dir", tmp_path, "--", "true")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        assert "did not take" in forward_once(str(tmp_path), f"http://127.0.0.1:{mute.getsockname()[1]}", 0.2)
    hub = hubs()
    assert forward_once(str(tmp_path), hub.url, 60) is None
    assert [each["exit_code"] for each in hub.records()] == [0]


def test_the_hub_follows_no_redirect_and_passes_on_no_callers_token(hubs):
    asked = []

    class Redirecting(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers["Authorization"]))
            self.send_response(307)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    hub = hubs(env={"SANDBOX_EXPORTER_ADMIN_TOKEN": "admin"})
    with Listener(ThreadingHTTPServer(("127.0.0.1", 0), Redirecting)) as node:
        registration = json.dumps({"url": f"http://{node.address}", "key": "key"})
        hub.send([running("a")], **{"X-Sandbox-Origin": "one", "X-Sandbox-Node": registration})
        hub.send([running("b")])
        assert [hub.request(f"/v1/sandboxes/{name}/metrics").status for name in "ab"] == [502, 409]
    assert asked == [("/v1/sandboxes/a/metrics", "Bearer key")]
    assert hub.request("/v1/sandboxes/a/metrics/watch").status == 502
    assert hub.get("/v1/overview/a")["watched"] is False
