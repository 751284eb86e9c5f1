"""PromQL that several dashboards share. Every selector follows the dashboard's variables."""

from grafana.generator.spec import Graph, Levels, Line
from sandbox_exporter.alerting import series
from sandbox_exporter.alerting.rule import ratio
from sandbox_exporter.config import Thresholds

TOP = 10
WORKLOAD_KEYS = ("owner", "workload")
WORKLOAD_LEGEND = "{{owner}}/{{workload}}"
OOM_KILLED = 'reason="OOMKilled"'
_CHOSEN_NODES = tuple(f'{label}=~"${label}"' for label in ("job", "instance", "cluster", "node"))


def of_nodes(metric: str, *matchers: str) -> str:
    return f"""{metric}{{{", ".join((*_CHOSEN_NODES, *matchers))}}}"""


def of_owners(metric: str, *matchers: str) -> str:
    return of_nodes(metric, 'owner=~"$owner"', *matchers)


def of_workloads(metric: str, *matchers: str) -> str:
    return of_owners(metric, 'workload=~"$workload"', *matchers)


def of_sandbox(metric: str, *matchers: str) -> str:
    return of_workloads(metric, 'sandbox=~"$id"', *matchers)


def with_node_names(expr: str) -> str:
    """`node` is the target's label of that name, or its address where it has none."""
    joined = f'label_join({expr}, "node", "|", "node", "instance")'
    return f'label_replace({joined}, "node", "$1", "node", "[|]?([^|]+).*")'


def per_workload(expr: str, aggregate: str = "sum") -> str:
    return f"{aggregate} by (owner, workload) ({expr})"


def rate(selector: str) -> str:
    return f"rate({selector}[$__rate_interval])"


def events(name: str, *matchers: str, span: str = "$__range") -> str:
    return f"sum_over_time({of_workloads(name, *matchers)}[{span}])"


def or_zero(expr: str) -> str:
    """0 only while some exporter answers. With none, the panel says that it has no data."""
    return f"{expr} or 0 * count({of_nodes('sandbox_exporter_build_info')})"


def or_zero_per_workload(expr: str) -> str:
    return f"{expr} or 0 * {running()}"


def highest(expr: str) -> str:
    """The few series that went highest in the range. A bare `topk` would choose anew at each step."""
    return f"({expr}) and topk({TOP}, max_over_time(({expr})[$__range:$__interval] @ end()))"


def running() -> str:
    return per_workload(of_workloads("sandbox_fleet_running"))


def cpu_used() -> str:
    used = per_workload(rate(of_workloads("sandbox_fleet_cpu_usage_seconds_total")))
    return f"{used} / ({per_workload(of_workloads('sandbox_fleet_cpu_capacity_cores'))} > 0)"


def memory_used() -> str:
    held, capacity = (
        per_workload(of_workloads(f"sandbox_fleet_memory_{name}_bytes")) for name in ("unreclaimable", "capacity")
    )
    return f"{held} / ({capacity} > 0)"


def level(percent: float, colour: str) -> tuple[float, str]:
    return float(ratio(percent)), colour


def throttled_levels(thresholds: Thresholds) -> Levels:
    return level(thresholds.throttled_binding_pct, "orange"), level(thresholds.throttled_severe_pct, "red")


def oom_marks() -> str:
    return f"sum({events(series.NEW_KILLS, span='$__interval')})"


def ends_graph() -> Graph:
    return Graph(
        title="Ends by reason",
        about="Sandboxes that ended in each interval, with those that no scrape saw.",
        lines=(Line("{{reason}}", f"sum by (reason) ({events(series.NEW_ENDS, span='$__interval')})"),),
        stacked=True,
        events=True,
        empty="None ended",
    )


def causes_graph() -> Graph:
    return Graph(
        title="Ends by cause",
        about="Why sandboxes were killed or stopped. Only `memory_limit` calls for a higher limit.",
        lines=(Line("{{cause}}", f"sum by (cause) ({events(series.NEW_END_CAUSES, span='$__interval')})"),),
        stacked=True,
        events=True,
        empty="None was killed or stopped",
    )


def running_graph() -> Graph:
    return Graph(
        title=f"Running sandboxes: the {TOP} largest workloads",
        about="Summed over the chosen nodes.",
        lines=(Line(WORKLOAD_LEGEND, highest(running())),),
    )
