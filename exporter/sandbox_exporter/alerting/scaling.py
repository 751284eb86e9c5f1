"""The autoscale factor, and the reasons for which it may not go under 1."""

from sandbox_exporter.alerting import nodes, series
from sandbox_exporter.alerting.counting import RECENT
from sandbox_exporter.alerting.rule import Recording, duration, enclosed, labelled, ratio, window
from sandbox_exporter.config import Thresholds

_RUNNING = f"{series.WORKLOAD_RUNNING} > 0"
_CPU_SECONDS = "sandbox_fleet_cpu_usage_seconds_total"
_CPU_CAPACITY = "sandbox_fleet_cpu_capacity_cores"
_MEMORY_HELD = "sandbox_fleet_memory_unreclaimable_bytes"
_ON_NODE = f"({series.NODE_WORKLOAD})"
_TARGET, _WORKLOAD = f"({series.TARGET})", f"({series.WORKLOAD})"


def recordings(thresholds: Thresholds) -> tuple[Recording, ...]:
    """To be evaluated after the ratios, so that the holds know of any data that those lacked."""
    return (
        _cpu_at_most(duration(window(thresholds))),
        _holds(thresholds),
        _factor(thresholds),
        # The same value under each exporter's labels, by which the dashboards filter.
        Recording(
            series.NODE_SCALE_FACTOR,
            f"""
            group by {_ON_NODE} (sandbox_fleet_running > 0)
            * on {_WORKLOAD} group_left ()
            {series.SCALE_FACTOR}
            """,
        ),
    )


def _cpu_at_most(span: str) -> Recording:
    """`rate` takes the part of a window that has no samples for idle, as after a restart of Prometheus.

    A slope does not. Where there is no slope yet, as for a new sidecar, the sandboxes count as fully used.
    """
    used = series.WORKLOAD_CPU_USED
    return Recording(
        series.WORKLOAD_CPU_AT_MOST,
        f"""
        sum by {_WORKLOAD} (
          sum by {_ON_NODE} (
            deriv({_CPU_SECONDS}[{span}]) and resets({_CPU_SECONDS}[{span}]) == 0 and {_CPU_SECONDS}
          )
          or sum by {_ON_NODE} ({_CPU_CAPACITY})
        )
        / (avg_over_time({series.WORKLOAD_CPU_CAPACITY}[{span}]) > 0)
        > {used}
        or {used}
        """,
    )


