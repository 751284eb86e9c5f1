"""Reads one sandbox's processes when that is worth it, and names the victims of its kills."""

import math
import os
import time
from array import array
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from sandbox_exporter.analysis.programs import grouped, process_list
from sandbox_exporter.analysis.victims import inferred_victim
from sandbox_exporter.config import Config
from sandbox_exporter.model import Process, Program, Sample
from sandbox_exporter.model.evidence import KillSeen
from sandbox_exporter.model.processes import Hidden, ProcessList, ProcessReading
from sandbox_exporter.model.sample import is_near_limit, room_left
from sandbox_exporter.sources.cgroup_files import peek
from sandbox_exporter.sources.kernel_log import KernelLog
from sandbox_exporter.sources.mounts import memory_mounts
from sandbox_exporter.sources.processes import ProcessFiles, pids_in
from sandbox_exporter.sources.program_names import GVISOR
from sandbox_exporter.units import MIB

MOST_READ = 300  # processes in one list: the leading ones, the newest, and the others in turn
_FIRST_RANGES: tuple[tuple[float, float], ...] = ((0, 2 * MIB), (0, 20), (0, MIB))
_LEAST_CPU_STEP, _MOST_CPU_STEP = 1.0, 120.0  # seconds; in between, as much as it has used so far
_STALE_SECONDS = 5  # a list this old names no victim, unless the sandbox has slept since
_GVISOR_NAMES = (GVISOR, "exe", "gvisor_sentry")


class Allowance:
    """Keeps some work within a share of one CPU, after a first burst."""

    __slots__ = ("_burst", "_paid_until", "_share")

    def __init__(self, share: float, *, burst: float) -> None:
        self._share = share
        self._burst = burst / share
        self._paid_until = -math.inf

    def allows(self, now: float) -> bool:
        return now >= self._paid_until

    def charge(self, now: float, cpu_seconds: float) -> None:
        self._paid_until = max(self._paid_until, now - self._burst) + cpu_seconds / self._share


class Inspection:
    """What the inspectors of one exporter or command share."""

    def __init__(self, config: Config, proc: str = "/proc") -> None:
        self.files = ProcessFiles(proc, command_lines=config.processes.command_lines)
        self.log = KernelLog()
        self.routine = Allowance(0.002, burst=0.1)
        self.urgent = Allowance(0.2, burst=0.5)  # near a limit, and at a kill
        self.for_log = Allowance(0.2, burst=0.5)  # apart, so that no list of processes can use it up
        self.least_zombies = config.thresholds.zombies


