"""Pods that a real kubelet stops: at a deadline, and by eviction for disk and for memory."""

import contextlib
import json
import os
from pathlib import Path

import psutil
import pytest

from tests.discovery import cluster
from tests.discovery.agreement import agreed, verdict
from tests.runtimes import trial
from tests.support import apiserver, kubelet

pytestmark = pytest.mark.programs(*kubelet.PROGRAMS, *apiserver.PROGRAMS)
MIB = 1 << 20
POLITE = "trap 'exit 0' TERM; while :; do sleep 1; done"


def before_boot(folder):
    (folder / "rbac.json").write_text(json.dumps(cluster.shipped_rbac()))


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder, rbac = tmp_path_factory.mktemp("k"), json.loads(Path(os.environ["GUEST_IN"], "rbac.json").read_text())
    settings = {
        # Pods have 400 MiB in all, and one is evicted once they hold 200.
        "systemReserved": {"memory": str(psutil.virtual_memory().total - 400 * MIB)},
        "evictionHard": {"memory.available": "200Mi"},
        "localStorageCapacityIsolation": True,
        "volumeStatsAggPeriod": "5s",
    }
    with contextlib.ExitStack() as stack:
        api = stack.enter_context(apiserver.ApiServer(folder / "api", flags=["--enable-priority-and-fairness=false"]))
        node = stack.enter_context(kubelet.Kubelet(folder / "node", api=api, **settings))
        account = cluster.Account(api, folder / "account", rbac)
        flags = ["--discover=kubernetes", f"--node-name={kubelet.NODE}", *account.flags]
        try:
            yield api, node, stack.enter_context(trial.exporter(*flags, env=account.environment))
        finally:
            Path(os.environ["GUEST_OUT"], "kubelet.log").write_text(node.daemon.log.read_text())


def judged(stack, name, end=lambda: None):
    _, node, serving = stack
    try:
        return agreed(serving, f"{name}.main", end, timeout=150)
    finally:
        print(node.find(name)["status"], serving.record(f"{name}.main"))


def test_a_deadline(stack):
    api, node, serving = stack
    pod = kubelet.pod("late", "sleep 600", labels={"app": "late"})
    pod["spec"]["terminationGracePeriodSeconds"] = 1
    pod["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "250m", "memory": "24Mi"}}
    node.run(pod)
    serving.running("late.main", 150)
    deadline = {"spec": {"activeDeadlineSeconds": 1}}
    record = judged(stack, "late", lambda: api.request("PATCH", "/api/v1/namespaces/default/pods/late", deadline))
    assert verdict(record) == ("Timeout", "deadline", None)
    size = record["size"]
    assert (size["cpu_request"], size["memory_request_bytes"], record["source"]["qos"]) == (0.25, 24 * MIB, "Burstable")


def test_a_deadline_that_one_container_obeys_long_before_the_other(stack):
    api, node, serving = stack
    pod = kubelet.pod("pair", POLITE, labels={"app": "pair"})
    pod["spec"]["terminationGracePeriodSeconds"] = 15
    pod["spec"]["containers"] += kubelet.pod("", "sleep 600", container="deaf")["spec"]["containers"]
    node.run(pod)
    node.wait_for("pair", kubelet.ready)
    deadline = {"spec": {"activeDeadlineSeconds": 1}}
    record = judged(stack, "pair", lambda: api.request("PATCH", "/api/v1/namespaces/default/pods/pair", deadline))
    assert (verdict(record), "Exit code 0." in record["message"]) == (("Timeout", "deadline", None), True)
    helper = serving.ended("pair.deaf")
    assert (verdict(helper), helper["source"]["helper"]) == (("Timeout", "deadline", None), True)


def test_an_eviction_for_disk(stack):
    pod = kubelet.pod("scribe", f"dd if=/dev/zero of=/work/file bs=1M count=4; {POLITE}", labels={"app": "scribe"})
    pod["spec"]["volumes"] = [{"name": "work", "emptyDir": {"sizeLimit": "1Mi"}}]
    pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "work", "mountPath": "/work"}]
    stack[1].run(pod)
    record = judged(stack, "scribe")
    assert verdict(record) == ("Terminated", "evicted_disk", None)
    assert 'Usage of EmptyDir volume "work" exceeds the limit "1Mi"' in record["message"]


def test_an_eviction_for_memory(stack):
    hold = "dd if=/dev/zero bs=260M count=1 | sleep 600 &"
    stack[1].run(kubelet.pod("hog", f"{hold} {POLITE}", labels={"app": "hog"}))
    record = judged(stack, "hog")
    assert (verdict(record), record["usage"]["oom_kills"]) == (("Terminated", "evicted_memory", None), 0)
