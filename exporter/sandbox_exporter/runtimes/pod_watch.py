"""Labels, exit codes and reasons from the Kubernetes API. It needs `list` and `watch` on pods, and nothing else."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import aiohttp
import msgspec
from msgspec import Raw

from sandbox_exporter.runtimes.naming import Policy, RecentlyKnown
from sandbox_exporter.runtimes.pod_api import ApiObject, ApiPod, Metadata
from sandbox_exporter.runtimes.pods import Pod
from sandbox_exporter.runtimes.reconnect import Connection, lines
from sandbox_exporter.sources.files import read_file, read_optional
from sandbox_exporter.tls import verifying_context

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_WATCH_SECONDS = 300
_GONE = 410


class _Versioned(ApiObject, frozen=True):
    metadata: Metadata


class _PodList(_Versioned, frozen=True):
    items: list[ApiPod] | None = None


class _Event(ApiObject, frozen=True):
    type: str
    object: Raw


class _Failure(ApiObject, frozen=True):
    code: int = 0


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
        self.pods: RecentlyKnown[str, Pod] = RecentlyKnown()
        self.connection = Connection("the Kubernetes API")
        self.on_news: Callable[[str], None] = lambda uid: None
        self.is_local = bool(node or only_pod)  # else it has other nodes' pods too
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
        namespace = read_optional(f"{account}/namespace").decode().strip() if only_pod else None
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
            "ssl": verifying_context(f"{self._account}/ca.crt"),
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
        for uid in self.pods.present.keys() - listed:
            self._retire(uid)
        self._version = page.metadata.resource_version

    def _on_event(self, event: _Event) -> None:
        if event.type == "ERROR":
            self._version = ""  # list again
            if (code := msgspec.json.decode(event.object, type=_Failure).code) != _GONE:
                raise ValueError(f"the watch ended with status {code}")
            return
        # A bookmark is an empty pod, with null where a real one has a list.
        self._version = msgspec.json.decode(event.object, type=_Versioned).metadata.resource_version
        if event.type != "BOOKMARK":
            uid = self._learn(msgspec.json.decode(event.object, type=ApiPod))
            if event.type == "DELETED":
                self._retire(uid)

    def _learn(self, said: ApiPod) -> str:
        # A static pod's cgroup bears the UID that its mirror in the API has only as an annotation.
        uid = said.annotation("kubernetes.io/config.mirror") or said.metadata.uid
        if self._only_pod in (None, uid):
            pod = self.pods.present[uid] = self.pods.get(uid) or Pod(said.metadata)
            pod.gone = False
            pod.update(said, self._policy)
            self.on_news(uid)
        return uid

    def _retire(self, uid: str) -> None:
        if pod := self.pods.get(uid):
            pod.gone = True
            self.pods.retire(uid)
            self.on_news(uid)
