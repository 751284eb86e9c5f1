"""Follows one cgroup: when a run starts in it, its OOM kills, and the last reading as it empties."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple, Protocol

from sandbox_exporter.analysis import endings
from sandbox_exporter.analysis.life import Life
from sandbox_exporter.analysis.span import growth
from sandbox_exporter.clock import Clock
from sandbox_exporter.config import Config
from sandbox_exporter.fleet.health import Health
from sandbox_exporter.fleet.kills import CHECK_SECONDS, Aftermath
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.model import Identity, Sample
from sandbox_exporter.sources.base import Gone, Source
from sandbox_exporter.sources.cgroup2 import created_at
from sandbox_exporter.sources.cgroup_files import peek
from sandbox_exporter.sources.files import read_optional
from sandbox_exporter.watch.layouts import Candidate
from sandbox_exporter.watch.notifier import APPEARED, CREATE, MODIFY, VANISHED, Notifier, Watch

_SETTLE_SECONDS = 0.03  # the last process is charged a little more CPU time after the cgroup reads as empty
_TRICKLE_SECONDS = 0.05  # more than that is another run
_FILES_DUE_SECONDS = 0.5  # in an ordinary folder, how long a missing cgroup.events may be on its way
_NOISY_NOTICES = 50  # in one second, none of them a kill
_REST_SECONDS = 5.0


class Roster(Protocol):
    def begin(self, sandbox: Sandbox) -> None: ...
    def killed(self, sandbox: Sandbox) -> None: ...
    def end(self, sandbox: Sandbox) -> None: ...


class Context(NamedTuple):
    roster: Roster
    notifier: Notifier
    health: Health
    config: Config
    clock: Clock


class Place(NamedTuple):
    """What is followed."""

    key: str  # the same for the same cgroup after a restart
    path: str | None = None  # of a cgroup v2 folder; other sources raise no notices
    candidate: Candidate | None = None
    pinned: bool = False  # the user named it, so it is shown even while empty
    ordinary: bool = False  # its files may be created and replaced
    started_at: float | None = None
    identity: Identity | None = None  # where there is no candidate to name


class Remains(NamedTuple):
    """What is known of a removed cgroup."""

    cpu_seconds: float
    oom_kills: int
    cut_short: Sandbox | None  # the run whose last reading came too late; it waits for `conclude`
    may_have_run: bool = False  # it was last seen new and empty


class Tracker:
    def __init__(self, source: Source | None, place: Place, context: Context) -> None:
        self.sandbox: Sandbox | None = None  # the run under way
        self.newest: Sandbox | None = None  # that, or the last one
        self.latest: Sample | None = None
        self.on_gone: Callable[[], object] = self._conclude_alone
        self._source = source
        self._place = place
        self._context = context
        self._adopting = False
        self._before: Sample | None = None  # the last reading of the previous run
        self._awaits_first_process = False
        self._idle_usage: float | None = None  # of a pinned cgroup that was found empty
        self._first_look = context.clock.monotonic()
        self._aftermath: Aftermath | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._watches: dict[str, Watch | None] = {}
        self._noise = (0.0, 0)  # since when, and how many notices

    def start(self, *, adopting: bool) -> None:
        """Watches first and looks second, so that nothing falls between."""
        self._adopting = adopting
        self._watch()
        self.look(self._context.clock.monotonic())
        self._adopting = False

    def look(self, now: float) -> None:
        if self._source is None:
            return
        try:
            sample = self.latest = self._source.read(now)
        except Gone:
            self.on_gone()
            return
        if sample.unreadable:
            self._context.health.read_errors += 1
        sandbox = self.sandbox
        if sandbox is None:
            self._look_for_run(sample)
            return
        kills = sandbox.life.oom_kills
        sandbox.observe(sample)
        if sandbox.life.oom_kills != kills and sandbox.life.oom_kills:
            self._context.roster.killed(sandbox)
            self._await_aftermath(sandbox, sample)
        if sample.populated == 0:
            self._emptied(sandbox, sample)
        elif sample.populated:
            sandbox.emptied_at, self._awaits_first_process = None, False

    def removed(self) -> Remains:
        """Stops for good."""
        ran_unseen = self.sandbox is None and self.latest is None
        self.close()
        if ran_unseen:
            self._begin(Sample(self._context.clock.monotonic(), "cgroup2"), self._first_look)
        sandbox, self.sandbox = self.sandbox, None
        cpu_seconds, oom_kills = (self._before.cpu_usage or 0, self._before.oom_kills or 0) if self._before else (0, 0)
        if sandbox is None:
            return Remains(cpu_seconds, oom_kills, None, may_have_run=self._before is None)
        cpu_seconds, oom_kills = (
            cpu_seconds + (sandbox.life.cpu_seconds or 0),
            oom_kills + (sandbox.life.oom_kills or 0),
        )
        if sandbox.emptied_at is not None:
            self._end(sandbox)
            return Remains(cpu_seconds, oom_kills, None)
        sandbox.emptied_at, sandbox.exact = self._context.clock.monotonic(), False
        return Remains(cpu_seconds, oom_kills, sandbox)

    def close(self) -> None:
        for watch in self._watches.values():
            self._context.notifier.cancel(watch)
        if self._timer:
            self._timer.cancel()
        if self._source:
            self._source.close()
        self._source = None
        self.on_gone = lambda: None

    def _conclude_alone(self) -> None:
        if self._source and (sandbox := self.removed().cut_short):
            conclude(sandbox, self._context)

    def _watch(self) -> None:
        wanted = [("cgroup.events", MODIFY, self._on_population), ("memory.events", MODIFY, self._on_memory_event)]
        if self._place.ordinary:
            wanted.insert(0, (".", APPEARED | VANISHED, self._on_file_change))
        for name, mask, callback in wanted if self._place.path else ():
            if self._watches.get(name) is None:
                self._watches[name] = self._context.notifier.watch(f"{self._place.path}/{name}", mask, callback)

    def _on_population(self, mask: int, name: str) -> None:
        # After an earlier run, the notice may be a late one of that run's end.
        if mask and self.sandbox is None and self._before is None:
            self.latest = None  # it has run, even if it is gone before we look
        if mask or self.latest is None or self._differs("populated") or (not self.sandbox and self._cpu_changed()):
            self.look(self._context.clock.monotonic())

    def _on_memory_event(self, mask: int, name: str) -> None:
        """Page cache at the limit raises these a hundred times a second, and only a kill is worth a reading."""
        now = self._context.clock.monotonic()
        if self._differs("oom_kills") or self._differs("oom_group_kills"):
            self.look(now)
        elif mask:
            since, count = self._noise
            self._noise = (since, count + 1) if now - since < 1 else (now, 1)
            if self._noise[1] == _NOISY_NOTICES and (watch := self._watches["memory.events"]):
                self._context.notifier.rest(watch, _REST_SECONDS)

    def _on_file_change(self, mask: int, name: str) -> None:
        if self._source and mask and not mask & CREATE:
            self._source.close()  # a descriptor may lead to a file that is no longer there
            self._context.notifier.cancel(self._watches.pop(name, None))
        if not mask & VANISHED:
            self._watch()
            if self.sandbox is None or name.endswith(".events"):
                self.look(self._context.clock.monotonic())

    def _differs(self, field: str) -> bool:
        return bool(self.latest is None or peek(self._place.path or "", field) != getattr(self.latest, field))

    def _cpu_changed(self) -> bool:
        return self._source is not None and self._source.cpu_changed()

    def _look_for_run(self, sample: Sample) -> None:
        before, place, clock = self._before, self._place, self._context.clock
        used = growth(before.cpu_usage if before else 0, sample.cpu_usage) or 0
        kills = growth(before.oom_kills if before else 0, sample.oom_kills)
        running = bool(sample.populated)
        if sample.populated is None and not before:
            due = self._adopting or sample.at - self._first_look >= _FILES_DUE_SECONDS
            running = due and (sample.cpu_usage is not None or sample.memory_usage is not None)
            if not due:
                self._later(_FILES_DUE_SECONDS)
        ran = sample.populated == 0 and (used > (_TRICKLE_SECONDS if before else 0) or bool(kills))
        self._awaits_first_process = place.pinned and not running and not before and (self._adopting or not ran)
        self._idle_usage = sample.cpu_usage
        if self._adopting and ran and not place.pinned:
            self._before = sample  # that run was before our time
        elif running or ran or self._awaits_first_process:
            new = not before and (self._adopting or sample.at - self._first_look < _FILES_DUE_SECONDS)
            born = place.started_at or (created_at(place.path) if place.path and new else None)
            sandbox = self._begin(sample, min(clock.monotonic_at(born), sample.at) if born else sample.at)
            if kills and not self._adopting:
                self._await_aftermath(sandbox, sample)
            if ran:
                self._emptied(sandbox, sample)
            return
        if self._source:
            self._source.close()

    def _begin(self, first: Sample, started: float) -> Sandbox:
        context, place = self._context, self._place
        life = Life(first, started, self._before)
        sandbox = self.sandbox = self.newest = Sandbox(
            first, life, adopted=self._adopting, config=context.config, clock=context.clock
        )
        sandbox.candidate, sandbox.cgroup_key, sandbox.given_identity = place.candidate, place.key, place.identity
        sandbox.refresh, sandbox.cpu_changed = (
            self.look,
            self._source.cpu_changed if self._source else self._cpu_changed,
        )
        if not self._before:
            # Allows for our own lag in seeing it, and for the coarse clock behind a file's times.
            sandbox.created_at = min(sandbox.started_at, context.clock.wall_at(self._first_look)) - 0.01
        context.roster.begin(sandbox)
        return sandbox

    def _await_aftermath(self, sandbox: Sandbox, sample: Sample) -> None:
        most_tasks = read_optional(f"{self._place.path}/pids.peak").strip()
        had_others = not most_tasks.isdigit() or int(most_tasks) > (sandbox.life.oom_kills or 0)
        survivors_possible = had_others and not sandbox.life.group_killed
        self._aftermath = Aftermath(sample, peak=sandbox.life.memory_peak, survivors_possible=survivors_possible)
        self._later(CHECK_SECONDS)

    def _emptied(self, sandbox: Sandbox, sample: Sample) -> None:
        if self._awaits_first_process and sample.cpu_usage == self._idle_usage:
            return
        if sandbox.emptied_at is None:
            sandbox.emptied_at = sample.at
            self._later(_SETTLE_SECONDS)

    def _later(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._look_again)

    def _look_again(self) -> None:
        self._timer = None
        self.look(self._context.clock.monotonic())
        sandbox = self.sandbox
        if sandbox is None or self._source is None or self._timer:
            return
        if sandbox.emptied_at is not None:
            self.sandbox, self._before = None, sandbox.life.known
            self._source.close()
            self._end(sandbox)
        elif self._aftermath:
            if self._aftermath.outlived(sandbox.latest):
                sandbox.life.outlive_kills()
                self._aftermath = None
            else:
                self._later(CHECK_SECONDS)

    def _end(self, sandbox: Sandbox) -> None:
        self._aftermath = None
        conclude(sandbox, self._context)


def conclude(sandbox: Sandbox, context: Context, *, suspected: bool = False) -> None:
    """`suspected` says that a kill among several removed cgroups may have been this one's."""
    life = sandbox.life
    sandbox.verdict = endings.judge_by_cgroup(life, exact=sandbox.exact)
    if sandbox.verdict.reason == "Exited" and suspected:
        sandbox.verdict = endings.SUSPECTED
    elif sandbox.verdict.reason == "Exited" and life.cpu_seconds is None and life.sampled_peak is None:
        sandbox.verdict = endings.lost("Its cgroup was removed before it could be read.")
    context.roster.end(sandbox)
