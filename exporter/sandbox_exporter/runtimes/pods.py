"""What the Kubernetes API has said of one pod and of the ends of its containers."""

import math
import time
from typing import NamedTuple

from msgspec.structs import replace

from sandbox_exporter.clock import from_iso
from sandbox_exporter.model import SIGKILL_EXIT_CODE
from sandbox_exporter.model.evidence import Statement, Stop
from sandbox_exporter.runtimes import pod_requests, pod_stops
from sandbox_exporter.runtimes.naming import PATIENCE_SECONDS, Answer, Policy, RunInterval
from sandbox_exporter.runtimes.pod_api import ApiPod, Metadata, Status, Terminated
from sandbox_exporter.runtimes.pod_requests import Requests

APP_LABELS = ("app.kubernetes.io/name", "app")
_SYSTEM_PRIORITIES = ("system-node-critical", "system-cluster-critical")
_STOPPED_CODES = (SIGKILL_EXIT_CODE, 143)
_RUNS_KEPT = 8  # of each container, because a crash loop has no end
_POD_REASON_SECONDS = 2  # the kubelet gives a pod's reason after its containers' exit codes
_SAME_STOP_SECONDS = 3
_LONGEST_GRACE_AWAITED = 60


class ContainerEnd(NamedTuple):
    statement: Statement
    started_at: float | None
    is_past: bool  # the pod went on after it, so the pod's own end says nothing of it


