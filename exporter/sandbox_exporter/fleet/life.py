"""What one sandbox has used so far, folded from its readings."""

from typing import TypeVar

from msgspec.structs import replace

from sandbox_exporter.analysis.need import most_needed_between
from sandbox_exporter.analysis.span import Span, between, birth, throttled_between
from sandbox_exporter.model import UNLIMITED, Sample, Size, Usage, finite

N = TypeVar("N", int, float)
_ASLEEP_CORES = 0.01


class Life:
    __slots__ = (
        "_last_unreadable",
        "_need_at_most",
        "active_at",
        "before",
        "cache_peak",
        "cpu_peak",
        "cpu_seconds",
        "known",
        "need_at_least",
        "pids_peak",
        "sampled_peak",
        "started",
        "swap_peak",
        "throttled_seconds",
        "unreclaimable_peak",
    )  # fmt: skip

    def __init__(self, first: Sample, started: float, before: Sample | None = None) -> None:
        """`started` is on the samples' clock. `before` is the last reading of an earlier run in the same cgroup."""
        self.started = started
        self.known = self.before = before or birth(first)  # the newest reading that can be trusted, and the start
        self.cpu_seconds: float | None = None
        self.throttled_seconds: float | None = None
        self.cpu_peak: float | None = None
        self.active_at = first.at  # the end of the last second in which it did any real work
        self.sampled_peak: int | None = None
        self.unreclaimable_peak: int | None = None
        self.cache_peak: int | None = None
        self.swap_peak: int | None = None
        self.pids_peak: int | None = None
        self.need_at_least: int | None = None
        self._need_at_most: float = 0
        self._last_unreadable = first.unreadable
        self.on_sample(first)

    def on_sample(self, sample: Sample) -> None:
        """This runs for every sandbox in every scrape, hence the comparisons in place of `max`."""
        before, known = self.before, self.known
        if (cpu_usage := sample.cpu_usage) is not None:
            used = cpu_usage - (before.cpu_usage or 0)
            self.cpu_seconds = used if used > 0 else 0
        usage, held, swap = sample.memory_usage, sample.memory_unreclaimable, sample.memory_swap
        if usage is not None:
            if usage >= (self.sampled_peak or 0):
                self.sampled_peak = usage
            if held is not None:
                if held >= (self.unreclaimable_peak or 0):
                    self.unreclaimable_peak = held
                if usage - held >= (self.cache_peak or 0):
                    self.cache_peak = usage - held
                if held + (swap or 0) >= (self.need_at_least or 0):
                    self.need_at_least = held + (swap or 0)
        if swap is not None and (swap or sample.memory_swap_peak or self.swap_peak is None):
            own_peak = sample.memory_swap_peak if sample.memory_swap_peak != before.memory_swap_peak else None
            self.swap_peak = max(self.swap_peak or 0, swap, own_peak or 0)
        if (sample.pids or 0) > (self.pids_peak or 0):
            self.pids_peak = sample.pids
        # A file that fails once was caught being rewritten or removed. One that fails twice is broken.
        if not sample.unreadable or {*sample.unreadable} <= {*self._last_unreadable}:
            if (throttled := throttled_between(known, sample)) is not None:
                self.throttled_seconds = (self.throttled_seconds or 0) + throttled
            if sample.memory_needed_at_most:
                self._need_at_most = sample.memory_needed_at_most
            elif sample.memory_swap_peak != 0 or swap or (sample.memory_peak or UNLIMITED) > self._need_at_most:
                needed = most_needed_between(known, sample)
                self._need_at_most = needed if needed > self._need_at_most else self._need_at_most
            self.known = sample
        self._last_unreadable = sample.unreadable

    def on_second(self, cores: float, now: float) -> None:
        if cores > _ASLEEP_CORES or self.known.frozen:
            self.active_at = now
        self.cpu_peak = max(self.cpu_peak or 0, min(cores, self.known.cpu_capacity or cores))

    def on_recovered(self, cpu_seconds: float) -> None:
        """Adds what was used after the last reading."""
        if cpu_seconds:
            self.cpu_seconds = (self.cpu_seconds or 0) + cpu_seconds

    def on_other_readings(self, usage: Usage) -> None:
        """Takes over the peaks from readings that another process took."""
        self.cpu_peak = _larger(self.cpu_peak, usage.cpu_peak_cores)
        self.unreclaimable_peak = _larger(self.unreclaimable_peak, usage.memory_unreclaimable_peak_bytes)
        self.cache_peak = _larger(self.cache_peak, usage.memory_cache_peak_bytes)
        self.sampled_peak = _larger(self.sampled_peak, usage.memory_peak_bytes)
        self.swap_peak = _larger(self.swap_peak, usage.memory_swap_peak_bytes)
        self.pids_peak = _larger(self.pids_peak, usage.pids_peak)
        self.need_at_least = _larger(self.need_at_least, usage.memory_need_at_least_bytes)

    def on_reported(self, usage: Usage) -> None:
        """Its supervisor has seen more readings than we have, so its sums stand."""
        self.on_other_readings(usage)
        self.cpu_seconds, self.throttled_seconds = usage.cpu_seconds, usage.cpu_throttled_seconds
        self._need_at_most = usage.memory_need_at_most_bytes or UNLIMITED

    @property
    def peak_is_sampled(self) -> bool:
        """The kernel's peak may be missing, or left by an earlier run in the same cgroup."""
        return self.known.memory_peak in (None, self.before.memory_peak)

    @property
    def memory_peak(self) -> int | None:
        return self.sampled_peak if self.peak_is_sampled else self.known.memory_peak

    @property
    def need_at_most(self) -> int | None:
        return _whole(finite(max(self._need_at_most, self.need_at_least or 0)))

    @property
    def stalled_seconds(self) -> float:
        """On memory."""
        stalled = (self.known.memory_stalled or 0) - (self.before.memory_stalled or 0)
        return stalled if stalled > 0 else 0

    def span(self) -> Span:
        whole = between(self.before, self.known)
        return replace(whole, seconds=self.known.at - self.started, cpu_throttled=self.throttled_seconds)

    def size(self) -> Size:
        sample = self.known
        return Size(
            cpu=finite(sample.cpu_limit),
            memory_bytes=_whole(finite(sample.memory_limit)),
            pids=_whole(finite(sample.pids_limit)),
            visible_cpus=sample.cpu_visible,
        )

    def usage(self, span: Span, *, until: float, oom_kills: int | None, exact: bool) -> Usage:
        """`span` is that of the whole life."""
        sample, seconds = self.known, max(until - self.started, 0)
        mean_cores = self.cpu_seconds / seconds if self.cpu_seconds is not None and seconds else None
        if mean_cores is not None:
            mean_cores = min(mean_cores, sample.cpu_visible or mean_cores)
        own_pids_peak = sample.pids_peak if sample.pids_peak != self.before.pids_peak else None
        return Usage(
            cpu_seconds=_rounded(self.cpu_seconds),
            cpu_throttled_seconds=_rounded(self.throttled_seconds),
            cpu_mean_cores=_rounded(mean_cores),
            # A life shorter than a second has no busiest second but itself.
            cpu_peak_cores=_rounded(
                None if self.cpu_peak is None and seconds > 2 else _larger(self.cpu_peak, mean_cores)
            ),
            memory_peak_bytes=self.memory_peak,
            memory_peak_sampled=self.peak_is_sampled and self.memory_peak is not None,
            memory_unreclaimable_peak_bytes=self.unreclaimable_peak,
            memory_cache_peak_bytes=self.cache_peak,
            memory_swap_peak_bytes=self.swap_peak,
            memory_need_at_least_bytes=self.need_at_least,
            memory_need_at_most_bytes=self.need_at_most if exact else None,
            cpu_stalled_seconds=_rounded(span.cpu_stalled),
            memory_stalled_seconds=_rounded(span.memory_stalled),
            io_stalled_seconds=_rounded(span.io_stalled),
            io_read_bytes=_whole(span.io_read),
            io_written_bytes=_whole(span.io_written),
            pids_peak=_larger(self.pids_peak, own_pids_peak),
            oom_kills=oom_kills,
            exact=exact,
            source=sample.source,
        )


def _larger(one: N | None, other: N | None) -> N | None:
    return other if one is None else one if other is None else max(one, other)


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), 6)


def _whole(value: float | None) -> int | None:
    return None if value is None else int(value)
