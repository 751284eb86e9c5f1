"""The files of a cgroup v2, and which of `Sample`'s fields each one fills."""

from typing import Any

from sandbox_exporter.sources import parsers
from sandbox_exporter.sources.block_io import io_bytes
from sandbox_exporter.sources.files import SMALL_FILE_BYTES, File, Table, read_optional


def _keyed(name: str, max_bytes: int = SMALL_FILE_BYTES, **key_by_field: str) -> File:
    """Give the keys in the kernel's order."""
    return File(name, parsers.keyed(*key_by_field.values()), tuple(key_by_field), max_bytes)


# fmt: off
FILES = Table(
    _keyed("cgroup.events", populated="populated", frozen="frozen"),
    File("cpu.stat", parsers.cpu_stat, ("cpu_usage", "cpu_periods", "cpu_throttled_periods", "cpu_throttled"), 2048),
    File("cpu.max", parsers.quota, ("cpu_limit",)),
    File("cpuset.cpus.effective", parsers.cpu_list, ("cpu_visible",), 8192),
    File("memory.current", parsers.number, ("memory_usage",)),
    File("memory.peak", parsers.number, ("memory_peak",)),
    File("memory.max", parsers.limit, ("memory_limit",)),
    File("memory.high", parsers.limit, ("memory_high",)),
    File("memory.swap.current", parsers.number, ("memory_swap",)),
    _keyed("memory.stat", 8192, memory_anon="anon", memory_file="file", memory_shared="shmem",
           memory_inactive_file="inactive_file", memory_active_file="active_file",
           memory_slab_reclaimable="slab_reclaimable", memory_refaults="workingset_refault_file",
           memory_reclaimed="pgsteal"),
    _keyed("memory.events", memory_high_events="high", memory_max_events="max", memory_oom_events="oom",
           oom_kills="oom_kill", oom_group_kills="oom_group_kill"),
    File("cpu.pressure", parsers.pressure, ("cpu_waiting", "cpu_stalled")),
    File("memory.pressure", parsers.pressure, ("memory_waiting", "memory_stalled")),
    File("io.pressure", parsers.pressure, ("io_waiting", "io_stalled")),
    File("pids.current", parsers.number, ("pids",)),
    File("pids.max", parsers.limit, ("pids_limit",)),
    _keyed("pids.events", pids_refused="max"),
    File("io.stat", io_bytes, ("io_read", "io_written"), 65536),
)
# fmt: on
# Those that only some readings need.
_OCCASIONAL = (
    File("memory.swap.peak", parsers.number, ("memory_swap_peak",)),
    File("memory.swap.max", parsers.limit, ("memory_swap_limit",)),
    File("pids.peak", parsers.number, ("pids_peak",)),
    _keyed("memory.events.local", own_oom_events="oom", own_group_kills="oom_group_kill"),
    _keyed("pids.events.local", own_pids_refused="max"),
)
_FILE_OF = {field: file for file in (*FILES.files, *_OCCASIONAL) for field in file.fields}


def peek(path: str, field: str) -> Any:
    """One field of a cgroup, from its one file. None where it cannot be read."""
    return peek_file(path, field).get(field)


def peek_file(path: str, field: str) -> dict[str, Any]:
    """Every field of the file that has this one."""
    file = _FILE_OF[field]
    try:
        return dict(zip(file.fields, file.parse(read_optional(f"{path}/{file.name}")), strict=True))
    except ValueError:
        return {}
