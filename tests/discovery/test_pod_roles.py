"""A pod's main and helper containers, their requests, and the pods that are left out."""

import msgspec
import pytest

from sandbox_exporter.runtimes import pod_requests
from sandbox_exporter.runtimes.pod_api import Spec
from tests.discovery.node import Node, ids
from tests.discovery.played_kubelet import status, terminated
from tests.support.tree import MIB
from tools.waiting import eventually

OF_A_DAEMON_SET = {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "cni", "uid": "1"}]}


def roles(exporter, team):
    return {
        each["id"]: (
            each["source"].get("helper", False),
            each["size"]["cpu_request"],
            each["size"]["memory_request_bytes"],
        )
        for each in exporter.records(f"team={team}")
    }


def test_one_container_stands_for_the_pod_and_each_has_its_own_requests(k8s):
    requests = {"work": {"cpu": "500m", "memory": "1.5Gi"}, "logs": {"memory": "56M"}}
    setup = {"name": "setup", "image": "swe:1", "resources": {"requests": {"cpu": "2"}}}
    pod = k8s.run("trio", ("work", "proxy", "logs"), labels={"team": "trio"}, requests=requests, initContainers=[setup])
    pod.start("setup", link=False)
    k8s.say(pod, initContainerStatuses=[status(pod, "setup")])
    chosen = {"kubectl.kubernetes.io/default-container": "agent"}
    k8s.run("meshed", ("mesh", "agent"), labels={"team": "trio"}, annotations=chosen)
    k8s.create("whole", ("work", "logs"), labels={"team": "trio"}, requests=requests, runtimeClassName="gvisor")
    with k8s.serve("--selector=team=trio") as exporter:
        assert roles(exporter, "trio") == {
            "trio.work": (False, 0.5, 1536 * MIB),
            "trio.proxy": (True, None, None),
            "trio.logs": (True, None, 56_000_000),
            "trio.setup": (True, 2, None),
            "meshed.mesh": (True, None, None),
            "meshed.agent": (False, None, None),
            "whole.work": (False, 0.5, 1536 * MIB + 56_000_000),
        }
        assert exporter.scrape().total("sandbox_fleet_running") == 3
        classes = [exporter.record(name)["source"]["qos"] for name in ("trio.proxy", "meshed.agent")]
        assert classes == ["Burstable", "BestEffort"]
    with k8s.serve("--selector=team=trio", "--container=logs", "--container=proxy") as exporter:
        assert {name: role[0] for name, role in roles(exporter, "trio").items()} == {
            "trio.proxy": False,
            "trio.logs": True,
        }


def test_a_pod_is_one_end_in_the_counts_whatever_its_helpers_do(k8s):
    containers = ("main", "proxy", "logs")
    pods = [k8s.run(f"agent-{number}", containers, labels={"team": "share", "app": "agent"}) for number in range(8)]
    with k8s.serve("--selector=team=share") as exporter:
        assert exporter.scrape().total("sandbox_fleet_running") == 8
        k8s.node.tree.oom(pods[0].cgroup("main"))
        for pod in pods:
            for container in containers:
                k8s.node.tree.end(pod.cgroup(container))
            k8s.report(pod, *(status(pod, each, terminated(pod, each, 0)) for each in containers), phase="Succeeded")
        eventually(lambda: len(exporter.records("phase=terminated")) == 24)
        ended = exporter.scrape().series("sandbox_fleet_ended_total", workload="agent")
        assert {labels["reason"]: value for labels, value in ended if value} == {"Exited": 7, "OOMKilled": 1}


def asking(cpu, **fields):
    return {"name": "any", "resources": {"requests": {"cpu": cpu}}, **fields}


@pytest.mark.parametrize(
    ("spec", "cores"),
    [
        ({"containers": [asking("100m"), asking("200m")]}, 0.3),
        ({"containers": [asking("1")], "initContainers": [asking("3"), asking("2")]}, 3),
        ({"containers": [asking("1")], "initContainers": [asking("1", restartPolicy="Always"), asking("1500m")]}, 2.5),
        ({"containers": [asking("2")], "initContainers": [asking("1", restartPolicy="Always")]}, 3),
        ({"containers": [asking("1")], "resources": {"requests": {"cpu": "4"}}, "overhead": {"cpu": "250m"}}, 4.25),
        ({"containers": [asking("5e-1"), asking("500000u")]}, 1),
        ({"containers": [asking("0"), asking("lots"), asking("1e999")]}, None),
    ],
)
def test_a_whole_pods_request_is_the_schedulers(spec, cores):
    assert pod_requests.of_pod(msgspec.convert(spec, Spec)) == (cores, None)


def test_system_pods_are_left_out_unless_they_are_asked_for(k8s):
    k8s.api.add_namespace("kube-system")
    k8s.api.add_namespace("infra")
    labels = {"team": "system"}
    k8s.run("dns", labels=labels, metadata={"namespace": "kube-system"})
    k8s.run("cni", labels=labels, metadata={"namespace": "infra", **OF_A_DAEMON_SET})
    k8s.run("csi", labels=labels, priorityClassName="system-node-critical")
    k8s.run("job", labels=labels)
    for flags, expected in (
        ((), ["job.main"]),
        (("--include-system-pods",), ["cni.main", "csi.main", "dns.main", "job.main"]),
        (("--namespace=kube-system", "--namespace=infra"), ["cni.main", "dns.main"]),
    ):
        with k8s.serve("--selector=team=system", *flags) as exporter:
            assert ids(exporter) == expected


def test_with_log_links_alone_only_names_tell_a_role(tmp_path):
    node = Node(tmp_path)
    node.pod("kube-proxy", namespace="kube-system").start()
    for name, containers in (("plain", ("app", "proxy")), ("7f-0", ("browser", "sandbox"))):
        pod = node.pod(name)
        for container in containers:
            pod.start(container)
    with node.serve("--discover=kubernetes") as exporter:
        expected = {"plain.app": False, "plain.proxy": False, "7f": False, "7f-0.browser": True}
        eventually(lambda: {each["id"]: "helper" in each["source"] for each in exporter.records()} == expected)
