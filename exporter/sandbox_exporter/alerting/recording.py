"""Ratios per workload, the autoscale factor, and quotas."""

from collections.abc import Callable

from sandbox_exporter.alerting import counting, series
from sandbox_exporter.alerting.rule import Group, Recording, duration, ratio, window
from sandbox_exporter.config import Thresholds

# Seconds of waiting per second. Below this, a share of waiting is the noise of an idle sandbox.
LEAST_WAIT = 0.01

# Resource: what is used of it, and the quota.
_QUOTAS = {
    "sandboxes": ("sandbox_fleet_running", "sandbox_quota_sandboxes"),
    "cpu": ("sandbox_fleet_allocated_cores", "sandbox_quota_cpu_cores"),
    "memory": ("sandbox_fleet_allocated_bytes", "sandbox_quota_memory_bytes"),
}


def groups(thresholds: Thresholds) -> list[Group]:
    span = duration(window(thresholds))
    return [
        *counting.groups(),
        Group(
            "sandbox-exporter.workload-ratios",
            30,
            (_known_exporters(), *_per_node(), *_per_workload(span), *_autoscale(thresholds, span), *_quotas()),
        ),
    ]


def wait_share(waited: str, used: str) -> str:
    """waited / (waited + used), from two rates. Left out where there is next to no waiting."""
    return f"1 / (1 + {used} / ({waited} > {LEAST_WAIT}))"


def _known_exporters() -> Recording:
    """Targets that have answered as an exporter, for as long as Prometheus lists them."""
    return Recording(
        series.EXPORTER_KNOWN,
        f"""
        group by (job, instance, mode) (
          sandbox_exporter_build_info
          or on (job, instance)
          (last_over_time({series.EXPORTER_KNOWN}[1h]) and on (job, instance) up == 0)
        )
        """,
    )


def _per_node() -> tuple[Recording, ...]:
    by_node = "by (job, instance, owner, workload)"
    held = "sandbox_memory_unreclaimable_bytes"
    return (
        Recording(series.NODE_CPU_CAPACITY, f"sum {by_node} (sandbox_cpu_capacity_cores)"),
        Recording(series.NODE_MEMORY_HELD, f"sum {by_node} ({held})"),
        Recording(series.NODE_MEMORY_CAPACITY, f"sum {by_node} (sandbox_memory_capacity_bytes and {held})"),
        Recording(series.NODE_MEMORY_LIMIT, f"max {by_node} (sandbox_memory_limit_bytes)"),
    )


def _total(expr: str) -> str:
    return f"sum by (owner, workload) ({expr})"


def _per_workload(span: str) -> tuple[Recording, ...]:
    used = _total(f"rate(sandbox_fleet_cpu_usage_seconds_total[{span}])")
    throttled = _total(f"rate(sandbox_fleet_cpu_throttled_seconds_total[{span}])")
    memory_capacity = _total(series.NODE_MEMORY_CAPACITY)
    capacity = series.WORKLOAD_CPU_CAPACITY
    return (
        Recording(series.WORKLOAD_RUNNING, _total("sandbox_fleet_running")),
        Recording(capacity, _total(series.NODE_CPU_CAPACITY)),
        # The fleet's counter, unlike the sandboxes' own, holds those that lived between two scrapes.
        Recording(series.WORKLOAD_CPU_USED, f"{used} / (avg_over_time({capacity}[{span}]) > 0) and {capacity}"),
        Recording(series.WORKLOAD_CPU_THROTTLED, wait_share(throttled, used)),
        Recording(series.WORKLOAD_MEMORY_USED, f"{_total(series.NODE_MEMORY_HELD)} / ({memory_capacity} > 0)"),
    )


def _autoscale(thresholds: Thresholds, span: str) -> tuple[Recording, ...]:
    cpu, memory, running = series.WORKLOAD_CPU_USED, series.WORKLOAD_MEMORY_USED, series.WORKLOAD_RUNNING
    # Aiming at the middle of the band clears an HPA's tolerance, and does not land on the other edge.
    cpu_aim = ratio(max((thresholds.scale_up_cpu_pct + thresholds.scale_down_cpu_pct) / 2, 1))
    memory_aim = ratio(max((thresholds.scale_up_memory_pct + thresholds.scale_down_memory_pct) / 2, 1))
    return (
        Recording(
            series.WORKLOAD_IN_FULL_VIEW,
            f"""
            group by (owner, workload) (
              count by (owner, workload) (sandbox_memory_unreclaimable_bytes and sandbox_cpu_usage_seconds_total)
              >= {running}
              and {running} offset {span} > 0
              unless on (owner, workload) (present_over_time(sandbox_fleet_running[5m]) and on (job, instance) up == 0)
              unless on () ({series.EXPORTER_KNOWN}{{mode!="sidecar"}} and on (job, instance) up == 0)
            )
            """,
        ),
        Recording(
            series.SCALE_FACTOR,
            f"""
            (
              ({cpu} / {cpu_aim} > {memory} / {memory_aim} or {memory} / {memory_aim} or {cpu} / {cpu_aim})
              and (
                {cpu} > {ratio(thresholds.scale_up_cpu_pct)}
                or {memory} > {ratio(thresholds.scale_up_memory_pct)}
                or (
                  {cpu} < {ratio(thresholds.scale_down_cpu_pct)}
                  and {memory} < {ratio(thresholds.scale_down_memory_pct)}
                  and {series.WORKLOAD_IN_FULL_VIEW}
                  unless {series.WORKLOAD_CPU_THROTTLED} > {ratio(thresholds.throttled_binding_pct)}
                )
              )
            )
            or group by (owner, workload) ({running} > 0)
            """,
        ),
        # The same value under each exporter's labels, by which the dashboards filter.
        Recording(
            series.NODE_SCALE_FACTOR,
            f"""
            group by (job, instance, owner, workload) (sandbox_fleet_running > 0)
            * on (owner, workload) group_left ()
            {series.SCALE_FACTOR}
            """,
        ),
    )


def quota_rows(select: Callable[[str], str] = str) -> tuple[str, str]:
    """What each owner uses of each resource, which adds up over nodes; and the quota, which is the same on each."""

    def each(aggregate: str, column: int) -> str:
        return "\nor ".join(
            f'label_replace({aggregate} by (owner) ({select(metrics[column])}), "resource", "{resource}", "", "")'
            for resource, metrics in _QUOTAS.items()
        )

    return each("sum", 0), each("max", 1)


def _quotas() -> tuple[Recording, ...]:
    used, quota = quota_rows()
    return Recording(series.QUOTA_USED, used), Recording(series.QUOTA, quota)
