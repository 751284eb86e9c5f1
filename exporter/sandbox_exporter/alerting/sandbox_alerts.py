"""Alerts on one sandbox. They inform and never page, and they fire within the life of a two-minute sandbox.

Each follows a finding in `analysis.findings`, and a test gives both the same readings.
"""

from sandbox_exporter.alerting import series
from sandbox_exporter.alerting.recording import wait_share
from sandbox_exporter.alerting.rule import Alert, Group, Recording, duration, ratio, window
from sandbox_exporter.alerting.templates import COUNT, PERCENT, SANDBOX, THROTTLING_ADVICE, get_command, url_part
from sandbox_exporter.analysis.findings.observed import LEAST_STALLED_SHARE
from sandbox_exporter.analysis.threads import FAN_OUT_MARGIN
from sandbox_exporter.config import Thresholds

# Memory, pids and disk are levels, not rates, and run out fast.
_LEVEL_HOLD = 30
_PAGE_BYTES = 4096
_NEARLY_HIGH_PCT = 10  # points under `memory_high_pct`, from which many hits of the limit count too
_WHOLE_MACHINE = f'on ({series.TARGET}, sandbox) sandbox_info{{source="psutil"}}'
_MEMORY_LIMIT = f"(sandbox_memory_limit_bytes or sandbox_memory_capacity_bytes and {_WHOLE_MACHINE})"


def group(thresholds: Thresholds) -> Group:
    # The ratios are recorded in this group, so that the alerts read them with no further wait.
    ratios = _ratios(duration(window(thresholds)))
    return Group(
        "sandbox-exporter.sandboxes", 30, (*ratios, *_cpu(thresholds), *_memory(thresholds), *_other(thresholds))
    )


def _alert(name: str, expr: str, hold: float, summary: str, description: str) -> Alert:
    return Alert(
        name=name,
        expr=expr,
        hold=hold,
        severity="info",
        scope="sandbox",
        summary=f"{SANDBOX} {summary}",
        description=description,
        command=get_command(),
        hub_page=f"#sandbox={url_part('$labels.sandbox')}",
    )


def _rising(counter: str, span: str) -> str:
    """True between the last two scrapes. Without it, a short burst would hold an alert for a whole window."""
    return f"irate({counter}[{span}]) > 0"


def _ratios(span: str) -> tuple[Recording, ...]:
    # An ended sandbox keeps its counters for a while, but not its capacity.
    live_rate = f"rate(sandbox_cpu_usage_seconds_total[{span}]) and sandbox_cpu_capacity_cores"
    under_quota = f"(rate(sandbox_cpu_quota_usage_seconds_total[{span}]) and {series.CPU_RATE} or {series.CPU_RATE})"
    waited = "sandbox_cpu_throttled_seconds_total"
    throttled = wait_share(f"rate({waited}[{span}])", under_quota)
    return (
        Recording(series.CPU_RATE, live_rate),
        Recording(series.CPU_USED, f"{series.CPU_RATE} / (sandbox_cpu_capacity_cores > 0)"),
        Recording(series.CPU_THROTTLED, f"{throttled}\nand {_rising(waited, span)}"),
        Recording(series.MEMORY_USED, f"sandbox_memory_unreclaimable_bytes / ({_MEMORY_LIMIT} > 0)"),
    )


def _stalled_share(stalled: str) -> str:
    return wait_share(stalled, series.CPU_RATE, LEAST_STALLED_SHARE)


def _waited_for_neighbours(span: str) -> str:
    """The rate of waiting for a CPU that no quota explains, whether the sandbox's own or one inside or above it."""

    def rate(counter: str) -> str:
        return f"rate(sandbox_{counter}_seconds_total[{span}])"

    none = f"0 * {series.CPU_RATE}"
    own_part = f"(clamp_max({series.CPU_RATE} / ({rate('cpu_quota_usage')} > 0), 1) or 1 + {none})"
    return (
        f"(({rate('pressure_cpu_stalled')} > 0 or {rate('pressure_cpu_waiting')})"
        f" - ({rate('cpu_throttled')} * {own_part} or {none}) - ({rate('cpu_throttled_elsewhere')} or {none}))"
    )


