"""The one table of metrics. It drives `/metrics` and the reference page, and tests hold rules and dashboards to it."""

from typing import Literal

from msgspec import Struct

from sandbox_exporter.fleet import workload
from sandbox_exporter.model import CAUSES, REASONS


class Metric(Struct, frozen=True):
    name: str
    # The attribute that holds the value, or a dict of values by their `labels`; or the attribute for each label value.
    field: str | dict[str, str]
    help: str
    labels: tuple[str, ...] = ()  # beyond those of its group
    lingers: bool = False  # a gauge that stays after the sandbox's end, as every counter does
    buckets: tuple[float, ...] = ()

    @property
    def kind(self) -> Literal["counter", "gauge", "histogram"]:
        return "histogram" if self.buckets else "counter" if self.name.endswith("_total") else "gauge"


class Group(Struct, frozen=True):
    title: str
    labels: tuple[str, ...]
    metrics: tuple[Metric, ...]


_PER_SANDBOX = ("sandbox", "owner", "workload", "namespace")
_PER_WORKLOAD = _PER_SANDBOX[1:]

# fmt: off
# Fields of `model.Sample`.
READINGS = Group("Per sandbox: readings", _PER_SANDBOX, (
    Metric("sandbox_cpu_usage_seconds_total", "cpu_usage", "CPU time used."),
    Metric("sandbox_cpu_limit_cores", "cpu_limit", "The tightest CPU quota at or above the cgroup."),
    Metric("sandbox_cpu_visible_cores", "cpu_visible", "The CPUs that its processes may run on, which tools see."),
    Metric("sandbox_cpu_capacity_cores", "cpu_capacity", "The lesser of the quota and the visible CPUs."),
    Metric("sandbox_cpu_periods_total", "cpu_periods", "Periods that have passed under the tightest quota."),
    Metric("sandbox_cpu_throttled_periods_total", "cpu_throttled_periods", "Periods in which that quota ran out."),
    Metric("sandbox_cpu_throttled_seconds_total", "cpu_throttled", "Time waiting for that quota, summed over CPUs."),
    Metric("sandbox_cpu_quota_usage_seconds_total", "cpu_quota_usage",
           "CPU time of all that share the quota. Only where an ancestor owns it."),
    Metric("sandbox_cpu_throttled_elsewhere_seconds_total", "cpu_throttled_elsewhere",
           "The most that other quotas, inside it or above it, add to its throttled time. Only where there is some."),
    Metric("sandbox_frozen", "frozen", "1 while it is paused, as by `docker pause`."),
    Metric("sandbox_memory_usage_bytes", "memory_usage", "Memory in use, page cache included."),
    Metric("sandbox_memory_working_set_bytes", "memory_working_set", "Usage less inactive page cache."),
    Metric("sandbox_memory_unreclaimable_bytes", "memory_unreclaimable",
           "Usage less page cache and reclaimable slab: what counts towards an OOM kill."),
    Metric("sandbox_memory_anon_bytes", "memory_anon", "Anonymous memory: heaps and stacks."),
    Metric("sandbox_memory_file_bytes", "memory_file", "Page cache, with tmpfs and shared memory."),
    Metric("sandbox_memory_shared_bytes", "memory_shared", "Shared memory and files in tmpfs, such as /dev/shm."),
    Metric("sandbox_memory_high_bytes", "memory_high", "Its memory.high, past which the kernel slows it down."),
    Metric("sandbox_memory_swap_bytes", "memory_swap", "Swap in use."),
    Metric("sandbox_memory_limit_bytes", "memory_limit", "The tightest memory limit at or above the cgroup.",
           lingers=True),
    Metric("sandbox_memory_capacity_bytes", "memory_capacity", "The lesser of the limit and the host's memory."),
    Metric("sandbox_memory_headroom_bytes", "memory_headroom",
           "The least of limit less unreclaimable memory over the limited levels."),
    Metric("sandbox_memory_refaulted_pages_total", "memory_refaults", "Evicted cache pages that were read back."),
    Metric("sandbox_memory_events_total",
           {"high": "memory_high_events", "max": "memory_max_events", "oom": "memory_oom_events"},
           "Times that usage passed memory.high, hit memory.max, or could not be reclaimed.", ("event",)),
    Metric("sandbox_oom_kills_total", "oom_kills", "Processes killed for lack of memory."),
    Metric("sandbox_oom_group_kills_total", "oom_group_kills", "Times that the whole cgroup was killed for it."),
    Metric("sandbox_pressure_cpu_waiting_seconds_total", "cpu_waiting", "Time that some task waited for a CPU."),
    Metric("sandbox_pressure_cpu_stalled_seconds_total", "cpu_stalled", "Time that all tasks waited for a CPU."),
    Metric("sandbox_pressure_memory_waiting_seconds_total", "memory_waiting", "Time that some task waited for memory."),
    Metric("sandbox_pressure_memory_stalled_seconds_total", "memory_stalled", "Time that all tasks waited for memory."),
    Metric("sandbox_pressure_io_waiting_seconds_total", "io_waiting", "Time that some task waited for IO."),
    Metric("sandbox_pressure_io_stalled_seconds_total", "io_stalled", "Time that all tasks waited for IO."),
    Metric("sandbox_pids", "pids", "Processes and threads."),
    Metric("sandbox_pids_limit", "pids_limit", "The tightest limit on them at or above the cgroup."),
    Metric("sandbox_pids_refused_total", "pids_refused", "Forks that failed at that limit."),
    Metric("sandbox_io_read_bytes_total", "io_read", "Bytes read from all block devices."),
    Metric("sandbox_io_written_bytes_total", "io_written", "Bytes written to all block devices."),
    Metric("sandbox_network_received_bytes_total", "network_received", "Bytes received, where the network is its own."),
    Metric("sandbox_network_sent_bytes_total", "network_sent", "Bytes sent, where the network is its own."),
    Metric("sandbox_disk_size_bytes", "disk_size", "Size of its file system, where that is its own."),
    Metric("sandbox_disk_available_bytes", "disk_available", "Space left on that file system."),
))

