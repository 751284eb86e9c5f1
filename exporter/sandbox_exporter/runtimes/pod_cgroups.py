"""Where one pod's use is accounted, and which of its containers only hold its namespaces."""

import os
from collections.abc import Collection
from typing import Literal

from sandbox_exporter.model import finite
from sandbox_exporter.sources.cgroup_files import peek
from sandbox_exporter.sources.files import subfolders
from sandbox_exporter.units import MIB
from sandbox_exporter.watch.layouts import pod_container

_GUEST_KERNEL_THREADS = 5  # a pause container has one; gVisor's kernel or a VMM has many
_STEADY_SECONDS = 2  # longer than runc leaves a container's cgroup empty
_PAUSE_BYTES = 32 * MIB  # more than a pause container holds, even while runc starts it


class PodCgroups:
    """`named` is the ids of the containers that a log link or the API knows. A pause container is never one."""

    def __init__(self, folder: str, *, prefix: str = "") -> None:
        """With a `prefix`, the folder holds many pods' containers, and the names of this one's begin with it."""
        self.folder = folder
        self._prefix = prefix
        # Once decided it stays, so nothing is counted twice.
        self.level: Literal["container", "pod"] | None = "container" if prefix else None
        self.containers: dict[str, str] = {}  # paths by id, oldest first, as of the last `look`
        self.recent: dict[str, None] = {}  # the ids of those, and of some before them
        self._ran: set[str] = set()
        self._pauses: set[str] = set()
        self._before_our_time: set[str] | None = None
        self._looks_shared_since: float | None = None

    def look(self) -> None:
        children = sorted((subfolders(self.folder) or {}).items(), key=lambda child: child[1])
        self.containers = {
            found[1]: f"{self.folder}/{name}"
            for name, _ in children
            if name.startswith(self._prefix) and (found := pod_container(name))
        }
        self.recent = dict.fromkeys([*self.containers, *list(self.recent)[:8]])

    def is_gone(self) -> bool:
        return not any(map(os.path.isdir, self.containers.values() if self._prefix else [self.folder]))

    def decide(self, named: Collection[str], *, ran: str | None, isolated: bool, now: float) -> None:
        """`ran` is a container that has had a process of its own. `isolated` is the API's hint of gVisor or Kata.

        Under those a started container's own cgroup is empty or missing, while the pod's is busy.
        """
        if self.level:
            return
        self._ran.add(ran or "")
        if self._before_our_time is None:
            self._before_our_time = set(named)
        started = [path for container_id, path in self.containers.items() if container_id in named]
        if isolated or any("/kata_" in path for path in self.containers.values()):
            self.level = "pod"
        elif not self._ran.isdisjoint(named) or any(map(_has_run, started)):
            self.level = "container"
        else:
            if peek(self.folder, "populated"):
                shared = bool(named) and (bool(started) or self._is_busy_beside_containers())
            else:  # it has ended, and no container of its own ever had a process
                shared = self._looks_shared_since is not None or not self._before_our_time.issuperset(named)
            self._looks_shared_since = (self._looks_shared_since or now) if shared else None
            if now - (self._looks_shared_since or now) >= _STEADY_SECONDS:
                self.level = "pod"

    def is_pause(self, container_id: str, named: Collection[str]) -> bool:
        """A pod has one at a time: the oldest with no name, preferably with no limits of its own."""
        self._pauses.difference_update(named)
        if container_id not in self.containers:
            self._pauses = self._pauses or {container_id}
        elif self._pauses.isdisjoint(self.containers):
            unnamed = [each for each in self.containers if each not in named]
            self._pauses.add(min(unnamed, key=lambda each: _has_limits(self.containers[each])))
        return container_id in self._pauses

    def outgrows_pause(self, container_id: str, *, settled: bool) -> bool:
        """For where nothing gives names. Until it has `settled`, its tasks may be the threads of runc."""
        path = self.containers.get(container_id)
        return path is not None and bool(
            _has_limits(path)
            or (peek(path, "memory_usage") or 0) > _PAUSE_BYTES
            or peek(path, "oom_kills")
            or (settled and (peek(path, "pids") or 0) > 1)
        )

    def _is_busy_beside_containers(self) -> bool:
        paths = self.containers.values()
        many_tasks = (peek(self.folder, "pids") or 0) >= _GUEST_KERNEL_THREADS
        return len(paths) <= 1 and (many_tasks or not any(peek(path, "populated") for path in paths))


def _has_run(path: str) -> bool:
    return bool(peek(path, "populated") or peek(path, "cpu_usage"))


def _has_limits(path: str) -> bool:
    return any(finite(peek(path, field)) for field in ("memory_limit", "cpu_limit"))
