"""Autoscaling and quotas: what needs more or less, and who is near a quota?"""

from grafana.generator import queries as q
from grafana.generator import spec
from grafana.generator.spec import ANY_IS_A_WARNING, ANY_IS_BAD, Column, Graph, Levels, Line, Row, Stat, Table
from sandbox_exporter.alerting import quotas, series
from sandbox_exporter.alerting.rule import ratio
from sandbox_exporter.config import Thresholds

_FACTOR = q.per_workload(q.of_workloads(series.NODE_SCALE_FACTOR), "max")
_USED, _QUOTA = quotas.used(q.of_owners), f"({quotas.quota(q.of_owners)})"
_QUOTA_SHARE = f"{_USED} / ({_QUOTA} > 0)"


def dashboard(thresholds: Thresholds) -> spec.Dashboard:
    cpu = q.level(thresholds.scale_down_cpu_pct, "green"), q.level(thresholds.scale_up_cpu_pct, "orange")
    memory = q.level(thresholds.scale_down_memory_pct, "green"), q.level(thresholds.scale_up_memory_pct, "orange")
    near = (q.level(thresholds.quota_near_pct, "red"),)
    return spec.Dashboard(
        uid=spec.SCALING,
        title="Sandboxes / Autoscaling and quotas",
        about="Which workloads need more or less, and which owners are near a quota?",
        since="now-3h",
        oom_marks=q.oom_marks(),
        rows=(
            Row(4, _headlines(thresholds)),
            Row(9, (_workloads(cpu[1:], memory[1:]), _quotas(near))),
            Row(8, (_factor_graph(), q.running_graph())),
            Row(8, (_use_graph("CPU", q.cpu_used(), cpu), _use_graph("Memory", q.memory_used(), memory))),
            Row(8, (_quota_graph(near),)),
        ),
    )


def _headlines(thresholds: Thresholds) -> tuple[Stat, ...]:
    near = f"({_USED} > 0) >= {ratio(thresholds.quota_near_pct)} * {_QUOTA}"
    return (
        Stat(
            title="Workloads to scale up",
            about=f"CPU over {thresholds.scale_up_cpu_pct:g}% or memory over {thresholds.scale_up_memory_pct:g}%.",
            expr=q.or_zero(f"count({_FACTOR} > 1)"),
            levels=ANY_IS_A_WARNING,
        ),
        Stat(
            title="Owners near a quota",
            about=f"At {thresholds.quota_near_pct:g}% or more of a quota, counting the chosen nodes.",
            expr=q.or_zero(f"count(group by (cluster, owner) ({near}))"),
            levels=ANY_IS_BAD,
        ),
        Stat(
            title="Workloads to scale down",
            about=f"CPU under {thresholds.scale_down_cpu_pct:g}% and memory under "
            f"{thresholds.scale_down_memory_pct:g}%, with no data missing.",
            expr=q.or_zero(f"count({_FACTOR} < 1)"),
        ),
        Stat(title="Workloads to hold", about="Neither of those.", expr=q.or_zero(f"count({_FACTOR} == 1)")),
    )


def _workloads(cpu: Levels, memory: Levels) -> Table:
    return Table(
        title="Workloads, neediest first",
        about="The factor is what autoscalers multiply the replicas by. It always covers all nodes.",
        keys=q.WORKLOAD_KEYS,
        link=("workload", spec.FLEET),
        columns=(
            Column("Scale factor", _FACTOR, levels=((1.001, "orange"),)),
            Column("Running", q.running()),
            Column("CPU", q.cpu_used(), "percentunit", cpu),
            Column("Memory", q.memory_used(), "percentunit", memory),
        ),
        empty="None running",
    )


def _memory_in_gib(rows: str) -> str:
    return f'{rows} / 2 ^ 30 and on (resource) label_replace(vector(1), "resource", "memory", "", "") or {rows}'


def _quotas(near: Levels) -> Table:
    return Table(
        title="Quotas, fullest first",
        about="Running sandboxes of all workloads, on the chosen nodes. CPU is in cores and memory in GiB.",
        keys=("cluster", "owner", "resource"),
        columns=(
            Column("Share", _QUOTA_SHARE, "percentunit", near),
            Column("Used", _memory_in_gib(_USED)),
            Column("Quota", _memory_in_gib(_QUOTA)),
        ),
        empty="No quotas are set",
    )


def _factor_graph() -> Graph:
    return Graph(
        title=f"Scale factor: the {q.TOP} neediest workloads",
        about="Over 1 scales up, 1 holds, and under 1 scales down.",
        lines=(Line(q.WORKLOAD_LEGEND, q.highest(_FACTOR)),),
        levels=((1, "green"),),
    )


def _use_graph(what: str, expr: str, band: Levels) -> Graph:
    return Graph(
        title=f"{what} over capacity: the {q.TOP} fullest workloads",
        about="Above the upper line it scales up. It scales down when CPU and memory are both under the lower one.",
        unit="percentunit",
        lines=(Line(q.WORKLOAD_LEGEND, q.highest(expr)),),
        levels=band,
    )


def _quota_graph(near: Levels) -> Graph:
    return Graph(
        title=f"Share of quota used: the {q.TOP} fullest",
        about="Ended sandboxes do not count.",
        unit="percentunit",
        lines=(Line("{{owner}}: {{resource}}", q.highest(_QUOTA_SHARE)),),
        levels=near,
        empty="No quotas are set",
    )
