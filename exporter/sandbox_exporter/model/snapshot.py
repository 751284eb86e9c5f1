"""The JSON snapshot."""

from typing import Literal

from msgspec import Struct

from sandbox_exporter.model.sample import SourceName

Signal = Literal["up", "hold", "down"]


class Snapshot(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A sandbox now. The first five keys are OpenSandbox's; the others are left out when unknown."""

    cpu_count: float
    cpu_used_pct: float
    mem_total_mib: float
    mem_used_mib: float
    timestamp: int
    source: SourceName | None = None
    cpu_used_cores: float | None = None
    cpu_limit_cores: float | None = None
    cpu_nr_throttled: int | None = None
    cpu_throttled_usec: int | None = None
    cpu_throttled_pct: float | None = None
    mem_limit_mib: float | None = None
    mem_working_set_mib: float | None = None
    mem_unreclaimable_mib: float | None = None
    mem_unreclaimable_pct: float | None = None
    mem_cache_mib: float | None = None
    mem_swap_mib: float | None = None
    mem_peak_mib: float | None = None
    mem_peak_sampled: bool = False
    mem_need_at_most_mib: float | None = None  # over its life so far
    oom_kills: int | None = None
    pressure_cpu_pct: float | None = None
    pressure_memory_pct: float | None = None
    pressure_io_pct: float | None = None
    pids: int | None = None
    pids_limit: int | None = None
    autoscale: Signal | None = None
