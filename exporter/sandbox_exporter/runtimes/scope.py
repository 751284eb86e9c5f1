"""What an exporter is asked to watch."""

from msgspec import Struct

from sandbox_exporter.runtimes.naming import Selectors
from sandbox_exporter.runtimes.pod_watch import SERVICE_ACCOUNT


class Scope(Struct, frozen=True, kw_only=True):
    cgroupfs: str | None = None
    procfs: str = "/proc"
    # One sandbox: by path, by process, or with neither the exporter's own.
    cgroup: str | None = None
    pid: int | None = None
    # Or many.
    discover: tuple[str, ...] = ()
    pod_uid: str | None = None
    selectors: Selectors = Selectors()
    log_root: str = "/var/log"
    service_account: str = SERVICE_ACCOUNT
    node_name: str | None = None
    engine_sockets: tuple[str, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        return not self.discover or self.pod_uid is not None

    def discovers(self, *runtimes: str) -> bool:
        return any(name.lower() in (*runtimes, "auto") for name in self.discover)
