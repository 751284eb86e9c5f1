"""The network bytes of sandboxes that have a namespace of their own. Each namespace is counted for one sandbox."""

from msgspec.structs import replace

from sandbox_exporter.model import Sample
from sandbox_exporter.sources import procfs
from sandbox_exporter.sources.files import inode_of
from sandbox_exporter.sources.processes import pids_in

_TRIES = 3  # a runtime moves a process into its cgroup before it gives it its namespace


class Networks:
    def __init__(self, proc: str) -> None:
        self.proc = proc
        self.taken: set[int] = set()  # each namespace's net/dev has an inode of its own


class SandboxNetwork:
    __slots__ = ("_bytes", "_cgroup", "_namespace", "_networks", "_process", "_tries_left")

    def __init__(self, networks: Networks, cgroup: str) -> None:
        self._networks = networks
        self._cgroup = cgroup
        self._tries_left = _TRIES
        self._namespace: int | None = None
        self._process = ""
        self._bytes: tuple[int | None, int | None] = (None, None)

    @property
    def is_absent(self) -> bool:
        return self._namespace is None and not self._tries_left

    def add_to(self, sample: Sample) -> Sample:
        """After its last process has gone, the last values stand."""
        if sample.populated != 0 and (self._is_inside(self._process) or self._find_process()):
            counted = procfs.network_bytes(self._process)
            self._bytes = self._bytes if counted[0] is None else counted
        received, sent = self._bytes
        return sample if received is None else replace(sample, network_received=received, network_sent=sent)

    def close(self) -> None:
        self._networks.taken.discard(self._namespace or 0)

    def _is_inside(self, process: str) -> bool:
        return self._namespace is not None and inode_of(f"{process}/net/dev") == self._namespace

    def _find_process(self) -> bool:
        processes = [f"{self._networks.proc}/{pid}" for pid in pids_in(self._cgroup)[:4] if pid]
        if self._namespace is None:
            self._tries_left -= 1
            namespace = (
                inode_of(f"{processes[0]}/net/dev") if processes and procfs.has_own_network(processes[0]) else None
            )
            if namespace and namespace not in self._networks.taken:
                self._namespace = namespace
                self._networks.taken.add(namespace)
        self._process = next(filter(self._is_inside, processes), "")
        return bool(self._process)
