"""The pod watch against a real API server, with the chart's rights and no others. The tests play the kubelet."""

import json
import signal

import pytest

from tests.discovery.node import LIMITED, ids, outcome
from tests.discovery.played_kubelet import is_connected, status, terminated, url
from tests.support.apiserver import Refused
from tests.support.tree import RUNNING
from tools.waiting import eventually


@pytest.fixture(scope="module")
def exporter(k8s):
    k8s.run("elder")
    with k8s.serve() as started:
        yield started


def test_the_account_can_do_no_more_than_list_and_watch_pods(k8s, exporter):
    assert exporter.record("elder.main")["source"]["image"] == "swe:1"
    for path in ("namespaces/default/pods/elder", "nodes", "secrets"):
        with pytest.raises(Refused, match="403"):
            k8s.api.request("GET", f"/api/v1/{path}", token=k8s.account.token)


def test_labels_give_the_id_owner_and_workload_and_nothing_else_gets_out(k8s, exporter):
    labels = {"opensandbox.io/id": "5d", "team": "red", "app": "swe", "commit": "abc"}
    labels |= {"opensandbox.io/egress-auth-token": "hunter2", "note": "hunter3"}
    pod = k8s.run("5d-0", ("egress", "sandbox", "browser"), labels=labels, annotations={"key": "hunter4"})
    eventually(lambda: ids(exporter, owner="red", workload="swe") == ["5d", "5d.browser"])
    record = exporter.record("5d")
    assert (record["labels"], record["source"]["container_id"]) == ({"commit": "abc"}, pod.id("sandbox"))
    shown = exporter.request("/metrics").body.decode() + json.dumps(exporter.records()) + exporter.log()
    assert "hunter" not in shown
    assert k8s.account.token not in shown


def test_a_static_pod_is_found_by_its_mirror(k8s, exporter):
    k8s.run("static", annotations={"kubernetes.io/config.mirror": "0f" * 16}, labels={"app": "etcd"})
    assert exporter.running("static.main")["workload"] == "etcd"


@pytest.mark.parametrize(
    ("name", "said", "expected"),
    [
        ("done", {"exit_code": 0, "reason": "Completed"}, ("Exited", "runtime", 0)),
        ("error", {"exit_code": 3}, ("Exited", "runtime", 3)),
        ("oom", {"exit_code": 137, "reason": "OOMKilled", "kills": 1}, ("OOMKilled", "runtime", None)),
        ("oom-unreported", {"exit_code": 137, "kills": 1}, ("OOMKilled", "cgroup", None)),
        ("child", {"exit_code": 1, "reason": "OOMKilled", "kills": 1}, ("Exited", "runtime", 1)),
        ("no-shell", {"exit_code": 128, "reason": "StartError"}, ("Failed", "runtime", None)),
    ],
)
def test_the_kubelets_word_on_an_end(k8s, exporter, name, said, expected):
    pod = k8s.run(name)
    exporter.running(f"{name}.main")
    k8s.end(pod, **said, phase="Failed" if said["exit_code"] else "Succeeded")
    assert outcome(exporter.ended(f"{name}.main")) == expected


def test_deletion_is_the_reason_only_where_it_came_first(k8s, exporter):
    graceful, forced, finished = map(k8s.run, ("graceful", "forced", "finished"))
    exporter.running("finished.main")
    k8s.node.tree.end(finished.cgroup("main"))
    eventually(lambda: exporter.scrape().value("sandbox_memory_usage_bytes", sandbox="finished.main") is None)
    for pod, grace in ((graceful, 30), (forced, 0), (finished, 30)):
        k8s.api.request("DELETE", f"{url(pod)}?gracePeriodSeconds={grace}")
    k8s.end(finished, 4)
    assert outcome(exporter.ended("finished.main")) == ("Exited", "runtime", 4)
    k8s.end(graceful, 143)
    k8s.node.tree.end(forced.cgroup("main"))
    assert [exporter.ended(name)["reason"] for name in ("graceful.main", "forced.main")] == ["Terminated"] * 2


