# Written by `sandbox-exporter rules`. To change a threshold, set it in the config file and run that again.
# Links begin with http://localhost:3000 (Grafana) and http://localhost:44774 (the hub), unless you gave your own.
# Replace those as plain text, and `runbook: docs/runbooks.md` with `runbook_url: YOUR_COPY`.
groups:
- name: sandbox-exporter.counts
  interval: 5s
  rules:
  - record: instance:sandbox_exporter_run:info
    expr: count_values by (cluster, job, instance, node) ("run", max by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds))
  - record: instance:sandbox_exporter_watched:noted
    expr: group by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds) unless on (cluster, job, instance, node) present_over_time(instance:sandbox_exporter_watched:noted{group="kills"}[5m])
    labels:
      group: kills
  - record: instance_workload:sandbox_fleet_ended:current
    expr: |-
      (
        max by (cluster, job, instance, node, namespace, owner, workload, reason) (sandbox_fleet_ended_total{reason="OOMKilled"} > 0 and timestamp(sandbox_fleet_ended_total{reason="OOMKilled"}) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds)))
        * on (cluster, job, instance, node) group_left (run) count_values by (cluster, job, instance, node) ("run", max by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds))
        * on (cluster, job, instance, node, namespace, owner, workload) group_left (generation) (
          count_values by (cluster, job, instance, node, namespace, owner, workload) ("generation", max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_generation > 0 and timestamp(sandbox_fleet_generation) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds))))
          or on (cluster, job, instance, node, namespace, owner, workload) group by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_ended_total{reason="OOMKilled"})
        )
      )
    labels:
      reason: OOMKilled
  - record: instance_workload:sandbox_fleet_ended:noted
    expr: |-
      instance_workload:sandbox_fleet_ended:current{reason="OOMKilled"}
      unless
      instance_workload:sandbox_fleet_ended:current{reason="OOMKilled"} == last_over_time(instance_workload:sandbox_fleet_ended:noted{reason="OOMKilled"}[10m])
    labels:
      reason: OOMKilled
  - record: instance_workload:sandbox_fleet_ended:new
    expr: |-
      sum without (run, generation) (
        (instance_workload:sandbox_fleet_ended:noted{reason="OOMKilled"} - last_over_time(instance_workload:sandbox_fleet_ended:noted{reason="OOMKilled"}[75m] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_ended:noted{reason="OOMKilled"} and on (cluster, job, instance, node) (
          present_over_time(instance:sandbox_exporter_watched:noted{group="kills"}[1h] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
    labels:
      reason: OOMKilled
  - record: instance_workload:sandbox_fleet_ended_by_cause:current
    expr: |-
      (
        max by (cluster, job, instance, node, namespace, owner, workload, cause) (sandbox_fleet_ended_by_cause_total > 0 and timestamp(sandbox_fleet_ended_by_cause_total) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds)))
        * on (cluster, job, instance, node) group_left (run) count_values by (cluster, job, instance, node) ("run", max by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds))
        * on (cluster, job, instance, node, namespace, owner, workload) group_left (generation) (
          count_values by (cluster, job, instance, node, namespace, owner, workload) ("generation", max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_generation > 0 and timestamp(sandbox_fleet_generation) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds))))
          or on (cluster, job, instance, node, namespace, owner, workload) group by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_ended_by_cause_total)
        )
      )
  - record: instance_workload:sandbox_fleet_ended_by_cause:noted
    expr: |-
      instance_workload:sandbox_fleet_ended_by_cause:current
      unless
      instance_workload:sandbox_fleet_ended_by_cause:current == last_over_time(instance_workload:sandbox_fleet_ended_by_cause:noted[10m])
  - record: instance_workload:sandbox_fleet_ended_by_cause:new
    expr: |-
      sum without (run, generation) (
        (instance_workload:sandbox_fleet_ended_by_cause:noted - last_over_time(instance_workload:sandbox_fleet_ended_by_cause:noted[75m] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_ended_by_cause:noted and on (cluster, job, instance, node) (
          present_over_time(instance:sandbox_exporter_watched:noted{group="kills"}[1h] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
  - record: instance_workload:sandbox_fleet_oom_kills_by_cause:current
    expr: |-
      (
        max by (cluster, job, instance, node, namespace, owner, workload, cause) (sandbox_fleet_oom_kills_by_cause_total > 0 and timestamp(sandbox_fleet_oom_kills_by_cause_total) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds)))
        * on (cluster, job, instance, node) group_left (run) count_values by (cluster, job, instance, node) ("run", max by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds))
        * on (cluster, job, instance, node, namespace, owner, workload) group_left (generation) (
          count_values by (cluster, job, instance, node, namespace, owner, workload) ("generation", max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_generation > 0 and timestamp(sandbox_fleet_generation) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds))))
          or on (cluster, job, instance, node, namespace, owner, workload) group by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_oom_kills_by_cause_total)
        )
      )
  - record: instance_workload:sandbox_fleet_oom_kills_by_cause:noted
    expr: |-
      instance_workload:sandbox_fleet_oom_kills_by_cause:current
      unless
      instance_workload:sandbox_fleet_oom_kills_by_cause:current == last_over_time(instance_workload:sandbox_fleet_oom_kills_by_cause:noted[10m])
  - record: instance_workload:sandbox_fleet_oom_kills_by_cause:new
    expr: |-
      sum without (run, generation) (
        (instance_workload:sandbox_fleet_oom_kills_by_cause:noted - last_over_time(instance_workload:sandbox_fleet_oom_kills_by_cause:noted[75m] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_oom_kills_by_cause:noted and on (cluster, job, instance, node) (
          present_over_time(instance:sandbox_exporter_watched:noted{group="kills"}[1h] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
  - record: instance_workload:sandbox_fleet_oom_kills:current
    expr: |-
      (
        max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_oom_kills_total > 0 and timestamp(sandbox_fleet_oom_kills_total) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds)))
        * on (cluster, job, instance, node) group_left (run) count_values by (cluster, job, instance, node) ("run", max by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds))
        * on (cluster, job, instance, node, namespace, owner, workload) group_left (generation) (
          count_values by (cluster, job, instance, node, namespace, owner, workload) ("generation", max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_generation > 0 and timestamp(sandbox_fleet_generation) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds))))
          or on (cluster, job, instance, node, namespace, owner, workload) group by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_oom_kills_total)
        )
      )
  - record: instance_workload:sandbox_fleet_oom_kills:noted
    expr: |-
      instance_workload:sandbox_fleet_oom_kills:current
      unless
      instance_workload:sandbox_fleet_oom_kills:current == last_over_time(instance_workload:sandbox_fleet_oom_kills:noted[10m])
  - record: instance_workload:sandbox_fleet_oom_kills:new
    expr: |-
      sum without (run, generation) (
        (instance_workload:sandbox_fleet_oom_kills:noted - last_over_time(instance_workload:sandbox_fleet_oom_kills:noted[75m] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_oom_kills:noted and on (cluster, job, instance, node) (
          present_over_time(instance:sandbox_exporter_watched:noted{group="kills"}[1h] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
  - record: instance_workload:sandbox_fleet_oom_child_kills:current
    expr: |-
      (
        max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_oom_child_kills_total > 0 and timestamp(sandbox_fleet_oom_child_kills_total) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds)))
        * on (cluster, job, instance, node) group_left (run) count_values by (cluster, job, instance, node) ("run", max by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds))
        * on (cluster, job, instance, node, namespace, owner, workload) group_left (generation) (
          count_values by (cluster, job, instance, node, namespace, owner, workload) ("generation", max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_generation > 0 and timestamp(sandbox_fleet_generation) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds))))
          or on (cluster, job, instance, node, namespace, owner, workload) group by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_oom_child_kills_total)
        )
      )
  - record: instance_workload:sandbox_fleet_oom_child_kills:noted
    expr: |-
      instance_workload:sandbox_fleet_oom_child_kills:current
      unless
      instance_workload:sandbox_fleet_oom_child_kills:current == last_over_time(instance_workload:sandbox_fleet_oom_child_kills:noted[10m])
  - record: instance_workload:sandbox_fleet_oom_child_kills:new
    expr: |-
      sum without (run, generation) (
        (instance_workload:sandbox_fleet_oom_child_kills:noted - last_over_time(instance_workload:sandbox_fleet_oom_child_kills:noted[75m] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_oom_child_kills:noted and on (cluster, job, instance, node) (
          present_over_time(instance:sandbox_exporter_watched:noted{group="kills"}[1h] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
  - record: workload:sandbox_oom_end:timestamp_seconds
    expr: timestamp(sum by (cluster, namespace, owner, workload) (instance_workload:sandbox_fleet_ended:new{reason="OOMKilled"}))
- name: sandbox-exporter.ends
  interval: 30s
  rules:
  - record: instance:sandbox_exporter_watched:noted
    expr: group by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds) unless on (cluster, job, instance, node) present_over_time(instance:sandbox_exporter_watched:noted{group="ends"}[5m])
    labels:
      group: ends
  - record: instance_workload:sandbox_fleet_ended:noted
    expr: |-
      (
        max by (cluster, job, instance, node, namespace, owner, workload, reason) (sandbox_fleet_ended_total{reason!="OOMKilled"} > 0 and timestamp(sandbox_fleet_ended_total{reason!="OOMKilled"}) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds)))
        * on (cluster, job, instance, node) group_left (run) count_values by (cluster, job, instance, node) ("run", max by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds))
        * on (cluster, job, instance, node, namespace, owner, workload) group_left (generation) (
          count_values by (cluster, job, instance, node, namespace, owner, workload) ("generation", max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_generation > 0 and timestamp(sandbox_fleet_generation) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds))))
          or on (cluster, job, instance, node, namespace, owner, workload) group by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_ended_total{reason!="OOMKilled"})
        )
      )
      unless
      (
        max by (cluster, job, instance, node, namespace, owner, workload, reason) (sandbox_fleet_ended_total{reason!="OOMKilled"} > 0 and timestamp(sandbox_fleet_ended_total{reason!="OOMKilled"}) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds)))
        * on (cluster, job, instance, node) group_left (run) count_values by (cluster, job, instance, node) ("run", max by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds))
        * on (cluster, job, instance, node, namespace, owner, workload) group_left (generation) (
          count_values by (cluster, job, instance, node, namespace, owner, workload) ("generation", max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_generation > 0 and timestamp(sandbox_fleet_generation) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds))))
          or on (cluster, job, instance, node, namespace, owner, workload) group by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_ended_total{reason!="OOMKilled"})
        )
      ) == last_over_time(instance_workload:sandbox_fleet_ended:noted{reason!="OOMKilled"}[10m])
  - record: instance_workload:sandbox_fleet_ended:new
    expr: |-
      sum without (run, generation) (
        (instance_workload:sandbox_fleet_ended:noted{reason!="OOMKilled"} - last_over_time(instance_workload:sandbox_fleet_ended:noted{reason!="OOMKilled"}[75m] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_ended:noted{reason!="OOMKilled"} and on (cluster, job, instance, node) (
          present_over_time(instance:sandbox_exporter_watched:noted{group="ends"}[1h] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
  - record: instance_workload:sandbox_fleet_ended_need_unknown:noted
    expr: |-
      (
        max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_ended_need_unknown_total > 0 and timestamp(sandbox_fleet_ended_need_unknown_total) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds)))
        * on (cluster, job, instance, node) group_left (run) count_values by (cluster, job, instance, node) ("run", max by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds))
        * on (cluster, job, instance, node, namespace, owner, workload) group_left (generation) (
          count_values by (cluster, job, instance, node, namespace, owner, workload) ("generation", max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_generation > 0 and timestamp(sandbox_fleet_generation) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds))))
          or on (cluster, job, instance, node, namespace, owner, workload) group by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_ended_need_unknown_total)
        )
      )
      unless
      (
        max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_ended_need_unknown_total > 0 and timestamp(sandbox_fleet_ended_need_unknown_total) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds)))
        * on (cluster, job, instance, node) group_left (run) count_values by (cluster, job, instance, node) ("run", max by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds))
        * on (cluster, job, instance, node, namespace, owner, workload) group_left (generation) (
          count_values by (cluster, job, instance, node, namespace, owner, workload) ("generation", max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_generation > 0 and timestamp(sandbox_fleet_generation) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds))))
          or on (cluster, job, instance, node, namespace, owner, workload) group by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_ended_need_unknown_total)
        )
      ) == last_over_time(instance_workload:sandbox_fleet_ended_need_unknown:noted[10m])
  - record: instance_workload:sandbox_fleet_ended_need_unknown:new
    expr: |-
      sum without (run, generation) (
        (instance_workload:sandbox_fleet_ended_need_unknown:noted - last_over_time(instance_workload:sandbox_fleet_ended_need_unknown:noted[75m] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_ended_need_unknown:noted and on (cluster, job, instance, node) (
          present_over_time(instance:sandbox_exporter_watched:noted{group="ends"}[1h] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
  - record: instance_workload:sandbox_fleet_ended_by_peak:noted
    expr: |-
      (
        max by (cluster, job, instance, node, namespace, owner, workload, up_to) (sandbox_fleet_ended_by_peak_total > 0 and timestamp(sandbox_fleet_ended_by_peak_total) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds)))
        * on (cluster, job, instance, node) group_left (run) count_values by (cluster, job, instance, node) ("run", max by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds))
        * on (cluster, job, instance, node, namespace, owner, workload) group_left (generation) (
          count_values by (cluster, job, instance, node, namespace, owner, workload) ("generation", max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_generation > 0 and timestamp(sandbox_fleet_generation) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds))))
          or on (cluster, job, instance, node, namespace, owner, workload) group by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_ended_by_peak_total)
        )
      )
      unless
      (
        max by (cluster, job, instance, node, namespace, owner, workload, up_to) (sandbox_fleet_ended_by_peak_total > 0 and timestamp(sandbox_fleet_ended_by_peak_total) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds)))
        * on (cluster, job, instance, node) group_left (run) count_values by (cluster, job, instance, node) ("run", max by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds))
        * on (cluster, job, instance, node, namespace, owner, workload) group_left (generation) (
          count_values by (cluster, job, instance, node, namespace, owner, workload) ("generation", max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_generation > 0 and timestamp(sandbox_fleet_generation) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds))))
          or on (cluster, job, instance, node, namespace, owner, workload) group by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_ended_by_peak_total)
        )
      ) == last_over_time(instance_workload:sandbox_fleet_ended_by_peak:noted[10m])
  - record: instance_workload:sandbox_fleet_ended_by_peak:new
    expr: |-
      sum without (run, generation) (
        (instance_workload:sandbox_fleet_ended_by_peak:noted - last_over_time(instance_workload:sandbox_fleet_ended_by_peak:noted[75m] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_ended_by_peak:noted and on (cluster, job, instance, node) (
          present_over_time(instance:sandbox_exporter_watched:noted{group="ends"}[1h] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
  - record: instance_workload:sandbox_fleet_ended_by_peak_ratio:noted
    expr: |-
      (
        max by (cluster, job, instance, node, namespace, owner, workload, up_to) (sandbox_fleet_ended_by_peak_ratio_total > 0 and timestamp(sandbox_fleet_ended_by_peak_ratio_total) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds)))
        * on (cluster, job, instance, node) group_left (run) count_values by (cluster, job, instance, node) ("run", max by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds))
        * on (cluster, job, instance, node, namespace, owner, workload) group_left (generation) (
          count_values by (cluster, job, instance, node, namespace, owner, workload) ("generation", max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_generation > 0 and timestamp(sandbox_fleet_generation) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds))))
          or on (cluster, job, instance, node, namespace, owner, workload) group by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_ended_by_peak_ratio_total)
        )
      )
      unless
      (
        max by (cluster, job, instance, node, namespace, owner, workload, up_to) (sandbox_fleet_ended_by_peak_ratio_total > 0 and timestamp(sandbox_fleet_ended_by_peak_ratio_total) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds)))
        * on (cluster, job, instance, node) group_left (run) count_values by (cluster, job, instance, node) ("run", max by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds))
        * on (cluster, job, instance, node, namespace, owner, workload) group_left (generation) (
          count_values by (cluster, job, instance, node, namespace, owner, workload) ("generation", max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_generation > 0 and timestamp(sandbox_fleet_generation) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds))))
          or on (cluster, job, instance, node, namespace, owner, workload) group by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_ended_by_peak_ratio_total)
        )
      ) == last_over_time(instance_workload:sandbox_fleet_ended_by_peak_ratio:noted[10m])
  - record: instance_workload:sandbox_fleet_ended_by_peak_ratio:new
    expr: |-
      sum without (run, generation) (
        (instance_workload:sandbox_fleet_ended_by_peak_ratio:noted - last_over_time(instance_workload:sandbox_fleet_ended_by_peak_ratio:noted[75m] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_ended_by_peak_ratio:noted and on (cluster, job, instance, node) (
          present_over_time(instance:sandbox_exporter_watched:noted{group="ends"}[1h] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
  - record: instance_workload:sandbox_fleet_ended_by_throttling:noted
    expr: |-
      (
        max by (cluster, job, instance, node, namespace, owner, workload, up_to) (sandbox_fleet_ended_by_throttling_total > 0 and timestamp(sandbox_fleet_ended_by_throttling_total) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds)))
        * on (cluster, job, instance, node) group_left (run) count_values by (cluster, job, instance, node) ("run", max by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds))
        * on (cluster, job, instance, node, namespace, owner, workload) group_left (generation) (
          count_values by (cluster, job, instance, node, namespace, owner, workload) ("generation", max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_generation > 0 and timestamp(sandbox_fleet_generation) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds))))
          or on (cluster, job, instance, node, namespace, owner, workload) group by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_ended_by_throttling_total)
        )
      )
      unless
      (
        max by (cluster, job, instance, node, namespace, owner, workload, up_to) (sandbox_fleet_ended_by_throttling_total > 0 and timestamp(sandbox_fleet_ended_by_throttling_total) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds)))
        * on (cluster, job, instance, node) group_left (run) count_values by (cluster, job, instance, node) ("run", max by (cluster, job, instance, node) (sandbox_exporter_start_time_seconds))
        * on (cluster, job, instance, node, namespace, owner, workload) group_left (generation) (
          count_values by (cluster, job, instance, node, namespace, owner, workload) ("generation", max by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_generation > 0 and timestamp(sandbox_fleet_generation) >= on (cluster, job, instance) group_left () max by (cluster, job, instance) (timestamp(sandbox_exporter_start_time_seconds))))
          or on (cluster, job, instance, node, namespace, owner, workload) group by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_ended_by_throttling_total)
        )
      ) == last_over_time(instance_workload:sandbox_fleet_ended_by_throttling:noted[10m])
  - record: instance_workload:sandbox_fleet_ended_by_throttling:new
    expr: |-
      sum without (run, generation) (
        (instance_workload:sandbox_fleet_ended_by_throttling:noted - last_over_time(instance_workload:sandbox_fleet_ended_by_throttling:noted[75m] offset 1s)) >= 0
        or
        instance_workload:sandbox_fleet_ended_by_throttling:noted and on (cluster, job, instance, node) (
          present_over_time(instance:sandbox_exporter_watched:noted{group="ends"}[1h] offset 1s)
          or time() - sandbox_exporter_start_time_seconds < 300
        )
      ) > 0
