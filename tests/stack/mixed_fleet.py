"""Two nodes of fixture cgroups with one of each kind of sandbox, under real exporters, Prometheus and Alertmanager."""

import contextlib
import threading
import time

from tests.support import tree as files
from tests.support.exporter import Exporter
from tests.support.tree import MIB, Tree
from tools.servers import Alertmanager, Prometheus, Webhook
from tools.waiting import eventually, free_port

TOKEN = "a-token-for-the-tests"
HOSTILE = "-it's `touch made` $(touch made) <b>\"&.*\\"
ODD = "it's a.b+(c)\\"
STORM = 200
LIMITS = {"cpu.max": "100000 100000", "memory.max": 1000 * MIB, "pids.max": 100}
# Path: the node, MiB held, MiB of page cache, and seconds of CPU used and throttled in each second.
STEADY = {
    "swe/hot": (0, 200, 0, 1.0, 1.0),
    "swe/full": (1, 950, 0, 0.8, 0),
    "cache/reader": (0, 100, 900, 0.5, 0),
    "idle/asleep": (1, 100, 0, 0, 0),
    f"idle/{ODD}": (0, 100, 0, 0, 0),
}


class MixedFleet(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.trees = [Tree(folder / f"node{node}") for node in range(2)]
        self.addresses = [f"127.0.0.1:{free_port()}" for _ in self.trees]
        self.exporters = {}
        self._stopped = threading.Event()

    def start(self):
        (self.folder / "config.yml").write_text("quotas: {default: {sandboxes: 6, cpu: 12, memory: 100Gi}}")
        for path, (node, held, cache, *_) in STEADY.items():
            self.trees[node].add(path, LIMITS | files.memory(held * MIB, cache=cache * MIB))
        self.trees[0].add("burst/spike", LIMITS | files.memory(500 * MIB))
        self.trees[1].write("idle/asleep", {"memory.events": files.memory_events(kills=3)})
        worker = threading.Thread(target=self._work)
        worker.start()
        self.callback(worker.join)
        self.callback(self._stopped.set)
        for node in range(2):
            self.start_exporter(node)
        self.webhook = self.enter_context(Webhook())
        self.alertmanager = self.enter_context(Alertmanager(self.folder / "alertmanager", self.webhook))
        self.start_prometheus()
        self.until("count(sandbox_exporter_build_info) == 2")

    def start_exporter(self, node):
        flags = [
            "--path.cgroupfs",
            self.trees[node].root,
            "--discover",
            "*/*",
            "--config.file",
            self.folder / "config.yml",
        ]
        self.exporters[node] = self.enter_context(
            Exporter(
                *flags,
                address=self.addresses[node],
                state_dir=self.folder / f"state{node}",
                env={"SANDBOX_EXPORTER_TOKEN": TOKEN},
            )
        )

    def start_prometheus(self):
        self.prometheus = self.enter_context(
            Prometheus(self.folder / "prometheus", self.addresses, alertmanager=self.alertmanager, token=TOKEN)
        )

    def until(self, query):
        return eventually(lambda: self.prometheus.query(query), 240, interval=0.5)

    def play(self):
        """Ends of each kind. The storm spans several scrapes, and goes on after its notification."""
        self._run(0, "storm", range(STORM // 2), killed=True)
        self._run(0, HOSTILE, [HOSTILE], killed=True)
        self._run(1, "ci", range(10), killed=False)
        self.trees[0].write("swe/hot", {"memory.events": files.memory_events(kills=1)})
        eventually(lambda: self.webhook.about("storm"), 120)
        self._run(1, "storm", range(STORM // 2, STORM), killed=True)

    def _run(self, node, workload, names, *, killed):
        tree, paths = self.trees[node], [f"{workload}/{name}" for name in names]
        for path in paths:
            tree.add(path, LIMITS | files.memory(100 * MIB, peak=(1000 if killed else 200) * MIB))
        for name, path in zip(names, paths, strict=True):
            self.exporters[node].running(str(name))
            (tree.oom if killed else tree.end)(path)
        for name, path in zip(names, paths, strict=True):
            self.exporters[node].ended(str(name))
            tree.remove(path)

    def _work(self):
        began = time.monotonic()
        while not self._stopped.wait(0.25):
            elapsed = time.monotonic() - began
            for path, (node, _, _, used, throttled) in STEADY.items():
                waits = files.pressure(throttled * elapsed / 2, throttled * elapsed / 4)
                stat = files.cpu_stat(2 + used * elapsed, throttled=throttled * elapsed)
                self.trees[node].write(path, {"cpu.stat": stat, "cpu.pressure": waits})
            self.trees[0].write("cache/reader", {"memory.events": files.memory_events(hits=int(500 * elapsed))})
            burst = min(max(elapsed - 15, 0), 10)
            self.trees[0].write("burst/spike", {"cpu.stat": files.cpu_stat(2 + burst, throttled=7 * burst)})