def _holds(thresholds: Thresholds) -> Recording:
    seconds = window(thresholds)
    span = duration(seconds)
    # The recorded series has fewer samples to read, and the exporter's own covers the time since the last evaluation.
    ran_lately = f"(present_over_time({series.NODE_SCALE_FACTOR}[5m]) or present_over_time(sandbox_fleet_running[1m]))"
    reasons = {
        "exporter_down": _every_workload(nodes.DOWN) + f"\nor {ran_lately} and on {_TARGET} up == 0",
        "exporter_missing": _every_workload(nodes.MISSING),
        "exporter_unavailable": _every_workload(nodes.UNAVAILABLE_PODS),
        "scrapes_missing": f"""
            sandbox_fleet_running and on {_TARGET} {nodes.ANSWERING} and on {_TARGET} (
              {nodes.ANSWERING} unless {nodes.ANSWERING} offset {span}
              or {nodes.ANSWERING} unless count_over_time({nodes.ANSWERING}[{span}]) > 1
              or min_over_time(up[{span}]) == 0
              or time() - sandbox_exporter_start_time_seconds < {round(seconds)}
            )
            """,
        "workload_unknown": _every_workload(f"""
            sandbox_exporter_name_source_up == 0 and on {_TARGET} {nodes.ANSWERING}
            or sandbox_fleet_running{{workload="_other"}} > 0
            """),
        "workload_new": f"{_RUNNING} unless {series.WORKLOAD_RUNNING} offset {span} > 0",
        "readings_missing": f"""
            sandbox_fleet_unread > 0
            or sandbox_fleet_running > 0 unless ({_CPU_CAPACITY} and {_MEMORY_HELD})
            """,
        "throttled": f"{series.WORKLOAD_CPU_THROTTLED} > {ratio(thresholds.throttled_binding_pct)}",
        "memory_stalled": f"{series.WORKLOAD_MEMORY_STALLED} > {ratio(thresholds.memory_stalled_pct)}",
        # A kill frees memory, and the survivors then look as if they had room to spare.
        "oom_killed": f"""
            present_over_time({series.NEW_KILLS}[{RECENT}])
            or present_over_time({series.NEW_ENDS}{{reason="OOMKilled"}}[{RECENT}])
            """,
        "node_cpu_full": _on_full_node(
            resource="cpu",
            capacity=_CPU_CAPACITY,
            used=f"rate({_CPU_SECONDS}[{span}])",
            host_size="sandbox_host_cpu_cores",
            host_used=f"rate(sandbox_host_cpu_usage_seconds_total[{span}])",
            band=(thresholds.scale_down_cpu_pct, thresholds.scale_up_cpu_pct),
        ),
        "node_memory_full": _on_full_node(
            resource="memory",
            capacity="sandbox_fleet_memory_capacity_bytes",
            used=_MEMORY_HELD,
            host_size="sandbox_host_memory_size_bytes",
            host_used="sandbox_host_memory_size_bytes - sandbox_host_memory_available_bytes",
            band=(thresholds.scale_down_memory_pct, thresholds.scale_up_memory_pct),
        ),
    }
    rows = {reason: enclosed(f"group by {_WORKLOAD} ", expr) for reason, expr in reasons.items()}
    return Recording(series.SCALE_HOLD, labelled("reason", rows))


def _every_workload(condition: str) -> str:
    """For sandboxes that could be any workload's."""
    return enclosed(f"{_RUNNING} and on (cluster) ", condition)


def _on_full_node(
    *, resource: str, capacity: str, used: str, host_size: str, host_used: str, band: tuple[float, float]
) -> str:
    """Workloads whose capacity a full node cannot give: they have no limit, or are busy under limits that exceed it."""
    low, high = map(ratio, band)
    size = f"on {_TARGET} group_left () max by {_TARGET} ({host_size})"
    return f"""
        (
          sandbox_fleet_unlimited{{resource="{resource}"}}
          or {capacity} > {size}
          and {used} / {low} > {size}
        )
        and on {_TARGET} {host_used} > {high} * {host_size}
        """


def _factor(thresholds: Thresholds) -> Recording:
    memory = series.WORKLOAD_MEMORY_USED
    # Aiming at the middle of the band clears an HPA's tolerance, and does not land on the other edge.
    cpu_aim = ratio(max((thresholds.scale_up_cpu_pct + thresholds.scale_down_cpu_pct) / 2, 1))
    memory_aim = ratio(max((thresholds.scale_up_memory_pct + thresholds.scale_down_memory_pct) / 2, 1))

    def wanted(cpu: str) -> str:
        return f"({cpu} / {cpu_aim} > {memory} / {memory_aim} or {memory} / {memory_aim} or {cpu} / {cpu_aim})"

    return Recording(
        series.SCALE_FACTOR,
        f"""
        (
          {wanted(series.WORKLOAD_CPU_USED)}
          and (
            {series.WORKLOAD_CPU_USED} > {ratio(thresholds.scale_up_cpu_pct)}
            or {memory} > {ratio(thresholds.scale_up_memory_pct)}
          )
        )
        or (
          {wanted(series.WORKLOAD_CPU_AT_MOST)}
          and {series.WORKLOAD_CPU_AT_MOST} < {ratio(thresholds.scale_down_cpu_pct)}
          and {memory} < {ratio(thresholds.scale_down_memory_pct)}
          and {_RUNNING}
          unless on {_WORKLOAD} {series.SCALE_HOLD}
        )
        or group by {_WORKLOAD} ({_RUNNING})
        """,
    )
