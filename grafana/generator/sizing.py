"""OOM kills and sizing: which limits are too small, and which are too large?"""

import math
import re
from collections.abc import Callable

from grafana.generator import queries as q
from grafana.generator import spec
from grafana.generator.spec import ANY_IS_A_WARNING, ANY_IS_BAD, Bars, Column, Graph, Line, Row, Stat, Table
from sandbox_exporter.alerting import series
from sandbox_exporter.alerting.rule import ratio
from sandbox_exporter.analysis.statistics import CONFIDENCE
from sandbox_exporter.config import Thresholds
from sandbox_exporter.exposition.table import FLEET
from sandbox_exporter.units import format_size

_COVERED = 0.99
_MARGIN = 1.25
_LEAST_ENDS = math.ceil(math.log(1 - CONFIDENCE, _COVERED))  # fewer could all miss the largest peaks
_MOST_KILLED = 50
_ALL = 'le="+Inf"'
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
            Row(8, (q.ends_graph(), _kills_graph())),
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


def _buckets(metric: str) -> tuple[float, ...]:
    return next(row.buckets for row in FLEET.metrics if row.name == metric)


def _up_to(bound: float) -> str:
    """Matches a bucket as the exporter spells it, and as Prometheus 3 rewrites it."""
    spellings = {f"{bound:.15g}", repr(float(bound)), re.sub(r"\.?0*e", "e", f"{bound:.14e}")}
    return f'le=~"{"|".join(sorted(spellings)).replace("+", "[+]")}"'


def _suggestions(thresholds: Thresholds) -> Table:
    largest = _up_to(_buckets("sandbox_fleet_memory_peak_bytes")[-1])
    in_buckets, everything = (q.per_workload(q.events(series.NEW_PEAKS, bucket)) for bucket in (largest, _ALL))
    quantile = f"histogram_quantile({_COVERED}, sum by (owner, workload, le) ({q.events(series.NEW_PEAKS)}))"
    if_sure = f"unless on (owner, workload) present_over_time({q.of_workloads(series.NODE_PEAK_UNSURE)}[$__range])"
    # The buckets are powers of two, and the top of a bucket is all that is known of the peaks in it.
    peak = f"(2 ^ ceil(log2({quantile})) and {in_buckets} >= {_COVERED} * {everything} {if_sure})"
    limit = q.per_workload(f"max_over_time({q.of_workloads(series.NODE_MEMORY_LIMIT)}[$__range])", "max")
    current = f"({limit} {if_sure})"
    killed = f"({_KILLED} or {q.per_workload(q.events(series.NEW_KILLS))})"
    roomy = f"({_MARGIN} * {peak} and {everything} >= {_LEAST_ENDS} unless {killed})"
    return Table(
        title="Suggested memory limits",
        about=f"Twice the limit where over {thresholds.oom_share_pct:g}% were killed at that limit. "
        f"Otherwise {_MARGIN} times the {_COVERED:.0%} peak, if that is under the limit, {_LEAST_ENDS} have ended and "
        "nothing was killed, as a kill hides the true need. Peaks include page cache, "
        "so `sandbox-exporter report` gives a closer figure. Peaks that were only sampled, or that leave out swap, "
        "suggest nothing.",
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
            Column(f"{_COVERED:.0%} of peaks are under", peak, "bytes"),
            Column("Limit", limit, "bytes"),
            Column(
                "Suggested limit",
                f"(2 * {limit} and {_too_small(thresholds)}) or ({roomy} < {limit}) or {current} or {roomy}",
                "bytes",
            ),
        ),
        empty="None ended",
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


def _histogram(name: str, metric: str, spell: Callable[[float], str]) -> tuple[Line, ...]:
    """One bar for each bucket, with the sandboxes in that bucket alone."""
    bounds = _buckets(metric)
    legends = [*(f"≤ {spell(bound)}" for bound in bounds), f"> {spell(bounds[-1])}"]
    total = f"sum({q.events(name, _ALL)})"
    below = [*(f"(sum({q.events(name, _up_to(bound))}) or 0 * {total})" for bound in bounds), total]
    return tuple(Line(legend, below[n] + (f" - {below[n - 1]}" if n else "")) for n, legend in enumerate(legends))


def _histogram_of_peaks() -> Bars:
    return Bars(
        title="Ended sandboxes by peak memory",
        about="Page cache included. A few far to the right point at runaway tasks, not at the limit.",
        lines=_histogram(series.NEW_PEAKS, "sandbox_fleet_memory_peak_bytes", format_size),
        empty="None ended",
    )


def _histograms_of_shares() -> tuple[Bars, ...]:
    return (
        Bars(
            title="Ended sandboxes by peak over limit",
            about="Most on the left: the limit can come down. The last bar holds OOM kills and full page caches.",
            lines=_histogram(series.NEW_PEAK_RATIOS, "sandbox_fleet_memory_peak_limit_ratio", "{:.0%}".format),
            empty="None ended",
        ),
        Bars(
            title="Ended sandboxes by throttled share",
            about="Over each one's life. Many on the right: the CPU limit is too low for what they run.",
            lines=_histogram(series.NEW_THROTTLED_RATIOS, "sandbox_fleet_cpu_throttled_ratio", "{:.0%}".format),
            empty="None ended",
        ),
    )


def _killed_sandboxes() -> Table:
    # Only killed sandboxes have this series, so the query stays small however many others have ended.
    ended = q.of_workloads("sandbox_ended", q.OOM_KILLED)
    first_seen = f"min_over_time(timestamp({ended})[$__range:30s])"
    return Table(
        title=f"The last {_MOST_KILLED} OOM-killed sandboxes",
        about="The time is when Prometheus learnt of the kill, to within a minute.",
        keys=("sandbox", "owner", "workload", "instance"),
        link=("sandbox", spec.SANDBOX),
        columns=(
            Column("Killed", f"1000 * topk({_MOST_KILLED}, {first_seen} or timestamp({ended}))", "dateTimeAsIso"),
        ),
        empty="None",
    )
