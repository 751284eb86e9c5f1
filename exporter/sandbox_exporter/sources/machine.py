"""The whole machine through psutil: as the host, or as the sandbox where there is no cgroup (a microVM, macOS)."""

import contextlib
import os
from typing import Any

import psutil
from msgspec import Struct
from msgspec.structs import replace

from sandbox_exporter.model import UNLIMITED, Sample
from sandbox_exporter.sources import parsers, procfs
from sandbox_exporter.sources.files import read_optional


class Host(Struct, frozen=True):
    cpu_cores: int
    cpu_usage: float
    memory_size: int
    memory_available: int
    disk_size: int | None
    disk_available: int | None
    network_received: int | None
    network_sent: int | None


def disk_space(path: str) -> tuple[int, int] | tuple[None, None]:
    try:
        disk = psutil.disk_usage(path)
    except OSError:
        return None, None
    return disk.total, disk.free


def _cpu_seconds() -> float:
    # On Linux, guest time is counted in user time too, and stolen time went to another machine.
    unused = ("idle", "iowait", "steal", "guest", "guest_nice")
    return round(sum(time for kind, time in psutil.cpu_times()._asdict().items() if kind not in unused), 6)


def _network_bytes() -> tuple[int, int]:
    devices = [device for name, device in psutil.net_io_counters(pernic=True).items() if name not in ("lo", "lo0")]
    return sum(device.bytes_recv for device in devices), sum(device.bytes_sent for device in devices)


class Machine:
    def __init__(self, proc: str = "/proc") -> None:
        if all(os.path.exists(f"{proc}/{name}") for name in ("stat", "meminfo", "net/dev")):
            psutil.PROCFS_PATH = proc
        self._proc = proc
        self.started_at = psutil.boot_time()
        self._cpus = procfs.host_cpus()
        self._sees_host_network = not procfs.has_own_network("/proc/self")

    def cpu_changed(self) -> bool:
        return True

    def close(self) -> None:
        pass

    def host(self) -> Host:
        memory = psutil.virtual_memory()
        network = _network_bytes() if self._sees_host_network else (None, None)
        return Host(self._cpus, _cpu_seconds(), memory.total, memory.available, *disk_space("/"), *network)

    def read(self, now: float) -> Sample:
        (size, available), (received, sent) = disk_space("/"), _network_bytes()
        sample = self.read_use(now)
        pressure: dict[str, Any] = {}
        for resource in ("cpu", "memory", "io"):
            with contextlib.suppress(ValueError):
                times = parsers.pressure(read_optional(f"{self._proc}/pressure/{resource}"))
                pressure[f"{resource}_waiting"], pressure[f"{resource}_stalled"] = times
        return replace(
            sample,
            oom_kills=procfs.oom_kills(self._proc),
            memory_swap=procfs.swap_used(self._proc),
            network_received=received,
            network_sent=sent,
            disk_size=size,
            disk_available=available,
            **pressure,
        )

    def read_use(self, now: float) -> Sample:
        """CPU and memory alone."""
        memory = psutil.virtual_memory()
        return Sample(
            now,
            "psutil",
            populated=1,
            cpu_usage=_cpu_seconds(),
            cpu_limit=UNLIMITED,
            cpu_visible=self._cpus,
            cpu_capacity=self._cpus,
            memory_usage=memory.total - memory.free,
            # With little cache, less is available than free, because the kernel keeps a reserve.
            memory_unreclaimable=memory.total - max(memory.available, memory.free),
            memory_limit=UNLIMITED,
            memory_capacity=memory.total,
        )
