"""Findings about CPU time."""

import math

from sandbox_exporter.analysis.findings.observed import LEAST_THROTTLED_SECONDS, Observed, stalled_pct
from sandbox_exporter.analysis.span import Span
from sandbox_exporter.analysis.threads import cores_wanted, fans_out, sees_more_cpus
from sandbox_exporter.config import Thresholds
from sandbox_exporter.model import Finding, Sample, finite
from sandbox_exporter.units import format_cores, format_duration

_FANOUT_ACTION = 'Run `eval "$(sandbox-exporter env)"`, and pass a worker count to tools that ignore the environment.'


def _throttled_pct(span: Span) -> float:
    enough = (span.cpu_throttled or 0) >= LEAST_THROTTLED_SECONDS
    return round(100 * (span.lost_share(span.cpu_throttled) or 0), 6) if enough else 0


def throttled(seen: Observed, thresholds: Thresholds) -> Finding | None:
    span, share = seen.span, _throttled_pct(seen.span)
    if share <= thresholds.throttled_binding_pct:
        return None
    limit = finite(seen.sample.cpu_limit)
    action = "Raise the CPU limit, or accept the slower run."
    if fanout(seen, thresholds):
        action = "Cap parallelism first (`sandbox-exporter env`). Raise the CPU limit only if it is still throttled."
    elif span.cpu_quota_usage:
        action = "It shares this quota with others. Raise the quota, or run fewer of them at once."
    return Finding(
        id="cpu_throttled",
        title="Held back by its CPU limit",
        severity="critical" if share > thresholds.throttled_severe_pct else "warning",
        evidence=f"Throttled {share:.0f}% of the time: it waited {format_duration(span.cpu_throttled or 0)} and ran "
        f"{format_duration(span.cpu_usage or 0)}" + (f" under a quota of {format_cores(limit)}." if limit else "."),
        action=action,
    )


def fanout(seen: Observed, thresholds: Thresholds) -> Finding | None:
    span, limit, visible = seen.span, finite(seen.sample.cpu_limit), seen.sample.cpu_visible
    if limit is None or not span.cpu_usage or _throttled_pct(span) <= thresholds.throttled_binding_pct:
        return None
    own_part = min(span.cpu_usage / span.cpu_quota_usage, 1) if span.cpu_quota_usage else 1
    wanted = cores_wanted(limit * own_part, span.cpu_usage, span.cpu_throttled or 0)
    if not fans_out(limit, visible, wanted):
        return None
    return Finding(
        id="cpu_fanout",
        title="More workers than CPUs",
        severity="warning",
        evidence=f"About {max(min(wanted, visible or wanted), math.ceil(limit) + 1):.0f} tasks ran at once under a "
        f"quota of {format_cores(limit)}, and its tools see {visible} CPUs.",
        action=_FANOUT_ACTION,
    )


def with_note_on_visible_cpus(found: tuple[Finding, ...], sample: Sample) -> tuple[Finding, ...]:
    """For someone who asks about a sandbox before starting tools in it. Nothing is wrong yet, so no record has it."""
    limit = finite(sample.cpu_limit)
    if limit is None or not sees_more_cpus(limit, sample.cpu_visible) or any(each.id == "cpu_fanout" for each in found):
        return found
    evidence = (
        f"Tools see {sample.cpu_visible} CPUs, but the quota is {format_cores(limit)}. "
        "A tool that starts a worker for each CPU would be throttled."
    )
    return (
        *found,
        Finding(
            id="cpu_fanout",
            severity="info",
            title="Sees more CPUs than it has",
            evidence=evidence,
            action=_FANOUT_ACTION,
        ),
    )


def starved(seen: Observed, thresholds: Thresholds) -> Finding | None:
    span, capacity = seen.span, seen.sample.cpu_capacity
    # `full` leaves out the sandbox's own tasks waiting for each other. Before Linux 5.13 there is only `some`.
    waited = (
        (span.cpu_stalled or span.cpu_waiting or 0) - (span.cpu_throttled or 0) - (span.cpu_throttled_elsewhere or 0)
    )
    share, is_machine = stalled_pct(span, waited), seen.sample.source == "psutil"  # which has no neighbours to blame
    if (
        share <= thresholds.starved_pct
        or _throttled_pct(span) > thresholds.throttled_binding_pct
        or is_machine
        or not capacity
    ):
        return None
    if not span.cpu_stalled and 100 * (span.cores or 0) / capacity >= thresholds.cpu_high_pct:
        return None
    return Finding(
        id="cpu_starved",
        title="Waiting for a CPU",
        severity="warning",
        evidence=f"Waited {format_duration(waited)} for a CPU and ran {format_duration(span.cpu_usage or 0)} "
        f"({share:.0f}% lost), while under its {format_cores(capacity)}: a neighbour has them.",
        action="Raise its CPU request or weight, or run fewer sandboxes on this host. A higher limit will not help.",
    )
