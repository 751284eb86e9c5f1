"""Watches what a scope asks for: the cgroups that discovery finds, or one sandbox."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator, Mapping

from sandbox_exporter.clock import Clock
from sandbox_exporter.config import Config
from sandbox_exporter.fleet.fleet import Fleet
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.runtimes.namers import Namers
from sandbox_exporter.runtimes.scope import Scope
from sandbox_exporter.sources import procfs
from sandbox_exporter.sources.devices import with_devices
from sandbox_exporter.sources.files import Descriptors, inode_of, read_optional
from sandbox_exporter.sources.locate import Target, locate, open_tree
from sandbox_exporter.sources.machine import Machine
from sandbox_exporter.sources.processes import in_host_namespace
from sandbox_exporter.watch import layouts
from sandbox_exporter.watch.cgroup_keys import CgroupKey
from sandbox_exporter.watch.cgroups import Cgroups
from sandbox_exporter.watch.host import HOST_UID, HostReader
from sandbox_exporter.watch.notifier import Notifier
from sandbox_exporter.watch.runs import WatchContext, WatchedRun
from sandbox_exporter.watch.tracker import Place, Tracker
from sandbox_exporter.watch.walker import is_kernel_tree


class ScopeWatcher:
    def __init__(
        self,
        scope: Scope,
        config: Config,
        budget: Descriptors,
        notifier: Notifier,
        clock: Clock,
        environ: Mapping[str, str],
    ) -> None:
        """Raises UserError for a scope that cannot be watched."""
        self._scope = scope
        self._disk_path = config.disk_path
        self._main_container: str | None = None
        self._cgroups: Cgroups | None = None
        self._target: Target | None = None
        if scope.discover or scope.pod_uid is not None:
            self._layout = layouts.from_flags(scope.discover, scope.pod_uid)
            self._tree = open_tree(scope.cgroupfs, scope.procfs, needed_by="--discover", budget=budget)
        else:
            target = locate(scope.cgroupfs, scope.procfs, scope.cgroup, scope.pid, environ=environ, budget=budget)
            target.first_reading(clock.monotonic())
            self._target = target._replace(source=with_devices(target.source, target.process, config.disk_path))
        self.namers = Namers(scope, "" if self._target else self._tree.root, config, notifier, clock, environ)

    @property
    def name(self) -> str:
        """The same for a later exporter that watches the same cgroups."""
        scope = self._scope
        watched = self._target.path if self._target else (self._tree.root, sorted(scope.discover), scope.pod_uid)
        return hashlib.sha256(ascii(watched).encode()).hexdigest()[:16]

    @contextlib.contextmanager
    def watching(self, context: WatchContext, machine: Machine, *, ignores: Callable[[str], bool]) -> Iterator[None]:
        target, watcher = self._target, None
        if target is None:
            holds_exporter = _exporter_test(self._tree.root, self._scope.procfs)
            self._cgroups = Cgroups(
                self._tree,
                self._layout,
                context,
                ignores=lambda path, is_starting: ignores(path) or (is_starting and holds_exporter(path)),
            )
            if not self._scope.is_sidecar:
                HostReader(machine, context)
        elif self._scope.cgroup and target.tree and target.path not in (None, target.tree.root):
            # Through the walker, so that a cgroup made again at this path is followed too.
            target.source.close()
            layout = layouts.exactly(os.path.relpath(target.path or "", target.tree.root))
            self._cgroups = Cgroups(
                target.tree,
                layout,
                context,
                pinned=True,
                equip=lambda source: with_devices(source, None, self._disk_path),
            )
        else:
            watcher = _track_one(target, context)
        try:
            yield
        finally:
            if closing := watcher or self._cgroups:
                closing.close()

    def rescan(self) -> None:
        for namer in set(self.namers.by_kind.values()):
            namer.rescan()
        if self._cgroups:
            self._cgroups.rescan()

    def sees_processes(self) -> bool:
        if self._target and self._target.process:
            return self._target.tree is not None
        # On a node that is itself a container, the first process is outside our cgroup but not the host's.
        first, own = (read_optional(f"{self._scope.procfs}/{pid}/cgroup") for pid in (1, "self"))
        return bool(first) and (
            in_host_namespace("pid") or (first != own and os.path.exists(f"{self._scope.procfs}/{os.getpid()}"))
        )

    def container_ids(self) -> set[str | None]:
        return {each.container_id for each in self._cgroups.candidates()} if self._cgroups else set()

    def describe(self, fleet: Fleet) -> str:
        sandbox = self.main_sandbox(fleet)
        if self._target and sandbox and sandbox.identity:
            return f"the sandbox {sandbox.identity.id} from {sandbox.latest.source}"
        return f"{len(fleet.live)} sandboxes from cgroup2"

    def main_sandbox(self, fleet: Fleet) -> Sandbox | None:
        """The one that `/metrics` describes as JSON: the one sandbox, the pod's main container, or else the host."""
        if host := fleet.get(HOST_UID):
            return host
        own = [each for each in fleet.live.values() if each.cgroup_key and each.emptied is None]
        if self._scope.pod_uid and self.namers.kubernetes:
            main = self.namers.kubernetes.main_container(layouts.normal_uid(self._scope.pod_uid))
            by_name = {each.identity.origin.container: each for each in reversed(own) if each.identity}
            # With no container of that name, the first stands in. Once the main one has ended, none does.
            if main in by_name:
                self._main_container = main
            return by_name.get(self._main_container) if self._main_container else next(iter(own), None)
        return own[0] if own else None


def _track_one(target: Target, context: WatchContext) -> Tracker:
    v2_path = target.path if target.tree else None
    place = Place(
        str(CgroupKey(context.boot_id, inode_of(target.path or "") or 0, target.path or "")),
        v2_path,
        pinned=True,
        ordinary=v2_path is not None and not is_kernel_tree(v2_path),
        started_at=target.started_at,
        identity=target.identity,
        root=target.tree.root if target.tree else None,
    )
    tracker = Tracker(target.source, place, context)
    tracker.start(with_exporter=True)
    for earlier, _ in context.vanished:
        WatchedRun.end_vanished(context, earlier, None, suspected=False)
    return tracker


def _exporter_test(cgroup_root: str, proc: str) -> Callable[[str], bool]:
    """Tells whether the exporter is in a cgroup. It is no sandbox itself."""
    try:
        place = procfs.placements(procfs.memberships(f"{proc}/self"), f"{proc}/self").get(procfs.UNIFIED)
    except OSError:
        place = None
    own = f"{os.path.join(cgroup_root, place.relative)}/" if place and place.relative else ""
    pid = str(os.getpid()).encode()

    def holds_exporter(path: str) -> bool:
        # Under a cgroup namespace our own path is hidden, but our process id is listed. crun adds a level.
        listings = (read_optional(f"{path}/{level}cgroup.procs").split() for level in ("", "container/"))
        return own.startswith(f"{path}/") or any(pid in listing for listing in listings)

    return holds_exporter
