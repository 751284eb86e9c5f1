rule_files: [../recording.rules.yml, ../alerting.rules.yml]
evaluation_interval: 20s
group_eval_order:
  - sandbox-exporter.counts
  - sandbox-exporter.ends
  - sandbox-exporter.workload-ratios
  - sandbox-exporter.oom
  - sandbox-exporter.workloads
  - sandbox-exporter.sandboxes
  - sandbox-exporter.exporters

tests:
  - name: CPU over 70% across two nodes scales up
    interval: 20s
    input_series:
      - series: sandbox_fleet_running{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_cpu_usage_seconds_total{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 0+20x45
      - series: sandbox_fleet_cpu_capacity_cores{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_memory_capacity_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 100+0x45
      - series: sandbox_fleet_memory_unreclaimable_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 10+0x45
      - series: sandbox_fleet_running{job="nodes", instance="n2:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_cpu_usage_seconds_total{job="nodes", instance="n2:44772", owner="ml", workload="swe"}
        values: 0+10x45
      - series: sandbox_fleet_cpu_capacity_cores{job="nodes", instance="n2:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_memory_capacity_bytes{job="nodes", instance="n2:44772", owner="ml", workload="swe"}
        values: 100+0x45
      - series: sandbox_fleet_memory_unreclaimable_bytes{job="nodes", instance="n2:44772", owner="ml", workload="swe"}
        values: 10+0x45
    alert_rule_test:
      - eval_time: 3m
        alertname: SandboxWorkloadScaleUp
        exp_alerts:
          - exp_labels: {owner: ml, workload: swe, severity: none, scope: workload}
            exp_annotations:
              summary: 'ml/swe needs 1.50 times its capacity: CPU 75%, memory 10%'
              description: CPU is over 70% or memory is over 80%.
              command: sandbox-exporter sandboxes list --url 'http://n1:44772' --workload='swe'; sandbox-exporter sandboxes list --url 'http://n2:44772' --workload='swe'
              runbook: docs/runbooks.md#sandboxworkloadscaleup
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-owner=ml&var-workload=swe
              hub_url: http://localhost:44774/
      - {eval_time: 10m, alertname: SandboxWorkloadScaleDown, exp_alerts: []}
    promql_expr_test:
      - eval_time: 3m
        expr: round(workload:sandbox_scale:factor * 100)
        exp_samples: [{labels: '{owner="ml", workload="swe"}', value: 150}]

  - name: memory over 80% scales up, though the CPU is idle
    interval: 20s
    input_series:
      - series: sandbox_fleet_running{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_cpu_usage_seconds_total{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 0+0x45
      - series: sandbox_fleet_cpu_capacity_cores{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_memory_capacity_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 100+0x45
      - series: sandbox_fleet_memory_unreclaimable_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 90+0x45
    promql_expr_test:
      - eval_time: 3m
        expr: round(workload:sandbox_scale:factor * 100)
        exp_samples: [{labels: '{owner="ml", workload="swe"}', value: 150}]

  - name: between the thresholds it holds
    interval: 20s
    input_series:
      - series: sandbox_fleet_running{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_cpu_usage_seconds_total{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 0+2x45
      - series: sandbox_fleet_cpu_capacity_cores{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_memory_capacity_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 100+0x45
      - series: sandbox_fleet_memory_unreclaimable_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 50+0x45
    alert_rule_test:
      - {eval_time: 10m, alertname: SandboxWorkloadScaleUp, exp_alerts: []}
      - {eval_time: 10m, alertname: SandboxWorkloadScaleDown, exp_alerts: []}
    promql_expr_test:
      - eval_time: 3m
        expr: round(workload:sandbox_scale:factor * 100)
        exp_samples: [{labels: '{owner="ml", workload="swe"}', value: 100}]

  - name: both low scales down
    interval: 20s
    input_series:
      - series: sandbox_fleet_running{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_cpu_usage_seconds_total{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 0+2x45
      - series: sandbox_fleet_cpu_capacity_cores{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_memory_capacity_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 100+0x45
      - series: sandbox_fleet_memory_unreclaimable_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 30+0x45
    alert_rule_test:
      - eval_time: 10m
        alertname: SandboxWorkloadScaleDown
        exp_alerts:
          - exp_labels: {owner: ml, workload: swe, severity: none, scope: workload}
            exp_annotations:
              summary: 'ml/swe needs 0.50 times its capacity: CPU 10%, memory 30%'
              description: CPU is under 30% and memory is under 40%.
              command: sandbox-exporter sandboxes list --url 'http://n1:44772' --workload='swe'
              runbook: docs/runbooks.md#sandboxworkloadscaledown
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-owner=ml&var-workload=swe
              hub_url: http://localhost:44774/
    promql_expr_test:
      - eval_time: 3m
        expr: round(workload:sandbox_scale:factor * 100)
        exp_samples: [{labels: '{owner="ml", workload="swe"}', value: 50}]

  - name: a workload that has just started holds
    interval: 20s
    input_series:
      - series: sandbox_fleet_running{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_cpu_usage_seconds_total{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 0+2x45
      - series: sandbox_fleet_cpu_capacity_cores{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_memory_capacity_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 100+0x45
      - series: sandbox_fleet_memory_unreclaimable_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 30+0x45
    promql_expr_test:
      - eval_time: 0s
        expr: round(workload:sandbox_scale:factor * 100)
        exp_samples: [{labels: '{owner="ml", workload="swe"}', value: 100}]
      - eval_time: 40s
        expr: round(workload:sandbox_scale:factor * 100)
        exp_samples: [{labels: '{owner="ml", workload="swe"}', value: 100}]

  - name: unknown memory holds
    interval: 20s
    input_series:
      - series: sandbox_fleet_running{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_cpu_usage_seconds_total{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 0+2x45
      - series: sandbox_fleet_cpu_capacity_cores{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_memory_capacity_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 100+0x45
      - series: sandbox_fleet_memory_unreclaimable_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 30+0x45
      - series: sandbox_fleet_running{job="nodes", instance="n2:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_cpu_usage_seconds_total{job="nodes", instance="n2:44772", owner="ml", workload="swe"}
        values: 0+2x45
      - series: sandbox_fleet_cpu_capacity_cores{job="nodes", instance="n2:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_memory_capacity_bytes{job="nodes", instance="n2:44772", owner="ml", workload="swe"}
        values: 100+0x45
    promql_expr_test:
      - eval_time: 3m
        expr: round(workload:sandbox_scale:factor * 100)
        exp_samples: [{labels: '{owner="ml", workload="swe"}', value: 100}]

  - name: a sandbox with no reading holds
    interval: 20s
    input_series:
      - series: sandbox_fleet_unread{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_running{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 2+0x45
      - series: sandbox_fleet_cpu_usage_seconds_total{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 0+2x45
      - series: sandbox_fleet_cpu_capacity_cores{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_memory_capacity_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 100+0x45
      - series: sandbox_fleet_memory_unreclaimable_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 30+0x45
    promql_expr_test:
      - eval_time: 3m
        expr: round(workload:sandbox_scale:factor * 100)
        exp_samples: [{labels: '{owner="ml", workload="swe"}', value: 100}]

  - name: a throttled workload holds
    interval: 20s
    input_series:
      - series: sandbox_fleet_running{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_cpu_usage_seconds_total{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 0+2x45
      - series: sandbox_fleet_cpu_throttled_seconds_total{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 0+1x45
      - series: sandbox_fleet_cpu_capacity_cores{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_memory_capacity_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 100+0x45
      - series: sandbox_fleet_memory_unreclaimable_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 30+0x45
    promql_expr_test:
      - eval_time: 3m
        expr: round(workload:sandbox_scale:factor * 100)
        exp_samples: [{labels: '{owner="ml", workload="swe"}', value: 100}]

  - name: the busy node stops answering, and the idle one must not scale down
    interval: 20s
    input_series:
      - series: sandbox_fleet_running{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_cpu_usage_seconds_total{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 0+2x45
      - series: sandbox_fleet_cpu_capacity_cores{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x45
      - series: sandbox_fleet_memory_capacity_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 100+0x45
      - series: sandbox_fleet_memory_unreclaimable_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 30+0x45
      - series: sandbox_fleet_running{job="nodes", instance="n2:44772", owner="ml", workload="swe"}
        values: 1+0x9 stale
      - series: sandbox_fleet_cpu_usage_seconds_total{job="nodes", instance="n2:44772", owner="ml", workload="swe"}
        values: 0+18x9 stale
      - series: sandbox_fleet_cpu_capacity_cores{job="nodes", instance="n2:44772", owner="ml", workload="swe"}
        values: 1+0x9 stale
      - series: sandbox_fleet_memory_capacity_bytes{job="nodes", instance="n2:44772", owner="ml", workload="swe"}
        values: 100+0x9 stale
      - series: sandbox_fleet_memory_unreclaimable_bytes{job="nodes", instance="n2:44772", owner="ml", workload="swe"}
        values: 30+0x9 stale
      - series: up{job="nodes", instance="n2:44772"}
        values: 1+0x9 0+0x35
      - series: sandbox_exporter_build_info{job="nodes", instance="n2:44772", mode="node"}
        values: 1+0x9 stale
    promql_expr_test:
      - eval_time: 15m
        expr: min_over_time(workload:sandbox_scale:factor[15m])
        exp_samples: [{labels: '{owner="ml", workload="swe"}', value: 1}]

  - name: with no data there is no factor
    interval: 20s
    input_series:
      - series: sandbox_fleet_running{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x9 stale
      - series: sandbox_fleet_cpu_usage_seconds_total{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 0+2x9 stale
      - series: sandbox_fleet_cpu_capacity_cores{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 1+0x9 stale
      - series: sandbox_fleet_memory_capacity_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 100+0x9 stale
      - series: sandbox_fleet_memory_unreclaimable_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 30+0x9 stale
    promql_expr_test:
      - eval_time: 3m
        expr: round(workload:sandbox_scale:factor * 100)
        exp_samples: [{labels: '{owner="ml", workload="swe"}', value: 50}]
      - eval_time: 3m20s
        expr: round(workload:sandbox_scale:factor * 100)
        exp_samples: []

  - name: an idle workload has no factor
    interval: 20s
    input_series:
      - series: sandbox_fleet_running{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 0+0x30
      - series: sandbox_fleet_cpu_usage_seconds_total{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 5+0x30
    promql_expr_test:
      - eval_time: 5m
        expr: round(workload:sandbox_scale:factor * 100)
        exp_samples: []
      - eval_time: 10m
        expr: max_over_time(ALERTS{alertstate="firing"}[10m])
        exp_samples: []

  - name: a workload of short sandboxes is throttled for ten minutes
    interval: 20s
    input_series:
      - series: sandbox_fleet_cpu_usage_seconds_total{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 0+12x45
      - series: sandbox_fleet_cpu_throttled_seconds_total{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 0+8x45
    alert_rule_test:
      - {eval_time: 9m, alertname: SandboxWorkloadThrottled, exp_alerts: []}
      - eval_time: 11m
        alertname: SandboxWorkloadThrottled
        exp_alerts:
          - exp_labels: {owner: ml, workload: swe, severity: warning, scope: workload}
            exp_annotations:
              summary: ml/swe is throttled for 40% of its CPU time (over 30%)
              description: This counts all its sandboxes, however short their lives. Raise the CPU limit, or cap threads first where the record has a cpu_fanout finding.
              command: sandbox-exporter sandboxes list --url 'http://n1:44772' --workload='swe'
              runbook: docs/runbooks.md#sandboxworkloadthrottled
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-owner=ml&var-workload=swe
              hub_url: http://localhost:44774/

  - name: use adds up over nodes and workloads, and the quota does not
    interval: 20s
    input_series:
      - series: sandbox_quota_sandboxes{job="nodes", instance="n1:44772", owner="ml"}
        values: 10+0x12
      - series: sandbox_quota_sandboxes{job="nodes", instance="n2:44772", owner="ml"}
        values: 10+0x12
      - series: sandbox_fleet_running{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 5+0x6 0+0x5
      - series: sandbox_fleet_running{job="nodes", instance="n2:44772", owner="ml", workload="ci"}
        values: 4+0x12
      - series: sandbox_fleet_running{job="nodes", instance="n2:44772", owner="no-quota", workload="swe"}
        values: 50+0x12
    alert_rule_test:
      - eval_time: 2m
        alertname: SandboxQuotaNear
        exp_alerts:
          - exp_labels: {owner: ml, resource: sandboxes, severity: warning, scope: owner}
            exp_annotations:
              summary: ml uses 9 of its sandboxes quota of 10 (90% or more)
              description: This is the sum over running sandboxes on all nodes. The exporter does not enforce quotas.
              command: sandbox-exporter top --url 'http://n1:44772'
              runbook: docs/runbooks.md#sandboxquotanear
              dashboard_url: http://localhost:3000/d/sandbox-scaling?from=now-1h&var-owner=ml
              hub_url: http://localhost:44774/
      - {eval_time: 3m, alertname: SandboxQuotaNear, exp_alerts: []}

  - name: the memory quota is near and the CPU quota is not
    interval: 20s
    input_series:
      - series: sandbox_quota_memory_bytes{job="nodes", instance="n1:44772", owner="ml"}
        values: 17179869184+0x12
      - series: sandbox_quota_cpu_cores{job="nodes", instance="n1:44772", owner="ml"}
        values: 8+0x12
      - series: sandbox_fleet_allocated_bytes{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 16106127360+0x12
      - series: sandbox_fleet_allocated_cores{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 7+0x12
    alert_rule_test:
      - eval_time: 2m
        alertname: SandboxQuotaNear
        exp_alerts:
          - exp_labels: {owner: ml, resource: memory, severity: warning, scope: owner}
            exp_annotations:
              summary: ml uses 15GiB of its memory quota of 16GiB (90% or more)
              description: This is the sum over running sandboxes on all nodes. The exporter does not enforce quotas.
              command: sandbox-exporter top
              runbook: docs/runbooks.md#sandboxquotanear
              dashboard_url: http://localhost:3000/d/sandbox-scaling?from=now-1h&var-owner=ml
              hub_url: http://localhost:44774/

  - name: a quota of 0 is quiet until something runs
    interval: 20s
    input_series:
      - series: sandbox_quota_sandboxes{job="nodes", instance="n1:44772", owner="ml"}
        values: 0+0x12
      - series: sandbox_fleet_running{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 0+0x6 1+0x5
    alert_rule_test:
      - {eval_time: 2m, alertname: SandboxQuotaNear, exp_alerts: []}
      - eval_time: 4m
        alertname: SandboxQuotaNear
        exp_alerts:
          - exp_labels: {owner: ml, resource: sandboxes, severity: warning, scope: owner}
            exp_annotations:
              summary: ml uses 1 of its sandboxes quota of 0 (90% or more)
              description: This is the sum over running sandboxes on all nodes. The exporter does not enforce quotas.
              command: sandbox-exporter top --url 'http://n1:44772'
              runbook: docs/runbooks.md#sandboxquotanear
              dashboard_url: http://localhost:3000/d/sandbox-scaling?from=now-1h&var-owner=ml
              hub_url: http://localhost:44774/

  - name: sandboxes are left idle
    interval: 20s
    input_series:
      - series: sandbox_fleet_findings{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7", namespace="team", owner="ml", workload="swe", finding="idle"}
        values: 3+0x20
      - series: sandbox_fleet_findings{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7", namespace="team", owner="ml", workload="swe", finding="zombies"}
        values: 1+0x20
    alert_rule_test:
      - eval_time: 6m
        alertname: SandboxWorkloadIdle
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: team, owner: ml, workload: swe, severity: warning, scope: workload}
            exp_annotations:
              summary: 3 sandboxes in ml/swe left idle
              description: They hold their memory and their requests, and do no work. End them if they were forgotten.
              command: kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='n7' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes list --workload='swe' --phase running
              runbook: docs/runbooks.md#sandboxworkloadidle
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-cluster=eu&var-owner=ml&var-workload=swe
              hub_url: http://localhost:44774/
