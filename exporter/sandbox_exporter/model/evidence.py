"""The facts from which a sandbox's end is judged, and the verdict."""

import math

from msgspec import Struct

from sandbox_exporter.model.processes import Hidden
from sandbox_exporter.model.record import Cause, Neighbour, Process, Reason, ReasonSource
from sandbox_exporter.model.sample import KillCause


class KillSeen(Struct, frozen=True, kw_only=True):
    """A rise in a sandbox's count of OOM kills."""

    at: float  # monotonic clock
    count: int
    total: int  # the sandbox's kills so far, with these
    group_kills: int = 0  # its cgroup's own count of them by then
    whole_sandbox: bool = False  # a group kill of the sandbox itself, and not of a cgroup inside it
    cause: KillCause | None = None
    outlived: bool = False
    neighbours: tuple[Neighbour, ...] = ()
    process: Process | None = None
    hidden: Hidden | None = None
    is_unlogged: bool = False  # we may not read the kernel log


class Stop(Struct, frozen=True, kw_only=True):
    """Something that was done to end a sandbox. It may not have been what ended it."""

    cause: Cause | None
    message: str
    # It can explain only an end in this span of Unix time, and only with one of these exit codes if any are given.
    since: float = -math.inf
    until: float = math.inf
    exit_codes: tuple[int | None, ...] = ()
    forced: bool = False  # it is known to have been a SIGKILL

    def explains(self, ended_at: float, exit_code: int | None) -> bool:
        return self.since <= ended_at <= self.until and (not self.exit_codes or exit_code in self.exit_codes)


class Statement(Struct, frozen=True, kw_only=True):
    """All that a runtime or a supervisor has said of one run's end."""

    source: ReasonSource = "runtime"
    exit_code: int | None = None
    exit_message: str | None = None  # in place of the usual words for a plain exit
    ended_at: float | None = None  # Unix time
    oom: bool = False  # runtimes set this for any kill, however long ago
    oom_at: float | None = None  # when it reported the last of them, in Unix time
    isolated: bool = False  # a kill on the host ends the guest kernel, whose exit code then means nothing
    stops: tuple[Stop, ...] = ()
    start_error: str | None = None
    lost: str | None = None  # why its end cannot be known
    note: str = ""  # added to any message


class Evidence(Struct, frozen=True, kw_only=True):
    ended: float  # monotonic clock
    ended_at: float  # the same in Unix time
    kills: tuple[KillSeen, ...] = ()
    daemon_kill: bool = False  # systemd-oomd marked its cgroup
    exact: bool = True  # its cgroup was read after the end
    suspected: bool = False  # an OOM kill among several removed cgroups may have been its own
    unseen: str | None = None  # why its cgroup says nothing of its end
    statement: Statement | None = None


class Verdict(Struct, frozen=True, kw_only=True):
    reason: Reason
    source: ReasonSource
    message: str
    cause: Cause | None = None
    exit_code: int | None = None  # only where the reason is Exited
    outlived_kills: int = 0
    is_certain: bool = False  # nothing more that the runtime may say would change it
