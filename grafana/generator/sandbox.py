"""One sandbox, running or ended: what it got, what it used, and what held it back."""

from grafana.generator import queries as q
from grafana.generator import spec
from grafana.generator.spec import ANY_IS_BAD, Column, Graph, Line, Row, Stat, Table
from sandbox_exporter.alerting.recording import wait_share
from sandbox_exporter.config import Thresholds


def dashboard(thresholds: Thresholds) -> spec.Dashboard:
    kills = q.of_sandbox("sandbox_oom_kills_total")
    return spec.Dashboard(
        uid=spec.SANDBOX,
        title="Sandboxes / One sandbox",
        about="What one sandbox got, used and was held back by. Type its id or pod. Only those with series are found.",
        since="now-30m",
        picks_sandbox=True,
        # A sandbox that no scrape saw alive has its kills in its first sample.
        oom_marks=f"sum({kills} > {kills} offset $__interval or ({kills} > 0 unless {kills} offset $__interval))",
        rows=(
            Row(4, _headlines(thresholds)),
            Row(5, _tables()),
            Row(8, _cpu(thresholds)),
            Row(8, _memory()),
            Row(8, _pressure()),
            Row(7, _rest()),
        ),
    )


def _last(metric: str, *matchers: str) -> str:
    """The last value in the range, so that an ended sandbox still has one."""
    return f"last_over_time({q.of_sandbox(metric, *matchers)}[$__range])"


def _line(legend: str, expr: str, *, is_limit: bool = False) -> Line:
    return Line(f"{legend}: {{{{sandbox}}}}", expr, is_limit)


def _gauge(legend: str, metric: str, *, is_limit: bool = False) -> Line:
    return _line(legend, q.of_sandbox(metric), is_limit=is_limit)


def _rate(metric: str, *matchers: str) -> str:
    return q.rate(q.of_sandbox(metric, *matchers))


def _headlines(thresholds: Thresholds) -> tuple[Stat, ...]:
    running = f'label_replace(0 * {q.of_sandbox("sandbox_cpu_capacity_cores")}, "reason", "Running", "", "")'
    bad_end = _last("sandbox_ended", 'reason=~"OOMKilled|Timeout|Failed|Lost"')
    throttled = _last("sandbox_cpu_throttled_seconds_total")
    used = f"({_last('sandbox_cpu_quota_usage_seconds_total')} or {_last('sandbox_cpu_usage_seconds_total')})"
    held = f"max_over_time({q.of_sandbox('sandbox_memory_unreclaimable_bytes')}[$__range])"
    limit = f"({_last('sandbox_memory_limit_bytes')} > 0)"
    return (
        Stat(
            title="State",
            about="Running, or why it ended.",
            expr=" or ignoring (reason, cause) ".join((running, bad_end, f"0 * {_last('sandbox_ended')}")),
            label="reason",
            levels=ANY_IS_BAD,
            empty="Unknown",
        ),
        Stat(
            title="OOM kills",
            about="Processes that the kernel killed in it, over its whole life.",
            expr=f"sum({_last('sandbox_oom_kills_total')})",
            levels=ANY_IS_BAD,
            empty="Unknown",
        ),
        Stat(
            title="Throttled",
            about="Throttled / (throttled + used) CPU time, over its whole life.",
            expr=f"max({wait_share(throttled, used)} or 0 * {throttled})",
            unit="percentunit",
            levels=q.throttled_levels(thresholds),
            empty="No quota",
        ),
        Stat(
            title="Most memory held",
            about="The highest scraped unreclaimable memory, over the limit. Only the peak shows a brief spike.",
            expr=f"max({held} / {limit})",
            unit="percentunit",
            levels=(q.level(thresholds.memory_high_pct, "red"),),
            empty="No limit, or never scraped alive",
        ),
        Stat(
            title="Peak memory",
            about="The most that it used at any moment, page cache included.",
            expr=f"max({_last('sandbox_memory_peak_bytes')})",
            unit="bytes",
        ),
    )


