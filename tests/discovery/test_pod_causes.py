"""Why Kubernetes stopped a pod. The statuses have the order and form of a real kubelet's."""

import time

import pytest

from sandbox_exporter.analysis.kills import LATE_EXIT_SECONDS
from tests.discovery.agreement import agreed, finding_ids, verdict
from tests.discovery.played_kubelet import status, terminated, url
from tests.support.tree import MIB, memory, memory_events
from tools.waiting import eventually

FOR_MEMORY = "The node was low on resource: memory. Threshold quantity: 200Mi, available: 141468Ki. "
FOR_DISK = 'Container main exceeded its local ephemeral storage limit "1Gi". '
AT_LIMIT = {"memory.max": 512 * MIB, **memory(MIB, peak=512 * MIB)}
KILLED = AT_LIMIT | {"memory.events": memory_events(kills=1)}
UNKNOWN = {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}


@pytest.fixture(scope="module")
def exporter(k8s):
    with k8s.serve("--selector=team=causes") as started:
        yield started


@pytest.fixture
def run(k8s, exporter):
    def start(name, *containers, **options):
        pod = k8s.run(name, ("main", *containers), labels={"team": "causes", "app": name}, **options)
        exporter.running(f"{name}.main")
        return pod

    return start


def disruption(reason, message="", *, holds=True):
    return [{"type": "DisruptionTarget", "status": str(holds), "reason": reason, "message": message}]


@pytest.mark.parametrize(
    ("name", "exit_code", "reason", "message", "expected"),
    [
        ("memory", 0, "Evicted", FOR_MEMORY, ("Terminated", "evicted_memory", None)),
        ("deadline", 137, "DeadlineExceeded", "", ("Timeout", "deadline", None)),
        ("shutdown", 143, "Terminated", "", ("Terminated", "node_shutdown", None)),
    ],
)
def test_a_pods_reason_follows_its_containers_exit_code(k8s, exporter, run, name, exit_code, reason, message, expected):
    def end():
        k8s.end(pod, exit_code)
        time.sleep(0.3)
        k8s.say(pod, phase="Failed", reason=reason, message=message)

    pod = run(name)
    record = agreed(exporter, f"{name}.main", end)
    assert (verdict(record), f"Exit code {exit_code}." in record["message"]) == (expected, True)


@pytest.mark.parametrize(
    ("name", "state"),
    [
        ("not-located", {"state": UNKNOWN}),
        ("used-to-run", {"state": {"waiting": {"reason": "ContainerCreating"}}, "lastState": UNKNOWN}),
    ],
)
def test_an_eviction_of_a_container_that_the_kubelet_can_no_longer_find(k8s, exporter, run, name, state):
    def end():
        k8s.node.tree.end(pod.cgroup("main"))
        k8s.report(pod, {"name": "main", **state})
        k8s.say(pod, phase="Failed", reason="Evicted", message=FOR_DISK)

    pod = run(name)
    record = agreed(exporter, f"{name}.main", end)
    assert (verdict(record), FOR_DISK.strip() in record["message"]) == (("Terminated", "evicted_disk", None), True)


@pytest.mark.parametrize(
    ("name", "reason", "message", "cause"),
    [
        ("scheduler", "PreemptionByScheduler", "", "preempted"),
        ("taint", "DeletionByTaintManager", "", "evicted"),
        ("device", "DeletionByDeviceTaintManager", "", "evicted"),
        ("drain", "EvictionByEvictionAPI", "", "evicted"),
        ("orphan", "DeletionByPodGC", "", "deleted"),
        ("unheard-reason", "SomethingNew", "", "deleted"),
        (
            "critical",
            "TerminationByKubelet",
            "Pod was preempted by Kubelet to accommodate a critical pod.",
            "preempted",
        ),
        (
            "reboot",
            "TerminationByKubelet",
            "Pod was terminated in response to imminent node shutdown.",
            "node_shutdown",
        ),
        ("inodes", "TerminationByKubelet", "The node was low on resource: inodes. ", "evicted_disk"),
        ("pids", "TerminationByKubelet", "The node was low on resource: pids. ", "evicted"),
    ],
)
def test_every_reason_for_a_disruption(k8s, exporter, run, name, reason, message, cause):
    def end():
        k8s.say(pod, conditions=disruption(reason, message))
        k8s.api.request("DELETE", url(pod))
        k8s.end(pod, 143)

    pod = run(name)
    assert verdict(agreed(exporter, f"{name}.main", end)) == ("Terminated", cause, None)


