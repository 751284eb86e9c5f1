"""How the exporter itself is doing. Each attribute is a row of the table of metrics."""

from msgspec import Struct


class Health(Struct):
    started_at: float
    read_errors: int = 0
    unfound_containers: int | None = None
    sees_processes: int | None = None
    reads_kernel_log: int | None = None
    streams: int = 0
    hub_backlog: int | None = None
    clients_dropped: int = 0

    # Filled in for each scrape.
    inexact_ends: int = 0
    oom_blind: int = 0
    polled_paths: int = 0
    overflows: int = 0
    sandboxes_over_cap: int = 0
    workloads_over_cap: int = 0
    lingering_over_cap: int = 0
    kubernetes_up: int | None = None
    engine_up: int | None = None
    records_writable: int = 1
    record_write_errors: int = 0
    databases_set_aside: int = 0
    records_set_aside: int = 0
