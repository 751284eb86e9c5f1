"""What the Kubernetes API has said of one pod and of the ends of its containers."""

import time
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from sandbox_exporter.clock import from_iso
from sandbox_exporter.model import SIGKILL_EXIT_CODE
from sandbox_exporter.model.evidence import Statement, Stop
from sandbox_exporter.runtimes import pod_stops
from sandbox_exporter.runtimes.naming import Answer, Policy, RunInterval

APP_LABELS = ("app.kubernetes.io/name", "app")
_STOPPED_CODES = (SIGKILL_EXIT_CODE, 143)
_RUNS_KEPT = 8  # of each container, because a crash loop has no end
_POD_REASON_SECONDS = 2  # the kubelet gives a pod's reason after its containers' exit codes
_SAME_STOP_SECONDS = 3


class ApiObject(Struct, rename="camel", frozen=True):
    """Only the fields named here are decoded, so a pod's environment never reaches our memory as values."""


class Metadata(ApiObject, frozen=True):
    uid: str = ""
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, Raw] = {}
    next_page: str = msgspec.field(name="continue", default="")


class _Terminated(ApiObject, frozen=True):
    exit_code: int = 0
    reason: str = ""
    container_id: str = msgspec.field(name="containerID", default="")
    started_at: str | None = None
    finished_at: str | None = None


class _State(ApiObject, frozen=True):
    running: ApiObject | None = None
    terminated: _Terminated | None = None


class _Container(ApiObject, frozen=True):
    name: str
    image: str = ""
    container_id: str = msgspec.field(name="containerID", default="")
    state: _State = _State()
    last_state: _State = _State()


class _Spec(ApiObject, frozen=True):
    containers: list[_Container] = []
    init_containers: list[_Container] = []
    runtime_class_name: str = ""
    termination_grace_period_seconds: int = 30


