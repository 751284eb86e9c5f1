"""One workload's numbers on this node. Each public attribute is a row of the table of metrics."""

import math
from bisect import bisect_left
from collections import Counter
from itertools import accumulate
from operator import lt
from types import SimpleNamespace
from typing import NamedTuple, get_args

from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.model import CAUSES, REASONS, UNLIMITED, KillCause, Record, Sample
from sandbox_exporter.model.events import Tally

# Upper bounds of the histograms' buckets.
LIFETIME_BUCKETS = (1, 5, 15, 60, 300, 900, 3600, 14400)
MEMORY_BUCKETS = tuple(1 << power for power in range(24, 37))
PEAK_RATIO_BUCKETS = (0.1, 0.25, 0.5, 0.75, 0.9, 0.99)
THROTTLED_BUCKETS = (0.01, 0.05, 0.1, 0.3, 0.5, 0.75)

KILL_CAUSES = get_args(KillCause)
_KILL_KEPT_SECONDS = 3600  # the rules make up for this long a gap in the scrapes, if the counts are still there
_HIGHEST_KEPT_SECONDS = 300
_NO_LIMIT = (None, UNLIMITED)


class Key(NamedTuple):
    owner: str
    workload: str
    namespace: str | None = None


class Histogram:
    def __init__(self, bounds: tuple[float, ...]) -> None:
        self._bounds = bounds
        self._counts = [0] * (len(bounds) + 1)
        self.sum = 0.0

    def observe(self, value: float | None) -> None:
        if value is not None:
            self.sum += value
            self._counts[bisect_left(self._bounds, value)] += 1

    @property
    def cumulative(self) -> list[int]:
        return list(accumulate(self._counts))

    @property
    def filled(self) -> dict[str, int]:
        """The count in each bucket alone, by its upper bound, without the empty ones."""
        return {str(bound): count for bound, count in zip((*self._bounds, "+Inf"), self._counts, strict=True) if count}


