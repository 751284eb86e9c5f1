"""Which of a pod's cgroups are sandboxes, and what they are called."""

import re
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from sandbox_exporter.discovery.layouts import Candidate, pod_container
from sandbox_exporter.discovery.naming import OPENSANDBOX_ID, Namer, Policy, Recollection, first_label
from sandbox_exporter.discovery.notifier import Notifier
from sandbox_exporter.discovery.pod_logs import PodLogs, PodName
from sandbox_exporter.discovery.pod_watch import APP_LABELS, Pod, PodWatch
from sandbox_exporter.model import Ending, Identity, Origin, finite
from sandbox_exporter.sources.cgroup2 import peek
from sandbox_exporter.sources.files import subfolders

_OPENSANDBOX_MAIN = "sandbox"
_OPENSANDBOX_HELPERS = ("egress", "execd-installer")
_ISOLATING_RUNTIME = re.compile("gvisor|runsc|kata")
_GUEST_KERNEL_THREADS = 5  # a pause container has one; gVisor's kernel or a VMM has many
_STEADY_SECONDS = 2  # longer than runc leaves a container's cgroup empty


class _Accounting(Struct):
    """Where one pod's use is accounted. Once decided it stays, so that nothing is counted twice."""

    level: Literal["container", "pod"] | None = None
    looks_shared_since: float | None = None
    pause: str | None = None  # that container's id


