"""The logs that `record` writes: one snapshot a line, with `timestamp_iso`, and `gap_seconds` after an outage."""

from array import array
from typing import Annotated

from msgspec import Meta, Struct

from sandbox_exporter.analysis.excerpt import Excerpt, SizeExcerpt, UsageExcerpt
from sandbox_exporter.analysis.statistics import Summary, summarise
from sandbox_exporter.report.rollouts import Amount
from sandbox_exporter.units import MIB


class Reading(Struct, frozen=True, gc=False):
    """The part of a snapshot that statistics and sizing use. execd sends only the first five."""

    cpu_count: Amount
    cpu_used_pct: Amount
    mem_total_mib: Amount
    mem_used_mib: Amount
    timestamp: Annotated[float, Meta(ge=0, le=1e14)]
    cpu_used_cores: Amount | None = None
    cpu_limit_cores: Amount | None = None
    cpu_throttled_usec: Annotated[float, Meta(ge=0, le=1e18)] | None = None
    mem_limit_mib: Amount | None = None
    mem_unreclaimable_mib: Amount | None = None
    mem_swap_mib: Amount | None = None
    mem_peak_mib: Amount | None = None
    mem_need_at_most_mib: Amount | None = None
    oom_kills: int | None = None
    gap_seconds: Amount | None = None
    workload: str | None = None

    def __post_init__(self) -> None:
        if 1e9 <= self.timestamp < 4e9:
            raise ValueError("`timestamp` looks like seconds; it must be Unix milliseconds")


class Statistics(Struct, frozen=True, kw_only=True):
    samples: int
    seconds: float
    gaps: int
    gap_seconds: float
    cpu_used_pct: Summary | None
    cpu_used_cores: Summary | None
    mem_used_mib: Summary | None
    mem_used_pct: Summary | None
    mem_unreclaimable_mib: Summary | None


class Recording:
    """One log, folded a reading at a time."""

    def __init__(self) -> None:
        self.last: Reading | None = None
        self._cpu_pct, self._cores, self._used, self._used_pct, self._held, self._gaps = (array("d") for _ in range(6))
        self._seconds = self._cpu_seconds = self._throttled = self._peak = self._need = 0.0
        self._kills: int | None = None

    def add(self, reading: Reading) -> None:
        cores = reading.cpu_used_cores
        if cores is None:
            cores = round(reading.cpu_used_pct * reading.cpu_count / 100, 4)
        self._cpu_pct.append(reading.cpu_used_pct)
        self._cores.append(cores)
        self._used.append(reading.mem_used_mib)
        if reading.mem_total_mib:
            self._used_pct.append(round(100 * reading.mem_used_mib / reading.mem_total_mib, 2))
        if reading.mem_unreclaimable_mib is not None:
            self._held.append(reading.mem_unreclaimable_mib)
            self._need = max(self._need, reading.mem_unreclaimable_mib + (reading.mem_swap_mib or 0))
        self._peak = max(self._peak, reading.mem_used_mib, reading.mem_peak_mib or 0)
        if reading.oom_kills is not None:
            self._kills = max(self._kills or 0, reading.oom_kills)
        if reading.gap_seconds is not None:
            self._gaps.append(reading.gap_seconds)
        if (last := self.last) and reading.timestamp > last.timestamp:
            seconds = (reading.timestamp - last.timestamp) / 1000
            self._seconds += seconds
            self._cpu_seconds += cores * seconds
            if reading.cpu_throttled_usec is not None and last.cpu_throttled_usec is not None:
                self._throttled += max(reading.cpu_throttled_usec - last.cpu_throttled_usec, 0) / 1e6
        self.last = reading

    def statistics(self) -> Statistics:
        return Statistics(
            samples=len(self._cores),
            seconds=round(self._seconds, 3),
            gaps=len(self._gaps),
            gap_seconds=round(sum(self._gaps), 3),
            cpu_used_pct=summarise(self._cpu_pct),
            cpu_used_cores=summarise(self._cores),
            mem_used_mib=summarise(self._used),
            mem_used_pct=summarise(self._used_pct),
            mem_unreclaimable_mib=summarise(self._held),
        )

    def excerpt(self) -> Excerpt:
        """The whole log as one run."""
        assert self.last is not None
        limit, most = self.last.mem_limit_mib, self.last.mem_need_at_most_mib
        usage = UsageExcerpt(
            cpu_seconds=self._cpu_seconds,
            cpu_throttled_seconds=self._throttled,
            cpu_mean_cores=sum(self._cores) / len(self._cores),
            cpu_peak_cores=max(self._cores),
            memory_peak_bytes=round(self._peak * MIB),
            memory_peak_sampled=True,  # only `mem_need_at_most_mib` says what fell between the lines
            memory_need_at_least_bytes=round(self._need * MIB) if self._held else None,
            memory_need_at_most_bytes=None if most is None else round(most * MIB),
            oom_kills=self._kills,
        )
        size = SizeExcerpt(cpu=self.last.cpu_limit_cores, memory_bytes=round(limit * MIB) if limit else None)
        workload = self.last.workload or "recordings"
        return Excerpt(id="", workload=workload, phase="terminated", size=size, usage=usage, seconds=self._seconds)
