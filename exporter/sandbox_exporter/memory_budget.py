"""How the exporter shares out its own memory limit, so that it gets slower and is never killed.

The kernel charges it for open files, watches and socket buffers, none of which show in its resident memory.
"""

import contextlib
import time
from typing import NamedTuple

from sandbox_exporter.errors import UserError
from sandbox_exporter.model import finite
from sandbox_exporter.sources import procfs
from sandbox_exporter.sources.locate import locate
from sandbox_exporter.units import MIB

_CHARTS_LIMIT = 512 * MIB
_SHARE_OF_HOST = 1 / 16  # with no limit, it keeps to this or to the chart's limit, whichever is more
_FIXED_BYTES = 80 * MIB  # Python, the libraries, the event log and the answers under way
_SHARE_FOR_CLIENTS = 0.45
_SANDBOX_BYTES = 26 << 10  # its state, its history, its processes, its steps and its watches
_DESCRIPTOR_BYTES = 5600  # once it has been read
_CLIENT_BYTES, _TLS_CLIENT_BYTES = 84 << 10, 224 << 10  # of one that has stopped reading


class MemoryBudget(NamedTuple):
    limit: float

    @classmethod
    def of_this_process(cls) -> "MemoryBudget":
        limit = None
        with contextlib.suppress(UserError):
            limit = finite(locate().read(time.monotonic()).memory_limit)
        return cls(limit or max(_SHARE_OF_HOST * procfs.host_memory("/proc"), _CHARTS_LIMIT))

    def connections(self, *, tls: bool) -> int:
        return int(_SHARE_FOR_CLIENTS * self.limit / (_TLS_CLIENT_BYTES if tls else _CLIENT_BYTES))

    def held_descriptors(self, sandboxes: int) -> int:
        """Holding files open only saves time, so they get what nothing else may need."""
        left = (1 - _SHARE_FOR_CLIENTS) * self.limit - _FIXED_BYTES - sandboxes * _SANDBOX_BYTES
        return max(int(left / _DESCRIPTOR_BYTES), 0)
