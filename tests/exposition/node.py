"""A fleet that is fed made-up events on a made-up clock, and the page that a scrape of it would give."""

import asyncio
from types import SimpleNamespace

import msgspec
from msgspec.structs import replace

from sandbox_exporter.config import Config
from sandbox_exporter.exposition.render import Exposition
from sandbox_exporter.fleet.fleet import Fleet
from sandbox_exporter.health import Health
from sandbox_exporter.model import UNLIMITED, Identity, Sample, events
from sandbox_exporter.model.evidence import KillSeen, Statement
from sandbox_exporter.sources.machine import Host
from tests.support.tree import MIB

HOST = Host(8, 0, 16384 * MIB, 8192 * MIB, None, None, None, None)
_COUNTERS = """cpu_usage cpu_periods cpu_throttled_periods cpu_throttled memory_refaults memory_reclaimed
memory_high_events memory_max_events memory_oom_events oom_kills oom_group_kills cpu_waiting cpu_stalled memory_waiting
memory_stalled io_waiting io_stalled pids_refused io_read io_written memory_swap memory_swap_peak memory_shared frozen
memory_file memory_active_file memory_inactive_file"""


def holding(mib, limit=1000):
    """The fields of a sandbox that holds this much, under a limit in MiB or none."""
    fields = dict.fromkeys(("usage", "peak", "anon", "unreclaimable", "working_set"), mib * MIB)
    fields |= {"limit": limit * MIB if limit else UNLIMITED, "capacity": limit * MIB if limit else HOST.memory_size}
    fields["headroom"] = fields["limit"] - mib * MIB
    return {f"memory_{name}": value for name, value in fields.items()}


FIRST = Sample(
    0,
    "cgroup2",
    **dict.fromkeys(_COUNTERS.split(), 0),
    **holding(100),
    populated=1,
    cpu_limit=1,
    cpu_capacity=1,
    cpu_visible=8,
    memory_high=UNLIMITED,
    pids=5,
    pids_limit=100,
)


class Node:
    """Its wall clock reads the same as its monotonic one, from 0."""

    def __init__(self, config=None, *, epoch=0):
        self.now, self.epoch, self.host = 0, epoch, HOST
        config = config or Config()
        self.fleet = Fleet(config, "node-1")
        self._running = {}
        node = SimpleNamespace(fleet=self.fleet, is_sidecar=False, refresh_all=self._refresh)
        machine = SimpleNamespace(host=lambda: self.host)
        self._exposition = Exposition(node, config.quotas, machine, Health(epoch))

    def start(self, name, *, rates=None, levels=None, **identity):
        """`rates` is what each counter gains in a second, and `levels` replaces fields of the first reading."""
        first = replace(FIRST, at=self.now, **levels or {})
        self._running[name] = first, {"cpu_usage": 0.5} | (rates or {})
        self.fleet.apply(events.Appeared(uid=name, first=first, started=self.now, started_at=self.epoch + self.now))
        identity = {"owner": "ml", "workload": "swe"} | identity
        self.fleet.apply(events.Named(name, self.now, Identity(id=name, **identity)))

    def run(self, seconds, step=1):
        for _ in range(round(seconds / step)):
            self.now += step
            for name in self._running:
                self.fleet.sample(name, self._reading(name))
                self.fleet.close_second(name, self.now)
            self.fleet.tick(self.now)

    def kill_child(self, name, cause="memory_limit"):
        self.fleet.apply(events.KillsSeen(name, (KillSeen(at=self.now, count=1, total=1, cause=cause, outlived=True),)))

    def end(self, name, *, killed_by=None, said=None, exact=True, **levels):
        last, kills = replace(self._reading(name), **levels), self.fleet.get(name).kills
        del self._running[name]
        if killed_by == "memory_daemon":
            last = replace(last, daemon_kills=1)
        elif killed_by:
            last = replace(last, oom_kills=1)
            kills = (KillSeen(at=self.now, count=1, total=1, whole_sandbox=True, cause=killed_by),)
        said = said or Statement(exit_code=137 if killed_by else 0)
        ended_at = self.epoch + self.now
        self.fleet.apply(events.Ended(uid=name, time=self.now, ended_at=ended_at, last=last, kills=kills, exact=exact))
        self.fleet.apply(events.RuntimeSaid(name, self.now, said, True))
        self.fleet.apply(events.Closed(name))

    def scrape(self):
        """Each series as it is written on the page, with its value."""
        page = b"".join(asyncio.run(self._exposition.page()).parts(openmetrics=False)).decode()
        rows = (line.rpartition(" ") for line in page.splitlines() if not line.startswith("#"))
        return {series: float(value) for series, _, value in rows}

    def total(self, name, *parts):
        """The sum of a metric's series that have these texts in their labels; None if there are none."""
        found = [
            value
            for series, value in self.scrape().items()
            if series.partition("{")[0] == name and all(part in series for part in parts)
        ]
        return sum(found) if found else None

    def _reading(self, name):
        first, rates = self._running[name]
        grown = {field: (getattr(first, field) or 0) + rate * (self.now - first.at) for field, rate in rates.items()}
        whole = {field: round(value) for field, value in grown.items() if field in _WHOLE}
        return replace(first, at=self.now, **grown | whole)

    async def _refresh(self):
        self.fleet.update_totals(self.now)


_WHOLE = {field.name for field in msgspec.structs.fields(Sample) if field.type == int | None}
