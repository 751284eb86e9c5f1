"""What a busy cluster costs Prometheus: the chart's defaults against the first release, on the same replay.

Each node starts 250 pods an hour from 30 workloads, as one of 200 nodes does at 50,000 an hour. They live about five
minutes, and one in 50 is throttled or OOM-killed. The release's rules come from git. Its page is today's with
`per_sandbox: all`, cut to the metrics that it had.
"""

import random
import re
import subprocess
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import yaml

from sandbox_exporter.alerting.series import NEW_ENDS
from sandbox_exporter.config import Config, Series
from sandbox_exporter.model import Origin
from tests.benchmarks.past_prometheus import PastPrometheus
from tests.exposition.node import Node, holding
from tests.support.tree import MIB
from tools import ROOT

RELEASE = "c90c23f"
NODES, WORKLOADS, PODS_AN_HOUR, ONE_TROUBLED_IN = 2, 30, 250, 50
WARM_UP, MEASURED = 75 * 60, 60 * 60  # the rules look 75 minutes back
STEP, SCRAPE, GROUP_WAIT = 5, 10, 5
GOALS = {"new series an hour": 20, "active series": 3, "samples read a second": 20}


def released(path):
    return subprocess.check_output(["git", "show", f"{RELEASE}:{path}"], cwd=ROOT, text=True)


def rule_groups(read):
    files = (yaml.safe_load(read(f"alerts/{kind}.rules.yml")) for kind in ("recording", "alerting"))
    return [group for file in files for group in file["groups"]]


class BusyNode(Node):
    def __init__(self, number, config, epoch):
        super().__init__(config, epoch=epoch)
        self.name, self.kills = f"node-{number}", []
        self._dice, self._started, self._due = random.Random(number), 0, defaultdict(list)

    def play(self):
        for name, workload, is_killed in self._due.pop(self.now, ()):
            self.end(name, killed_by="memory_limit" if is_killed else None)
            self.kills += [(self.now, workload)] * is_killed
        while self._started < self.now * PODS_AN_HOUR / 3600:
            self._start_pod()

    def _start_pod(self):
        self._started += 1
        dice, name, number = self._dice, f"{self.name}-{self._started}", self._dice.randrange(WORKLOADS)
        is_troubled = self._started % ONE_TROUBLED_IN == 0
        is_killed = is_troubled and self._started % (2 * ONE_TROUBLED_IN) == 0
        used = dice.uniform(0.1, 0.7)
        self.start(
            name,
            rates={"cpu_usage": used, "cpu_throttled": used / 2 if is_troubled and not is_killed else 0},
            levels=holding(round((100 + 15 * number) * dice.uniform(0.5, 1.5))),
            owner=f"team-{number % 3}",
            workload=f"app-{number}",
            origin=Origin(runtime="containerd", namespace=f"team-{number % 3}", pod=name, container="main"),
            cpu_request=0.5,
            memory_request_bytes=512 * MIB,
        )
        self._due[self.now + STEP * dice.randint(48, 72)].append((name, f"app-{number}", is_killed))


def replay(title, series, groups, is_exported):
    """Gives each of the costs in GOALS for one node, and checks that every kill is counted and announced."""
    end = WARM_UP + MEASURED
    epoch = int(time.time() - end) // 7200 * 7200 - 7200  # so that the head of its database holds all of it
    nodes = [BusyNode(number, Config(series=series), epoch) for number in range(NODES)]
    intervals = {group["name"]: int(group["interval"].removesuffix("s")) for group in groups}
    counts, active = {}, []
    with tempfile.TemporaryDirectory() as folder, PastPrometheus(Path(folder)) as prometheus:
        for at in range(0, end + 1, STEP):
            for node in nodes:
                node.play()
                if at % SCRAPE == 0:
                    page = {text: value for text, value in node.scrape().items() if is_exported(text)} | {"up": 1}
                    prometheus.scrape(page, epoch + at, job="sandbox-exporter", instance=node.name, node=node.name)
                node.run(STEP, step=STEP)
            for rule in (rule for group in groups if at % intervals[group["name"]] == 0 for rule in group["rules"]):
                if rule.get("alert") == "SandboxOOMKilled":
                    counts[at] = {row["workload"]: count for row, count in prometheus.evaluate(rule, epoch + at)}
                elif "record" in rule or at > WARM_UP - 600:
                    prometheus.evaluate(rule, epoch + at)
            if at == WARM_UP:
                series_before, prometheus.samples_read = prometheus.all_series(), 0
            if at > WARM_UP:
                active.append(prometheus.active_series)
        costs = (
            (prometheus.all_series() - series_before) * 3600 / MEASURED,
            sum(active) / len(active),
            prometheus.samples_read / MEASURED,
        )
        ((_, counted),) = prometheus.query(f'sum(sum_over_time({NEW_ENDS}{{reason="OOMKilled"}}[3h]))', epoch + end)
    kills = [kill for node in nodes for kill in node.kills]
    waits = [min(at for at in counts if at >= since and name in counts[at]) - since for since, name in kills]
    print(f"{title}: {counted:.0f} of {len(kills)} kills counted; each in an alert within {max(waits)} s")
    assert counted == len(kills)
    assert max(waits) + GROUP_WAIT <= 30
    return [cost / NODES for cost in costs]


def of_the_release():
    names = set(re.findall(r"^\| `(\w+)", released("docs/metrics.md"), re.MULTILINE))
    return replay(
        "The release",
        Series(idle_workload=10**6),
        rule_groups(released),
        lambda text: {name := text.partition("{")[0], name.rpartition("_")[0]} & names,
    )


def of_the_chart():
    groups = rule_groups(lambda path: (ROOT / path).read_text())
    return replay("The chart's defaults", Series(per_sandbox="notable"), groups, lambda _: True)


def main():
    with ProcessPoolExecutor(2) as pool:
        before, after = (each.result() for each in [pool.submit(of_the_release), pool.submit(of_the_chart)])
    print(f"{'For each node':24} {'release':>8} {'now':>8}  ratio   goal")
    for (name, goal), old, new in zip(GOALS.items(), before, after, strict=True):
        print(f"{name:24} {old:8.0f} {new:8.0f}  1/{old / new:<5.1f} 1/{goal}")


if __name__ == "__main__":
    main()
