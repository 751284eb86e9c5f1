"""What an exporter is asked to watch, and the parts that watching it takes."""

import os
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from msgspec import Struct

from sandbox_exporter.clock import Clock
from sandbox_exporter.config import Config
from sandbox_exporter.errors import UserError
from sandbox_exporter.runtimes.engine import EngineNames
from sandbox_exporter.runtimes.kubernetes import KubernetesNames
from sandbox_exporter.runtimes.naming import Namer, Policy, Selectors
from sandbox_exporter.runtimes.pod_watch import SERVICE_ACCOUNT, PodWatch
from sandbox_exporter.runtimes.reconnect import Connection
from sandbox_exporter.sources import procfs
from sandbox_exporter.sources.files import read_optional
from sandbox_exporter.watch import layouts
from sandbox_exporter.watch.notifier import Notifier


class Scope(Struct, frozen=True, kw_only=True):
    cgroupfs: str | None = None
    procfs: str = "/proc"
    # One sandbox: by path, by process, or with neither the exporter's own.
    cgroup: str | None = None
    pid: int | None = None
    # Or many.
    discover: tuple[str, ...] = ()
    pod_uid: str | None = None
    selectors: Selectors = Selectors()
    log_root: str = "/var/log"
    service_account: str = SERVICE_ACCOUNT
    node_name: str | None = None
    engine_sockets: tuple[str, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        return not self.discover or self.pod_uid is not None


class Runtimes:
    """The namers for a scope, and their connections."""

    def __init__(
        self,
        scope: Scope,
        cgroup_root: str,
        config: Config,
        notifier: Notifier,
        clock: Clock,
        environ: Mapping[str, str],
    ) -> None:
        policy = Policy(config.labels, scope.selectors)
        self._engine = EngineNames(policy, scope.engine_sockets)
        self.namers: dict[str, Namer] = {"folder": Namer(), "container": self._engine}
        self.kubernetes: KubernetesNames | None = None
        self._pods: PodWatch | None = None
        if {"kubernetes", "auto"} & {name.lower() for name in scope.discover}:
            only_pod = scope.pod_uid and layouts.normal_uid(scope.pod_uid)
            self._pods = PodWatch.in_cluster(
                environ, account=scope.service_account, node=scope.node_name, only_pod=only_pod, policy=policy
            )
            self.kubernetes = self.namers["pod"] = self.namers["pod container"] = KubernetesNames(
                policy,
                cgroup_root=cgroup_root,
                log_root=scope.log_root,
                notifier=notifier,
                watch=self._pods,
                monotonic=clock.monotonic,
            )
        _require_sources(scope.selectors, pods=self.kubernetes is not None, api=bool(self.connections()))

    def followers(self) -> list[Coroutine[Any, Any, None]]:
        return [*map(self._engine.follow, self._engine.connections), *([self._pods.follow()] if self._pods else [])]

    def connections(self) -> list[Connection]:
        return [*self._engine.connections.values(), *([self._pods.connection] if self._pods else [])]

    def kubernetes_up(self) -> int | None:
        return int(self._pods.connection.up) if self._pods else None

    def engine_up(self) -> int | None:
        return min((int(connection.up) for connection in self._engine.connections.values()), default=None)


def _require_sources(selectors: Selectors, *, pods: bool, api: bool) -> None:
    """A selector that nothing can answer would match no sandbox, and say nothing."""
    if selectors.namespaces and not pods:
        raise UserError("--namespace is for Kubernetes; add --discover kubernetes, or use --selector")
    if selectors.labels and not api:
        raise UserError("--selector needs labels; give --docker.socket, or in Kubernetes a service account")
    if selectors.containers and not (pods or api):
        raise UserError("--container needs the containers' names; give --docker.socket")


def exporter_test(cgroup_root: str, proc: str) -> Callable[[str], bool]:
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
