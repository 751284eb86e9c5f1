"""One run in a watched cgroup, from the first sight of it to the last that its cgroup can tell."""

import heapq
import math
from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from sandbox_exporter.analysis import kills
from sandbox_exporter.analysis.verdict import EXPORTER_WAS_DOWN
from sandbox_exporter.clock import Clock
from sandbox_exporter.fleet.fleet import Fleet
from sandbox_exporter.follower import Follower
from sandbox_exporter.health import Health
from sandbox_exporter.inspector import Inspection, Inspector
from sandbox_exporter.model import Identity, KillCause, Neighbour, Sample
from sandbox_exporter.model.events import Appeared, Emptied, Ended
from sandbox_exporter.model.identity import new_uid
from sandbox_exporter.model.sample import is_near_limit, room_left
from sandbox_exporter.sources.networks import Networks
from sandbox_exporter.watch.layouts import Candidate
from sandbox_exporter.watch.notifier import Notifier
from sandbox_exporter.watch.restart import EarlierRun, Notes
from sandbox_exporter.watch.sampler import Sampler

_NEIGHBOURS_NAMED = 3
_NEIGHBOURS_READ = 200  # the largest at their last readings, and as many of the newest


class RunListener(Protocol):
    def began(self, run: "WatchedRun") -> None: ...
    def ended(self, run: "WatchedRun") -> None: ...


class WatchContext:
    """What all the watchers of one exporter share."""

    listener: RunListener

    def __init__(
        self,
        fleet: Fleet,
        notifier: Notifier,
        sampler: Sampler,
        notes: Notes,
        health: Health,
        clock: Clock,
        *,
        boot_id: str,
        inspection: Inspection,
    ) -> None:
        self.fleet = fleet
        self.notifier = notifier
        self.sampler = sampler
        self.notes = notes
        self.health = health
        self.clock = clock
        self.boot_id = boot_id
        self.inspection = inspection
        self.networks = Networks(inspection.files.proc)
        self.vanished: list[tuple[EarlierRun, Candidate | None]] = []  # found to have gone while the exporter starts


class WatchedRun(Follower):
    __slots__ = (
        "_context",
        "_memory_before",
        "candidate",
        "created_at",
        "emptied",
        "ended_at",
        "first_seen",
        "is_baseline",
        "is_readable",
        "known_as",
        "split",
    )

    def __init__(
        self,
        context: WatchContext,
        event: Appeared,
        candidate: Candidate | None,
        *,
        created_at: float,
        known_as: Identity | None = None,
        inspector: Inspector | None = None,
    ) -> None:
        self.candidate = candidate
        self.known_as = event.resumed.record.identity if event.resumed else known_as  # before any runtime has spoken
        self.is_baseline = event.is_baseline
        self.is_readable = True
        self.created_at = created_at  # its cgroup's, in Unix time; late if the exporter was
        self.first_seen = context.clock.monotonic()
        self.emptied: float | None = None
        self.ended_at: float | None = None
        self.split: Callable[[], bool] | None = (
            None  # ends this run and begins another in its cgroup, unless it has emptied
        )
        self._context = context
        held = event.first.memory_unreclaimable or 0
        self._memory_before = event.first.at, held, held  # when, how much, and the most so far
        super().__init__(context.fleet, event, inspector)

    @classmethod
    def unread(cls, context: WatchContext, key: str, candidate: Candidate | None, started: float) -> "WatchedRun":
        """One whose cgroup had gone before we could read it."""
        first, started_at = Sample(context.clock.monotonic(), "cgroup2"), context.clock.wall_at(started)
        event = Appeared(uid=new_uid(), first=first, started=started, started_at=started_at, cgroup_key=key)
        run = cls(context, event, candidate, created_at=started_at - 0.01)
        context.listener.began(run)
        return run

    @classmethod
    def end_vanished(
        cls, context: WatchContext, earlier: EarlierRun, candidate: Candidate | None, *, suspected: bool
    ) -> None:
        event = earlier.appeared(None, context.clock)
        run = cls(context, event, candidate, created_at=event.started_at)
        run.is_readable = False
        run.note_emptied(max(event.first.at, context.clock.monotonic_at(context.notes.last_seen or 0)))
        context.listener.began(run)
        run.end(exact=False, time_is_known=False, suspected=suspected, unseen=EXPORTER_WAS_DOWN)

    @property
    def is_sandbox(self) -> bool:
        return bool((sandbox := self.fleet.get(self.uid)) and sandbox.identity)

    def seconds_of_memory_left(self) -> float:
        """At the rate since this was last asked. Far from its limit, only growth to a new high counts."""
        sample, held = self.latest, self.latest.memory_unreclaimable or 0
        at, earlier, most = self._memory_before
        self._memory_before = sample.at, held, held if held > most else most
        if held <= earlier or (held <= most and not is_near_limit(sample)):
            return math.inf
        return room_left(sample) / (held - earlier) * (sample.at - at)

    def note_emptied(self, time: float | None) -> None:
        self.emptied = time
        self.fleet.apply(Emptied(self.uid, time))

    def add_recovered_kills(self, count: int, cause: KillCause | None) -> None:
        """Kills after its last reading, which its parent has counted."""
        so_far = kills.total(self.kills) + count
        sample = replace(
            self.latest, at=self.emptied or self.latest.at, oom_kills=so_far, kill_cause=cause, own_group_kills=0
        )
        seen = kills.with_new_kills(self.kills, sample, None)
        if self.inspector and seen is not self.kills and not self.awaits_survival:
            seen = (
                *seen[:-1],
                self.inspector.with_logged_victim(self.inspector.with_victim(seen[-1], self.latest, sample), sample),
            )
        self.kills = seen

    def end(
        self,
        *,
        exact: bool,
        time_is_known: bool = True,
        suspected: bool = False,
        unseen: str | None = None,
        recovered_cpu_seconds: float = 0,
    ) -> None:
        context = self._context
        time = context.clock.monotonic() if self.emptied is None else self.emptied
        self.emptied, self.ended_at, self.split = time, context.clock.wall_at(time), None
        if self.latest.cpu_usage is None and self.latest.memory_usage is None and not (exact or recovered_cpu_seconds):
            unseen = unseen or "Its cgroup was removed before it could be read."
        context.sampler.remove(self.uid)
        event = Ended(
            uid=self.uid,
            time=time,
            ended_at=self.ended_at,
            last=self.latest,
            kills=self.kills,
            exact=exact,
            time_is_known=time_is_known,
            recovered_cpu_seconds=recovered_cpu_seconds,
            suspected=suspected,
            unseen=unseen,
        )
        self.fleet.apply(event)
        context.listener.ended(self)

    def neighbours(self) -> tuple[Neighbour, ...]:
        """The one that filled the host has grown since its last reading, so the likeliest are read again."""
        others = [each for each in self.fleet.live.values() if each.uid != self.uid and each.emptied is None]
        likely = {
            *heapq.nlargest(_NEIGHBOURS_READ, others, key=lambda each: each.latest.memory_usage or 0),
            *others[-_NEIGHBOURS_READ:],
        }
        sizes = [
            Neighbour(each.identity.id, each.identity.owner, size)
            for each in likely
            if each.identity
            and (size := self._context.sampler.memory_now(each.uid) or each.latest.memory_unreclaimable)
        ]
        return tuple(heapq.nlargest(_NEIGHBOURS_NAMED, sizes, key=lambda each: each.memory_bytes))