class KubernetesNames(Namer):
    def __init__(
        self,
        policy: Policy,
        *,
        cgroup_root: str,
        log_root: str,
        notifier: Notifier,
        watch: PodWatch | None,
        monotonic: Callable[[], float],
    ) -> None:
        self.watch = watch
        self._policy = policy
        self._root = cgroup_root
        self._monotonic = monotonic
        self._accounting: Recollection[str, _Accounting] = Recollection(remembered=20_000)
        self._logs = PodLogs(log_root, notifier, lambda key: self.on_news(key))
        if watch:
            watch.on_news = lambda uid: self.on_news(uid)

    def rescan(self) -> None:
        self._logs.rescan()
        alive = self._logs.pods.present.keys() | (self.watch.pods.present.keys() if self.watch else ())
        self._accounting.retire(*self._accounting.present.keys() - alive)

    def patience(self) -> float:
        return 10 if self.watch and self.watch.connection.up else 0

    def main_container(self, uid: str) -> str:
        pod = self._from_api(uid)
        return _OPENSANDBOX_MAIN if not pod or _OPENSANDBOX_MAIN in pod.images else next(iter(pod.images), "")

    def ending(self, candidate: Candidate, created_at: float) -> Ending | None:
        uid = candidate.pod_uid or ""
        if (pod := self._from_api(uid)) is None:
            return None
        if candidate.container_id:
            return pod.endings.get(candidate.container_id)
        main = [each for each, name in pod.containers.items() if name == self.main_container(uid)]
        return pod.endings.get(main[-1]) if main else None

    def name(self, candidate: Candidate, *, overdue: bool) -> Identity | None:
        uid, is_pod = candidate.pod_uid or "", candidate.kind == "pod"
        folder = "/".join((self._root, *(candidate.parts if is_pod else candidate.parts[:-1])))
        accounting = self._accounting.present[uid] = self._accounting.get(uid) or _Accounting()
        if is_pod and accounting.level == "container":
            return None
        cgroups = _container_cgroups(folder)
        pod_name, names = self._names(uid, [candidate.container_id or "", *cgroups])
        if accounting.level is None:
            ran = candidate.container_id in names
            accounting.level = self._level(uid, folder, cgroups, names, accounting, ran=ran)
        if is_pod != (accounting.level == "pod"):
            return None
        has_sources = self._logs.available or self.watch is not None
        if is_pod:
            mains = [name for name in names.values() if name not in _OPENSANDBOX_HELPERS]
            container = self.main_container(uid) if self.main_container(uid) in mains else next(iter(mains), None)
        else:
            container = names.get(candidate.container_id or "")
            if container is None and self._is_pause(candidate, cgroups, names, accounting):
                return None
        pod = self._from_api(uid)
        awaited = (container is None and has_sources) or (pod is None and self.patience())
        if awaited and not overdue:
            return None
        accounting.level = accounting.level or "container"
        return self._identity(candidate, pod_name, container, pod, siblings=list(names.values()))

    def _from_api(self, uid: str) -> Pod | None:
        return self.watch.pods.get(uid) if self.watch else None

    def _names(self, uid: str, container_ids: list[str]) -> tuple[PodName | None, dict[str, str]]:
        """The pod's name, and its containers' by their ids."""
        pod = self._from_api(uid)
        by_container = next(filter(None, map(self._logs.pod_of.get, container_ids)), None)
        name = by_container or self._logs.pods.get(uid) or (PodName(pod.namespace, pod.name) if pod else None)
        logged = self._logs.containers.get(name) if name else None
        return name, (logged or {}) | (pod.containers if pod else {})

    def _level(
        self, uid: str, folder: str, cgroups: dict[str, str], names: dict[str, str], state: _Accounting, *, ran: bool
    ) -> Literal["container", "pod"] | None:
        """Under gVisor and Kata a started container's own cgroup is empty or missing, while the pod's is busy."""
        pod = self._from_api(uid)
        if (pod and _ISOLATING_RUNTIME.search(pod.runtime_class)) or any("/kata_" in path for path in cgroups.values()):
            return "pod"
        named = [path for container_id, path in cgroups.items() if container_id in names]
        if ran or any(peek(path, "populated") or peek(path, "cpu_usage") for path in named):
            return "container"
        elsewhere = len(cgroups) <= 1 and (
            (peek(folder, "pids") or 0) >= _GUEST_KERNEL_THREADS
            or not any(peek(path, "populated") for path in cgroups.values())
        )
        now = self._monotonic()
        if names and peek(folder, "populated") and (named or elsewhere):
            state.looks_shared_since = state.looks_shared_since or now
        elif peek(folder, "populated"):
            state.looks_shared_since = None
        steady = state.looks_shared_since is not None and now - state.looks_shared_since >= _STEADY_SECONDS
        return "pod" if steady else None

    def _is_pause(
        self, candidate: Candidate, cgroups: dict[str, str], names: dict[str, str], state: _Accounting
    ) -> bool:
        """The pause container has no log, is the pod's first, and has no limits of its own."""
        if state.pause is None or state.pause in names:
            unnamed = [each for each in cgroups if each not in names] or [candidate.container_id or ""]
            state.pause = next((each for each in unnamed if not _has_limits(cgroups.get(each, ""))), None)
            # CRI-O mostly runs none, so there a lone container with several tasks is a real one.
            if candidate.runtime == "cri-o" and len(cgroups) == 1 and not names:
                state.pause = None if (peek(next(iter(cgroups.values())), "pids") or 0) > 1 else state.pause
        return state.pause == candidate.container_id

    def _identity(
        self, candidate: Candidate, name: PodName | None, container: str | None, pod: Pod | None, *, siblings: list[str]
    ) -> Identity | None:
        labels = pod.labels if pod else {}
        sandbox_id = labels.get(OPENSANDBOX_ID)
        # OpenSandbox calls its pods ID-0, which gives the id where there are no labels to read.
        if not sandbox_id and name and name.pod.endswith("-0") and container == _OPENSANDBOX_MAIN and not pod:
            sandbox_id = name.pod.removesuffix("-0")
        of_opensandbox = sandbox_id or _OPENSANDBOX_MAIN in (*siblings, *(pod.images if pod else ()))
        if container in _OPENSANDBOX_HELPERS and (of_opensandbox or (name and name.pod.endswith("-0") and not pod)):
            return None
        short = (candidate.container_id or candidate.pod_uid or "")[:12]
        if not sandbox_id:
            sandbox_id = f"{name.pod}.{container or short}" if name else short
        elif container != self.main_container(candidate.pod_uid or "") and candidate.kind != "pod":
            sandbox_id = f"{sandbox_id}.{container or short}"
        origin = Origin(
            runtime=candidate.runtime or (pod.runtime_class if pod else None) or "kubernetes",
            image=pod.images.get(container or "") if pod else None,
            namespace=name.namespace if name else None,
            pod=name.pod if name else None,
            container=container,
            container_id=candidate.container_id,
        )
        # `kubectl run` names the container after the pod, which would make each sandbox a workload.
        by_container = None if name and container == name.pod else container
        workload = first_label(labels, APP_LABELS) or by_container or "default"
        return self._policy.identity(sandbox_id, origin, labels, workload=workload)


def _container_cgroups(pod_folder: str) -> dict[str, str]:
    """Their paths by container id, oldest first."""
    children = sorted((subfolders(pod_folder) or {}).items(), key=lambda child: child[1])
    return {found[1]: f"{pod_folder}/{name}" for name, _ in children if (found := pod_container(name))}


def _has_limits(path: str) -> bool:
    return bool(path) and any(finite(peek(path, field)) for field in ("memory_limit", "cpu_limit"))
