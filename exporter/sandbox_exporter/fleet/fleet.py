"""The one owner of every sandbox's state. It takes events, and tells its subscribers what has changed."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec.structs import replace

from sandbox_exporter.analysis import kills
from sandbox_exporter.config import Config
from sandbox_exporter.fleet import steps
from sandbox_exporter.fleet.nesting import Nesting
from sandbox_exporter.fleet.sandbox import Phase, Sandbox
from sandbox_exporter.fleet.series_registry import SeriesRegistry, is_suffixed
from sandbox_exporter.fleet.totals import Totals
from sandbox_exporter.model import Identity, Record, Sample, events
from sandbox_exporter.model.events import Event, RunEvent, Tally

Kind = Literal["started", "oom_kill", "finding", "ended", "changed", "deleted"]
_LEAST_UNATTRIBUTED_SECONDS = 0.001


class Change(NamedTuple):
    kind: Kind
    sandbox: Sandbox
    record: Record
    counted: Tally | None = None  # what the totals hold of it, while it runs
    is_last: bool = False  # the exporter is stopping


class Fleet:
    def __init__(self, config: Config, node: str) -> None:
        self.live: dict[str, Sandbox] = {}  # by uid, from its naming until its final record
        self.series = SeriesRegistry(config, self._on_series_dropped)
        self.totals = Totals(config)
        self.inexact_ends = 0
        self._config = config
        self._node = node
        self._now = 0.0  # the latest time that a tick or an end has given
        self._subscribers: list[Callable[[Change], None]] = []
        self._all: dict[str, Sandbox] = {}
        self._early: dict[str, list[RunEvent]] = {}  # the events that came before their sandbox did
        self._baselines: dict[Sandbox, Tally] = {}  # of those that are not yet in the totals
        self._resumed_ids: dict[Sandbox, str] = {}
        self._closed: set[Sandbox] = set()  # and still lingering
        self._lingering: set[Sandbox] = set()
        self._nestings: dict[Sandbox, Nesting] = {}
        self._saved_cpu: dict[Sandbox, float | None] = {}
        self._steps_held: dict[Sandbox, int] = {}
        self._steps_in_all = 0

    @property
    def has_room_for_steps(self) -> bool:
        return self._steps_in_all < steps.MOST_IN_FLEET

    def subscribe(self, subscriber: Callable[[Change], None]) -> None:
        self._subscribers.append(subscriber)

    def get(self, uid: str) -> Sandbox | None:
        return self._all.get(uid)

    def sample(self, uid: str, sample: Sample) -> None:
        """Readings are too many to wrap each in an event."""
        if sandbox := self._all.get(uid):
            sandbox.on_sample(sample)
            self.totals.count_reading(sandbox)

    def close_second(self, uid: str, now: float) -> None:
        """Its last reading is from now, or nothing has run in it since."""
        if sandbox := self._all.get(uid):
            sandbox.on_tick(now)
            if sandbox.on_review(now) and uid in self.live and sandbox.on_findings(sandbox.findings()):
                self.series.expose_if_notable(sandbox, now)
                self._tell("finding", sandbox)

    def tick(self, now: float) -> None:
        self._now = max(self._now, now)
        self.series.expire(now)
        for nesting in self._nestings.values():
            nesting.tick(now)

    def update_totals(self, now: float) -> None:
        """Once every live sandbox has been read."""
        self._now = max(self._now, now)
        for sandbox in self.live.values():
            outlived = self.totals.counted(sandbox).outlived_kills if sandbox.kills else 0
            self._count(sandbox)
            if sandbox.kills and self.totals.counted(sandbox).outlived_kills > outlived:
                self._tell("changed", sandbox)  # so that an exporter after a crash knows what has been counted
        self.totals.add_up_levels(self._now)
        self.series.expose_notable(self._now)

    def apply(self, event: Event) -> None:
        if isinstance(event, events.Unattributed):
            if event.kills or event.cpu_seconds > _LEAST_UNATTRIBUTED_SECONDS:
                self.totals.add_unattributed(event.cpu_seconds, event.kills, self._now)
        elif sandbox := self._all.get(event.uid):
            self._apply(sandbox, event)
        elif isinstance(event, events.Appeared):
            self._add(event)
        elif isinstance(event, events.Closed):
            self._early.pop(event.uid, None)
        elif not isinstance(event, events.Deleted | events.SaveDue):
            self._early.setdefault(event.uid, []).append(event)

    def _apply(self, sandbox: Sandbox, event: RunEvent) -> None:
        match event:
            case events.Named() if sandbox.on_named(event):
                self._name(sandbox)
            case events.KillsSeen():
                self._add_kills(sandbox, event.kills)
            case events.ProcessesSeen():
                sandbox.on_processes(event.processes)
            case events.StepBegan() if sandbox.uid in self.live and sandbox.on_step_began(event.index, event.name):
                self._on_steps_changed(sandbox)
            case events.StepEnded() if sandbox.on_step_ended(event.index, may_grow=self.has_room_for_steps):
                self._on_steps_changed(sandbox)
            case events.Emptied():
                sandbox.on_emptied(event.time)
            case events.Ended():
                self._now = max(self._now, event.time)
                sandbox.on_ended(event)
                self._add_kills(sandbox, event.kills)
                if sandbox.phase is Phase.UNNAMED:
                    sandbox.on_history_dropped()
                self._conclude(sandbox)
            case events.RuntimeSaid():
                sandbox.on_said(event)
                self._conclude(sandbox)
            case events.Reported():
                sandbox.on_reported(event)
                self._add_kills(sandbox, event.kills)
                self._conclude(sandbox)
            case events.SaveDue() if sandbox.uid in self.live:
                if event.is_last or event.even_unchanged or self._saved_cpu.get(sandbox) != sandbox.life.cpu_seconds:
                    self._tell("changed", sandbox, is_last=event.is_last)
            case events.Closed() if sandbox in self._lingering:
                self._closed.add(sandbox)
            case events.Closed() if sandbox.uid not in self.live:
                self._forget(sandbox)
            case events.Deleted() if sandbox.final:
                self.series.remove(sandbox)
                self._forget(sandbox)
                self._tell("deleted", sandbox)

    def _add(self, event: events.Appeared) -> None:
        sandbox = self._all[event.uid] = Sandbox(event, self._config, self._node)
        self._now = max(self._now, event.first.at)
        so_far, baseline = sandbox.tally(float("inf")), Tally()
        if event.is_baseline:
            baseline = so_far
        elif resumed := event.resumed:
            # After a crash nobody knows how much more time was counted than was saved, and nothing may count twice.
            saved = resumed.counted
            baseline = (
                saved
                if resumed.is_complete
                else so_far._replace(kills=saved.kills, outlived_kills=saved.outlived_kills)
            )
            self._resumed_ids[sandbox] = resumed.record.id
        self._baselines[sandbox] = baseline
        if outer := self.live.get(event.inside or ""):
            nesting = self._nestings.get(outer) or Nesting(outer, self.totals.counted(outer))
            nesting.add(sandbox, baseline)
            self._nestings[outer] = nesting
        for early in self._early.pop(event.uid, ()):
            self.apply(early)

    def _name(self, sandbox: Sandbox) -> None:
        """A late name goes into the record. The series keep their labels."""
        identity, before = sandbox.given_identity, sandbox.identity
        assert identity is not None
        earlier_id = before.id if before else self._resumed_ids.pop(sandbox, "")
        if is_suffixed(earlier_id, identity.id):  # the suffix that made its id unique stays with it
            identity = replace(identity, id=earlier_id)
        if not sandbox.final and not (before and before.id == identity.id):
            if before and sandbox.series and before.id != sandbox.series.id:
                self.series.release(sandbox, before.id)
            identity = self.series.claim(sandbox, identity)
        sandbox.on_identity(identity)
        if before:
            self._tell("changed", sandbox)
        else:
            self._publish(sandbox, identity)

    def _publish(self, sandbox: Sandbox, identity: Identity) -> None:
        baseline = self._baselines.pop(sandbox)
        self.live[sandbox.uid] = sandbox
        self.totals.add(sandbox, identity, baseline, self._now)
        self.series.add(sandbox)
        self._tell("changed" if sandbox.is_resumed else "started", sandbox)
        if kills.total(sandbox.kills) > baseline.kills:
            self.totals.note_kill(sandbox)
            self._tell("oom_kill", sandbox)
        if sandbox.kills and sandbox.emptied is None and sandbox.on_findings(sandbox.findings()) and not baseline.kills:
            self._tell("finding", sandbox)
        self._conclude(sandbox)

    def _add_kills(self, sandbox: Sandbox, seen: kills.Kills) -> None:
        before = kills.total(sandbox.kills)
        if sandbox.on_kills(seen) and sandbox.uid in self.live:
            self.totals.note_kill(sandbox)
            self._tell("oom_kill" if kills.total(seen) > before else "changed", sandbox)
            if sandbox.emptied is None and sandbox.on_findings(sandbox.findings()):
                self._tell("finding", sandbox)

    def _on_steps_changed(self, sandbox: Sandbox) -> None:
        self._steps_in_all += sandbox.steps.held - self._steps_held.get(sandbox, 0)
        self._steps_held[sandbox] = sandbox.steps.held
        self._tell("changed", sandbox)

    def _conclude(self, sandbox: Sandbox) -> None:
        if sandbox.phase is Phase.UNNAMED or not sandbox.on_conclusion():
            return
        if sandbox.uid not in self.live:
            self._tell("changed", sandbox)
            return
        record = sandbox.record()
        self._count(sandbox)
        self.totals.end(sandbox, record, self._now)
        self.inexact_ends += not record.usage.exact
        del self.live[sandbox.uid]
        self._nestings.pop(sandbox, None)
        self._saved_cpu.pop(sandbox, None)
        self._lingering.add(sandbox)
        self.series.linger(sandbox, self._now)
        self._tell("ended", sandbox)

    def _count(self, sandbox: Sandbox) -> None:
        nesting = self._nestings.get(sandbox) if self._nestings else None
        self.totals.count(sandbox, nesting.own_tally(self._now) if nesting else sandbox.tally(self._now), self._now)

    def _tell(self, kind: Kind, sandbox: Sandbox, *, is_last: bool = False) -> None:
        counted = None
        if sandbox.uid in self.live:
            self._count(sandbox)
            counted, self._saved_cpu[sandbox] = self.totals.counted(sandbox), sandbox.life.cpu_seconds
        sandbox.on_changed()
        if self._subscribers:
            change = Change(kind, sandbox, sandbox.record(), counted, is_last)
            for subscriber in self._subscribers:
                subscriber(change)

    def _on_series_dropped(self, sandbox: Sandbox) -> None:
        self._lingering.discard(sandbox)
        if sandbox in self._closed:
            self._forget(sandbox)

    def _forget(self, sandbox: Sandbox) -> None:
        self._all.pop(sandbox.uid, None)
        self._closed.discard(sandbox)
        self._steps_in_all -= self._steps_held.pop(sandbox, 0)
        self._baselines.pop(sandbox, None)
        self._resumed_ids.pop(sandbox, None)
