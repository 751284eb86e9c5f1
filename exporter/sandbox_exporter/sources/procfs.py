"""What /proc says about a process's cgroups, and about the host."""

import os
import re
from typing import NamedTuple

from sandbox_exporter.sources.files import read_file, read_optional

UNIFIED = ""  # the name of the v2 hierarchy in /proc/PID/cgroup


class Placement(NamedTuple):
    """A process's cgroup in one hierarchy."""

    mount: str
    relative: str  # to the mount; empty for its top

    @property
    def path(self) -> str:
        return os.path.join(self.mount, self.relative).rstrip("/")


def memberships(process: str) -> dict[str, str]:
    """`4:cpu,cpuacct:/docker/1f` and `0::/`, as each controller's path. `process` is a folder such as /proc/self."""
    lines = (line.split(":", 2) for line in os.fsdecode(read_file(f"{process}/cgroup")).split("\n"))
    return {controller: line[2] for line in lines if len(line) == 3 for controller in line[1].split(",")}


def placements(paths: dict[str, str], viewer: str) -> dict[str, Placement]:
    """Where the mounts of the process `viewer` show these cgroups.

    A mount may show only part of a hierarchy. The fourth field says which:
    `36 27 0:32 /docker/1f /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory`
    """
    found: dict[str, Placement] = {}
    for line in os.fsdecode(read_optional(f"{viewer}/mountinfo")).split("\n"):
        mount, _, system = (part.split(" ") for part in line.partition(" - "))
        if system[0] not in ("cgroup", "cgroup2") or len(mount) < 5:
            continue
        top, point = (re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field) for field in mount[3:5])
        for controller in paths.keys() & ([UNIFIED] if system[0] == "cgroup2" else system[-1].split(",")):
            path, prefix = paths[controller].rstrip("/") + "/", top.rstrip("/") + "/"
            relative = path.removeprefix(prefix).strip("/")
            inside = path.startswith(prefix) and ".." not in relative.split("/")
            # A later mount on the same point hides the earlier.
            if inside and (controller not in found or found[controller].mount == point):
                found[controller] = Placement(point, relative)
    return found


def host_memory(procfs: str) -> int:
    total = re.search(rb"MemTotal:\s+(\d+) kB", read_optional(f"{procfs}/meminfo"))
    return int(total[1]) * 1024 if total else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def has_swap(procfs: str) -> bool:
    return not re.search(rb"SwapTotal:\s+0 kB", read_optional(f"{procfs}/meminfo"))


def swap_used(procfs: str) -> int | None:
    swap = re.search(rb"SwapTotal:\s+(\d+) kB\s+SwapFree:\s+(\d+) kB", read_optional(f"{procfs}/meminfo"))
    return (int(swap[1]) - int(swap[2])) * 1024 if swap else None


def host_cpus() -> int:
    # Not os.cpu_count(): PYTHON_CPU_COUNT, which `env` sets, overrides that.
    return os.sysconf("SC_NPROCESSORS_ONLN")


def boot_id(procfs: str) -> str:
    return read_optional(f"{procfs}/sys/kernel/random/boot_id").decode().strip()


def has_own_network(process: str) -> bool:
    """The kernel shows its neighbour tables' statistics in the host's network namespace alone."""
    return os.path.exists(f"{process}/net/dev") and not os.path.exists(f"{process}/net/stat/arp_cache")


def network_bytes(process: str) -> tuple[int, int] | tuple[None, None]:
    """Received and sent on all interfaces but loopback, in that process's namespace."""
    devices = re.findall(rb"(?m)^\s*([^\s:]+):\s*(\d+)(?:\s+\d+){7}\s+(\d+)", read_optional(f"{process}/net/dev"))
    if not devices:
        return None, None
    outward = [(int(received), int(sent)) for name, received, sent in devices if name != b"lo"]
    return sum(received for received, _ in outward), sum(sent for _, sent in outward)


def cpu_seconds(process: str) -> float:
    """The CPU time of a process and of the children that it has reaped; 0 once it has gone."""
    fields = read_optional(f"{process}/stat").rpartition(b")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


class ProcessCpu:
    """The CPU time of a cgroup's processes, for where the cgroup itself does not count it."""

    def __init__(self, proc: str) -> None:
        self._proc = proc
        self._last_sum = self._total = 0.0

    def total(self, cgroup: str) -> float:
        pids = read_optional(f"{cgroup}/cgroup.procs").decode().split()
        now = sum(cpu_seconds(f"{self._proc}/{pid}") for pid in pids)
        # The sum falls when a process is reaped from outside, and a counter must not.
        self._total += max(now - self._last_sum, 0)
        self._last_sum = now
        return round(self._total, 6)


def oom_kills(proc: str) -> int | None:
    """Of the whole machine, since it booted."""
    found = re.search(rb"(?m)^oom_kill (\d+)", read_optional(f"{proc}/vmstat"))
    return int(found[1]) if found else None
