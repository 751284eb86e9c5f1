"""Recovers what a cgroup used after our last reading of it, from its parent.

A parent's counters keep a removed child's CPU time and kills. So the parent's count, less its living children's,
less what the removed ones were known to have used, is what we missed.
"""

import asyncio
import time
from collections.abc import Generator
from typing import NamedTuple

from sandbox_exporter.model import Sample
from sandbox_exporter.model.events import Unattributed
from sandbox_exporter.sources.cgroup_files import peek, peek_file
from sandbox_exporter.sources.files import inode_of, subfolders
from sandbox_exporter.watch.cgroup_keys import CgroupKey
from sandbox_exporter.watch.runs import WatchContext, WatchedRun
from sandbox_exporter.watch.tracker import Tracker

_AUDIT_DELAY_SECONDS = 0.02
_AUDIT_REST = 10  # times as long as the last audit took, which bounds their share of a CPU
_AUDIT_ATTEMPTS = 3
_CHILDREN_AT_ONCE = 100  # read between turns of the event loop
_POD_SECONDS = 4  # by when a pod under gVisor or Kata is known for one


class Counts(NamedTuple):
    cpu_seconds: float = 0
    oom_kills: int = 0
    oom_events: int = 0  # times that a limit ran out

    @classmethod
    def of(cls, sample: Sample | None) -> "Counts":
        return cls(sample.cpu_usage or 0, sample.oom_kills or 0, sample.memory_oom_events or 0) if sample else cls()

    def plus(self, other: "Counts", sign: int = 1) -> "Counts":
        return Counts(self[0] + sign * other[0], self[1] + sign * other[1], self[2] + sign * other[2])

    def at_least(self, other: "Counts") -> "Counts":
        return Counts(max(self[0], other[0]), max(self[1], other[1]), max(self[2], other[2]))


def _read(path: str) -> Counts | None:
    """None for the true root, whose CPU time is the whole host's, and for a cgroup that has gone."""
    cpu_seconds, events = peek(path, "cpu_usage"), peek_file(path, "oom_kills")
    if events.get("oom_kills") is None:
        return None
    return Counts(cpu_seconds or 0, events["oom_kills"], events["memory_oom_events"] or 0)


class _Removals:
    """Removed cgroups: what they are known to have used, and who may have used more."""

    __slots__ = ("known", "other_cgroups", "suspects", "unseen_sandboxes")

    def __init__(self, known: Counts = Counts()) -> None:  # noqa: B008
        self.known = known
        self.suspects: list[WatchedRun] = []
        self.unseen_sandboxes = self.other_cgroups = False

    @property
    def needs_audit(self) -> bool:
        return bool(self.suspects) or self.unseen_sandboxes or self.other_cgroups

    def add(self, other: "_Removals") -> None:
        self.known = self.known.plus(other.known)
        self.suspects += other.suspects
        self.unseen_sandboxes |= other.unseen_sandboxes
        self.other_cgroups |= other.other_cgroups


