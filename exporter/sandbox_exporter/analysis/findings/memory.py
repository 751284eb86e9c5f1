"""Findings about memory, short of a kill."""

from sandbox_exporter.analysis.findings.observed import (
    Observed,
    is_hidden,
    largest_holder,
    remedy_for_holder,
    stalled_pct,
)
from sandbox_exporter.config import Thresholds
from sandbox_exporter.model import UNLIMITED, Finding, finite
from sandbox_exporter.model.processes import Mount
from sandbox_exporter.model.sample import room_left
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
        id="memory_ceiling",
        severity="warning",
        title="At its memory limit",
        evidence=text + largest_holder(seen),
        action=remedy_for_holder(seen) or CEILING_ACTION,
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


def imminent(seen: Observed, thresholds: Thresholds) -> Finding | None:
    """Past memory.high or into swap it is slowed down instead."""
    sample, held, room = seen.sample, seen.sample.memory_unreclaimable or 0, room_left(seen.sample)
    is_spared = sample.memory_swap or (sample.memory_high or UNLIMITED) < held + room
    if not seen.growth or held < room or is_spared or room / seen.growth > thresholds.oom_imminent_within:
        return None
    leading = seen.processes.leading if seen.processes and not is_hidden(seen) else ()
    grower = max(leading, key=lambda each: each.grew_bytes, default=None)
    is_known = grower and grower.grew_bytes > sum(
        max(each.grew_bytes, 0) for each in leading if each.name != grower.name
    )
    return Finding(
        id="oom_imminent",
        severity="critical",
        title="About to run out of memory",
        evidence=f"Its memory is growing by {format_size(seen.growth)} a second, and the {format_size(room)} that is "
        f"left will last about {format_duration(max(round(room / seen.growth), 1))}."
        + (
            f" `{grower.name}` is growing, and holds {format_size(grower.memory_bytes)}." if grower and is_known else ""
        ),
        action="Stop the growing process or raise the memory limit now. Otherwise the kernel will kill it.",
    )


def disk_full(seen: Observed, thresholds: Thresholds) -> Finding | None:
    sample, mounts = seen.sample, list(seen.processes.mounts if seen.processes else ())
    if sample.disk_size and sample.disk_available is not None:
        mounts.append(Mount("disk", sample.disk_size, sample.disk_size - sample.disk_available, is_measured=True))
    full = max(mounts, key=lambda each: each.used_bytes / each.size_bytes, default=None)
    if full is None or 100 * full.used_bytes / full.size_bytes <= thresholds.disk_high_pct:
        return None
    used, size = format_size(full.used_bytes), format_size(full.size_bytes)
    return Finding(
        id="disk_full",
        severity="warning",
        title="A file system is nearly full",
        evidence=f"Its {full.path} holds {used} of {size}."
        if full.is_measured
        else f"It has {used} of shared memory and its {full.path} takes {size}, so that is probably full.",
        action="Delete files there, or make it larger"
        + (", as with `docker run --shm-size`." if full.path == "/dev/shm" else "."),
    )