class Pod:
    def __init__(self, metadata: Metadata) -> None:
        self.namespace = metadata.namespace
        self.name = metadata.name
        self.gone = False  # from the API, so no more will be said
        self.is_system = False
        self.labels: dict[str, str] = {}
        self.runtime_class = ""
        self.qos: str | None = None
        self.images: dict[str, str] = {}  # by container name, the main container first
        self.requests: dict[str, Requests] = {}  # by container name
        self.total_requests = Requests()
        self.containers: dict[str, str] = {}  # names by container id, oldest first
        self.running: list[str] = []  # container ids
        self.ends: dict[str, ContainerEnd] = {}  # by container id
        self._paired: dict[str, float] = {}  # by container id, the start of the interval that it ended
        self._last_to_run: list[str] = []  # the ids in the last status that had any running
        self._grace_seconds = 0
        self._has_finished = False
        self._deleted_at: float | None = None
        self._deletion = pod_stops.DELETED
        self._kubelet_stop: Stop | None = None

    def update(self, said: ApiPod, policy: Policy) -> None:
        metadata, spec, status = said.metadata, said.spec, said.status
        self.labels = policy.keep(metadata.labels, *APP_LABELS)
        self.is_system = spec.priority_class_name in _SYSTEM_PRIORITIES or any(
            owner.kind == "DaemonSet" for owner in metadata.owner_references
        )
        self.runtime_class, self.qos = spec.runtime_class_name, status.qos_class or None
        main = said.annotation("kubectl.kubernetes.io/default-container")
        specified = sorted(spec.containers + spec.init_containers, key=lambda each: each.name != main)
        self.images = {each.name: each.image for each in specified}
        self.requests, self.total_requests = pod_requests.of_containers(spec), pod_requests.of_pod(spec)
        self._grace_seconds = spec.termination_grace_period_seconds
        self._has_finished = status.phase in ("Succeeded", "Failed")
        self._learn_containers(status, {each.name for each in spec.init_containers if each.restart_policy != "Always"})
        self._learn_stops(status)
        if metadata.deletion_timestamp and self._deleted_at is None:
            # The API gives whole seconds. Our own clock says when within that second.
            asked = from_iso(metadata.deletion_timestamp) - metadata.deletion_grace_period_seconds
            self._deleted_at = min(max(time.time(), asked), asked + 0.999)
        for old in list(self.containers)[: -_RUNS_KEPT * max(len(specified), 1)]:
            del self.containers[old]
            self.ends.pop(old, None)
            self._paired.pop(old, None)

    def patience(self, container_id: str | None) -> float:
        """A kubelet that is stopping a pod reports no end until all its containers have stopped."""
        if self.gone:
            return 0
        waits_for_others = container_id in self.running and len(self.running) > 1 and self._deleted_at is None
        return PATIENCE_SECONDS + (min(self._grace_seconds, _LONGEST_GRACE_AWAITED) if waits_for_others else 0)

    def answer(self, container_id: str, ended_at: float, *, isolated: bool) -> Answer:
        end = self.ends.get(container_id)
        stops = (*self._stops_by_deletion(), *self._stops_by_kubelet(container_id))
        statement = replace(end.statement if end else Statement(), stops=stops, isolated=isolated)
        if self.gone or self._has_finished or (self._kubelet_stop and container_id not in self.running):
            return Answer(statement, 0)
        if end is None:
            return Answer(statement if stops else None)
        is_explained = any(stop.explains(ended_at, statement.exit_code) for stop in stops)
        return Answer(statement, 0 if end.is_past or statement.start_error or is_explained else _POD_REASON_SECONDS)

    def container_that_ended(self, name: str, interval: RunInterval) -> str:
        """The id of the container whose end was that of a run in the pod's own cgroup; empty while it is unknown."""
        ids = [each for each, its_name in self.containers.items() if its_name == name]
        for container_id in ids:
            if self._paired.get(container_id) == interval.created_at:
                return container_id
        # The kubelet may report an end only once the container has been started again.
        for container_id in reversed(ids[-2:]):
            if (end := self.ends.get(container_id)) and container_id not in self._paired:
                if container_id != ids[-1] and (end.statement.ended_at or 0) < interval.ended_at - _SAME_STOP_SECONDS:
                    break
                self._paired[container_id] = interval.created_at
                return container_id
        return ""

    def _stops_by_deletion(self) -> tuple[Stop, ...]:
        if self._deleted_at is None:
            return ()
        stop = Stop(cause=self._deletion[0], message=self._deletion[1], since=self._deleted_at)
        # The kubelet may have heard of it before we did.
        return stop, replace(stop, since=math.floor(self._deleted_at), exit_codes=_STOPPED_CODES)

    def _stops_by_kubelet(self, container_id: str) -> tuple[Stop, ...]:
        """Nothing says when the kubelet began. It is taken to have ended the last container, those that it reported
        with that one or not at all, and those that died of a signal within the grace period.
        """
        stop, end = self._kubelet_stop, self.ends.get(container_id)
        if stop is None or (end and end.is_past):
            return ()
        if end is None:
            return (replace(stop, since=-math.inf),)
        codes = () if container_id in self._last_to_run else _STOPPED_CODES
        return stop, replace(stop, since=stop.since - self._grace_seconds, exit_codes=codes)

    def _learn_containers(self, status: Status, preparing: set[str]) -> None:
        """`preparing` names the init containers that end before the others start."""
        statuses = status.init_container_statuses + status.container_statuses + status.ephemeral_container_statuses
        for each in statuses:
            if earlier := each.last_state.terminated:
                self._learn(each.name, earlier.container_id, earlier, is_past=True)
            latest = each.state.terminated
            has_prepared = bool(latest and latest.exit_code == 0 and each.name in preparing)
            url = each.container_id or (latest.container_id if latest else "")
            self._learn(each.name, url, latest, is_past=has_prepared)
        self.running = [_id(each.container_id) for each in statuses if each.state.running and each.container_id]
        self._last_to_run = self.running or self._last_to_run

    def _learn(self, name: str, url: str, terminated: Terminated | None, *, is_past: bool) -> None:
        if container_id := _id(url):
            self.containers[container_id] = name
            # The kubelet makes up a status for a container that it can no longer find.
            if terminated and terminated.reason != "ContainerStatusUnknown":
                started_at = _time(terminated.started_at) or _time(terminated.finished_at)
                self.ends[container_id] = ContainerEnd(_statement(terminated), started_at, is_past)

    def _learn_stops(self, status: Status) -> None:
        why = pod_stops.by_kubelet(status.reason, status.message)
        if self._deleted_at is None:
            self._deletion = pod_stops.DELETED
        for each in status.conditions:
            if each.type == "DisruptionTarget" and each.status == "True":
                disruption = pod_stops.by_disruption(each.reason, each.message)
                if each.reason == "TerminationByKubelet":
                    why = why or disruption
                else:  # it may yet be called off, so it explains only a deletion
                    self._deletion = disruption or self._deletion
        if why and not self._kubelet_stop:
            ends = (each.statement.ended_at for each in self.ends.values() if not each.is_past)
            last = max(filter(None, ends), default=time.time())
            self._kubelet_stop = Stop(cause=why[0], message=why[1], since=last - _SAME_STOP_SECONDS)


def _id(url: str) -> str:
    return url.rpartition("/")[2]


def _time(text: str | None) -> float | None:
    """A container that never started has the time 0."""
    return (from_iso(text) or None) if text else None


def _statement(terminated: Terminated) -> Statement:
    ended_at, oom = _time(terminated.finished_at), terminated.reason == "OOMKilled"
    if terminated.reason in ("StartError", "ContainerCannotRun"):
        oom = "container init was OOM-killed" in terminated.message  # runc's words
        return Statement(start_error=f"It could not start: {terminated.reason}.", oom=oom, ended_at=ended_at)
    return Statement(exit_code=terminated.exit_code, oom=oom, ended_at=ended_at)
