"""What the Kubernetes API has said of one pod, and what that means for the ends of its containers."""

import time

import msgspec
from msgspec import Raw, Struct

from sandbox_exporter.clock import from_iso
from sandbox_exporter.model import SIGKILL_EXIT_CODE, Ending, Reason
from sandbox_exporter.runtimes.naming import Policy, Stay, runtime_exit, runtime_stop

APP_LABELS = ("app.kubernetes.io/name", "app")
_STOPPED_CODES = (SIGKILL_EXIT_CODE, 143)
_RUNS_KEPT = 8  # of each container, because a crash loop has no end
_STOPPED_BY_KUBELET: dict[str, tuple[Reason, str]] = {
    "DeadlineExceeded": ("Timeout", "Its pod's deadline passed."),
    "Evicted": ("Terminated", "Its pod was evicted."),
    "Preempting": ("Terminated", "Its pod was preempted."),
    "Terminated": ("Terminated", "Its node was shut down."),
}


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


class _State(ApiObject, frozen=True):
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


class _Status(ApiObject, frozen=True):
    reason: str = ""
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


class Pod:
    def __init__(self, metadata: Metadata) -> None:
        self.namespace = metadata.namespace
        self.name = metadata.name
        self.gone = False  # from the API, so no more will be said
        self.labels: dict[str, str] = {}
        self.runtime_class = ""
        self.images: dict[str, str] = {}  # by container name, the main container first
        self.containers: dict[str, str] = {}  # names by container id, oldest first
        self._endings: dict[str, Ending] = {}  # by container id
        self._claims: dict[str, float] = {}  # by container id, the start of the stay that it ended
        self._deleted_at: float | None = None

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
        for each in status.init_container_statuses + status.container_statuses + status.ephemeral_container_statuses:
            if (earlier := each.last_state.terminated) and _id(earlier.container_id) not in self._endings:
                self._learn(each.name, earlier.container_id, earlier, pod_reason="")
            latest = each.state.terminated
            self._learn(each.name, each.container_id or (latest.container_id if latest else ""), latest, status.reason)
        for old in list(self.containers)[: -_RUNS_KEPT * max(len(specified), 1)]:
            del self.containers[old]
            self._endings.pop(old, None)
            self._claims.pop(old, None)

    def ending(self, container_id: str, stay: Stay) -> Ending | None:
        ending = self._endings.get(container_id)
        if self._deleted_at is None or stay.ended_at < self._deleted_at:
            return ending
        if ending is None:  # a forced deletion leaves no status
            return runtime_stop("Terminated", "Its pod was deleted.", None) if self.gone else None
        if ending.reason == "Exited":
            return runtime_stop("Terminated", "Its pod was deleted.", ending.exit_code)
        return ending

    def claim(self, name: str, stay: Stay) -> str:
        """The id of the container whose end was that of a stay in the pod's own cgroup; empty while it is unknown."""
        ids = [each for each, its_name in self.containers.items() if its_name == name]
        for container_id in ids:
            if self._claims.get(container_id) == stay.created_at:
                return container_id
        if not ids or ids[-1] in self._claims or ids[-1] not in self._endings:
            return ""
        self._claims[ids[-1]] = stay.created_at
        return ids[-1]

    def _learn(self, name: str, url: str, terminated: _Terminated | None, pod_reason: str) -> None:
        if container_id := _id(url):
            self.containers[container_id] = name
            # The kubelet makes up a status for a container that it can no longer find.
            if terminated and terminated.reason != "ContainerStatusUnknown":
                self._endings[container_id] = _ending(terminated, pod_reason)


def _id(url: str) -> str:
    return url.rpartition("/")[2]


def _ending(terminated: _Terminated, pod_reason: str) -> Ending:
    ending = runtime_exit(terminated.exit_code, oom=terminated.reason == "OOMKilled")
    if terminated.reason in ("StartError", "ContainerCannotRun"):
        return runtime_stop("Failed", f"It could not start: {terminated.reason}.", None)
    if ending.reason == "Exited" and pod_reason in _STOPPED_BY_KUBELET and terminated.exit_code in _STOPPED_CODES:
        return runtime_stop(*_STOPPED_BY_KUBELET[pod_reason], terminated.exit_code)
    return ending
