"""A fleet with one sandbox, fed made-up readings on a made-up clock."""

from msgspec.structs import replace

from sandbox_exporter.config import Config
from sandbox_exporter.fleet.fleet import Fleet
from sandbox_exporter.follower import Follower
from sandbox_exporter.model import Identity, Sample
from sandbox_exporter.model.events import Appeared, Ended, Named, RuntimeSaid
from sandbox_exporter.units import MIB

LIMIT = 1000 * MIB


class Driver:
    """The sandbox has 2 CPUs and a limit of 1,000 MiB."""

    def __init__(self, config=None):
        self.now, self.wall_offset, self.changes = 1000.0, 1.8e9, []
        limits = {"cpu_capacity": 2, "memory_capacity": LIMIT, "memory_limit": LIMIT, "populated": 1}
        use = {"cpu_usage": 0.0, "memory_usage": MIB, "memory_unreclaimable": MIB, "oom_kills": 0}
        first = Sample(self.now, "cgroup2", **limits, **use)
        self.fleet = Fleet(config or Config(), "node")
        self.fleet.subscribe(self.changes.append)
        appeared = Appeared(uid="a", first=first, started=self.now, started_at=self.now + self.wall_offset)
        self.follower = Follower(self.fleet, appeared)
        self.fleet.apply(Named("a", self.now, Identity(id="a")))
        self.sandbox = self.fleet.live["a"]

    def run(self, ticks, *, cores=0, seconds=1, held=None, **values):
        """`held` is its unreclaimable memory in MiB."""
        if held is not None:
            values = {"memory_usage": int(held * MIB), "memory_unreclaimable": int(held * MIB)} | values
        for _ in range(ticks):
            self.now += seconds
            if cores or values:
                latest = self.follower.latest
                self.follower.observe(
                    replace(latest, at=self.now, cpu_usage=latest.cpu_usage + cores * seconds, **values)
                )
            self.fleet.close_second("a", self.now)

    def end(self, statement=None):
        self.fleet.apply(Ended(uid="a", time=self.now, ended_at=self.now + self.wall_offset, kills=self.follower.kills))
        self.fleet.apply(RuntimeSaid("a", self.now, statement, is_last=True))
        return self.sandbox.record()

    def findings(self):
        return {finding.id: finding for finding in self.sandbox.findings()}

    def announced(self):
        """The findings that each `finding` change had."""
        return [[each.id for each in change.record.findings] for change in self.changes if change.kind == "finding"]
