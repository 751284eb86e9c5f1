"""Findings about a sandbox that does not get on."""

from sandbox_exporter.analysis.findings.observed import Observed
from sandbox_exporter.config import Thresholds
from sandbox_exporter.model import Finding
from sandbox_exporter.units import format_duration, format_size

_BUSY_CORES = 0.1
_LEAST_ASLEEP_SECONDS = 2


def idle(seen: Observed, thresholds: Thresholds) -> Finding | None:
    sample = seen.sample
    if not seen.is_live or seen.asleep_seconds < thresholds.idle_after or sample.frozen or sample.cpu_usage is None:
        return None
    holds = f", and holds {format_size(sample.memory_unreclaimable)} of memory" if sample.memory_unreclaimable else ""
    return Finding(
        id="idle",
        severity="warning",
        title="Idle",
        evidence=f"It has used almost no CPU time for {format_duration(seen.asleep_seconds)}{holds}.",
        action="End it if nobody needs it any more. If it should be working, see what its processes are waiting for.",
    )


def timed_out(seen: Observed, thresholds: Thresholds) -> Finding | None:
    """What it was doing when its time ran out."""
    span, asleep = seen.span, seen.asleep_seconds
    if seen.verdict is None or seen.verdict.reason != "Timeout" or span.cores is None:
        return None
    throttled = 100 * (span.lost_share(span.cpu_throttled) or 0)
    is_hung = asleep >= max(_LEAST_ASLEEP_SECONDS, span.seconds / 4)
    if is_hung and seen.last_kill and seen.sample.at - asleep < seen.last_kill.at + 2 * _LEAST_ASLEEP_SECONDS:
        who = f"`{seen.last_kill.process.name}`" if seen.last_kill.process else "a process"
        evidence = f"It hung for {format_duration(asleep)} after {who} was killed, until its time ran out."
        action = "Something was waiting for the killed process. Mend the kill; more time will not help."
    elif is_hung or (span.cores < _BUSY_CORES and throttled <= thresholds.throttled_binding_pct):
        how_long = (
            f"for its last {format_duration(asleep)}" if is_hung else f"for most of its {format_duration(span.seconds)}"
        )
        evidence = f"It was asleep {how_long}, until its time ran out."
        action = "See what it was waiting for, such as input, a lock or the network. More CPU will not help."
    elif throttled > thresholds.throttled_binding_pct:
        evidence = f"It was throttled {throttled:.0f}% of the time, until its time ran out."
        action = "Raise its CPU limit, or give it more time."
    else:
        busiest = max(seen.programs, key=lambda each: each.cpu_seconds, default=None)
        who = f", most of it in `{busiest.name}`" if busiest and 2 * busiest.cpu_seconds > (span.cpu_usage or 0) else ""
        evidence = (
            f"It was busy until its time ran out, and used {format_duration(span.cpu_usage or 0)} of CPU time{who}."
        )
        action = "Give it more time, unless it was in an endless loop."
    return Finding(id="timed_out", severity="warning", title="Ran out of time", evidence=evidence, action=action)
