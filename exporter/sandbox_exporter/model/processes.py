"""What was seen of a sandbox's processes."""

from typing import Literal

from msgspec import Struct

from sandbox_exporter.model.record import Program

# Why a sandbox's processes cannot be seen: we are in another PID namespace, or it has a kernel of its own.
Hidden = Literal["namespace", "isolated"]


class ProcessReading(Struct, frozen=True, gc=False):
    pid: int
    started: int  # clock ticks after boot, which tell it from a later process with the same id
    parent: int
    kernel_name: str  # at most 15 bytes
    name: str
    resident_bytes: int  # by which the kernel picks its victim
    memory_bytes: int  # the part of that which is not files or shared memory
    cpu_seconds: float
    threads: int
    is_dying: bool = False
    grew_bytes: int = 0  # since the list before


class Mount(Struct, frozen=True):
    """A file system in memory that the sandbox fills."""

    path: str
    size_bytes: int
    used_bytes: int
    is_measured: bool  # otherwise the sandbox's shared memory is taken to be in it


class Zombies(Struct, frozen=True):
    count: int
    parent: str  # of most of them


class ProcessList(Struct, frozen=True, kw_only=True, gc=False):
    at: float  # monotonic clock
    held_bytes: int  # the sandbox's unreclaimable memory then
    unlisted_bytes: int = 0  # the part of that which is neither shared memory nor in a process that was read
    programs: tuple[Program, ...] = ()  # the largest first. Their CPU time includes that of processes seen to end
    leading: tuple[ProcessReading, ...] = ()  # the largest, and the heaviest on CPU
    ended_cpu: dict[str, float] = {}  # by name
    hidden: Hidden | None = None
    zombies: Zombies | None = None
    mounts: tuple[Mount, ...] = ()
