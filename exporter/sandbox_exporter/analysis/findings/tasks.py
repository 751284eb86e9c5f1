"""Findings about a sandbox's processes and threads."""

from sandbox_exporter.analysis.findings.observed import Observed
from sandbox_exporter.config import Thresholds
from sandbox_exporter.model import Finding, finite


def pids(seen: Observed, thresholds: Thresholds) -> Finding | None:
    pids, limit = seen.sample.pids or 0, finite(seen.sample.pids_limit)
    refused = int(seen.span.pids_refused or 0)
    if not refused and not (limit and 100 * pids / limit > thresholds.pids_high_pct):
        return None
    at = f"the limit of {limit:.0f} processes and threads" if limit else "a limit on processes and threads"
    return Finding(
        id="pids_exhausted",
        title="Out of processes",
        severity="critical" if refused else "warning",
        evidence=f"{refused} {'fork' if refused == 1 else 'forks'} failed at {at}."
        if refused
        else f"At {pids} of {at}.",
        action="Look for leaked processes or an unbounded thread pool. Raise the pids limit only if all are needed.",
    )


def zombies(seen: Observed, thresholds: Thresholds) -> Finding | None:
    found = seen.processes.zombies if seen.processes else None
    if found is None or found.count < thresholds.zombies:
        return None
    return Finding(
        id="zombies",
        title="Ended processes are piling up",
        severity="warning",
        evidence=f"{found.count} processes have ended, but their parent, `{found.parent}`, has not waited for them.",
        action="Run an init as its first process, as with `docker run --init`. Each counts towards its pids limit.",
    )
