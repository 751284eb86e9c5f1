"""One sandbox on cgroup v1, as gVisor and older hosts show it. It has no PSI and raises no events."""

import os
from collections.abc import Iterator
from typing import Any

from sandbox_exporter.model import UNLIMITED, Sample
from sandbox_exporter.sources import parsers, procfs
from sandbox_exporter.sources.base import Gone, less
from sandbox_exporter.sources.files import read_file
from sandbox_exporter.sources.procfs import Placement

_NANO = 1e9
_NO_LIMIT_FROM = 1 << 62  # v1 writes "unlimited" as the largest number of whole pages
_MEMORY_STAT = parsers.keyed(
    "total_rss",
    "total_cache",
    "total_inactive_file",
    "total_active_file",
    "total_swap",
    "total_workingset_refault_file",
    "hierarchical_memory_limit",
)
_CPU_STAT = parsers.keyed("nr_periods", "nr_throttled", "throttled_time")
_OOM_CONTROL = parsers.keyed("oom_kill")
_PIDS_EVENTS = parsers.keyed("max")


class Cgroup1:
    def __init__(self, places: dict[str, Placement], *, proc: str, host_cpus: int, host_memory: int) -> None:
        self._places = places
        self._host_cpus = host_cpus
        self._host_memory = host_memory
        self._unreadable: list[str] = []
        self._process_cpu = procfs.ProcessCpu(proc)
        # Where only memory is confined, the CPU accounts are the whole host's.
        self._cpu_is_hosts = self._is_hosts("cpuacct") and not self._is_hosts("memory")

    def cpu_changed(self) -> bool:
        return True

    def close(self) -> None:
        pass

    def read(self, now: float) -> Sample:
        memory = self._folder("memory")
        if memory is None or not os.path.isdir(memory):
            raise Gone(memory)
        self._unreadable = []
        usage = self._value(memory, "memory.usage_in_bytes")
        stat = self._values(memory, "memory.stat", _MEMORY_STAT) or (None,) * 7
        anon, cache, inactive, active, swap, refaults, inherited_limit = stat
        own_limit = min(self._value(level, "memory.limit_in_bytes") or UNLIMITED for level in self._levels("memory"))
        memory_limit = min(own_limit, inherited_limit or UNLIMITED)
        memory_limit = UNLIMITED if memory_limit >= _NO_LIMIT_FROM else memory_limit
        unreclaimable = less(usage, inactive, active)
        # What siblings hold under a limit on an ancestor is not read here, so what is left of it is unknown.
        is_shared = (
            memory_limit < (self._value(memory, "memory.limit_in_bytes") or UNLIMITED) and memory_limit != UNLIMITED
        )
        peak = self._value(memory, "memory.max_usage_in_bytes")

        quotas = [(self._quota(level), level) for level in self._levels("cpu")]
        cpu_limit, quota_owner = min(quotas, key=lambda quota: quota[0], default=(UNLIMITED, None))
        if self._cpu_is_hosts and cpu_limit == UNLIMITED:
            quota_owner = None
        periods, throttled_periods, throttled = self._values(quota_owner, "cpu.stat", _CPU_STAT) or (None,) * 3
        visible = self._value(self._folder("cpuset"), "cpuset.effective_cpus", parsers.cpu_list) or self._host_cpus
        pids_limits = (self._value(level, "pids.max", parsers.limit) for level in self._levels("pids"))
        return Sample(
            now,
            "cgroup1",
            populated=1,
            cpu_usage=self._cpu_usage(memory),
            cpu_limit=cpu_limit,
            cpu_visible=visible,
            cpu_capacity=None if "cpu.cfs_quota_us" in self._unreadable else min(cpu_limit, visible),
            cpu_periods=periods,
            cpu_throttled_periods=throttled_periods,
            cpu_throttled=throttled and throttled / _NANO,
            memory_usage=usage,
            memory_peak=peak,
            memory_swap_peak=less(self._value(memory, "memory.memsw.max_usage_in_bytes"), peak),
            memory_limit=memory_limit,
            memory_capacity=(
                None if "memory.limit_in_bytes" in self._unreadable else min(memory_limit, self._host_memory)
            ),
            memory_working_set=less(usage, inactive),
            memory_unreclaimable=unreclaimable,
            memory_headroom=None if unreclaimable is None or is_shared else max(memory_limit - unreclaimable, 0),
            memory_anon=anon,
            memory_file=cache,
            memory_inactive_file=inactive,
            memory_active_file=active,
            memory_swap=swap,
            memory_refaults=refaults,
            memory_max_events=self._value(memory, "memory.failcnt"),
            oom_kills=self._value(memory, "memory.oom_control", _OOM_CONTROL),
            pids=self._value(self._folder("pids"), "pids.current"),
            pids_limit=min((limit for limit in pids_limits if limit is not None), default=None),
            pids_refused=self._value(self._folder("pids"), "pids.events", _PIDS_EVENTS),
            unreadable=tuple(self._unreadable),
        )

    def _cpu_usage(self, memory: str) -> float | None:
        if not self._cpu_is_hosts and "cpuacct" in self._places:
            nanoseconds = self._value(self._folder("cpuacct"), "cpuacct.usage")
            return None if nanoseconds is None else nanoseconds / _NANO
        return self._process_cpu.total(memory)

    def _quota(self, folder: str) -> float:
        quota = self._value(folder, "cpu.cfs_quota_us", lambda data: (int(data),))
        period = quota and quota > 0 and self._value(folder, "cpu.cfs_period_us")
        return float(quota / period) if period else UNLIMITED

    def _is_hosts(self, controller: str) -> bool:
        """Only the true root of a hierarchy has this file."""
        return controller in self._places and os.path.exists(f"{self._folder(controller)}/release_agent")

    def _folder(self, controller: str) -> str | None:
        return self._places[controller].path if controller in self._places else None

    def _levels(self, controller: str) -> Iterator[str]:
        """The cgroup, then its ancestors up to the mount."""
        if place := self._places.get(controller):
            parts = place.relative.split("/") if place.relative else []
            for depth in range(len(parts), -1, -1):
                yield os.path.join(place.mount, *parts[:depth])

    def _values(self, folder: str | None, name: str, parse: parsers.Parser) -> tuple[Any, ...] | None:
        if folder is None:
            return None
        try:
            data = read_file(f"{folder}/{name}")
            return parse(data) if data else None
        except FileNotFoundError:
            return None
        except (OSError, ValueError):
            self._unreadable.append(name)
            return None

    def _value(self, folder: str | None, name: str, parse: parsers.Parser = parsers.number) -> Any:
        values = self._values(folder, name, parse)
        return values and values[0]
