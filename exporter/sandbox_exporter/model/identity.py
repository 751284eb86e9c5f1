"""What a sandbox is called, and where it came from."""

from msgspec import Struct


class Origin(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where a sandbox came from."""

    runtime: str | None = None
    image: str | None = None
    namespace: str | None = None
    pod: str | None = None
    container: str | None = None
    container_id: str | None = None


class Identity(Struct, frozen=True, kw_only=True):
    id: str
    owner: str = "default"
    workload: str = "default"
    task: str | None = None
    origin: Origin = Origin()
    labels: dict[str, str] = {}  # only those that the config lists