class Inspector:
    __slots__ = (
        "_allowance", "_cgroup", "_cpu_due", "_listed_cpu", "_pids", "_pids_of", "_ranges", "_root", "_turn",
        "_unnamed_since", "inspection", "is_isolated", "latest",
    )  # fmt: skip

    def __init__(
        self,
        inspection: Inspection,
        cgroup: str | None,
        *,
        root: str | None = None,
        pids_of: Callable[[], list[int]] | None = None,
    ) -> None:
        """`root` is where the cgroups are mounted. `pids_of` lists a sandbox that has no cgroup."""
        self.inspection = inspection
        self.latest: ProcessList | None = None  # that had a process, or could see none
        self.is_isolated = False
        self._cgroup = cgroup
        self._root = root
        self._pids_of = pids_of
        self._pids: Sequence[int] = ()
        self._allowance: Allowance | None = None
        self._turn = 0
        self._listed_cpu = 0.0
        self._unnamed_since: float | None = None
        self._ranges = _FIRST_RANGES  # of memory, tasks and shared memory, within which no list is due
        self._cpu_due = _LEAST_CPU_STEP

    def is_due(self, sample: Sample) -> bool:
        """This runs at every tick for each sandbox that has been read."""
        (least, most), (fewest, most_tasks), (least_shared, most_shared) = self._ranges
        return not (
            least <= (sample.memory_unreclaimable or 0) <= most
            and (sample.cpu_usage or 0) < self._cpu_due
            and fewest <= (sample.pids or 0) <= most_tasks
            and least_shared <= (sample.memory_shared or 0) <= most_shared
        )

    def rest_until_moved(self, sample: Sample) -> None:
        """Far from any limit, only a new high is worth a list. A fall matters where it may end a finding."""
        held, cpu, tasks, shared = (
            sample.memory_unreclaimable or 0,
            sample.cpu_usage or 0,
            sample.pids or 0,
            sample.memory_shared or 0,
        )
        (_, most), (_, most_tasks), (_, most_shared) = self._ranges
        room, latest = room_left(sample), self.latest
        if is_near_limit(sample):
            memory, self._cpu_due = (0.75 * held, held + min(held / 8, room / 4)), cpu + _LEAST_CPU_STEP / 2
        else:
            memory = (0, min(max(most, 1.125 * held), (held + room) / 3))
            self._cpu_due = cpu + min(max(cpu, _LEAST_CPU_STEP), _MOST_CPU_STEP)
        self._ranges = (
            memory,
            (0.75 * tasks, 1.25 * tasks) if latest and latest.zombies else (0, max(most_tasks, 20 + 1.25 * tasks)),
            (0.98 * shared, 1.02 * shared) if latest and latest.mounts else (0, max(most_shared, 1.05 * shared)),
        )

    def look(self, sample: Sample, *, is_asked: bool = False) -> ProcessList | None:
        """None where there was nothing to see, or no CPU time to spare."""
        shared = self.inspection.urgent if is_asked or is_near_limit(sample) else self.inspection.routine
        earlier_pids, readings = self._pids, self._read(sample.at, shared)
        if readings is None:
            return None
        if self._cgroup and (peek(self._cgroup, "oom_kills") or 0) > (sample.oom_kills or 0):
            self._pids = array("i", {*earlier_pids, *self._pids})
            return None  # a kill came first, so the list before this one is the last that has its victim
        hidden = self._hidden(readings)
        if hidden:
            self.latest = ProcessList(at=sample.at, held_bytes=sample.memory_unreclaimable or 0, hidden=hidden)
        elif living := [each for each in readings if not each.is_dying]:
            self.latest, self._listed_cpu = self._with_details(living, sample), sample.cpu_usage or 0
        self.rest_until_moved(sample)
        return self.latest if hidden or living else None

    def programs_now(self, sample: Sample) -> list[Program] | Hidden:
        readings = self._read_processes()
        return self._hidden(readings) or grouped(readings, sample, {})

    def note_pids(self) -> None:
        """At a limit, because a victim that lives for a moment can be tied to its sandbox only by its id."""
        if self.inspection.log.is_readable:
            self._pids = array("i", {*self._pids[-MOST_READ:], *self._list()})

    def with_victim(self, kill: KillSeen, previous: Sample, sample: Sample) -> KillSeen:
        """For a kill that `sample` is the first to show."""
        earlier_pids, before = self._pids, self.latest
        after = self._read(sample.at, self.inspection.urgent)
        listed, self._pids = self._pids, array("i", {*earlier_pids, *self._pids})
        self._unnamed_since, self._cpu_due = previous.at, 0
        kill = replace(kill, hidden=self._hidden(after or ()) or (before.hidden if before else None))
        if before and sample.at - before.at > _STALE_SECONDS and (previous.cpu_usage or 0) - self._listed_cpu > 0.1:
            before = None
        if after is not None and not kill.hidden:
            unread = set(listed) - {each.pid for each in after} if len(listed) > MOST_READ else ()
            kill = replace(kill, process=inferred_victim(before, after, unread, previous, sample))
        return self.with_logged_victim(kill, sample, may_deduce=False)

    def with_logged_victim(self, kill: KillSeen, sample: Sample, *, may_deduce: bool = True) -> KillSeen:
        """The kernel counts a kill before it logs it, so this is asked again for a moment."""
        log, since, now = self.inspection.log, self._unnamed_since, time.monotonic()
        if since is None:
            return kill
        if self.inspection.for_log.allows(now):
            began = time.thread_time()
            log.refresh(now)
            self.inspection.for_log.charge(now, time.thread_time() - began)
        logged = log.claim(
            self._logged_path(),
            self._pids,
            since=since,
            is_group=kill.count > 1 or kill.whole_sandbox,
            may_deduce=may_deduce,
        )
        if logged or not log.is_readable or sample.at - kill.at > 1:
            self._unnamed_since = None
        if not (logged and logged.name) or kill.hidden == "isolated":
            return kill if log.is_readable else replace(kill, is_unlogged=True)
        if logged.name in _GVISOR_NAMES and (kill.hidden or not self.latest):
            return replace(kill, hidden="isolated", process=None)
        known = (
            each.name
            for each in (self.latest.leading if self.latest else ())
            if (each.pid, each.kernel_name) == (logged.pid, logged.name)
        )
        return replace(
            kill,
            process=Process(
                pid=logged.pid, name=next(known, logged.name), memory_bytes=logged.memory_bytes, certain=True
            ),
        )

    def _logged_path(self) -> bytes | None:
        """The log gives paths from the true root, which alone has no memory.events."""
        root = self._root
        if root and self._cgroup and not os.path.exists(f"{root}/memory.events"):
            return os.fsencode(self._cgroup.removeprefix(root))
        return None

    def _list(self) -> list[int]:
        return self._pids_of() if self._pids_of else pids_in(self._cgroup or "")

    def _read(self, now: float, shared: Allowance) -> list[ProcessReading] | None:
        """One sandbox has a share of its own too, so that a fork bomb leaves some for the others."""
        if not shared.allows(now) or (self._allowance and not self._allowance.allows(now)):
            return None
        began = time.thread_time()
        readings = self._read_processes()
        cost = time.thread_time() - began
        shared.charge(now, cost)
        if len(readings) > MOST_READ / 10:
            self._allowance = self._allowance or Allowance(0.02, burst=0.2)
            self._allowance.charge(now, cost)
        return readings

    def _read_processes(self) -> list[ProcessReading]:
        pids, known = self._list(), {each.pid: each for each in self.latest.leading} if self.latest else {}
        self._pids = array("i", pids)
        if len(pids) > MOST_READ:
            half, self._turn = MOST_READ // 2, (self._turn + MOST_READ // 2) % len(pids)
            pids = list({*known.keys() & pids, *pids[-half:], *pids[self._turn : self._turn + half]})
        return self.inspection.files.read(filter(None, pids), known)

    def _hidden(self, readings: Sequence[ProcessReading]) -> Hidden | None:
        self.is_isolated |= any(each.name == GVISOR for each in readings)
        if self.is_isolated:
            return "isolated"
        is_refused = self._pids and not readings and not os.path.exists(f"{self.inspection.files.proc}/1/stat")
        return "namespace" if is_refused or (self._pids and not any(self._pids)) else None

    def _with_details(self, readings: list[ProcessReading], sample: Sample) -> ProcessList:
        found, files = process_list(readings, sample, self.latest), self.inspection.files
        unlisted_tasks = (sample.pids or 0) - sum(each.threads for each in readings)
        if unlisted_tasks >= self.inspection.least_zombies:
            found = replace(found, zombies=files.zombies(readings, set(self._pids)))
        if (sample.memory_shared or 0) >= MIB:
            process = f"{files.proc}/{max(readings, key=lambda each: each.started).pid}"
            found = replace(found, mounts=memory_mounts(process, sample.memory_shared or 0))
        return found
