"""One sandbox's life so far, folded from its readings: the usage and findings of its record."""

import os
import time
from typing import TypeVar

from msgspec.structs import replace

from sandbox_exporter.analysis.findings import Evidence, findings
from sandbox_exporter.analysis.need import most_needed_between, need_at
from sandbox_exporter.analysis.span import Span, between, birth, growth, throttled_between
from sandbox_exporter.clock import to_iso
from sandbox_exporter.config import Thresholds
from sandbox_exporter.model import Ending, Finding, Identity, Record, Sample, Size, Usage, finite

N = TypeVar("N", int, float)


def new_uid() -> str:
    """The time comes first, so that the oldest records lie together in their index. The last 12 digits are random."""
    return f"{time.time_ns() // 1_000_000:012x}{os.urandom(6).hex()}"


class Life:
    __slots__ = (
        "_before",
        "_outlived_group_kills",
        "_previous",
        "_second_began",
        "cache_peak",
        "cpu_peak",
        "cpu_seconds",
        "known",
        "need_at_least",
        "need_at_most",
        "oom_kills",
        "outlived_kills",
        "sampled_peak",
        "swap_peak",
        "throttled_seconds",
        "unreclaimable_peak",
    )

    def __init__(self, first: Sample, started: float, before: Sample | None = None) -> None:
        """`started` is on the samples' clock. `before` is the last reading of an earlier run in the same cgroup."""
        if first.cpu_visible and not before:
            # A cgroup's age is a guess, but it is at least old enough to have run and waited this long.
            started = min(started, first.at - max((first.cpu_usage or 0) / first.cpu_visible, first.cpu_waiting or 0))
        self._before = replace(before, at=started) if before else birth(first, started)
        self._previous = self.known = self._second_began = self._before
        self.cpu_seconds: float | None = None
        self.throttled_seconds: float | None = None
        self.oom_kills: int | None = None
        self.outlived_kills = 0
        self._outlived_group_kills = self._before.oom_group_kills or 0
        self.cpu_peak: float | None = None
        self.sampled_peak: int | None = None
        self.unreclaimable_peak: int | None = None
        self.cache_peak: int | None = None
        self.swap_peak: int | None = None
        self.need_at_least: int | None = None
        self.need_at_most: float = 0
        self.observe(first)
        self.known = first

    @property
    def started(self) -> float:
        return self._before.at

    def observe(self, sample: Sample) -> None:
        before, known = self._before, self.known
        if sample.cpu_usage is not None:
            self.cpu_seconds = growth(before.cpu_usage or 0, sample.cpu_usage)
        if sample.oom_kills is not None:
            self.oom_kills = max(sample.oom_kills - (before.oom_kills or 0), self.oom_kills or 0)
        usage, held = sample.memory_usage, sample.memory_unreclaimable
        if usage is not None and usage >= (self.sampled_peak or 0):
            self.sampled_peak = usage
        if usage is not None and held is not None:
            if held >= (self.unreclaimable_peak or 0):
                self.unreclaimable_peak = held
            if usage - held >= (self.cache_peak or 0):
                self.cache_peak = usage - held
            self.need_at_least = _larger(self.need_at_least, need_at(sample))
        if sample.memory_swap is not None:
            own_peak = sample.memory_swap_peak if sample.memory_swap_peak != before.memory_swap_peak else None
            self.swap_peak = max(self.swap_peak or 0, sample.memory_swap, own_peak or 0)
        # A file that fails once was caught being rewritten or removed. One that fails twice is broken.
        if not sample.unreadable or {*sample.unreadable} <= {*self._previous.unreadable} or known is before:
            throttled = throttled_between(known, sample)
            if throttled is not None:
                self.throttled_seconds = (self.throttled_seconds or 0) + throttled
            self.need_at_most = max(self.need_at_most, most_needed_between(known, sample))
            self.need_at_most = sample.memory_needed_at_most or self.need_at_most
            self.known = sample
        self._previous = sample

    def observe_often(self, sample: Sample) -> None:
        """For a reader with no tick: also notes the CPU use of each second that its readings complete."""
        self.observe(sample)
        if sample.at - self._second_began.at >= 1:
            if (cores := between(self._second_began, sample).cores) is not None:
                self.observe_cores(cores)
            self._second_began = sample

    def observe_cores(self, cores: float) -> None:
        """The CPU use of one second."""
        self.cpu_peak = max(self.cpu_peak or 0, min(cores, self.known.cpu_capacity or cores))

    def recover(self, *, cpu_seconds: float, oom_kills: int) -> None:
        """Adds what was used after the last reading, as learnt elsewhere."""
        if cpu_seconds:
            self.cpu_seconds = (self.cpu_seconds or 0) + cpu_seconds
        if oom_kills:
            self.oom_kills = (self.oom_kills or 0) + oom_kills

    def resume(self, earlier: Usage, started: float) -> None:
        """Takes over the start and the sampled peaks that an earlier exporter saw."""
        self._before = replace(self._before, at=started)
        self.cpu_peak = earlier.cpu_peak_cores
        self.unreclaimable_peak = _larger(self.unreclaimable_peak, earlier.memory_unreclaimable_peak_bytes)
        self.cache_peak = _larger(self.cache_peak, earlier.memory_cache_peak_bytes)
        self.sampled_peak = _larger(self.sampled_peak, earlier.memory_peak_bytes)
        self.swap_peak = _larger(self.swap_peak, earlier.memory_swap_peak_bytes)
        self.need_at_least = _larger(self.need_at_least, earlier.memory_need_at_least_bytes)
        self.need_at_most = max(self.need_at_most, earlier.memory_need_at_most_bytes or 0)

    @property
    def peak_is_sampled(self) -> bool:
        """The kernel's peak may be missing, or left by an earlier run in the same cgroup."""
        return self.known.memory_peak is None or self.known.memory_peak == self._before.memory_peak

    @property
    def memory_peak(self) -> int | None:
        return self.sampled_peak if self.peak_is_sampled else self.known.memory_peak

    @property
    def most_needed(self) -> int | None:
        return _whole(finite(max(self.need_at_most, self.need_at_least or 0)))

    def outlive_kills(self) -> None:
        """Notes that the sandbox has lived on after every kill so far."""
        self.outlived_kills, self._outlived_group_kills = self.oom_kills or 0, self.known.oom_group_kills or 0

    @property
    def undecided_kills(self) -> int:
        return (self.oom_kills or 0) - self.outlived_kills

    @property
    def group_killed(self) -> bool:
        return (self.known.oom_group_kills or 0) > self._outlived_group_kills

    def span(self) -> Span:
        whole = between(self._before, self.known)
        return replace(whole, cpu_throttled=self.throttled_seconds, oom_kills=self.oom_kills)

    def findings(self, thresholds: Thresholds, *, oom_killed: bool = False) -> tuple[Finding, ...]:
        evidence = Evidence(self.known, self.span(), self.memory_peak, self.unreclaimable_peak, oom_killed)
        return findings(evidence, thresholds)

    def record(
        self,
        identity: Identity,
        *,
        uid: str,
        started_at: float,
        now: float,
        found: tuple[Finding, ...],
        ending: Ending | None = None,
        exact: bool = True,
    ) -> Record:
        """`started_at` is Unix time. `now` is on the samples' clock, and is the end where there is an `ending`."""
        sample, seconds = self.known, max(now - self.started, 0)
        mean_cores = self.cpu_seconds / seconds if self.cpu_seconds is not None and seconds else None
        if mean_cores is not None:
            mean_cores = min(mean_cores, sample.cpu_visible or mean_cores)
        record = Record(
            id=identity.id,
            uid=uid,
            phase="running",
            started_at=to_iso(started_at),
            size=Size(
                cpu=finite(sample.cpu_limit),
                memory_bytes=_whole(finite(sample.memory_limit)),
                pids=_whole(finite(sample.pids_limit)),
                visible_cpus=sample.cpu_visible,
            ),
            usage=Usage(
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
                memory_need_at_most_bytes=self.most_needed if exact else None,
                oom_kills=self.oom_kills,
                exact=exact,
                source=sample.source,
            ),
            findings=found,
        )
        record = named(record, identity)
        return ended(record, ending, started_at + seconds) if ending else record


def named(record: Record, identity: Identity) -> Record:
    return replace(
        record,
        id=identity.id,
        owner=identity.owner,
        workload=identity.workload,
        task=identity.task,
        source=identity.origin,
        labels=identity.labels,
    )


def ended(record: Record, ending: Ending, ended_at: float) -> Record:
    return replace(
        record,
        phase="terminated",
        reason=ending.reason,
        reason_source=ending.source,
        exit_code=ending.exit_code if ending.reason == "Exited" else None,
        message=ending.message,
        ended_at=to_iso(ended_at),
    )


def _larger(one: N | None, other: N | None) -> N | None:
    return other if one is None else one if other is None else max(one, other)


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), 6)


def _whole(value: float | None) -> int | None:
    return None if value is None else int(value)
