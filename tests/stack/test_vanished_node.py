"""Busy nodes vanish from a real Prometheus's service discovery, on the shipped rules. It takes about ten minutes."""

import contextlib
import json
import re
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pytest import approx

from tests.stack.mixed_fleet import LIMITS
from tests.support import tree as files
from tests.support.exporter import Exporter
from tests.support.tree import Tree
from tools import ROOT
from tools.servers import ALERTS, Alertmanager, Listener, Prometheus, Webhook
from tools.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]

FACTOR = "workload:sandbox_scale:factor"
MISSING = 'ALERTS{alertname="SandboxExporterMissing", alertstate="firing"}'
# Each node's sandboxes, and the cores that each of them uses. `node-7` is outside Kubernetes.
NODES = {"idle": (1, 0.05), "busy": (4, 1), "node-7": (4, 1)}


class KubeStateMetrics(Listener):
    def __init__(self, *nodes):
        self.nodes = listed = set(nodes)

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.send_header("Content-Type", "text/plain; version=0.0.4")
                self.end_headers()
                self.wfile.write("".join(f'kube_node_info{{node="{node}"}} 1\n' for node in sorted(listed)).encode())

            def log_message(self, *_):
                pass

        super().__init__(ThreadingHTTPServer(("127.0.0.1", 0), Handler))


class Cluster(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.own_rules, self.targets = folder / "own.rules.yml", folder / "targets.json"
        self.trees = {node: Tree(folder / node) for node in NODES}
        self._stopped = threading.Event()

    def start(self):
        for node, (count, _) in NODES.items():
            for number in range(count):
                self.trees[node].add(f"swe/{node}-{number}", LIMITS)
        worker = threading.Thread(target=self._work)
        worker.start()
        self.callback(worker.join)
        self.callback(self._stopped.set)
        self.exporters = {
            node: self.enter_context(Exporter("--path.cgroupfs", tree.root, "--discover", "*/*"))
            for node, tree in self.trees.items()
        }
        self.kubernetes = self.enter_context(KubeStateMetrics("idle", "busy"))
        self.webhook = self.enter_context(Webhook())
        self.alertmanager = self.enter_context(Alertmanager(self.folder / "alertmanager", self.webhook))
        self.own_rules.write_text("groups: []")
        self.discover(*NODES)
        self.start_prometheus()

    def start_prometheus(self):
        rules = [*ALERTS.glob("*.rules.yml"), self.own_rules]
        self.prometheus = self.enter_context(
            Prometheus(self.folder / "prometheus", self.targets, alertmanager=self.alertmanager, rules=rules)
        )

    def discover(self, *nodes):
        groups = [{"targets": [f"127.0.0.1:{self.exporters[node].port}"], "labels": {"node": node}} for node in nodes]
        groups.append({"targets": [self.kubernetes.address], "labels": {"job": "kube-state-metrics"}})
        draft = self.folder / "draft"
        draft.write_text(json.dumps(groups))
        draft.replace(self.targets)

    def until(self, query):
        return eventually(lambda: self.prometheus.query(query), 360, interval=1)

    def evaluate_again(self):
        self.until(f"timestamp({FACTOR}) > {time.time()}")

    def factors(self):
        (row,) = self.prometheus.post("query", query=f"{FACTOR}[1h]")["result"]
        return [float(value) for _, value in row["values"]]

    def _work(self):
        began = time.monotonic()
        while not self._stopped.wait(0.25):
            for node, (count, cores) in NODES.items():
                stat = files.cpu_stat(2 + cores * (time.monotonic() - began))
                for number in range(count):
                    self.trees[node].write(f"swe/{node}-{number}", {"cpu.stat": stat})


def test_nothing_scales_down_until_the_nodes_have_really_left(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.start()
        cluster.until(f"{FACTOR} > 1.7")

        cluster.discover("idle")
        removed = time.time()
        cluster.until("workload:sandbox_cpu_used:ratio < 0.1")
        assert min(cluster.factors()) == 1
        (message,) = eventually(
            lambda: [each for each in cluster.webhook.messages if "Missing" in each["groupLabels"]["alertname"]], 360
        )
        print(f"from the removal to the notification: {message['received_at'] - removed:.0f} s")
        cluster.until(f"count({MISSING}) == 2")

        cluster.prometheus.stop()
        cluster.start_prometheus()
        cluster.evaluate_again()
        cluster.until(f'timestamp(workload:sandbox_scale_hold:info{{reason="exporter_missing"}}) > {time.time()}')

        (declaration,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/runbooks.md").read_text(), re.DOTALL)
        cluster.own_rules.write_text(declaration)
        cluster.prometheus.process.send_signal(signal.SIGHUP)
        cluster.until('instance:sandbox_exporter_last_seen:timestamp_seconds{node="node-7"} == 0')

        cluster.discover("idle", "busy")
        cluster.until(f"{FACTOR} > 1.5")
        cluster.discover("idle")
        cluster.until("workload:sandbox_cpu_used:ratio < 0.1")
        cluster.evaluate_again()
        assert min(cluster.factors()) == 1

        cluster.exporters["busy"].stop()
        cluster.kubernetes.nodes.remove("busy")
        deleted = time.time()
        ((_, factor),) = cluster.until(f"{FACTOR} < 1")
        print(f"from the node's deletion to scaling down: {time.time() - deleted:.0f} s")
        print("factors:", *(f"{each:.2f}" for each in cluster.factors()))
        assert factor == approx(0.1 / 0.6)
        cluster.until('absent(ALERTS{alertname="SandboxExporterMissing"})')
        assert {rule["health"] for group in cluster.prometheus.rule_groups() for rule in group["rules"]} == {"ok"}
