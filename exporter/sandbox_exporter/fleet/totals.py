"""Totals by owner and workload, which include the sandboxes that no scrape saw."""

from sandbox_exporter.config import Config
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.fleet.workload import Key, Levels, Workload
from sandbox_exporter.model import UNLIMITED, Identity, Record
from sandbox_exporter.model.events import Tally

OTHER = "_other"
UNATTRIBUTED = "_unattributed"


class _Share:
    """How much of one running sandbox is in its workload's totals."""

    __slots__ = ("bytes_now", "cores_until", "counted", "is_helper", "memory_until", "used_until", "workload")

    def __init__(self, workload: Workload, counted: Tally, since: float, *, is_helper: bool) -> None:
        self.workload = workload
        self.counted = counted
        self.is_helper = is_helper
        self.cores_until = self.memory_until = self.used_until = since
        self.bytes_now: int | None = None

    def add_memory(self, until: float) -> None:
        if self.bytes_now is not None and until > self.used_until:
            workload = self.workload
            workload.used_byte_seconds = (workload.used_byte_seconds or 0) + self.bytes_now * (until - self.used_until)
            self.used_until = until

    def add_requests(self, identity: Identity, until: float) -> None:
        """A request that is learnt late still counts from the start."""
        workload, cores, memory = self.workload, identity.cpu_request, identity.memory_request_bytes
        if cores is not None and until > self.cores_until:
            workload.requested_core_seconds = (workload.requested_core_seconds or 0) + cores * (
                until - self.cores_until
            )
            self.cores_until = until
        if memory is not None and until > self.memory_until:
            seconds, self.memory_until = until - self.memory_until, until
            workload.requested_byte_seconds = (workload.requested_byte_seconds or 0) + memory * seconds


class Totals:
    def __init__(self, config: Config) -> None:
        self.workloads: dict[Key, Workload] = {}
        self._config = config
        self._running: dict[Sandbox, _Share] = {}
        self._named = 0
        self._generation = 0
        self._next_sweep = 0.0

    def add(self, sandbox: Sandbox, identity: Identity, baseline: Tally, now: float) -> None:
        workload, is_helper = self._of(identity, now), identity.origin.helper
        if is_helper:
            workload.helpers += 1
        else:
            workload.started += 1
            workload.running += 1
        since = sandbox.latest.at if sandbox.is_baseline or sandbox.is_resumed else sandbox.life.started
        share = self._running[sandbox] = _Share(workload, baseline, since, is_helper=is_helper)
        share.bytes_now = sandbox.latest.memory_working_set

    def count_reading(self, sandbox: Sandbox) -> None:
        """A reading stands for the time before it. One from after the end would show only what was left behind."""
        sample = sandbox.latest
        if sample.populated != 0 and sandbox.emptied is None and (share := self._running.get(sandbox)):
            share.bytes_now = sample.memory_working_set
            share.add_memory(sample.at)

    def count(self, sandbox: Sandbox, tally: Tally, now: float) -> None:
        share, identity = self._running[sandbox], sandbox.identity
        share.counted = share.workload.add_use(sandbox, share.counted, tally)
        if identity and (identity.cpu_request or identity.memory_request_bytes):
            share.add_requests(identity, now if sandbox.emptied is None else sandbox.emptied)

    def counted(self, sandbox: Sandbox) -> Tally:
        return self._running[sandbox].counted

    def note_kill(self, sandbox: Sandbox) -> None:
        self._running[sandbox].workload.note_kill(sandbox, sandbox.record())

    def end(self, sandbox: Sandbox, record: Record, now: float) -> None:
        if sandbox.kills or record.reason == "OOMKilled":
            self.note_kill(sandbox)
        share = self._running.pop(sandbox)
        share.add_memory(sandbox.emptied or 0)
        share.workload.last_active = now
        if share.is_helper:
            share.workload.add_helper_end(record, share.counted)
        else:
            share.workload.add_end(sandbox, record, now)

    def add_unattributed(self, cpu_seconds: float, kills: int, now: float) -> None:
        workload = self._get(Key(UNATTRIBUTED, UNATTRIBUTED), now)
        workload.oom_kills += kills
        workload.cpu_usage += cpu_seconds

    def add_up_levels(self, now: float) -> None:
        """A limit that several sandboxes share counts once. A helper adds only its limits and its findings."""
        self._drop_idle(now)
        for workload in self.workloads.values():
            workload.levels = Levels()
        cpu_owners: set[int] = set()
        memory_owners: set[int] = set()
        for sandbox, share in self._running.items():
            sample, levels = sandbox.life.known, share.workload.levels
            cores, room = sample.cpu_limit, sample.memory_limit
            if cores and cores != UNLIMITED and sample.cpu_limit_owner not in cpu_owners:
                levels.allocated_cores += cores
            if room and room != UNLIMITED and sample.memory_limit_owner not in memory_owners:
                levels.allocated_bytes += int(room)
            if sample.cpu_limit_owner:
                cpu_owners.add(sample.cpu_limit_owner)
            if sample.memory_limit_owner:
                memory_owners.add(sample.memory_limit_owner)
            if sandbox.emptied is None:
                if sandbox.warnings:
                    levels.findings.update(sandbox.warnings - {"idle"} if share.is_helper else sandbox.warnings)
                if not share.is_helper:
                    levels.add_reading(sample)
        for workload in self.workloads.values():
            workload.levels.allocated_cores = round(workload.levels.allocated_cores, 6)

    def over_cap(self, now: float) -> int:
        """Sandboxes running under the catch-all name; at least 1 where one has lately ended there."""
        others = [each for key, each in self.workloads.items() if key.workload == OTHER]
        return sum(each.running or int(now - each.last_active < self._config.caps.linger) for each in others)

    def _of(self, identity: Identity, now: float) -> Workload:
        key, cap = Key(identity.owner, identity.workload, identity.origin.namespace), self._config.caps.workloads
        if key not in self.workloads:
            if self._named >= cap and now >= self._next_sweep:
                self._drop_idle(now)
            if self._named >= cap:
                # An owner with a quota keeps its name, so that its sums stay right.
                return self._get(Key(identity.owner if identity.owner in self._config.quotas else OTHER, OTHER), now)
            self._named += 1
        return self._get(key, now)

    def _get(self, key: Key, now: float) -> Workload:
        if key not in self.workloads:
            in_full = self._config.series.per_sandbox == "all"
            self.workloads[key] = Workload(self._generation, now, lists_every_reason=in_full)
        return self.workloads[key]

    def _drop_idle(self, now: float) -> None:
        """One that comes back counts from 0 again, and its new generation tells the rules so."""
        self._next_sweep = now + 60
        for key, workload in list(self.workloads.items()):
            workload.age(now)
            if key.workload not in (OTHER, UNATTRIBUTED) and workload.is_idle(now, self._config.series.idle_workload):
                del self.workloads[key]
                self._named -= 1
                self._generation += 1
