"""Watches one cgroup: when a run starts in it, its OOM kills, and the last reading as it empties."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import NamedTuple

from sandbox_exporter.analysis import kills
from sandbox_exporter.analysis.span import growth
from sandbox_exporter.inspector import Inspector
from sandbox_exporter.model import Identity, Sample
from sandbox_exporter.model.events import Appeared
from sandbox_exporter.model.identity import new_uid
from sandbox_exporter.model.sample import room_left
from sandbox_exporter.sources.base import Gone, Source
from sandbox_exporter.sources.cgroup2 import created_at
from sandbox_exporter.sources.cgroup_files import peek
from sandbox_exporter.sources.networks import SandboxNetwork
from sandbox_exporter.watch.layouts import Candidate
from sandbox_exporter.watch.notifier import APPEARED, CREATE, MODIFY, VANISHED, Watch
from sandbox_exporter.watch.restart import EarlierRun
from sandbox_exporter.watch.runs import WatchContext, WatchedRun

_SETTLE_SECONDS = 0.03  # the last process is charged a little more CPU time after the cgroup reads as empty
_TRICKLE_SECONDS = 0.05  # more than that is another run
_FILES_DUE_SECONDS = 0.5  # in an ordinary folder, how long a missing cgroup.events may be on its way
_NOISY_NOTICES = 50  # in one second, none of them a kill
_REST_SECONDS = 5.0
_CALM_TURNS_LEFT = 16  # of the sampler's, for which its memory would last at the rate since its last reading
# With this many seconds of memory left at its rate of growth, a sandbox is read every second; and then more often.
_GROWING_SECONDS, _LAST_SECONDS = 60, 2.5
_GROWTH_PAUSE_SECONDS, _SOONEST_SECONDS = 2.5, 0.05


class Place(NamedTuple):
    """What is watched."""

    key: str  # the same for the same cgroup after a restart
    path: str | None = None  # of a cgroup v2 folder; other sources raise no notices
    candidate: Candidate | None = None
    pinned: bool = False  # the user named it, so it is shown even while empty
    ordinary: bool = False  # its files may be created and replaced
    started_at: float | None = None
    identity: Identity | None = None  # where there is no candidate to name
    root: str | None = None  # of its tree


class FinalCounts(NamedTuple):
    """What is known of a removed cgroup."""

    last: Sample | None  # its last reading
    cut_short: WatchedRun | None  # the run whose last reading came too late; it has yet to be ended
    may_have_run: bool = False  # it was last seen new and empty


class Tracker:
    __slots__ = (
        "_before", "_context", "_first_look", "_is_starting", "_latest", "_network", "_noise", "_place",
        "_source", "_timer", "_unused", "_watches", "newest", "on_gone", "run",
    )  # fmt: skip

    def __init__(self, source: Source | None, place: Place, context: WatchContext) -> None:
        self.run: WatchedRun | None = None  # the one under way
        self.newest: WatchedRun | None = None  # that, or the last one
        self.on_gone: Callable[[], object] | None = None
        self._latest: Sample | None = None
        self._source = source
        self._place = place
        self._context = context
        self._is_starting = False  # the exporter is, so the cgroup may have a past
        self._before: Sample | None = None  # the last reading of the previous run
        self._unused: Sample | None = None  # a pinned cgroup as it was found empty, until something runs in it
        self._first_look = context.clock.monotonic()
        self._timer: asyncio.TimerHandle | None = None
        self._watches: dict[str, Watch | None] = {}
        self._network: SandboxNetwork | None = None
        self._noise = (0.0, 0)  # since when, and how many notices

    def start(self, *, with_exporter: bool) -> None:
        """Watches first and looks second, so that nothing falls between."""
        self._is_starting = with_exporter
        self._watch()
        self._look()
        self._is_starting = False

    def refresh(self, now: float) -> None:
        if self._source is None:
            return
        try:
            sample = self._source.read(now)
        except Gone:
            (self.on_gone or self._end_alone)()
            return
        if sample.unreadable:
            self._context.health.read_errors += 1
        if self._network and self.run:
            sample = self._with_network(self._network, self.run, sample)
        self._latest, run = sample, self.run
        if run is None:
            self._look_for_run(sample)
            return
        run.observe(sample)
        if sample.populated == 0:
            self._on_empty(run, sample)
        elif sample.populated and (run.emptied is not None or self._unused):
            self._unused = None
            run.note_emptied(None)
        if run.awaits_survival and self._timer is None:
            self._later(kills.CHECK_SECONDS)

    def tick(self, now: float) -> None:
        """A reading, and the work that a scrape should not wait for."""
        self.refresh(now)
        if (run := self.run) is None or run.emptied is not None or now - run.first_seen < _SOONEST_SECONDS:
            return
        run.review_processes()
        if (seconds_left := run.seconds_of_memory_left()) < _GROWING_SECONDS:
            self._context.sampler.attend(run.uid, _GROWTH_PAUSE_SECONDS)
            if seconds_left < _LAST_SECONDS and self._timer is None:
                self._later(max(seconds_left / 3, _SOONEST_SECONDS))

    def inspector(self) -> Inspector | None:
        return self.run.inspector if self.run else None

    def follower(self) -> WatchedRun | None:
        return self.run

    def _with_network(self, network: SandboxNetwork, run: WatchedRun, sample: Sample) -> Sample:
        """A pod's containers share one namespace, which is counted for its main one."""
        sandbox = self._context.fleet.get(run.uid)
        if sandbox is None or sandbox.identity is None:
            return sample
        if sandbox.identity.origin.helper or network.is_absent:
            self._close_network()
            return sample
        return network.add_to(sample)

    def _close_network(self) -> None:
        if self._network:
            self._network.close()
        self._network = None

    def is_calm(self) -> bool:
        sandbox = self._context.fleet.get(self.run.uid) if self.run else None
        if not (sandbox and sandbox.is_calm and self._source and self._place.path):
            return False
        if not self._source.cpu_changed():
            return True
        usage, latest = peek(self._place.path, "memory_usage"), sandbox.latest
        return usage is not None and usage - (latest.memory_usage or 0) < room_left(latest) / _CALM_TURNS_LEFT

    def cpu_changed(self) -> bool:
        return self._source is not None and self._source.cpu_changed()

    def memory_now(self) -> int | None:
        with contextlib.suppress(Gone):
            return self._source.read(self._context.clock.monotonic()).memory_unreclaimable if self._source else None
        return None

    def removed(self) -> FinalCounts:
        """Stops for good."""
        run, self.run = self.run, None
        ran_unread = run is None and self._latest is None
        self.close()
        if ran_unread:
            run = self.newest = WatchedRun.unread(
                self._context, self._place.key, self._place.candidate, self._first_look
            )
        if run is None:
            return FinalCounts(self._before, None, may_have_run=self._before is None)
        sandbox = self._context.fleet.get(run.uid)
        last = sandbox.life.known if sandbox else run.latest  # a file that was going may have spoilt the very last
        if run.emptied is not None:
            run.end(exact=True)
            return FinalCounts(last, None)
        run.note_emptied(self._context.clock.monotonic())
        return FinalCounts(last, run)

    def close(self) -> None:
        for watch in self._watches.values():
            self._context.notifier.cancel(watch)
        self._watches.clear()
        self._close_network()
        if self._timer:
            self._timer.cancel()
        if self._source:
            self._source.close()
        self._source = self.on_gone = self._timer = None

    def _end_alone(self) -> None:
        if run := self.removed().cut_short:
            run.end(exact=False)

    def _look(self) -> None:
        self.tick(self._context.clock.monotonic())

    def _watch(self) -> None:
        wanted = [("cgroup.events", MODIFY, self._on_population), ("memory.events", MODIFY, self._on_memory_event)]
        if self._place.ordinary:
            wanted.insert(0, (".", APPEARED | VANISHED, self._on_file_change))
        for name, mask, callback in wanted if self._place.path and self._source else ():
            if self._watches.get(name) is None:
                self._watches[name] = self._context.notifier.watch(f"{self._place.path}/{name}", mask, callback)

    def _on_population(self, mask: int, name: str) -> None:
        # After an earlier run, the notice may be a late one of that run's end.
        if mask and self.run is None and self._before is None:
            self._latest = None  # it has run, even if it is gone before we look
        if mask or self._differs("populated") or (not self.run and self.cpu_changed()):
            self._look()

    def _on_memory_event(self, mask: int, name: str) -> None:
        """Page cache at the limit raises these a hundred times a second, so few of them are worth a reading."""
        if mask and self.run and self.run.inspector and self._noise[1] < _NOISY_NOTICES / 5:
            self.run.inspector.note_pids()
        if self._differs("oom_kills") or self._differs("oom_group_kills"):
            self._look()
        elif mask:
            (since, count), now = self._noise, self._context.clock.monotonic()
            self._noise = (since, count + 1) if now - since < 1 else (now, 1)
            if self._noise[1] == 1:  # the limit has been hit, and a kill may be a moment away
                self._look()
            elif self._noise[1] == _NOISY_NOTICES and (watch := self._watches.get("memory.events")):
                self._context.notifier.rest(watch, _REST_SECONDS)

    def _on_file_change(self, mask: int, name: str) -> None:
        if self._source and mask and not mask & CREATE:
            self._source.close()  # a descriptor may lead to a file that is no longer there
            self._context.notifier.cancel(self._watches.pop(name, None))
        if not mask & VANISHED:
            self._watch()
            if self.run is None or name.endswith(".events"):
                self._look()

    def _differs(self, field: str) -> bool:
        return bool(self._latest is None or peek(self._place.path or "", field) != getattr(self._latest, field))

    def _look_for_run(self, sample: Sample) -> None:
        place, notes = self._place, self._context.notes
        if self._is_starting and (earlier := self._take_over(sample)):
            self._resume(earlier, sample)
            return
        before, is_baseline = self._before, self._is_starting and notes.last_seen is None
        running = bool(sample.populated)
        if sample.populated is None and (self._is_starting or not before):
            due = self._is_starting or sample.at - self._first_look >= _FILES_DUE_SECONDS
            running = due and (sample.cpu_usage is not None or sample.memory_usage is not None)
            if not due:
                self._later(_FILES_DUE_SECONDS)
        ran = sample.populated == 0 and _has_run(before, sample)
        if is_baseline and ran and not place.pinned:
            self._note_last_run(sample)  # it was before our time
        elif running or (ran and not is_baseline):
            self._begin(sample, is_baseline=is_baseline)
            return
        elif place.pinned and (self._is_starting or not before):
            self._unused = sample
            self._begin(sample, is_baseline=is_baseline)
            return
        if self._source:
            self._source.close()

    def _take_over(self, sample: Sample) -> EarlierRun | None:
        """What an earlier exporter knew of this cgroup: the run under way, or else the last one that ended."""
        notes, key = self._context.notes, self._place.key
        earlier, last_run = notes.take_run(key), notes.take_last_run(key)
        if earlier and earlier.goes_on_in(sample):
            self._before = earlier.before
            return earlier
        if earlier:
            self._context.vanished.append((earlier, self._place.candidate))
        elif last_run and (last_run.cpu_usage or 0) <= (sample.cpu_usage or 0):
            self._before = last_run
        return None

    def _resume(self, earlier: EarlierRun, sample: Sample) -> None:
        event, usage = earlier.appeared(sample, self._context.clock), earlier.entry.record.usage
        run = self._follow(event, created_at=event.started_at)
        if sample.populated != 0:
            return
        used = growth(self._before.cpu_usage if self._before else 0, sample.cpu_usage) or 0
        if self._place.pinned and abs(used - (usage.cpu_seconds or 0)) < 1e-5 and run.kills == event.kills:
            self._unused = sample
        else:
            last_seen = max(self._context.notes.last_seen or 0, earlier.entry.written_at)
            run.note_emptied(self._context.clock.monotonic_at(last_seen))
            self._end(run, time_is_known=False)

    def _begin(self, first: Sample, *, is_baseline: bool = False) -> None:
        place, clock, before = self._place, self._context.clock, self._before
        is_new_cgroup = not before and (self._is_starting or first.at - self._first_look < _FILES_DUE_SECONDS)
        born = place.started_at or (created_at(place.path) if place.path and is_new_cgroup else None)
        started = min(clock.monotonic_at(born), first.at) if born else first.at
        started_at = clock.wall_at(started)
        event = Appeared(
            uid=new_uid(),
            first=first,
            started=started,
            started_at=started_at,
            before=before,
            is_baseline=is_baseline,
            cgroup_key=place.key,
        )
        # Allows for our own lag in seeing it, and for the coarse clock behind a file's times.
        run = self._follow(
            event, created_at=started_at if before else min(started_at, clock.wall_at(self._first_look)) - 0.01
        )
        if first.populated == 0:
            self._on_empty(run, first)

    def _follow(self, event: Appeared, *, created_at: float) -> WatchedRun:
        context, place = self._context, self._place
        inspector = Inspector(context.inspection, place.path, root=place.root) if place.path else None
        if inspector and place.candidate:
            inspector.is_isolated = place.candidate.kind == "pod"  # a pod is a sandbox only under gVisor or Kata
        if place.path and not place.pinned:
            self._network = SandboxNetwork(context.networks, place.path)
        run = self.run = self.newest = WatchedRun(
            context, event, place.candidate, created_at=created_at, known_as=place.identity, inspector=inspector
        )
        run.split = self._split
        context.sampler.add(run.uid, self, is_new=not self._is_starting)
        if run.awaits_survival:
            self._later(kills.CHECK_SECONDS)
        context.listener.began(run)
        return run

    def _split(self) -> bool:
        self._look()
        if (run := self.run) and run.emptied is None:
            run.kills = kills.as_outlived(run.kills)
            self._end(run)
            self._begin(run.latest)
            return True
        return False

    def _on_empty(self, run: WatchedRun, sample: Sample) -> None:
        unused = self._unused
        if (
            run is self.run
            and run.emptied is None
            and not (unused and (unused.cpu_usage, unused.oom_kills) == (sample.cpu_usage, sample.oom_kills))
        ):
            self._unused = None
            run.note_emptied(sample.at)
            self._later(_SETTLE_SECONDS)

    def _later(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._look_again)

    def _look_again(self) -> None:
        self._timer, run = None, self.run
        had_emptied = run is not None and run.emptied is not None
        self._look()
        if run and run is self.run and had_emptied and run.emptied is not None:
            self._end(run)

    def _end(self, run: WatchedRun, *, time_is_known: bool = True) -> None:
        self.run = None
        self._close_network()
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._source:
            self._source.close()
        sandbox = self._context.fleet.get(run.uid)
        self._note_last_run(sandbox.life.known if sandbox else run.latest)
        run.end(exact=True, time_is_known=time_is_known)

    def _note_last_run(self, sample: Sample) -> None:
        self._before = sample
        self._context.notes.note_last_run(self._place.key, sample)


def _has_run(before: Sample | None, sample: Sample) -> bool:
    used = growth(before.cpu_usage if before else 0, sample.cpu_usage) or 0
    return used > (_TRICKLE_SECONDS if before else 0) or bool(
        growth(before.oom_kills if before else 0, sample.oom_kills)
    )