def test_a_preemption_that_was_called_off_explains_no_later_deletion(k8s, exporter, run):
    pod = run("spared")
    for holds in (True, False):
        k8s.say(pod, conditions=disruption("PreemptionByScheduler", holds=holds))
    k8s.api.request("DELETE", url(pod))
    assert verdict(agreed(exporter, "spared.main", lambda: k8s.end(pod, 143))) == ("Terminated", "deleted", None)


def test_an_eviction_explains_those_that_stopped_early_but_not_one_that_had_finished(k8s, exporter, run):
    pod, earlier = run("several", "slow", "done"), time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    done = status(pod, "done", terminated(pod, "done", 0, finishedAt=earlier))
    k8s.node.tree.end(pod.cgroup("done"))
    k8s.report(pod, status(pod, "main"), status(pod, "slow"), done)
    for container in ("main", "slow"):
        k8s.node.tree.end(pod.cgroup(container))
    # The last one took 20 s to stop.
    later = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 20))
    ends = [terminated(pod, "main", 0), terminated(pod, "slow", 137, finishedAt=later)]
    statuses = [status(pod, "main", ends[0]), status(pod, "slow", ends[1]), done]
    k8s.report(pod, *statuses, phase="Failed", reason="Evicted", message=FOR_MEMORY)
    causes = [exporter.ended(f"several.{container}")["cause"] for container in ("main", "slow", "done")]
    assert causes == ["evicted_memory", "evicted_memory", None]


@pytest.mark.parametrize("exit_code", [128, 143])
def test_a_kill_at_the_limit_of_a_gvisor_pod(k8s, exporter, exit_code):
    name = f"guest-{exit_code}"
    pod = k8s.create(name, labels={"team": "causes", "app": name}, runtimeClassName="gvisor")
    exporter.running(f"{name}.main")

    def end():
        k8s.node.tree.write(pod.path, KILLED)
        time.sleep(0.15)  # the runtime's other processes outlast its kernel
        k8s.node.tree.end(pod.path)
        k8s.report(pod, status(pod, "main", terminated(pod, "main", exit_code)))

    record = agreed(exporter, f"{name}.main", end)
    assert verdict(record) == ("OOMKilled", "memory_limit", None)
    assert "oom_child_killed" not in finding_ids(record)


def test_a_deletion_after_a_kill_that_was_outlived(k8s, exporter, run):
    pod = run("survivor")
    k8s.node.tree.write(pod.cgroup("main"), KILLED)
    eventually(lambda: "oom_child_killed" in finding_ids(exporter.record("survivor.main")))
    time.sleep(LATE_EXIT_SECONDS)
    k8s.api.request("DELETE", url(pod))
    record = agreed(exporter, "survivor.main", lambda: k8s.end(pod, 137, "OOMKilled", kills=1))
    assert (verdict(record), [kill["outlived"] for kill in record["kills"]]) == (
        ("Terminated", "deleted", None),
        [True],
    )


@pytest.mark.parametrize(("name", "seen"), [("stillborn", True), ("stillborn-unseen", False)])
def test_a_kill_during_start_up(k8s, exporter, name, seen):
    pod = k8s.create(name, labels={"team": "causes", "app": name})
    path = pod.start(link=False)
    if seen:
        k8s.node.tree.write(path, AT_LIMIT | {"memory.events": memory_events(kills=1, group_kills=1)})
    k8s.node.tree.end(path)
    message = "" if seen else "runc create failed: container init was OOM-killed (memory limit too low?): unknown"
    failed = terminated(pod, "main", 128, "StartError", startedAt="1970-01-01T00:00:00Z", message=message)
    k8s.report(pod, status(pod, "main", failed))
    record = agreed(exporter, f"{name}.main")
    assert verdict(record) == ("Failed", "memory_limit", None)
    assert "oom_child_killed" not in finding_ids(record)
