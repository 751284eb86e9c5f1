"""Which of a pod's cgroups are sandboxes, and what they are called."""

import re
from collections.abc import Callable

from sandbox_exporter.model import Identity, Origin
from sandbox_exporter.runtimes.naming import (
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
        pod = self._from_api(candidate.pod_uid or "")
        return PATIENCE_SECONDS if self.watch and self.watch.connection.up and not (pod and pod.gone) else 0

    def is_undecided(self, candidate: Candidate) -> bool:
        return candidate.kind == "pod" and self._cgroups_of(candidate).level is None

    def main_container(self, uid: str) -> str:
        pod = self._from_api(uid)
        return _OPENSANDBOX_MAIN if not pod or _OPENSANDBOX_MAIN in pod.images else next(iter(pod.images), "")

    def claimant(self, candidate: Candidate) -> str | None:
        pod = self._from_api(candidate.pod_uid or "")
        return self._policy.claimant(pod.labels) if pod else None

    def answer(self, candidate: Candidate, interval: RunInterval) -> Answer:
        uid = candidate.pod_uid or ""
        if (pod := self._from_api(uid)) is None:
            return Answer()
        container_id = candidate.container_id or pod.container_that_ended(self.main_container(uid), interval)
        return pod.answer(container_id, interval.ended_at, isolated=candidate.kind == "pod")

    def missed_runs(self, since: float) -> list[MissedRun]:
        missed = []
        for uid, pod in self._local_pods():
            for container_id, (said, started_at, _) in pod.ends.items():
                container, ended_at = pod.containers[container_id], said.ended_at
                if not (started_at and ended_at) or started_at + 1 <= since:  # the API gives whole seconds
                    continue
                if _isolates(pod) and container != self.main_container(uid):
                    continue
                candidate = (
                    Candidate((), "pod", pod_uid=uid)
                    if _isolates(pod)
                    else Candidate((), "pod container", None, container_id, uid)
                )
                identity = self._identity(candidate, PodName(pod.namespace, pod.name), container, pod, siblings=[])
                statement = pod.answer(container_id, ended_at, isolated=_isolates(pod)).statement
                if identity and statement:
                    missed.append(MissedRun(container_id, identity, started_at, ended_at, statement))
        return missed

    def running_containers(self) -> list[str]:
        def is_one_cgroup(uid: str, pod: Pod) -> bool:
            return _isolates(pod) or ((cgroups := self._cgroups.get(uid)) is not None and cgroups.level == "pod")

        return [each for uid, pod in self._local_pods() if not is_one_cgroup(uid, pod) for each in pod.running]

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


def _isolates(pod: Pod) -> bool:
    return bool(_ISOLATING_RUNTIME.search(pod.runtime_class))
