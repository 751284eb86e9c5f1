"""Why Kubernetes stopped a pod, from the reasons that the kubelet and the control plane give."""

import re

from sandbox_exporter.model import Cause
from sandbox_exporter.text import printable

Why = tuple[Cause, str]

DELETED: Why = ("deleted", "Its pod was deleted.")
_PREEMPTED: Why = ("preempted", "Its pod was preempted, to make room for one of higher priority.")
_SHUT_DOWN: Why = ("node_shutdown", "Its node was shut down.")
_BY_KUBELET: dict[str, Why] = {
    "DeadlineExceeded": ("deadline", "Its pod's deadline passed."),
    "Preempting": _PREEMPTED,
    "Terminated": _SHUT_DOWN,
    "Shutdown": _SHUT_DOWN,
}
_BY_CONTROL_PLANE: dict[str, Why] = {
    "PreemptionByScheduler": _PREEMPTED,
    "PreemptionByKubeScheduler": _PREEMPTED,  # before Kubernetes 1.27
    "DeletionByTaintManager": (
        "evicted",
        "Its pod was evicted, because its node has a taint that it does not tolerate.",
    ),
    "DeletionByDeviceTaintManager": ("evicted", "Its pod was evicted, because one of its devices has a taint."),
    "EvictionByEvictionAPI": ("evicted", "Its pod was evicted through the API, as when a node is drained."),
    "DeletionByPodGC": ("deleted", "Its pod was deleted, because its node was gone or out of service."),
}
_FOR_MEMORY = re.compile(r"low on resource: memory|MemoryPressure")
_FOR_DISK = re.compile(r"ephemeral.storage|ephemeral local storage|inodes|EmptyDir|DiskPressure")
_LONGEST_QUOTE = 400


def by_kubelet(reason: str, message: str) -> Why | None:
    """From a pod's `status.reason` and `status.message`."""
    return _eviction(message) if reason == "Evicted" else _BY_KUBELET.get(reason)


def by_disruption(reason: str, message: str) -> Why | None:
    """From a `DisruptionTarget` condition."""
    if reason != "TerminationByKubelet":
        return _BY_CONTROL_PLANE.get(reason)
    if "node shutdown" in message:
        return _SHUT_DOWN
    return _PREEMPTED if "preempted" in message.lower() else _eviction(message)


def _eviction(message: str) -> Why:
    cause: Cause = (
        "evicted_memory" if _FOR_MEMORY.search(message) else "evicted_disk" if _FOR_DISK.search(message) else "evicted"
    )
    quoted = printable(message[:_LONGEST_QUOTE].strip())
    return (
        cause,
        f"The kubelet evicted its pod: {quoted.removesuffix('.')}." if quoted else "The kubelet evicted its pod.",
    )
