"""Findings: what is wrong with a sandbox, the numbers that show it, and what to do."""

from collections.abc import Iterable

from sandbox_exporter.analysis.findings import cpu, kills, memory, progress, tasks
from sandbox_exporter.analysis.findings.observed import LEAST_STALLED_SHARE, Observed
from sandbox_exporter.analysis.span import Span
from sandbox_exporter.config import Thresholds
from sandbox_exporter.model import SEVERITIES, UNLIMITED, Finding, Sample
from sandbox_exporter.model.sample import is_near_limit

_CHECKS = (
    kills.sandbox_killed,
    kills.child_killed,
    progress.timed_out,
    memory.imminent,
    memory.stalled,
    memory.ceiling,
    memory.unlimited,
    memory.disk_full,
    tasks.pids,
    tasks.zombies,
    cpu.throttled,
    cpu.starved,
    cpu.fanout,
    progress.idle,
)


def findings(seen: Observed, thresholds: Thresholds) -> tuple[Finding, ...]:
    """The worst first."""
    found = [finding for check in _CHECKS if (finding := check(seen, thresholds))]
    return tuple(sorted(found, key=lambda finding: -SEVERITIES.index(finding.severity)))


def is_strained(sample: Sample, span: Span, thresholds: Thresholds) -> bool:
    """A cheap look at one second. While this stays false, no finding about CPU, memory or tasks can begin."""
    ran, waited = span.cpu_usage or 0, max(span.cpu_stalled or span.cpu_waiting or 0, span.memory_stalled or 0)
    least_waiting_pct = min(thresholds.starved_pct, thresholds.memory_stalled_pct)
    return bool(
        100 * (span.cpu_throttled or 0) > thresholds.throttled_binding_pct * ran
        or span.pids_refused
        or sample.disk_size
        or (waited > LEAST_STALLED_SHARE * span.seconds and 100 * waited > least_waiting_pct * ran)
        or 100 * (sample.pids or 0) > thresholds.pids_high_pct * (sample.pids_limit or UNLIMITED)
        or is_near_limit(sample)
    )


def worst_rank(found: Iterable[Finding]) -> int:
    """0 for no finding, then 1 to 3 by severity."""
    return max((SEVERITIES.index(finding.severity) + 1 for finding in found), default=0)
