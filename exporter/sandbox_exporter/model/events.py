"""What watchers, runtimes and supervisors tell the fleet.

Each is a fact about one run, named by its uid. Each says all that its sender knows of that kind so far, so the fleet
may get them twice or out of order. Times are on the monotonic clock, unless their names end in `_at`.
"""

from typing import NamedTuple

from msgspec import Struct

from sandbox_exporter.model.evidence import KillSeen, Statement
from sandbox_exporter.model.identity import Identity
from sandbox_exporter.model.processes import ProcessList
from sandbox_exporter.model.record import Record
from sandbox_exporter.model.sample import Sample


class Tally(NamedTuple):
    """What one sandbox adds to its workload's totals."""

    cpu_seconds: float = 0
    throttled_seconds: float = 0
    stalled_seconds: float = 0  # on memory
    kills: int = 0
    outlived_kills: int = 0


class StepStart(Struct, frozen=True):
    """Where an open step began."""

    index: int
    name: str
    first: Sample
    kills_before: int


class Resumed(Struct, frozen=True):
    """What an earlier exporter knew of a run."""

    record: Record
    counted: Tally  # what was in its totals
    is_complete: bool  # it stopped in good order, so it counted nothing after this
    open_steps: tuple[StepStart, ...] = ()


class Appeared(Struct, frozen=True, kw_only=True):
    uid: str
    first: Sample
    started: float
    started_at: float
    before: Sample | None = None  # the last reading of an earlier run in the same cgroup
    kills: tuple[KillSeen, ...] = ()  # that are already known
    is_baseline: bool = False  # it is older than the exporter, so its use so far is not counted
    resumed: Resumed | None = None
    cgroup_key: str | None = None  # None where its record is not this exporter's to store
    inside: str | None = None  # the uid of a sandbox whose counters include this one's


class Named(Struct, frozen=True):
    uid: str
    time: float
    identity: Identity


class KillsSeen(Struct, frozen=True):
    uid: str
    kills: tuple[KillSeen, ...]


class ProcessesSeen(Struct, frozen=True):
    uid: str
    processes: ProcessList


class StepBegan(Struct, frozen=True):
    """At the sandbox's latest reading."""

    uid: str
    index: int
    name: str


class StepEnded(Struct, frozen=True):
    uid: str
    index: int


class Emptied(Struct, frozen=True):
    """Its last process has gone, and its last reading is a moment away. With no time, a process has come back."""

    uid: str
    time: float | None


class Ended(Struct, frozen=True, kw_only=True):
    """Its cgroup has nothing more to tell."""

    uid: str
    time: float
    ended_at: float
    last: Sample | None = None
    kills: tuple[KillSeen, ...] = ()
    exact: bool = True
    time_is_known: bool = True  # else `time` is when it was last known to run
    recovered_cpu_seconds: float = 0  # used after its last reading, as its parent shows
    suspected: bool = False
    unseen: str | None = None


class RuntimeSaid(Struct, frozen=True):
    uid: str
    time: float
    statement: Statement | None
    is_last: bool  # no more is expected, so the verdict need not wait


class Reported(Struct, frozen=True):
    """Another process follows this run and writes its record."""

    uid: str
    record: Record
    latest: Sample
    kills: tuple[KillSeen, ...]


class SaveDue(Struct, frozen=True):
    uid: str
    is_last: bool = False  # the exporter is stopping
    even_unchanged: bool = False


class Closed(Struct, frozen=True):
    """Nothing more will be said of it."""

    uid: str


class Deleted(Struct, frozen=True):
    uid: str


class Unattributed(Struct, frozen=True):
    """Use that a parent cgroup counted, by a sandbox that is not known."""

    cpu_seconds: float
    kills: int


RunEvent = (
    Appeared
    | Named
    | KillsSeen
    | ProcessesSeen
    | StepBegan
    | StepEnded
    | Emptied
    | Ended
    | RuntimeSaid
    | Reported
    | SaveDue
    | Closed
    | Deleted
)
Event = RunEvent | Unattributed