def _tables() -> tuple[Table, ...]:
    return (
        Table(
            title="Its alerts in the time range",
            about="Each has a runbook in docs/runbooks.md.",
            keys=("sandbox", "alertname"),
            columns=(Column("Fired", _last("ALERTS", 'alertstate="firing"')),),
            shows_values=False,
            empty="None",
        ),
        Table(
            title="Where it runs",
            about="Ask the hub or that node for its record: sandbox-exporter sandboxes get ID --url URL.",
            keys=("sandbox", "owner", "workload", "node", "pod", "runtime"),
            link=("workload", spec.SIZING),
            columns=(Column("Seen", _last("sandbox_info")),),
            shows_values=False,
        ),
    )


def _cpu(thresholds: Thresholds) -> tuple[Graph, ...]:
    throttled = _rate("sandbox_cpu_throttled_seconds_total")
    used = _rate("sandbox_cpu_usage_seconds_total")
    under_quota = f"({_rate('sandbox_cpu_quota_usage_seconds_total')} or {used})"
    return (
        Graph(
            title="CPU against its limit, in cores",
            about="Capacity is the lesser of the quota and the CPUs that it may run on.",
            lines=(_line("Used", used), _gauge("Capacity", "sandbox_cpu_capacity_cores", is_limit=True)),
        ),
        Graph(
            title="Throttling",
            about="Throttled / (throttled + used) CPU time. A high share means that the limit holds it back.",
            unit="percentunit",
            levels=q.throttled_levels(thresholds),
            lines=(_line("Throttled", f"{wait_share(throttled, under_quota)} or 0 * {throttled}"),),
            empty="No quota",
        ),
    )


def _memory() -> tuple[Graph, ...]:
    usage, held = (q.of_sandbox(f"sandbox_memory_{what}_bytes") for what in ("usage", "unreclaimable"))
    anon = q.of_sandbox("sandbox_memory_anon_bytes")
    limit = _gauge("Limit", "sandbox_memory_limit_bytes", is_limit=True)
    return (
        Graph(
            title="Memory against its limit",
            about="Only unreclaimable memory leads to an OOM kill. Usage at the limit may be just page cache.",
            unit="bytes",
            lines=(
                _line("Unreclaimable", held),
                _gauge("Working set", "sandbox_memory_working_set_bytes"),
                _line("Usage", usage),
                _gauge("Peak", "sandbox_memory_peak_bytes"),
                limit,
            ),
        ),
        Graph(
            title="What the memory is",
            about="The three parts add up to its usage.",
            unit="bytes",
            stacked=True,
            lines=(
                _line("Heaps and stacks", anon),
                _line("tmpfs, shared and kernel", f"clamp_min({held} - {anon}, 0)"),
                _line("Reclaimable cache", f"{usage} - {held}"),
                limit,
            ),
        ),
    )


def _pressure() -> tuple[Graph, ...]:
    def graph(resource: str, title: str) -> Graph:
        return Graph(
            title=f"Waiting for {title}",
            about="Pressure stall information: the share of time in which some of its tasks waited, or all did.",
            unit="percentunit",
            lines=(
                _line("Some tasks", _rate(f"sandbox_pressure_{resource}_waiting_seconds_total")),
                _line("All tasks", _rate(f"sandbox_pressure_{resource}_stalled_seconds_total")),
            ),
        )

    return graph("cpu", "CPU"), graph("memory", "memory"), graph("io", "IO")


def _rest() -> tuple[Graph, ...]:
    return (
        Graph(
            title="Processes and threads",
            about="At the limit, fork fails.",
            lines=(_gauge("Tasks", "sandbox_pids"), _gauge("Limit", "sandbox_pids_limit", is_limit=True)),
        ),
        Graph(
            title="At the memory limit, per second",
            about="Hits of the limit together with pages read back mean thrashing. Hits alone are a full page cache.",
            lines=(
                _line("Hits", _rate("sandbox_memory_events_total", 'event="max"')),
                _line("Pages read back", _rate("sandbox_memory_refaulted_pages_total")),
            ),
        ),
        Graph(
            title="Disk and network traffic",
            about="The network is shown only where it is the sandbox's own.",
            unit="Bps",
            lines=(
                _line("Read", _rate("sandbox_io_read_bytes_total")),
                _line("Written", _rate("sandbox_io_written_bytes_total")),
                _line("Received", _rate("sandbox_network_received_bytes_total")),
                _line("Sent", _rate("sandbox_network_sent_bytes_total")),
            ),
        ),
    )
