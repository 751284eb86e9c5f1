"""OOM kills and sizing: which limits are too small, and which are too large?"""

import math
from collections.abc import Callable

from grafana.generator import queries as q
from grafana.generator import spec
from grafana.generator.spec import ANY_IS_A_WARNING, ANY_IS_BAD, Bars, Column, Graph, Line, Row, Stat, Table
from sandbox_exporter.alerting import series
from sandbox_exporter.alerting.rule import ratio
from sandbox_exporter.analysis.statistics import CONFIDENCE
from sandbox_exporter.config import Thresholds
from sandbox_exporter.fleet.workload import MEMORY_BUCKETS, PEAK_RATIO_BUCKETS, THROTTLED_BUCKETS
from sandbox_exporter.units import format_size

_COVERED = 0.99
_MARGIN = 1.25
_LEAST_ENDS = math.ceil(math.log(1 - CONFIDENCE, _COVERED))  # fewer could all miss the largest peaks
_MOST_KILLED = 50
_KILLED = q.per_workload(q.events(series.NEW_ENDS, q.OOM_KILLED))
# A kill by the host, a shared limit or systemd-oomd says nothing against the sandbox's own limit.
_AT_LIMIT = q.per_workload(q.events(series.NEW_END_CAUSES, 'cause="memory_limit"'))
_ENDED = q.per_workload(q.events(series.NEW_ENDS))


def dashboard(thresholds: Thresholds) -> spec.Dashboard:
    return spec.Dashboard(
        uid=spec.SIZING,
        title="Sandboxes / OOMs and sizing",
        about="Which memory limits are too small, and which are too large?",
        since="now-6h",
        oom_marks=q.oom_marks(),
        rows=(
            Row(4, _headlines(thresholds)),
            Row(9, (_suggestions(thresholds),)),
            Row(8, (_requests(),)),
            Row(8, (q.ends_graph(), q.causes_graph(), _kills_graph())),
            Row(8, (_histogram_of_peaks(),)),
            Row(8, _histograms_of_shares()),
            Row(9, (_killed_sandboxes(),)),
        ),
    )


def _too_small(thresholds: Thresholds) -> str:
    return f"{_AT_LIMIT} / {_ENDED} > {ratio(thresholds.oom_share_pct)}"


def _headlines(thresholds: Thresholds) -> tuple[Stat, ...]:
    killed, ended = f"sum({_KILLED})", f"sum({_ENDED})"
    return (
        Stat(
            title="Workloads short of memory",
            about=f"Workloads in which over {thresholds.oom_share_pct:g}% of the ends were kills at their own limit.",
            expr=q.or_zero(f"count({_too_small(thresholds)})"),
            levels=ANY_IS_BAD,
        ),
        Stat(
            title="Share of ends that were OOM kills",
            about="Over the time range.",
            expr=f"{killed} / {ended} or 0 * {ended}",
            unit="percentunit",
            levels=(q.level(thresholds.oom_share_pct, "red"),),
            empty="None ended",
        ),
        Stat(
            title="Sandboxes OOM-killed",
            about="Over the time range.",
            expr=q.or_zero(killed),
            levels=ANY_IS_A_WARNING,
        ),
        Stat(title="Sandboxes ended", about="For any reason, over the time range.", expr=q.or_zero(ended)),
    )


def _highest(what: str) -> str:
    gauge = q.of_workloads(f"sandbox_fleet_ended_memory_{what}_bytes")
    return q.per_workload(f"max_over_time({gauge}[$__range])", "max")


def _sure_need() -> str:
    """The highest need, where enough were measured and no kill hides a higher one."""
    measured = f"({_ENDED} - {q.per_workload(q.events(series.NEW_NEED_UNKNOWN))} or {_ENDED})"
    killed = f"({_KILLED} or {q.per_workload(q.events(series.NEW_KILLS))})"
    return f"({_highest('need')} and {measured} >= {_LEAST_ENDS} unless {killed})"


def _suggestions(thresholds: Thresholds) -> Table:
    limit, roomy = _highest("limit"), f"{_MARGIN} * {_sure_need()}"
    return Table(
        title="Suggested memory limits",
        about=f"Twice the limit where over {thresholds.oom_share_pct:g}% were killed at that limit. Otherwise "
        f"{_MARGIN} times the highest need, if that is less, {_LEAST_ENDS} ends were measured and nothing was killed. "
        "A pod's helper containers are left out; `sandbox-exporter report` sizes each container, and more closely.",
        keys=q.WORKLOAD_KEYS,
        link=("workload", spec.FLEET),
        columns=(
            Column(
                "OOM share",
                f"{_KILLED} / {_ENDED} or 0 * {_ENDED}",
                "percentunit",
                (q.level(thresholds.oom_share_pct, "red"),),
            ),
            Column("Ended", _ENDED),
            Column("Killed at its limit", f"{_AT_LIMIT} or 0 * {_ENDED}"),
            Column("Highest need", _highest("need"), "bytes"),
            Column("Limit", limit, "bytes"),
            Column(
                "Suggested limit",
                f"(2 * {limit} and {_too_small(thresholds)}) or ({roomy} < {limit}) or {limit} or {roomy}",
                "bytes",
            ),
        ),
        empty="None ended",
    )


