"""The JSON snapshot, from two readings about a second apart."""

from sandbox_exporter.analysis.span import between
from sandbox_exporter.model import Sample, Signal, Snapshot, finite
from sandbox_exporter.model.sample import why_incomplete
from sandbox_exporter.units import MIB

LEAST_SPAN_SECONDS = 0.2  # CPU use is a rate, so the very first snapshot waits this long for a second reading


class IncompleteReading(Exception):
    """A value that every snapshot must have is not known."""


def percent(part: float | None, whole: float | None = 1) -> float | None:
    """0 to 100. Over one second a sandbox can pass its quota by part of a period, hence the ceiling."""
    if part is None or whole is None:
        return None
    return round(100 * part / whole, 2) if part < whole else 100.0 if part else 0.0


def _mib(size: float | None) -> float | None:
    return None if size is None else round(size / MIB, 3)


def snapshot(
    earlier: Sample,
    later: Sample,
    unix_time: float,
    *,
    peak: tuple[int | None, bool] = (None, False),
    most_needed: int | None = None,
    signal: Signal | None = None,
) -> Snapshot:
    """`peak` is the run's own, and whether that is sampled. Without it, the kernel's is given."""
    span = between(earlier, later)
    cores, cpu_count = span.cores, later.cpu_capacity
    cpu_used, total, used = percent(cores, cpu_count), _mib(later.memory_capacity), _mib(later.memory_usage)
    if cores is None or cpu_count is None or cpu_used is None or total is None or used is None:
        raise IncompleteReading(why_incomplete(later) or "cannot read cpu.stat")
    unreclaimable, pids_limit = later.memory_unreclaimable, finite(later.pids_limit)
    return Snapshot(
        cpu_count=float(cpu_count),
        cpu_used_pct=cpu_used,
        mem_total_mib=total,
        mem_used_mib=used,
        timestamp=round(unix_time * 1000),
        source=later.source,
        cpu_used_cores=round(cores, 4),
        cpu_limit_cores=finite(later.cpu_limit),
        cpu_nr_throttled=later.cpu_throttled_periods,
        cpu_throttled_usec=None if later.cpu_throttled is None else round(later.cpu_throttled * 1e6),
        cpu_throttled_pct=percent(span.lost_share(span.cpu_throttled)),
        mem_limit_mib=_mib(finite(later.memory_limit)),
        mem_working_set_mib=_mib(later.memory_working_set),
        mem_unreclaimable_mib=_mib(unreclaimable),
        mem_unreclaimable_pct=percent(unreclaimable, later.memory_capacity),
        mem_cache_mib=None if unreclaimable is None else _mib((later.memory_usage or 0) - unreclaimable),
        mem_swap_mib=_mib(later.memory_swap),
        mem_peak_mib=_mib(later.memory_peak if peak[0] is None else peak[0]),
        mem_peak_sampled=peak[0] is not None and peak[1],
        mem_need_at_most_mib=_mib(most_needed),
        oom_kills=later.oom_kills,
        pressure_cpu_pct=percent(span.per_second(span.cpu_waiting)),
        pressure_memory_pct=percent(span.per_second(span.memory_waiting)),
        pressure_io_pct=percent(span.per_second(span.io_waiting)),
        pids=later.pids,
        pids_limit=None if pids_limit is None else int(pids_limit),
        autoscale=signal,
    )