class _Condition(ApiObject, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class _Status(ApiObject, frozen=True):
    phase: str = ""
    reason: str = ""
    message: str = ""
    conditions: list[_Condition] = []
    container_statuses: list[_Container] = []
    init_container_statuses: list[_Container] = []
    ephemeral_container_statuses: list[_Container] = []


class ApiPod(ApiObject, frozen=True):
    metadata: Metadata = Metadata()
    spec: _Spec = _Spec()
    status: _Status = _Status()

    def annotation(self, key: str) -> str | None:
        value = self.metadata.annotations.get(key)
        return None if value is None else msgspec.json.decode(value, type=str)


class ContainerEnd(NamedTuple):
    statement: Statement
    started_at: float | None
    is_past: bool  # the pod went on after it, so the pod's own end says nothing of it


class Pod:
    def __init__(self, metadata: Metadata) -> None:
        self.namespace = metadata.namespace
        self.name = metadata.name
        self.gone = False  # from the API, so no more will be said
        self.labels: dict[str, str] = {}
        self.runtime_class = ""
        self.images: dict[str, str] = {}  # by container name, the main container first
        self.containers: dict[str, str] = {}  # names by container id, oldest first
        self.running: list[str] = []  # container ids
        self.ends: dict[str, ContainerEnd] = {}  # by container id
        self._paired: dict[str, float] = {}  # by container id, the start of the interval that it ended
        self._has_finished = False
        self._deleted_at: float | None = None
        self._deletion = pod_stops.DELETED
        self._kubelet_stops: tuple[Stop, ...] = ()

    def update(self, said: ApiPod, policy: Policy) -> None:
        metadata, spec, status = said.metadata, said.spec, said.status
        self.labels = policy.keep(metadata.labels, *APP_LABELS)
        self.runtime_class = spec.runtime_class_name
        main = said.annotation("kubectl.kubernetes.io/default-container")
        specified = sorted(spec.containers + spec.init_containers, key=lambda each: each.name != main)
        self.images = {each.name: each.image for each in specified}
        if metadata.deletion_timestamp and self._deleted_at is None:
            # The API gives whole seconds. Our own clock says when within that second.
            asked = from_iso(metadata.deletion_timestamp) - metadata.deletion_grace_period_seconds
            self._deleted_at = min(max(time.time(), asked), asked + 1)
        statuses = status.init_container_statuses + status.container_statuses + status.ephemeral_container_statuses
        for each in statuses:
            if earlier := each.last_state.terminated:
                self._learn(each.name, earlier.container_id, earlier, is_past=True)
            latest = each.state.terminated
            has_prepared = bool(latest and latest.exit_code == 0 and each in status.init_container_statuses)
            self._learn(
                each.name, each.container_id or (latest.container_id if latest else ""), latest, is_past=has_prepared
            )
        self.running = [_id(each.container_id) for each in statuses if each.state.running and each.container_id]
        self._has_finished = status.phase in ("Succeeded", "Failed")
        self._learn_stops(status, spec.termination_grace_period_seconds)
        for old in list(self.containers)[: -_RUNS_KEPT * max(len(specified), 1)]:
            del self.containers[old]
            self.ends.pop(old, None)
            self._paired.pop(old, None)

    def answer(self, container_id: str, ended_at: float, *, isolated: bool) -> Answer:
        end, stops = self.ends.get(container_id), self._kubelet_stops
        if end and end.is_past:
            stops = ()
        if self._deleted_at is not None:
            stops = (Stop(cause=self._deletion[0], message=self._deletion[1], since=self._deleted_at), *stops)
        statement = replace(end.statement if end else Statement(), stops=stops, isolated=isolated)
        if self.gone or self._has_finished or self._kubelet_stops:
            return Answer(statement, 0)
        if end is None:
            return Answer(statement if stops else None)
        is_explained = end.is_past or statement.start_error or ended_at >= (self._deleted_at or float("inf"))
        return Answer(statement, 0 if is_explained else _POD_REASON_SECONDS)

    def container_that_ended(self, name: str, interval: RunInterval) -> str:
        """The id of the container whose end was that of a run in the pod's own cgroup; empty while it is unknown."""
        ids = [each for each, its_name in self.containers.items() if its_name == name]
        for container_id in ids:
            if self._paired.get(container_id) == interval.created_at:
                return container_id
        if not ids or ids[-1] in self._paired or ids[-1] not in self.ends:
            return ""
        self._paired[ids[-1]] = interval.created_at
        return ids[-1]

    def _learn(self, name: str, url: str, terminated: _Terminated | None, *, is_past: bool) -> None:
        if container_id := _id(url):
            self.containers[container_id] = name
            # The kubelet makes up a status for a container that it can no longer find.
            if terminated and terminated.reason != "ContainerStatusUnknown":
                self.ends[container_id] = ContainerEnd(_statement(terminated), _time(terminated.started_at), is_past)

    def _learn_stops(self, status: _Status, grace_seconds: int) -> None:
        why = pod_stops.by_kubelet(status.reason, status.message)
        for each in status.conditions:
            if each.type == "DisruptionTarget" and each.status == "True":
                disruption = pod_stops.by_disruption(each.reason, each.message)
                if each.reason == "TerminationByKubelet":
                    why = why or disruption
                else:  # it may yet be called off, so it explains only a deletion
                    self._deletion = disruption or self._deletion
        if why and not self._kubelet_stops:
            # Nothing says when the kubelet began. It is taken to have ended the last container, and those that died
            # of a signal within the grace period.
            ends = (each.statement.ended_at for each in self.ends.values() if not each.is_past)
            last = max(filter(None, ends), default=time.time()) - _SAME_STOP_SECONDS
            prompt = Stop(cause=why[0], message=why[1], since=last)
            codes = (*_STOPPED_CODES, None)
            self._kubelet_stops = (replace(prompt, since=last - grace_seconds, exit_codes=codes), prompt)


def _id(url: str) -> str:
    return url.rpartition("/")[2]


def _time(text: str | None) -> float | None:
    """A container that never started has the time 0."""
    return (from_iso(text) or None) if text else None


def _statement(terminated: _Terminated) -> Statement:
    ended_at = _time(terminated.finished_at)
    if terminated.reason in ("StartError", "ContainerCannotRun"):
        return Statement(start_error=f"It could not start: {terminated.reason}.", ended_at=ended_at)
    return Statement(exit_code=terminated.exit_code, oom=terminated.reason == "OOMKilled", ended_at=ended_at)