def _tasks_at_once(span: str) -> str:
    """How many tasks it takes to use the sandbox's part of the quota and be throttled for the rest of the time."""
    limit = "sandbox_cpu_limit_cores"
    part = f"{limit} * {series.CPU_RATE} / rate(sandbox_cpu_quota_usage_seconds_total[{span}])"
    return f"({part} or {limit}) / (1 - {series.CPU_THROTTLED})"


def _cpu(thresholds: Thresholds) -> list[Alert]:
    hold = window(thresholds)
    span = duration(hold)
    high = ratio(thresholds.cpu_high_pct)
    binding = f"{series.CPU_THROTTLED} > {ratio(thresholds.throttled_binding_pct)}"
    return [
        _alert(
            "SandboxCPUHigh",
            f"{series.CPU_USED} > {high}",
            hold / 2,  # the mean has already taken most of a window to get there
            f"uses {PERCENT} of its CPU (over {thresholds.cpu_high_pct:g}%)",
            "It has little CPU to spare. That does no harm unless it is throttled too.",
        ),
        _alert(
            "SandboxCPUThrottled",
            binding,
            hold,
            f"is throttled for {PERCENT} of its CPU time (over {thresholds.throttled_binding_pct:g}%)",
            f"Its CPU limit holds it back. {THROTTLING_ADVICE}",
        ),
        _alert(
            "SandboxCPUThrottledSeverely",
            f"{series.CPU_THROTTLED} > {ratio(thresholds.throttled_severe_pct)}",
            hold,
            f"is throttled for {PERCENT} of its CPU time (over {thresholds.throttled_severe_pct:g}%)",
            f"Its commands take far longer than they should, and may time out. {THROTTLING_ADVICE}",
        ),
        _alert(
            "SandboxCPUFanOut",
            f"""
            sandbox_cpu_visible_cores > ceil(sandbox_cpu_limit_cores)
            and {binding}
            and {_tasks_at_once(span)} > {FAN_OUT_MARGIN} * ceil(sandbox_cpu_limit_cores)
            """,
            hold,
            f"is throttled and sees {COUNT} CPUs, more than its limit",
            "It runs more tasks at once than its quota explains, as tools do that start a worker for each CPU. "
            'Run eval "$(sandbox-exporter env)" in the sandbox before them.',
        ),
        _alert(
            "SandboxCPUStarved",
            f"""
            {_stalled_share(_waited_for_neighbours(span))} > {ratio(thresholds.starved_pct)}
            and (
              {_rising("sandbox_pressure_cpu_stalled_seconds_total", span)}
              or {_rising("sandbox_pressure_cpu_waiting_seconds_total", span)} and {series.CPU_USED} < {high}
            )
            unless {_WHOLE_MACHINE}
            unless {binding}
            """,
            hold,
            f"waits for a CPU {PERCENT} of the time while under its limit (over {thresholds.starved_pct:g}%)",
            "Its neighbours have the node's CPUs. Raise its CPU request, or run fewer sandboxes on the node.",
        ),
    ]


