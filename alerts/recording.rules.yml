# Written by `sandbox-exporter rules`. To change a threshold, set it in the config file and run that again.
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
  - record: instance_workload:sandbox_cpu_capacity_cores:sum
    expr: sum by (job, instance, owner, workload) (sandbox_cpu_capacity_cores)
  - record: instance_workload:sandbox_memory_unreclaimable_bytes:sum
    expr: sum by (job, instance, owner, workload) (sandbox_memory_unreclaimable_bytes)
  - record: instance_workload:sandbox_memory_capacity_bytes:sum
    expr: sum by (job, instance, owner, workload) (sandbox_memory_capacity_bytes and sandbox_memory_unreclaimable_bytes)
  - record: instance_workload:sandbox_memory_limit_bytes:max
    expr: max by (job, instance, owner, workload) (sandbox_memory_limit_bytes)
  - record: workload:sandbox_fleet_running:sum
    expr: sum by (owner, workload) (sandbox_fleet_running)
  - record: workload:sandbox_cpu_capacity_cores:sum
    expr: sum by (owner, workload) (instance_workload:sandbox_cpu_capacity_cores:sum)
  - record: workload:sandbox_cpu_used:ratio
    expr: sum by (owner, workload) (rate(sandbox_fleet_cpu_usage_seconds_total[1m])) / (avg_over_time(workload:sandbox_cpu_capacity_cores:sum[1m]) > 0) and workload:sandbox_cpu_capacity_cores:sum
  - record: workload:sandbox_cpu_throttled:ratio
    expr: 1 / (1 + sum by (owner, workload) (rate(sandbox_fleet_cpu_usage_seconds_total[1m])) / (sum by (owner, workload) (rate(sandbox_fleet_cpu_throttled_seconds_total[1m])) > 0.01))
  - record: workload:sandbox_memory_used:ratio
    expr: sum by (owner, workload) (instance_workload:sandbox_memory_unreclaimable_bytes:sum) / (sum by (owner, workload) (instance_workload:sandbox_memory_capacity_bytes:sum) > 0)
  - record: workload:sandbox_in_full_view:info
    expr: |-
      group by (owner, workload) (
        count by (owner, workload) (sandbox_memory_unreclaimable_bytes and sandbox_cpu_usage_seconds_total)
        >= workload:sandbox_fleet_running:sum
        and workload:sandbox_fleet_running:sum offset 1m > 0
        unless on (owner, workload) (present_over_time(sandbox_fleet_running[5m]) and on (job, instance) up == 0)
        unless on () (instance:sandbox_exporter_known:info{mode!="sidecar"} and on (job, instance) up == 0)
      )
  - record: workload:sandbox_scale:factor
    expr: |-
      (
        (workload:sandbox_cpu_used:ratio / 0.5 > workload:sandbox_memory_used:ratio / 0.6 or workload:sandbox_memory_used:ratio / 0.6 or workload:sandbox_cpu_used:ratio / 0.5)
        and (
          workload:sandbox_cpu_used:ratio > 0.7
          or workload:sandbox_memory_used:ratio > 0.8
          or (
            workload:sandbox_cpu_used:ratio < 0.3
            and workload:sandbox_memory_used:ratio < 0.4
            and workload:sandbox_in_full_view:info
            unless workload:sandbox_cpu_throttled:ratio > 0.05
          )
        )
      )
      or group by (owner, workload) (workload:sandbox_fleet_running:sum > 0)
  - record: instance_workload:sandbox_scale:factor
    expr: |-
      group by (job, instance, owner, workload) (sandbox_fleet_running > 0)
      * on (owner, workload) group_left ()
      workload:sandbox_scale:factor
  - record: owner:sandbox_quota_used:sum
    expr: |-
      label_replace(sum by (owner) (sandbox_fleet_running), "resource", "sandboxes", "", "")
      or label_replace(sum by (owner) (sandbox_fleet_allocated_cores), "resource", "cpu", "", "")
      or label_replace(sum by (owner) (sandbox_fleet_allocated_bytes), "resource", "memory", "", "")
  - record: owner:sandbox_quota:max
    expr: |-
      label_replace(max by (owner) (sandbox_quota_sandboxes), "resource", "sandboxes", "", "")
      or label_replace(max by (owner) (sandbox_quota_cpu_cores), "resource", "cpu", "", "")
      or label_replace(max by (owner) (sandbox_quota_memory_bytes), "resource", "memory", "", "")
