"""Findings: what is wrong with a sandbox, the numbers that show it, and what to do."""

import math
from collections.abc import Iterable

from msgspec import Struct

from sandbox_exporter.analysis.span import Span
from sandbox_exporter.analysis.threads import cores_wanted, fans_out, sees_more_cpus
from sandbox_exporter.config import Thresholds
from sandbox_exporter.model import SEVERITIES, Finding, Sample, finite
from sandbox_exporter.units import format_cores, format_duration, format_size

# Below these, a share is the noise of a process starting up.
_LEAST_THROTTLED_SECONDS = 0.1
_LEAST_STALLED_SECONDS = 1.0
_LEAST_STALLED_SHARE = 0.05  # of wall time; a sandbox that is nearly idle loses a large share of very little
_PAGE_BYTES = 4096  # the smallest page, so the bytes read back are a lower bound
_FANOUT_ACTION = 'Run `eval "$(sandbox-exporter env)"`, and pass a worker count to tools that ignore the environment.'
_CEILING_ACTION = "Find the fan-out or runaway code. Raise the memory limit only if the peak is legitimate."


class Evidence(Struct, frozen=True):
    sample: Sample  # the newest
    span: Span  # the recent past, or the whole life
    memory_peak: int | None
    unreclaimable_peak: int | None  # within the span
    oom_killed: bool = False


def findings(evidence: Evidence, thresholds: Thresholds) -> tuple[Finding, ...]:
    """The worst first."""
    found = (check(evidence, thresholds) for check in (_oom, _ceiling, _pids, _throttled, _starved, _fanout))
    return tuple(sorted(filter(None, found), key=lambda finding: -SEVERITIES.index(finding.severity)))


def worst_rank(found: Iterable[Finding]) -> int:
    """0 for no finding, then 1 to 3 by severity."""
    return max((SEVERITIES.index(finding.severity) + 1 for finding in found), default=0)


def _throttled_pct(span: Span) -> float:
    enough = (span.cpu_throttled or 0) >= _LEAST_THROTTLED_SECONDS
    return round(100 * (span.lost_share(span.cpu_throttled) or 0), 6) if enough else 0


def _throttled(evidence: Evidence, thresholds: Thresholds) -> Finding | None:
    span, share = evidence.span, _throttled_pct(evidence.span)
    if share <= thresholds.throttled_binding_pct:
        return None
    limit = finite(evidence.sample.cpu_limit)
    action = "Raise the CPU limit, or accept the slower run."
    if _fanout(evidence, thresholds):
        action = "Cap parallelism first (`sandbox-exporter env`). Raise the CPU limit only if it is still throttled."
    elif span.cpu_quota_usage:
        action = "It shares this quota with others. Raise the quota, or run fewer of them at once."
    return Finding(
        id="cpu_throttled",
        severity="critical" if share > thresholds.throttled_severe_pct else "warning",
        evidence=f"Throttled {share:.0f}% of the time: it waited {format_duration(span.cpu_throttled or 0)} and ran "
        f"{format_duration(span.cpu_usage or 0)}" + (f" under a quota of {format_cores(limit)}." if limit else "."),
        action=action,
    )


