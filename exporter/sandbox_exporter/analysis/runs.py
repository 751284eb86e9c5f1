"""What one past run shows about the memory and CPU that it needed."""

from msgspec import Struct
from msgspec.structs import astuple

from sandbox_exporter.analysis.census import Oom
from sandbox_exporter.analysis.threads import fans_out
from sandbox_exporter.model import Record, Size, Usage

LARGEST = 1 << 62
# Readings are about a second apart, so they say little about a life shorter than this.
_WELL_SAMPLED_SECONDS = 10


class Run(Struct, frozen=True, gc=False):
    oom: Oom
    size: Size
    usage: Usage
    seconds: float | None = None
    fans_out: bool = False  # its tools saw more CPUs than its quota

    @property
    def is_brief(self) -> bool:
        return self.seconds is not None and self.seconds < _WELL_SAMPLED_SECONDS

    @property
    def is_measured(self) -> bool:
        """A brief run whose last reading was missed may have done all its work unseen."""
        return self.usage.exact or not self.is_brief

    @property
    def memory_need(self) -> float | None:
        """Peak memory without page cache, where the two can be told apart. After an OOM, a lower bound."""
        usage, limit = self.usage, self.size.memory_bytes
        peak, held, cache = (
            usage.memory_peak_bytes,
            usage.memory_unreclaimable_peak_bytes,
            usage.memory_cache_peak_bytes,
        )
        if self.oom != "no":
            # A kill well below its own limit came from a limit that it shared, or from the host.
            if limit and (peak >= 0.95 * limit if peak is not None and usage.exact else self.oom == "confirmed"):
                return limit
        elif not self.is_measured:
            return None
        if peak is None:
            return held
        if cache is not None:
            return max(held or 0, peak - cache)  # the kernel's peak holds the spikes that fell between readings
        return peak if held is None or self.is_brief else held

    @property
    def counts_cache(self) -> bool:
        usage = self.usage
        return usage.memory_cache_peak_bytes is None and (
            usage.memory_unreclaimable_peak_bytes is None or self.is_brief
        )

    @property
    def mean_cores(self) -> float | None:
        usage = self.usage
        if usage.cpu_mean_cores is None and usage.cpu_seconds is not None and self.seconds and self.seconds >= 0.001:
            return usage.cpu_seconds / self.seconds
        return usage.cpu_mean_cores


def run_of(record: Record, oom: Oom) -> Run:
    """Raises ValueError for a time or a number that no sandbox could have given."""
    size = record.size
    for value in astuple(size) + astuple(record.usage):
        if value and not isinstance(value, str) and not 0 < value < LARGEST:
            raise ValueError("a number in `size` or `usage` is out of range")
    if size.cpu and size.visible_cpus:
        sees_more = fans_out(size.cpu, size.visible_cpus)
    else:
        sees_more = any(finding.id == "cpu_fanout" for finding in record.findings)
    return Run(oom, size, record.usage, record.lifetime, sees_more)
