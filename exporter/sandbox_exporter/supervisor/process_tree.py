"""Samples of a run that has no cgroup, from its processes. Its limits are those of the sandbox around it."""

import contextlib
import os
import re
from collections import deque
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sandbox_exporter.errors import UserError
from sandbox_exporter.inspector import Inspection, Inspector
from sandbox_exporter.model import SIGKILL_EXIT_CODE, UNLIMITED, Sample
from sandbox_exporter.sources import procfs
from sandbox_exporter.sources.base import Gone
from sandbox_exporter.sources.files import read_optional
from sandbox_exporter.sources.locate import Target, locate
from sandbox_exporter.supervisor.processes import descendants
from sandbox_exporter.supervisor.reaper import Outcome

if TYPE_CHECKING:
    import psutil

_RECENT_SECONDS = 3  # how long before a SIGKILL an OOM kill around us is taken for its cause


class ProcessTree:
    def __init__(self) -> None:
        self.reaper: int | None = None
        self._around: Target | None = None
        with contextlib.suppress(UserError):
            self._around = locate()
        self.enclosing_cgroup = self._around and self._around.path
        self._outer: deque[Sample] = deque(maxlen=_RECENT_SECONDS + 1)  # about a second apart
        self._cpu_seconds = 0.0
        # The kernel gives nobody the time of a child whose parent ignores SIGCHLD, so each one's own is kept too.
        self._own_seconds: dict[int, float] = {}
        self._seconds_of_gone = 0.0

    def inspector(self, inspection: Inspection) -> Inspector:
        return Inspector(inspection, None, pids_of=lambda: descendants(self.reaper) if self.reaper else [])

    def read(self, now: float) -> Sample:
        if not self._outer or now - self._outer[-1].at >= 1:
            self._outer.append(self._read_around(now))
        if self.reaper is None:
            return self._sample(now)
        import psutil  # slow to import, and a short command ends before it is needed

        pids = descendants(self.reaper)
        cpu_seconds, usage, held, threads = 0.0, 0, 0, 0
        with contextlib.suppress(psutil.Error):
            reaped = psutil.Process(self.reaper).cpu_times()
            cpu_seconds = reaped.children_user + reaped.children_system
        # Parents first: a child that is reaped meanwhile is then missed for now, and never counted twice.
        for pid in pids:
            with contextlib.suppress(psutil.Error), (process := psutil.Process(pid)).oneshot():
                times = process.cpu_times()
                cpu_seconds += sum(times[:4])
                self._own_seconds[pid] = times.user + times.system
                resident, anonymous = _memory(process, shares=len(pids) > 1)
                usage, held, threads = usage + resident, held + anonymous, threads + process.num_threads()
        for pid in self._own_seconds.keys() - pids:
            if not psutil.pid_exists(pid):  # a listing can miss one that is changing parents
                self._seconds_of_gone += self._own_seconds.pop(pid)
        seen = self._seconds_of_gone + sum(self._own_seconds.values())
        self._cpu_seconds = max(self._cpu_seconds, round(max(cpu_seconds, seen), 6))
        if not usage:
            return self._sample(now)
        return replace(self._sample(now), memory_usage=usage, memory_unreclaimable=held, pids=threads)

    def read_last(self, now: float, outcome: Outcome) -> Sample:
        self._cpu_seconds = max(self._cpu_seconds, outcome.cpu_seconds or 0)
        around = self._read_around(now) if outcome.exit_code == SIGKILL_EXIT_CODE and not outcome.cut_short else None
        killed = around is not None and (around.oom_kills or 0) > (self._outer[0].oom_kills or 0)
        return replace(
            self._sample(now),
            populated=0,
            oom_kills=1 if killed else None,
            kill_cause=around.kill_cause if around and killed else None,
            memory_usage=outcome.largest_process,  # a spike may have fallen between two readings
            memory_needed_at_most=outcome.memory_at_most,
        )

    def _sample(self, now: float) -> Sample:
        outer = self._outer[-1]
        return Sample(
            now,
            "psutil",
            populated=1,
            cpu_usage=self._cpu_seconds,
            cpu_limit=outer.cpu_limit,
            cpu_visible=outer.cpu_visible,
            cpu_capacity=outer.cpu_capacity,
            memory_limit=outer.memory_limit,
            memory_capacity=outer.memory_capacity,
            pids_limit=outer.pids_limit,
        )

    def _read_around(self, now: float) -> Sample:
        with contextlib.suppress(Gone):
            if self._around:
                return self._around.source.read(now)
        if self._outer:
            return replace(self._outer[-1], at=now)
        cpus = len(os.sched_getaffinity(0))
        return Sample(
            now,
            "psutil",
            cpu_limit=UNLIMITED,
            cpu_visible=cpus,
            cpu_capacity=cpus,
            memory_capacity=procfs.host_memory("/proc"),
        )


def _memory(process: "psutil.Process", *, shares: bool) -> tuple[int, int]:
    """Resident bytes, and those of them that are no file's cache. A page that processes share is counted once."""
    rollup = read_optional(f"/proc/{process.pid}/smaps_rollup") if shares else b""
    if parts := re.search(rb"(?s)\nPss: +(\d+).*\nPss_File: +(\d+)", rollup):
        return int(parts[1]) * 1024, (int(parts[1]) - int(parts[2])) * 1024
    memory = process.memory_info()
    return memory.rss, memory.rss - memory.shared
