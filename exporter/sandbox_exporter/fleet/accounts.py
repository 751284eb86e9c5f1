"""Recovers what a cgroup used after our last reading of it, from its parent.

A parent's counters keep a removed child's CPU time and kills. So the parent's count, less its living children's,
less what the removed ones were known to have used, is what we missed.
"""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.fleet.tracker import Context, Tracker, conclude
from sandbox_exporter.sources.cgroup_files import peek
from sandbox_exporter.sources.files import inode_of, subfolders

_AUDIT_DELAY_SECONDS = 0.02
_AUDIT_REST = 10  # times as long as the last audit took, which bounds their share of a CPU
_AUDIT_ATTEMPTS = 3
_POD_SECONDS = 4  # by when a pod under gVisor or Kata is known for one


class Counts(NamedTuple):
    cpu_seconds: float = 0
    oom_kills: int = 0

    def plus(self, other: "Counts", sign: int = 1) -> "Counts":
        return Counts(self.cpu_seconds + sign * other.cpu_seconds, self.oom_kills + sign * other.oom_kills)

    def at_least(self, other: "Counts") -> "Counts":
        return Counts(max(self.cpu_seconds, other.cpu_seconds), max(self.oom_kills, other.oom_kills))


def _read(path: str) -> Counts | None:
    """None for the true root, whose CPU time is the whole host's, and for a cgroup that has gone."""
    cpu_seconds, oom_kills = peek(path, "cpu_usage"), peek(path, "oom_kills")
    return None if oom_kills is None else Counts(cpu_seconds or 0, oom_kills)


class Account:
    """One cgroup, sandbox or not."""

    def __init__(
        self, path: str, inode: int, parent: "Account | None", context: Context, unattributed: Callable[[Counts], None]
    ) -> None:
        self.path = path
        self.inode = inode
        self.tracker: Tracker | None = None
        self.children: dict[str, Account] = {}  # by path
        self._had_children = False
        self._parent = parent
        self._context = context
        self._unattributed = unattributed
        self._audited = Counts()  # its own counters at its parent's last audit
        self._settled = Counts()  # what its removed children are known to have used
        # Who may have used what is missing.
        self._suspects: list[Sandbox] = []
        self._unseen_sandboxes = self._other_cgroups = False
        self._timer: asyncio.TimerHandle | None = None
        self._pause = _AUDIT_DELAY_SECONDS
        if parent:
            parent.children[path] = self
            parent._had_children = True

    def open_books(self) -> None:
        """What was used before the exporter started is no news."""
        self._settled = (self._residue() or (Counts(), True))[0]

    def expect_unseen(self, *, sandbox: bool) -> None:
        self._unseen_sandboxes |= sandbox
        self._other_cgroups |= not sandbox
        self._schedule()

    def remove(self) -> None:
        """Safe to repeat: a failed reading, an audit and the kernel's notice may each be the first to know."""
        parent, self._parent = self._parent, None
        if parent is None:
            return
        for child in list(self.children.values()):
            child.remove()
        self.close_timer()
        if parent.children.get(self.path) is self:
            del parent.children[self.path]
        if self.tracker:
            cpu_seconds, oom_kills, sandbox, may_have_run = self.tracker.removed()
            known = Counts(cpu_seconds, oom_kills)
            self._unseen_sandboxes |= may_have_run
            if sandbox and sandbox.candidate and sandbox.candidate.kind == "pod" and not sandbox.identity:
                conclude(sandbox, self._context)  # it only holds sandboxes, whose own readings are what counts
                known = Counts()
            elif sandbox:
                self._suspects.append(sandbox)
        elif self._had_children:
            known = Counts()
        else:
            known, self._other_cgroups = self._audited, True
        known = known.at_least(self._settled)
        parent._settled = parent._settled.plus(known)
        parent._suspects += self._suspects
        parent._unseen_sandboxes |= self._unseen_sandboxes
        parent._other_cgroups |= self._other_cgroups
        if self._suspects or self._unseen_sandboxes or self._other_cgroups:
            parent._schedule()

    def close_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def audit(self) -> None:
        self._context.notifier.drain()
        began, missing, steady = time.thread_time(), Counts(), True
        if self._parent is not None and inode_of(self.path) != self.inode:
            self.remove()
        if self._timer is None:
            return  # it has been removed, and its parent has taken over
        if found := self._residue():
            residue, steady = found
            missing = residue.plus(self._settled, -1).at_least(Counts())
            self._settled = self._settled.plus(missing)
        self.close_timer()
        suspects, unseen, others = self._suspects, self._unseen_sandboxes, self._other_cgroups
        self._suspects, self._unseen_sandboxes, self._other_cgroups = [], False, False
        self._pause = max(_AUDIT_DELAY_SECONDS, _AUDIT_REST * (time.thread_time() - began))

        alone = len(suspects) == 1 and steady and not (unseen or others)
        if alone:
            suspects[0].life.recover(cpu_seconds=missing.cpu_seconds, oom_kills=missing.oom_kills)
            if missing.oom_kills:
                self._context.roster.killed(suspects[0])
        elif unseen or any(each.identity or not each.adopted for each in suspects):
            self._give_to_fleet(missing)
        for sandbox in suspects:
            conclude(sandbox, self._context, suspected=not alone and (missing.oom_kills > 0 or not steady))
        if not steady:
            self.expect_unseen(sandbox=True)

    def _give_to_fleet(self, missing: Counts) -> None:
        """Unless this is a pod that turns out to be one sandbox, whose own readings hold all that its children used."""
        pod = self.tracker.newest if self.tracker else None
        if pod is None:
            self._unattributed(missing)
        elif any(missing):
            asyncio.get_running_loop().call_later(_POD_SECONDS, lambda: pod.identity or self._unattributed(missing))

    def _schedule(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(self._pause, self.audit)

    def _residue(self) -> tuple[Counts, bool] | None:
        """The parent's counts less its living children's, and whether no kill came while they were read.

        The parent is read first, so that the residue may be too small but is never too large.
        """
        for attempts_left in range(_AUDIT_ATTEMPTS - 1, -1, -1):
            whole, present = _read(self.path), subfolders(self.path)
            if whole is None or present is None:
                return None
            residue, living = whole, set()
            for name, inode in present.items():
                path = f"{self.path}/{name}"
                counts = _read(path)
                if counts is None and inode_of(path) != inode:
                    continue
                residue = residue.plus(counts or Counts(peek(path, "cpu_usage") or 0), -1)
                if (child := self.children.get(path)) and child.inode == inode:
                    child._audited = counts or Counts()
                    living.add(path)
            for path in self.children.keys() - living:
                self.children[path].remove()
            after = _read(self.path)
            steady = after is not None and after.oom_kills == whole.oom_kills
            if steady or not attempts_left:
                return residue, steady
        return None
