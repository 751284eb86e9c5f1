"""Totals by owner and workload, which include the sandboxes that no scrape saw."""

from types import SimpleNamespace
from typing import get_args

from sandbox_exporter.config import Config
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.model import CAUSES, REASONS, Identity, KillCause, Record, finite
from sandbox_exporter.model.events import Tally

KILL_CAUSES = get_args(KillCause)
OTHER = "_other"
UNATTRIBUTED = "_unattributed"
_STALE_SECONDS = 3600  # a workload idle this long gives way to a new one at the cap

# Upper bounds of the histograms' buckets.
LIFETIME_BUCKETS = (1, 5, 15, 60, 300, 900, 3600, 14400)
MEMORY_BUCKETS = tuple(1 << power for power in range(24, 37))
PEAK_RATIO_BUCKETS = (0.1, 0.25, 0.5, 0.75, 0.9, 0.99)
THROTTLED_BUCKETS = (0.01, 0.05, 0.1, 0.3, 0.5, 0.75)


class Histogram:
    def __init__(self, bounds: tuple[float, ...]) -> None:
        self._bounds = bounds
        self.cumulative = [0] * (len(bounds) + 1)
        self.sum = 0.0

    def observe(self, value: float | None) -> None:
        if value is not None:
            self.sum += value
            for index, bound in enumerate((*self._bounds, value)):
                self.cumulative[index] += value <= bound


class WorkloadTotals:
    def __init__(self, owner: str, workload: str) -> None:
        self.owner = owner
        self.workload = workload
        self.started = self.running = self.oom_kills = self.oom_child_kills = self.allocated_bytes = 0
        self.cpu_usage = self.cpu_throttled = self.memory_stalled = self.allocated_cores = self.last_end = 0.0
        self.ended = SimpleNamespace(**dict.fromkeys(REASONS, 0))
        # A cause has no series until it has occurred.
        self.ended_by_cause = SimpleNamespace(**dict.fromkeys(CAUSES))
        self.kills_by_cause = SimpleNamespace(**dict.fromkeys(KILL_CAUSES))
        self.lifetime = Histogram(LIFETIME_BUCKETS)
        self.memory_peak = Histogram(MEMORY_BUCKETS)
        self.peak_over_limit = Histogram(PEAK_RATIO_BUCKETS)
        self.throttled_share = Histogram(THROTTLED_BUCKETS)

    def add_use(self, sandbox: Sandbox, counted: Tally, now: Tally) -> Tally:
        """Adds what a sandbox has used beyond what is `counted`, and gives what is counted then."""
        if now == counted:
            return counted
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

    def add_end(self, sandbox: Sandbox, record: Record) -> None:
        self.running -= 1
        _raise(self.ended, record.reason, 1)
        _raise(self.ended_by_cause, record.cause, 1)
        self.last_end = sandbox.emptied or 0
        life, usage, limit = sandbox.life, record.usage, record.size.memory_bytes
        peak, ran, throttled = usage.memory_peak_bytes, usage.cpu_seconds, usage.cpu_throttled_seconds
        self.lifetime.observe(max(self.last_end - life.started, 0))
        self.memory_peak.observe(peak)
        self.peak_over_limit.observe(peak / limit if peak is not None and limit else None)
        self.throttled_share.observe(
            None if ran is None or throttled is None else throttled and throttled / (ran + throttled)
        )


def _raise(counters: SimpleNamespace, name: str | None, count: int) -> None:
    if name and count:
        setattr(counters, name, (getattr(counters, name) or 0) + count)


class Totals:
    def __init__(self, config: Config) -> None:
        self.workloads: dict[tuple[str, str], WorkloadTotals] = {}
        self._config = config
        self._running: dict[Sandbox, tuple[WorkloadTotals, Tally]] = {}  # with how much of each is in its totals
        self._named = 0
        self._next_sweep = 0.0

    def add(self, sandbox: Sandbox, identity: Identity, baseline: Tally, now: float) -> None:
        totals = self._of(identity, now)
        totals.started += 1
        totals.running += 1
        self._running[sandbox] = totals, baseline

    def count(self, sandbox: Sandbox, tally: Tally) -> None:
        totals, counted = self._running[sandbox]
        self._running[sandbox] = totals, totals.add_use(sandbox, counted, tally)

    def counted(self, sandbox: Sandbox) -> Tally:
        return self._running[sandbox][1]

    def end(self, sandbox: Sandbox, record: Record) -> None:
        self._running.pop(sandbox)[0].add_end(sandbox, record)

    def add_unattributed(self, cpu_seconds: float, kills: int) -> None:
        totals = self._get(UNATTRIBUTED, UNATTRIBUTED)
        totals.oom_kills += kills
        totals.cpu_usage += cpu_seconds

    def add_up_limits(self) -> None:
        """A limit that several sandboxes share counts once."""
        for totals in self.workloads.values():
            totals.allocated_cores, totals.allocated_bytes = 0.0, 0
        cpu_owners: set[int] = set()
        memory_owners: set[int] = set()
        for sandbox, (totals, _) in self._running.items():
            sample = sandbox.life.known
            if sample.cpu_limit_owner not in cpu_owners:
                totals.allocated_cores += finite(sample.cpu_limit) or 0
            if sample.memory_limit_owner not in memory_owners:
                totals.allocated_bytes += int(finite(sample.memory_limit) or 0)
            if sample.cpu_limit_owner:
                cpu_owners.add(sample.cpu_limit_owner)
            if sample.memory_limit_owner:
                memory_owners.add(sample.memory_limit_owner)
        for totals in self.workloads.values():
            totals.allocated_cores = round(totals.allocated_cores, 6)

    def _of(self, identity: Identity, now: float) -> WorkloadTotals:
        key, cap = (identity.owner, identity.workload), self._config.caps.workloads
        if key not in self.workloads:
            if self._named >= cap and now >= self._next_sweep:
                self._drop_stale(now)
            if self._named >= cap:
                # An owner with a quota keeps its name, so that its sums stay right.
                return self._get(identity.owner if identity.owner in self._config.quotas else OTHER, OTHER)
            self._named += 1
        return self._get(*key)

    def over_cap(self, now: float) -> int:
        """Sandboxes running under the catch-all name; at least 1 where one has lately ended there."""
        others = [each for each in self.workloads.values() if each.workload == OTHER]
        return sum(each.running or int(now - each.last_end < self._config.caps.linger) for each in others)

    def _get(self, owner: str, workload: str) -> WorkloadTotals:
        if (owner, workload) not in self.workloads:
            self.workloads[owner, workload] = WorkloadTotals(owner, workload)
        return self.workloads[owner, workload]

    def _drop_stale(self, now: float) -> None:
        self._next_sweep = now + 60
        for key, totals in list(self.workloads.items()):
            idle = not totals.running and now - totals.last_end > _STALE_SECONDS
            if idle and totals.workload not in (OTHER, UNATTRIBUTED):
                del self.workloads[key]
                self._named -= 1