# Attributes of `fleet.sandbox.Sandbox`.
STATE = Group("Per sandbox: state", _PER_SANDBOX, (
    Metric("sandbox_memory_peak_bytes", "life.memory_peak", "The most memory used, page cache included.",
           lingers=True),
    Metric("sandbox_memory_peak_sampled", "memory_peak_sampled",
           "1 where the peak is the highest reading, for want of the kernel's own.", lingers=True),
    Metric("sandbox_autoscale_signal", "autoscale_signal", "1 scale up, 0 hold, -1 scale down. Needs a full window."),
    Metric("sandbox_start_time_seconds", "started_at", "When it started, in Unix time.", lingers=True),
    Metric("sandbox_end_time_seconds", "ended_at", "When it ended, in Unix time.", lingers=True),
))
INFO = Metric("sandbox_info", "", "1, with what is known of its origin, and `label_NAME` for each exported label.",
              ("runtime", "source", "pod", "container"))
ENDED = Metric("sandbox_ended", "", "1 once it has ended. It has a `cause` where one is known.", ("reason", "cause"))

# The next three are attributes of `fleet.workload.Workload`.
FLEET = Group("Per workload, with the sandboxes that no scrape saw", _PER_WORKLOAD, (
    Metric("sandbox_fleet_running", "running", "Sandboxes running now."),
    Metric("sandbox_fleet_started_total", "started", "Sandboxes seen to run, those found at start-up included."),
    Metric("sandbox_fleet_ended_total", {reason: f"ended.{reason}" for reason in REASONS},
           "Sandboxes that ended. Unless `series.per_sandbox` is `all`, only `OOMKilled` has a series while it is 0.",
           ("reason",)),
    Metric("sandbox_fleet_ended_by_cause_total", {cause: f"ended_by_cause.{cause}" for cause in CAUSES},
           "Ends whose cause is known. A cause has no series until it has occurred.", ("cause",)),
    Metric("sandbox_fleet_oom_kills_by_cause_total",
           {cause: f"kills_by_cause.{cause}" for cause in workload.KILL_CAUSES},
           "Kills, by whose memory ran out, where that is known. A cause has no series until it has occurred.",
           ("cause",)),
    Metric("sandbox_fleet_oom_kills_total", "oom_kills", "Processes killed for lack of memory."),
    Metric("sandbox_fleet_oom_child_kills_total", "oom_child_kills",
           "Those kills that the sandbox outlived, and those that ended a pod's helper container."),
    Metric("sandbox_fleet_cpu_usage_seconds_total", "cpu_usage", "CPU time used."),
    Metric("sandbox_fleet_cpu_throttled_seconds_total", "cpu_throttled",
           "Time waiting for quota. A shared quota's is split by CPU time, so it counts once."),
    Metric("sandbox_fleet_memory_stalled_seconds_total", "memory_stalled", "Time that sandboxes waited for memory."),
    Metric("sandbox_fleet_allocated_cores", "levels.allocated_cores",
           "The CPU limits of running sandboxes, summed. A shared one counts once."),
    Metric("sandbox_fleet_allocated_bytes", "levels.allocated_bytes",
           "The memory limits of running sandboxes, summed. A shared one counts once."),
    Metric("sandbox_fleet_cpu_capacity_cores", "levels.cpu_capacity", "The CPU capacity of running sandboxes, summed."),
    Metric("sandbox_fleet_memory_capacity_bytes", "levels.memory_capacity",
           "Their memory capacity, or memory.high where that is less, summed."),
    Metric("sandbox_fleet_memory_unreclaimable_bytes", "levels.memory_held", "Their unreclaimable memory, summed."),
    Metric("sandbox_fleet_unlimited", "levels.unlimited",
           "Running sandboxes with no limit on `cpu` or on `memory`. Only while there are some.", ("resource",)),
    Metric("sandbox_fleet_unread", "levels.unread",
           "Running sandboxes that lack a CPU or memory reading. Only while there are some."),
    Metric("sandbox_fleet_findings", "levels.findings",
           "Running sandboxes that have this finding as a warning or worse. Only while there are some.", ("finding",)),
    Metric("sandbox_fleet_last_kill_time_seconds", "last_kill_time",
           "When its latest OOM kill was, for an hour after it, with the cause and the victim where they are known.",
           ("cause", "process")),
    Metric("sandbox_fleet_last_kill_peak_bytes", "last_kill_peak", "The peak memory of the sandbox of that kill."),
    Metric("sandbox_fleet_last_kill_limit_bytes", "last_kill_limit", "The memory limit of that sandbox."),
    Metric("sandbox_fleet_generation", "generation",
           "Differs each time that an idle workload's counters come back from 0. Absent until some workload has gone."),
))
SIZING = Group("Per workload: requests and sizing", _PER_WORKLOAD, (
    Metric("sandbox_fleet_requested_core_seconds_total", "requested_core_seconds",
           "CPU requests times the time for which they ran. Compare it with the CPU time used."),
    Metric("sandbox_fleet_requested_byte_seconds_total", "requested_byte_seconds", "Memory requests, likewise."),
    Metric("sandbox_fleet_used_byte_seconds_total", "used_byte_seconds",
           "Working sets times the time for which they were held, from the exporter's own readings."),
    Metric("sandbox_fleet_ended_memory_need_bytes", "memory_need.value",
           "The most memory and swap that a sandbox may have needed, of those ended in the last 5 to 10 minutes."),
    Metric("sandbox_fleet_ended_memory_limit_bytes", "memory_limit.value", "The highest memory limit among them."),
    Metric("sandbox_fleet_ended_memory_request_bytes", "memory_request.value", "The highest request among them."),
    Metric("sandbox_fleet_ended_need_unknown_total", "need_unknown",
           "Ends whose readings put no upper bound on that need. No series until there is one."),
    Metric("sandbox_fleet_ended_by_peak_total", "memory_peak.filled",
           "Ends by peak memory in bytes. Each is in one bucket, and an empty bucket has no series.", ("up_to",)),
    Metric("sandbox_fleet_ended_by_peak_ratio_total", "peak_over_limit.filled", "By peak over limit, likewise.",
           ("up_to",)),
    Metric("sandbox_fleet_ended_by_throttling_total", "throttled_share.filled", "By throttled share, likewise.",
           ("up_to",)),
))
HISTOGRAMS = Group("Per workload: histograms, only while `series.per_sandbox` is `all`", _PER_WORKLOAD, (
    Metric("sandbox_fleet_lifetime_seconds", "lifetime", "How long ended sandboxes ran.",
           buckets=workload.LIFETIME_BUCKETS),
    Metric("sandbox_fleet_memory_peak_bytes", "memory_peak", "Peak memory of ended sandboxes, page cache included.",
           buckets=workload.MEMORY_BUCKETS),
    Metric("sandbox_fleet_memory_peak_limit_ratio", "peak_over_limit", "That peak over the memory limit.",
           buckets=workload.PEAK_RATIO_BUCKETS),
    Metric("sandbox_fleet_cpu_throttled_ratio", "throttled_share",
           "Throttled / (used + throttled) CPU time of ended sandboxes.", buckets=workload.THROTTLED_BUCKETS),
))

