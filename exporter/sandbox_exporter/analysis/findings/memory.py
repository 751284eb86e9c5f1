"""Findings about memory, short of a kill."""

from sandbox_exporter.analysis.findings.observed import Observed, stalled_pct
from sandbox_exporter.config import Thresholds
from sandbox_exporter.model import UNLIMITED, Finding, finite
from sandbox_exporter.units import format_duration, format_size

CEILING_ACTION = "Find the fan-out or runaway code. Raise the memory limit only if the peak is legitimate."
_PAGE_BYTES = 4096  # the smallest page, so the bytes read back are a lower bound
_NEARLY_HIGH_PCT = 10  # points under `memory_high_pct`, from which many hits of the limit count too


def ceiling(seen: Observed, thresholds: Thresholds) -> Finding | None:
    """Page cache fills any limit and raises `max` events as it does, so neither of those is enough."""
    sample, span = seen.sample, seen.span
    limit = finite(sample.memory_limit) or (sample.memory_capacity if sample.source == "psutil" else None)
    if not limit:
        return None
    high, held = limit * thresholds.memory_high_pct / 100, seen.unreclaimable_peak or 0
    hits = span.memory_max_events or 0
    hit_note = f", which it hit {hits:.0f} times" if hits else ""
    read_back = (span.memory_refaults or 0) * _PAGE_BYTES
    share = stalled_pct(span, span.memory_stalled)
    # A limit on an ancestor raises no event here, but the refaults and the stalls still show.
    at_limit = (seen.memory_peak or 0) > high
    hemmed_in = hits >= thresholds.memory_max_events and held > high - limit * _NEARLY_HIGH_PCT / 100
    if held > high or (at_limit and hemmed_in):
        text = (
            f"Unreclaimable memory reached {format_size(held)}, {100 * held / limit:.0f}% "
            f"of the {format_size(limit)} limit{hit_note}."
        )
    elif sample.memory_headroom is not None and sample.memory_headroom < limit - high:
        text = f"Only {format_size(sample.memory_headroom)} is left under a limit that it shares with others."
    elif at_limit and share > thresholds.memory_stalled_pct and (read_back > limit / 10 or held > limit / 2):
        text = (
            f"Thrashing at the {format_size(limit)} limit{hit_note}: "
            f"stalled {format_duration(span.memory_stalled or 0)} "
            f"({share:.0f}% of the time) and read back {format_size(read_back)} of evicted cache."
        )
    else:
        return None
    return Finding(
        id="memory_ceiling", severity="warning", title="At its memory limit", evidence=text, action=CEILING_ACTION
    )


def stalled(seen: Observed, thresholds: Thresholds) -> Finding | None:
    """Neither memory.high nor swap kills anything, so the only sign of them is the time that is lost."""
    span, high = seen.span, finite(seen.sample.memory_high)
    share = stalled_pct(span, span.memory_stalled)
    if share <= thresholds.memory_stalled_pct:
        return None
    is_at_high = high and (
        span.memory_high_events or (seen.sample.memory_usage or 0) > high * thresholds.memory_high_pct / 100
    )
    causes = [f"the kernel slows it down past its memory.high of {format_size(high)}"] if high and is_at_high else []
    causes += [f"it had {format_size(seen.swap_peak)} in swap"] if seen.swap_peak else []
    if not causes:
        return None
    return Finding(
        id="memory_stalled",
        severity="warning",
        title="Stalled on memory",
        evidence=f"It waited {format_duration(span.memory_stalled or 0)} for memory, {share:.0f}% of its time, "
        f"because {', and '.join(causes)}.",
        action=f"Use less memory, or raise its {'memory.high' if is_at_high else 'memory limit'}. "
        "Nothing is killed, so it only runs slowly.",
    )


def unlimited(seen: Observed, thresholds: Thresholds) -> Finding | None:
    sample, held = seen.sample, seen.unreclaimable_peak or 0
    host = sample.memory_capacity
    if (
        sample.memory_limit != UNLIMITED
        or sample.source == "psutil"
        or not host
        or 100 * held / host <= thresholds.memory_unlimited_pct
    ):
        return None
    return Finding(
        id="memory_unlimited",
        severity="warning",
        title="No limit, and much of the host",
        evidence=f"It has no memory limit, and held {format_size(held)}, {min(100 * held / host, 100):.0f}% of the "
        f"host's {format_size(host)}.",
        action="Give it a memory limit. Otherwise the host runs out, and the kernel may kill its neighbours.",
    )
