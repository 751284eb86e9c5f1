"""The real commands, started from the arguments, environment and secrets that the chart renders."""

import contextlib
import hashlib
import json

import pytest

from tests.deploy import pods
from tests.deploy.shipped import chart, only
from tests.support import certificates
from tests.support.tree import Tree
from tools.postgresql import PostgreSQL
from tools.waiting import eventually

CONTAINER = "c" * 64
CGROUP = f"kubepods/pod0a1b2c3d-0000-4000-8000-000000000001/{CONTAINER}"
SANDBOX = "/v1/sandboxes/rollout.agent"


def digest(token):
    return hashlib.sha256(token.encode()).hexdigest()


class Cluster:
    """The chart's hub, and its exporter on a node with one sandbox of the namespace `research`."""

    def __init__(self, folder, *flags, secrets=()):
        objects = [*chart("--set=dashboards.enabled=false", *flags), *secrets]
        self.objects, self.token = objects, pods.content(objects, "Secret", "sandbox-exporter")["token"]
        self.hub = pods.Pod(only("Deployment", objects), objects, folder / "hub")
        service = only("Service", objects)
        address = f"{service['metadata']['name']}.monitoring.svc:{service['spec']['ports'][0]['port']}"
        on_loopback = {address: f"127.0.0.1:{self.hub.port}"}
        self.exporter = pods.Pod(only("DaemonSet", objects), objects, folder / "exporter", on_loopback)
        self.tree = Tree(folder / "exporter/cgroup")
        self.tree.add(CGROUP, {"memory.max": 1 << 30})
        (folder / f"exporter/containers/rollout_research_agent-{CONTAINER}.log").touch()

    def on_the_hub(self, reason):
        def found():
            record = json.loads(self.hub.get(SANDBOX, self.token))
            return record["reason"] == reason and record

        return eventually(found)

    def kill_reaches_the_hub(self):
        with self.hub.start(), self.exporter.start():
            self.on_the_hub(None)
            self.tree.oom(CGROUP)
            return self.on_the_hub("OOMKilled")


def test_a_running_exporter_takes_a_changed_token_and_keeps_the_old_one_for_a_while(tmp_path):
    cluster = Cluster(tmp_path)
    exporter = cluster.exporter
    with exporter.start():
        assert "sandbox_exporter_build_info" in exporter.get("/metrics", cluster.token)
        with pytest.raises(AssertionError, match="401"):
            exporter.get("/metrics", "new")
        pods.project(exporter.folder / "token", {"token": "new"})
        eventually(lambda: exporter.get("/metrics", "new"))
        assert exporter.get("/metrics", cluster.token)


def test_a_record_reaches_a_hub_that_starts_late_and_outlives_its_node(tmp_path):
    teams = [{"name": name, "sha256": digest(name), "role": "read", "owners": [name]} for name in ("research", "other")]
    cluster = Cluster(tmp_path, f"--set-json=hub.tokens={json.dumps(teams)}")
    hub, node_token = cluster.hub, pods.content(cluster.objects, "Secret", "sandbox-exporter-hub")["token"]
    with contextlib.ExitStack() as stack:
        exporter = stack.enter_context(cluster.exporter.start())
        stack.enter_context(hub.start())
        cluster.on_the_hub(None)
        assert json.loads(eventually(lambda: hub.get(f"{SANDBOX}/metrics", "research")))["mem_total_mib"] == 1024
        cluster.tree.oom(CGROUP)
        cluster.on_the_hub("OOMKilled")
        exporter.stop()

        record = json.loads(hub.get(SANDBOX, "research"))
        assert (record["node"], record["owner"], record["cause"]) == ("node-1", "research", "memory_limit")
        for token, status in (("other", "404"), (node_token, "403"), ("wrong", "401")):
            with pytest.raises(AssertionError, match=status):
                hub.get(SANDBOX, token)
        assert "process_resident_memory_bytes" in hub.get("/metrics", cluster.token)
    lines = [line for line in exporter.log.read_text().splitlines() if line.startswith("{")]
    assert any("OOMKilled" in line and json.loads(line) for line in lines)
    assert list((hub.folder / "state").rglob("hub.db"))


def test_a_record_reaches_the_hub_over_tls_with_the_users_own_node_token(tmp_path):
    authority, _ = certificates.issue(tmp_path, "ca")
    certificate, key = certificates.issue(tmp_path, "server", by="ca")
    files = {"ca.crt": authority.read_text(), "tls.crt": certificate.read_text(), "tls.key": key.read_text()}
    values = f"--set=tls.existingSecret=tls,hub.nodeToken.existingSecret=node,hub.nodeToken.sha256={digest('mine')}"
    cluster = Cluster(tmp_path, values, secrets=[pods.secret("tls", files), pods.secret("node", {"token": "mine"})])
    assert cluster.hub.url.startswith("https:")
    assert cluster.kill_reaches_the_hub()["node"] == "node-1"


def test_a_record_reaches_the_postgresql_that_a_secret_names(tmp_path):
    with PostgreSQL("fsync=off") as server:
        secret = pods.secret("database", {"uri": server.new_database()})
        cluster = Cluster(tmp_path, "--set=hub.database.existingSecret=database,hub.database.key=uri", secrets=[secret])
        assert cluster.kill_reaches_the_hub()["node"] == "node-1"
    assert not list((cluster.hub.folder / "state").rglob("*.db"))