def _fanout(evidence: Evidence, thresholds: Thresholds) -> Finding | None:
    span, limit, visible = evidence.span, finite(evidence.sample.cpu_limit), evidence.sample.cpu_visible
    if limit is None or not span.cpu_usage or _throttled_pct(span) <= thresholds.throttled_binding_pct:
        return None
    own_part = min(span.cpu_usage / span.cpu_quota_usage, 1) if span.cpu_quota_usage else 1
    wanted = cores_wanted(limit * own_part, span.cpu_usage, span.cpu_throttled or 0)
    if not fans_out(limit, visible, wanted):
        return None
    return Finding(
        id="cpu_fanout",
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
    return (*found, Finding(id="cpu_fanout", severity="info", evidence=evidence, action=_FANOUT_ACTION))


def _starved(evidence: Evidence, thresholds: Thresholds) -> Finding | None:
    span, capacity = evidence.span, evidence.sample.cpu_capacity
    # `full` leaves out the sandbox's own tasks waiting for each other. Before Linux 5.13 there is only `some`.
    waited = (span.cpu_stalled or span.cpu_waiting or 0) - (span.cpu_throttled or 0)
    least = max(_LEAST_STALLED_SECONDS, _LEAST_STALLED_SHARE * span.seconds)
    if waited < least or _throttled_pct(span) > thresholds.throttled_binding_pct:
        return None
    share = 100 * (span.lost_share(waited) or 0)
    if share <= thresholds.starved_pct or not capacity:
        return None
    if not span.cpu_stalled and 100 * (span.cores or 0) / capacity >= thresholds.cpu_high_pct:
        return None
    return Finding(
        id="cpu_starved",
        severity="warning",
        evidence=f"Waited {format_duration(waited)} for a CPU and ran {format_duration(span.cpu_usage or 0)} "
        f"({share:.0f}% lost), while under its {format_cores(capacity)}: a neighbour has them.",
        action="Raise its CPU request or weight, or run fewer sandboxes on this host. A higher limit will not help.",
    )


def _ceiling(evidence: Evidence, thresholds: Thresholds) -> Finding | None:
    """Page cache fills any limit and raises `max` events as it does, so neither of those is enough."""
    sample, span = evidence.sample, evidence.span
    limit = finite(sample.memory_limit) or (sample.memory_capacity if sample.source == "psutil" else None)
    if not limit:
        return None
    high, held = limit * thresholds.memory_high_pct / 100, evidence.unreclaimable_peak or 0
    hits = span.memory_max_events or 0
    hit_note = f", which it hit {hits:.0f} times" if hits else ""
    read_back = (span.memory_refaults or 0) * _PAGE_BYTES
    stalled = span.memory_stalled or 0
    stalled_pct = 100 * (span.lost_share(stalled) or 0)
    # A limit on an ancestor raises no event here, but the refaults and the stalls still show.
    at_limit = (evidence.memory_peak or 0) > high
    hemmed_in = hits >= thresholds.memory_max_events and held > limit * thresholds.scale_up_memory_pct / 100
    if held > high or (at_limit and hemmed_in):
        text = (
            f"Unreclaimable memory reached {format_size(held)}, {100 * held / limit:.0f}% "
            f"of the {format_size(limit)} limit{hit_note}."
        )
    elif sample.memory_headroom is not None and sample.memory_headroom < limit - high:
        text = f"Only {format_size(sample.memory_headroom)} is left under a limit that it shares with others."
    elif at_limit and stalled_pct > thresholds.memory_stalled_pct and (read_back > limit / 10 or held > limit / 2):
        text = (
            f"Thrashing at the {format_size(limit)} limit{hit_note}: stalled {format_duration(stalled)} "
            f"({stalled_pct:.0f}% of the time) and read back {format_size(read_back)} of evicted cache."
        )
    else:
        return None
    return Finding(id="memory_ceiling", severity="warning", evidence=text, action=_CEILING_ACTION)


def _oom(evidence: Evidence, _: Thresholds) -> Finding | None:
    kills, limit = int(evidence.span.oom_kills or 0), finite(evidence.sample.memory_limit)
    numbers = "" if evidence.memory_peak is None else f" Memory peaked at {format_size(evidence.memory_peak)}"
    if numbers:
        numbers += f" under a limit of {format_size(limit)}." if limit else "."
    if evidence.oom_killed:
        return Finding(
            id="oom_sandbox_killed",
            severity="critical",
            evidence=f"The sandbox was killed for lack of memory.{numbers}",
            action=f"{_CEILING_ACTION} Give commands a timeout, so that the caller fails fast.",
        )
    if not kills:
        return None
    return Finding(
        id="oom_child_killed",
        severity="warning",
        evidence=f"{kills} {'process was' if kills == 1 else 'processes were'} killed for lack of memory, "
        f"and the sandbox lived on.{numbers}",
        action="That command's output is probably cut short. It is safe to retry with a smaller step.",
    )


def _pids(evidence: Evidence, thresholds: Thresholds) -> Finding | None:
    pids, limit = evidence.sample.pids or 0, finite(evidence.sample.pids_limit)
    refused = int(evidence.span.pids_refused or 0)
    if not refused and not (limit and 100 * pids / limit > thresholds.pids_high_pct):
        return None
    at = f"the limit of {limit:.0f} processes and threads" if limit else "a limit on processes and threads"
    return Finding(
        id="pids_exhausted",
        severity="critical" if refused else "warning",
        evidence=f"{refused} {'fork' if refused == 1 else 'forks'} failed at {at}."
        if refused
        else f"At {pids} of {at}.",
        action="Look for leaked processes or an unbounded thread pool. Raise the pids limit only if all are needed.",
    )
