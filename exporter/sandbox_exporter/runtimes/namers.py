"""The sources of names for what an exporter watches, and their connections."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping

from sandbox_exporter.clock import Clock
from sandbox_exporter.config import Config
from sandbox_exporter.errors import UserError
from sandbox_exporter.runtimes.engine import EngineNames
from sandbox_exporter.runtimes.kubernetes import KubernetesNames
from sandbox_exporter.runtimes.naming import Namer, Policy, Selectors
from sandbox_exporter.runtimes.pod_watch import PodWatch
from sandbox_exporter.runtimes.reconnect import Connection
from sandbox_exporter.runtimes.scope import Scope
from sandbox_exporter.tasks import running_tasks
from sandbox_exporter.watch import layouts
from sandbox_exporter.watch.notifier import Notifier

_FIRST_CONNECTION_SECONDS = 5


class Namers:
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
        self._engine = EngineNames(policy, scope.engine_sockets, cgroup_root)
        self.by_kind: dict[str, Namer] = {"folder": Namer(), "container": self._engine}
        self.kubernetes: KubernetesNames | None = None
        self._pods: PodWatch | None = None
        if scope.discovers("kubernetes"):
            only_pod = scope.pod_uid and layouts.normal_uid(scope.pod_uid)
            self._pods = PodWatch.in_cluster(
                environ, account=scope.service_account, node=scope.node_name, only_pod=only_pod, policy=policy
            )
            self.kubernetes = self.by_kind["pod"] = self.by_kind["pod container"] = KubernetesNames(
                policy,
                cgroup_root=cgroup_root,
                log_root=scope.log_root,
                notifier=notifier,
                watch=self._pods,
                monotonic=clock.monotonic,
            )
        # Those whose every container is looked for.
        self.runtimes: list[Namer] = (
            [self._engine] if scope.discovers("docker", "podman") and scope.engine_sockets else []
        )
        self.runtimes += [self.kubernetes] if self.kubernetes else []
        _require_sources(scope.selectors, pods=self.kubernetes is not None, api=bool(self._connections()))

    @contextlib.asynccontextmanager
    async def connected(self, since: float | None) -> AsyncIterator[None]:
        """`since` is when an earlier exporter was last running."""
        engines = [self._engine.follow(socket, since) for socket in self._engine.connections]
        async with running_tasks(*engines, *([self._pods.follow()] if self._pods else [])):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FIRST_CONNECTION_SECONDS):
                    for connection in self._connections():
                        await connection.tried.wait()
            yield

    def _connections(self) -> list[Connection]:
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
