"""What each owner uses of each resource, which adds up over nodes; and the quota, which is the same on each."""

from collections.abc import Callable

from sandbox_exporter.alerting import nodes, series
from sandbox_exporter.alerting.rule import Recording, labelled

_USED = {
    "sandboxes": "sandbox_fleet_running",
    "cpu": "sandbox_fleet_allocated_cores",
    "memory": "sandbox_fleet_allocated_bytes",
}
_QUOTAS = {
    "sandboxes": "sandbox_quota_sandboxes",
    "cpu": "sandbox_quota_cpu_cores",
    "memory": "sandbox_quota_memory_bytes",
}


def used(select: Callable[[str], str] = str) -> str:
    return f"sum by (cluster, owner, resource) ({select(series.NODE_QUOTA_USED)})"


def quota(select: Callable[[str], str] = str) -> str:
    return labelled(
        "resource", {name: f"max by (cluster, owner) ({select(metric)})" for name, metric in _QUOTAS.items()}
    )


def recordings() -> tuple[Recording, ...]:
    now = labelled(
        "resource", {name: f"sum by ({series.NODE}, namespace, owner) ({metric})" for name, metric in _USED.items()}
    )
    # A silent node's sandboxes run on, so its last share stands.
    return (
        Recording(
            series.NODE_QUOTA_USED, f"{now}\nor {series.NODE_QUOTA_USED} and on ({series.TARGET}) ({nodes.SILENT})"
        ),
        Recording(series.QUOTA_USED, used()),
        Recording(series.QUOTA, quota()),
    )
