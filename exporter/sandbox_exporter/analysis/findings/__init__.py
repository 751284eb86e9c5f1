"""Findings: what is wrong with a sandbox, the numbers that show it, and what to do."""

from collections.abc import Iterable

from sandbox_exporter.analysis.findings import cpu, kills, memory, tasks
from sandbox_exporter.analysis.findings.observed import Observed
from sandbox_exporter.config import Thresholds
from sandbox_exporter.model import SEVERITIES, Finding

_CHECKS = (
    kills.sandbox_killed,
    kills.child_killed,
    memory.stalled,
    memory.ceiling,
    memory.unlimited,
    tasks.pids,
    cpu.throttled,
    cpu.starved,
    cpu.fanout,
)


def findings(seen: Observed, thresholds: Thresholds) -> tuple[Finding, ...]:
    """The worst first."""
    found = [finding for check in _CHECKS if (finding := check(seen, thresholds))]
    return tuple(sorted(found, key=lambda finding: -SEVERITIES.index(finding.severity)))


def worst_rank(found: Iterable[Finding]) -> int:
    """0 for no finding, then 1 to 3 by severity."""
    return max((SEVERITIES.index(finding.severity) + 1 for finding in found), default=0)