def test_a_run_that_is_only_ever_a_last_state_has_its_exit_code(k8s, exporter):
    pod = k8s.create("loop", labels={"team": "restart"})
    k8s.node.tree.end(pod.start("main#1", link=False))
    pod.start("main#2", link=False)
    k8s.report(pod, status(pod, "main#2", lastState=terminated(pod, "main#1", 9, "Error")))
    eventually(lambda: [each["exit_code"] for each in exporter.records("team=restart")] == [None, 9])
    assert (ids(exporter, owner="restart"), exporter.record("loop.main")["phase"]) == (["loop.main"], "running")


def test_a_runtime_class_puts_the_sandbox_at_the_pod_and_each_run_keeps_its_exit_code(k8s, exporter):
    pod = k8s.create("vm", labels={"team": "vm"}, runtimeClassName="gvisor")
    for exit_code in (1, 2):
        assert exporter.running("vm.main")["source"]["runtime"] == "gvisor"
        k8s.node.tree.end(pod.path)
        run = f"main#{exit_code}"
        k8s.report(pod, status(pod, run, terminated(pod, run, exit_code, "Error")))
        exporter.ended("vm.main")
        k8s.node.tree.write(pod.path, {"cgroup.events": RUNNING})
    exporter.running("vm.main")
    assert [each["exit_code"] for each in exporter.records("team=vm")] == [None, 2, 1]


def test_a_selector_and_a_sidecars_main_container(k8s):
    annotations = {"kubectl.kubernetes.io/default-container": "agent"}
    pod = k8s.run("chosen", ("proxy", "agent"), labels={"tier": "gold"}, annotations=annotations)
    k8s.node.tree.write(pod.cgroup("agent"), {"memory.max": LIMITED["memory.max"] // 2})
    with k8s.serve("--selector=tier=gold") as selective:
        assert ids(selective) == ["chosen.agent", "chosen.proxy"]
    (k8s.node.folder / "account" / "namespace").write_text("default")
    with k8s.serve("--pod-uid", pod.uid) as sidecar:
        assert sidecar.get("/metrics?format=json")["mem_total_mib"] == 256


def test_an_outage_with_a_new_token_and_a_version_that_is_gone_loses_nothing(k8s, exporter):
    before, during = k8s.run("before"), k8s.run("during")
    exporter.running("during.main")
    k8s.api.stop()
    eventually(lambda: is_connected(exporter) == 0)
    k8s.node.tree.end(during.cgroup("main"))
    assert outcome(exporter.ended("during.main")) == ("Exited", "cgroup", None)

    exporter.process.send_signal(signal.SIGSTOP)
    try:
        k8s.api.start()
        version = k8s.api.request("GET", "/api/v1/pods")["metadata"]["resourceVersion"]
        k8s.end(during, 5)
        k8s.run("unheard-of")
        old_token = k8s.account.replace()
        # A server that has just started has no history, so the exporter's version is one that it calls gone.
        k8s.api.stop()
        k8s.api.start()
        assert (
            k8s.api.request("GET", f"/api/v1/pods?watch=1&timeoutSeconds=1&resourceVersion={version}")["object"]["code"]
            == 410
        )
        with pytest.raises(Refused, match="401"):
            k8s.api.request("GET", "/api/v1/pods", token=old_token)
    finally:
        exporter.process.send_signal(signal.SIGCONT)
    eventually(lambda: is_connected(exporter))
    exporter.running("unheard-of.main")
    eventually(lambda: outcome(exporter.ended("during.main")) == ("Exited", "runtime", 5))
    k8s.end(before, 6)
    assert exporter.ended("before.main")["exit_code"] == 6
    assert [each["id"] for each in exporter.records()].count("during.main") == 1
