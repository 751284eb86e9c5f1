"""Which of a pod's cgroups are sandboxes, and what they are called."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from sandbox_exporter.fleet.series_registry import is_suffixed
from sandbox_exporter.model import Identity, Origin
from sandbox_exporter.runtimes.naming import (
    MAX_NAME,
    OPENSANDBOX_ID,
    PATIENCE_SECONDS,
    Answer,
    MissedRun,
    Namer,
    Policy,
    RecentlyKnown,
    RunInterval,
    first_label,
)
from sandbox_exporter.runtimes.pod_cgroups import PodCgroups
from sandbox_exporter.runtimes.pod_logs import PodLogs, PodName
from sandbox_exporter.runtimes.pod_requests import Requests
from sandbox_exporter.runtimes.pod_watch import PodWatch
from sandbox_exporter.runtimes.pods import APP_LABELS, Pod
from sandbox_exporter.watch.layouts import Candidate, flat_prefix
from sandbox_exporter.watch.notifier import Notifier

_OPENSANDBOX_MAIN = "sandbox"
_OPENSANDBOX_HELPERS = ("egress", "execd-installer")
_ISOLATING_RUNTIME = re.compile("gvisor|runsc|kata")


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
        super().__init__()
        self.watch = watch
        self._policy = policy
        self._root = cgroup_root
        self._monotonic = monotonic
        self._cgroups: RecentlyKnown[str, PodCgroups] = RecentlyKnown()
        self._logs = PodLogs(log_root, notifier, self.announce)
        if watch:
            watch.on_news = self.announce

    def rescan(self) -> None:
        self._logs.rescan()
        self._cgroups.retire(*(uid for uid, each in self._cgroups.present.items() if each.is_gone()))

    def patience(self, candidate: Candidate) -> float:
        if not (self.watch and self.watch.connection.up):
            return 0
        pod = self._from_api(candidate.pod_uid or "")
        return pod.patience(candidate.container_id) if pod else PATIENCE_SECONDS

    def is_connected(self) -> bool:
        return self.watch is None or self.watch.connection.up

    def is_undecided(self, candidate: Candidate) -> bool:
        return candidate.kind == "pod" and self._cgroups_of(candidate).level is None

    def main_container(self, uid: str) -> str:
        pod = self._from_api(uid)
        return _OPENSANDBOX_MAIN if not pod or _OPENSANDBOX_MAIN in pod.images else next(iter(pod.images), "")

    def claimant(self, candidate: Candidate) -> str | None:
        pod = self._from_api(candidate.pod_uid or "")
        return self._policy.claimant(pod.labels) if pod else None

    def has_changed_hands(self, candidate: Candidate, known: Identity) -> bool:
        pod = self._from_api(candidate.pod_uid or "")
        if not (pod and known.origin.image):  # only the API gives an image, so it was named without its labels
            return False
        now = self._id(candidate, PodName(pod.namespace, pod.name), known.origin.container, pod)[:MAX_NAME]
        return known.id != now and not is_suffixed(known.id, now)

    def answer(self, candidate: Candidate, interval: RunInterval) -> Answer:
        uid = candidate.pod_uid or ""
        if (pod := self._from_api(uid)) is None:
            return Answer()
        container_id = candidate.container_id or pod.container_that_ended(self.main_container(uid), interval)
        return pod.answer(container_id, interval.ended_at, isolated=candidate.kind == "pod")

    def missed_runs(self, since: float) -> list[MissedRun]:
        missed = []
        for uid, pod in self._local_pods():
            is_one = self._is_one_cgroup(uid, pod)
            for container_id, (said, started_at, _) in pod.ends.items():
                container, ended_at = pod.containers[container_id], said.ended_at
                if not (started_at and ended_at) or started_at + 1 <= since:  # the API gives whole seconds
                    continue
                if is_one and container != self.main_container(uid):
                    continue
                candidate = Candidate((), "pod container", None, container_id, uid)
                candidate = Candidate((), "pod", pod_uid=uid) if is_one else candidate
                identity = self._identity(candidate, PodName(pod.namespace, pod.name), container, pod, siblings=[])
                statement = pod.answer(container_id, ended_at, isolated=is_one).statement
                if identity and statement:
                    key = candidate.container_id or uid
                    missed.append(MissedRun(key, identity, started_at, ended_at, statement, ended_at + 1, started_at))
        return missed

    def running_containers(self) -> list[str]:
        return [each for uid, pod in self._local_pods() if not self._is_one_cgroup(uid, pod) for each in pod.running]

    def name(self, candidate: Candidate, *, overdue: bool) -> Identity | None:
        uid, container_id, cgroups = candidate.pod_uid or "", candidate.container_id, self._cgroups_of(candidate)
        if cgroups.level == ("pod" if container_id else "container"):
            return None
        cgroups.look()
        has_sources = self._logs.available() or self.watch is not None
        pod = self._from_api(uid)
        pod_name, names = self._names(uid, [container_id or "", *cgroups.recent])
        cgroups.decide(names, ran=container_id, isolated=bool(pod and _isolates(pod)), now=self._monotonic())
        if (container_id is None) != (cgroups.level == "pod"):
            return None
        if container_id is None:
            mains = [
                name for name in (*names.values(), *(pod.images if pod else ())) if name not in _OPENSANDBOX_HELPERS
            ]
            container = self.main_container(uid) if self.main_container(uid) in mains else next(iter(mains), None)
        else:
            container = names.get(container_id)
            may_be_pause = container is None and cgroups.is_pause(container_id, names)
            if may_be_pause and (has_sources or not cgroups.outgrows_pause(container_id, settled=overdue)):
                return None
        awaited = (container is None and has_sources) or (pod is None and self.patience(candidate))
        if awaited and not overdue:
            return None
        cgroups.level = cgroups.level or "container"
        return self._identity(candidate, pod_name, container, pod, siblings=list(names.values()))

    def _cgroups_of(self, candidate: Candidate) -> PodCgroups:
        uid, parts = candidate.pod_uid or "", candidate.parts[:-1] if candidate.container_id else candidate.parts
        cgroups = self._cgroups.present[uid] = self._cgroups.get(uid) or PodCgroups(
            "/".join((self._root, *parts)), prefix=flat_prefix(candidate.parts[-1])
        )
        return cgroups

    def _is_one_cgroup(self, uid: str, pod: Pod) -> bool:
        return _isolates(pod) or ((cgroups := self._cgroups.get(uid)) is not None and cgroups.level == "pod")

    def _local_pods(self) -> list[tuple[str, Pod]]:
        return list(self.watch.pods.present.items()) if self.watch and self.watch.is_local else []

    def _from_api(self, uid: str) -> Pod | None:
        return self.watch.pods.get(uid) if self.watch else None

    def _names(self, uid: str, container_ids: list[str]) -> tuple[PodName | None, dict[str, str]]:
        """The pod's name, and its containers' by their ids."""
        pod = self._from_api(uid)
        by_container = next(filter(None, map(self._logs.pod_of.get, container_ids)), None)
        name = by_container or self._logs.pods.get(uid) or (PodName(pod.namespace, pod.name) if pod else None)
        logged = self._logs.containers.get(name) if name else None
        return name, (logged or {}) | (pod.containers if pod else {})

    def _identity(
        self, candidate: Candidate, name: PodName | None, container: str | None, pod: Pod | None, *, siblings: list[str]
    ) -> Identity | None:
        labels, siblings = pod.labels if pod else {}, [*siblings, *(pod.images if pod else ())]
        looks_like_opensandbox = name and name.pod.endswith("-0") and not pod
        of_opensandbox = labels.get(OPENSANDBOX_ID) or _OPENSANDBOX_MAIN in siblings or looks_like_opensandbox
        if container in _OPENSANDBOX_HELPERS and of_opensandbox:
            return None
        is_whole_pod = candidate.kind == "pod"
        main = None if is_whole_pod else self._counted_container(pod, siblings)
        origin = Origin(
            runtime=candidate.runtime or (pod.runtime_class if pod else None) or "kubernetes",
            image=pod.images.get(container or "") if pod else None,
            namespace=name.namespace if name else None,
            pod=name.pod if name else None,
            container=container,
            container_id=candidate.container_id,
            qos=pod.qos if pod else None,
            helper=None not in (main, container) and container != main,
        )
        # `kubectl run` names the container after the pod, which would make each sandbox a workload.
        by_container = None if name and container == name.pod else container
        identity = self._policy.identity(
            self._id(candidate, name, container, pod),
            origin,
            labels,
            workload=first_label(labels, APP_LABELS) or by_container or "default",
            is_system=bool(pod and pod.is_system),
        )
        if identity is None or pod is None:
            return identity
        requests = pod.total_requests if is_whole_pod else pod.requests.get(container or "", Requests())
        return replace(identity, cpu_request=requests.cpu, memory_request_bytes=requests.memory_bytes)

    def _counted_container(self, pod: Pod | None, siblings: list[str]) -> str | None:
        """The one that stands for its pod in counts: the main one of those that are selected, where that is known."""
        selected = self._policy.selectors.containers
        ranked = [_OPENSANDBOX_MAIN] * (_OPENSANDBOX_MAIN in siblings) + list(pod.images if pod else ())
        return next((each for each in ranked if not selected or each in selected), None)

    def _id(self, candidate: Candidate, name: PodName | None, container: str | None, pod: Pod | None) -> str:
        short = (candidate.container_id or candidate.pod_uid or "")[:12]
        if pod and (sandbox_id := pod.labels.get(OPENSANDBOX_ID)):
            is_main = candidate.kind == "pod" or container == self.main_container(candidate.pod_uid or "")
            return sandbox_id if is_main else f"{sandbox_id}.{container or short}"
        # OpenSandbox calls its pods ID-0, which gives the id where there are no labels to read.
        if name and name.pod.endswith("-0") and container == _OPENSANDBOX_MAIN and not pod:
            return name.pod.removesuffix("-0")
        return f"{name.pod}.{container or short}" if name else short


def _isolates(pod: Pod) -> bool:
    return bool(_ISOLATING_RUNTIME.search(pod.runtime_class))
