"""The fleet: is anything wrong, and where?"""

from grafana.generator import queries as q
from grafana.generator import spec
from grafana.generator.spec import ANY_IS_A_WARNING, ANY_IS_BAD, Column, Graph, Levels, Line, Row, Stat, Table
from sandbox_exporter.alerting import series
from sandbox_exporter.alerting.recording import wait_share
from sandbox_exporter.config import Thresholds

_MOST_ALERTS = 100
_OURS = 'alertname=~"Sandbox.+"'
_FIRING = 'alertstate="firing"'
_SANDBOX_ALERTS = q.of_workloads("ALERTS", 'scope="sandbox"', _OURS, _FIRING)
_FINDINGS = q.of_workloads("sandbox_fleet_findings")
_TROUBLED = f"max without (finding) ({_FINDINGS})"
_EXPORTER_ALERTS = q.of_nodes("ALERTS", 'scope="exporter"', _OURS)


def dashboard(thresholds: Thresholds) -> spec.Dashboard:
    return spec.Dashboard(
        uid=spec.FLEET,
        title="Sandboxes / Fleet",
        about="Is anything wrong, and in which workload, sandbox or node?",
        since="now-1h",
        oom_marks=q.oom_marks(),
        rows=(
            Row(4, _headlines()),
            Row(9, (_workloads(thresholds),)),
            Row(8, (_findings(), _killing_nodes())),
            Row(8, _alerts()),
            Row(10, _worst_sandboxes(thresholds)),
            Row(8, (q.running_graph(), q.ends_graph(), q.causes_graph())),
            Row(8, _totals()),
            Row(8, _nodes()),
        ),
    )


def _headlines() -> tuple[Stat, ...]:
    return (
        Stat(
            title="OOM-killed sandboxes",
            about="Sandboxes that the kernel ended for lack of memory, in the time range.",
            expr=q.or_zero(f"sum({q.events(series.NEW_ENDS, q.OOM_KILLED)})"),
            levels=ANY_IS_BAD,
        ),
        Stat(
            title="OOM-killed children",
            about="Processes killed in a sandbox that lived on, in the time range.",
            expr=q.or_zero(f"sum({q.events(series.NEW_CHILD_KILLS)})"),
            levels=ANY_IS_A_WARNING,
        ),
        Stat(
            title="Sandboxes in trouble",
            about="Running sandboxes with a warning. One with several findings may hide another, so this is the least.",
            expr=q.or_zero(f"sum({_TROUBLED})"),
            levels=ANY_IS_A_WARNING,
        ),
        Stat(
            title="Nodes in trouble",
            about="Exporters now down, missing, blind, past a cap or out of disk. Their numbers may be absent here.",
            expr=q.or_zero(f"count(group by (cluster, job, instance) ({_EXPORTER_ALERTS}))"),
            levels=ANY_IS_BAD,
        ),
        Stat(
            title="Running",
            about="Sandboxes running now.",
            expr=q.or_zero(f"sum({q.of_workloads('sandbox_fleet_running')})"),
        ),
    )


def _workloads(thresholds: Thresholds) -> Table:
    def count(title: str, expr: str, levels: Levels) -> Column:
        return Column(title, q.or_zero_per_workload(q.per_workload(expr)), levels=levels)

    throttled, used = (
        q.per_workload(q.rate(q.of_workloads(f"sandbox_fleet_cpu_{what}_seconds_total")))
        for what in ("throttled", "usage")
    )
    return Table(
        title="Workloads, most kills first",
        about="Kills are counted over the time range; the rest is now. Memory leaves out page cache.",
        keys=q.WORKLOAD_KEYS,
        link=("workload", spec.SIZING),
        columns=(
            count("Processes killed", q.events(series.NEW_KILLS), ANY_IS_A_WARNING),
            count("Sandboxes killed", q.events(series.NEW_ENDS, q.OOM_KILLED), ANY_IS_BAD),
            count("In trouble", _TROUBLED, ANY_IS_A_WARNING),
            Column("Running", q.running()),
            Column("CPU", q.cpu_used(), "percentunit", (q.level(thresholds.cpu_high_pct, "orange"),)),
            Column(
                "Throttled",
                f"{wait_share(throttled, used)} or 0 * {throttled}",
                "percentunit",
                q.throttled_levels(thresholds),
            ),
            Column("Memory", q.memory_used(), "percentunit", (q.level(thresholds.memory_high_pct, "red"),)),
        ),
    )


