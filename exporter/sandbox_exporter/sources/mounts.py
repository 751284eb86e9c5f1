"""The file systems in memory that a sandbox fills, such as its /dev/shm."""

import os
import re

from sandbox_exporter.model.processes import Mount
from sandbox_exporter.sources.files import read_optional

# `612 603 0:58 / /dev/shm rw,nosuid - tmpfs shm rw,size=65536k`. Asking any other kind for its size could hang.
_TMPFS = re.compile(rb"(?m)^\d+ \d+ \S+ / ((?:/[\w.-]{1,64}){1,4}) rw\b.* - tmpfs \S+ \S*\bsize=(\d+)k")
_MOST_MOUNTS = 16
_SHARED_MEMORY = "/dev/shm"


def memory_mounts(process: str, shared_bytes: int) -> tuple[Mount, ...]:
    """`process` is the /proc folder of one inside it. A mount is its own only if its shared memory explains the use."""
    mounts = []
    for found in _TMPFS.findall(read_optional(f"{process}/mountinfo"))[:_MOST_MOUNTS]:
        path, size = found[0].decode(), int(found[1]) * 1024
        if shared_bytes < size / 2:
            continue
        try:
            space = os.statvfs(f"{process}/root{path}")
        except OSError:  # only its own user may look
            if path == _SHARED_MEMORY and shared_bytes < 1.05 * size:
                mounts.append(Mount(path, size, min(shared_bytes, size), is_measured=False))
            continue
        if space.f_blocks * space.f_frsize == size:
            mounts.append(Mount(path, size, size - space.f_bavail * space.f_frsize, is_measured=True))
    return tuple(mounts)
