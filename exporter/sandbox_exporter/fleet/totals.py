"""Totals by owner and workload, which include the sandboxes that no scrape saw."""

from types import SimpleNamespace

from sandbox_exporter.config import Config
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.model import REASONS, Identity, Record, finite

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
        self.labels: bytes | None = None  # as the renderer prepared them
        self.started = self.oom_kills = self.oom_child_kills = self.allocated_bytes = 0
        self.cpu_usage = self.cpu_throttled = self.allocated_cores = self.last_end = 0.0
        self.ended = SimpleNamespace(**dict.fromkeys(REASONS, 0))
        self.lifetime = Histogram(LIFETIME_BUCKETS)
        self.memory_peak = Histogram(MEMORY_BUCKETS)
        self.peak_over_limit = Histogram(PEAK_RATIO_BUCKETS)
        self.throttled_share = Histogram(THROTTLED_BUCKETS)
        # For each running sandbox, how much of its CPU time, throttling, kills and outlived kills is in the totals.
        self._counted: dict[Sandbox, tuple[float, float, int, int]] = {}

    @property
    def running(self) -> int:
        return len(self._counted)

    def add(self, sandbox: Sandbox) -> None:
        self.started += 1
        self._counted[sandbox] = sandbox.old_news

    def update(self) -> None:
        cores = size = 0.0
        for sandbox in self._counted:
            self._count(sandbox)
            cores += finite(sandbox.life.known.cpu_limit) or 0
            size += finite(sandbox.life.known.memory_limit) or 0
        self.allocated_cores, self.allocated_bytes = round(cores, 6), int(size)

    def end(self, sandbox: Sandbox, record: Record) -> None:
        life = sandbox.life
        if record.reason not in ("OOMKilled", "Lost"):
            life.outlive_kills()
        self._count(sandbox)
        del self._counted[sandbox]
        vars(self.ended)[record.reason or "Lost"] += 1
        self.last_end = sandbox.emptied_at or 0
        span, peak, limit = life.span(), life.memory_peak, record.size.memory_bytes
        self.lifetime.observe(max(self.last_end - life.started, 0))
        self.memory_peak.observe(peak)
        self.peak_over_limit.observe(peak / limit if peak is not None and limit else None)
        self.throttled_share.observe(span.lost_share(span.cpu_throttled))

    def _count(self, sandbox: Sandbox) -> None:
        now, before = sandbox.counts(), self._counted[sandbox]
        if now != before:
            now = self._counted[sandbox] = tuple(map(max, now, before))  # type: ignore[assignment]
            self.cpu_usage += now[0] - before[0]
            self.cpu_throttled += now[1] - before[1]
            self.oom_kills += now[2] - before[2]
            self.oom_child_kills += now[3] - before[3]


class Totals:
    def __init__(self, config: Config) -> None:
        self.workloads: dict[tuple[str, str], WorkloadTotals] = {}
        self._config = config
        self._named = 0
        self._next_sweep = 0.0

    def of(self, identity: Identity, now: float) -> WorkloadTotals:
        key, cap = (identity.owner, identity.workload), self._config.caps.workloads
        if key not in self.workloads:
            if self._named >= cap and now >= self._next_sweep:
                self._drop_stale(now)
            if self._named >= cap:
                # An owner with a quota keeps its name, so that its sums stay right.
                return self._get(identity.owner if identity.owner in self._config.quotas else OTHER, OTHER)
            self._named += 1
        return self._get(*key)

    def unattributed(self) -> WorkloadTotals:
        return self._get(UNATTRIBUTED, UNATTRIBUTED)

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
