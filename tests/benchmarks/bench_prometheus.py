"""Ten exporters of 500 sandboxes each in one real Prometheus: are the sums right, and what do the rules cost?

One sandbox in twenty is throttled, and so has four alerts. Sandboxes end all the time, some by OOM kill.
`bench_cluster` has the cost with hours of data.
"""

import contextlib
import signal
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil
import yaml

from sandbox_exporter.alerting import series
from tests.grafana.viewer import DASHBOARDS, Viewer
from tests.support import tree as files
from tests.support.exporter import Exporter
from tests.support.tree import MIB, Tree
from tools.servers import Prometheus
from tools.waiting import eventually

NODES, PER_NODE, WORKLOADS = 10, 500, 5
TOTAL = NODES * PER_NODE
WARM_UP_SECONDS, MEASURED_SECONDS, ROUND_SECONDS = 70, 90, 5
BASELINE_SECONDS = 40
LIMITS = {"cpu.max": "100000 100000", "memory.max": 1000 * MIB, "pids.max": 100}


def path_of(node, number):
    return f"w{number % WORKLOADS}/n{node}-{number}"


def play_round(trees, exporters, elapsed, number):
    for node, (tree, exporter) in enumerate(zip(trees, exporters, strict=True)):
        for index in range(PER_NODE):
            used, throttled = (1, 1) if index % 20 == 0 else (0.4, 0)
            stat = files.cpu_stat(2 + used * elapsed, throttled=throttled * elapsed)
            tree.write(path_of(node, index), {"cpu.stat": stat})
        for index, end in enumerate((tree.oom, tree.end, tree.end)):
            path = path_of(node, PER_NODE + 3 * number + index)
            tree.add(path, LIMITS)
            exporter.running(Path(path).name)
            end(path)


def check_sums(prometheus, rounds):
    expected = {
        f"sum({series.WORKLOAD_RUNNING})": TOTAL,
        f'{series.QUOTA_USED}{{resource="cpu"}}': TOTAL,
        f'{series.QUOTA_USED}{{resource="memory"}}': TOTAL * 1000 * MIB,
        f'{series.QUOTA}{{resource="sandboxes"}}': 2 * TOTAL,
        "sum(sandbox_fleet_memory_unreclaimable_bytes)": TOTAL * 100 * MIB,
        f"sum(sum_over_time({series.NEW_ENDS}[1h]))": 3 * NODES * rounds,
        f'sum(sum_over_time({series.NEW_ENDS}{{reason="OOMKilled"}}[1h]))': NODES * rounds,
        f"sum(sum_over_time({series.NEW_PEAKS}[1h]))": 3 * NODES * rounds,
    }
    for query, value in expected.items():
        eventually(lambda query=query, value=value: prometheus.value(query) == value, 90, interval=1)
    print(f"All {len(expected)} sums are exact, with {3 * NODES * rounds} ends and {NODES * rounds} kills.")


def time_dashboards(prometheus):
    for uid, dashboard in DASHBOARDS.items():
        viewer, began = Viewer(prometheus, uid, sandbox="n0-0"), time.monotonic()
        targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
        most = max(len(viewer.run(target["expr"], instant=target["instant"])) for target in targets)
        share = (time.monotonic() - began) / int(dashboard["refresh"].removesuffix("s"))
        print(f"{uid}: its queries, one by one, take {share:.1%} of its refresh interval; at most {most} rows or lines")


def cpu_meter(prometheus):
    """A function that gives the share of one core that Prometheus has used since now."""
    process = psutil.Process(prometheus.process.pid)
    process.cpu_percent()
    return lambda: process.cpu_percent() / 100


def cpu_with_no_rules(prometheus, config):
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | {"rule_files": []}))
    prometheus.process.send_signal(signal.SIGHUP)
    eventually(lambda: not prometheus.rule_groups(), 60, interval=1)
    used = cpu_meter(prometheus)
    time.sleep(BASELINE_SECONDS)
    return used()


def show(shares):
    rows = {name: [pick(seen.values()) for pick in (min, statistics.median, max)] for name, seen in shares.items()}
    rows["all groups"] = [sum(column) for column in zip(*rows.values(), strict=True)]
    print(f"{'Evaluation time over interval (target: under 10%)':50}   best median  worst")
    for name, row in rows.items():
        print(f"  {name:48}", *(f"{share:6.1%}" for share in row))


def main():
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as running:
        folder = Path(scratch)
        config = folder / "config.yml"
        config.write_text(f"quotas: {{default: {{sandboxes: {2 * TOTAL}}}}}")
        trees = [Tree(folder / f"node{node}") for node in range(NODES)]
        for node, tree in enumerate(trees):
            for index in range(PER_NODE):
                tree.add(path_of(node, index), LIMITS)
        # In a real fleet, the exporters would not take Prometheus's CPUs.
        flags = ("--discover", "*/*", "--config.file", config)
        exporters = [
            running.enter_context(Exporter("--path.cgroupfs", tree.root, *flags, prefix=("nice",))) for tree in trees
        ]
        prometheus = running.enter_context(Prometheus(folder, [f"127.0.0.1:{each.port}" for each in exporters]))
        eventually(lambda: prometheus.value(f"count({series.EXPORTER_RUN})") == NODES, 120, interval=1)

        shares, used, rounds, began = defaultdict(dict), None, 0, time.monotonic()
        while (elapsed := time.monotonic() - began) < WARM_UP_SECONDS + MEASURED_SECONDS:
            play_round(trees, exporters, elapsed, rounds)
            rounds += 1
            if elapsed > WARM_UP_SECONDS and not used:
                used = cpu_meter(prometheus)
            for group in prometheus.rule_groups() if used else ():
                assert all(rule["health"] == "ok" for rule in group["rules"]), group["name"]
                shares[group["name"]][group["lastEvaluation"]] = group["evaluationTime"] / group["interval"]
            time.sleep(max(0, began + rounds * ROUND_SECONDS - time.monotonic()))

        with_rules = used()
        scraped, alerts = prometheus.value("sum(scrape_samples_scraped)"), prometheus.value("count(ALERTS)")
        print(f"{NODES} exporters, {TOTAL} sandboxes, {scraped:.0f} series, {alerts:.0f} alerts")
        show(shares)
        time_dashboards(prometheus)
        check_sums(prometheus, rounds)
        # Unlike the times above, this does not grow when other processes want the CPUs.
        without = cpu_with_no_rules(prometheus, folder / "prometheus.yml")
        print(f"All rules take {with_rules - without:.1%} of one core, and Prometheus with no rules {without:.1%}.")


if __name__ == "__main__":
    main()