def _findings() -> Table:
    return Table(
        title="Findings now",
        about="Running sandboxes with each warning, whether or not they have series of their own.",
        keys=("finding", *q.WORKLOAD_KEYS),
        link=("workload", spec.FLEET),
        columns=(Column("Sandboxes", f"topk({_MOST_ALERTS}, sum by (finding, owner, workload) ({_FINDINGS}))"),),
        empty="None",
    )


def _killing_nodes() -> Table:
    ends = q.events(series.NEW_END_CAUSES, 'cause=~".*memory.*|evicted.*|preempted|node_shutdown"')
    return Table(
        title="Kills and evictions by node and cause",
        about="Over the time range. A node that stands out with `host_memory` or evictions is overfull.",
        keys=("cluster", "node", "cause"),
        columns=(Column("Ended", f"topk({_MOST_ALERTS}, sum by (cluster, node, cause) ({q.with_node_names(ends)}))"),),
        empty="None",
    )


def _alerts() -> tuple[Table, ...]:
    return (
        Table(
            title="Alerts on sandboxes now",
            about=f"Firing alerts, {_MOST_ALERTS} at most. Choose a workload to see the rest.",
            keys=("sandbox", "alertname", "workload", "node"),
            link=("sandbox", spec.SANDBOX),
            columns=(Column("Firing", f"topk({_MOST_ALERTS}, {_SANDBOX_ALERTS})"),),
            shows_values=False,
            empty="None",
        ),
        Table(
            title="Nodes in trouble now",
            about="Alerts on the exporter or its node, pending or firing.",
            keys=("node", "alertname", "alertstate"),
            columns=(Column("Firing", _EXPORTER_ALERTS),),
            shows_values=False,
            empty="None",
        ),
    )


def _worst_sandboxes(thresholds: Thresholds) -> tuple[Table, ...]:
    def table(title: str, about: str, column: str, name: str, levels: Levels) -> Table:
        return Table(
            title=title,
            about=about,
            keys=("sandbox", "workload", "node"),
            link=("sandbox", spec.SANDBOX),
            columns=(Column(column, f"topk({q.TOP}, {q.of_workloads(name)})", "percentunit", levels),),
            empty="None",
        )

    return (
        table(
            "Nearest to an OOM kill",
            "Unreclaimable memory over the limit, now. Sandboxes with no limit are left out.",
            "Memory",
            series.MEMORY_USED,
            (q.level(thresholds.memory_high_pct, "red"),),
        ),
        table(
            "Most throttled",
            "Throttled / (throttled + used) CPU time, now.",
            "Throttled",
            series.CPU_THROTTLED,
            q.throttled_levels(thresholds),
        ),
    )


def _totals() -> tuple[Graph, ...]:
    def total(metric: str) -> str:
        return f"sum({q.of_workloads(metric)})"

    def total_rate(metric: str) -> str:
        return f"sum({q.rate(q.of_workloads(metric))})"

    return (
        Graph(
            title="CPU against limits, in cores",
            about="Sandboxes with no limit add to the use but not to the limits.",
            lines=(
                Line("Used", total_rate("sandbox_fleet_cpu_usage_seconds_total")),
                Line("Throttled", total_rate("sandbox_fleet_cpu_throttled_seconds_total")),
                Line("Sum of limits", total("sandbox_fleet_allocated_cores"), is_limit=True),
            ),
        ),
        Graph(
            title="Memory against limits",
            about="Sandboxes with no limit add to the use but not to the limits.",
            unit="bytes",
            lines=(
                Line("Unreclaimable", total("sandbox_fleet_memory_unreclaimable_bytes")),
                Line("Sum of limits", total("sandbox_fleet_allocated_bytes"), is_limit=True),
            ),
        ),
    )


def _nodes() -> tuple[Graph, ...]:
    def graph(what: str, expr: str) -> Graph:
        return Graph(
            title=f"Host {what}: the {q.TOP} busiest nodes",
            about="The whole machine, not only its sandboxes.",
            unit="percentunit",
            lines=(Line("{{node}}", q.with_node_names(q.highest(expr))),),
        )

    cores, size = (f"({q.of_nodes(f'sandbox_host_{name}')} > 0)" for name in ("cpu_cores", "memory_size_bytes"))
    return (
        graph("CPU", f"{q.rate(q.of_nodes('sandbox_host_cpu_usage_seconds_total'))} / {cores}"),
        graph("memory", f"1 - {q.of_nodes('sandbox_host_memory_available_bytes')} / {size}"),
    )
