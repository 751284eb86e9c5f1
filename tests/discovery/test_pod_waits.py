"""How long a verdict waits for more from the kubelet."""

import time

import msgspec
import pytest

from sandbox_exporter.analysis.verdict import judge
from sandbox_exporter.config import Labels
from sandbox_exporter.model.evidence import Evidence, KillSeen
from sandbox_exporter.runtimes.naming import PATIENCE_SECONDS, Policy, Selectors
from sandbox_exporter.runtimes.pod_api import ApiPod
from sandbox_exporter.runtimes.pods import Pod

DELETED = {"deletionTimestamp": "2020-01-01T00:00:00Z"}


def pod_with(*containers, metadata=None, **status):
    said = {"metadata": metadata or {}, "status": {"containerStatuses": containers, **status}}
    decoded = msgspec.json.decode(msgspec.json.encode(said), type=ApiPod)
    pod = Pod(decoded.metadata)
    pod.update(decoded, Policy(Labels(), Selectors()))
    return pod


def exited(exit_code, reason="Error", *, key="state"):
    return {"name": "main", key: {"terminated": {"exitCode": exit_code, "reason": reason, "containerID": "x://a"}}}


def running(container_id):
    return {"name": container_id, "containerID": f"x://{container_id}", "state": {"running": {}}}


@pytest.mark.parametrize(
    ("pod", "seconds"),
    [
        (pod_with(exited(137)), 2),
        (pod_with(exited(0, "Completed")), 2),
        (pod_with(exited(0, "Completed"), phase="Succeeded"), 0),
        (pod_with(exited(3), phase="Failed"), 0),
        (pod_with(exited(3, key="lastState")), 0),
        (pod_with(exited(128, "StartError")), 0),
        (pod_with(exited(143), metadata=DELETED), 0),
        (pod_with(exited(143), reason="Evicted"), 0),
    ],
)
def test_only_an_end_that_the_pod_may_yet_explain_waits(pod, seconds):
    assert pod.answer("a", time.time(), isolated=False).more_within == seconds


def test_a_fatal_kill_needs_no_reason_from_the_pod():
    answer = pod_with(exited(137, "OOMKilled")).answer("a", 1, isolated=False)
    evidence = Evidence(ended=1, ended_at=1, kills=(KillSeen(at=1, count=1, total=1),), statement=answer.statement)
    assert judge(evidence).is_certain


def test_an_exit_code_is_awaited_for_the_grace_period_too_where_others_may_be_stopping():
    alone, together = [running("a")], [running("a"), running("b")]
    pods = (pod_with(*alone), pod_with(*together), pod_with(*together, metadata=DELETED))
    assert [pod.patience("a") - PATIENCE_SECONDS for pod in pods] == [0, 30, 0]