def _memory(thresholds: Thresholds) -> list[Alert]:
    hold = window(thresholds)
    span = duration(hold)
    full = ratio(thresholds.memory_high_pct)
    at_limit = f"sandbox_memory_peak_bytes > {full} * {_MEMORY_LIMIT}"
    high = f"""(
              {series.MEMORY_USED} > {full}
              or {series.MEMORY_USED} > {ratio(thresholds.memory_high_pct - _NEARLY_HIGH_PCT)} and {at_limit}
              and ignoring (event) {_events("max", span)} >= {thresholds.memory_max_events}
            )"""
    stalls = "sandbox_pressure_memory_stalled_seconds_total"
    stalled = f"""{_stalled_share(f"rate({stalls}[{span}])")} > {ratio(thresholds.memory_stalled_pct)}
            and {_rising(stalls, span)}"""
    is_stalled = f"is stalled on memory {PERCENT} of the time (over {thresholds.memory_stalled_pct:g}%)"
    least_headroom = 100 - thresholds.memory_high_pct
    return [
        _alert(
            "SandboxMemoryHigh",
            high,
            _LEVEL_HOLD,
            f"holds {PERCENT} of its memory limit, page cache aside",
            "The kernel cannot reclaim this memory, so an OOM kill is near.",
        ),
        _alert(
            "SandboxMemoryHeadroomLow",
            f"""
            sandbox_memory_headroom_bytes < {ratio(least_headroom)} * sandbox_memory_limit_bytes
            unless {high}
            """,
            _LEVEL_HOLD,
            f"has {{{{ $value | humanize1024 }}}}B of memory left (under {least_headroom:g}% of its limit)",
            "Others have filled a limit that it shares, such as its pod's. The kernel may kill any of them.",
        ),
        _alert(
            "SandboxMemoryThrashing",
            f"""
            {stalled}
            and {at_limit}
            and (
              {_PAGE_BYTES} * increase(sandbox_memory_refaulted_pages_total[{span}]) > {_MEMORY_LIMIT} / 10
              or {series.MEMORY_USED} > 0.5
            )
            """,
            hold,
            is_stalled,
            "At its limit, the kernel evicts pages that it then has to read back. Use less memory, or raise the limit.",
        ),
        _alert(
            "SandboxMemoryStalled",
            f"""
            {stalled}
            and (
              max_over_time(sandbox_memory_swap_bytes[{span}]) > 0
              or sandbox_memory_usage_bytes > {full} * sandbox_memory_high_bytes
              or sandbox_memory_high_bytes and ignoring (event) {_events("high", span)} > 0
            )
            """,
            hold,
            is_stalled,
            "The kernel slows it down past its memory.high, or it is swapping; its record says which. Nothing is "
            "killed, so it only runs slowly. Use less memory, or raise memory.high or the limit.",
        ),
        _alert(
            "SandboxMemoryUnlimited",
            f"""
            sandbox_memory_unreclaimable_bytes / (sandbox_memory_capacity_bytes > 0)
            > {ratio(thresholds.memory_unlimited_pct)}
            unless {_MEMORY_LIMIT}
            """,
            _LEVEL_HOLD,
            f"has no memory limit, and holds {PERCENT} of its host's (over {thresholds.memory_unlimited_pct:g}%)",
            "Give it a memory limit. Otherwise the host runs out, and the kernel may kill its neighbours.",
        ),
    ]


def _events(event: str, span: str) -> str:
    return f'increase(sandbox_memory_events_total{{event="{event}"}}[{span}])'


def _other(thresholds: Thresholds) -> list[Alert]:
    span = duration(window(thresholds))
    return [
        _alert(
            "SandboxPidsHigh",
            f"sandbox_pids / (sandbox_pids_limit > 0) > {ratio(thresholds.pids_high_pct)}",
            _LEVEL_HOLD,
            f"has {PERCENT} of the processes and threads that it may have (over {thresholds.pids_high_pct:g}%)",
            "At the limit, fork fails. Look for leaked processes, or a thread for each of the host's CPUs.",
        ),
        _alert(
            "SandboxForksRefused",
            # A young sandbox may have been refused before its first scrape, and the refusal may be what gave an
            # older one its series.
            f"""
            sandbox_pids_refused_total > 0 and sandbox_start_time_seconds > time() - {round(window(thresholds))}
            or (sandbox_pids_refused_total > 0 unless sandbox_pids_refused_total offset {span})
            and on ({series.NODE_WORKLOAD}) sandbox_fleet_findings{{finding="pids_exhausted"}}
            or ceil(increase(sandbox_pids_refused_total[{span}]) > 0)
            """,
            0,
            f"was refused about {COUNT} forks in {span}",
            "It ran into its limit on processes and threads, so commands in it have failed.",
        ),
        _alert(
            "SandboxDiskAlmostFull",
            f"1 - sandbox_disk_available_bytes / (sandbox_disk_size_bytes > 0) > {ratio(thresholds.disk_high_pct)}",
            _LEVEL_HOLD,
            f"has filled {PERCENT} of its disk (over {thresholds.disk_high_pct:g}%)",
            "Writes will soon fail. Clear caches and build output, or give it a larger disk.",
        ),
    ]
