rule_files: [../recording.rules.yml]
evaluation_interval: 1m
group_eval_order:
  - sandbox-exporter.counts
  - sandbox-exporter.ends
  - sandbox-exporter.workload-ratios

tests:
  - name: a gap in the scrapes brings back old counts
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x5 stale _x119 -86400+0x12
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: 7+0x5 stale _x119 7+0x12
    promql_expr_test:
      - eval_time: 23m
        expr: sum_over_time(instance_workload:sandbox_fleet_ended:new[23m])
        exp_samples: []

  - name: kills during a gap are counted when it ends
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x5 stale _x119 -86400+0x12
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: 7+0x5 stale _x119 9+0x12
    promql_expr_test:
      - eval_time: 23m
        expr: sum(sum_over_time(instance_workload:sandbox_fleet_ended:new{reason="OOMKilled"}[3h]))
        exp_samples: [{labels: '{}', value: 2}]

  - name: a gap too long to remember only sets a new baseline
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x5 stale _x400 -86400+0x12
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: 7+0x5 stale _x400 7+0x12
    promql_expr_test:
      - eval_time: 1h9m
        expr: sum_over_time(instance_workload:sandbox_fleet_ended:new[1h9m])
        exp_samples: []

  - name: a count that stands still for hours is noted seldom, and outlasts a gap of 54 minutes
    interval: 1m
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x89 stale _x53 -86400+0x2
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: 7+0x89 stale _x53 8+0x2
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="new", reason="OOMKilled"}
        values: _x144 1+0x2
    promql_expr_test:
      - eval_time: 1h29m
        expr: sum(count_over_time(instance_workload:sandbox_fleet_ended:noted[1h]))
        exp_samples: [{labels: '{}', value: 6}]
      - eval_time: 2h26m
        expr: sum(sum_over_time(instance_workload:sandbox_fleet_ended:new{reason="OOMKilled"}[3h]))
        exp_samples: [{labels: '{}', value: 2}]