def _requests() -> Table:
    def mean(counter: str) -> str:
        return q.per_workload(f"rate({q.of_workloads(f'sandbox_fleet_{counter}_seconds_total')}[$__range])")

    cores, used_cores, memory = mean("requested_core"), mean("cpu_usage"), mean("requested_byte")
    running = q.per_workload(f"avg_over_time({q.of_workloads('sandbox_fleet_running')}[$__range])")
    # The mean number running overstates a workload that was there for only part of the range.
    at_once = f"({running} < {memory} / ({_highest('request')} > 0) or {memory} / ({_highest('request')} > 0))"
    return Table(
        title="Reserved and never used",
        about=f"Means over the time range. CPU would be freed by requests of {_MARGIN} times the mean use, and memory "
        "by a request of the highest need, where that is sure enough to suggest a limit from.",
        keys=q.WORKLOAD_KEYS,
        link=("workload", spec.FLEET),
        columns=(
            Column("Memory requested", f"{memory} or 0 * {cores}", "bytes"),
            Column("Memory unused", f"clamp_min({memory} - {mean('used_byte')}, 0)", "bytes"),
            Column("Memory to free", f"clamp_min({_highest('request')} - {_sure_need()}, 0) * {at_once}", "bytes"),
            Column("Cores requested", cores),
            Column("Cores unused", f"clamp_min({cores} - {used_cores}, 0)"),
            Column("Cores to free", f"clamp_min({cores} - {_MARGIN} * {used_cores}, 0)"),
        ),
        empty="No requests are known",
    )


def _kills_graph() -> Graph:
    kills = q.per_workload(q.events(series.NEW_KILLS, span="$__interval"))
    worst = q.per_workload(f"sum_over_time({q.of_workloads(series.NEW_KILLS)}[$__range] @ end())")
    return Graph(
        title=f"Processes OOM-killed: the {q.TOP} worst workloads",
        about="In each interval. The end of one sandbox may take several processes with it.",
        lines=(Line(q.WORKLOAD_LEGEND, f"{kills} and topk({q.TOP}, {worst})"),),
        stacked=True,
        events=True,
        empty="None",
    )


def _histogram(name: str, bounds: tuple[float, ...], spell: Callable[[float], str]) -> tuple[Line, ...]:
    """One bar for each bucket, empty ones included."""
    legends = {str(bound): f"≤ {spell(bound)}" for bound in bounds} | {"+Inf": f"> {spell(bounds[-1])}"}
    buckets = {legend: q.events(name, f'up_to="{bound}"') for bound, legend in legends.items()}
    return tuple(Line(legend, f"sum({ends}) or 0 * sum({q.events(name)})") for legend, ends in buckets.items())


def _histogram_of_peaks() -> Bars:
    return Bars(
        title="Ended sandboxes by peak memory",
        about="Page cache included. A few far to the right point at runaway tasks, not at the limit.",
        lines=_histogram(series.NEW_PEAKS, MEMORY_BUCKETS, format_size),
        empty="None ended",
    )


def _histograms_of_shares() -> tuple[Bars, ...]:
    return (
        Bars(
            title="Ended sandboxes by peak over limit",
            about="Most on the left: the limit can come down. The last bar holds OOM kills and full page caches.",
            lines=_histogram(series.NEW_PEAK_RATIOS, PEAK_RATIO_BUCKETS, "{:.0%}".format),
            empty="None ended",
        ),
        Bars(
            title="Ended sandboxes by throttled share",
            about="Over each one's life. Many on the right: the CPU limit is too low for what they run.",
            lines=_histogram(series.NEW_THROTTLED_RATIOS, THROTTLED_BUCKETS, "{:.0%}".format),
            empty="None ended",
        ),
    )


def _killed_sandboxes() -> Table:
    # Only killed sandboxes have this series, so the query stays small however many others have ended.
    ended = q.of_workloads("sandbox_ended", q.OOM_KILLED)
    first_seen = f"min_over_time(timestamp({ended})[$__range:30s])"
    return Table(
        title=f"The last {_MOST_KILLED} OOM-killed sandboxes",
        about="The time is when Prometheus learnt of the kill, to within a minute. Those with no series are left out.",
        keys=("sandbox", "owner", "workload", "node", "cause"),
        link=("sandbox", spec.SANDBOX),
        columns=(
            Column("Killed", f"1000 * topk({_MOST_KILLED}, {first_seen} or timestamp({ended}))", "dateTimeAsIso"),
        ),
        empty="None",
    )