- name: sandbox-exporter.workload-ratios
  interval: 30s
  rules:
  - record: instance:sandbox_exporter_known:info
    expr: |-
      group by (cluster, job, instance, node, mode) (
        sandbox_exporter_build_info
        or on (cluster, job, instance)
        (last_over_time(instance:sandbox_exporter_known:info[1h]) and on (cluster, job, instance) up == 0)
      )
  - record: instance:sandbox_exporter_last_seen:timestamp_seconds
    expr: |-
      max by (cluster, job, instance, node) (timestamp(sandbox_exporter_build_info{mode!="sidecar"}))
      or 0 * instance:sandbox_exporter_gone:timestamp_seconds
      or last_over_time(instance:sandbox_exporter_last_seen:timestamp_seconds[1h]) > 0
  - record: instance:sandbox_exporter_was_busy:bool
    expr: |-
      (
        group by (cluster, job, instance, node) (
          last_over_time(sandbox_fleet_running[2m]) > 0 or idelta(sandbox_fleet_started_total[2m]) > 0
        )
        or 0 * instance:sandbox_exporter_last_seen:timestamp_seconds
      )
      and on (cluster, job, instance, node) present_over_time(sandbox_exporter_build_info{mode!="sidecar"}[1m])
      or last_over_time(instance:sandbox_exporter_was_busy:bool[1h]) and instance:sandbox_exporter_last_seen:timestamp_seconds > 0
  - record: instance:sandbox_exporter_gone:timestamp_seconds
    expr: |-
      (instance:sandbox_exporter_last_seen:timestamp_seconds > 0 unless on (cluster, job, instance, node) (sandbox_exporter_build_info{mode!="sidecar"} or up == 0))
      and (
        instance:sandbox_exporter_last_seen:timestamp_seconds{node!=""} and on (cluster, job, node) sandbox_exporter_build_info{mode!="sidecar"}
        or instance:sandbox_exporter_last_seen:timestamp_seconds{node=""} and on (cluster, job, instance) sandbox_exporter_build_info{mode!="sidecar"}
        or (instance:sandbox_exporter_last_seen:timestamp_seconds{node!=""} and on (cluster, node) sandbox_exporter_build_info{mode!="sidecar"} or instance:sandbox_exporter_last_seen:timestamp_seconds{node=""} and on (cluster, instance) sandbox_exporter_build_info{mode!="sidecar"}) unless on (cluster, job) up
        or instance:sandbox_exporter_last_seen:timestamp_seconds{node!=""} and on (cluster, node) sandbox_node_gone > 0
        or instance:sandbox_exporter_last_seen:timestamp_seconds and on (cluster, instance) sandbox_node_gone{node=""} > 0
        or instance:sandbox_exporter_last_seen:timestamp_seconds{node!=""} and on (cluster, node) present_over_time(kube_node_info{node!=""}[1h]) and on (cluster) kube_node_info{node!=""} unless on (cluster, node) kube_node_info{node!=""}
        or (instance:sandbox_exporter_was_busy:bool == 0 or time() - instance:sandbox_exporter_last_seen:timestamp_seconds > 86400) unless on (cluster, node) present_over_time(kube_node_info{node!=""}[1h])
      )
  - record: workload:sandbox_fleet_running:sum
    expr: sum by (cluster, namespace, owner, workload) (sandbox_fleet_running)
  - record: workload:sandbox_cpu_capacity_cores:sum
    expr: sum by (cluster, namespace, owner, workload) (sandbox_fleet_cpu_capacity_cores)
  - record: workload:sandbox_cpu_used:ratio
    expr: sum by (cluster, namespace, owner, workload) (rate(sandbox_fleet_cpu_usage_seconds_total[1m])) / (avg_over_time(workload:sandbox_cpu_capacity_cores:sum[1m]) > 0) and workload:sandbox_cpu_capacity_cores:sum
  - record: workload:sandbox_cpu_throttled:ratio
    expr: 1 / (1 + sum by (cluster, namespace, owner, workload) (rate(sandbox_fleet_cpu_usage_seconds_total[1m])) / (sum by (cluster, namespace, owner, workload) (rate(sandbox_fleet_cpu_throttled_seconds_total[1m])) > 0.01))
  - record: workload:sandbox_memory_stalled:ratio
    expr: 1 / (1 + sum by (cluster, namespace, owner, workload) (rate(sandbox_fleet_cpu_usage_seconds_total[1m])) / (sum by (cluster, namespace, owner, workload) (rate(sandbox_fleet_memory_stalled_seconds_total[1m])) > 0.01))
  - record: workload:sandbox_memory_used:ratio
    expr: sum by (cluster, namespace, owner, workload) (sandbox_fleet_memory_unreclaimable_bytes) / (sum by (cluster, namespace, owner, workload) (sandbox_fleet_memory_capacity_bytes) > 0)
  - record: workload:sandbox_cpu_used_at_most:ratio
    expr: |-
      sum by (cluster, namespace, owner, workload) (
        sum by (cluster, job, instance, node, namespace, owner, workload) (
          deriv(sandbox_fleet_cpu_usage_seconds_total[1m]) and resets(sandbox_fleet_cpu_usage_seconds_total[1m]) == 0 and sandbox_fleet_cpu_usage_seconds_total
        )
        or sum by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_cpu_capacity_cores)
      )
      / (avg_over_time(workload:sandbox_cpu_capacity_cores:sum[1m]) > 0)
      > workload:sandbox_cpu_used:ratio
      or workload:sandbox_cpu_used:ratio
  - record: workload:sandbox_scale_hold:info
    expr: |-
      label_replace(group by (cluster, namespace, owner, workload) (
        workload:sandbox_fleet_running:sum > 0 and on (cluster) (
          up == 0 and on (cluster, job, instance) instance:sandbox_exporter_known:info{mode!="sidecar"}
          or
          up{job=~"(?i).*sandbox[-_]exporter.*"} == 0 unless on (cluster, job) instance:sandbox_exporter_known:info{mode="sidecar"}
        )
        or (present_over_time(instance_workload:sandbox_scale:factor[5m]) or present_over_time(sandbox_fleet_running[1m])) and on (cluster, job, instance) up == 0
      ), "reason", "exporter_down", "", "")
      or label_replace(group by (cluster, namespace, owner, workload) (
        workload:sandbox_fleet_running:sum > 0 and on (cluster) (
          instance:sandbox_exporter_last_seen:timestamp_seconds > 0 unless on (cluster, job, instance, node) (sandbox_exporter_build_info{mode!="sidecar"} or up == 0) unless instance:sandbox_exporter_gone:timestamp_seconds
        )
      ), "reason", "exporter_missing", "", "")
      or label_replace(group by (cluster, namespace, owner, workload) (
        workload:sandbox_fleet_running:sum > 0 and on (cluster) (
          max by (cluster, namespace, daemonset) (kube_daemonset_status_number_unavailable{daemonset=~".*sandbox-exporter.*"}) > 0
        )
      ), "reason", "exporter_unavailable", "", "")
      or label_replace(group by (cluster, namespace, owner, workload) (
        sandbox_fleet_running and on (cluster, job, instance) sandbox_exporter_build_info{mode!="sidecar"} and on (cluster, job, instance) (
          sandbox_exporter_build_info{mode!="sidecar"} unless sandbox_exporter_build_info{mode!="sidecar"} offset 1m
          or sandbox_exporter_build_info{mode!="sidecar"} unless count_over_time(sandbox_exporter_build_info{mode!="sidecar"}[1m]) > 1
          or min_over_time(up[1m]) == 0
          or time() - sandbox_exporter_start_time_seconds < 60
        )
      ), "reason", "scrapes_missing", "", "")
      or label_replace(group by (cluster, namespace, owner, workload) (
        workload:sandbox_fleet_running:sum > 0 and on (cluster) (
          sandbox_exporter_name_source_up == 0 and on (cluster, job, instance) sandbox_exporter_build_info{mode!="sidecar"}
          or sandbox_fleet_running{workload="_other"} > 0
        )
      ), "reason", "workload_unknown", "", "")
      or label_replace(group by (cluster, namespace, owner, workload) (
        workload:sandbox_fleet_running:sum > 0 unless workload:sandbox_fleet_running:sum offset 1m > 0
      ), "reason", "workload_new", "", "")
      or label_replace(group by (cluster, namespace, owner, workload) (
        sandbox_fleet_unread > 0
        or sandbox_fleet_running > 0 unless (sandbox_fleet_cpu_capacity_cores and sandbox_fleet_memory_unreclaimable_bytes)
      ), "reason", "readings_missing", "", "")
      or label_replace(group by (cluster, namespace, owner, workload) (
        workload:sandbox_cpu_throttled:ratio > 0.05
      ), "reason", "throttled", "", "")
      or label_replace(group by (cluster, namespace, owner, workload) (
        workload:sandbox_memory_stalled:ratio > 0.1
      ), "reason", "memory_stalled", "", "")
      or label_replace(group by (cluster, namespace, owner, workload) (
        present_over_time(instance_workload:sandbox_fleet_oom_kills:new[5m])
        or present_over_time(instance_workload:sandbox_fleet_ended:new{reason="OOMKilled"}[5m])
      ), "reason", "oom_killed", "", "")
      or label_replace(group by (cluster, namespace, owner, workload) (
        (
          sandbox_fleet_unlimited{resource="cpu"}
          or sandbox_fleet_cpu_capacity_cores > on (cluster, job, instance) group_left () max by (cluster, job, instance) (sandbox_host_cpu_cores)
          and rate(sandbox_fleet_cpu_usage_seconds_total[1m]) / 0.3 > on (cluster, job, instance) group_left () max by (cluster, job, instance) (sandbox_host_cpu_cores)
        )
        and on (cluster, job, instance) rate(sandbox_host_cpu_usage_seconds_total[1m]) > 0.7 * sandbox_host_cpu_cores
      ), "reason", "node_cpu_full", "", "")
      or label_replace(group by (cluster, namespace, owner, workload) (
        (
          sandbox_fleet_unlimited{resource="memory"}
          or sandbox_fleet_memory_capacity_bytes > on (cluster, job, instance) group_left () max by (cluster, job, instance) (sandbox_host_memory_size_bytes)
          and sandbox_fleet_memory_unreclaimable_bytes / 0.4 > on (cluster, job, instance) group_left () max by (cluster, job, instance) (sandbox_host_memory_size_bytes)
        )
        and on (cluster, job, instance) sandbox_host_memory_size_bytes - sandbox_host_memory_available_bytes > 0.8 * sandbox_host_memory_size_bytes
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
        unless on (cluster, namespace, owner, workload) workload:sandbox_scale_hold:info
      )
      or group by (cluster, namespace, owner, workload) (workload:sandbox_fleet_running:sum > 0)
  - record: instance_workload:sandbox_scale:factor
    expr: |-
      group by (cluster, job, instance, node, namespace, owner, workload) (sandbox_fleet_running > 0)
      * on (cluster, namespace, owner, workload) group_left ()
      workload:sandbox_scale:factor
  - record: instance_owner:sandbox_quota_used:sum
    expr: |-
      label_replace(sum by (cluster, job, instance, node, namespace, owner) (sandbox_fleet_running), "resource", "sandboxes", "", "")
      or label_replace(sum by (cluster, job, instance, node, namespace, owner) (sandbox_fleet_allocated_cores), "resource", "cpu", "", "")
      or label_replace(sum by (cluster, job, instance, node, namespace, owner) (sandbox_fleet_allocated_bytes), "resource", "memory", "", "")
      or instance_owner:sandbox_quota_used:sum and on (cluster, job, instance) (instance:sandbox_exporter_last_seen:timestamp_seconds > 0 unless on (cluster, job, instance, node) sandbox_exporter_build_info{mode!="sidecar"} unless instance:sandbox_exporter_gone:timestamp_seconds)
  - record: owner:sandbox_quota_used:sum
    expr: sum by (cluster, owner, resource) (instance_owner:sandbox_quota_used:sum)
  - record: owner:sandbox_quota:max
    expr: |-
      label_replace(max by (cluster, owner) (sandbox_quota_sandboxes), "resource", "sandboxes", "", "")
      or label_replace(max by (cluster, owner) (sandbox_quota_cpu_cores), "resource", "cpu", "", "")
      or label_replace(max by (cluster, owner) (sandbox_quota_memory_bytes), "resource", "memory", "", "")
