"""Labels, exit codes and reasons from the Kubernetes API. It needs `list` and `watch` on pods, and nothing else."""

import os
import ssl
from collections.abc import Callable, Mapping
from typing import Any

import aiohttp
import msgspec
from msgspec import Raw, Struct

from sandbox_exporter.discovery.following import Connection, lines
from sandbox_exporter.discovery.naming import Policy, Recollection, runtime_exit, runtime_oom
from sandbox_exporter.model import Ending
from sandbox_exporter.sources.files import read_file

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
APP_LABELS = ("app.kubernetes.io/name", "app")
_WATCH_SECONDS = 300
_GONE = 410


class _Object(Struct, rename="camel", frozen=True):
    """Only the fields named here are decoded, so a pod's environment never reaches our memory as values."""


class _Metadata(_Object, frozen=True):
    uid: str = ""
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    deletion_timestamp: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, Raw] = {}
    next_page: str = msgspec.field(name="continue", default="")


class _Terminated(_Object, frozen=True):
    exit_code: int = 0
    reason: str = ""
    container_id: str = msgspec.field(name="containerID", default="")


class _State(_Object, frozen=True):
    terminated: _Terminated | None = None


class _Container(_Object, frozen=True):
    name: str
    image: str = ""
    container_id: str = msgspec.field(name="containerID", default="")
    state: _State = _State()
    last_state: _State = _State()


class _Spec(_Object, frozen=True):
    containers: list[_Container] = []
    init_containers: list[_Container] = []
    runtime_class_name: str = ""


class _Status(_Object, frozen=True):
    reason: str = ""
    container_statuses: list[_Container] = []
    init_container_statuses: list[_Container] = []


class _Pod(_Object, frozen=True):
    metadata: _Metadata = _Metadata()
    spec: _Spec = _Spec()
    status: _Status = _Status()


class _PodList(_Object, frozen=True):
    metadata: _Metadata
    items: list[_Pod] | None = None


class _Event(_Object, frozen=True):
    type: str
    object: Raw


class _Failure(_Object, frozen=True):
    code: int = 0


class Pod(Struct):
    namespace: str
    name: str
    labels: dict[str, str]
    runtime_class: str
    images: dict[str, str]  # by container name, the main container first
    containers: dict[str, str]  # names by container id
    endings: dict[str, Ending]  # by container id


