"""A real kubelet, containerd and API server, with the kubelet's cAdvisor scraped every second beside us."""

import contextlib
import json
import os
import statistics
import threading
import time
from collections import defaultdict
from pathlib import Path

import pytest

from tests.discovery import cluster
from tests.runtimes import trial
from tests.support import apiserver, kubelet
from tests.support.exporter import Scrape
from tests.support.witness import Witness
from tools.waiting import eventually

pytestmark = pytest.mark.programs(*kubelet.PROGRAMS, *apiserver.PROGRAMS)
API_FLAGS = ("--allow-privileged", "--enable-priority-and-fairness=false")
CPU, PEAK, OOMS = "container_cpu_usage_seconds_total", "container_memory_max_usage_bytes", "container_oom_events_total"


def before_boot(folder):
    (folder / "rbac.json").write_text(json.dumps(cluster.shipped_rbac()))


@contextlib.contextmanager
def scraping_cadvisor(node):
    """Gives a list that grows by one scrape a second."""
    scrapes, done = [], threading.Event()

    def scrape():
        while not done.is_set():
            began = time.monotonic()
            scrapes.append(node.get("/metrics/cadvisor"))
            done.wait(began + 1 - time.monotonic())

    thread = threading.Thread(target=scrape)
    began = time.monotonic()
    thread.start()
    try:
        yield scrapes
    finally:
        done.set()
        thread.join()
        print(f"cAdvisor: {len(scrapes)} scrapes in {time.monotonic() - began:.0f} s")


def compare(scrapes, records, witness):
    """cAdvisor gets the best value that any scrape showed."""
    seen = defaultdict(lambda: defaultdict(list))
    lines = [line for text in scrapes for line in text.splitlines() if line.startswith((CPU, PEAK, OOMS))]
    for name, labels, value in Scrape("\n".join(line.rpartition(" ")[0] for line in lines)).samples:
        seen[labels["id"].rpartition("/")[2]][name].append(value)
    theirs, ours, truths = [], [], []
    for record in records:
        container_id, usage = record["source"]["container_id"], record["usage"]
        if truth := witness.last.get(container_id):
            values = seen.get(container_id)
            theirs.append(values and [max(values[name], default=0) for name in (CPU, PEAK, OOMS)])
            ours.append([usage["cpu_seconds"] or 0, usage["memory_peak_bytes"] or 0, usage["oom_kills"] or 0])
            truths.append(truth)
    print(
        f"the kernel's last values are known for {len(truths)}; {sum(each.oom_kills > 0 for each in truths)} had kills"
    )
    for who, results in (("cAdvisor", theirs), ("ours", ours)):
        pairs = [(result, truth) for result, truth in zip(results, truths, strict=True) if result]
        shares = [result[1] / truth.peak for result, truth in pairs if truth.oom_kills] or [0]
        print(
            f"{who}: saw {len(pairs)};",
            f"showed a kill for {sum(result[2] > 0 for result, _ in pairs)};",
            f"peak within 10% for {sum(result[1] >= 0.9 * truth.peak for result, truth in pairs)};",
            f"CPU time within 10% for {sum(result[0] >= 0.9 * truth.cpu_seconds for result, truth in pairs)};",
            f"share of all CPU time {sum(each[0] for each, _ in pairs) / sum(t.cpu_seconds for t in truths):.0%};",
            f"median peak over the true one, with a kill {statistics.median(shares):.0%}",
        )


def test_short_pods_all_have_the_right_record(tmp_path):
    rbac = json.loads(Path(os.environ["GUEST_IN"], "rbac.json").read_text())

    def run_one(plan):
        node.run(trial.pod(plan))
        path = f"/api/v1/namespaces/default/pods/{plan.name}"
        eventually(lambda: '"terminated"' in json.dumps(api.request("GET", path)["status"]), 240, interval=2)
        api.request("DELETE", path)

    with contextlib.ExitStack() as stack:
        api = stack.enter_context(apiserver.ApiServer(tmp_path / "api", flags=API_FLAGS))
        node = stack.enter_context(kubelet.Kubelet(tmp_path / "node", api=api))
        account = cluster.Account(api, tmp_path / "account", rbac)
        flags = ["--discover=kubernetes", f"--node-name={kubelet.NODE}"]
        serving = stack.enter_context(trial.exporter(*flags, *account.flags, env=account.environment))
        with Witness("/sys/fs/cgroup") as witness, scraping_cadvisor(node) as scrapes:
            planned = {f"{plan.name}.main": plan for plan in trial.run_for(90, run_one, at_once=4)}
            records = trial.final_records(serving, len(planned))
        scrape = serving.scrape()
    compare(scrapes, records, witness)
    trial.judge("kubelet", planned, records, witness, scrape)
    assert {each["id"]: each["workload"] for each in records} == {name: plan.kind for name, plan in planned.items()}
