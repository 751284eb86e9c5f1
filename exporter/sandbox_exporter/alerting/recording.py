"""The groups of recording rules, and the ratios per workload."""

from sandbox_exporter.alerting import counting, nodes, quotas, scaling, series
from sandbox_exporter.alerting.rule import Group, Recording, duration, window
from sandbox_exporter.analysis.autoscale import LEAST_WAIT
from sandbox_exporter.config import Thresholds


def groups(thresholds: Thresholds) -> list[Group]:
    span = duration(window(thresholds))
    # One group, because each rule must read what those before it found in the same evaluation.
    rules = (
        *nodes.recordings(),
        *_per_workload(span),
        *scaling.recordings(thresholds),
        *quotas.recordings(),
    )
    return [*counting.groups(), Group("sandbox-exporter.workload-ratios", 30, rules)]


def wait_share(waited: str, used: str, least: float = LEAST_WAIT) -> str:
    """waited / (waited + used), from two rates. Left out where there is next to no waiting."""
    return f"1 / (1 + {used} / ({waited} > {least}))"


def _total(expr: str) -> str:
    return f"sum by ({series.WORKLOAD}) ({expr})"


def _per_workload(span: str) -> tuple[Recording, ...]:
    used = _total(f"rate(sandbox_fleet_cpu_usage_seconds_total[{span}])")
    throttled = _total(f"rate(sandbox_fleet_cpu_throttled_seconds_total[{span}])")
    stalled = _total(f"rate(sandbox_fleet_memory_stalled_seconds_total[{span}])")
    memory_capacity = _total("sandbox_fleet_memory_capacity_bytes")
    held = _total("sandbox_fleet_memory_unreclaimable_bytes")
    capacity = series.WORKLOAD_CPU_CAPACITY
    return (
        Recording(series.WORKLOAD_RUNNING, _total("sandbox_fleet_running")),
        Recording(capacity, _total("sandbox_fleet_cpu_capacity_cores")),
        # The fleet's counter, unlike the sandboxes' own, holds those that lived between two scrapes.
        Recording(series.WORKLOAD_CPU_USED, f"{used} / (avg_over_time({capacity}[{span}]) > 0) and {capacity}"),
        Recording(series.WORKLOAD_CPU_THROTTLED, wait_share(throttled, used)),
        Recording(series.WORKLOAD_MEMORY_STALLED, wait_share(stalled, used)),
        Recording(series.WORKLOAD_MEMORY_USED, f"{held} / ({memory_capacity} > 0)"),
    )
