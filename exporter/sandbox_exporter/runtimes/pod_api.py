"""The parts of a pod that are read from the Kubernetes API."""

import msgspec
from msgspec import Raw, Struct


class ApiObject(Struct, rename="camel", frozen=True):
    """Only the fields named here are decoded, so a pod's environment never reaches our memory as values."""


class _Owner(ApiObject, frozen=True):
    kind: str = ""


class Metadata(ApiObject, frozen=True):
    uid: str = ""
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, Raw] = {}
    owner_references: list[_Owner] = []
    next_page: str = msgspec.field(name="continue", default="")


class Terminated(ApiObject, frozen=True):
    exit_code: int = 0
    reason: str = ""
    message: str = ""
    container_id: str = msgspec.field(name="containerID", default="")
    started_at: str | None = None
    finished_at: str | None = None


class _State(ApiObject, frozen=True):
    running: ApiObject | None = None
    terminated: Terminated | None = None


class Amounts(ApiObject, frozen=True):
    cpu: str = ""
    memory: str = ""


class _Resources(ApiObject, frozen=True):
    requests: Amounts = Amounts()


class ApiContainer(ApiObject, frozen=True):
    """In a pod's spec or in its status."""

    name: str
    image: str = ""
    container_id: str = msgspec.field(name="containerID", default="")
    resources: _Resources = _Resources()
    restart_policy: str = ""
    state: _State = _State()
    last_state: _State = _State()


class Spec(ApiObject, frozen=True):
    containers: list[ApiContainer] = []
    init_containers: list[ApiContainer] = []
    resources: _Resources = _Resources()
    overhead: Amounts = Amounts()
    priority_class_name: str = ""
    runtime_class_name: str = ""
    termination_grace_period_seconds: int = 30


class _Condition(ApiObject, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class Status(ApiObject, frozen=True):
    phase: str = ""
    qos_class: str = ""
    reason: str = ""
    message: str = ""
    conditions: list[_Condition] = []
    container_statuses: list[ApiContainer] = []
    init_container_statuses: list[ApiContainer] = []
    ephemeral_container_statuses: list[ApiContainer] = []


class ApiPod(ApiObject, frozen=True):
    metadata: Metadata = Metadata()
    spec: Spec = Spec()
    status: Status = Status()

    def annotation(self, key: str) -> str | None:
        value = self.metadata.annotations.get(key)
        return None if value is None else msgspec.json.decode(value, type=str)
