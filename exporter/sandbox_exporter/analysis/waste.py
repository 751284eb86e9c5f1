"""What a workload reserved with its requests and never used, and what other requests would free."""

from msgspec import Struct

from sandbox_exporter.analysis.excerpt import Excerpt


class Waste(Struct, frozen=True, kw_only=True):
    """Amounts are in core-seconds or byte-seconds."""

    runs: int  # those with a request, a length and a measured use
    request: float  # their mean, by time
    reserved: float
    unused: float
    unused_pct: float
    freed: float | None  # by the suggested request; below 0 where that reserves more
    freed_pct: float | None


class _Sums:
    def __init__(self) -> None:
        self._runs = 0
        self._seconds = self._reserved = self._unused = 0.0

    def add(self, request: float, used: float, seconds: float) -> None:
        """A run that passed its request makes up for no other."""
        self._runs += 1
        self._seconds += seconds
        self._reserved += request * seconds
        if request > used:
            self._unused += (request - used) * seconds

    def waste(self, suggested: float | None) -> Waste | None:
        if self._reserved < 1e-6:
            return None
        freed = None if suggested is None else self._reserved - suggested * self._seconds
        return Waste(
            runs=self._runs,
            request=round(self._reserved / self._seconds, 3),
            reserved=round(self._reserved, 3),
            unused=round(self._unused, 3),
            unused_pct=round(100 * self._unused / self._reserved, 2),
            freed=None if freed is None else round(freed, 3),
            freed_pct=None if freed is None else round(100 * freed / self._reserved, 2),
        )


class Reservations:
    def __init__(self) -> None:
        self.cpu, self.memory = _Sums(), _Sums()

    def add(self, record: Excerpt) -> None:
        """Memory is unused only above a run's peak, page cache included, so a peak that was sampled shows nothing."""
        size, usage, seconds = record.size, record.usage, record.seconds
        if not seconds or not usage.exact:
            return
        if size.cpu_request and usage.cpu_seconds is not None:
            self.cpu.add(size.cpu_request, usage.cpu_seconds / seconds, seconds)
        if size.memory_request_bytes and usage.memory_peak_bytes is not None and not usage.memory_peak_sampled:
            self.memory.add(size.memory_request_bytes, usage.memory_peak_bytes, seconds)
