# Written by `sandbox-exporter rules`. To change a threshold, set it in the config file and run that again.
# Links begin with http://localhost:3000 (Grafana) and http://localhost:44774 (the hub), unless you gave your own.
# Replace those as plain text, and `runbook: docs/runbooks.md` with `runbook_url: YOUR_COPY`.
groups:
- name: sandbox-exporter.counts
  interval: 5s
  rules:
  - record: instance:sandbox_exporter_run:info
    expr: count_values by (job, instance) ("run", max by (job, instance) (sandbox_exporter_start_time_seconds))
  - record: instance_workload:sandbox_fleet_ended:noted
    expr: |-
      max by (job, instance, owner, workload, reason) (
        sandbox_fleet_ended_total > 0
        and timestamp(sandbox_fleet_ended_total) >= on (job, instance) group_left () max by (job, instance) (timestamp(sandbox_exporter_start_time_seconds))
      )
      * on (job, instance) group_left (run)
      count_values by (job, instance) ("run", max by (job, instance) (sandbox_exporter_start_time_seconds))
  - record: instance_workload:sandbox_fleet_ended:new
    expr: |-
      sum without (run) (
        (instance_workload:sandbox_fleet_ended:noted - last_over_time(instance_workload:sandbox_fleet_ended:noted[1h] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_ended:noted and on (job, instance) (
          present_over_time(instance:sandbox_exporter_run:info[55m] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
  - record: instance_workload:sandbox_fleet_ended_by_cause:noted
    expr: |-
      max by (job, instance, owner, workload, cause) (
        sandbox_fleet_ended_by_cause_total > 0
        and timestamp(sandbox_fleet_ended_by_cause_total) >= on (job, instance) group_left () max by (job, instance) (timestamp(sandbox_exporter_start_time_seconds))
      )
      * on (job, instance) group_left (run)
      count_values by (job, instance) ("run", max by (job, instance) (sandbox_exporter_start_time_seconds))
  - record: instance_workload:sandbox_fleet_ended_by_cause:new
    expr: |-
      sum without (run) (
        (instance_workload:sandbox_fleet_ended_by_cause:noted - last_over_time(instance_workload:sandbox_fleet_ended_by_cause:noted[1h] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_ended_by_cause:noted and on (job, instance) (
          present_over_time(instance:sandbox_exporter_run:info[55m] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
  - record: instance_workload:sandbox_fleet_oom_kills_by_cause:noted
    expr: |-
      max by (job, instance, owner, workload, cause) (
        sandbox_fleet_oom_kills_by_cause_total > 0
        and timestamp(sandbox_fleet_oom_kills_by_cause_total) >= on (job, instance) group_left () max by (job, instance) (timestamp(sandbox_exporter_start_time_seconds))
      )
      * on (job, instance) group_left (run)
      count_values by (job, instance) ("run", max by (job, instance) (sandbox_exporter_start_time_seconds))
  - record: instance_workload:sandbox_fleet_oom_kills_by_cause:new
    expr: |-
      sum without (run) (
        (instance_workload:sandbox_fleet_oom_kills_by_cause:noted - last_over_time(instance_workload:sandbox_fleet_oom_kills_by_cause:noted[1h] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_oom_kills_by_cause:noted and on (job, instance) (
          present_over_time(instance:sandbox_exporter_run:info[55m] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
  - record: instance_workload:sandbox_fleet_oom_kills:noted
    expr: |-
      max by (job, instance, owner, workload) (
        sandbox_fleet_oom_kills_total > 0
        and timestamp(sandbox_fleet_oom_kills_total) >= on (job, instance) group_left () max by (job, instance) (timestamp(sandbox_exporter_start_time_seconds))
      )
      * on (job, instance) group_left (run)
      count_values by (job, instance) ("run", max by (job, instance) (sandbox_exporter_start_time_seconds))
  - record: instance_workload:sandbox_fleet_oom_kills:new
    expr: |-
      sum without (run) (
        (instance_workload:sandbox_fleet_oom_kills:noted - last_over_time(instance_workload:sandbox_fleet_oom_kills:noted[1h] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_oom_kills:noted and on (job, instance) (
          present_over_time(instance:sandbox_exporter_run:info[55m] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
  - record: instance_workload:sandbox_fleet_oom_child_kills:noted
    expr: |-
      max by (job, instance, owner, workload) (
        sandbox_fleet_oom_child_kills_total > 0
        and timestamp(sandbox_fleet_oom_child_kills_total) >= on (job, instance) group_left () max by (job, instance) (timestamp(sandbox_exporter_start_time_seconds))
      )
      * on (job, instance) group_left (run)
      count_values by (job, instance) ("run", max by (job, instance) (sandbox_exporter_start_time_seconds))
  - record: instance_workload:sandbox_fleet_oom_child_kills:new
    expr: |-
      sum without (run) (
        (instance_workload:sandbox_fleet_oom_child_kills:noted - last_over_time(instance_workload:sandbox_fleet_oom_child_kills:noted[1h] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_oom_child_kills:noted and on (job, instance) (
          present_over_time(instance:sandbox_exporter_run:info[55m] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
  - record: workload:sandbox_oom_end:timestamp_seconds
    expr: timestamp(sum by (owner, workload) (instance_workload:sandbox_fleet_ended:new{reason="OOMKilled"}))
- name: sandbox-exporter.histograms
  interval: 30s
  rules:
  - record: instance_workload:sandbox_fleet_memory_peak_bytes_bucket:noted
    expr: |-
      max by (job, instance, owner, workload, le) (
        sandbox_fleet_memory_peak_bytes_bucket > 0
        and timestamp(sandbox_fleet_memory_peak_bytes_bucket) >= on (job, instance) group_left () max by (job, instance) (timestamp(sandbox_exporter_start_time_seconds))
      )
      * on (job, instance) group_left (run)
      count_values by (job, instance) ("run", max by (job, instance) (sandbox_exporter_start_time_seconds))
  - record: instance_workload:sandbox_fleet_memory_peak_bytes_bucket:new
    expr: |-
      sum without (run) (
        (instance_workload:sandbox_fleet_memory_peak_bytes_bucket:noted - last_over_time(instance_workload:sandbox_fleet_memory_peak_bytes_bucket:noted[1h] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_memory_peak_bytes_bucket:noted and on (job, instance) (
          present_over_time(instance:sandbox_exporter_run:info[55m] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
  - record: instance_workload:sandbox_fleet_memory_peak_limit_ratio_bucket:noted
    expr: |-
      max by (job, instance, owner, workload, le) (
        sandbox_fleet_memory_peak_limit_ratio_bucket > 0
        and timestamp(sandbox_fleet_memory_peak_limit_ratio_bucket) >= on (job, instance) group_left () max by (job, instance) (timestamp(sandbox_exporter_start_time_seconds))
      )
      * on (job, instance) group_left (run)
      count_values by (job, instance) ("run", max by (job, instance) (sandbox_exporter_start_time_seconds))
  - record: instance_workload:sandbox_fleet_memory_peak_limit_ratio_bucket:new
    expr: |-
      sum without (run) (
        (instance_workload:sandbox_fleet_memory_peak_limit_ratio_bucket:noted - last_over_time(instance_workload:sandbox_fleet_memory_peak_limit_ratio_bucket:noted[1h] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_memory_peak_limit_ratio_bucket:noted and on (job, instance) (
          present_over_time(instance:sandbox_exporter_run:info[55m] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
  - record: instance_workload:sandbox_fleet_cpu_throttled_ratio_bucket:noted
    expr: |-
      max by (job, instance, owner, workload, le) (
        sandbox_fleet_cpu_throttled_ratio_bucket > 0
        and timestamp(sandbox_fleet_cpu_throttled_ratio_bucket) >= on (job, instance) group_left () max by (job, instance) (timestamp(sandbox_exporter_start_time_seconds))
      )
      * on (job, instance) group_left (run)
      count_values by (job, instance) ("run", max by (job, instance) (sandbox_exporter_start_time_seconds))
  - record: instance_workload:sandbox_fleet_cpu_throttled_ratio_bucket:new
    expr: |-
      sum without (run) (
        (instance_workload:sandbox_fleet_cpu_throttled_ratio_bucket:noted - last_over_time(instance_workload:sandbox_fleet_cpu_throttled_ratio_bucket:noted[1h] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_cpu_throttled_ratio_bucket:noted and on (job, instance) (
          present_over_time(instance:sandbox_exporter_run:info[55m] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
- name: sandbox-exporter.workload-ratios
  interval: 30s
  rules:
  - record: instance:sandbox_exporter_known:info
    expr: |-
      group by (job, instance, mode) (
        sandbox_exporter_build_info
        or on (job, instance)
        (last_over_time(instance:sandbox_exporter_known:info[1h]) and on (job, instance) up == 0)
      )
  - record: instance:sandbox_exporter_last_seen:timestamp_seconds
    expr: |-
      max by (job, instance, node) (timestamp(sandbox_exporter_build_info{mode!="sidecar"}))
      or 0 * instance:sandbox_exporter_gone:timestamp_seconds
      or last_over_time(instance:sandbox_exporter_last_seen:timestamp_seconds[1h]) > 0
  - record: instance:sandbox_exporter_was_busy:bool
    expr: |-
      (
        group by (job, instance, node) (
          last_over_time(sandbox_fleet_running[2m]) > 0 or idelta(sandbox_fleet_started_total[2m]) > 0
        )
        or 0 * instance:sandbox_exporter_last_seen:timestamp_seconds
      )
      and on (job, instance, node) present_over_time(sandbox_exporter_build_info{mode!="sidecar"}[1m])
      or last_over_time(instance:sandbox_exporter_was_busy:bool[1h]) and instance:sandbox_exporter_last_seen:timestamp_seconds > 0
  - record: instance:sandbox_exporter_gone:timestamp_seconds
    expr: |-
      (instance:sandbox_exporter_last_seen:timestamp_seconds > 0 unless on (job, instance, node) (sandbox_exporter_build_info{mode!="sidecar"} or up == 0))
      and (
        instance:sandbox_exporter_last_seen:timestamp_seconds{node!=""} and on (job, node) sandbox_exporter_build_info{mode!="sidecar"}
        or instance:sandbox_exporter_last_seen:timestamp_seconds{node=""} and on (job, instance) sandbox_exporter_build_info{mode!="sidecar"}
        or (instance:sandbox_exporter_last_seen:timestamp_seconds{node!=""} and on (node) sandbox_exporter_build_info{mode!="sidecar"} or instance:sandbox_exporter_last_seen:timestamp_seconds{node=""} and on (instance) sandbox_exporter_build_info{mode!="sidecar"}) unless on (job) up
        or instance:sandbox_exporter_last_seen:timestamp_seconds{node!=""} and on (node) sandbox_node_gone > 0
        or instance:sandbox_exporter_last_seen:timestamp_seconds and on (instance) sandbox_node_gone{node=""} > 0
        or instance:sandbox_exporter_last_seen:timestamp_seconds{node!=""} and on (node) present_over_time(kube_node_info{node!=""}[1h]) and on () kube_node_info{node!=""} unless on (node) kube_node_info{node!=""}
        or (instance:sandbox_exporter_was_busy:bool == 0 or time() - instance:sandbox_exporter_last_seen:timestamp_seconds > 86400) unless on (node) present_over_time(kube_node_info{node!=""}[1h])
      )
  - record: instance_workload:sandbox_cpu_capacity_cores:sum
    expr: sum by (job, instance, owner, workload) (sandbox_cpu_capacity_cores)
  - record: instance_workload:sandbox_memory_unreclaimable_bytes:sum
    expr: sum by (job, instance, owner, workload) (sandbox_memory_unreclaimable_bytes)
  - record: instance_workload:sandbox_memory_capacity_bytes:sum
    expr: sum by (job, instance, owner, workload) (sandbox_memory_capacity_bytes and sandbox_memory_unreclaimable_bytes)
  - record: instance_workload:sandbox_memory_limit_bytes:max
    expr: max by (job, instance, owner, workload) (sandbox_memory_limit_bytes)
  - record: instance_workload:sandbox_memory_peak_unsure:info
    expr: group by (job, instance, owner, workload) (sandbox_memory_peak_sampled or sandbox_memory_swap_bytes > 0)
  - record: workload:sandbox_fleet_running:sum
    expr: sum by (owner, workload) (sandbox_fleet_running)
  - record: workload:sandbox_cpu_capacity_cores:sum
    expr: sum by (owner, workload) (instance_workload:sandbox_cpu_capacity_cores:sum)
  - record: workload:sandbox_cpu_used:ratio
    expr: sum by (owner, workload) (rate(sandbox_fleet_cpu_usage_seconds_total[1m])) / (avg_over_time(workload:sandbox_cpu_capacity_cores:sum[1m]) > 0) and workload:sandbox_cpu_capacity_cores:sum
  - record: workload:sandbox_cpu_throttled:ratio
    expr: 1 / (1 + sum by (owner, workload) (rate(sandbox_fleet_cpu_usage_seconds_total[1m])) / (sum by (owner, workload) (rate(sandbox_fleet_cpu_throttled_seconds_total[1m])) > 0.01))
  - record: workload:sandbox_memory_stalled:ratio
    expr: 1 / (1 + sum by (owner, workload) (rate(sandbox_fleet_cpu_usage_seconds_total[1m])) / (sum by (owner, workload) (rate(sandbox_fleet_memory_stalled_seconds_total[1m])) > 0.01))
  - record: workload:sandbox_memory_used:ratio
    expr: sum by (owner, workload) (instance_workload:sandbox_memory_unreclaimable_bytes:sum) / (sum by (owner, workload) (instance_workload:sandbox_memory_capacity_bytes:sum) > 0)
  - record: workload:sandbox_cpu_used_at_most:ratio
    expr: |-
      sum by (owner, workload) (
        sum by (job, instance, owner, workload) (
          deriv(sandbox_fleet_cpu_usage_seconds_total[1m]) and resets(sandbox_fleet_cpu_usage_seconds_total[1m]) == 0 and sandbox_fleet_cpu_usage_seconds_total
        )
        or instance_workload:sandbox_cpu_capacity_cores:sum
      )
      / (avg_over_time(workload:sandbox_cpu_capacity_cores:sum[1m]) > 0)
      > workload:sandbox_cpu_used:ratio
      or workload:sandbox_cpu_used:ratio
  - record: workload:sandbox_scale_hold:info
    expr: |-
      label_replace(group by (owner, workload) (
        workload:sandbox_fleet_running:sum > 0 and on () (
          up == 0 and on (job, instance) instance:sandbox_exporter_known:info{mode!="sidecar"}
          or
          up{job=~"(?i).*sandbox[-_]exporter.*"} == 0 unless on (job) instance:sandbox_exporter_known:info{mode="sidecar"}
        )
        or present_over_time(sandbox_fleet_running[5m]) and on (job, instance) up == 0
      ), "reason", "exporter_down", "", "")
      or label_replace(group by (owner, workload) (
        workload:sandbox_fleet_running:sum > 0 and on () (
          instance:sandbox_exporter_last_seen:timestamp_seconds > 0 unless on (job, instance, node) (sandbox_exporter_build_info{mode!="sidecar"} or up == 0) unless instance:sandbox_exporter_gone:timestamp_seconds
        )
      ), "reason", "exporter_missing", "", "")
      or label_replace(group by (owner, workload) (
        workload:sandbox_fleet_running:sum > 0 and on () (
          max by (namespace, daemonset) (kube_daemonset_status_number_unavailable{daemonset=~".*sandbox-exporter.*"}) > 0
        )
      ), "reason", "exporter_unavailable", "", "")
      or label_replace(group by (owner, workload) (
        sandbox_fleet_running and on (job, instance) sandbox_exporter_build_info{mode!="sidecar"} and on (job, instance) (
          sandbox_exporter_build_info{mode!="sidecar"} unless sandbox_exporter_build_info{mode!="sidecar"} offset 1m
          or sandbox_exporter_build_info{mode!="sidecar"} unless count_over_time(sandbox_exporter_build_info{mode!="sidecar"}[1m]) > 1
          or min_over_time(up[1m]) == 0
          or time() - sandbox_exporter_start_time_seconds < 60
        )
      ), "reason", "scrapes_missing", "", "")
      or label_replace(group by (owner, workload) (
        workload:sandbox_fleet_running:sum > 0 and on () (
          sandbox_exporter_name_source_up == 0 and on (job, instance) sandbox_exporter_build_info{mode!="sidecar"}
          or sandbox_fleet_running{workload="_other"} > 0
        )
      ), "reason", "workload_unknown", "", "")
      or label_replace(group by (owner, workload) (
        workload:sandbox_fleet_running:sum > 0 unless workload:sandbox_fleet_running:sum offset 1m > 0
      ), "reason", "workload_new", "", "")
      or label_replace(group by (owner, workload) (
        workload:sandbox_fleet_running:sum > 0 unless
        count by (owner, workload) (sandbox_memory_unreclaimable_bytes and sandbox_cpu_usage_seconds_total)
        >= workload:sandbox_fleet_running:sum
      ), "reason", "readings_missing", "", "")
      or label_replace(group by (owner, workload) (
        workload:sandbox_cpu_throttled:ratio > 0.05
      ), "reason", "throttled", "", "")
      or label_replace(group by (owner, workload) (
        workload:sandbox_memory_stalled:ratio > 0.1
      ), "reason", "memory_stalled", "", "")
      or label_replace(group by (owner, workload) (
        present_over_time(instance_workload:sandbox_fleet_oom_kills:new[5m])
        or present_over_time(instance_workload:sandbox_fleet_ended:new{reason="OOMKilled"}[5m])
      ), "reason", "oom_killed", "", "")
      or label_replace(group by (owner, workload) (
        (
          sandbox_cpu_capacity_cores unless sandbox_cpu_limit_cores
          or instance_workload:sandbox_cpu_capacity_cores:sum > on (job, instance) group_left () max by (job, instance) (sandbox_host_cpu_cores)
          and sum by (job, instance, owner, workload) (rate(sandbox_fleet_cpu_usage_seconds_total[1m])) / 0.3 > on (job, instance) group_left () max by (job, instance) (sandbox_host_cpu_cores)
        )
        and on (job, instance) rate(sandbox_host_cpu_usage_seconds_total[1m]) > 0.7 * sandbox_host_cpu_cores
      ), "reason", "node_cpu_full", "", "")
      or label_replace(group by (owner, workload) (
        (
          sandbox_memory_capacity_bytes unless sandbox_memory_limit_bytes
          or instance_workload:sandbox_memory_capacity_bytes:sum > on (job, instance) group_left () max by (job, instance) (sandbox_host_memory_size_bytes)
          and instance_workload:sandbox_memory_unreclaimable_bytes:sum / 0.4 > on (job, instance) group_left () max by (job, instance) (sandbox_host_memory_size_bytes)
        )
        and on (job, instance) sandbox_host_memory_size_bytes - sandbox_host_memory_available_bytes > 0.8 * sandbox_host_memory_size_bytes
      ), "reason", "node_memory_full", "", "")
  - record: workload:sandbox_scale:factor
    expr: |-
      (
        (workload:sandbox_cpu_used:ratio / 0.5 > workload:sandbox_memory_used:ratio / 0.6 or workload:sandbox_memory_used:ratio / 0.6 or workload:sandbox_cpu_used:ratio / 0.5)
        and (
          workload:sandbox_cpu_used:ratio > 0.7
          or workload:sandbox_memory_used:ratio > 0.8
        )
      )
      or (
        (workload:sandbox_cpu_used_at_most:ratio / 0.5 > workload:sandbox_memory_used:ratio / 0.6 or workload:sandbox_memory_used:ratio / 0.6 or workload:sandbox_cpu_used_at_most:ratio / 0.5)
        and workload:sandbox_cpu_used_at_most:ratio < 0.3
        and workload:sandbox_memory_used:ratio < 0.4
        and workload:sandbox_fleet_running:sum > 0
        unless on (owner, workload) workload:sandbox_scale_hold:info
      )
      or group by (owner, workload) (workload:sandbox_fleet_running:sum > 0)
  - record: instance_workload:sandbox_scale:factor
    expr: |-
      group by (job, instance, owner, workload) (sandbox_fleet_running > 0)
      * on (owner, workload) group_left ()
      workload:sandbox_scale:factor
  - record: instance_owner:sandbox_quota_used:sum
    expr: |-
      label_replace(sum by (job, instance, owner) (sandbox_fleet_running), "resource", "sandboxes", "", "")
      or label_replace(sum by (job, instance, owner) (sandbox_fleet_allocated_cores), "resource", "cpu", "", "")
      or label_replace(sum by (job, instance, owner) (sandbox_fleet_allocated_bytes), "resource", "memory", "", "")
      or instance_owner:sandbox_quota_used:sum and on (job, instance) (instance:sandbox_exporter_last_seen:timestamp_seconds > 0 unless on (job, instance, node) sandbox_exporter_build_info{mode!="sidecar"} unless instance:sandbox_exporter_gone:timestamp_seconds)
  - record: owner:sandbox_quota_used:sum
    expr: sum by (owner, resource) (instance_owner:sandbox_quota_used:sum)
  - record: owner:sandbox_quota:max
    expr: |-
      label_replace(max by (owner) (sandbox_quota_sandboxes), "resource", "sandboxes", "", "")
      or label_replace(max by (owner) (sandbox_quota_cpu_cores), "resource", "cpu", "", "")
      or label_replace(max by (owner) (sandbox_quota_memory_bytes), "resource", "memory", "", "")