# Fields of `config.Quota`. Every node reports the same value.
QUOTAS = Group("Per owner with a quota", ("owner",), (
    Metric("sandbox_quota_sandboxes", "sandboxes", "How many sandboxes the owner may run at once."),
    Metric("sandbox_quota_cpu_cores", "cpu", "What the CPU limits of those may add up to."),
    Metric("sandbox_quota_memory_bytes", "memory", "What the memory limits of those may add up to."),
))

# Fields of `sources.machine.Host`.
HOST = Group("The host", (), (
    Metric("sandbox_host_cpu_cores", "cpu_cores", "The host's CPUs."),
    Metric("sandbox_host_cpu_usage_seconds_total", "cpu_usage", "CPU time used on the host."),
    Metric("sandbox_host_memory_size_bytes", "memory_size", "The host's memory."),
    Metric("sandbox_host_memory_available_bytes", "memory_available", "Memory that the host can still hand out."),
    Metric("sandbox_host_disk_size_bytes", "disk_size", "Size of the file system under the exporter's root folder."),
    Metric("sandbox_host_disk_available_bytes", "disk_available", "Space left on that file system."),
    Metric("sandbox_host_network_received_bytes_total", "network_received",
           "Bytes received. Only where the exporter is in the host's network namespace."),
    Metric("sandbox_host_network_sent_bytes_total", "network_sent", "Bytes sent, likewise."),
))

