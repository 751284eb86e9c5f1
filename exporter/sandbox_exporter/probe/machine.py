"""A probed machine with no cgroup, such as a microVM or gVisor. psutil reads only the machine that it runs on."""

import contextlib
import re
from typing import Any

from sandbox_exporter.model import UNLIMITED, Sample
from sandbox_exporter.sources import parsers, procfs
from sandbox_exporter.sources.base import less
from sandbox_exporter.sources.files import read_optional

_MEMORY = parsers.keyed("MemFree:", "MemAvailable:")
_TICKS = 100  # a second


def busy_seconds(stat: bytes) -> float:
    """`cpu  4705 356 584 3699176 23060 0 277 0 0 0`: user, nice, system, idle, iowait, irq, softirq, and so on."""
    line = re.match(rb"cpu((?: +\d{1,18}){7})", stat)
    ticks = list(map(int, line[1].split())) if line else []
    return (sum(ticks[:3]) + sum(ticks[5:])) / _TICKS


class ProbedMachine:
    def __init__(self, proc: str, members: str, *, cpus: int, memory: int) -> None:
        """`members` is a folder whose cgroup.procs lists the processes."""
        self._proc = proc
        self._members = members
        self._cpus = cpus
        self._memory = memory
        self._process_cpu = procfs.ProcessCpu(proc)

    def cpu_changed(self) -> bool:
        return True

    def close(self) -> None:
        pass

    def read(self, now: float) -> Sample:
        free, available = (each and each * 1024 for each in _MEMORY(read_optional(f"{self._proc}/meminfo")))
        # gVisor's /proc/stat stays at 0.
        cpu_usage = busy_seconds(read_optional(f"{self._proc}/stat")) or self._process_cpu.total(self._members)
        pressure: dict[str, Any] = {}
        for resource in ("cpu", "memory", "io"):
            with contextlib.suppress(ValueError):
                times = parsers.pressure(read_optional(f"{self._proc}/pressure/{resource}"))
                pressure[f"{resource}_waiting"], pressure[f"{resource}_stalled"] = times
        return Sample(
            now,
            "psutil",  # the name of the source that reads a whole machine
            cpu_usage=cpu_usage,
            cpu_limit=UNLIMITED,
            cpu_visible=self._cpus,
            cpu_capacity=self._cpus,
            memory_usage=less(self._memory, free),
            memory_unreclaimable=less(self._memory, available and max(available, free or 0)),
            memory_limit=UNLIMITED,
            memory_capacity=self._memory,
            memory_swap=procfs.swap_used(self._proc),
            oom_kills=procfs.oom_kills(self._proc),
            **pressure,
        )