class RecentHighest:
    """The highest value of the last five to ten minutes."""

    def __init__(self) -> None:
        self.value: int | None = None
        self._in_this_period: int | None = None
        self._period = 0

    def observe(self, value: float | None, now: float) -> None:
        if (period := int(now // _HIGHEST_KEPT_SECONDS)) > self._period:
            self.value = self._in_this_period if period == self._period + 1 else None
            self._in_this_period, self._period = None, period
        if value and value != UNLIMITED:
            self._in_this_period = max(self._in_this_period or 0, int(value))
            self.value = max(self.value or 0, int(value))


class Levels:
    """Sums over the sandboxes that are running, made anew for each scrape."""

    def __init__(self) -> None:
        self.allocated_cores = 0.0
        self.allocated_bytes = 0
        self.cpu_capacity: float | None = None
        self.memory_capacity: int | None = None
        self.memory_held: int | None = None
        self.unread: int | None = None
        self.unlimited: Counter[str] = Counter()
        self.findings: Counter[str] = Counter()

    def add_reading(self, sample: Sample) -> None:
        cores, room, held = sample.cpu_capacity, sample.memory_capacity, sample.memory_unreclaimable
        high = sample.memory_high
        if cores is not None:
            self.cpu_capacity = (self.cpu_capacity or 0) + cores
        if room is not None and held is not None:
            self.memory_capacity = (self.memory_capacity or 0) + int(high if high and high < room else room)
            self.memory_held = (self.memory_held or 0) + held
        if cores is None or room is None or held is None or sample.cpu_usage is None:
            self.unread = (self.unread or 0) + 1
        if sample.cpu_limit in _NO_LIMIT:
            self.unlimited["cpu"] += 1
        if sample.memory_limit in _NO_LIMIT:
            self.unlimited["memory"] += 1


class Workload:
    def __init__(self, generation: int, now: float, *, lists_every_reason: bool) -> None:
        self.generation = generation or None
        self.started = self.running = self.helpers = self.oom_kills = self.oom_child_kills = 0
        self.cpu_usage = self.cpu_throttled = self.memory_stalled = 0.0
        self.requested_core_seconds: float | None = None
        self.requested_byte_seconds: float | None = None
        self.used_byte_seconds: float | None = None
        # A count that is None has no series.
        self.ended = SimpleNamespace(**dict.fromkeys(REASONS, 0 if lists_every_reason else None) | {"OOMKilled": 0})
        self.ended_by_cause = SimpleNamespace(**dict.fromkeys(CAUSES))
        self.kills_by_cause = SimpleNamespace(**dict.fromkeys(KILL_CAUSES))
        self.need_unknown: int | None = None
        self.lifetime = Histogram(LIFETIME_BUCKETS)
        self.memory_peak = Histogram(MEMORY_BUCKETS)
        self.peak_over_limit = Histogram(PEAK_RATIO_BUCKETS)
        self.throttled_share = Histogram(THROTTLED_BUCKETS)
        self.memory_need, self.memory_limit, self.memory_request = RecentHighest(), RecentHighest(), RecentHighest()
        self.levels = Levels()
        self.last_kill_time: dict[tuple[str | None, str | None], float] = {}  # one at most, by its cause and process
        self.last_kill_peak: int | None = None
        self.last_kill_limit: int | None = None
        self.last_active = now
        self._killed_at = -math.inf

    def add_use(self, sandbox: Sandbox, counted: Tally, now: Tally) -> Tally:
        """Adds what a sandbox has used beyond what is `counted`, and gives what is counted then."""
        if now == counted:
            return counted
        if any(map(lt, now, counted)):  # a total cannot be taken back
            now = Tally._make(map(max, now, counted))
        self.cpu_usage += now.cpu_seconds - counted.cpu_seconds
        self.cpu_throttled += now.throttled_seconds - counted.throttled_seconds
        self.memory_stalled += now.stalled_seconds - counted.stalled_seconds
        self.oom_child_kills += now.outlived_kills - counted.outlived_kills
        if new := now.kills - counted.kills:
            self.oom_kills += new
            for kill in reversed(sandbox.kills):
                _raise(self.kills_by_cause, kill.cause, min(kill.count, new))
                new -= min(kill.count, new)
        return now

    def add_end(self, sandbox: Sandbox, record: Record, now: float) -> None:
        self.running -= 1
        _raise(self.ended, record.reason, 1)
        _raise(self.ended_by_cause, record.cause, 1)
        usage, limit = record.usage, record.size.memory_bytes
        peak, ran, throttled = usage.memory_peak_bytes, usage.cpu_seconds, usage.cpu_throttled_seconds
        self.lifetime.observe(max((sandbox.emptied or 0) - sandbox.life.started, 0))
        self.memory_peak.observe(peak)
        self.peak_over_limit.observe(peak / limit if peak is not None and limit else None)
        self.throttled_share.observe(
            None if ran is None or throttled is None else throttled and throttled / (ran + throttled)
        )
        self.memory_limit.observe(limit, now)
        self.memory_request.observe(record.size.memory_request_bytes, now)
        self.memory_need.observe(usage.memory_need_at_most_bytes, now)
        if usage.memory_need_at_most_bytes is None:
            self.need_unknown = (self.need_unknown or 0) + 1

    def add_helper_end(self, record: Record, counted: Tally) -> None:
        """Its pod has outlived it, so what killed it counts as a child's kill, and is announced as one."""
        self.helpers -= 1
        if record.reason == "OOMKilled":
            self.oom_child_kills += max(counted.kills - counted.outlived_kills, 1)

    def note_kill(self, sandbox: Sandbox, record: Record) -> None:
        is_fatal = record.reason == "OOMKilled"
        at = (sandbox.emptied or 0) if is_fatal else sandbox.kills[-1].at
        if at >= self._killed_at:
            kill = record.kills[-1] if record.kills and not (is_fatal and record.kills[-1].outlived) else None
            cause = record.cause if is_fatal else kill.cause if kill else None
            process = kill.process.name if kill and kill.process else None
            self._killed_at = at
            self.last_kill_time = {(cause, process): round(sandbox.started_at + at - sandbox.life.started, 3)}
            self.last_kill_peak, self.last_kill_limit = record.usage.memory_peak_bytes, record.size.memory_bytes

    def age(self, now: float) -> None:
        for highest in (self.memory_need, self.memory_limit, self.memory_request):
            highest.observe(None, now)
        if now - self._killed_at > _KILL_KEPT_SECONDS:
            self.last_kill_time, self.last_kill_peak, self.last_kill_limit = {}, None, None

    def is_idle(self, now: float, seconds: float) -> bool:
        return not (self.running or self.helpers or self.last_kill_time) and now - self.last_active >= seconds


def _raise(counters: SimpleNamespace, name: str | None, count: int) -> None:
    if name and count:
        setattr(counters, name, (getattr(counters, name) or 0) + count)
