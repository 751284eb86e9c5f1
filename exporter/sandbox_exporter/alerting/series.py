"""The names of the recorded series, which alerts, dashboards and autoscalers read."""

# The labels that tell each of these apart. One that a series lacks, as it may `cluster` or `node`, does no harm.
TARGET = "cluster, job, instance"
NODE = f"{TARGET}, node"
WORKLOAD = "cluster, namespace, owner, workload"
NODE_WORKLOAD = f"{NODE}, namespace, owner, workload"

# Per sandbox.
CPU_RATE = "sandbox:sandbox_cpu_usage_seconds:rate"
CPU_USED = "sandbox:sandbox_cpu_used:ratio"
CPU_THROTTLED = "sandbox:sandbox_cpu_throttled:ratio"  # only while it is being throttled
MEMORY_USED = "sandbox:sandbox_memory_used:ratio"

# Per exporter.
EXPORTER_RUN = "instance:sandbox_exporter_run:info"
EXPORTER_WATCHED = "instance:sandbox_exporter_watched:noted"
EXPORTER_KNOWN = "instance:sandbox_exporter_known:info"

# Per node exporter, with the target's `node` label if it has one. These outlast the target.
NODE_LAST_SEEN = "instance:sandbox_exporter_last_seen:timestamp_seconds"
NODE_WAS_BUSY = "instance:sandbox_exporter_was_busy:bool"
NODE_GONE = "instance:sandbox_exporter_gone:timestamp_seconds"

# Per exporter, owner and resource.
NODE_QUOTA_USED = "instance_owner:sandbox_quota_used:sum"

# Per exporter and workload. Each sample is a number of new events, so `sum_over_time` counts them exactly.
NEW_ENDS = "instance_workload:sandbox_fleet_ended:new"
NEW_END_CAUSES = "instance_workload:sandbox_fleet_ended_by_cause:new"
NEW_KILL_CAUSES = "instance_workload:sandbox_fleet_oom_kills_by_cause:new"
NEW_KILLS = "instance_workload:sandbox_fleet_oom_kills:new"
NEW_CHILD_KILLS = "instance_workload:sandbox_fleet_oom_child_kills:new"
NEW_NEED_UNKNOWN = "instance_workload:sandbox_fleet_ended_need_unknown:new"
NEW_PEAKS = "instance_workload:sandbox_fleet_ended_by_peak:new"
NEW_PEAK_RATIOS = "instance_workload:sandbox_fleet_ended_by_peak_ratio:new"
NEW_THROTTLED_RATIOS = "instance_workload:sandbox_fleet_ended_by_throttling:new"

# Per exporter and workload.
NODE_SCALE_FACTOR = "instance_workload:sandbox_scale:factor"

# Per workload, over all exporters.
LAST_OOM_END = "workload:sandbox_oom_end:timestamp_seconds"
WORKLOAD_RUNNING = "workload:sandbox_fleet_running:sum"
WORKLOAD_CPU_CAPACITY = "workload:sandbox_cpu_capacity_cores:sum"
WORKLOAD_CPU_USED = "workload:sandbox_cpu_used:ratio"
WORKLOAD_CPU_AT_MOST = "workload:sandbox_cpu_used_at_most:ratio"
WORKLOAD_CPU_THROTTLED = "workload:sandbox_cpu_throttled:ratio"
WORKLOAD_MEMORY_STALLED = "workload:sandbox_memory_stalled:ratio"
WORKLOAD_MEMORY_USED = "workload:sandbox_memory_used:ratio"
SCALE_HOLD = "workload:sandbox_scale_hold:info"  # one for each reason not to scale down
SCALE_FACTOR = "workload:sandbox_scale:factor"

# Per owner and resource, over all exporters.
QUOTA_USED = "owner:sandbox_quota_used:sum"
QUOTA = "owner:sandbox_quota:max"