# Attributes of `health.Health`.
EXPORTER = Group("The exporter", (), (
    Metric("sandbox_exporter_oom_blind_sandboxes", "oom_blind", "Running sandboxes whose OOM kills cannot be read."),
    Metric("sandbox_exporter_polled_paths", "polled_paths", "Files and folders polled for want of an inotify watch."),
    Metric("sandbox_exporter_inotify_overflows_total", "overflows", "Times that the kernel dropped notices."),
    Metric("sandbox_exporter_read_errors_total", "read_errors", "Readings in which a file could not be read."),
    Metric("sandbox_exporter_inexact_ends_total", "inexact_ends", "Ends where removal came before the last reading."),
    Metric("sandbox_exporter_over_cap",
           {"sandboxes": "sandboxes_over_cap", "workloads": "workloads_over_cap", "lingering": "lingering_over_cap"},
           "Sandboxes now affected by a cap. Fleet totals still include them.", ("cap",)),
    Metric("sandbox_exporter_name_source_up",
           {"kubernetes": "kubernetes_up", "engine": "engine_up"},
           "1 while the pod watch, or the Docker or Podman socket, is connected. Only where in use.", ("source",)),
    Metric("sandbox_exporter_records_writable", "records_writable", "1 while records reach the disk, else 0."),
    Metric("sandbox_exporter_record_write_errors_total", "record_write_errors", "Failed writes of records."),
    Metric("sandbox_exporter_databases_set_aside_total", "databases_set_aside", "Corrupt databases set aside."),
    Metric("sandbox_exporter_records_set_aside_total", "records_set_aside", "Damaged records set aside."),
    Metric("sandbox_exporter_unfound_containers", "unfound_containers",
           "Containers that the runtime says are running, but whose cgroups were not found."),
    Metric("sandbox_exporter_hub_backlog_records", "hub_backlog",
           "Records that are new or changed, and that the hub has yet to take. Only with --hub.url."),
    Metric("sandbox_exporter_sees_processes", "sees_processes",
           "1 where it can name the sandboxes' processes. For 0, run it in the host's PID namespace."),
    Metric("sandbox_exporter_reads_kernel_log", "reads_kernel_log",
           "1 where it can read the victim of each kill in the kernel log. For 0, give it CAP_SYSLOG."),
    Metric("sandbox_exporter_streams", "streams", "Open streams and waits."),
    Metric("sandbox_exporter_clients_dropped_total", "clients_dropped", "Clients refused at a cap or dropped as slow."),
))
# Fields of `exposition.own_metrics.OwnProcess`.
PROCESS = Group("The exporter's process", (), (
    Metric("sandbox_exporter_start_time_seconds", "started_at", "When the exporter started, in Unix time."),
    Metric("sandbox_exporter_cpu_usage_seconds_total", "cpu_usage", "CPU time that it used."),
    Metric("sandbox_exporter_resident_memory_bytes", "resident_memory", "Its resident memory."),
    Metric("process_start_time_seconds", "started_at", "When the exporter started, under the standard name."),
    Metric("process_cpu_seconds_total", "cpu_usage", "Its CPU time, under the standard name."),
    Metric("process_resident_memory_bytes", "resident_memory", "Its resident memory, under the standard name."),
    Metric("process_virtual_memory_bytes", "virtual_memory", "Its virtual memory."),
    Metric("process_open_fds", "open_descriptors", "Its open files."),
    Metric("process_max_fds", "most_descriptors", "How many files it may have open."),
))
BUILD_INFO = Metric("sandbox_exporter_build_info", "",
                    "1. The `mode` is `sidecar` where the exporter watches one sandbox or pod, else `node`.",
                    ("version", "python", "mode"))
# fmt: on

GROUPS = (
    Group("Per sandbox: identity", _PER_SANDBOX, (INFO, ENDED)),
    READINGS,
    STATE,
    FLEET,
    SIZING,
    HISTOGRAMS,
    QUOTAS,
    HOST,
    Group(EXPORTER.title, (), (BUILD_INFO, *EXPORTER.metrics)),
    PROCESS,
)