class PodWatch:
    def __init__(
        self,
        *,
        server: str,
        account: str,
        node: str | None,
        namespace: str | None,
        only_pod: str | None,
        policy: Policy,
    ) -> None:
        self.pods: Recollection[str, Pod] = Recollection()
        self.connection = Connection("the Kubernetes API")
        self.on_news: Callable[[str], None] = lambda uid: None
        self._url = f"{server}/api/v1{f'/namespaces/{namespace}' if namespace else ''}/pods"
        self._account = account
        self._selector = {"fieldSelector": f"spec.nodeName={node}"} if node else {}
        self._only_pod = only_pod
        self._policy = policy
        self._version = ""

    @classmethod
    def in_cluster(
        cls, environ: Mapping[str, str], *, account: str, node: str | None, only_pod: str | None, policy: Policy
    ) -> "PodWatch | None":
        host, port = environ.get("KUBERNETES_SERVICE_HOST"), environ.get("KUBERNETES_SERVICE_PORT", "443")
        if not host or not os.path.exists(f"{account}/token"):
            return None
        namespace = read_file(f"{account}/namespace").decode().strip() if only_pod else None
        server = f"https://{f'[{host}]' if ':' in host else host}:{port}"
        return cls(server=server, account=account, node=node, namespace=namespace, only_pod=only_pod, policy=policy)

    async def follow(self) -> None:
        timeout = aiohttp.ClientTimeout(total=_WATCH_SECONDS + 30, connect=10)
        async with aiohttp.ClientSession(timeout=timeout) as session:
            await self.connection.keep(lambda: self._follow_once(session))

    async def _follow_once(self, session: aiohttp.ClientSession) -> None:
        # Both files are read each time, because the kubelet rotates them.
        request: dict[str, Any] = {
            "headers": {"Authorization": f"Bearer {read_file(f'{self._account}/token').decode().strip()}"},
            "ssl": ssl.create_default_context(cafile=f"{self._account}/ca.crt"),
        }
        if not self._version:
            await self._list(session, request)
        query = {"watch": "1", "allowWatchBookmarks": "true", "timeoutSeconds": str(_WATCH_SECONDS)}
        query |= {"resourceVersion": self._version, **self._selector}
        async with session.get(self._url, params=query, **request) as response:
            if response.status == _GONE:
                self._version = ""
                return
            response.raise_for_status()
            self.connection.established()
            async for line in lines(response):
                self._on_event(msgspec.json.decode(line, type=_Event))
                if not self._version:
                    return

    async def _list(self, session: aiohttp.ClientSession, request: dict[str, Any]) -> None:
        listed: set[str] = set()
        page = None
        while page is None or page.metadata.next_page:
            query = {"limit": "250", "continue": page.metadata.next_page if page else "", **self._selector}
            async with session.get(self._url, params=query, raise_for_status=True, **request) as response:
                page = msgspec.json.decode(await response.read(), type=_PodList)
            listed.update(map(self._learn, page.items or ()))
        self.pods.retire(*self.pods.present.keys() - listed)
        self._version = page.metadata.resource_version

    def _on_event(self, event: _Event) -> None:
        if event.type == "ERROR":
            self._version = ""  # list again
            if (code := msgspec.json.decode(event.object, type=_Failure).code) != _GONE:
                raise ValueError(f"the watch ended with status {code}")
            return
        pod = msgspec.json.decode(event.object, type=_Pod)
        self._version = pod.metadata.resource_version
        if event.type != "BOOKMARK":
            uid = self._learn(pod)
            if event.type == "DELETED":
                self.pods.retire(uid)

    def _learn(self, pod: _Pod) -> str:
        # A static pod's cgroup bears the UID that its mirror in the API has only as an annotation.
        uid = _annotation(pod, "kubernetes.io/config.mirror") or pod.metadata.uid
        if self._only_pod not in (None, uid):
            return uid
        before = self.pods.get(uid)
        containers, endings = (before.containers, before.endings) if before else ({}, {})
        for status in pod.status.init_container_statuses + pod.status.container_statuses:
            for terminated in filter(None, (status.last_state.terminated, status.state.terminated)):
                own_id = status.container_id if terminated is status.state.terminated else ""
                container_id = (terminated.container_id or own_id).rpartition("/")[2]
                # The kubelet makes up a status for a container that it can no longer find.
                if container_id and terminated.reason != "ContainerStatusUnknown":
                    containers[container_id] = status.name
                    endings.setdefault(container_id, _ending(pod, terminated))
            if status.container_id:
                containers[status.container_id.rpartition("/")[2]] = status.name
        main = _annotation(pod, "kubectl.kubernetes.io/default-container")
        specified = sorted(pod.spec.containers + pod.spec.init_containers, key=lambda each: each.name != main)
        recent = dict(list(containers.items())[-8 * max(len(specified), 1) :])  # a crash loop has no end
        self.pods.present[uid] = Pod(
            namespace=pod.metadata.namespace,
            name=pod.metadata.name,
            labels=self._policy.keep(pod.metadata.labels, *APP_LABELS),
            runtime_class=pod.spec.runtime_class_name,
            images={each.name: each.image for each in specified},
            containers=recent,
            endings={each: ending for each, ending in endings.items() if each in recent},
        )
        self.on_news(uid)
        return uid


def _annotation(pod: _Pod, key: str) -> str | None:
    value = pod.metadata.annotations.get(key)
    return None if value is None else msgspec.json.decode(value, type=str)


def _ending(pod: _Pod, terminated: _Terminated) -> Ending:
    code = terminated.exit_code
    # containerd also says OOMKilled of a container that lost a child and went on to succeed.
    if terminated.reason == "OOMKilled" and code:
        return runtime_oom(code)
    if terminated.reason in ("StartError", "ContainerCannotRun"):
        return Ending(reason="Failed", source="runtime", message=f"It could not start: {terminated.reason}.")
    if pod.status.reason == "DeadlineExceeded":
        return Ending(reason="Timeout", source="runtime", message=f"Its pod's deadline passed. Exit code {code}.")
    if pod.metadata.deletion_timestamp or pod.status.reason == "Evicted":
        what = "evicted" if pod.status.reason == "Evicted" else "deleted"
        return Ending(reason="Terminated", source="runtime", message=f"Its pod was {what}. Exit code {code}.")
    return runtime_exit(code)