class CgroupCounters:
    """One cgroup, sandbox or not."""

    __slots__ = (
        "_audit",
        "_audited",
        "_context",
        "_later",
        "_noted_kills",
        "_parent",
        "_pause",
        "_read_alive",
        "_removed",
        "_timer",
        "children",
        "inode",
        "path",
        "tracker",
    )

    def __init__(self, path: str, inode: int, parent: "CgroupCounters | None", context: WatchContext) -> None:
        self.path = path
        self.inode = inode
        self.tracker: Tracker | None = None
        self.children: dict[str, CgroupCounters] | None = None  # by path; None while it has never had any
        self._parent = parent
        self._context = context
        self._audited: Counts | None = None  # its own counters at its parent's last audit
        self._removed = _Removals()
        self._noted_kills = 0
        self._timer: asyncio.Handle | None = None
        self._pause = _AUDIT_DELAY_SECONDS
        self._audit: Generator[None, None, None] | None = None
        # An audit under way has counted these children as living, so their removal belongs to the next one.
        self._read_alive: set[str] | None = None
        self._later: _Removals | None = None
        if parent:
            parent.children = parent.children or {}
            parent.children[path] = self

    @property
    def key(self) -> str:
        return str(CgroupKey(self._context.boot_id, self.inode, self.path))

    def take_baseline(self, kills_dealt_with: int | None) -> int:
        """Use from before start-up is not counted, but for kills beyond those that an earlier exporter dealt with.

        Gives how many of those there are.
        """
        reading = self._residue()
        try:
            while True:
                next(reading)
        except StopIteration as done:
            self._removed.known = done.value[0] if done.value else Counts()
        self._end_reading()
        self._noted_kills = -1 if kills_dealt_with else 0
        self._note_kills()
        missed = 0 if kills_dealt_with is None else max(self._removed.known.oom_kills - kills_dealt_with, 0)
        self._context.fleet.apply(Unattributed(0, missed))
        return missed

    def expect_unseen(self, *, sandbox: bool) -> None:
        removals = self._later or self._removed
        removals.unseen_sandboxes |= sandbox
        removals.other_cgroups |= not sandbox
        self._schedule()

    def remove(self) -> None:
        """Safe to repeat: a failed reading, an audit and the kernel's notice may each be the first to know."""
        parent, self._parent = self._parent, None
        if parent is None:
            return
        self._stop_audit()
        for child in list((self.children or {}).values()):
            child.remove()
        self._stop_audit()
        if parent.children and parent.children.get(self.path) is self:
            del parent.children[self.path]
        removed, known = self._removed, Counts()
        if self.tracker:
            last, run, may_have_run = self.tracker.removed()
            known = Counts.of(last)
            removed.unseen_sandboxes |= may_have_run
            if run and run.candidate and run.candidate.kind == "pod" and not run.is_sandbox:
                run.end(exact=False)  # it only holds sandboxes, whose own readings are what counts
                known = Counts()
            elif run:
                removed.suspects.append(run)
        elif self.children is None:
            known, removed.other_cgroups = self._audited or Counts(), True
        removed.known = known.at_least(removed.known)
        self._context.notes.forget(self.key)
        (parent._later if parent._later and self.path in (parent._read_alive or ()) else parent._removed).add(removed)
        parent._note_kills()
        if removed.needs_audit:
            parent._schedule()

    def finish_audits(self) -> None:
        """At once, because the exporter is stopping."""
        while self._timer and (self._removed.suspects or self._audit or self._later):
            self._timer.cancel()
            self._step()
        self._stop_audit()

    def _schedule(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(self._pause, self._step)

    def _step(self) -> None:
        if self._audit is None:
            self._context.notifier.drain()
            if self._parent is not None and inode_of(self.path) != self.inode:
                self.remove()
            if self._timer is None:
                return  # it has been removed, and its parent has taken over
            self._audit, self._pause = self._audit_in_steps(), 0
        began, audit = time.thread_time(), self._audit
        is_done = next(audit, True)
        self._pause += _AUDIT_REST * (time.thread_time() - began)
        if not is_done:
            self._timer = asyncio.get_running_loop().call_soon(self._step)
            return
        self._timer, self._audit, self._pause = None, None, max(self._pause, _AUDIT_DELAY_SECONDS)
        if self._removed.needs_audit:
            self._schedule()

    def _stop_audit(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._audit = None
        self._end_reading()

    def _audit_in_steps(self) -> Generator[None, None, None]:
        residue, steady = (yield from self._residue()) or (Counts(), True)
        removed = self._removed
        missing = residue.plus(removed.known, -1).at_least(Counts())
        self._removed = _Removals(removed.known.plus(missing))
        self._removed.unseen_sandboxes = not steady
        self._end_reading()
        self._note_kills()

        suspects = removed.suspects
        if len(suspects) == 1 and steady and not (removed.unseen_sandboxes or removed.other_cgroups):
            suspects[0].add_recovered_kills(missing.oom_kills, "memory_limit" if missing.oom_events else None)
            suspects[0].end(exact=False, recovered_cpu_seconds=missing.cpu_seconds)
            return
        if removed.unseen_sandboxes or any(each.is_sandbox or not each.is_baseline for each in suspects):
            self._give_to_fleet(Unattributed(missing.cpu_seconds, missing.oom_kills))
        for run in suspects:
            run.end(exact=False, suspected=missing.oom_kills > 0 or not steady)

    def _give_to_fleet(self, missing: Unattributed) -> None:
        """Unless this is a pod that turns out to be one sandbox, whose own readings hold all that its children used."""
        fleet, pod = self._context.fleet, self.tracker.newest if self.tracker else None
        if pod is None:
            fleet.apply(missing)
        elif (missing.kills or missing.cpu_seconds) and not pod.is_sandbox:
            asyncio.get_running_loop().call_later(
                _POD_SECONDS, lambda: None if pod.is_sandbox else fleet.apply(missing)
            )

    def _note_kills(self) -> None:
        count = self._removed.known.oom_kills + (self._later.known.oom_kills if self._later else 0)
        if count != self._noted_kills:
            self._noted_kills = count
            self._context.notes.note_removed_kills(self.key, count)

    def _end_reading(self) -> None:
        later, self._later, self._read_alive = self._later, None, None
        if later:
            self._removed.add(later)

    def _residue(self) -> Generator[None, None, tuple[Counts, bool] | None]:
        """The parent's counts less its living children's, and whether no kill came while they were read.

        The parent is read first, so that the residue may be too small but is never too large.
        """
        for attempts_left in range(_AUDIT_ATTEMPTS - 1, -1, -1):
            self._end_reading()
            whole, present = _read(self.path), subfolders(self.path)
            if whole is None or present is None:
                return None
            residue = whole.plus(Counts(oom_events=peek(self.path, "own_oom_events") or 0), -1)
            expected, living = set(self.children or ()), set[str]()
            self._read_alive, self._later = living, _Removals()
            for number, (name, inode) in enumerate(present.items()):
                if number % _CHILDREN_AT_ONCE == 0 and len(present) > _CHILDREN_AT_ONCE:
                    yield
                path = f"{self.path}/{name}"
                counts = _read(path)
                if counts is None and inode_of(path) != inode:
                    continue
                residue = residue.plus(counts or Counts(peek(path, "cpu_usage") or 0), -1)
                if (child := (self.children or {}).get(path)) and child.inode == inode:
                    child._audited = None if child.tracker else counts
                    living.add(path)
            for path in expected - living:
                if child := (self.children or {}).get(path):
                    child.remove()
            after = _read(self.path)
            steady = after is not None and after.oom_kills == whole.oom_kills
            if steady or not attempts_left:
                return residue, steady
        return None
