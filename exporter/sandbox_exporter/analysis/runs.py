"""What one past run shows about the memory and CPU that it needed."""

import math

from msgspec import Struct
from msgspec.structs import astuple

from sandbox_exporter.analysis.census import Oom
from sandbox_exporter.model import Record, Size, Usage

LARGEST = 1 << 62
# Readings are about a second apart, so they say little about a life shorter than this.
_WELL_SAMPLED_SECONDS = 10


class Run(Struct, frozen=True, gc=False):
    oom: Oom
    size: Size
    usage: Usage
    seconds: float | None = None
    vanished: bool = False  # it left no result, as a run that was killed would

    @property
    def is_measured(self) -> bool:
        """A brief run whose last reading was missed may have done all its work unseen."""
        return self.usage.exact or self.seconds is None or self.seconds >= _WELL_SAMPLED_SECONDS

    @property
    def least_need(self) -> float | None:
        """The memory that it is known to have needed. None where nothing was measured."""
        usage, limit, peak = self.usage, self.size.memory_bytes, self.usage.memory_peak_bytes
        seen = usage.memory_need_at_least_bytes or usage.memory_unreclaimable_peak_bytes
        if self.oom == "no":
            return seen or (None if peak is None else 0)
        # A kill well below its own limit came from a limit that it shared, or from the host.
        if limit and (peak >= 0.95 * limit if peak is not None and usage.exact else self.oom == "confirmed"):
            return max(limit, seen or 0)
        return max(seen or 0, (peak or 0) - (usage.memory_cache_peak_bytes or 0))

    @property
    def most_need(self) -> float:
        """The most that it can have needed up to its last reading. Infinite where nothing bounds that."""
        usage = self.usage
        if usage.memory_need_at_most_bytes is not None:
            return usage.memory_need_at_most_bytes
        if usage.memory_peak_bytes is None or usage.memory_peak_sampled:
            return math.inf
        return max(usage.memory_peak_bytes + (usage.memory_swap_peak_bytes or 0), self.least_need or 0)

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
    return Run(oom, size, record.usage, record.lifetime)
